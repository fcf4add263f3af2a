"""Interpret a line of a YOLO label file: a box or a polygon, with optional extra columns."""

import re
from collections.abc import Callable, Sequence

from ciod.datasets.annotations import Corners
from ciod.datasets.parsing.geometry import compute_polygon_bounds, convert_center_size
from ciod.datasets.parsing.values import parse_number
from ciod.errors import DatasetError

_MAX_FRACTION = 2  # a box may reach past the edge, but larger numbers are pixels
_EDGE_TOLERANCE = 0.05
_VISIBILITY_FLAGS = (0, 1, 2)


def split_fields(line: str) -> list[str]:
    """Split a line into its values, without its comment."""
    return line.partition("#")[0].split()


def is_label_line(line: str) -> bool:
    """Return whether a line has a class and four or more numbers, and is not a scored box."""
    fields = split_fields(line)
    is_scored = len(fields) == 6 and not _is_track_id(fields[5])
    return not is_scored and bool(re.match(r"\s*\S+([ \t,;]+[-+]?[\d.][\d.,eE+-]*){4}", line[:512]))


def is_certain_polygon(fields: Sequence[str], *, is_described: bool) -> bool:
    """Return whether the values after the class can only be a polygon."""
    try:
        values = [float(field) for field in fields]
    except ValueError:
        return False
    if len(values) % 2 and _is_track_id(fields[-1]):
        if _has_visibility_flags(values):
            return False
        values.pop()
    is_even = len(values) >= 6 and len(values) % 2 == 0
    return is_even and not _may_be_box(values, is_described=is_described)


def parse_corners(
    fields: Sequence[str], *, is_described: bool, has_polygons: Callable[[], bool]
) -> Corners:
    """Return the normalized bounds that the values after the class describe.

    Args:
        fields: The values after the class.
        is_described: Whether the data set has a YAML file, which would declare keypoints.
        has_polygons: Tells whether other lines of the directory are certainly polygons.

    Raises:
        DatasetError: The values are invalid, or may be a polygon or a box with extra columns.
    """
    if len(fields) < 4:
        raise DatasetError(
            "expected 'class x y width height', or a class and a polygon's x y pairs, "
            f"with spaces between them, but found {len(fields) + 1} value(s)"
        )
    values = [parse_number(field, "a coordinate") for field in fields]
    has_track_id = len(values) % 2 and _is_track_id(fields[-1])
    points = values[:-1] if has_track_id else values
    if len(points) == 4:
        return convert_center_size(*_check_range(points))

    can_be_polygon = len(points) % 2 == 0 and max(points) < _MAX_FRACTION
    if can_be_polygon and (is_certain_polygon(fields, is_described=is_described) or has_polygons()):
        return compute_polygon_bounds(_check_range(points))
    # With seven values, only its position tells a keypoint from a triangle with a track id.
    is_triangle = len(values) == 7 and not _contains_points(values[:4], values[4:6])
    if _has_keypoints(values) and not is_triangle:
        return convert_center_size(*_check_range(values[:4]))
    _check_range(values[:4])
    raise DatasetError(
        f"found {len(fields) + 1} value(s), so this may be a box with a score, an angle or "
        "keypoints. Predictions are not labels: remove the extra columns to learn them. For "
        "keypoints, give kpt_shape in data.yaml. For polygons, add a data.yaml without it."
    )


def _is_track_id(field: str) -> bool:
    return bool(re.fullmatch(r"-1|\d+", field) or re.fullmatch(r"([2-9]|[1-9]\d+)\.0*", field))


def _check_range(values: Sequence[float]) -> Sequence[float]:
    if max(map(abs, values)) > _MAX_FRACTION:
        raise DatasetError("coordinates must be fractions of the image's size, in 0..1, not pixels")
    return values


def _may_be_box(values: Sequence[float], *, is_described: bool) -> bool:
    """Return whether an even number of values may be a box followed by other columns."""
    x0, y0, x1, y1 = convert_center_size(*values[:4])
    is_inside = min(x0, y0) >= -_EDGE_TOLERANCE and max(x1, y1) <= 1 + _EDGE_TOLERANCE
    if max(values) >= _MAX_FRACTION:
        return True
    if not is_inside or x0 >= x1 or y0 >= y1:
        return False
    if len(values) == 6 and any(value.is_integer() for value in values[4:]):  # score and track id
        return True
    if _has_keypoints(values):
        return True
    if is_described or (len(values) == 8 and _is_parallelogram(values)):
        return False
    extra = values[4:]
    without_confidences = [value for position, value in enumerate(extra) if position % 3 != 2]
    return _contains_points(values[:4], extra) or (
        len(extra) % 3 == 0 and _contains_points(values[:4], without_confidences)
    )


def _has_keypoints(values: Sequence[float]) -> bool:
    """Return whether a box is followed by keypoints with flags, and by an optional track id."""
    has_track_id = values[-1].is_integer()
    return _has_visibility_flags(values) or (has_track_id and _has_visibility_flags(values[:-1]))


def _has_visibility_flags(values: Sequence[float]) -> bool:
    """Return whether a box is followed by keypoints as x, y and visibility."""
    is_triples = len(values) > 4 and (len(values) - 4) % 3 == 0
    return is_triples and all(flag in _VISIBILITY_FLAGS for flag in values[6::3])


def _contains_points(box: Sequence[float], coordinates: Sequence[float]) -> bool:
    """Return whether each point is in the box, or is (0, 0), which marks a missing keypoint."""
    x, y, width, height = box
    return all(
        (point_x, point_y) == (0, 0)
        or max(abs(point_x - x) - width / 2, abs(point_y - y) - height / 2) <= _EDGE_TOLERANCE
        for point_x, point_y in zip(coordinates[0::2], coordinates[1::2], strict=True)
    )


def _is_parallelogram(values: Sequence[float]) -> bool:
    """Return whether four points are an oriented box, whose diagonals have one midpoint."""
    return all(
        abs(values[axis] + values[axis + 4] - values[axis + 2] - values[axis + 6]) < 0.01
        for axis in (0, 1)
    )
