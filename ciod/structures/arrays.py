"""Named arrays: the form in which statistics, fitted parameters and features are stored."""

from collections.abc import Mapping

import numpy as np

type Arrays = Mapping[str, np.ndarray]


def add_prefix(arrays: Arrays, prefix: str) -> dict[str, np.ndarray]:
    """Return the arrays with `prefix` before each name."""
    return {prefix + name: array for name, array in arrays.items()}


def select_prefix(arrays: Arrays, prefix: str) -> dict[str, np.ndarray]:
    """Return the arrays whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
