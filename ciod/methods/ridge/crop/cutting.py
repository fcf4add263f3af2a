"""Resample regions of an image to squares of a fixed size."""

import hashlib
from functools import cached_property

import numpy as np
from PIL import Image

PADDING_COLOR = 124, 116, 104  # ImageNet's mean, which the network normalizes to 0


def find_inner_pixels(
    start: np.ndarray, step: np.ndarray, image_size: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of a crop's pixels that lie wholly inside the image. All pairs are (x, y).

    Args:
        start: The crop's corner, in the image's pixels.
        step: The size of one of its pixels there.
        image_size: The width and height.
        side: The crop's side, in its own pixels.
    """
    first, last = np.ceil(-start / step), np.floor((image_size - start) / step)
    return first.clip(0, side).astype(int), last.clip(0, side).astype(int)


class CropCutter:
    """Cuts crops from one image. Large regions come from reduced copies, which are built once."""

    def __init__(self, image: Image.Image) -> None:
        """Take an upright RGB image at full resolution."""
        self.size = np.stack(image.size * 2).astype(float)
        self._levels = [image]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the image's size and pixels."""
        return hashlib.sha256(self.size.tobytes() + self._levels[0].tobytes()).hexdigest()

    def cut_crops(self, regions: np.ndarray, side: int) -> np.ndarray:
        """Return uint8 crops (n, side, side, 3) of normalized xyxy regions, padded outside."""
        crops = np.empty((len(regions), side, side, 3), np.uint8)
        crops[:] = PADDING_COLOR
        for crop, region in zip(crops, regions * self.size, strict=True):
            self._fill_crop(crop, region)
        return crops

    def _fill_crop(self, crop: np.ndarray, region: np.ndarray) -> None:
        start, step = region[:2], (region[2:] - region[:2]) / len(crop)
        first, last = find_inner_pixels(start, step, self.size[:2], len(crop))
        if (last <= first).any():
            return
        level = int(np.log2(max(step.min(), 1)))
        while len(self._levels) <= level:
            self._levels.append(self._levels[-1].reduce(2))
        source = np.append(start + first * step, start + last * step).clip(0, self.size) / 2**level
        crop[first[1] : last[1], first[0] : last[0]] = self._levels[level].resize(
            (last - first).tolist(), Image.Resampling.BICUBIC, source.tolist()
        )
