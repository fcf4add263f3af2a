"""Run a frozen network on the fastest backend of this machine: CUDA, OpenVINO or torch's CPU."""

import importlib.util
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np
lazy import torch

from ciod.networks.conversion import get_graph_directory
from ciod.runtime.device import get_device
lazy from ciod.networks.openvino_backend import OpenVinoBackend
lazy from ciod.networks.torch_backend import TorchBackend

type ModuleFactory = Callable[[], torch.nn.Module]

# The first run also rearranges the weights, so `preload` runs a small image.
PRELOAD_SIZE = 64, 64


@dataclass(frozen=True)
class FrozenNetwork:
    """A picklable, thread-safe handle on a network, which each process loads at its first run.

    Attributes:
        key: A hash of the weights and the code. Networks with equal keys are interchangeable.
        create_module: Returns a module that maps float32 RGB images of shape (N, 3, H, W), in
            0..1, to a tuple of tensors.
        exportable: Whether `torch.export` can trace the module for any H and W. If not, it
            always runs on torch.
        batch_image_size: If set, the module takes any N of images with this H and W alone, and
            has N as the first axis of each output. If not, N is 1.
    """

    key: str
    create_module: ModuleFactory
    exportable: bool = True
    batch_image_size: tuple[int, int] | None = None

    def run(self, pixels: np.ndarray, *, static_size: bool = False) -> list[np.ndarray]:
        """Compute the module's outputs.

        Args:
            pixels: Shape (N, H, W, 3), uint8 RGB.
            static_size: Compile the network for this H and W. That is about 10% faster in
                bfloat16 and may round differently, so decide it from H and W alone.

        Raises:
            ValueError: N is not 1, and the network has no `batch_image_size`.
        """
        if len(pixels) != 1 and not self.batch_image_size:
            raise ValueError(f"A network without batches takes 1 image, not {len(pixels)}.")
        if len(pixels) == 0:  # only a run gives the shapes of the outputs
            blank_image = np.zeros((1, *pixels.shape[1:]), np.uint8)
            return [output[:0] for output in self.run(blank_image, static_size=static_size)]
        backend = _BACKEND_CACHE.load_backend(self, get_device())
        return backend.run(np.ascontiguousarray(pixels), static_size)

    def preload(self) -> None:
        """Compile the network for the CPU without importing torch, if its graph is in the cache."""
        if (
            _can_use_openvino(self)
            and get_graph_directory(self.key, self.batch_image_size).exists()
        ):
            blank_image = np.zeros((1, *(self.batch_image_size or PRELOAD_SIZE), 3), np.uint8)
            _BACKEND_CACHE.load_backend(self, "cpu").run(blank_image, static_size=False)


class Backend(Protocol):
    """A loaded network."""

    def run(self, pixels: np.ndarray, static_size: bool) -> list[np.ndarray]:
        """Implement `FrozenNetwork.run` for contiguous `pixels` with at least one image."""


class BackendCache:
    """Loads each network once, however many threads request it."""

    def __init__(self) -> None:
        """Start with no network loaded."""
        self._lock = threading.Lock()
        self._backends: dict[tuple[str, str], Backend] = {}

    def load_backend(self, network: FrozenNetwork, device: str) -> Backend:
        """Return the backend of `network`, and create it if this is the first request."""
        if (key := (network.key, device)) not in self._backends:
            with self._lock:
                if key not in self._backends:
                    self._backends[key] = create_backend(network, device)
        return self._backends[key]


# Process-wide, since a cluster's worker receives a new copy of an extractor with each job.
_BACKEND_CACHE = BackendCache()


def create_backend(network: FrozenNetwork, device: str) -> Backend:
    """Load `network` on OpenVINO where it can run there and `device` is cpu, or else on torch."""
    if device == "cpu" and _can_use_openvino(network):
        return OpenVinoBackend(network.key, network.create_module, network.batch_image_size)
    return TorchBackend(network.create_module, device)


def import_network(module_name: str, *arguments: Any) -> torch.nn.Module:
    """Import a registered module, and return its `Network(*arguments)`."""
    return import_module(module_name).Network(*arguments)


def _can_use_openvino(network: FrozenNetwork) -> bool:
    return network.exportable and importlib.util.find_spec("openvino") is not None
