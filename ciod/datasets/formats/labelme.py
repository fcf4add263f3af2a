"""LabelMe and X-AnyLabeling: one JSON file of shapes for each image."""

import math
import re
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import Box, Corners, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.sidecar import find_sidecar_layout
from ciod.datasets.parsing.geometry import (
    Shape,
    compute_ellipse_bounds,
    compute_polygon_bounds,
    merge_instances,
)
from ciod.datasets.parsing.json_files import JsonObject, iterate_objects, parse_json
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_flag,
    parse_numbers,
    parse_score,
    parse_size,
)
from ciod.errors import DatasetError

_RECTANGLE_TYPES = ("rectangle", "rotation", "oriented_rectangle")
_OUTLINE_TYPES = ("polygon", "quadrilateral", "cuboid", "circle", "mask")


def _matches(_file: Path, head: str) -> bool:
    return head.lstrip().startswith("{") and bool(
        re.search(r'"(shapes"\s*:\s*\[|imageData")', head)
    )


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> ImageAnnotations:
    document = parse_json(file, index.reader)
    if "shapes" not in document:
        raise DatasetError(f"{file}: not a LabelMe file, which has 'shapes'")
    annotations = ImageAnnotations(str(file), str(document.get("imagePath") or ""))
    annotations.tool_frame = "upright"
    shapes = []
    for location, item in iterate_objects(document["shapes"], "shapes", file, errors):
        if "difficult" in item:  # X-AnyLabeling, some versions of which ignore the orientation
            annotations.tool_frame = None
        shape_type = str(item.get("shape_type") or "polygon").strip().lower()
        if shape_type not in (*_RECTANGLE_TYPES, *_OUTLINE_TYPES):
            annotations.skipped.append(shape_type)
            continue
        with errors.collect(location):
            shapes.append(_parse_shape(item, shape_type))
    annotations.boxes = merge_instances(shapes)
    if isinstance(flags := document.get("flags"), dict):
        annotations.skipped += ["image-level tag" for value in flags.values() if value]
    with errors.collect(file):
        annotations.stated_size = parse_size(
            document.get("imageWidth"), document.get("imageHeight")
        )
    return annotations


def _parse_shape(item: JsonObject, shape_type: str) -> Shape:
    label = parse_class_name(item.get("label"), "'label'")
    difficult = label == "__ignore__" or parse_flag(item.get("difficult"), "'difficult'")
    xyxy = _parse_corners(item.get("points"), shape_type)
    box = Box(label, xyxy, difficult=difficult, score=parse_score(item.get("score")))
    group_id = None if item.get("group_id") is None else str(item["group_id"])
    return Shape(box, group_id, shape_type in _RECTANGLE_TYPES)


def _parse_corners(points: object, shape_type: str) -> Corners:
    if not isinstance(points, list) or not points:
        raise DatasetError("'points' is missing")
    pairs = [parse_numbers(point, "a point", 2) for point in points]
    if shape_type == "circle":  # the center, and a point on the circumference
        radius = math.dist(pairs[0], pairs[-1])
        return compute_ellipse_bounds(pairs[0][0], pairs[0][1], radius, radius)
    x0, y0, x1, y1 = compute_polygon_bounds([value for pair in pairs for value in pair])
    # A mask's points are its first and its last pixel.
    return (x0, y0, x1 + 1, y1 + 1) if shape_type == "mask" else (x0, y0, x1, y1)


FORMAT = DatasetFormat(
    "labelme", (".json",), _matches, partial(find_sidecar_layout, "labelme", _parse_file)
)
