"""Convert decoded images and arrays of any mode to upright 8-bit RGB."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ciod.errors import DatasetError
from ciod.media.bit_depth import estimate_range

MAX_PIXELS = 250_000_000
_STRIP_PIXELS = 2**20


def has_high_bit_depth(image: Image.Image) -> bool:
    """Return whether `image` has over 8 bits a channel. Call this before `image.load()`."""
    raw_modes = (str(tile.args) for tile in getattr(image, "tile", ()))
    return image.mode.startswith(("I", "F")) or any(
        re.search("(RGB[AaX]?|LA);16", raw_mode) for raw_mode in raw_modes
    )


def convert_image(image: Image.Image, *, in_place: bool) -> Image.Image:
    """Apply the EXIF orientation, and convert to 8-bit RGB on a white background.

    The conversion runs in strips, so only `image` and the result are held at full size. With
    `in_place`, `image` may be modified and returned.
    """
    needs_scaling = has_high_bit_depth(image)
    image = ImageOps.exif_transpose(image, in_place=in_place) or image
    if image.mode == "RGB" and not needs_scaling and not image.has_transparency_data:
        return image

    def get_strip(top: int, bottom: int) -> Image.Image:
        return image.crop((0, top, image.width, bottom))

    if not needs_scaling:
        return _join_strips(get_strip, image.size)

    def get_rows(top: int, bottom: int) -> np.ndarray:
        rows = np.asarray(get_strip(top, bottom))
        # Pillow keeps only the high byte of 16-bit color.
        return rows.astype(np.uint16) * 257 if rows.dtype == np.uint8 else rows

    return _scale_to_rgb(get_rows, image.size)


def convert_array(array: np.ndarray) -> Image.Image:
    """Convert a numeric array of shape (H, W) or (H, W, 1, 3 or 4) to 8-bit RGB.

    Raises:
        DatasetError: `array` has another shape or dtype, or exceeds `MAX_PIXELS`.
    """
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise DatasetError(f"An image array is HxW, HxWx1, HxWx3 or HxWx4, not {array.shape}")
    if array.dtype.kind not in "buif":
        raise DatasetError(f"An image array holds numbers, not {array.dtype}")
    height, width = array.shape[:2]
    if height * width > MAX_PIXELS:
        raise DatasetError(f"The image array is over the limit of {MAX_PIXELS:,} pixels")
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.uint8:
        return _join_strips(lambda top, bottom: Image.fromarray(array[top:bottom]), (width, height))
    return _scale_to_rgb(lambda top, bottom: array[top:bottom], (width, height))


def _scale_to_rgb(get_rows: Callable[[int, int], np.ndarray], size: tuple[int, int]) -> Image.Image:
    """Scale an image of a high bit depth, given a function from a range of rows to its values."""
    has_alpha = get_rows(0, 1).shape[2:] == (4,)
    # Alpha may use the full range where the colors do not.
    selectors: list[Any] = [np.s_[..., :3], np.s_[..., 3]] if has_alpha else [np.s_[...]]
    ranges = [
        estimate_range(lambda y, selector=selector: get_rows(y, y + 1)[0][selector], size[1])  # type: ignore[misc]
        for selector in selectors
    ]

    def get_strip(top: int, bottom: int) -> Image.Image:
        rows = get_rows(top, bottom)
        parts = [
            value_range.to_uint8(rows[selector])
            for value_range, selector in zip(ranges, selectors, strict=True)
        ]
        return Image.fromarray(np.dstack(parts) if has_alpha else parts[0])

    return _join_strips(get_strip, size)


def _join_strips(
    get_strip: Callable[[int, int], Image.Image], size: tuple[int, int]
) -> Image.Image:
    """Assemble an RGB image from horizontal strips of any 8-bit mode, on a white background."""
    width, height = size
    result = Image.new("RGB", size)
    strip_height = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, strip_height):
        strip = get_strip(top, min(top + strip_height, height))
        if strip.has_transparency_data:
            background = Image.new("RGBA", strip.size, "white")
            strip = Image.alpha_composite(background, strip.convert("RGBA"))
        result.paste(strip.convert("RGB"), (0, top))
    return result
