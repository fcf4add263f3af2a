"""Locate a network's files in a local directory or on the Hugging Face hub, and hash them."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ciod.errors import CiodError
from ciod.networks.hub import download_files
from ciod.runtime.hashing import hash_file, hash_json

MAX_HEADER_BYTES = 100_000_000  # the limit of the safetensors format


@dataclass(init=False, unsafe_hash=True)
class Weights:
    """A network's files on this machine.

    Attributes:
        source: The directory or hub repository, as the user named it.
        directory: Where the files are.
        tensor_path: The safetensors file.
        digest: A hash of the files' names and bytes, which is part of each fingerprint.
    """

    source: str
    directory: Path
    tensor_path: Path
    digest: str

    def __init__(self, source: str, file_names: Sequence[str], parameter: str) -> None:
        """Locate the files, and download them if `source` is not a local path.

        Args:
            source: A directory, or a hub repository as `owner/name` or `owner/name@revision`.
            file_names: The required files. One of them is a safetensors file.
            parameter: The setting that an error message names.

        Raises:
            CiodError: A file is missing, and cannot be downloaded.
        """
        directory = Path(source).expanduser()
        if not directory.exists():
            directory = _download_weights(source, file_names, parameter)
        if missing := [name for name in file_names if not (directory / name).is_file()]:
            raise CiodError(f"{source}: {parameter} needs a directory with {', '.join(missing)}.")
        self.source = source
        self.directory = directory
        self.tensor_path = directory / next(
            name for name in file_names if name.endswith(".safetensors")
        )
        self.digest = hash_json({name: _hash_file_once(directory / name) for name in file_names})

    def compute_output_digest(self, architecture: Any) -> str:
        """Hash the tensors, and the JSON value `architecture`, which together define the output."""
        return hash_json([_hash_once(_hash_tensors, self.tensor_path), architecture])


def is_same_weights(first_digest: str | None, second_digest: str | None) -> bool:
    """Compare the weight digests of two models. None, from a model with no group, matches any.

    Such a digest is `FILES:OUTPUT`: a hash of the files, and one of what changes the output.
    Release 0.1.0 recorded only the first. Either is proof of equal weights.
    """
    if first_digest is None or second_digest is None:
        return True
    return not set(first_digest.split(":")).isdisjoint(second_digest.split(":"))


def _download_weights(source: str, file_names: Sequence[str], parameter: str) -> Path:
    try:
        return download_files(source, file_names, _hash_file_once)
    except Exception as error:  # the hub's client and its HTTP library raise many types
        cause = str(error).strip().partition("\n")[0]
        raise CiodError(
            f"{source} is not a local directory and could not be downloaded ({cause}). "
            f"Set {parameter} to a directory that holds {', '.join(file_names)}."
        ) from error


def _hash_tensors(path: Path) -> str:
    """Hash a safetensors file without the free-text metadata in its header."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        try:
            header = dict(json.loads(file.read(min(header_size, MAX_HEADER_BYTES))))
        except (ValueError, TypeError, RecursionError) as error:
            raise CiodError(f"{path} is not a safetensors file: its header is invalid.") from error
        header.pop("__metadata__", None)
        return hash_json([header, hashlib.file_digest(file, "sha256").hexdigest()])


def _hash_file_once(path: Path) -> str:
    return _hash_once(hash_file, path)


def _hash_once(hash_function: Callable[[Path], str], path: Path) -> str:
    """Weights are large, so a process reads them again only after a change."""
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return _memoize_hash(hash_function, path.resolve(), status.st_size, times)


@functools.cache
def _memoize_hash(hash_function: Callable[[Path], str], path: Path, *_status: object) -> str:
    return hash_function(path)
