"""The weights of the five ridge heads."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
lazy import torch

from ciod.ops.arrays import to_array, to_tensor
from ciod.structures.arrays import Arrays


class HeadName(StrEnum):
    """The stored name of each field of `RidgeHeads`."""

    DENSE_CLASS = "locate class"
    REGION_CLASS = "refine class"
    DENSE_BOX = "locate box"
    COARSE_BOX = "coarse box"
    FINE_BOX = "fine box"


@dataclass(frozen=True, eq=False)
class RidgeHeads:
    """Float32 weights of shape (features, outputs).

    A class head has one output a class. A box head has four coordinates, then the sum of all
    classes' targets. Its rows include no background, so that output rates a box in any class.

    Attributes:
        dense_class: From a token's features, the heatmap of each class.
        region_class: From a box's features, its IoU target for each class.
        dense_box: From a token's features, the encoded box and the centerness.
        coarse_box: From a near or tight box's features, its deltas and its quality.
        fine_box: The same, fitted to tight boxes only.
    """

    dense_class: np.ndarray
    region_class: np.ndarray
    dense_box: np.ndarray
    coarse_box: np.ndarray
    fine_box: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read the stored form, ignoring the parameters of a learned proposer."""
        return cls(**{name.name.lower(): arrays[name] for name in HeadName})

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        return {name.value: getattr(self, name.name.lower()) for name in HeadName}


def apply_head(features: torch.Tensor, weights: np.ndarray) -> np.ndarray:
    """Return the float32 outputs (n, outputs) of one head, for features of shape (n, features)."""
    return to_array(features.float() @ to_tensor(weights, features.device))
