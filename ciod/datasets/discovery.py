"""Classify the files of a data set by format, and select the format to read it in."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from ciod.datasets.annotations import LabelSource, Layout, are_predictions
from ciod.datasets.files.index import PREDICTION_NAME, FileIndex
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats import coco, yolo_described
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.registry import FORMATS
from ciod.datasets.notes import format_paths
from ciod.datasets.parsing.json_files import parse_json
from ciod.datasets.splits import find_matching_splits
from ciod.errors import DatasetError

LABEL_SUFFIXES = tuple({suffix: None for entry in FORMATS for suffix in entry.suffixes})
_UNSUPPORTED_SUFFIXES = (".jsonl", ".ndjson", ".tfrecord", ".xlsx")
_LABEL_KEYWORDS = re.compile(
    r'(?i)bbox|bndbox|bounding_?box|x_?min|polygon|labelname|"(regions|points|coordinates|box)"'
)
_NUMERIC_ROW = re.compile(r"(?im)^\S+([ ,;\t]+-?[\d.]+){4}|\.(jpe?g|png)[ ,;\t]+\S*\d")


class _Content(IntEnum):
    """What a layout holds. A lower value is preferred."""

    LABELS = 0
    PREDICTIONS = 1
    ERRORS = 2
    NO_BOXES = 3


def is_prediction_source(sources: list[LabelSource]) -> bool:
    """Return whether the scores or the file name show that `sources` are a model's output."""
    is_named = sources[0].kind == "collection" and PREDICTION_NAME.search(sources[0].file.stem)
    return bool(is_named) or are_predictions(
        box for source in sources for box in source.iterate_boxes()
    )


class FormatDetector:
    """Finds the layouts of a directory, one for each format that it has."""

    def __init__(self, index: FileIndex) -> None:
        """Classify the files of `index` on first use."""
        self.index = index
        self._layouts: dict[DatasetFormat, Layout | DatasetError | None] = {}

    def select_layout(self, only_split: str | None) -> Layout | None:
        """Return the first layout with labels, else with predictions, else the first of all.

        `only_split` is parsed first, so that the other splits usually need no parsing.
        """
        candidates: dict[_Content, Layout | DatasetError] = {}
        for layout in self._iterate_layouts():
            content = _get_content(layout, only_split)
            candidates.setdefault(content, layout)
            if content == _Content.LABELS:
                break
        best = candidates[min(candidates)] if candidates else None
        if isinstance(best, DatasetError):
            raise best
        return best

    def iterate_other_layouts(self, selected: Layout) -> Iterator[Layout]:
        """Yield the layouts with labels in other formats than that of `selected`."""
        for layout in self._iterate_layouts(selected.format):
            if isinstance(layout, Layout) and _get_content(layout, None) == _Content.LABELS:
                yield layout

    def find_label_files(self, excluded_format: str | None = None) -> list[Path]:
        """Return the files that look like labels, except those of `excluded_format`."""
        files = list(self.index.get_files(*_UNSUPPORTED_SUFFIXES))
        for dataset_format, members in self._files_by_format.items():
            if dataset_format is None:
                files += filter(_looks_like_labels, members)
            elif dataset_format.name != excluded_format and dataset_format != yolo_described.FORMAT:
                files += members
        hidden_files = self.index.get_hidden_files(*LABEL_SUFFIXES)
        return files + [
            file for file in hidden_files if _classify(file) or _looks_like_labels(file)
        ]

    def create_error(self) -> DatasetError:
        """Return the error for a directory that has no layout."""
        names = ", ".join(dict.fromkeys(entry.name for entry in FORMATS))
        message = (
            f"{self.index.root}: found no images with labels in a supported format ({names}). Give "
            "the directory of the labels, and that of the images with --images if it is another."
        )
        if files := self.find_label_files():
            message += f" These files are in no such format: {format_paths(files)}."
        try:
            for file in [file for file in files if file.suffix.lower() == ".json"][:1]:
                parse_json(file, self.index.reader)
        except DatasetError as error:
            return error
        return DatasetError(message)

    @cached_property
    def _files_by_format(self) -> dict[DatasetFormat | None, list[Path]]:
        files = defaultdict(list)
        for file in self.index.get_files(*LABEL_SUFFIXES):
            files[_classify(file)].append(file)
        return files

    def _iterate_layouts(
        self, excluded_format: str | None = None
    ) -> Iterable[Layout | DatasetError]:
        for dataset_format in FORMATS:
            if dataset_format.name == excluded_format:
                continue
            if dataset_format not in self._layouts:
                files = self._files_by_format.get(dataset_format, [])
                try:
                    self._layouts[dataset_format] = dataset_format.find_layout(files, self.index)
                except DatasetError as error:  # fatal only if no other format has labels
                    self._layouts[dataset_format] = error
            if layout := self._layouts[dataset_format]:
                yield layout


def open_file(file: Path, index: FileIndex) -> Layout:
    """Return the layout of one label or configuration file."""
    if not file.exists():
        raise DatasetError(f"{file}: no such file or directory")
    suffix = file.suffix.lower()
    # These two readers give the most specific error for an unknown file.
    defaults = (entry for entry in (coco.FORMAT, yolo_described.FORMAT) if suffix in entry.suffixes)
    dataset_format = _classify(file) or next(defaults, None)
    if layout := dataset_format and dataset_format.find_layout([file], index):
        return layout
    raise DatasetError(
        f"{file}: a data set is a directory, a zip archive, a YOLO .yaml or .data file, or a label "
        "file in a supported format. A CSV file needs the columns filename, xmin, ymin, xmax, ymax "
        "and class."
    )


def _classify(file: Path) -> DatasetFormat | None:
    suffix, head = file.suffix.lower(), read_head(file)
    formats = (entry for entry in FORMATS if suffix in entry.suffixes)
    return next((entry for entry in formats if entry.matches(file, head)), None)


def _looks_like_labels(file: Path) -> bool:
    if file.name.lower().startswith("readme"):
        return False
    head, suffix = read_head(file)[:4096], file.suffix.lower()
    has_keywords = suffix not in (".txt", ".yaml", ".yml") and _LABEL_KEYWORDS.search(head)
    return bool(has_keywords or (suffix in (".txt", ".csv", ".tsv") and _NUMERIC_ROW.search(head)))


def _get_content(layout: Layout | DatasetError, only_split: str | None) -> _Content:
    if isinstance(layout, DatasetError):
        return _Content.ERRORS
    splits = {source.split for source in layout.sources}
    preferred_splits = find_matching_splits(splits, only_split) if only_split else []
    content = _Content.NO_BOXES
    for source in sorted(layout.sources, key=lambda source: source.split not in preferred_splits):
        if any(source.iterate_boxes()):
            if not is_prediction_source([source]):
                return _Content.LABELS
            content = _Content.PREDICTIONS
        elif source.errors:
            if source.kind == "collection":  # a corrupt file is to be reported
                return _Content.LABELS
            content = min(content, _Content.ERRORS)
    return content
