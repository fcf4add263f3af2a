"""Ridge regression from running sums alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import threadpool_limits

from ciod.stats.gram import GramAccumulator
from ciod.stats.strips import PRECISION_BITS

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# The thread count changes the rounding, so it is the same on every machine and in every run.
BLAS_THREAD_COUNT = 2
# Below this width one thread is used: a second would mostly wait, and it spins while it waits.
MIN_THREADED_WIDTH = 2100


class FlipAugmentation(NamedTuple):
    """Adds a flipped copy of each row, in which the first target and the odd features are negated.

    Attributes:
        odd_count: How many of the last features are odd.
        weight: The copy's weight in 0..1. The row itself keeps `1 - weight`.
    """

    odd_count: int
    weight: float = 0.5

    @property
    def factor(self) -> float:
        """The factor on the products of a negated column with an unchanged one."""
        return 1 - 2 * self.weight


def solve_ridge(
    accumulators: Sequence[GramAccumulator],
    targets: Sequence[str],
    penalty: float | np.ndarray,
    flip: FlipAugmentation | None = None,
    width: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve a ridge regression over the rows of all accumulators.

    Args:
        accumulators: Of equal width, each with all of `targets`.
        targets: The names of the columns to regress.
        penalty: The L2 penalty: a scalar, or one value a feature.
        flip: The augmentation to apply to the sums, if any.
        width: Use only this many leading features.

    Returns:
        The weights, of shape (width, len(targets)), and each target's gain Σ ŷ y / Σ y². The gain
        is the fraction of a target that the fit reproduces; the penalty and other rows shrink it.
    """
    width, flip = width or accumulators[0].width, flip or FlipAugmentation(0, 0)
    even_count = width - flip.odd_count
    for accumulator in accumulators:
        accumulator.flush_rows()
    target_sums = [accumulator.get_target_sums(targets) for accumulator in accumulators]
    xy, yy = (np.sum(parts, axis=0) for parts in zip(*target_sums, strict=True))
    xy, penalties = xy[:width], np.broadcast_to(penalty, width)
    xy[:even_count, :1] *= flip.factor
    xy[even_count:, 1:] *= flip.factor

    def solve_block(start: int, stop: int, dtype: type, margin: float) -> np.ndarray:
        gram: np.ndarray = np.zeros((stop - start, stop - start), dtype)
        for accumulator in accumulators:
            accumulator.add_gram_to(gram, start)
        if flip.factor:
            gram[:even_count, even_count:] *= flip.factor
        # With enough rows, the rounding of the sums exceeds the penalty. The floor covers it.
        floors = 2 * FLOAT32_EPSILON * width * gram.diagonal() + margin * gram.trace()
        gram.flat[:: len(gram) + 1] += np.maximum(penalties[start:stop], floors)
        # Transposed, the upper triangle is the lower one in LAPACK's order, and needs no copy.
        factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, xy[start:stop].astype(dtype), check_finite=False)

    # float32 is accurate while the penalty exceeds its rounding: to about 300,000 rows by default.
    trace = sum(accumulator.sum_input_squares() for accumulator in accumulators)
    dtype = np.float32 if 2 * FLOAT32_EPSILON * trace < penalties.min() else np.float64
    # With a factor of 0, the even and the odd features are two smaller problems.
    blocks = list(pairwise(sorted({0, width if flip.factor else even_count, width})))
    with threadpool_limits(BLAS_THREAD_COUNT if width >= MIN_THREADED_WIDTH else 1, "blas"):
        try:
            weights = np.vstack([solve_block(*block, dtype, 0) for block in blocks])
        except np.linalg.LinAlgError:
            # Equal columns have equal errors, which add up. This margin covers the worst case.
            margin = 2.0**-PRECISION_BITS
            weights = np.vstack([solve_block(*block, np.float64, margin) for block in blocks])
    return weights, (weights * xy).sum(0) / np.maximum(yy, 1)
