"""Cross-validation of a ridge regression from running sums alone."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import dsymm

from ciod.runtime.threads import limit_blas_threads
from ciod.stats.gram import GramAccumulator
from ciod.stats.ridge import solve_ridge


def compute_held_out_errors(
    folds: Sequence[GramAccumulator], targets: Sequence[str], penalty: float, width: int
) -> np.ndarray:
    """Return each target's squared error, with each fold predicted by a fit to the others.

    Args:
        folds: Of equal width. A single fold is predicted as 0.
        targets: The names of the columns to regress.
        penalty: The L2 penalty.
        width: Only this many leading features are used.
    """
    if len(folds) == 1:
        return folds[0].get_target_sums(targets)[1]
    errors = np.zeros(len(targets))
    for held_out in folds:
        others = [fold for fold in folds if fold is not held_out]
        weights = solve_ridge(others, targets, penalty, width=width)[0]
        gram = np.zeros((width, width))
        held_out.add_gram_to(gram)
        xy, yy = held_out.get_target_sums(targets)
        # Σ (y - wᵀx)² = Σ y² - 2 wᵀ Σ x y + wᵀ (Σ x xᵀ) w
        with limit_blas_threads():
            gram_weights = dsymm(1, gram.T, weights, lower=True)
        errors += yy + (weights * (gram_weights - 2 * xy[:width])).sum(0)
    return errors
