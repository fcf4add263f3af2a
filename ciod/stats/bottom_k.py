"""Bottom-k sampling: rows are selected by their content, so samples merge in any order."""

import hashlib

import numpy as np

from ciod.stats.multisets import find_remaining_rows


def sample_bottom_k(*parts: np.ndarray, max_count: int) -> np.ndarray:
    """Return the `max_count` rows of all `parts` with the lowest hashes.

    The sample of several samples equals the sample of all their rows:

    >>> rows = np.arange(40).reshape(20, 2)
    >>> halves = [sample_bottom_k(half, max_count=3) for half in (rows[10:], rows[:10])]
    >>> np.array_equal(sample_bottom_k(*halves, max_count=3), sample_bottom_k(rows, max_count=3))
    True
    """
    rows = np.concatenate(parts)
    hashes = list(map(_hash_row, rows))
    return rows[sorted(range(len(rows)), key=hashes.__getitem__)[:max_count]]


def update_bottom_k(
    sample: np.ndarray, removed: np.ndarray, added: np.ndarray, *, is_complete: bool, max_count: int
) -> np.ndarray:
    """Return the start of the sample of a population that loses some rows and gains others.

    Args:
        sample: A result of `sample_bottom_k`, or of this function.
        removed: A sample of at least `len(sample)` of the lost rows, or all of them.
        added: A sample of `max_count` of the gained rows, or all of them.
        is_complete: Whether `sample` is the whole population. If not, the rows above its last hash
            are unknown, so the result ends at that hash and can have fewer than `max_count` rows.
        max_count: The most rows to return.
    """
    if not is_complete and len(sample):
        max_hash = _hash_row(sample[-1])
        added = added[np.array([_hash_row(row) <= max_hash for row in added], bool)]
    return sample_bottom_k(sample[find_remaining_rows(sample, removed)], added, max_count=max_count)


def _hash_row(row: np.ndarray) -> bytes:
    return hashlib.sha256(row.tobytes()).digest()
