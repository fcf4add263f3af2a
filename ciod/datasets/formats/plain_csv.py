"""A CSV file with one box on each row: filename, xmin, ymin, xmax, ymax and class."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.parsing.tables import Header, Row, find_header, iterate_rows, parse_cell_number
from ciod.datasets.parsing.values import parse_class_name, parse_flag, parse_size, parse_text
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES

SUFFIXES = (".csv", ".tsv", ".txt")
CORNER_FIELDS = ("xmin", "ymin", "xmax", "ymax")
REQUIRED_FIELDS = ("filename", *CORNER_FIELDS, "class")
_COLUMNS = {
    "filename": (
        *("filename", "imagepath", "filepath", "imagename", "imagefile", "imagefilename"),
        *("image", "file", "path", "img", "imageid", "frame"),
    ),
    "class": (
        "class",
        "classname",
        "label",
        "labelname",
        "category",
        "categoryname",
        "name",
        "classid",
    ),
    "xmin": ("xmin", "x1", "x0", "left"),
    "ymin": ("ymin", "y1", "y0", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "x3": ("x3",),
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
    "rotation": ("rotation", "angle"),
    "score": ("score", "confidence", "conf"),
    "crowd": ("iscrowd",),
    "difficult": ("difficult",),
    "split": ("split", "subset"),
}
# Keras RetinaNet's file has no header: path,x1,y1,x2,y2,class.
_HEADERLESS_ROW = re.compile(
    rf"""(?i)\s*[^\n]*({"|".join(map(re.escape, IMAGE_SUFFIXES))})"?(,\s*-?[\d.]*){{4}},[^,\n]*$""",
    re.MULTILINE,
)


def _find_header(head: str) -> Header | None:
    if _HEADERLESS_ROW.match(head[:4096]):
        return Header(",", 0, list(REQUIRED_FIELDS))
    header = find_header(head, _COLUMNS, REQUIRED_FIELDS)
    return None if header and "x3" in header.fields else header  # x1 to x4 are a quadrilateral


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    if not (header := _find_header(read_head(file))):
        raise DatasetError(f"{file}: has no header with {', '.join(REQUIRED_FIELDS)}")
    return parse_rows(iterate_rows(file, index.reader, header, errors), errors)


def parse_rows(rows: Iterable[tuple[str, Row]], errors: ErrorCollector) -> list[ImageAnnotations]:
    """Group rows by image. A row with only a file name declares a background image."""
    entries: dict[tuple[str, str | None], ImageAnnotations] = {}
    sizes: dict[tuple[str, str | None], set[tuple[float, float] | None]] = {}
    for location, row in rows:
        with errors.collect(location):
            key = parse_text(row.get("filename"), "the file name"), row.get("split") or None
            if key not in entries:
                entries[key] = ImageAnnotations(location, key[0], split=key[1])
            if any(row.get(field) for field in CORNER_FIELDS):
                entries[key].boxes.append(box := _parse_box(row))
                sizes.setdefault(key, set()).add(_parse_image_size(row, box))
            elif row.get("class"):
                entries[key].skipped.append("image-level tag")
    # `width` and `height` are the image's in TensorFlow's files, and the box's in others.
    if all(len(values) == 1 and None not in values for values in sizes.values()):
        for key, (size,) in sizes.items():
            entries[key].stated_size = size
    return list(entries.values())


def _parse_box(row: Row) -> Box:
    x0, y0, x1, y1 = (parse_cell_number(row.get(field), field) for field in CORNER_FIELDS)
    degrees = parse_cell_number(row.get("rotation") or "0", "rotation")
    if degrees:
        raise DatasetError(f"the rotation is {degrees:g}, and a CSV file states no unit or pivot")
    return Box(
        parse_class_name(row.get("class"), "the class"),
        (x0, y0, x1, y1),
        parse_flag(row.get("crowd"), "the crowd flag"),
        parse_flag(row.get("difficult"), "difficult"),
        parse_cell_number(row["score"], "the score") if row.get("score") else None,
    )


def _parse_image_size(row: Row, box: Box) -> tuple[float, float] | None:
    size = parse_size(
        *(parse_cell_number(row.get(field) or "0", field) for field in ("width", "height"))
    )
    x0, y0, x1, y1 = box.xyxy
    is_box_size = size and abs(size[0] - abs(x1 - x0)) <= 1 and abs(size[1] - abs(y1 - y0)) <= 1
    return None if is_box_size and min(x0, y0) > 1 else size


FORMAT = DatasetFormat(
    "csv",
    SUFFIXES,
    lambda _file, head: bool(_find_header(head)),
    partial(find_collection_layout, "csv", _parse_file, split_marker=r"(?i)split|subset"),
)
