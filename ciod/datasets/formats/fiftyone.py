"""FiftyOne's image detection JSON: normalized boxes by image stem, with the images in `data`."""

import re
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.parsing.geometry import convert_xywh
from ciod.datasets.parsing.json_files import JsonObject, get_object, iterate_objects, parse_json
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_flag,
    parse_numbers,
    parse_score,
    parse_text,
)
from ciod.errors import DatasetError


def _matches(_file: Path, head: str) -> bool:
    has_keys = '"bounding_box"' in head and re.search(r'"labels"\s*:\s*\{', head)
    return head.lstrip().startswith("{") and bool(has_keys)


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    document = parse_json(file, index.reader)
    entries = []
    for stem, items in get_object(document.get("labels"), f"{file}: 'labels'").items():
        entry = ImageAnnotations(f"{file}: image {stem}", stem, is_normalized=True)
        if items is None:
            entry.skipped.append("sample without labels")
        for location, item in iterate_objects(items, stem, file, errors):
            with errors.collect(location):
                entry.boxes.append(_parse_box(item, document.get("classes")))
        entries.append(entry)
    return entries


def _parse_box(item: JsonObject, class_names: object) -> Box:
    label = parse_text(item.get("label"), "'label'")
    # With a list of classes, a label is an index into it.
    if isinstance(class_names, list) and label.isdecimal() and item["label"] not in class_names:
        if int(label) >= len(class_names):
            raise DatasetError(f"no class has the index {label}")
        label = class_names[int(label)]
    return Box(
        parse_class_name(label, "'label'"),
        convert_xywh(*parse_numbers(item.get("bounding_box"), "'bounding_box'", 4)),
        parse_flag(get_object(item.get("attributes"), "'attributes'").get("iscrowd"), "iscrowd"),
        score=parse_score(item.get("confidence")),
    )


FORMAT = DatasetFormat(
    "fiftyone", (".json",), _matches, partial(find_collection_layout, "fiftyone", _parse_file)
)
