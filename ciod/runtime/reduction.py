"""Add up a job's results on the workers, for sums that no order of addition changes."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
lazy import distributed

from ciod.runtime.parallel import ClusterExecutor, ThreadExecutor, create_executor
from ciod.runtime.progress import create_progress_bar

type _Arrays = Mapping[str, np.ndarray]


class Accumulator(Protocol):
    """A total that is exchanged between processes as named arrays."""

    def add_result(self, result: Any) -> None:
        """Add the job's result for one image. Several threads call this at once."""

    def add_arrays(self, arrays: _Arrays) -> None:
        """Add another accumulator's `to_arrays`, which stays unchanged."""

    def to_arrays(self) -> _Arrays:
        """Return the total without rounding."""


class ProgressWriter(Protocol):
    """Stores an unfinished total. On a cluster, a worker calls it."""

    @property
    def interval_seconds(self) -> float:
        """The minimum time between two calls of `save_progress`."""

    def save_progress(self, arrays: _Arrays) -> None:
        """Store the total so far."""


@dataclass(frozen=True)
class Reduction[Total: Accumulator]:
    """A picklable job, which returns one result per image of a batch, and their accumulator."""

    job: Callable[[Any], Iterable[Any]]
    create_accumulator: Callable[[], Total]

    def add_batch(self, total: Total, batch: Any) -> None:
        """Run the job on one batch, and add its results to `total`."""
        for result in self.job(batch):
            total.add_result(result)

    def merge_arrays(self, *parts: _Arrays) -> Total:
        """Return a new accumulator with the sum of `parts`."""
        total = self.create_accumulator()
        for part in parts:
            total.add_arrays(part)
        return total


def reduce_parallel[Total: Accumulator](
    reduction: Reduction[Total],
    batches: Sequence[Sized],
    label: str,
    writer: ProgressWriter | None = None,
) -> Total:
    """Return the total over all batches.

    Args:
        reduction: The job and its accumulator.
        batches: The job's inputs. The length of each is its image count.
        label: The title of the progress bar.
        writer: Is called between rounds.
    """
    executor = create_executor()
    reducer = (
        _ClusterReducer(executor, reduction)
        if isinstance(executor, ClusterExecutor)
        else _ThreadReducer(executor, reduction)
    )
    round_size, saved_at = executor.worker_count * reducer.BATCHES_PER_ROUND, time.monotonic()
    with create_progress_bar(label, sum(map(len, batches))) as bar:
        for start in range(0, len(batches), round_size):
            if start and writer and time.monotonic() - saved_at >= writer.interval_seconds:
                reducer.save_progress(writer)
                saved_at = time.monotonic()
            reducer.add_round(batches[start : start + round_size], bar.update)
    return reducer.get_total()


class _ThreadReducer[Total: Accumulator]:
    """All threads add to one accumulator."""

    BATCHES_PER_ROUND = 8

    def __init__(self, executor: ThreadExecutor, reduction: Reduction[Total]) -> None:
        self._executor, self._reduction = executor, reduction
        self._total = reduction.create_accumulator()

    def add_round(self, batches: Sequence[Sized], on_progress: Callable[[int], Any]) -> None:
        self._executor.run_round(self._add_batch, batches, on_progress)

    def save_progress(self, writer: ProgressWriter) -> None:
        writer.save_progress(self._total.to_arrays())

    def get_total(self) -> Total:
        return self._total

    def _add_batch(self, batch: Sized) -> int:
        self._reduction.add_batch(self._total, batch)
        return len(batch)


class _ClusterReducer[Total: Accumulator]:
    """Each worker thread sums its share of a round, and a tree of tasks merges the sums.

    No task modifies its inputs, so Dask can repeat those of a lost worker.
    """

    # A share's sums must be small beside its rows, and take long beside a merge.
    BATCHES_PER_ROUND = 32

    def __init__(self, executor: ClusterExecutor, reduction: Reduction[Total]) -> None:
        self._client, self._worker_count = executor.client, executor.worker_count
        self._reduction = reduction
        self._totals: list[distributed.Future] = []  # one, after the first round

    def add_round(self, batches: Sequence[Sized], on_progress: Callable[[int], Any]) -> None:
        shares = [batches[index :: self._worker_count] for index in range(self._worker_count)]
        image_counts = {
            self._submit(partial(_sum_batches, self._reduction, share)): sum(map(len, share))
            for share in shares
            if share
        }
        futures = list(image_counts)
        while len(futures) > 1:
            futures = [self._merge(pair) for pair in itertools.batched(futures, 2, strict=False)]
        self._totals = [self._merge([*self._totals, *futures])]
        # A share's sums are freed once they are merged and no future refers to them.
        for future in distributed.as_completed(list(image_counts), loop=self._client.loop):
            _raise_task_error(future)
            on_progress(image_counts.pop(future))
        _raise_task_error(self._totals[0])

    def save_progress(self, writer: ProgressWriter) -> None:
        self._submit(writer.save_progress, *self._totals).result()

    def get_total(self) -> Total:
        return self._reduction.merge_arrays(*self._client.gather(self._totals))

    def _merge(self, futures: Sequence[distributed.Future]) -> distributed.Future:
        if len(futures) == 1:
            return futures[0]
        return self._submit(partial(_merge_sums, self._reduction), *futures)

    def _submit(self, function: Callable, *futures: distributed.Future) -> distributed.Future:
        return self._client.submit(function, *futures, pure=False)


def _sum_batches(reduction: Reduction, batches: Sequence[Sized]) -> _Arrays:
    total = reduction.create_accumulator()
    for batch in batches:
        reduction.add_batch(total, batch)
    return total.to_arrays()


def _merge_sums(reduction: Reduction, *parts: _Arrays) -> _Arrays:
    return reduction.merge_arrays(*parts).to_arrays()


def _raise_task_error(future: distributed.Future) -> None:
    """Wait for a task, without transferring its result."""
    if error := future.exception():
        raise error
