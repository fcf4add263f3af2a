"""Box arithmetic. A box array has shape (n, 4) and is xyxy, in any unit, unless stated."""

import numpy as np


def get_centers(boxes: np.ndarray) -> np.ndarray:
    """Return each box's center (x, y), of shape (n, 2)."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def get_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return each box's width and height, of shape (n, 2)."""
    return boxes[:, 2:] - boxes[:, :2]


def get_areas(boxes: np.ndarray) -> np.ndarray:
    """Return each box's area, of shape (n,)."""
    return get_sizes(boxes).prod(1)


def from_center_size(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the boxes with these centers and sizes, both of shape (n, 2)."""
    return np.hstack([centers - sizes / 2, centers + sizes / 2])


def scale_boxes(boxes: np.ndarray, factor: float) -> np.ndarray:
    """Multiply each box's width and height by `factor`, keeping its center."""
    return from_center_size(get_centers(boxes), get_sizes(boxes) * factor)


def flip_boxes(normalized_boxes: np.ndarray) -> np.ndarray:
    """Return the boxes, in 0..1, of the image after a left-right flip."""
    left, top, right, bottom = normalized_boxes.T
    return np.stack([1 - right, top, 1 - left, bottom], axis=1)


def xyxy_to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert to COCO's format: left, top, width and height."""
    return np.hstack([boxes[:, :2], get_sizes(boxes)])


def compute_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection area of each pair of boxes, of shape (len(first), len(second))."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return width.clip(0) * height.clip(0)


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of each pair, of shape (len(first), len(second))."""
    intersections = compute_intersections(first, second)
    unions = get_areas(first)[:, None] + get_areas(second) - intersections
    return intersections / unions.clip(1e-12)


def encode_deltas(boxes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return R-CNN's regression targets from each box to the target of the same index.

    Returns:
        Shape (n, 4): the center's shift divided by the box's size, then the log ratio of the sizes.
    """
    shifts = (get_centers(targets) - get_centers(boxes)) / get_sizes(boxes)
    return np.hstack([shifts, np.log(get_sizes(targets) / get_sizes(boxes))])


def decode_deltas(boxes: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """Apply `deltas` to the boxes: the inverse of `encode_deltas`."""
    sizes = get_sizes(boxes)
    centers = get_centers(boxes) + deltas[:, :2] * sizes
    return from_center_size(centers, sizes * np.exp(deltas[:, 2:]))
