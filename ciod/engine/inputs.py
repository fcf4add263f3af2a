"""Build `ImageInputs` from samples or images, and run a job on batches of them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeIs

import numpy as np
from PIL import Image

from ciod.media.images import load_image
from ciod.networks.extractor import Extractor
from ciod.runtime import parallel
from ciod.store.sources import (
    IMAGES_PER_TASK,
    ArraySource,
    Batch,
    create_batches,
    load_sample_image,
    run_extractor,
)
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.sample import Sample

type ImageLike = str | Path | bytes | Image.Image | np.ndarray
type BatchJob[Result] = Callable[[Sequence[Sample], Sequence[ImageInputs]], list[Result]]


def is_single_image(value: object) -> TypeIs[ImageLike]:
    """Return whether `value` is one image, though a path or an array can also be iterated."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "buif":
        return value.shape[2:] in ((), (1,), (3,), (4,))
    return isinstance(value, str | bytes | bytearray | memoryview | os.PathLike | Image.Image)


def extract_inputs(image: ImageLike, extractors: Mapping[str, Extractor]) -> ImageInputs:
    """Decode an image and run each extractor on it, without a store."""
    pixels = load_image(image)
    arrays = {name: run_extractor(extractor, pixels) for name, extractor in extractors.items()}
    return ImageInputs(pixels.size, arrays, lambda: pixels)


def build_inputs(array_names: Sequence[str], sample: Sample, *arrays: np.ndarray) -> ImageInputs:
    """Join a sample with its stored arrays. Its file is read only if the pixels are requested."""
    named_arrays = dict(zip(array_names, arrays, strict=True))
    return ImageInputs(sample.size, named_arrays, partial(load_sample_image, sample))


def map_batches[Result](
    job: BatchJob[Result],
    samples: Sequence[Sample],
    sources: Mapping[str, ArraySource],
    label: str,
    max_batch_size: int = IMAGES_PER_TASK,
) -> Iterator[Result]:
    """Run a job on all workers, and yield its result for each sample in order.

    Args:
        job: Takes a batch of samples and their inputs, and returns one result a sample.
        samples: The images to process.
        sources: Where the workers read each array of `ImageInputs.arrays`, by its name.
        label: The title of the progress bar.
        max_batch_size: The most images whose arrays a worker holds at once.
    """
    batches = create_batches(samples, list(sources.values()), max_batch_size)
    return parallel.map_parallel(bind_inputs(job, sources), batches, label, len(samples))


def bind_inputs[Result](
    job: BatchJob[Result], array_names: Iterable[str]
) -> Callable[[Batch], list[Result]]:
    """Return `job` as a function of a `Batch` that has one loader for each of `array_names`."""
    return partial(_run_job, job, list(array_names))


def _run_job[Result](
    job: BatchJob[Result], array_names: Sequence[str], batch: Batch
) -> list[Result]:
    return job(batch.samples, batch.map(partial(build_inputs, array_names)))
