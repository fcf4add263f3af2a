"""A pack: the arrays of a few images, as the rows of one Zarr array that is written once.

A single writer per shard keeps Zarr from losing chunks. A checksum per image detects a missing
chunk, which Zarr reads as zeros.
"""

import contextlib
import logging
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import zarr
lazy from zarr.codecs import BloscCodec, Crc32cCodec

from ciod.errors import CiodError
from ciod.runtime.filesystem import list_files, read_json, remove_path, write_atomically
from ciod.runtime.hashing import hash_json
from ciod.store.quantization import decode_residuals, encode_residuals, round_to_step

log = logging.getLogger(__name__)

# Version 2 adds quantized packs. The others are still written in version 1.
FORMAT_VERSION = 2
BYTES_PER_CHUNK = 2**19


class CorruptPackError(CiodError):
    """A pack is missing, unreadable, or does not match its checksums."""


@dataclass(frozen=True)
class PackEntry:
    """The location of one image's array. A worker receives this, and reads the array itself.

    Attributes:
        pack_path: The pack's directory.
        start: The array's first row in the pack.
        shape: The array's shape. All axes but the last are flattened into rows.
        checksum: The CRC-32 of the array's bytes.
        quantization_step: If set, the rows hold the array's `encode_residuals`.
    """

    pack_path: Path
    start: int
    shape: tuple[int, ...]
    checksum: int
    quantization_step: float | None

    @property
    def end(self) -> int:
        """The row after the array's last."""
        return self.start + math.prod(self.shape[:-1])

    def read(self, quantization_step: float | None = None) -> np.ndarray:
        """Read the array, as `read_entries` does."""
        return read_entries([self], quantization_step)[0]


