"""The rows of a matrix as a multiset."""

from collections import Counter

import numpy as np


def get_row_order(rows: np.ndarray) -> np.ndarray:
    """Return the indices that sort the rows by their bytes."""
    rows = np.ascontiguousarray(rows)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().argsort()


def find_remaining_rows(rows: np.ndarray, removed_rows: np.ndarray) -> np.ndarray:
    """Return a mask of `rows` without one copy of each of the `removed_rows` that it has.

    >>> find_remaining_rows(np.array([[1], [1], [2]]), np.array([[1], [3]])).tolist()
    [False, True, True]
    """
    counts, mask = Counter(row.tobytes() for row in removed_rows), np.ones(len(rows), bool)
    for index, row in enumerate(rows):
        if counts[key := row.tobytes()]:
            counts[key] -= 1
            mask[index] = False
    return mask
