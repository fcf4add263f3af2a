"""A network's outputs for regions of images, on this machine's disk and within a size limit."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ciod.runtime.filesystem import remove_path, write_atomically

# A key's first two hex digits select its shard. Each shard has an equal share of the size limit,
# so a write lists only that directory, and workers need no shared state.
SHARD_COUNT = 256


@dataclass(frozen=True)
class RegionCache:
    """Evicts the least recently used files. A damaged file or a failed write only costs time."""

    root: Path
    max_bytes: int

    def compute_missing(
        self, key: str, regions: np.ndarray, compute: Callable[[np.ndarray], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """Return `compute(regions)`, and call it only on the regions that are not stored.

        Args:
            key: A hex digest of the image and of all else that `compute` depends on.
            regions: Shape (n, 4), with n above 0.
            compute: Returns arrays with one row a region. A row must not depend on other regions.
        """
        region_keys = _get_region_keys(regions)
        rows = dict(self._read_rows(key, set(region_keys)))
        missing = {name: index for index, name in enumerate(region_keys) if name not in rows}
        if missing:
            missing_regions = regions[list(missing.values())]
            outputs = compute(missing_regions)
            rows.update(zip(missing, zip(*outputs, strict=True), strict=True))
            with contextlib.suppress(OSError):
                self._write_rows(key, missing_regions, outputs)
        return list(map(np.stack, zip(*(rows[name] for name in region_keys), strict=True)))

    def _read_rows(self, key: str, region_keys: set[bytes]) -> Iterator[tuple[bytes, tuple]]:
        for path in (self.root / key[:2]).glob(f"{key}-*.npz"):
            try:
                with path.open("rb") as file, np.load(file) as archive:  # tests each array's CRC
                    regions, *outputs = archive.files
                    stored_keys = _get_region_keys(archive[regions])
                    if region_keys.isdisjoint(stored_keys):
                        continue
                    rows = zip(*(archive[name] for name in outputs), strict=True)
                    yield from zip(stored_keys, rows, strict=True)
                with contextlib.suppress(OSError):
                    os.utime(path)  # the modification time orders the eviction
            except OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile:
                with contextlib.suppress(OSError):
                    path.unlink()

    def _write_rows(self, key: str, regions: np.ndarray, outputs: list[np.ndarray]) -> None:
        free_bytes = self.max_bytes // SHARD_COUNT - sum(array.nbytes for array in outputs)
        if free_bytes < 0:
            return
        path = self.root / key[:2] / f"{key}-{hashlib.sha256(regions.data).hexdigest()[:16]}.npz"
        statuses = {other: other.stat() for other in path.parent.glob("*")}
        for other in sorted(statuses, key=lambda other: -statuses[other].st_mtime_ns):
            free_bytes -= statuses[other].st_size
            if free_bytes < 0:
                remove_path(other)
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, regions, *outputs)


REGION_CACHE = ContextVar[RegionCache | None]("REGION_CACHE", default=None)
"""The cache of a new `RidgeMethod`, which carries it to the workers. A pipeline's stage sets it."""


def _get_region_keys(regions: np.ndarray) -> list[bytes]:
    return [region.tobytes() for region in regions.astype(np.float64)]
