"""A symmetric matrix, packed as the strips of its upper triangle in one flat array."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

# A strip has this many rows, and the columns from its first row's diagonal on.
STRIP_ROWS = 256
# `round_strips` keeps this many bits below the highest one of the mean of the diagonal.
PRECISION_BITS = 18


def count_packed_values(width: int) -> int:
    """Return the length of the packed form of a matrix with `width` columns."""
    return sum(map(math.prod, _get_strip_shapes(width)))


def iterate_strips(packed: np.ndarray, width: int) -> Iterator[tuple[int, Tensor]]:
    """Yield each strip's first row, and a view of the strip."""
    shapes = _get_strip_shapes(width)
    strips = torch.from_numpy(packed).split(list(map(math.prod, shapes)))
    for shape, strip in zip(shapes, strips, strict=True):
        yield width - shape[1], strip.view(shape)


def compute_trace(packed: np.ndarray, width: int) -> float:
    """Return the sum of the diagonal."""
    strips = iterate_strips(packed, width)
    return sum(float(strip.diagonal().double().sum()) for _, strip in strips)


def add_strips_to(matrix: np.ndarray, packed: np.ndarray, width: int, first: int) -> None:
    """Add the square block that starts at row and column `first` to `matrix`'s upper triangle."""
    output, stop = torch.from_numpy(matrix), first + len(matrix)
    for start, strip in iterate_strips(packed, width):
        if (top := max(start, first)) < (bottom := min(start + STRIP_ROWS, stop)):
            block = strip[top - start : bottom - start, top - start : stop - start]
            output[top - first : bottom - first, top - first :].add_(block)


def clear_unused_values(packed: np.ndarray, width: int, odd_count: int) -> None:
    """Zero the lower triangle, and the products of the last `odd_count` columns with the others."""
    even_count = width - odd_count
    for start, strip in iterate_strips(packed, width):
        strip[:, :STRIP_ROWS].triu_()
        if start < even_count:
            strip[: even_count - start, even_count - start :] = 0


def round_strips(packed: np.ndarray, width: int) -> None:
    """Round integers to multiples of a power of two, whose low bits then take no space in a file.

    No eigenvalue moves by more than `2 ** -(PRECISION_BITS + 1)` of the trace.
    """
    exponent = int(compute_trace(packed, width) / width).bit_length() - 1 - PRECISION_BITS
    if exponent > 0:
        for _, strip in iterate_strips(packed, width):
            strip.mul_(2.0**-exponent).round_().mul_(2.0**exponent)


def _get_strip_shapes(width: int) -> list[tuple[int, int]]:
    return [(min(STRIP_ROWS, columns), columns) for columns in range(width, 0, -STRIP_ROWS)]
