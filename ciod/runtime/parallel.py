"""Run jobs on Dask: on threads by default, or on the cluster that CIOD_SCHEDULER names."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

lazy import dask.threaded
lazy import distributed
lazy from dask.system import CPU_COUNT

from ciod.errors import CiodError, require_extra
from ciod.runtime.environment import read_runtime_config
from ciod.runtime.progress import create_progress_bar
from ciod.runtime.threads import MAX_THREADS, limit_blas_threads

type Task = Callable[[Any], Any]


def get_worker_count() -> int:
    """Return the number of threads that run jobs, in this process or on the cluster."""
    return create_executor().worker_count


def get_local_worker_count() -> int:
    """Return the number of threads that run jobs in this process, when there is no cluster."""
    return read_runtime_config().worker_count or min(CPU_COUNT, MAX_THREADS)


def split_into_batches[Item](items: Sequence[Item], max_size: int) -> list[Sequence[Item]]:
    """Split `items` into consecutive batches of nearly equal size, the same number per worker."""
    worker_count, item_count = get_worker_count(), len(items)
    batch_count = min(item_count, worker_count * math.ceil(item_count / (worker_count * max_size)))
    return [
        items[item_count * index // batch_count : item_count * (index + 1) // batch_count]
        for index in range(batch_count)
    ]


def map_parallel[Batch, Result](
    job: Callable[[Batch], list[Result]],
    batches: Iterable[Batch],
    label: str,
    image_count: int | None,
    prefetch_count: int = 4,
) -> Iterator[Result]:
    """Run a job on each batch, and yield all results in order.

    Args:
        job: Returns one result per image of a batch. A cluster requires it to be picklable.
        batches: The job's inputs, which are consumed one round at a time.
        label: The title of the progress bar.
        image_count: The total of the progress bar, if it is known.
        prefetch_count: The batches per worker that run before their results are yielded. It
            bounds the task graph and the memory.
    """
    executor: Executor = create_executor()
    worker_count = executor.worker_count
    round_size = max(worker_count, prefetch_count * min(worker_count, MAX_THREADS))
    shared_job = executor.share_job(job)
    with create_progress_bar(label, image_count) as bar:
        for items in itertools.batched(batches, round_size, strict=False):
            for results in executor.run_round(
                shared_job, items, lambda done: bar.update(len(done))
            ):
                yield from results


class Executor(Protocol):
    """Runs rounds of tasks on `worker_count` threads."""

    worker_count: int

    def share_job(self, job: Task) -> Any:
        """Make `job` available to the workers, and return the handle that `run_round` takes."""

    def run_round(self, shared_job: Any, items: Sequence[Any], on_result: Task) -> Sequence[Any]:
        """Return the job's result for each item. `on_result` gets each one as it completes."""


class ThreadExecutor:
    """An `Executor` in this process."""

    def __init__(self, worker_count: int) -> None:
        """Use this many threads."""
        self.worker_count = worker_count

    def share_job(self, job: Task) -> Task:
        """Implement `Executor.share_job`."""
        return job

    def run_round(self, shared_job: Task, items: Sequence[Any], on_result: Task) -> Sequence[Any]:
        """Implement `Executor.run_round`."""
        graph = {
            ("task", index): (functools.partial(shared_job, item),)
            for index, item in enumerate(items)
        }
        # Dask's callbacks are start, start_state, pretask, posttask and finish.
        callbacks = (None, None, None, lambda _key, result, *_: on_result(result), None)
        with limit_blas_threads():
            return dask.threaded.get(
                graph, list(graph), num_workers=self.worker_count, callbacks=[callbacks]
            )


class ClusterExecutor:
    """An `Executor` on a `distributed` cluster."""

    def __init__(self, scheduler_address: str) -> None:
        """Connect to the scheduler, once for each process."""
        self.client = _connect_client(scheduler_address)
        self.worker_count = max(1, sum(self.client.nthreads().values()))

    def share_job(self, job: Task) -> Any:
        """Implement `Executor.share_job`."""
        # A job may hold a model's heads. As a task's result it is sent once, and outlives a worker.
        return self.client.submit(functools.partial, job, pure=False)

    def run_round(self, shared_job: Any, items: Sequence[Any], on_result: Task) -> Sequence[Any]:
        """Implement `Executor.run_round`."""
        futures = [
            self.client.submit(functools.partial(_call_job, item=item), shared_job, pure=False)
            for item in items
        ]
        results = {}
        for future in distributed.as_completed(futures, loop=self.client.loop):
            results[future.key] = future.result()
            on_result(results[future.key])
        return [results[future.key] for future in futures]


def create_executor() -> ThreadExecutor | ClusterExecutor:
    """Return the executor that the environment selects."""
    config = read_runtime_config()
    if config.scheduler_address:
        return ClusterExecutor(config.scheduler_address)
    return ThreadExecutor(get_local_worker_count())


def _call_job(job: Task, item: Any) -> Any:
    return job(item)


@functools.cache
def _connect_client(address: str) -> Any:
    with require_extra("cluster", "CIOD_SCHEDULER"):
        client_class = distributed.Client
    try:
        return client_class(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CiodError(f"CIOD_SCHEDULER: no Dask scheduler responds at {address}.") from error
