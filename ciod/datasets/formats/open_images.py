"""Open Images CSV: normalized boxes by image id, with class ids that another file names."""

import re
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations
from ciod.datasets.classes import normalize_class_name
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats import plain_csv
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.parsing.tables import Header, find_header, iterate_cells, iterate_rows
from ciod.errors import DatasetError

_COLUMNS = {
    "filename": ("imageid",),
    "class": ("labelname",),
    **{field: (field,) for field in plain_csv.CORNER_FIELDS},
    "score": ("score", "confidence"),
    "crowd": ("isgroupof",),
}
_NAMES_FILE = re.compile(r"class.*descr|^classes\.csv$", re.IGNORECASE)


def _find_header(head: str) -> Header | None:
    return find_header(head, _COLUMNS, plain_csv.REQUIRED_FIELDS)


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    if not (header := _find_header(read_head(file))):
        raise DatasetError(f"{file}: has no header with ImageID, LabelName, XMin, XMax, YMin, YMax")
    entries = plain_csv.parse_rows(iterate_rows(file, index.reader, header, errors), errors)
    names = {
        cells[0]: normalize_class_name(cells[1])
        for names_file in index.get_files(".csv")
        if _NAMES_FILE.search(names_file.name)
        for _, cells in iterate_cells(names_file, index.reader, ",")
        if len(cells) == 2 and cells[1]
    }
    for entry in entries:
        entry.boxes = [box._replace(label=names.get(box.label, box.label)) for box in entry.boxes]
    return entries


# The published files list every image of the data set, and users download a subset.
FORMAT = DatasetFormat(
    "open-images",
    plain_csv.SUFFIXES,
    lambda _file, head: bool(_find_header(head)),
    partial(find_collection_layout, "open-images", _parse_file, allows_missing=True),
)
