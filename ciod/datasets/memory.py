"""Samples from images that have no label files: unlabelled ones, or with boxes in memory."""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations
from ciod.datasets.classes import parse_new_class_name
from ciod.datasets.cleaning import Cleaner
from ciod.datasets.loading import raise_errors
from ciod.datasets.notes import describe_corrections
from ciod.errors import CiodError, DatasetError
from ciod.media.images import find_images, load_image, probe_images
from ciod.runtime.arguments import PathLike, parse_path
from ciod.runtime.progress import track_progress
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)


@runtime_checkable
class DetectionDataset(Protocol):
    """The attributes of `supervision.DetectionDataset` that ciod reads."""

    classes: list[str]
    image_paths: list[str]
    annotations: dict[str, Any]


def unpack_detection_dataset(dataset: DetectionDataset) -> tuple[list[str], list[Any], list[Any]]:
    """Return the images, boxes and labels for `open_samples`."""
    boxes, labels = [], []
    for path in dataset.image_paths:
        detections = dataset.annotations[path]
        if len(detections) and detections.class_id is None:
            raise DatasetError(f"The annotations of {path} have no class_id.")
        boxes.append(detections.xyxy)
        labels.append([dataset.classes[detections.class_id[row]] for row in range(len(detections))])
    return dataset.image_paths, boxes, labels


def load_unlabelled_samples(paths: Iterable[PathLike]) -> list[Sample]:
    """Return a sample with no boxes for each distinct image in these files and directories.

    Raises:
        DatasetError: There is no image, or one cannot be read.
    """
    files = find_images(parse_path("Each of images", path) for path in paths)
    entries = [ImageAnnotations(str(file), image=file.absolute()) for file in files]
    return _create_samples(entries, ErrorCollector())


@contextmanager
def open_samples(images: Any, boxes: Any, labels: Any) -> Iterator[list[Sample]]:
    """Yield the samples of parallel lists. Images in memory have temporary files meanwhile.

    Args:
        images: Each is a path, an encoded file's bytes, a PIL image or an RGB array.
        boxes: For each image, shape (n, 4): 0-based xyxy in pixels of the upright image.
        labels: For each image, n class names.

    Raises:
        DatasetError: One error that lists every invalid item by its index.
    """
    lists = [parse_list("images", images), parse_list("boxes", boxes), parse_list("labels", labels)]
    if len(set(map(len, lists))) > 1:
        lengths = ", ".join(str(len(items)) for items in lists)
        raise DatasetError(f"images, boxes and labels must have equal lengths, not {lengths}.")
    entries, errors = [], ErrorCollector()
    with tempfile.TemporaryDirectory(prefix="ciod-") as directory:
        for index, (image, image_boxes, image_labels) in enumerate(zip(*lists, strict=True)):
            with errors.collect(origin := f"Image {index}"):
                parsed_boxes = _parse_boxes(image_boxes, image_labels)
                path = _get_or_write_file(image, Path(directory, f"image-{index}"))
                entries.append(ImageAnnotations(origin, image=path, boxes=parsed_boxes))
        yield _create_samples(entries, errors)


def parse_list(parameter: str, value: Any) -> list[Any]:
    """Return the items of an iterable. A path, a string or an image raises `DatasetError`."""
    if isinstance(value, str | bytes | Image.Image) or not np.iterable(value):
        raise DatasetError(f"{parameter} must be a list, not {type(value).__name__}.")
    return list(value)


def _get_or_write_file(image: Any, new_path: Path) -> Path:
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser().absolute()
    pixels = load_image(image)
    if isinstance(image, bytes | bytearray | memoryview):
        new_path.write_bytes(image)
    else:
        # PPM has no encoder settings, so equal pixels have an equal digest on every machine.
        pixels.save(new_path, "PPM")
    return new_path


def _parse_boxes(boxes: Any, labels: Any) -> list[Box]:
    names = parse_list("Its labels", labels)
    try:
        corners = np.asarray(boxes, float)
    except (TypeError, ValueError) as error:
        raise DatasetError(f"its boxes must be numbers of shape (n, 4): {error}") from error
    if corners.shape != (len(names), 4) and (corners.size or names):
        raise DatasetError(
            f"its boxes must have shape ({len(names)}, 4) for {len(names)} label(s), not "
            f"{corners.shape}"
        )
    parsed_boxes = []
    for name, (x0, y0, x1, y1) in zip(names, corners.reshape(-1, 4).tolist(), strict=True):
        if not (np.isfinite([x0, y0, x1, y1]).all() and x0 <= x1 and y0 <= y1):
            raise DatasetError(
                f"the box {[x0, y0, x1, y1]} is not finite xyxy with x0 <= x1, y0 <= y1"
            )
        if not isinstance(name, str | Integral):
            raise DatasetError(f"a label must be a name or an integer, not {type(name).__name__}")
        try:
            parsed_boxes.append(Box(parse_new_class_name(str(name)), (x0, y0, x1, y1)))
        except CiodError as error:
            raise DatasetError(error) from None
    return parsed_boxes


def _create_samples(entries: Sequence[ImageAnnotations], errors: ErrorCollector) -> list[Sample]:
    with track_progress("Checking images") as progress:
        infos, failures = probe_images([entry.image for entry in entries], progress=progress)
    errors += failures.values()
    cleaner = Cleaner(infos, errors, "upright")
    samples = cleaner.create_samples("images", list(entries))
    raise_errors("The input", errors)
    for note in [*describe_corrections(cleaner.corrections), *cleaner.notes]:
        log.warning(note)
    if not samples:
        raise DatasetError("images has no image to use.")
    return samples
