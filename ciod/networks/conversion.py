"""Convert a torch module to an OpenVINO graph once, and keep the graph in the user's cache."""

import contextlib
import logging
from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
lazy import openvino
lazy import torch

from ciod.networks.export_lock import EXPORT_LOCK
from ciod.runtime.filesystem import read_json, remove_path, write_atomically, write_json
from ciod.runtime.hashing import hash_json
lazy from ciod.networks.modules import FromPixels

log = logging.getLogger(__name__)

type ImageSize = tuple[int, int] | None

# Increment this when an edit to `convert_module` or to a network changes the graphs.
CONVERTER_VERSION = 1
GRAPH_FILES = "network.xml", "network.bin"
CHECKSUM_FILE = "checksums.json"


def get_graph_directory(key: str, batch_image_size: ImageSize) -> Path:
    """Return the directory that holds a network's graph once it is converted."""
    versions = CONVERTER_VERSION, version("openvino"), version("torch")
    return user_cache_path("ciod") / "networks" / hash_json([key, batch_image_size, versions])


def load_graph(
    core: Any, key: str, create_module: Callable[[], torch.nn.Module], batch_image_size: ImageSize
) -> Any:
    """Read a graph from the cache, or convert the module and cache its graph.

    Args:
        core: The result of `initialize_openvino`, which must precede any import of OpenVINO.
        key: A hash of the module's weights and code.
        create_module: Called only if the cache has no valid graph.
        batch_image_size: As in `FrozenNetwork`.
    """
    directory = get_graph_directory(key, batch_image_size)
    if graph := _read_verified_graph(core, directory):
        return graph
    graph = convert_module(create_module, batch_image_size)
    # The cache may be read-only, or another process may have filled it first.
    with contextlib.suppress(OSError, RuntimeError), write_atomically(directory) as temporary_path:
        openvino.save_model(graph, temporary_path / GRAPH_FILES[0], compress_to_fp16=False)
        write_json(temporary_path / CHECKSUM_FILE, _compute_checksums(temporary_path))
    # A graph that was read back rounds differently, and the first run must equal the later ones.
    return _read_verified_graph(core, directory) or graph


def convert_module(
    create_module: Callable[[], torch.nn.Module], batch_image_size: ImageSize
) -> Any:
    """Return a graph that takes uint8 pixels (N, H, W, 3), with either N, or H and W, free."""
    log.info("Compiling a network for this CPU, once")
    with EXPORT_LOCK.acquire_exclusive(), torch.no_grad():
        program = export_program(
            create_module, (None, *batch_image_size) if batch_image_size else None
        )
        graph = openvino.convert_model(program)
    # The two modes differ only for an output of length 1, where torch samples the center of the
    # input and `pytorch_half_pixel` samples its first element.
    for node in graph.get_ops():
        if node.get_type_name() == "Interpolate":
            attribute = "coordinate_transformation_mode"
            if node.get_attributes()[attribute] == "pytorch_half_pixel":
                node.set_attribute(attribute, "half_pixel")
    return graph


def export_program(
    create_module: Callable[[], torch.nn.Module], shape: tuple[int | None, ...] | None
) -> torch.export.ExportedProgram:
    """Trace a module on uint8 pixels, while the caller holds `EXPORT_LOCK` exclusively.

    Args:
        create_module: As in `FrozenNetwork`.
        shape: N, H and W, where None is any length. None as a whole is one image of any size.
    """
    shape = shape or (1, None, None)
    # An export treats an axis of length 1 as constant.
    lengths = [length or free for length, free in zip(shape, (2, 224, 448), strict=True)]
    dynamic_axes = {axis: torch.export.Dim.AUTO for axis in range(3) if shape[axis] is None}
    module, example = (
        FromPixels(create_module()).eval(),
        torch.zeros(*lengths, 3, dtype=torch.uint8),
    )
    return torch.export.export(module, (example,), dynamic_shapes=[dynamic_axes])


def _read_verified_graph(core: Any, directory: Path) -> Any | None:
    """Return the cached graph. A corrupt one is removed: OpenVINO would run it without an error."""
    if not directory.exists():
        return None
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if read_json(directory / CHECKSUM_FILE) == _compute_checksums(directory):
            return core.read_model(directory / GRAPH_FILES[0])
    log.warning("The compiled network in %s is corrupt, and will be compiled again", directory)
    remove_path(directory)
    return None


def _compute_checksums(directory: Path) -> dict[str, str]:
    # One update a file: each reacquires the GIL, which an import on another thread holds for 5 ms.
    return {name: sha256((directory / name).read_bytes()).hexdigest() for name in GRAPH_FILES}
