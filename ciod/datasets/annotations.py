"""The output of a format's reader: annotations as written, before any image is opened."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from ciod.errors import DatasetError

# The image that boxes were drawn on: after its EXIF orientation was applied, or before.
LabelFrame = Literal["upright", "stored"]

type Corners = tuple[float, float, float, float]  # xyxy, 0-based


class Box(NamedTuple):
    """One object, in the coordinates of its label file. The corners may be reversed."""

    label: str
    xyxy: Corners
    crowd: bool = False
    difficult: bool = False
    score: float | None = None


@dataclass
class ImageAnnotations:
    """The annotations of one image.

    Attributes:
        origin: The label file, and the location in it. None if the image has no labels.
        image_name: The image's path or URL as the label file states it.
        image: The image file, once it is resolved.
        boxes: The objects.
        skipped: The type of each annotation that is not an object's extent, such as "point".
        stated_size: The image's width and height according to the label file.
        is_normalized: Whether coordinates are fractions of the image size. None to infer it.
        tool_frame: The EXIF convention of the tool that wrote the file, if it is known.
        is_size_unreliable: Whether that tool states the stored size for upright boxes.
        split: The split, if the label file states it for this image.
    """

    origin: str | None = None
    image_name: str = ""
    image: Path = field(default=Path())
    boxes: list[Box] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    stated_size: tuple[float, float] | None = None
    is_normalized: bool | None = None
    tool_frame: LabelFrame | None = None
    is_size_unreliable: bool = False
    split: str | None = None


class ErrorCollector(list[str]):
    """Messages about invalid input, which are reported together."""

    @contextmanager
    def collect(self, location: object = None) -> Iterator[None]:
        """Record a `DatasetError` of the block with `location` as its prefix, and continue."""
        try:
            yield
        except DatasetError as error:
            self.append(f"{location}: {error}" if location else str(error))


@dataclass(eq=False)
class LabelSource:
    """A part of a split's labels, which is parsed on first use.

    Attributes:
        file: The label file, or the file that lists the images.
        split: The name of the split.
        kind: A "sidecar" labels one image, a "collection" labels many, and a "list" names images
            that have sidecars.
        read: Returns the annotations, and records invalid input in its argument.
        images: The images that a sidecar may belong to.
        is_alias: Whether a sidecar matches its image only after a tool's renaming is undone.
    """

    file: Path
    split: str
    kind: Literal["sidecar", "collection", "list"]
    read: Callable[[ErrorCollector], list[ImageAnnotations]]
    images: tuple[Path, ...] = ()
    is_alias: bool = False
    _errors: ErrorCollector = field(default_factory=ErrorCollector, init=False)

    @cached_property
    def annotations(self) -> list[ImageAnnotations]:
        """The annotations that could be read."""
        with self._errors.collect():
            return self.read(self._errors)
        return []

    @property
    def errors(self) -> list[str]:
        """The messages about invalid input."""
        _ = self.annotations
        return self._errors

    def iterate_boxes(self) -> Iterator[Box]:
        """Yield the boxes of every image."""
        return (box for annotations in self.annotations for box in annotations.boxes)


@dataclass
class Layout:
    """A data set in one format, as a list of label sources, with notes for the user."""

    format: str
    sources: list[LabelSource] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def are_predictions(boxes: Iterable[Box]) -> bool:
    """Return whether all boxes have scores. Ground truth has none, or 1 on every box."""
    has_other_score = False
    for box in boxes:
        if box.score is None:
            return False
        has_other_score |= box.score != 1
    return has_other_score
