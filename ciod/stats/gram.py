"""Running sums for least squares.

They follow Sun et al., "A novel framework for online supervised learning with feature selection".
The dissertation's running averages (RAVEs, Eq. 2.3) are these sums divided by the row count.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch

from ciod.runtime.device import get_device
from ciod.stats import strips
from ciod.stats.int8 import iterate_gram_strips, multiply_int8
from ciod.stats.multisets import find_remaining_rows, get_row_order

ROW_BATCH_SIZE = 16_384


class GramAccumulator:
    """Σ x xᵀ, Σ x yᵀ and Σ y² over int8 rows.

    The sums are integers, so no order of rows or merges changes a bit. Rows are kept as they are
    until the sums would be smaller, which keeps a small group small.

    >>> accumulator = GramAccumulator(2, ["count"])
    >>> accumulator.add_rows(np.int8([[1, 2], [3, 4]]), np.int8([[1], [1]]))
    >>> accumulator += accumulator
    >>> accumulator.get_target_sums(["count"])[0].ravel().tolist()
    [8.0, 12.0]
    """

    def __init__(self, width: int, targets: Sequence[str]) -> None:
        """Start with no rows. `x` has `width` columns, and `targets` names the columns of `y`."""
        self.width = width
        self.targets = list(targets)
        self.row_count = 0  # too low if it includes sums that were stored without a `count`
        self._pending_rows: list[tuple[np.ndarray, np.ndarray]] = []
        self._pending_count = 0
        self._sums: dict[str, np.ndarray] = {}  # `xx` is packed as `strips`
        self._is_gram_shared = False  # then `xx` is copied before it changes
        self._is_rounded = False  # whether it includes sums that were stored as float32

    def add_rows(self, x: np.ndarray, y: np.ndarray) -> None:
        """Add int8 inputs of shape (n, width) and int8 targets of shape (n, len(targets))."""
        self._pending_rows.append((x, y))
        self._pending_count += len(x)
        self.row_count += len(x)
        if self._pending_count > self.max_stored_rows:
            self.flush_rows()

    @property
    def max_stored_rows(self) -> int:
        """The row count above which the sums replace the rows."""
        return 2 * self.width

    @property
    def is_canonical(self) -> bool:
        """Whether it has the form that adding its rows would give. A subtraction can undo that."""
        return not self._sums or self.row_count > self.max_stored_rows

    def get_rows(self) -> np.ndarray | None:
        """Return all inputs, or None once the sums have replaced them."""
        return None if self._sums else self._stack_pending_rows()[0]

    def __iadd__(self, other: GramAccumulator) -> Self:
        """Merge in an accumulator whose targets are among these. Its other targets count as 0."""
        columns = self._get_columns(other.targets)
        if other._sums:
            if other._is_gram_shared and not self._sums:
                self._sums = {"xx": other._sums["xx"], **self._create_target_sums()}
                self._is_gram_shared = True
            else:
                self._allocate_sums()
                self._sums["xx"] += other._sums["xx"]
            self._is_rounded |= other._is_rounded
            self._sums["xy"][:, columns] += other._sums["xy"]
            self._sums["yy"][columns] += other._sums["yy"]
            self.row_count += other.row_count - other._pending_count
        for x, y in list(other._pending_rows):
            padded_y = np.zeros((len(y), len(self.targets)), np.int8)
            padded_y[:, columns] = y
            self.add_rows(x, padded_y)
        return self

    def __isub__(self, other: GramAccumulator) -> Self:
        """Remove rows that were added. `other` has the same targets."""
        self.row_count -= other.row_count
        if self._sums:
            self._allocate_sums()
            for name, sums in other._sums.items():
                self._sums[name] -= sums
            self._add_products(*other._stack_pending_rows(), sign=-1)
        else:
            x, y = self._stack_pending_rows()
            mask = find_remaining_rows(np.hstack([x, y]), np.hstack(other._stack_pending_rows()))
            self._pending_rows, self._pending_count = [(x[mask], y[mask])], self.row_count
        return self

    def flush_rows(self) -> None:
        """Replace the pending rows by their sums."""
        if self._pending_rows or not self._sums:
            self._allocate_sums()
            rows = self._stack_pending_rows()
            self._pending_rows, self._pending_count = [], 0
            self._add_products(*rows, sign=1)

    def add_gram_to(self, matrix: np.ndarray, first: int = 0) -> None:
        """Add Σ x xᵀ to the upper triangle of `matrix`. The lower triangle becomes undefined.

        A smaller `matrix` gets the block of as many features, from the feature `first` on.
        """
        self.flush_rows()
        strips.add_strips_to(matrix, self._sums["xx"], self.width, first)

    def get_target_sums(self, targets: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ x yᵀ, of shape (width, len(targets)), and Σ y² for these targets."""
        sums = self._sums or self._create_target_sums()
        columns, (x, y) = self._get_columns(targets), self._stack_pending_rows()
        xy, yy = _compute_target_sums(x, y[:, columns])
        return sums["xy"][:, columns] + xy, sums["yy"][columns] + yy

    def sum_target_squares(self) -> np.ndarray:
        """Return Σ y² for every target, without allocating the Gram matrix."""
        pending_y = self._stack_pending_rows()[1]
        return self._sums.get("yy", 0) + np.square(pending_y, dtype=float).sum(0)

    def sum_input_squares(self) -> float:
        """Return the trace of Σ x xᵀ, without allocating it."""
        trace = strips.compute_trace(self._sums["xx"], self.width) if self._sums else 0
        return trace + float(np.square(self._stack_pending_rows()[0], dtype=np.int16).sum())

    def to_arrays(self, dtype: type = np.float32, odd_count: int = 0) -> dict[str, np.ndarray]:
        """Return the int8 rows or the sums, whichever are smaller.

        Args:
            dtype: Of the sums. float64 loses nothing. float32 also applies `round_strips`, but
                only once: each update of stored sums would otherwise add to their error.
            odd_count: With float32, zero the products of this many last features with the others.
        """
        if not self._sums:
            x, y = self._stack_pending_rows()
            order = get_row_order(np.hstack([x, y]))  # so that the order of adding changes no bit
            return {"x": x[order], "y": y[order]}
        self.flush_rows()
        is_exact = dtype is np.float64
        arrays: dict[str, np.ndarray] = {
            name: sums.astype(dtype, copy=not is_exact) for name, sums in self._sums.items()
        }
        if is_exact:
            self._is_gram_shared = True
            arrays |= {"rounded": np.ones(1, np.int8)} if self._is_rounded else {}
        else:
            strips.clear_unused_values(arrays["xx"], self.width, odd_count)
            if not self._is_rounded:
                strips.round_strips(arrays["xx"], self.width)
        return arrays | {"count": np.array([self.row_count])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], targets: Sequence[str]) -> Self:
        """Wrap the stored form without copying it. Use the result only to merge into another."""
        if "x" in arrays:
            accumulator = cls(arrays["x"].shape[1], targets)
            accumulator._pending_rows = [(arrays["x"], arrays["y"])]
            accumulator.row_count = accumulator._pending_count = len(arrays["x"])
        else:
            accumulator = cls(len(arrays["xy"]), targets)
            accumulator._sums = {name: arrays[name] for name in ("xx", "xy", "yy")}
            accumulator._is_gram_shared = True
            accumulator._is_rounded = "rounded" in arrays or arrays["xx"].dtype != np.float64
            accumulator.row_count = int(arrays.get("count", [0])[0])
        return accumulator

    def _get_columns(self, targets: Sequence[str]) -> list[int]:
        column_by_name = {name: column for column, name in enumerate(self.targets)}
        return [column_by_name[name] for name in targets]

    def _stack_pending_rows(self) -> tuple[np.ndarray, np.ndarray]:
        empty = np.zeros((0, self.width), np.int8), np.zeros((0, len(self.targets)), np.int8)
        x, y = (np.concatenate(parts) for parts in zip(empty, *self._pending_rows, strict=True))
        return x, y

    def _create_target_sums(self) -> dict[str, np.ndarray]:
        return {"xy": np.zeros((self.width, len(self.targets))), "yy": np.zeros(len(self.targets))}

    def _allocate_sums(self) -> None:
        """Make the sums exist as float64 arrays that nothing else refers to."""
        if not self._sums:
            gram = np.zeros(strips.count_packed_values(self.width))
            self._sums = {"xx": gram, **self._create_target_sums()}
        elif self._is_gram_shared:
            self._sums["xx"], self._is_gram_shared = self._sums["xx"].astype(float), False

    def _add_products(self, inputs: np.ndarray, targets: np.ndarray, sign: int) -> None:
        for x in torch.from_numpy(inputs).split(ROW_BATCH_SIZE) if len(inputs) else ():
            products = iterate_gram_strips(x.to(get_device()), strips.STRIP_ROWS)
            for _, strip in strips.iterate_strips(self._sums["xx"], self.width):
                strip.add_(next(products).cpu(), alpha=sign)
        xy, yy = _compute_target_sums(inputs, targets)
        self._sums["xy"] += sign * xy
        self._sums["yy"] += sign * yy


def _compute_target_sums(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Σ x yᵀ and Σ y² of int8 rows."""
    xy = np.zeros((inputs.shape[1], targets.shape[1]))
    for first in range(0, len(inputs), ROW_BATCH_SIZE):
        x, y = (rows[first : first + ROW_BATCH_SIZE] for rows in (inputs, targets))
        xy += multiply_int8(torch.from_numpy(y.T.copy()), torch.from_numpy(x)).numpy().T
    return xy, np.square(targets, dtype=np.int16).sum(0)
