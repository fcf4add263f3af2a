"""Add up the rows of a group's images, and replace some images' rows in those sums."""

import hashlib
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ciod.engine.class_arrays import select_class_arrays
from ciod.engine.inputs import bind_inputs
from ciod.errors import ModelError
from ciod.methods.base import ExactRows, Method
from ciod.model.image_records import IMAGE_RECORDS, ImageRecord, decode_records, encode_records
from ciod.runtime.hashing import hash_json
from ciod.runtime.reduction import ProgressWriter, Reduction, reduce_parallel
from ciod.runtime.threads import limit_torch_threads, pin_torch_thread_count
from ciod.store.sources import IMAGES_PER_TASK, ArraySource, create_batches
from ciod.structures.arrays import Arrays
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.plan import GroupPlan
from ciod.structures.sample import Sample

# A thread waits for a busy stratum only when the rows of this many images are queued for it.
MAX_QUEUED_IMAGES = 64


class RowMismatchError(ModelError):
    """An image's recorded labels now give other rows than those that were added."""


class GroupAccumulator:
    """The exact statistics of some images, and the record of each.

    Attributes:
        statistics: The method's `ExactStatistics`.
        records: By image digest.
    """

    def __init__(self, method: Method, class_names: Iterable[str]) -> None:
        """Start with no images."""
        self.statistics = method.create_statistics(class_names)
        self.records: dict[str, ImageRecord] = {}
        self._method = method
        self._queues: dict[str, tuple[deque, threading.Lock]] = {}

    def add_result(self, result: tuple[ImageRecord, ExactRows]) -> None:
        """Add one image. Threads can call this at once, and multiply different strata."""
        record, rows = result
        self.records[record.sample.digest] = record
        with limit_torch_threads():
            for stratum, pair in rows.items():
                queue, lock = self._queues.setdefault(stratum, (deque(), threading.Lock()))
                queue.append(pair)
                # The holder tests the queue again after its release, so no rows stay behind.
                while queue and lock.acquire(blocking=len(queue) > MAX_QUEUED_IMAGES):
                    try:
                        while queue:
                            self.statistics.add_rows({stratum: queue.popleft()})
                    finally:
                        lock.release()

    def add_arrays(self, arrays: Arrays, class_names: Sequence[str] | None = None) -> None:
        """Add the stored form of other images, by default of the same `class_names`."""
        sums = {name: array for name, array in arrays.items() if name != IMAGE_RECORDS}
        self.statistics.add_arrays(sums, class_names or self.statistics.class_names)
        self.records |= decode_records(arrays)

    def replace_images(self, removed: GroupAccumulator, added: GroupAccumulator) -> None:
        """Subtract some of its images, and add others. All three have the same classes."""
        self.statistics.replace_rows(removed.statistics, added.statistics)
        kept_digests = self.records.keys() - removed.records
        self.records = {digest: self.records[digest] for digest in kept_digests} | added.records

    def select_classes(self, class_names: Sequence[str]) -> GroupAccumulator:
        """Return it with the targets and embeddings of only these sorted classes."""
        if class_names == self.statistics.class_names:
            return self
        selected = GroupAccumulator(self._method, class_names)
        selected.add_arrays(
            select_class_arrays(self.to_arrays(), self.statistics.class_names, class_names)
        )
        return selected

    def to_arrays(self, dtype: type = np.float64) -> dict[str, np.ndarray]:
        """Return the stored form. Integer sums are exact in float64."""
        return self.statistics.to_arrays(dtype) | encode_records(self.records)


@dataclass(frozen=True)
class RowSampler:
    """Computes the rows of images for one group.

    Attributes:
        method: One that has `ExactStatistics`.
        class_names: Sorted. The samples have no other labels.
        plan: The group's plan.
        sources: The source of each of the plan's views, by array name.
    """

    method: Method
    class_names: Sequence[str]
    plan: GroupPlan
    sources: Mapping[str, ArraySource]

    def create_accumulator(self) -> GroupAccumulator:
        """Return the statistics of no images."""
        return GroupAccumulator(self.method, self.class_names)

    def accumulate(
        self, samples: Sequence[Sample], writer: ProgressWriter | None = None
    ) -> GroupAccumulator:
        """Return the statistics of `samples`, computed and added up on all workers."""
        pin_torch_thread_count()
        job = partial(_build_recorded_rows, self.method, self.class_names, self.plan)
        reduction = Reduction(
            bind_inputs(job, self.sources), partial(GroupAccumulator, self.method, self.class_names)
        )
        batch_size = max(1, IMAGES_PER_TASK // len(self.sources))
        batches = create_batches(samples, list(self.sources.values()), batch_size)
        return reduce_parallel(reduction, batches, "Learning", writer)

    def reproduce(self, images: Sequence[tuple[ImageRecord, Sample]]) -> GroupAccumulator:
        """Return the statistics that these records' images added. Each sample gives the file.

        Raises:
            RowMismatchError: An image's rows differ from the recorded ones.
        """
        total = self.accumulate([replace(record.sample, path=file.path) for record, file in images])
        for record, sample in images:
            if total.records[sample.digest].rows_digest != record.rows_digest:
                raise RowMismatchError(
                    f"The rows that were learned from {sample.path} cannot be reproduced: they "
                    "come from another kind of CPU, or other versions of ciod or its libraries."
                )
        return total


def _build_recorded_rows(
    method: Method,
    class_names: Sequence[str],
    plan: GroupPlan,
    samples: Sequence[Sample],
    images: Sequence[ImageInputs],
) -> list[tuple[ImageRecord, ExactRows]]:
    rows_by_image = method.build_rows(class_names, plan, samples, images)
    return [
        (ImageRecord(sample, _hash_rows(rows)), rows)
        for sample, rows in zip(samples, rows_by_image, strict=True)
    ]


def _hash_rows(rows: ExactRows) -> str:
    """Return a digest that depends neither on class names, nor on the classes of other images."""
    digests = []
    for x, y in rows.values():
        digest = hashlib.sha256(x.tobytes())
        digest.update(b"".join(sorted(column.tobytes() for column in y.T[y.any(0)])))
        digests.append(digest.hexdigest())
    return hash_json(sorted(digests))
