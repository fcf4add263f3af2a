"""Where a job gets each image's arrays, and the loop that runs a job over samples."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from ciod.errors import CiodError
from ciod.media.images import compute_image_digest, load_image
from ciod.networks.extractor import Extractor
from ciod.runtime import parallel
from ciod.store.pack import CorruptPackError, PackEntry, index_entries, read_entries
from ciod.store.quantization import get_quantization_step, round_to_step
from ciod.structures.sample import Sample

type BatchLoader = Callable[[], list[np.ndarray]]

IMAGES_PER_TASK = 8


class ArraySource(Protocol):
    """Provides one array per sample."""

    def create_loaders(self, batches: Sequence[Sequence[Sample]]) -> list[BatchLoader]:
        """Return, for each batch, a picklable function that returns its samples' arrays."""


@dataclass(frozen=True)
class PackSource:
    """An `ArraySource` on a directory of packs, which must hold every requested image.

    Attributes:
        directory: Holds the packs.
        quantization_step: That of the extractor, for the packs that hold unrounded arrays.
    """

    directory: Path
    quantization_step: float | None = None

    def create_loaders(self, batches: Sequence[Sequence[Sample]]) -> list[BatchLoader]:
        """Implement `ArraySource.create_loaders`.

        Raises:
            CorruptPackError: No pack holds one of the images.
        """
        entries = index_entries(self.directory.resolve())

        def get_entry(sample: Sample) -> PackEntry:
            if sample.digest not in entries:
                raise CorruptPackError(
                    f"{self.directory} is corrupt or stale: it has no array for {sample.path}."
                )
            return entries[sample.digest]

        return [
            functools.partial(read_entries, list(map(get_entry, batch)), self.quantization_step)
            for batch in batches
        ]


@dataclass(frozen=True)
class Batch:
    """What a worker receives: a few samples, and one loader of their arrays per source."""

    samples: Sequence[Sample]
    loaders: Sequence[BatchLoader]

    def __len__(self) -> int:
        """Return the number of samples."""
        return len(self.samples)

    def map[Result](self, job: Callable[..., Result]) -> list[Result]:
        """Load the arrays, and return `job(sample, *arrays)` for each sample."""
        return list(map(job, self.samples, *(load() for load in self.loaders), strict=True))


def create_batches(
    samples: Sequence[Sample], sources: Sequence[ArraySource], max_size: int
) -> list[Batch]:
    """Split `samples`, in order, into batches of at most `max_size`."""
    sample_batches = parallel.split_into_batches(samples, max_size)
    loaders_by_source = [source.create_loaders(sample_batches) for source in sources]
    return [
        Batch(batch_samples, loaders)
        for batch_samples, *loaders in zip(sample_batches, *loaders_by_source, strict=True)
    ]


def map_samples[Result](
    job: Callable[..., Result],
    samples: Sequence[Sample],
    sources: Sequence[ArraySource],
    label: str,
) -> Iterator[Result]:
    """Run a job on all workers, and yield its result for each sample in order.

    Args:
        job: Takes a sample, and then one array from each source.
        samples: The images to process.
        sources: Where the workers read the arrays.
        label: The title of the progress bar.
    """
    batches = create_batches(samples, sources, IMAGES_PER_TASK)
    batch_job = functools.partial(Batch.map, job=job)
    return parallel.map_parallel(batch_job, batches, label, len(samples))


def extract_array(extractor: Extractor, sample: Sample) -> np.ndarray:
    """Run an extractor on a sample's image."""
    return run_extractor(extractor, load_sample_image(sample))


def run_extractor(extractor: Extractor, image: Image.Image) -> np.ndarray:
    """Return an extractor's array as a store would: rounded, if the extractor has a step."""
    return round_to_step(extractor(image), get_quantization_step(extractor))


def load_sample_image(sample: Sample) -> Image.Image:
    """Decode a sample's file.

    Raises:
        CiodError: The file no longer has the sample's digest. Its array would be stored
            permanently under the wrong key.
    """
    if compute_image_digest(sample.path) != sample.digest:
        raise CiodError(f"{sample.path} changed after the data set was read. Run again.")
    return load_image(sample.path)
