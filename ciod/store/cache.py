"""The feature cache of the commands and the API, which evicts the least recently used packs."""

import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ciod.networks.extractor import Extractor
from ciod.runtime.environment import read_runtime_config
from ciod.runtime.filesystem import PARTIAL_PATTERN, get_directory_size, remove_path
from ciod.runtime.hashing import JSON_HASH_GLOB, hash_json
from ciod.store.pack import (
    CorruptPackError,
    PackEntry,
    index_entries,
    list_packs,
    read_entries,
    remove_pack,
    write_pack,
)
from ciod.store.quantization import get_quantization_step
from ciod.store.sources import BatchLoader, extract_array
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

PARTIAL_WRITE_TIMEOUT_SECONDS = 3600


class Cache:
    """Packs in one subdirectory per fingerprint. Any other file under `root` is left alone."""

    def __init__(self, root: Path, max_bytes: int) -> None:
        """Use the directory `root`, which need not exist. With `max_bytes` 0, store nothing."""
        self.root = root
        self.max_bytes = max_bytes
        self._known_pack_sizes: dict[Path, int] = {}  # packs are immutable
        self._has_logged_write_error = False

    @classmethod
    def from_environment(cls) -> Self:
        """Return the cache that CIOD_CACHE and CIOD_CACHE_GB configure."""
        config = read_runtime_config()
        return cls(config.cache_directory, int(config.cache_gigabytes * 1e9))

    def get_pack_sizes(self) -> dict[Path, int]:
        """Return each pack's size in bytes, least recently used first."""
        packs = []
        for path in self.root.glob(f"{JSON_HASH_GLOB}/*.zarr"):
            with contextlib.suppress(FileNotFoundError):  # another process may be trimming
                if path not in self._known_pack_sizes:
                    self._known_pack_sizes[path] = get_directory_size(path)
                packs.append((path.stat().st_mtime_ns, path))
        return {path: self._known_pack_sizes[path] for _, path in sorted(packs)}

    def get_directory(self, fingerprint: str, quantization_step: float | None) -> Path:
        """Return the directory of an extractor's packs.

        Quantized packs have their own, so that release 0.1.0 can use the same cache.
        """
        name = hash_json([fingerprint, quantization_step]) if quantization_step else fingerprint
        return self.root / name

    def store_arrays(
        self, fingerprint: str, arrays: Mapping[str, np.ndarray], quantization_step: float | None
    ) -> None:
        """Write `arrays`, by image digest, as one pack. A failed write is logged, not raised."""
        if not arrays or self.max_bytes <= 0:
            return
        try:
            directory = self.get_directory(fingerprint, quantization_step)
            write_pack(directory, fingerprint, arrays, quantization_step)
            self.trim(self.max_bytes)
        except OSError as error:
            if not self._has_logged_write_error:
                self._has_logged_write_error = True
                log.warning("Continuing without the cache at %s: %s", self.root, error.strerror)

    def trim(self, max_bytes: int) -> None:
        """Evict packs down to `max_bytes`. A running job computes again what it cannot read."""
        pack_sizes = self.get_pack_sizes()
        total_bytes = sum(pack_sizes.values())
        for path, size in pack_sizes.items():
            if total_bytes > max_bytes:
                remove_path(path)
                total_bytes -= size
        for path in self.root.glob(f"{JSON_HASH_GLOB}/{PARTIAL_PATTERN}"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > PARTIAL_WRITE_TIMEOUT_SECONDS:
                    remove_path(path)

    def evict_images(self, is_evicted: Callable[[str], bool]) -> None:
        """Remove some images' arrays under every fingerprint, and keep the rest of their packs.

        Args:
            is_evicted: Takes an image's SHA-256.
        """
        for directory in self.root.glob(JSON_HASH_GLOB):
            for path in directory.glob(PARTIAL_PATTERN):  # its index may not be written yet
                remove_path(path)
            for pack in list_packs(directory, remove_corrupt=True):
                kept = {key: entry for key, entry in pack.entries.items() if not is_evicted(key)}
                if len(kept) == len(pack.entries):
                    continue
                arrays = {}
                with contextlib.suppress(CorruptPackError):
                    arrays = dict(zip(kept, read_entries(list(kept.values())), strict=True))
                remove_path(pack.path)  # first, since the disk may be full
                if pack.path.exists():
                    log.warning("Cannot remove the cached features in %s.", pack.path)
                elif arrays:
                    with contextlib.suppress(OSError):  # they can be computed again
                        write_pack(directory, pack.fingerprint, arrays, pack.quantization_step)


@dataclass(frozen=True)
class CachedSource:
    """An `ArraySource` that runs an extractor on each cache miss, and stores the result."""

    extractor: Extractor
    cache: Cache

    @property
    def directory(self) -> Path:
        """The directory of the extractor's new packs."""
        step = get_quantization_step(self.extractor)
        return self.cache.get_directory(self.extractor.fingerprint, step)

    def count_cached(self, samples: Sequence[Sample]) -> int:
        """Return the number of `samples` that the cache holds."""
        entries = self._index_entries()
        return sum(sample.digest in entries for sample in samples)

    def create_loaders(self, batches: Sequence[Sequence[Sample]]) -> list[BatchLoader]:
        """Implement `ArraySource.create_loaders`."""
        entries = self._index_entries()
        return [
            functools.partial(
                self._load_batch, batch, [entries.get(sample.digest) for sample in batch]
            )
            for batch in batches
        ]

    def _index_entries(self) -> dict[str, PackEntry]:
        unrounded_directory = self.cache.get_directory(self.extractor.fingerprint, None)
        entries: dict[str, PackEntry] = {}
        for directory in {unrounded_directory, self.directory}:
            entries |= index_entries(directory, remove_corrupt=True)
        return entries

    def _load_batch(
        self, samples: Sequence[Sample], entries: Sequence[PackEntry | None]
    ) -> list[np.ndarray]:
        arrays, step = [], get_quantization_step(self.extractor)
        for sample, entry in zip(samples, entries, strict=True):
            array = _read_cached_array(entry, step) if entry else None
            arrays.append(extract_array(self.extractor, sample) if array is None else array)
        # After all reads, since one corrupt array removes its whole pack.
        uncached_arrays = {
            sample.digest: array
            for sample, entry, array in zip(samples, entries, arrays, strict=True)
            if entry is None or not entry.pack_path.exists()
        }
        self.cache.store_arrays(self.extractor.fingerprint, uncached_arrays, step)
        return arrays


def create_cached_sources(extractors: Mapping[str, Extractor]) -> dict[str, CachedSource]:
    """Put each extractor behind the cache that the environment configures."""
    cache = Cache.from_environment()
    return {name: CachedSource(extractor, cache) for name, extractor in extractors.items()}


def _read_cached_array(entry: PackEntry, quantization_step: float | None) -> np.ndarray | None:
    with contextlib.suppress(OSError):
        os.utime(entry.pack_path)  # the modification time orders the eviction
    try:
        return entry.read(quantization_step)
    except CorruptPackError:
        remove_pack(entry.pack_path)
        return None
