"""Probabilistic PCA as the dissertation uses it: a covariance of `L diag(d) Lᵀ + λI` a class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from scipy.linalg import eigh

from ciod.stats.moments import Moments

# The stored name of each field of `Ppca`, in order.
ARRAY_NAMES = "counts", "spreads", "means", "axes", "variances"


@dataclass(frozen=True, eq=False)
class Ppca:
    """The models of k classes, with q components each, over p features. All arrays are float32.

    Attributes:
        counts: Shape (k,), the number of examples.
        total_variances: Shape (k,), the trace of the covariance.
        means: Shape (k, p).
        components: Shape (k, q, p), Lᵀ.
        variances: Shape (k, q), d, in descending order.
    """

    counts: np.ndarray
    total_variances: np.ndarray
    means: np.ndarray
    components: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, moments_by_class: Iterable[Moments], component_count: int) -> Self:
        """Run Algorithm 7 on each class's moments, reading the covariance's upper triangle only."""
        # The controller finds only loaded libraries, so SciPy's BLAS must be imported first.
        decompose, threads = eigh, ThreadpoolController()
        models = []
        for moments in moments_by_class:
            width = len(moments.mean)
            kept_count = min(component_count, width)
            largest = width - max(kept_count, 1), width - 1
            with threads.limit(limits=1, user_api="blas"):  # for the same rounding in any run
                values, vectors = decompose(
                    moments.covariance, lower=False, subset_by_index=largest
                )
            components, variances = vectors.T[::-1][:kept_count], values[::-1][:kept_count].clip(0)
            total_variance = moments.covariance.trace()
            models.append((moments.count, total_variance, moments.mean, components, variances))
        return cls(*(np.array(field, np.float32) for field in zip(*models, strict=True)))

    @classmethod
    def concatenate(cls, parts: Iterable[Ppca]) -> Self:
        """Join the classes of several results of `fit`."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Read the stored form."""
        return cls(*(arrays[name] for name in ARRAY_NAMES))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        return dict(zip(ARRAY_NAMES, vars(self).values(), strict=True))

    def select_classes(self, class_ids: Sequence[int]) -> Ppca:
        """Return the models at these indices."""
        return Ppca(*(array[class_ids] for array in vars(self).values()))

    def compute_distances(self, x: np.ndarray, noise_variance: float) -> np.ndarray:
        """Compute squared Mahalanobis distances by Eq. 4.12, without a p by p matrix.

        Args:
            x: Shape (n, p).
            noise_variance: λ.

        Returns:
            Shape (n, k).
        """
        class_count, component_count, width = self.components.shape
        squared = (x**2).sum(1)[:, None] - 2 * x @ self.means.T + (self.means**2).sum(1)
        projections = x @ self.components.reshape(-1, width).T
        projections = projections.reshape(x.shape[0], class_count, component_count)
        projections -= np.einsum("kqp,kp->kq", self.components, self.means)
        explained = (projections**2 * (self.variances / (self.variances + noise_variance))).sum(2)
        return (squared - explained).clip(0) / noise_variance

    def compute_mean_distances(self, noise_variance: float) -> np.ndarray:
        """Return the mean of `compute_distances` over each class's own examples, of shape (k,)."""
        explained = (self.variances**2 / (self.variances + noise_variance)).sum(1)
        return (self.total_variances - explained) / noise_variance
