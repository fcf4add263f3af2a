"""Resize images to a network's input size."""

import numpy as np
from PIL import Image

COCO_SHORT_SIDE = 800
COCO_MAX_SIDE = 1333


def compute_scaled_size(size: tuple[int, ...], long_side: int, multiple: int) -> tuple[int, int]:
    """Scale two sides to about `long_side`, and round each to a positive multiple of `multiple`."""
    first, second = (max(1, round(side * long_side / max(size) / multiple)) for side in size)
    return first * multiple, second * multiple


def resize_image(image: Image.Image, long_side: int, multiple: int) -> np.ndarray:
    """Resize an RGB image to `compute_scaled_size`.

    Returns:
        Shape (height, width, 3), uint8.
    """
    size = compute_scaled_size(image.size, long_side, multiple)
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC))


def resize_to_coco_size(image: Image.Image) -> np.ndarray:
    """Resize as the COCO detectors were trained: short side 800, and long side at most 1333.

    Returns:
        Shape (height, width, 3), uint8.
    """
    scale = min(COCO_SHORT_SIDE / min(image.size), COCO_MAX_SIDE / max(image.size))
    width, height = (max(1, int(side * scale + 1e-6)) for side in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
