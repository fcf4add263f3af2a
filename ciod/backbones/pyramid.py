"""An image's feature maps at several input sizes, as one array that a store can keep."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from ciod.backbones.backbone import Backbone
from ciod.networks.preprocessing import COCO_MAX_SIDE, compute_scaled_size, resize_image
from ciod.runtime.hashing import hash_json
from ciod.settings import AnchorSettings

# ImageNet's mean color, which is zero after normalization.
PADDING_COLOR = 124, 116, 104


class PyramidLevel(NamedTuple):
    """One feature map.

    Attributes:
        features: Shape (rows, columns, channels).
        image_size: The image's width and height in cells. The rest of the map is padding.
    """

    features: np.ndarray
    image_size: tuple[float, float]

    def denormalize_boxes(self, normalized_boxes: np.ndarray) -> np.ndarray:
        """Convert xyxy boxes from 0..1 of the image to cells."""
        return normalized_boxes * np.array(self.image_size * 2, np.float32)

    def normalize_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Convert xyxy boxes from cells to 0..1 of the image, without any part in the padding."""
        return (boxes / (self.image_size * 2)).clip(0, 1)


@dataclass(frozen=True)
class Pyramid:
    """An `Extractor` of float16 arrays of shape (rows, channels).

    Each level takes a header row, and then one row per token. The header starts with the map's
    height and width, then the image's height and width in cells.
    """

    backbone: Backbone
    settings: AnchorSettings

    @property
    def fingerprint(self) -> str:
        """The key of its arrays in a store."""
        padding = ["padded"] if self.settings.padding else []
        return hash_json([self.backbone.fingerprint, self._compute_long_sides(1, 1), *padding])

    @property
    def quantization_step(self) -> float | None:
        """The backbone's step. A header's integers are multiples of it."""
        return self.backbone.quantization_step

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Compute the feature maps of an RGB image, from the smallest to the largest."""
        rows, stride = list[np.ndarray](), self.backbone.stride
        for long_side in self._compute_long_sides(*image.size):
            pixels = resize_image(image, long_side, self._side_multiple)
            feature_map = self.backbone.extract_from_pixels(_pad_pixels(pixels, stride))
            height, width, channels = feature_map.shape
            header = height, width, pixels.shape[0] / stride, pixels.shape[1] / stride
            rows.append(np.resize(np.array(header, np.float16), (1, channels)))
            rows.append(feature_map.reshape(-1, channels))
        return np.vstack(rows)

    def estimate_stored_bytes(self, width: int, height: int) -> int:
        """Return the size of the array of an image of this size in pixels."""
        row_count = 0
        for long_side in self._compute_long_sides(width, height):
            size = compute_scaled_size((width, height), long_side, self._side_multiple)
            row_count += 1 + int(np.ceil(np.divide(size, self.backbone.stride)).prod())
        return 2 * self.backbone.channels * row_count

    @staticmethod
    def split_levels(array: np.ndarray) -> list[PyramidLevel]:
        """Decode the output of a `Pyramid`, or that of a `Backbone`, which is a single level."""
        if array.ndim == 3:
            return [PyramidLevel(array, (array.shape[1], array.shape[0]))]
        levels = []
        while len(array):
            height, width = array[0, :2].astype(int)
            image_height, image_width = array[0, 2:4].tolist()
            features = array[1 : 1 + height * width].reshape(height, width, -1)
            levels.append(PyramidLevel(features, (image_width, image_height)))
            array = array[1 + height * width :]
        return levels

    @property
    def _side_multiple(self) -> int:
        """Without padding, an image is stretched to whole cells."""
        return 1 if self.settings.padding else self.backbone.stride

    def _compute_long_sides(self, width: int, height: int) -> list[int]:
        """Section 3.3.3 of the dissertation: the short sides form a geometric sequence."""
        settings = self.settings
        if settings.sizes == 1:
            return [self.backbone.get_long_side((width, height))]
        short_sides = np.geomspace(settings.min_side, settings.max_side, settings.sizes)
        long_sides = short_sides * max(width, height) / min(width, height)
        return long_sides.clip(None, COCO_MAX_SIDE).round().astype(int).tolist()


def _pad_pixels(pixels: np.ndarray, stride: int) -> np.ndarray:
    """Section 3.3.1: extend the bottom and the right to multiples of `stride`."""
    height, width, channels = pixels.shape
    shape = height + -height % stride, width + -width % stride, channels
    padded = np.full(shape, PADDING_COLOR, np.uint8)
    padded[:height, :width] = pixels
    return padded
