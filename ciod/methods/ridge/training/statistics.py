"""Everything that the ridge method learns: the running sums of each stratum of rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ciod.methods.base import CLASS_PREFIX, CLASS_PREFIXES
from ciod.methods.ridge.training.strata import SYMMETRIC_STRATA, Rows, Stratum, get_target_names
from ciod.stats.bottom_k import sample_bottom_k, update_bottom_k
from ciod.stats.gram import GramAccumulator
from ciod.structures.arrays import Arrays, add_prefix


class RidgeStatistics:
    """The ridge method's `Statistics`. An array is stored as `<stratum>/<name>`.

    Attributes:
        class_names: Sorted.
        accumulators: By stratum.
    """

    def __init__(
        self, class_names: Iterable[str], max_embeddings_per_class: int, odd_count: int = 0
    ) -> None:
        """Start with no rows. The last `odd_count` features of a box are odd."""
        self._odd_count = odd_count
        self.class_names = sorted(class_names)
        self.accumulators: dict[str, GramAccumulator] = {}
        self._max_embeddings_per_class = max_embeddings_per_class
        # The second half of a sample is a reserve, which replaces the rows that are removed.
        self._sample_capacity = 2 * max_embeddings_per_class
        self._samples: dict[str, np.ndarray] = {}

    @property
    def embedding_samples(self) -> dict[str, np.ndarray]:
        """A bottom-k sample of the int8 rows of each class's stratum."""
        max_count = self._max_embeddings_per_class
        return {stratum: rows[:max_count] for stratum, rows in self._samples.items()}

    @property
    def is_canonical(self) -> bool:
        """Whether it has the form that adding its rows would give. `replace_rows` can undo that."""
        return all(accumulator.is_canonical for accumulator in self.accumulators.values()) and all(
            len(rows) >= min(self.accumulators[stratum].row_count, self._max_embeddings_per_class)
            for stratum, rows in self._samples.items()
        )

    def add_rows(self, rows: Rows) -> None:
        """Add the rows of one image."""
        for stratum, (x, y) in rows.items():
            self._get_accumulator(stratum, x.shape[1]).add_rows(x, y)
            if stratum.startswith(CLASS_PREFIX):
                self._add_embeddings(stratum, x)

    def add_arrays(self, arrays: Arrays, class_names: Sequence[str]) -> None:
        """Add the stored sums of a group, whose sorted `class_names` are among these."""
        arrays_by_stratum: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for key, array in arrays.items():
            stratum, _, name = key.rpartition("/")
            arrays_by_stratum[stratum][name] = array
        for stratum, stratum_arrays in arrays_by_stratum.items():
            if "sample" in stratum_arrays:
                self._add_embeddings(stratum, stratum_arrays.pop("sample"))
            targets = get_target_names(stratum, class_names)
            stored = GramAccumulator.from_arrays(stratum_arrays, targets)
            accumulator = self._get_accumulator(stratum, stored.width)
            accumulator += stored

    def replace_rows(self, removed: RidgeStatistics, added: RidgeStatistics) -> None:
        """Subtract rows that were added, and add others. All three have the same classes."""
        for stratum in removed._samples.keys() | added._samples.keys():
            self._replace_embeddings(stratum, removed, added)
        for stratum, accumulator in removed.accumulators.items():
            self.accumulators[stratum] -= accumulator
            if not self.accumulators[stratum].row_count and stratum not in Stratum:
                del self.accumulators[stratum]
        for stratum, accumulator in added.accumulators.items():
            total = self._get_accumulator(stratum, accumulator.width)
            total += accumulator
        self._samples = {
            key: self._samples[key] for key in self._samples.keys() & self.accumulators
        }

    def flush_head_rows(self) -> None:
        """Replace the rows of the heads' strata by their sums, as solving does."""
        for stratum, accumulator in self.accumulators.items():
            if not stratum.startswith(CLASS_PREFIXES):
                accumulator.flush_rows()

    def to_arrays(self, dtype: type = np.float32) -> dict[str, np.ndarray]:
        """Return the stored form, with the sums rounded to `dtype`. float64 loses nothing."""
        samples = self._samples if dtype is np.float64 else self.embedding_samples
        arrays = {f"{stratum}/sample": rows for stratum, rows in samples.items()}
        for stratum, accumulator in self.accumulators.items():
            odd_count = self._odd_count if stratum in SYMMETRIC_STRATA else 0
            # These are small. Exact ones give the same PPCA model after any history of updates.
            stratum_dtype = np.float64 if stratum.startswith(CLASS_PREFIXES) else dtype
            arrays |= add_prefix(accumulator.to_arrays(stratum_dtype, odd_count), f"{stratum}/")
        return arrays

    def count_boxes(self) -> float:
        """Return the number of ground-truth boxes that were added."""
        return sum(
            accumulator.sum_target_squares()[0]
            for stratum, accumulator in self.accumulators.items()
            if stratum.startswith(CLASS_PREFIX)
        )

    def _add_embeddings(self, stratum: str, embeddings: np.ndarray) -> None:
        previous = self._samples.get(stratum, embeddings[:0])
        self._samples[stratum] = sample_bottom_k(
            previous, embeddings, max_count=self._sample_capacity
        )

    def _replace_embeddings(
        self, stratum: str, removed: RidgeStatistics, added: RidgeStatistics
    ) -> None:
        if stratum not in self._samples:
            self._samples[stratum] = added._samples[stratum]
            return
        accumulator, sample = self.accumulators[stratum], self._samples[stratum]
        if (rows := accumulator.get_rows()) is not None:
            sample = sample_bottom_k(rows, max_count=self._sample_capacity)
        self._samples[stratum] = update_bottom_k(
            sample,
            removed._samples.get(stratum, sample[:0]),
            added._samples.get(stratum, sample[:0]),
            is_complete=len(sample) == accumulator.row_count,
            max_count=self._sample_capacity,
        )

    def _get_accumulator(self, stratum: str, width: int) -> GramAccumulator:
        if stratum not in self.accumulators:
            targets = get_target_names(stratum, self.class_names)
            self.accumulators[stratum] = GramAccumulator(width, targets)
        return self.accumulators[stratum]
