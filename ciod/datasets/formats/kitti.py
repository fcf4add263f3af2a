"""KITTI: one text file for each image, with a class name and 14 or 15 numbers on each line."""

import re
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import MAX_LABEL_BYTES
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.sidecar import find_sidecar_layout
from ciod.datasets.parsing.values import parse_class_name, parse_numbers, parse_score

# The class, truncation, occlusion, angle, four corners, seven 3D values and an optional score.
_LINE = re.compile(r"([^\d\s.+-]\S*(?: [^\d\s.+-]\S*)*)((?:[ \t]+-?\d[\d.e+-]*){14,15})")


def _matches(_file: Path, head: str) -> bool:
    return bool(_LINE.fullmatch(head.lstrip().partition("\n")[0].strip()))


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> ImageAnnotations:
    annotations = ImageAnnotations(str(file))
    for line_number, line in index.reader.read_lines(file, MAX_LABEL_BYTES):
        if not (match := _LINE.fullmatch(line)):
            errors.append(f"{file}:{line_number}: expected a class name and 14 or 15 numbers")
            continue
        with errors.collect(f"{file}:{line_number}"):
            label, fields = parse_class_name(match[1], "the class"), match[2].split()
            x0, y0, x1, y1 = parse_numbers(fields[3:7], "the box")
            score = parse_score(fields[14] if fields[14:] else None)
            annotations.boxes.append(
                Box(label, (x0, y0, x1, y1), False, label == "DontCare", score)
            )
    return annotations


FORMAT = DatasetFormat(
    "kitti", (".txt",), _matches, partial(find_sidecar_layout, "kitti", _parse_file)
)
