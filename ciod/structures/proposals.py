"""Class-agnostic boxes of one image."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Proposals:
    """Parallel arrays, highest objectness first.

    Attributes:
        boxes: Shape (n, 4), float32, normalized xyxy.
        objectness: Shape (n,), float32 in 0..1.
    """

    boxes: np.ndarray
    objectness: np.ndarray

    @classmethod
    def from_array(cls, array: np.ndarray | None) -> Self:
        """Read the stored form: shape (n, 5), a box and its objectness a row. None is empty."""
        rows = np.zeros((0, 5), np.float32) if array is None else array
        return cls(rows[:, :4], rows[:, 4])

    def __len__(self) -> int:
        """Return the number of proposals."""
        return len(self.objectness)

    def filter_by_objectness(self, min_objectness: float) -> Proposals:
        """Return the proposals whose objectness is at least `min_objectness`."""
        mask = self.objectness >= min_objectness
        return Proposals(self.boxes[mask], self.objectness[mask])
