"""The pipeline's store, which keeps every pack so that no image is computed twice.

DVC deletes a stage's output before it runs the stage. So the packs are in a directory that DVC does
not track, and an output is a directory of hard links to them.
"""

import contextlib
import functools
import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ciod.networks.extractor import Extractor
from ciod.runtime import parallel
from ciod.runtime.filesystem import (
    PARTIAL_PATTERN,
    get_directory_size,
    link_or_copy,
    list_files,
    lock_path,
    remove_path,
    write_atomically,
)
from ciod.store.pack import CorruptPackError, Pack, index_entries, remove_pack, write_pack
from ciod.store.quantization import get_quantization_step
from ciod.store.sources import ArraySource, Batch, create_batches, extract_array
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

# Few enough that a killed run loses seconds, and enough that DVC has few files to hash.
IMAGES_PER_PACK = 32
# The size of a quantized pack relative to float16, for the free space warning.
QUANTIZED_SIZE_RATIO = 1 / 3

type ArrayJob = Callable[..., np.ndarray]


@dataclass(frozen=True)
class ArtifactStore:
    """Packs under `root`, in one subdirectory per fingerprint."""

    root: Path

    def extract(
        self, extractor: Extractor, samples: Sequence[Sample], output_directory: Path
    ) -> int:
        """Run `compute_missing` for an extractor, and return the number of computed images."""
        step = get_quantization_step(extractor)
        ratio = QUANTIZED_SIZE_RATIO if step else 1
        return self.compute_missing(
            extractor.fingerprint,
            functools.partial(extract_array, extractor),
            samples,
            [],
            output_directory,
            lambda width, height: int(extractor.estimate_stored_bytes(width, height) * ratio),
            step,
        )

    def compute_missing(
        self,
        fingerprint: str,
        job: ArrayJob,
        samples: Sequence[Sample],
        sources: Sequence[ArraySource],
        output_directory: Path,
        estimate_stored_bytes: Callable[[int, int], int] = lambda width, height: 0,
        quantization_step: float | None = None,
    ) -> int:
        """Run a job on the samples that the store lacks, and link all of them into an output.

        Args:
            fingerprint: A hash of all that the job's result depends on, except the image.
            job: Takes a sample and one array from each source, and returns the array to store.
            samples: The images that the output must hold.
            sources: Where the workers read the job's arrays.
            output_directory: Replaced by links to the packs.
            estimate_stored_bytes: Takes an image's width and height, for the free space warning.
            quantization_step: The step to which the job rounds its arrays, if it does.

        Returns:
            The number of computed images.
        """
        directory = self.root / fingerprint
        requested = {sample.digest: sample for sample in samples}
        with lock_path(self.root):
            for path in directory.glob(PARTIAL_PATTERN):
                remove_path(path)
            stored = index_entries(directory, remove_corrupt=True)
            missing = [requested[digest] for digest in sorted(requested.keys() - stored)]
            self._check_free_space(sum(estimate_stored_bytes(*sample.size) for sample in missing))
            computed_digests = list(
                parallel.map_parallel(
                    functools.partial(_compute_pack, job, directory, quantization_step),
                    create_batches(missing, sources, IMAGES_PER_PACK),
                    output_directory.name.capitalize(),
                    len(missing),
                    prefetch_count=16,
                )
            )
            stored = index_entries(directory)
            remove_path(output_directory)
            output_directory.mkdir(parents=True)
            for pack_path in {stored[digest].pack_path for digest in requested}:
                _link_pack(pack_path, output_directory)
        computed_count = len(computed_digests)
        reused_count = len(requested) - computed_count
        log.info(
            "%s: %d images computed, %d reused", output_directory, computed_count, reused_count
        )
        return computed_count

    def import_packs(self, output_directory: Path) -> None:
        """Link into the store the packs of an output from elsewhere, such as `dvc pull`."""
        stored_names = {path.name for path in self.root.glob("*/*.zarr")}
        paths = [
            path for path in _find_output_packs(output_directory) if path.name not in stored_names
        ]
        if paths:
            with lock_path(self.root):
                for path in paths:
                    with contextlib.suppress(CorruptPackError):
                        _link_pack(path, self.root / Pack.open(path).fingerprint)

    def remove_corrupt_packs(self, output_directory: Path) -> None:
        """Verify a whole output, and remove its corrupt packs from it and from the store."""
        with lock_path(self.root):
            for path in _find_output_packs(output_directory):
                try:
                    for entry in Pack.open(path).entries.values():
                        entry.read()
                except CorruptPackError:
                    for linked_path in (path, *self.root.glob(f"*/{path.name}")):
                        remove_pack(linked_path)

    def get_pack_sizes(self) -> dict[Path, int]:
        """Return each pack's size in bytes."""
        return {path: get_directory_size(path) for path in self.root.glob("*/*.zarr")}

    def prune(self) -> None:
        """Remove the packs that neither an output nor DVC's cache links to."""
        with lock_path(self.root):
            for pack_path in self.root.glob("*/*.zarr"):
                if all(path.stat().st_nlink == 1 for path in list_files(pack_path)):
                    remove_path(pack_path)

    def _check_free_space(self, required_bytes: int) -> None:
        free_bytes = shutil.disk_usage(self.root.parent).free
        if required_bytes > free_bytes:
            message = "%s needs %.1f GB more, but its disk has %.1f GB free"
            log.warning(message, self.root, required_bytes / 1e9, free_bytes / 1e9)


def _compute_pack(
    job: ArrayJob, directory: Path, quantization_step: float | None, batch: Batch
) -> list[str]:
    arrays = dict(zip((sample.digest for sample in batch.samples), batch.map(job), strict=True))
    write_pack(directory, directory.name, arrays, quantization_step)
    return list(arrays)


def _find_output_packs(output_directory: Path) -> list[Path]:
    """Return an output's packs, which may be in one subdirectory for each extractor."""
    return [*output_directory.glob("*.zarr"), *output_directory.glob("*/*.zarr")]


def _link_pack(pack_path: Path, directory: Path) -> None:
    if not (directory / pack_path.name).exists():
        with write_atomically(directory / pack_path.name) as temporary_path:
            shutil.copytree(pack_path, temporary_path, copy_function=link_or_copy)
