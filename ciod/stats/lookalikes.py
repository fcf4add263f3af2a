"""A PPCA that tells apart classes which differ in a small detail.

One covariance is shared by those classes. Its principal components are what varies within a
class, such as pose and lighting, and a distance discounts them. The features are first rescaled
so that the cells in which the classes differ dominate.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits
lazy from scipy.linalg import solve

from ciod.stats.moments import Moments
from ciod.stats.ppca import Ppca

# The stored names of the arrays that are not those of the `Ppca`.
SCALES, AFFINITIES, VARIANTS = "feature scales", "affinities", "variants"
REWEIGHTING_STEPS = 2
REWEIGHTING_PENALTY = 0.5  # relative to a feature's mean variance


@dataclass(frozen=True, eq=False)
class LookalikeModel:
    """For k classes and p features.

    Attributes:
        feature_scales: Shape (p,).
        affinities: Shape (k, k), in 0..1, and 0 on the diagonal: how far two classes look alike.
        ppca: Of the scaled features, with the same components for every class.
        variants: Like `affinities`, and at most those: how far two classes are variants of one
            fixed design. Only those vary so little that a distance reveals an unlearned variant.
    """

    feature_scales: np.ndarray
    affinities: np.ndarray
    ppca: Ppca
    variants: np.ndarray

    @classmethod
    def fit(
        cls,
        means: np.ndarray,
        covariance: np.ndarray,
        affinities: np.ndarray,
        cell_count: int,
        component_count: int,
        variants: np.ndarray,
    ) -> Self:
        """Fit the scales and the components.

        Args:
            means: Shape (k, p): each class's mean.
            covariance: Shape (p, p), symmetric: the pooled covariance within a class.
            affinities: As the attribute, with at least one positive pair.
            cell_count: The features are this many consecutive cells of equal width.
            component_count: The number of principal components.
            variants: As the attribute.
        """
        with threadpool_limits(1, "blas"):  # the thread count changes the rounding
            # Each class's difference from the mean of its look-alikes.
            degrees = affinities.sum(1, keepdims=True)
            differences = (degrees * means - affinities @ means) / degrees.clip(1e-6) ** 0.5
            scales = _fit_feature_scales(differences / degrees.sum() ** 0.5, covariance, cell_count)
        scaled = Moments(1, means[0] * scales, covariance * np.outer(scales, scales))
        shared = Ppca.fit([scaled], component_count).select_classes([0] * len(means))
        ppca = replace(shared, means=(means * scales).astype(np.float32))
        return cls(
            scales.astype(np.float32),
            affinities.astype(np.float32),
            ppca,
            variants.astype(np.float32),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Read the stored form, in which `variants` is optional."""
        variants = arrays.get(VARIANTS, np.zeros_like(arrays[AFFINITIES]))
        return cls(arrays[SCALES], arrays[AFFINITIES], Ppca.from_arrays(arrays), variants)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        arrays = {SCALES: self.feature_scales, AFFINITIES: self.affinities, VARIANTS: self.variants}
        return arrays | self.ppca.to_arrays()

    def select_classes(self, class_ids: Sequence[int]) -> LookalikeModel:
        """Return the model of the classes at these indices."""
        pairs, ppca = np.ix_(class_ids, class_ids), self.ppca.select_classes(class_ids)
        return LookalikeModel(
            self.feature_scales, self.affinities[pairs], ppca, self.variants[pairs]
        )

    def compute_margins(
        self, x: np.ndarray, class_ids: np.ndarray, noise_variance: float
    ) -> np.ndarray:
        """Return (n, k): how much nearer each class is than a row's own, times their affinity."""
        distances = self.ppca.compute_distances(x * self.feature_scales, noise_variance)
        own_distances = np.take_along_axis(distances, class_ids[:, None], 1)
        return self.affinities[class_ids] * (own_distances - distances).clip(0)

    def compute_deviations(
        self, x: np.ndarray, class_ids: np.ndarray, noise_variance: float, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Measure how far each row deviates from its class.

        Returns:
            Shape (n, k): its position on the line from its class's mean (0) to each class's mean
            (1), less `tolerance` standard deviations. And shape (n, 1): its squared distance over
            the mean of its class's own examples.
        """
        distances = self.ppca.compute_distances(x * self.feature_scales, noise_variance)
        own_distances = np.take_along_axis(distances, class_ids[:, None], 1)
        own_means = self.ppca.means[class_ids]
        separations = self.ppca.compute_distances(own_means, noise_variance).clip(1)
        # By the law of cosines, in the metric that the classes share.
        positions = (own_distances + separations - distances) / (2 * separations)
        mean_distances = self.ppca.compute_mean_distances(noise_variance).clip(1e-6)
        return (
            positions - tolerance / np.sqrt(separations),
            own_distances / mean_distances[class_ids][:, None],
        )


def _fit_feature_scales(
    differences: np.ndarray, covariance: np.ndarray, cell_count: int
) -> np.ndarray:
    """Scale each cell by the size of its discriminant weights, as in iteratively reweighted ridge.

    The scaled features have a total variance of 1.
    """
    total = covariance + differences.T @ differences
    variances = total.diagonal().clip(1e-12)
    priors = 1 / (variances + 0.1 * variances.mean())
    for _ in range(REWEIGHTING_STEPS):
        priors /= (priors * variances).mean()
        regularized = total + np.diag(REWEIGHTING_PENALTY / priors)
        weights = solve(regularized, differences.T, assume_a="pos")
        energies = np.square(weights).reshape(cell_count, -1).mean(1)
        priors = (energies + 1e-3 * energies.mean() + 1e-12).repeat(len(total) // cell_count)
    return np.sqrt(priors / (priors * variances).sum())
