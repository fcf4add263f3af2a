"""The feature maps of an image at a group's input size, and of its augmented views."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from ciod.backbones.backbone import Backbone
from ciod.networks.extractor import Extractor
from ciod.networks.preprocessing import compute_scaled_size
from ciod.runtime.hashing import hash_json
from ciod.structures.plan import View


def create_view_extractor(backbone: Backbone, view: View) -> Extractor:
    """Return the extractor of a view. That of view 0 is the backbone at the view's input size."""
    resized_backbone = backbone.with_side_range(view.side_range)
    return AugmentedBackbone(resized_backbone, view) if view.number else resized_backbone


@dataclass(frozen=True)
class AugmentedBackbone:
    """An `Extractor` of the float16 feature map of a rescaled, and possibly flipped, image.

    The views' sizes are not among the backbone's static ones, so they share one compilation.
    """

    backbone: Backbone
    view: View

    @property
    def fingerprint(self) -> str:
        """The key of its features in a store."""
        view = self.view
        return hash_json([self.backbone.fingerprint, view.scale, view.aspect, view.is_flipped])

    @property
    def quantization_step(self) -> float | None:
        """The backbone's step."""
        return self.backbone.quantization_step

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Compute the view's feature map, of shape (rows, columns, channels)."""
        resized = image.resize(self._compute_input_size(*image.size), Image.Resampling.BICUBIC)
        pixels = np.asarray(ImageOps.mirror(resized) if self.view.is_flipped else resized)
        return self.backbone.extract_from_pixels(pixels)

    def estimate_stored_bytes(self, width: int, height: int) -> int:
        """Return the size of the feature map of an image of this size in pixels."""
        width, height = self._compute_input_size(width, height)
        return 2 * self.backbone.channels * width * height // self.backbone.stride**2

    def _compute_input_size(self, width: int, height: int) -> tuple[int, int]:
        factor = self.view.scale * self.backbone.get_long_side((width, height)) / max(width, height)
        stretch = self.view.aspect**0.5
        size = round(width * factor * stretch), round(height * factor / stretch)
        return compute_scaled_size(size, max(size), self.backbone.stride)
