"""Round float16 feature maps to multiples of a step, and code those multiples without loss.

Rounding is idempotent, and is applied to every array of an extractor that has a step: from the
network, and from an unrounded pack. A result therefore does not depend on the array's origin.
"""

import functools
import math

import numpy as np

from ciod.networks.extractor import Extractor

# float16 holds every multiple of a power of two up to this factor exactly.
MAX_MULTIPLE = 2048


def get_quantization_step(extractor: Extractor) -> float | None:
    """Return the extractor's optional `quantization_step`."""
    return getattr(extractor, "quantization_step", None)


def round_to_step(array: np.ndarray, step: float | None) -> np.ndarray:
    """Round a float16 array to multiples of `step`, a power of two. None leaves any array as is."""
    return _build_rounding_table(step).take(array.view(np.uint16)) if step else array


def encode_residuals(array: np.ndarray, step: float) -> np.ndarray:
    """Return each multiple of `step` minus the mean of its left and upper neighbors, as uint16.

    The sign is the lowest bit, so nearly all high bytes are 0.
    """
    grid = _pad_grid((array.astype(np.float32) / step).astype(np.int16))
    residuals = grid[1:, 1:] - ((grid[1:, :-1] + grid[:-1, 1:]) >> 1)
    return ((residuals << 1) ^ (residuals >> 15)).view(np.uint16).reshape(array.shape)


def decode_residuals(codes: np.ndarray, step: float) -> np.ndarray:
    """Invert `encode_residuals`."""
    grid = _pad_grid(((codes >> 1) ^ -(codes & 1)).view(np.int16))
    height, width = grid.shape[0] - 1, grid.shape[1] - 1
    cells = grid.reshape(-1, grid.shape[2])
    # The cells of an antidiagonal depend only on the previous one, and are `width` rows apart.
    for diagonal in range(2, height + width + 1):
        start = diagonal + max(1, diagonal - width) * width
        end = diagonal + min(height, diagonal - 1) * width + 1
        left, upper = (cells[start - lag : end - lag : width] for lag in (1, width + 1))
        cells[start:end:width] += (left + upper) >> 1
    return _build_value_table(step).take(grid[1:, 1:].view(np.uint16)).reshape(codes.shape)


def _pad_grid(array: np.ndarray) -> np.ndarray:
    """Return a (rows, columns, channels) copy, with a leading row and column of zeros."""
    grid = array.reshape(math.prod(array.shape[:-2]), *array.shape[-2:])
    return np.pad(grid, ((1, 0), (1, 0), (0, 0)))


# A lookup is several times as fast as NumPy's float16 arithmetic.
@functools.cache
def _build_value_table(step: float) -> np.ndarray:
    multiples = np.arange(2**16, dtype=np.uint16).view(np.int16)
    return (multiples * step).astype(np.float16)


@functools.cache
def _build_rounding_table(step: float) -> np.ndarray:
    values = np.nan_to_num(np.arange(2**16, dtype=np.uint16).view(np.float16)).astype(float)
    multiples = np.rint(values / step).clip(-MAX_MULTIPLE, MAX_MULTIPLE).astype(int)
    return (multiples * step).astype(np.float16)
