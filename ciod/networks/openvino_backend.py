"""Run a network with OpenVINO, on the CPU."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
lazy import openvino
lazy import torch
lazy from openvino.opset13 import parameter

from ciod.networks.conversion import ImageSize, load_graph
from ciod.runtime.threads import MAX_THREADS, PREFER_LATENCY

type InputSize = tuple[int, ...] | None  # (H, W, 3), or None for any size


class OpenVinoBackend:
    """A converted graph, its compilations, and an inference request per thread."""

    def __init__(
        self, key: str, create_module: Callable[[], torch.nn.Module], batch_image_size: ImageSize
    ) -> None:
        """Load the graph. The arguments are the attributes of a `FrozenNetwork`."""
        self._core = initialize_openvino()
        self._graph = load_graph(self._core, key, create_module, batch_image_size)
        self._batch_size = -1 if batch_image_size else 1
        self._has_bfloat16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._compile_lock = threading.Lock()
        self._compiled_models: dict[tuple[InputSize, int], Any] = {}
        self._thread_state = threading.local()

    def run(self, pixels: np.ndarray, static_size: bool) -> list[np.ndarray]:
        """Map uint8 `pixels` of shape (N, H, W, 3) to the outputs."""
        # A static size takes three times as long to compile, and is faster only in bfloat16.
        is_static = static_size and self._has_bfloat16 and not PREFER_LATENCY.get()
        # The stream count changes the rounding, so it must not depend on CIOD_WORKERS.
        stream_count = CPU_COUNT // MAX_THREADS if PREFER_LATENCY.get() else CPU_COUNT
        key = pixels.shape[1:] if is_static else None, min(max(stream_count, 1), MAX_THREADS)
        requests = vars(self._thread_state).setdefault("requests", {})
        if key not in requests:
            with self._compile_lock:
                if key not in self._compiled_models:
                    self._compiled_models[key] = self._compile_graph(*key)
            requests[key] = self._compiled_models[key].create_infer_request()
        return list(requests[key].infer(pixels).values())

    def _compile_graph(self, size: InputSize, stream_count: int) -> Any:
        graph = self._graph.clone()  # clones share their weights
        if size:
            graph.reshape([self._batch_size, *size])
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if self._has_bfloat16 else "f32",
            "NUM_STREAMS": stream_count,
            "ENABLE_CPU_PINNING": False,
        }
        return self._core.compile_model(graph, "CPU", options)


@functools.cache
def initialize_openvino() -> Any:
    """Import OpenVINO with its telemetry blocked, and return the process's `Core`."""
    # The import sends a usage event, unless the telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    core, byte_input = openvino.Core(), parameter([1], np.uint8)
    # A process's first inference releases the GIL while it holds a C++ lock. Two threads that
    # run it at once deadlock, so it runs here.
    core.compile_model(openvino.Model([byte_input], [byte_input]), "CPU")(np.zeros(1, np.uint8))
    return core
