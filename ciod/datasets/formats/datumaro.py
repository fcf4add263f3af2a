"""Datumaro's own JSON, which CVAT also exports: one file of items for each subset."""

import re
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import Box, Corners, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.parsing.geometry import (
    Shape,
    compute_ellipse_bounds,
    compute_mask_bounds,
    compute_polygon_bounds,
    compute_rotated_bounds,
    convert_xywh,
    merge_instances,
)
from ciod.datasets.parsing.json_files import JsonObject, get_object, iterate_objects, parse_json
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_flag,
    parse_number,
    parse_numbers,
    parse_score,
    parse_size,
    parse_text,
)
from ciod.errors import DatasetError


def _matches(_file: Path, head: str) -> bool:
    has_keys = re.search(r'"categories"\s*:\s*\{', head) and re.search(r'"items"\s*:\s*\[', head)
    return head.lstrip().startswith("{") and bool(has_keys)


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    document = parse_json(file, index.reader)
    names: dict[str, str] = {}
    with errors.collect(file):
        categories = get_object(document.get("categories"), "'categories'")
        labels = get_object(categories.get("label"), "'label'").get("labels")
        for _, label in iterate_objects(labels, "labels", file, errors):
            names[str(len(names))] = parse_class_name(label.get("name"), "a label's 'name'")
    entries = []
    for location, item in iterate_objects(document.get("items"), "items", file, errors):
        entry, shapes = ImageAnnotations(location), []
        with errors.collect(location):
            image = get_object(item.get("image"), "'image'")
            entry.image_name = parse_text(image.get("path") or item.get("id"), "'id'")
            entry.stated_size = parse_size(
                *parse_numbers(image.get("size") or [0, 0], "'size'", 2)[::-1]
            )
            entries.append(entry)
        for shape_location, shape in iterate_objects(
            item.get("annotations"), "annotations", location, errors
        ):
            with errors.collect(shape_location):
                shapes += _parse_shape(shape, names, entry)
        entry.boxes = merge_instances(shapes)
    return entries


def _parse_shape(item: JsonObject, names: dict[str, str], entry: ImageAnnotations) -> list[Shape]:
    attributes = get_object(item.get("attributes"), "'attributes'")
    if "occluded" in attributes:  # CVAT
        entry.tool_frame = "upright"
    if not (
        xyxy := _parse_corners(item, parse_number(attributes.get("rotation") or 0, "rotation"))
    ):
        entry.skipped.append(
            "image-level tag" if item.get("type") == "label" else str(item.get("type"))
        )
        return []
    if item.get("label_id") is None:
        entry.skipped.append("shape without a label")
        return []
    if (label_id := parse_text(item.get("label_id"), "'label_id'")) not in names:
        raise DatasetError(f"no label has the id {label_id}")
    crowd, difficult = (parse_flag(attributes.get(key), key) for key in ("is_crowd", "difficult"))
    box = Box(names[label_id], xyxy, crowd, difficult, parse_score(attributes.get("score")))
    return [Shape(box, str(item.get("group") or "") or None, item["type"] == "bbox")]


def _parse_corners(item: JsonObject, degrees: float) -> Corners | None:
    match item.get("type"):
        case "bbox":
            return compute_rotated_bounds(
                convert_xywh(*parse_numbers(item.get("bbox"), "'bbox'", 4)), degrees
            )
        case "polygon":
            return compute_polygon_bounds(parse_numbers(item.get("points"), "'points'"))
        case "mask":
            return compute_mask_bounds(item.get("rle"))
        case "ellipse":
            x0, y0, x1, y1 = parse_numbers(item.get("points"), "'points'", 4)
            return compute_ellipse_bounds(
                (x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2, degrees
            )
    return None


FORMAT = DatasetFormat(
    "datumaro", (".json",), _matches, partial(find_collection_layout, "datumaro", _parse_file)
)