@dataclass(frozen=True)
class Pack:
    """A pack's index.

    Attributes:
        path: The pack's directory.
        fingerprint: The fingerprint of the extractor that computed the arrays.
        entries: The location of each array, by image digest.
        quantization_step: The step to which the arrays were rounded, if any.
    """

    path: Path
    fingerprint: str
    entries: dict[str, PackEntry]
    quantization_step: float | None

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the index, but no array.

        Raises:
            CorruptPackError: The index is missing or invalid.
            CiodError: The pack's format is newer than `FORMAT_VERSION`.
        """
        try:
            attributes = read_json(path / "zarr.json")["attributes"]
            if attributes["format"] > FORMAT_VERSION:
                raise CiodError(f"{path} was written by a newer ciod. Upgrade ciod to read it.")
            step = float(attributes["step"]) if attributes["format"] > 1 else None
            entries = {
                image_digest: PackEntry(path, start, tuple(shape), checksum, step)
                for image_digest, start, shape, checksum in attributes["images"]
            }
            return cls(path, attributes["fingerprint"], entries, step)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise CorruptPackError(f"{path} is corrupt: {error}") from error


def read_entries(
    entries: Sequence[PackEntry], quantization_step: float | None = None
) -> list[np.ndarray]:
    """Read and verify arrays. Adjacent ones share a call to Zarr, which is the main cost.

    Args:
        entries: The arrays to read.
        quantization_step: The step to which the arrays of an unrounded pack are rounded.

    Raises:
        CorruptPackError: An array cannot be read, or does not match its checksum.
    """
    runs: list[list[PackEntry]] = []
    previous_end = None
    for entry in entries:
        if previous_end != (entry.pack_path, entry.start):
            runs.append([])
        runs[-1].append(entry)
        previous_end = entry.pack_path, entry.end
    return [
        array if run[0].quantization_step else round_to_step(array, quantization_step)
        for run in runs
        for array in _read_adjacent_entries(run)
    ]


def _read_adjacent_entries(entries: Sequence[PackEntry]) -> list[np.ndarray]:
    path, offset = entries[0].pack_path, entries[0].start
    try:
        rows = np.asarray(zarr.open_array(path, mode="r", zarr_format=3)[offset : entries[-1].end])
        arrays = [_decode_rows(rows[e.start - offset : e.end - offset], e) for e in entries]
    except Exception as error:  # Zarr and its codecs raise many types
        raise CorruptPackError(f"{path} is corrupt: {error}.") from error
    if list(map(_compute_checksum, arrays)) != [entry.checksum for entry in entries]:
        raise CorruptPackError(f"{path} is corrupt: its data does not match its checksum.")
    return arrays


def _decode_rows(rows: np.ndarray, entry: PackEntry) -> np.ndarray:
    array = np.ascontiguousarray(rows).reshape(entry.shape)
    return decode_residuals(array, entry.quantization_step) if entry.quantization_step else array


def _compute_checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def write_pack(
    directory: Path,
    fingerprint: str,
    arrays: Mapping[str, np.ndarray],
    quantization_step: float | None = None,
) -> Path:
    """Write a pack atomically. Equal content gives an equal name and equal bytes.

    Args:
        directory: The pack's parent directory.
        fingerprint: The fingerprint of the extractor that computed the arrays.
        arrays: At least one array, by image digest. All have the same dtype and last axis.
        quantization_step: If set, the arrays are results of `round_to_step`, and are compressed.

    Returns:
        The pack's path.
    """
    index: list[Any] = []
    blocks, start = [], 0
    for image_digest, array in sorted(arrays.items()):
        index.append([image_digest, start, array.shape, _compute_checksum(array)])
        stored = encode_residuals(array, quantization_step) if quantization_step else array
        blocks.append(stored.reshape(-1, array.shape[-1]))
        start += len(blocks[-1])
    rows = np.concatenate(blocks)
    row_count, column_count = rows.shape
    rows_per_chunk = max(1, min(row_count, BYTES_PER_CHUNK // (column_count * rows.itemsize)))
    chunk_count = max(1, math.ceil(row_count / rows_per_chunk))
    attributes: dict[str, Any] = {"format": 1, "fingerprint": fingerprint, "images": index}
    compressors: list[Any] = []  # zstd saves only 8% on unrounded features
    if quantization_step:
        attributes |= {"format": FORMAT_VERSION, "step": quantization_step}
        # Blosc can crash on damaged input, so Zarr tests a chunk's CRC first.
        blosc = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle", blocksize=2**19)
        compressors = [blosc, Crc32cCodec()]
    path = directory / f"{hash_json([fingerprint, index])}.zarr"
    try:
        with write_atomically(path) as temporary_path:
            zarr_array = zarr.create_array(
                temporary_path,
                shape=rows.shape,
                dtype=rows.dtype,
                chunks=(rows_per_chunk, column_count),
                shards=(rows_per_chunk * chunk_count, column_count),
                compressors=compressors,
                config={"write_empty_chunks": True},
                attributes=attributes,
            )
            zarr_array[:] = rows
    except OSError:
        if not path.exists():  # otherwise another worker wrote the same content first
            raise
    return path


def list_packs(directory: Path, *, remove_corrupt: bool = False) -> Iterator[Pack]:
    """Yield the packs that have a valid index. `remove_corrupt` removes the others."""
    for path in sorted(directory.glob("*.zarr")):
        try:
            yield Pack.open(path)
        except CorruptPackError:
            if remove_corrupt:
                remove_pack(path)


def index_entries(directory: Path, *, remove_corrupt: bool = False) -> dict[str, PackEntry]:
    """Return the entries of `list_packs`, by image digest."""
    packs = list_packs(directory, remove_corrupt=remove_corrupt)
    return {image_digest: entry for pack in packs for image_digest, entry in pack.entries.items()}


def remove_pack(path: Path) -> None:
    """Remove a corrupt pack, with a warning."""
    with contextlib.suppress(OSError):  # another process may be removing it too
        for file_path in list_files(path):
            # DVC's cache may link to the same file, and verifies it again once it is writable.
            file_path.chmod(0o644)
        if path.exists():
            log.warning("%s is corrupt, and will be computed again", path)
            remove_path(path)
