"""Greedy non-maximum suppression (NMS)."""

import numpy as np

from ciod.ops.boxes import compute_iou
from ciod.ops.chunks import split_rows
from ciod.runtime.tracing import overridable

CHUNK_SIZE = 1024  # bounds the matrices of overlaps


@overridable
def apply_nms(
    boxes: np.ndarray,
    order: np.ndarray,
    *,
    iou_threshold: float,
    max_count: int,
    class_ids: np.ndarray | None = None,
) -> np.ndarray:
    """Select boxes by greedy non-maximum suppression.

    Args:
        boxes: Shape (n, 4), xyxy.
        order: Indices into `boxes`, highest score first. Other boxes are dropped.
        iou_threshold: A box is dropped if its IoU with a kept box exceeds this value.
        max_count: Maximum number of indices to return.
        class_ids: Shape (n,). If given, a box suppresses only boxes of its own class.

    Returns:
        The kept indices, in the sequence of `order`.
    """

    def find_overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        overlaps = compute_iou(boxes[first], boxes[second]) > iou_threshold
        return (
            overlaps
            if class_ids is None
            else overlaps & (class_ids[first, None] == class_ids[second])
        )

    kept: list[int] = []
    for rows in split_rows(len(order), CHUNK_SIZE):
        if len(kept) == max_count:
            break
        indices = order[rows]
        is_suppressed = find_overlaps(np.array(kept, int), indices).any(0)
        for rank, overlaps in enumerate(find_overlaps(indices, indices)):
            if len(kept) < max_count and not is_suppressed[rank]:
                kept.append(indices[rank])
                is_suppressed |= overlaps
    return np.array(kept, order.dtype)


def extend_count(count: int, scores: np.ndarray, min_score: float) -> int:
    """Return `count`, or the number of `scores` above `min_score` if that is larger."""
    return np.maximum(count, (scores > min_score).sum())
