"""The interface of an annotation format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ciod.datasets.annotations import Box, Layout
from ciod.datasets.files.index import FileIndex
from ciod.structures.sample import Sample

TOOL_NAME = "ciod"  # written into label files, so that the readers apply ciod's conventions


class OutputImage(NamedTuple):
    """A sample to write, with its unique file name and optional scores of shape (n,)."""

    sample: Sample
    name: str
    scores: np.ndarray | None

    @property
    def stem(self) -> str:
        """The file name without its suffix."""
        return PurePosixPath(self.name).stem

    def iterate_boxes(self) -> Iterator[Box]:
        """Yield the boxes in upright pixels, as floats with at most four decimals."""
        sample = self.sample
        for row, label in enumerate(sample.labels):
            x0, y0, x1, y1 = (round(float(str(value)), 4) for value in sample.boxes[row])
            score = None if self.scores is None else round(float(self.scores[row]), 6)
            crowd, difficult = bool(sample.crowd[row]), bool(sample.difficult[row])
            yield Box(label, (x0, y0, x1, y1), crowd, difficult, score)


type OutputSplits = Mapping[str, Sequence[OutputImage]]
type OutputFiles = Iterator[tuple[str, bytes | Path]]  # a relative path, and content or its source


class FormatWriter(NamedTuple):
    """How a format is written.

    Attributes:
        create_files: Yields the files for the splits and the sorted class names.
        unique_stems: The scope in which images need different stems, for their sidecars. With
            None, only the file names in a split must differ.
        stores_ignored: Whether the format can mark crowd and difficult boxes.
    """

    create_files: Callable[[OutputSplits, Sequence[str]], OutputFiles]
    unique_stems: str | None = None  # "split" or "dataset"
    stores_ignored: bool = False


@dataclass(frozen=True)
class DatasetFormat:
    """An annotation format.

    Attributes:
        name: The name in `ciod inspect` and `--format`.
        suffixes: The lower-case suffixes of its files.
        matches: Tells from a file's path and the start of its text whether it has this format.
        find_layout: Returns the data set that the matching files form, if any.
        writer: None if the format is only read.
    """

    name: str
    suffixes: tuple[str, ...]
    matches: Callable[[Path, str], bool]
    find_layout: Callable[[list[Path], FileIndex], Layout | None]
    writer: FormatWriter | None = None
