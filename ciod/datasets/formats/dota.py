"""DOTA, or YOLOv5 OBB: one text file for each image, with four corners in pixels on each line."""

import re
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import MAX_LABEL_BYTES
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.sidecar import find_sidecar_layout
from ciod.datasets.parsing.geometry import compute_polygon_bounds
from ciod.datasets.parsing.values import parse_class_name, parse_numbers

# Eight coordinates, the class and an optional difficulty.
_LINE = re.compile(r"((?:-?\d[\d.e+-]*[ \t]+){8})([^\d\s.#+-].*?)(?:[ \t]+([012]))?")
_METADATA_PREFIXES = ("imagesource:", "gsd:")


def _matches(_file: Path, head: str) -> bool:
    line = head.lstrip().partition("\n")[0].strip()
    return line.startswith(_METADATA_PREFIXES) or bool(_LINE.fullmatch(line))


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> ImageAnnotations:
    annotations = ImageAnnotations(str(file))
    for line_number, line in index.reader.read_lines(file, MAX_LABEL_BYTES):
        if match := _LINE.fullmatch(line):
            with errors.collect(f"{file}:{line_number}"):
                xyxy = compute_polygon_bounds(parse_numbers(match[1].split(), "the corners"))
                label = parse_class_name(match[2], "the class")
                annotations.boxes.append(Box(label, xyxy, difficult=match[3] in ("1", "2")))
        elif not line.startswith(_METADATA_PREFIXES):
            errors.append(f"{file}:{line_number}: expected 8 coordinates and a class name")
    return annotations


FORMAT = DatasetFormat(
    "dota", (".txt",), _matches, partial(find_sidecar_layout, "dota", _parse_file)
)
