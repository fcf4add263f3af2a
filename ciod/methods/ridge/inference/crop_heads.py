"""The second stage's heads, and their solution from the statistics alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.crop.features import count_token_features
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.inference.config import CropInferenceConfig, SolverConfig
from ciod.methods.ridge.training.statistics import RidgeStatistics
from ciod.methods.ridge.training.strata import CROP_FOLDS, CROP_SIDES, get_target_names
from ciod.stats.cross_validation import compute_held_out_errors
from ciod.stats.ridge import solve_ridge
from ciod.structures.arrays import Arrays

# The stored name of each field of `CropHeads`, in order.
ARRAY_NAMES = "crop sides", "crop class", "crop score weights", "crop score gains"


@dataclass(frozen=True, eq=False)
class CropHeads:
    """Float32 weights.

    Attributes:
        sides: Shape (4, features, bins): from a side's features, the likelihood of each offset.
        classes: Shape (features, classes): from a crop's features, each class's IoU target.
        score_weights: Shape (classes,): the share of that output in a class's score. It is 0 for a
            class that was learned without crops, and so skips the second stage.
        score_gains: Shape (classes,): a factor on a class's scores, which brings its best threshold
            near the default one. Heads of model format 2 have none.
    """

    sides: np.ndarray
    classes: np.ndarray
    score_weights: np.ndarray
    score_gains: np.ndarray | float = 1

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        """Read the stored form. A model with no crop statistics has none."""
        values = [arrays[name] for name in ARRAY_NAMES if name in arrays]
        return cls(*values) if values else None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        arrays = (np.ascontiguousarray(array, np.float32) for array in vars(self).values())
        return dict(zip(ARRAY_NAMES, arrays, strict=True))


def solve_crop_heads(
    statistics: RidgeStatistics,
    class_names: Sequence[str],
    penalty: float,
    feature_config: FeatureConfig,
    crop_config: CropConfig,
    solver_config: SolverConfig,
    config: CropInferenceConfig,
) -> CropHeads | None:
    """Solve the heads for the sorted `class_names`, given `ridge.lambda` as `penalty`.

    Returns:
        None if no group has a crop of an object.
    """
    accumulators, scale = statistics.accumulators, feature_config.target_scale
    if CROP_SIDES[0] not in accumulators:
        return None
    penalty *= feature_config.input_scale**2
    bins, side_penalty = get_target_names(CROP_SIDES[0], ()), penalty * config.side_penalty_factor
    # A side's features run outward, so the opposite side's rows apply too, at half the weight.
    sums = [accumulators[side] for side in CROP_SIDES]
    sides = [
        solve_ridge([own, own, sums[index - 2]], bins, 2 * side_penalty)[0]
        for index, own in enumerate(sums)
    ]

    folds = [accumulators[fold] for fold in CROP_FOLDS if fold in accumulators]
    targets = get_target_names(CROP_FOLDS[0], class_names)
    class_penalty = penalty * config.class_penalty_factor
    weights, gains = solve_ridge(folds, targets, class_penalty)
    # The token features stand for the first stage, which sees nothing else.
    token_errors, crop_errors = (
        compute_held_out_errors(folds, targets, class_penalty, width)
        for width in (count_token_features(crop_config), folds[0].width)
    )
    reduction = (token_errors - crop_errors) / np.maximum(token_errors, 1)
    score_weights = np.interp(reduction, config.error_reduction_range, config.score_weight_range)
    target_squares = np.sum([fold.get_target_sums(targets)[1] for fold in folds], axis=0)
    explained = 1 - crop_errors / np.maximum(target_squares, 1)
    score_gains = np.interp(explained, config.explained_variances, config.score_gains)
    return CropHeads(
        np.stack(sides) / scale,
        weights / gains.clip(solver_config.min_class_gain) / scale,
        score_weights * (gains > 0),
        np.where(gains > 0, score_gains, 1),
    )
