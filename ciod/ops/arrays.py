"""Array operations that an export cannot trace in their NumPy or torch spelling.

Detection code also runs on the symbolic arrays of `ciod.export`, whose values and row counts are
unknown. So it writes `array.shape[0]` for `len(array)` and `np.maximum` for `max`, has no branch on
a value, and loops over rows only through `ciod.ops.chunks.map_rows`.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
lazy import torch

from ciod.runtime.tracing import overridable


@overridable
def cast_array(values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Return `np.asarray(values, dtype)`."""
    return np.asarray(values, dtype)


@overridable
def create_range(count: int) -> np.ndarray:
    """Return `np.arange(count)`."""
    return np.arange(count)


@overridable
def find_largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of at most `count` of the 1-D `values`, largest first. It is stable."""
    return np.argsort(-values, kind="stable")[:count]


@overridable
def is_known_empty(array: np.ndarray) -> bool:
    """Return whether work on `array` can be skipped. In an export, this is always False."""
    return len(array) == 0


@overridable
def to_tensor(array: np.ndarray, device: torch.device | str) -> torch.Tensor:
    """Copy `array` to `device`. On the CPU, the result shares its memory."""
    return torch.from_numpy(array).to(device)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """Invert `to_tensor`."""
    return tensor.cpu().numpy()
