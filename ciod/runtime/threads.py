"""Limits on thread counts."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from threadpoolctl import threadpool_limits
lazy import torch

# The GIL leaves little for more threads to gain, and each one holds a batch in memory.
MAX_THREADS = 8

# Whether a network spreads one image over the cores, instead of running one image on each. That can
# change the rounding, so `detect` sets it whether an image comes alone or in a batch.
PREFER_LATENCY = ContextVar("PREFER_LATENCY", default=False)


def limit_blas_threads() -> AbstractContextManager:
    """Run BLAS on one thread, as Dask does on a cluster's workers.

    Its idle threads spin, which takes half of the workers' time. Their count also changes the
    rounding.
    """
    return threadpool_limits(1, "blas")


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Run torch on one thread, since Dask already gives each image its own.

    This also makes the rounding independent of the number of workers.
    """
    previous_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def pin_torch_thread_count() -> None:
    """Fix the calling thread's count, before a worker enters `limit_torch_threads`.

    A thread adopts the most recently set count when it first reads its own.
    """
    torch.get_num_threads()
