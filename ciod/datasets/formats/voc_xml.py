"""Parse and serialize the XML file of one image in Pascal VOC format."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ciod.datasets.annotations import Box, Corners, ErrorCollector, ImageAnnotations
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import MAX_LABEL_BYTES
from ciod.datasets.formats.base import TOOL_NAME, OutputImage
from ciod.datasets.parsing.geometry import (
    compute_polygon_bounds,
    compute_rotated_bounds,
    convert_center_size,
)
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_flag,
    parse_number,
    parse_score,
    parse_size,
)
from ciod.datasets.parsing.xml_files import get_location, get_text, parse_xml
from ciod.errors import DatasetError

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_UPRIGHT_TOOLS = (TOOL_NAME, "CVAT", "Label Studio")
_ZERO_BASED_TOOLS = ("CVAT", "Label Studio", "FiftyOne")


def parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> ImageAnnotations:
    """Parse one file, and convert its corners to 0-based coordinates."""
    root = parse_xml(file, index.reader, MAX_LABEL_BYTES)
    if root.tag != "annotation":
        raise DatasetError(f"{file}: not a Pascal VOC file, which starts with <annotation>")
    tool = _detect_tool(root, file, index)
    annotations = ImageAnnotations(
        str(file),
        get_text(root, "filename") or "",
        is_normalized=False if tool == TOOL_NAME else None,
        tool_frame="upright" if tool in _UPRIGHT_TOOLS else None,
    )
    for element in root.findall("object") + root.findall("objects/object"):
        with errors.collect(get_location(file, element)):
            _add_object(annotations, element, tool)
    with errors.collect(file):
        size = get_text(root, "size/width"), get_text(root, "size/height")
        annotations.stated_size = parse_size(*size)
    return annotations


def _detect_tool(root: Element, file: Path, index: FileIndex) -> str | None:
    database = get_text(root, "source/database")
    if database == TOOL_NAME:
        return TOOL_NAME
    if database == "None":
        return "FiftyOne"
    if get_text(root, "owner/name") == "Label Studio":
        return "Label Studio"
    has_label_map = index.resolver.resolve_child(file.parent.parent, ["labelmap.txt"])
    if get_text(root, "source/annotation") == "Unknown" or (
        has_label_map and database == "Unknown"
    ):
        return None if get_text(root, "path") else "CVAT"  # labelImg and its forks write <path>
    return None


def _add_object(annotations: ImageAnnotations, element: Element, tool: str | None) -> None:
    label = parse_class_name(get_text(element, "name"), "<name>")
    if get_text(element, "deleted") == "1":  # LabelMe's web tool keeps deleted objects
        return
    if not (xyxy := _parse_shape(element, tool)):
        annotations.skipped.append("object without a box")
        return
    for attribute in element.findall("attributes/attribute"):
        if get_text(attribute, "name") == "rotation":
            degrees = parse_number(get_text(attribute, "value") or 0, "rotation")
            xyxy = compute_rotated_bounds(xyxy, degrees)
    crowd = parse_flag(get_text(element, "iscrowd"), "<iscrowd>")
    difficult = parse_flag(get_text(element, "difficult"), "<difficult>") and not crowd
    score = parse_score(get_text(element, "score") or get_text(element, "confidence"))
    annotations.boxes.append(Box(label, xyxy, crowd, difficult, score))


def _parse_shape(element: Element, tool: str | None) -> Corners | None:
    rotated = element.find("robndbox")
    if rotated is not None and rotated.find("cx") is not None:  # roLabelImg
        x, y, width, height, radians = (
            parse_number(get_text(rotated, tag), f"<{tag}>")
            for tag in ("cx", "cy", "w", "h", "angle")
        )
        return compute_rotated_bounds(
            convert_center_size(x, y, width, height), math.degrees(radians)
        )

    box = element.find("bndbox")
    if box is not None and box.find("x1") is None:
        texts = [get_text(box, tag) for tag in _CORNER_TAGS]
        values = [
            parse_number(text, f"<{tag}>") for text, tag in zip(texts, _CORNER_TAGS, strict=True)
        ]
        x0, y0, x1, y1 = values
        if tool == TOOL_NAME:
            return x0 - 1, y0 - 1, x1, y1
        # Pixel indices are integers. Decimals are continuous coordinates, which start at 0.
        is_continuous = all("." in str(text) for text in texts) or not all(
            map(float.is_integer, values)
        )
        return _shift_origin(values, is_zero_based=is_continuous or tool in _ZERO_BASED_TOOLS)

    outlines = (box, rotated, element.find("polygon"), element.find("segm/box"))
    if (outline := next((each for each in outlines if each is not None), None)) is None:
        return None
    xs, ys = (
        [
            parse_number(child.text, f"<{child.tag}>")
            for child in outline.iter()
            if child.tag[0] == axis
        ]
        for axis in "xy"
    )
    if not xs or len(xs) != len(ys):
        raise DatasetError(f"<{outline.tag}> has {len(xs)} x and {len(ys)} y coordinates")
    values = [value for point in zip(xs, ys, strict=True) for value in point]
    is_continuous = outline.find("pt") is not None or not all(map(float.is_integer, values))
    return _shift_origin(values, is_zero_based=is_continuous or tool in _ZERO_BASED_TOOLS)


def _shift_origin(coordinates: list[float], *, is_zero_based: bool) -> Corners:
    """VOC's corners are 1-based and inclusive. Equal ones are a stray click, and stay equal."""
    x0, y0, x1, y1 = compute_polygon_bounds(coordinates)
    return (x0, y0, x1, y1) if is_zero_based or x0 == x1 or y0 == y1 else (x0 - 1, y0 - 1, x1, y1)


def serialize_image(image: OutputImage) -> bytes:
    """Return the XML file of an image, with 1-based corners that keep their decimals."""
    root = Element("annotation")
    _add_children(root, folder="JPEGImages", filename=image.name)
    _add_children(SubElement(root, "source"), database=TOOL_NAME)
    width, height = image.sample.size
    _add_children(SubElement(root, "size"), width=width, height=height, depth=3)
    for box in image.iterate_boxes():
        element = SubElement(root, "object")
        difficult = int(box.crowd or box.difficult)
        _add_children(element, name=box.label, pose="Unspecified", truncated=0, difficult=difficult)
        if box.crowd:
            _add_children(element, iscrowd=1)
        if box.score is not None:
            _add_children(element, score=box.score)
        x0, y0, x1, y1 = box.xyxy
        corners = (f"{value:.4f}".rstrip("0").rstrip(".") for value in (x0 + 1, y0 + 1, x1, y1))
        _add_children(
            SubElement(element, "bndbox"), **dict(zip(_CORNER_TAGS, corners, strict=True))
        )
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _add_children(parent: Element, **values: object) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)
