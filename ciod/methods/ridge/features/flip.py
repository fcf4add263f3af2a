"""Features that a horizontal flip either preserves (even) or negates (odd).

The sums of the flipped rows then follow from those of the rows themselves, at no cost.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.random_features import compute_random_features
from ciod.stats.int8 import quantize_int8


class EvenOddFeatures(NamedTuple):
    """Two tensors of shape (n, any width)."""

    even: Tensor
    odd: Tensor

    @classmethod
    def from_pair(cls, left: Tensor, right: Tensor, *invariant: Tensor) -> Self:
        """Build from values that a flip swaps and values that it preserves, keeping the norm."""
        even, odd = ((left + sign * right).flatten(1) / 2**0.5 for sign in (1, -1))
        return cls(torch.cat([even, *(values.flatten(1) for values in invariant)], dim=1), odd)

    @classmethod
    def from_grid(cls, grid: Tensor, *invariant: Tensor) -> Self:
        """Build from values whose last axis runs from left to right."""
        left, right = grid.chunk(2, dim=-1)
        return cls.from_pair(left, right.flip(-1), *invariant)


def compute_even_odd_features(
    seed: str,
    count: int,
    parts: list[EvenOddFeatures],
    weights: tuple[float, ...],
    config: FeatureConfig,
) -> EvenOddFeatures:
    """Apply `compute_random_features` to the parts and to their flips, and combine the pairs.

    Returns:
        `count // 2` even and as many odd int8 features.
    """

    def compute_half(sign: int) -> Tensor:
        inputs = [torch.cat([part.even, sign * part.odd], 1) for part in parts]
        return compute_random_features(seed, count // 2, inputs, weights, config).float()

    pair = EvenOddFeatures.from_pair(compute_half(1), compute_half(-1))
    return EvenOddFeatures(quantize_int8(pair.even, 1), quantize_int8(pair.odd, 1))
