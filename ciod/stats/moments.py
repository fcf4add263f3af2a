"""The dissertation's running averages (Eq. 2.3), for floating-point features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Moments:
    """The first two moments of some rows. They are centered, which avoids cancellation.

    >>> total = Moments.from_rows(np.array([[0.0], [2.0]])) + Moments.from_rows(np.array([[4.0]]))
    >>> total.count, total.mean.tolist(), total.covariance.round(2).tolist()
    (3, [2.0], [[2.67]])

    Attributes:
        count: The number of rows.
        mean: Shape (p,).
        covariance: Shape (p, p), divided by `count`.
    """

    count: float
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def from_rows(cls, x: np.ndarray) -> Self:
        """Compute the moments of `x`, of shape (n, p), in float64."""
        mean = x.mean(0, dtype=float)
        return cls(len(x), mean, (x - mean).T @ (x - mean) / len(x))

    def __add__(self, other: Moments) -> Moments:
        """Merge by Chan, Golub and LeVeque's pairwise update."""
        count = self.count + other.count
        weight, delta = other.count / count, other.mean.astype(float) - self.mean
        covariance = np.outer(delta, delta * weight * (1 - weight))
        covariance += (1 - weight) * self.covariance
        covariance += weight * other.covariance
        return Moments(count, self.mean + weight * delta, covariance)


class NamedMoments(dict[str, Moments]):
    """Moments by name, such as those of each class."""

    def add_moments(self, others: Mapping[str, Moments]) -> None:
        """Merge each of `others` into the moments of the same name."""
        for name, other in others.items():
            self[name] = self[name] + other if name in self else other

    def to_arrays(self, dtype: type = np.float32) -> dict[str, np.ndarray]:
        """Return the stored form, with each covariance rounded to `dtype`."""
        arrays = {}
        for name, moments in self.items():
            arrays[f"{name}/count"] = np.array([moments.count])
            arrays[f"{name}/mean"] = moments.mean
            arrays[f"{name}/covariance"] = moments.covariance.astype(dtype)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Read the stored form, ignoring unrelated arrays."""
        named_moments = cls()
        for name in (key.removesuffix("/count") for key in arrays if key.endswith("/count")):
            named_moments[name] = Moments(
                arrays[f"{name}/count"].item(), arrays[f"{name}/mean"], arrays[f"{name}/covariance"]
            )
        return named_moments
