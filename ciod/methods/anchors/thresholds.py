"""Section 2.7: three ways to divide an image's budget of boxes among the scales.

`thresholds` always has shape (scales,), and `budget` is a mean number of boxes an image.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from ciod.methods.anchors.generator import MIN_ANCHOR_SCORE
from ciod.ops.boxes import compute_iou
from ciod.settings import AnchorSettings
from ciod.structures.arrays import Arrays

RECALL_IOU = 0.5
MAX_BOXES_PER_SCALE = 1000
HISTOGRAM_BIN_COUNT = 100
MAX_ANCHOR_SCORE = 2.0
# The range of Nelder-Mead's histograms, by `anchors.selection`.
HISTOGRAM_RANGES = {"default": (MIN_ANCHOR_SCORE, MAX_ANCHOR_SCORE), "dissertation": (-20.0, 20.0)}
ALPHA_RANGE = 1e-7, 1e-2
ALPHA_SEARCH_STEPS = 9
SIMPLEX_WIDTHS = 1, -0.5, 0.5, -0.25


class CalibrationScores(NamedTuple):
    """The generator's float32 scores on some labeled images, padded with -inf.

    Attributes:
        scores: Shape (images, scales, MAX_BOXES_PER_SCALE).
        best_match_scores: Shape (objects, scales), the highest score of a matching anchor.
    """

    scores: np.ndarray
    best_match_scores: np.ndarray

    @classmethod
    def from_image(cls, rows_by_scale: Sequence[np.ndarray], ground_truth: np.ndarray) -> Self:
        """Match the result of `generate_anchors` to the normalized ground-truth boxes."""
        scores = np.full((1, len(rows_by_scale), MAX_BOXES_PER_SCALE), -np.inf, np.float32)
        best_match_scores = np.empty((len(ground_truth), len(rows_by_scale)), np.float32)
        for scale, rows in enumerate(cap_scales(rows_by_scale)):
            scores[0, scale, : len(rows)] = rows[:, 4]
            is_match = compute_iou(ground_truth, rows[:, :4]) >= RECALL_IOU
            match_scores = np.where(is_match, rows[:, 4], -np.inf)
            best_match_scores[:, scale] = match_scores.max(1, initial=-np.inf)
        return cls(scores, best_match_scores)

    @classmethod
    def concatenate(cls, parts: Sequence[CalibrationScores]) -> Self:
        """Join the scores of several images or groups."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read the stored form, ignoring unrelated arrays."""
        return cls(arrays["scores"], arrays["hits"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        return {"scores": self.scores, "hits": self.best_match_scores}

    @property
    def scale_count(self) -> int:
        """The number of scales."""
        return self.scores.shape[1]

    def compute_recall(self, thresholds: np.ndarray) -> float:
        """Return the fraction of objects that an anchor at or above its threshold matches."""
        return float((self.best_match_scores >= thresholds).any(1).mean())

    def count_boxes_per_image(self, thresholds: np.ndarray) -> float:
        """Return the mean number of anchors at or above their threshold."""
        return float((self.scores >= thresholds[:, None]).sum() / len(self.scores))


def cap_scales(rows_by_scale: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Keep the first `MAX_BOXES_PER_SCALE` of each scale's sorted rows, as in section 2.7.3."""
    return [rows[:MAX_BOXES_PER_SCALE] for rows in rows_by_scale]


def select_anchors(
    settings: AnchorSettings, rows_by_scale: Sequence[np.ndarray], budget: int
) -> np.ndarray:
    """Return at most `budget` of the rows that passed their thresholds, in order of scale."""
    if settings.selection == "default" or settings.strategy != "proportional":
        rows_by_scale = cap_scales(rows_by_scale)
    return np.vstack(allocate_proportionally(rows_by_scale, budget))


def allocate_proportionally(rows_by_scale: Sequence[np.ndarray], budget: int) -> list[np.ndarray]:
    """Keep the same fraction of each scale's sorted rows, as in section 2.7.1."""
    total = max(sum(map(len, rows_by_scale)), budget)
    return [rows[: len(rows) * budget // total] for rows in rows_by_scale]


def find_pair_thresholds(
    calibration: CalibrationScores, pair: Sequence[int], budget: int
) -> np.ndarray:
    """Run Algorithm 4 for two scales. Every other scale gets an infinite threshold."""
    first, second = (np.sort(calibration.scores[:, scale], axis=None)[::-1] for scale in pair)
    first, second = (np.append(np.inf, scores[scores > -np.inf]) for scores in (first, second))
    matches = calibration.best_match_scores[:, pair]
    first_thresholds = np.append(np.unique(matches[matches[:, 0] > -np.inf, 0]), np.inf)
    first_counts = np.searchsorted(-first[1:], -first_thresholds, side="right")
    remaining = budget * len(calibration.scores) - first_counts
    first_thresholds = first_thresholds[remaining >= 0]
    second_thresholds = second[np.minimum(remaining[remaining >= 0], len(second) - 1)]
    # As one threshold rises the other falls, so each object is missed over one range of indices.
    starts = np.searchsorted(first_thresholds, matches[:, 0], side="right")
    ends = np.maximum(starts, np.searchsorted(-second_thresholds, -matches[:, 1]))
    counts = (np.bincount(bounds, minlength=len(first_thresholds) + 1) for bounds in (starts, ends))
    best_index = np.subtract(*counts).cumsum()[:-1].argmin()
    thresholds = np.full(calibration.scale_count, np.inf, np.float32)
    thresholds[list(pair)] = first_thresholds[best_index], second_thresholds[best_index]
    return thresholds


def find_best_pair_thresholds(calibration: CalibrationScores, budget: int) -> np.ndarray:
    """Return the result of `find_pair_thresholds` with the highest recall over all pairs."""
    pairs = combinations(range(calibration.scale_count), 2)
    thresholds_by_pair = (find_pair_thresholds(calibration, pair, budget) for pair in pairs)
    return max(thresholds_by_pair, key=calibration.compute_recall)


def optimize_thresholds(
    calibration: CalibrationScores, alpha: float, histogram_range: tuple[float, float]
) -> np.ndarray:
    """Maximize Eq. 2.11 by Nelder-Mead, with box counts from histograms, as in section 2.7.3."""
    edges = np.linspace(*histogram_range, HISTOGRAM_BIN_COUNT + 1)
    scores_by_scale = calibration.scores.swapaxes(0, 1).clip(None, histogram_range[1])
    histograms = np.array([np.histogram(scores, edges)[0] for scores in scores_by_scale])
    counts = histograms / len(calibration.scores)
    counts_above = np.pad(counts[:, ::-1].cumsum(1)[:, ::-1], ((0, 0), (0, 1)))

    def compute_loss(thresholds: np.ndarray) -> float:
        box_count = sum(
            np.interp(threshold, edges, scale_counts)
            for threshold, scale_counts in zip(thresholds, counts_above, strict=True)
        )
        return alpha * box_count - calibration.compute_recall(thresholds)

    # Recall is flat between objects' scores, so a small simplex stalls. Each restart is wide.
    best = np.zeros(calibration.scale_count)
    for width in SIMPLEX_WIDTHS:
        simplex = np.vstack([best, best + width * np.eye(len(best))])
        options = {"initial_simplex": simplex, "adaptive": True, "xatol": 0.01, "maxfev": 600}
        best = minimize(compute_loss, best, method="Nelder-Mead", options=options).x
    return best.clip(MIN_ANCHOR_SCORE).astype(np.float32)


def optimize_thresholds_for_budget(
    calibration: CalibrationScores, budget: int, histogram_range: tuple[float, float]
) -> np.ndarray:
    """Bisect for the alpha whose thresholds have the highest recall within the budget.

    The thresholds are then lowered equally to use the rest of the budget, because new objects
    score below those that were learned.
    """
    low, high = ALPHA_RANGE
    feasible = [np.full(calibration.scale_count, MAX_ANCHOR_SCORE, np.float32)]
    for _ in range(ALPHA_SEARCH_STEPS):
        alpha = (low * high) ** 0.5
        thresholds = optimize_thresholds(calibration, alpha, histogram_range)
        if calibration.count_boxes_per_image(thresholds) <= budget:
            feasible.append(thresholds)
            high = alpha
        else:
            low = alpha
    best = max(feasible, key=calibration.compute_recall)
    margins = np.sort(calibration.scores - best[:, None], axis=None)
    return (best + margins[-budget * len(calibration.scores) :][0]).clip(MIN_ANCHOR_SCORE)
