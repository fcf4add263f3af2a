"""The device of the networks, the heads and the Gram updates. No model records it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import get_args

lazy import torch

from ciod.errors import CiodError
from ciod.runtime.environment import DeviceName, read_runtime_config

# Worker threads inherit it. A cluster's workers read their own CIOD_DEVICE.
_REQUESTED_DEVICE: ContextVar[str | None] = ContextVar("requested_device", default=None)
# From torch's allocator, from the driver and from cuBLAS.
_OUT_OF_MEMORY_MESSAGES = "CUDA out of memory", "CUDA error: out of memory", "STATUS_ALLOC_FAILED"


def get_device() -> str:
    """Return the torch device that `use_device` or else CIOD_DEVICE selects.

    Raises:
        CiodError: That is cuda, and torch finds no GPU.
    """
    name = _REQUESTED_DEVICE.get() or read_runtime_config().device
    if name == "cpu":
        return name
    if torch.cuda.is_available():
        return "cuda"
    if name == "cuda":
        raise CiodError(
            f"The device is cuda, but torch {torch.__version__} finds no CUDA GPU. Check the "
            "driver and torch's build, or set --device or CIOD_DEVICE to cpu or auto."
        )
    return "cpu"


def check_device(name: str | None) -> None:
    """Raise `CiodError` if `name` is neither None nor a device that this machine has."""
    if name not in (None, *get_args(DeviceName)):
        raise CiodError(f"device must be auto, cpu or cuda, not {name!r}.")
    with use_device(name):
        if (name or read_runtime_config().device) == "cuda":
            get_device()


@contextmanager
def use_device(name: str | None) -> Iterator[None]:
    """Run the block on this device, or with None on that of CIOD_DEVICE.

    Raises:
        CiodError: The GPU ran out of memory.
    """
    try:
        with _REQUESTED_DEVICE.set(name):
            yield
    except RuntimeError as error:
        if not any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES):
            raise
        raise CiodError(
            "The GPU is out of memory. Lower CIOD_WORKERS, end other programs that use the GPU, or "
            "set --device or CIOD_DEVICE to cpu."
        ) from error


def iterate_on_device[Item](name: str | None, items: Iterator[Item]) -> Iterator[Item]:
    """Apply `use_device` to the computation of each item, but not to the caller's loop body."""
    while True:
        with use_device(name):
            try:
                item = next(items)
            except StopIteration:
                return
        yield item
