"""The Extreme Value Analyzer of Zheng, Fu and Hou: a generalized Pareto tail for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.stats import genpareto

# The fraction of a class's distances that its tail covers.
TAIL_FRACTION = 0.3
# With this many distances, a class's own tail has the same weight as the pooled one.
PRIOR_COUNT = 10
MIN_DISTANCES_FOR_SHAPE = 30
# Threshold, shape and scale if no class has two examples: directions within 60 degrees are inliers.
PRIOR_TAIL = 1.0, 0.0, 0.1


@dataclass(frozen=True, eq=False)
class ParetoTails:
    """For each of k classes, the distribution of its examples' distances from its mean.

    Attributes:
        thresholds: Shape (k,), u: the distance at which the tail begins.
        shapes: Shape (k,), ξ.
        scales: Shape (k,).
    """

    thresholds: np.ndarray
    shapes: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, distances_by_class: Sequence[np.ndarray], counts: np.ndarray) -> Self:
        """Fit each class's tail, shrunk toward the tail of all classes.

        The error of a mean of few examples inflates distances by a known factor. It is divided out
        before classes are pooled, and multiplied back for new examples.

        Args:
            distances_by_class: Each example's distance from the mean of its class's other examples.
            counts: Shape (k,), the number of examples that each class's mean covers.
        """
        deflated_by_class = [
            distances / _compute_inflation(count - 1)
            for distances, count in zip(distances_by_class, counts, strict=True)
        ]
        pooled_tail = _fit_tail(np.concatenate(deflated_by_class))
        rows = []
        for distances, count in zip(deflated_by_class, counts, strict=True):
            if len(distances) >= MIN_DISTANCES_FOR_SHAPE:
                class_tail = _fit_tail(distances)
            else:
                class_tail = pooled_tail.copy()
                if len(distances):  # few distances still estimate the threshold
                    class_tail[0] = np.quantile(distances, 1 - TAIL_FRACTION)
            weight = len(distances) / (len(distances) + PRIOR_COUNT)
            threshold, shape, scale = weight * class_tail + (1 - weight) * pooled_tail
            inflation = _compute_inflation(count)
            rows.append((threshold * inflation, shape, scale * inflation))
        return cls(*np.array(rows, np.float32).T)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Read the stored form."""
        return cls(arrays["starts"], arrays["shapes"], arrays["scales"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        return {"starts": self.thresholds, "shapes": self.shapes, "scales": self.scales}

    def compute_survival(self, distances: np.ndarray) -> np.ndarray:
        """Return the probability that a class's example lies at least as far as each distance.

        Below the threshold, where nothing is fitted, it rises linearly to 1 at distance 0.

        Args:
            distances: Shape (n, k), as is the result.
        """
        excess = distances - self.thresholds
        tail = TAIL_FRACTION * genpareto.sf(excess, self.shapes, scale=self.scales)
        body = 1 - (1 - TAIL_FRACTION) * distances / np.maximum(self.thresholds, 1e-6)
        return np.where(distances > self.thresholds, tail, body)


def _compute_inflation(example_count: float) -> float:
    return (1 + 1 / max(example_count, 1)) ** 0.5


def _fit_tail(distances: np.ndarray) -> np.ndarray:
    """Estimate threshold, shape and scale by Hosking and Wallis's probability-weighted moments.

    On a few dozen values they are more accurate than maximum likelihood.
    """
    if len(distances) < 2:
        return np.array(PRIOR_TAIL)
    threshold = np.quantile(distances, 1 - TAIL_FRACTION)
    excess = np.sort(distances[distances > threshold] - threshold)
    if len(distances) < MIN_DISTANCES_FOR_SHAPE or len(excess) < 2:
        return np.array([threshold, 0, max(distances.std(), PRIOR_TAIL[2] * threshold, 1e-6)])
    mean, weighted_mean = excess.mean(), (excess * np.linspace(1, 0, len(excess))).mean()
    shape = np.clip(2 - mean / max(mean - 2 * weighted_mean, 1e-12), -0.5, 0.5)
    return np.array([threshold, shape, mean * (1 - shape)])
