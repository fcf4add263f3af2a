"""Algorithm 6: the running moments of each class's RoI features."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ciod.methods.base import CLASS_PREFIX
from ciod.ops.roi import pool_roi_features
from ciod.stats.moments import Moments, NamedMoments
from ciod.structures.arrays import Arrays
from ciod.structures.sample import Sample

# A merge costs a p by p matrix, so rows are buffered until there are this many.
ROW_BATCH_SIZE = 1024


def build_roi_rows(sample: Sample, features: np.ndarray, sampling_ratio: int) -> Arrays:
    """Return the float32 RoI features (n, channels) of the ground-truth boxes, by class name."""
    is_counted = ~sample.ignored
    x = pool_roi_features(features, sample.normalized_boxes[is_counted], sampling_ratio)
    labels = np.array(sample.labels, str)[is_counted]
    return {name: x[labels == name] for name in np.unique(labels).tolist()}


class PpcaStatistics:
    """The PPCA method's `Statistics`."""

    def __init__(self, class_names: Iterable[str]) -> None:
        """Start with no rows."""
        self.class_names = sorted(class_names)
        self._moments = NamedMoments()
        self._pending_rows: dict[str, list[np.ndarray]] = {}

    def add_rows(self, rows: Arrays) -> None:
        """Add one image's result of `build_roi_rows`."""
        for name, x in rows.items():
            self._pending_rows.setdefault(name, []).append(x)
            if sum(map(len, self._pending_rows[name])) >= ROW_BATCH_SIZE:
                self._flush_rows([name])

    def add_arrays(self, arrays: Arrays, class_names: Sequence[str]) -> None:
        """Add the stored moments of a group. The arrays' names identify their classes."""
        self._moments.add_moments(NamedMoments.from_arrays(arrays))

    def to_arrays(self, dtype: type = np.float32) -> dict[str, np.ndarray]:
        """Return the stored form, with the covariances rounded to `dtype`."""
        self._flush_rows(list(self._pending_rows))
        return self._moments.to_arrays(dtype)

    def iterate_moments(self) -> Iterator[Moments]:
        """Yield each class's moments, in the order of `get_class_names`."""
        self._flush_rows(list(self._pending_rows))
        return (self._moments[CLASS_PREFIX + name] for name in self.class_names)

    def _flush_rows(self, class_names: Sequence[str]) -> None:
        for name in class_names:
            moments = Moments.from_rows(np.vstack(self._pending_rows.pop(name)))
            self._moments.add_moments({CLASS_PREFIX + name: moments})
