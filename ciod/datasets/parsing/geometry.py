"""Compute the axis-aligned xyxy bounds of shapes. Angles are in degrees, clockwise on screen."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

lazy from pycocotools import mask as coco_mask

from ciod.datasets.annotations import Box, Corners
from ciod.errors import DatasetError


class Shape(NamedTuple):
    """A box with the id of its instance, for tools that let several shapes form one object."""

    box: Box
    group_id: str | None
    is_rectangle: bool


def convert_xywh(x: float, y: float, width: float, height: float) -> Corners:
    """Convert a top-left corner and a size to corners."""
    return x, y, x + width, y + height


def convert_center_size(x: float, y: float, width: float, height: float) -> Corners:
    """Convert a center and a size to corners."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def compute_polygon_bounds(coordinates: Sequence[float]) -> Corners:
    """Return the bounds of the points x, y, x, y, ..."""
    if not coordinates or len(coordinates) % 2:
        raise DatasetError(f"a shape has {len(coordinates)} coordinates, which are not x y pairs")
    xs, ys = coordinates[0::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def compute_rotated_bounds(
    xyxy: Corners, degrees: float, pivot: tuple[float, float] | None = None
) -> Corners:
    """Return the bounds of a rectangle rotated about `pivot`, which defaults to its center."""
    if not degrees:
        return xyxy
    x0, y0, x1, y1 = xyxy
    pivot_x, pivot_y = pivot or ((x0 + x1) / 2, (y0 + y1) / 2)
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot_x, y - pivot_y) for x in (x0, x1) for y in (y0, y1)]
    xs = [pivot_x + x * cosine - y * sine for x, y in offsets]
    ys = [pivot_y + x * sine + y * cosine for x, y in offsets]
    return min(xs), min(ys), max(xs), max(ys)


def compute_ellipse_bounds(
    x: float, y: float, x_radius: float, y_radius: float, degrees: float = 0
) -> Corners:
    """Return the bounds of an ellipse rotated about its center `x`, `y`."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width = 2 * math.hypot(x_radius * cosine, y_radius * sine)
    height = 2 * math.hypot(x_radius * sine, y_radius * cosine)
    return convert_center_size(x, y, width, height)


def compute_mask_bounds(mask: object) -> Corners:
    """Return the bounds of a COCO run-length mask, with compressed or plain `counts`."""
    match mask:
        case {"size": [int(height), int(width)], "counts": str() | list() as counts} if (
            counts and 0 < height < 2**16 and 0 < width < 2**16
        ):
            # pycocotools reads past the end of a string whose last number is incomplete.
            if isinstance(counts, str) and not re.fullmatch(r"[0-o]*[0-O]", counts):
                raise DatasetError("a mask's 'counts' are not a complete run-length string")
            encoded = {"size": [height, width], "counts": counts}
            try:
                if isinstance(counts, list):
                    encoded = coco_mask.frPyObjects(encoded, height, width)
                return convert_xywh(*coco_mask.toBbox(encoded).tolist())
            except (TypeError, ValueError, OverflowError) as error:
                raise DatasetError(f"a mask's 'counts' are invalid: {error}") from error
    raise DatasetError("a mask needs 'size' as [height, width], and 'counts'")


def merge_instances(shapes: Iterable[Shape]) -> list[Box]:
    """Return one box for each object.

    Outlines with one label and group id are parts of one object. If the group has rectangles,
    they are the objects, and the outlines are redundant.
    """
    groups: dict[object, list[Shape]] = defaultdict(list)
    for position, shape in enumerate(shapes):
        groups[(shape.box.label, shape.group_id) if shape.group_id else position].append(shape)
    boxes = []
    for group in groups.values():
        if rectangles := [shape.box for shape in group if shape.is_rectangle]:
            boxes += rectangles
        else:
            corners = [value for shape in group for value in shape.box.xyxy]
            boxes.append(group[0].box._replace(xyxy=compute_polygon_bounds(corners)))
    return boxes
