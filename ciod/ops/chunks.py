"""Split rows into chunks, so that a matrix of all pairs never exists at once."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ciod.runtime.tracing import overridable


def split_rows(row_count: int, max_size: int) -> list[slice]:
    """Return consecutive slices of nearly equal size, at least one, that cover `row_count` rows.

    >>> split_rows(5, 4)
    [slice(0, 2, None), slice(2, 5, None)]
    """
    chunk_count = max(1, -(-row_count // max_size))
    bounds = (row_count * index // chunk_count for index in range(chunk_count + 1))
    return [slice(start, stop) for start, stop in pairwise(bounds)]


@overridable
def map_rows(function: Callable[..., Any], max_size: int, *arrays: np.ndarray) -> Any:
    """Call `function` on at most `max_size` rows of all `arrays` at a time, and join the results.

    It must return an array or a tuple of arrays, with one row for each row that it receives.

    >>> map_rows(np.add, 2, np.arange(3), np.arange(3))
    array([0, 2, 4])
    """
    results = [
        function(*(array[rows] for array in arrays))
        for rows in split_rows(len(arrays[0]), max_size)
    ]
    if isinstance(results[0], tuple):
        return tuple(map(np.concatenate, zip(*results, strict=True)))
    return np.concatenate(results)
