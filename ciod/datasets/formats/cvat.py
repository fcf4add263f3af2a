"""CVAT XML 1.1, for images and for the extracted frames of a video."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from ciod.datasets.annotations import Box, Corners, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import MAX_COLLECTION_BYTES
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.parsing.geometry import (
    Shape,
    compute_ellipse_bounds,
    compute_polygon_bounds,
    compute_rotated_bounds,
    convert_xywh,
    merge_instances,
)
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_flag,
    parse_number,
    parse_score,
    parse_size,
    parse_text,
)
from ciod.datasets.parsing.xml_files import get_location, get_root_tag, parse_xml


def _matches(_file: Path, head: str) -> bool:
    return get_root_tag(head) == "annotations"


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    root = parse_xml(file, index.reader, MAX_COLLECTION_BYTES)
    # By subset, task and frame number. Each shape comes with the element that has its label.
    images: dict[tuple[str | None, ...], ImageAnnotations] = {}
    elements: dict[tuple[str | None, ...], list[tuple[Element, Element]]] = defaultdict(list)
    keys_by_frame = {}
    for image in root.findall("image"):
        with errors.collect(location := get_location(file, image)):
            key = image.get("subset"), image.get("task_id"), image.get("name")
            images[key] = _create_entry(location, parse_text(key[2], "'name'"), key[0])
            images[key].stated_size = parse_size(image.get("width"), image.get("height"))
            keys_by_frame[*key[:2], image.get("id")] = key
            elements[key] += [(shape, shape) for shape in image]
    for track in root.findall("track"):
        for shape in track:
            if shape.get("outside") == "1" or (frame := shape.get("frame")) is None:
                continue
            key = track.get("subset"), track.get("task_id"), frame
            if (key := keys_by_frame.get(key, key)) not in images:
                images[key] = _create_entry(get_location(file, shape), f"frame_{frame:0>6}", key[0])
            elements[key].append((shape, track))

    for image_key, annotations in images.items():
        shapes = []
        for element, parent in elements[image_key]:
            with errors.collect(get_location(file, element)):
                if shape_with_label := _parse_shape(element, parent):
                    shapes.append(shape_with_label)
                else:
                    annotations.skipped.append(
                        "image-level tag" if element.tag == "tag" else element.tag
                    )
        annotations.boxes = merge_instances(shapes)
    return list(images.values())


def _create_entry(location: str, image_name: str, subset: str | None) -> ImageAnnotations:
    split = None if subset == "default" else subset
    return ImageAnnotations(location, image_name, tool_frame="upright", split=split)


def _parse_shape(element: Element, parent: Element) -> Shape | None:
    if not (xyxy := _parse_corners(element)):
        return None
    attributes = {child.get("name"): child.text for child in element.findall("attribute")}
    box = Box(
        parse_class_name(parent.get("label"), "'label'"),
        xyxy,
        parse_flag(attributes.get("is_crowd", attributes.get("iscrowd")), "iscrowd"),
        parse_flag(attributes.get("difficult"), "difficult"),
        parse_score(attributes.get("score", attributes.get("confidence"))),
    )
    group_id = parent.get("group_id")
    return Shape(box, None if group_id == "0" else group_id, element.tag == "box")


def _parse_corners(element: Element) -> Corners | None:
    def get_numbers(*names: str) -> list[float]:
        return [parse_number(element.get(name), f"'{name}'") for name in names]

    degrees = parse_number(element.get("rotation") or 0, "'rotation'")
    match element.tag:
        case "box":
            corners = compute_polygon_bounds(get_numbers("xtl", "ytl", "xbr", "ybr"))
            return compute_rotated_bounds(corners, degrees)
        case "ellipse":
            x, y, x_radius, y_radius = get_numbers("cx", "cy", "rx", "ry")
            return compute_ellipse_bounds(x, y, x_radius, y_radius, degrees)
        case "mask":
            return convert_xywh(*get_numbers("left", "top", "width", "height"))
        case "polygon":
            texts = re.split("[,;]", element.get("points", ""))
            return compute_polygon_bounds([parse_number(text, "a point") for text in texts])
        case "cuboid":
            names = [
                f"{axis}{corner}{face}"
                for face in "12"
                for corner in ("tl", "bl", "tr", "br")
                for axis in "xy"
            ]
            return compute_polygon_bounds(get_numbers(*names))
    return None


FORMAT = DatasetFormat(
    "cvat",
    (".xml",),
    _matches,
    partial(find_collection_layout, "cvat", _parse_file, split_marker=r"<subsets>|\ssubset\s*="),
)
