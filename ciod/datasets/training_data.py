"""The forms of the data that `Detector.learn` takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ciod.datasets import memory
from ciod.datasets.annotations import LabelFrame
from ciod.datasets.loading import load_dataset
from ciod.errors import DatasetError
from ciod.runtime.arguments import parse_path
from ciod.structures.sample import Sample

MEMORY_NAME = "images"


@contextmanager
def open_training_data(
    data: Any,
    *,
    images: Any,
    boxes: Any,
    labels: Any,
    background: bool,
    split: str | None,
    label_frame: LabelFrame | None,
) -> Iterator[tuple[str, list[Sample]]]:
    """Yield a name for the data, and its samples. The arguments are those of `Detector.learn`.

    Raises:
        DatasetError: The data is invalid, or an argument does not apply to its form.
    """
    is_detection_dataset = isinstance(data, memory.DetectionDataset)
    if not (background or is_detection_dataset or (data is None and images is not None)):
        _reject_arguments("a data set's path", boxes=boxes, labels=labels)
        dataset = load_dataset(
            parse_path("data", data),
            only_split=split or "train",
            images=images,
            label_frame=label_frame,
        )
        yield dataset.name, dataset.get_train_samples(split)
        return
    form = "background images" if background else "labels in memory"
    _reject_arguments(form, split=split, label_frame=label_frame)
    if background and data is not None:
        _reject_arguments("a path of background images", images=images, boxes=boxes, labels=labels)
        path = parse_path("data", data)
        yield path.resolve().name, memory.load_unlabelled_samples([path])
        return
    if background:
        _reject_arguments(form, boxes=boxes, labels=labels)
        images = memory.parse_list("images", images)
        boxes = labels = [[]] * len(images)
    elif is_detection_dataset:
        _reject_arguments("a DetectionDataset", images=images, boxes=boxes, labels=labels)
        images, boxes, labels = memory.unpack_detection_dataset(data)
    with memory.open_samples(images, boxes, labels) as samples:
        yield MEMORY_NAME, samples


def _reject_arguments(form: str, **arguments: object) -> None:
    if names := [name for name, value in arguments.items() if value is not None]:
        raise DatasetError(f"{', '.join(names)} cannot be used with {form}.")
