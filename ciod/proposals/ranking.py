"""Assign an objectness to the boxes of a source that only ranks them."""

import numpy as np

# No such box may outrank a box that the detector has refined.
MAX_RANKED_OBJECTNESS = 0.67


def score_by_rank(xywh_boxes: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalize ranked boxes, and give them an objectness that decreases linearly.

    Args:
        xywh_boxes: Shape (n, 4), in pixels, best first.
        pixels: The image, of shape (H, W, 3).

    Returns:
        Boxes of shape (n, 4), normalized xyxy, and their objectness of shape (n,).
    """
    height, width = pixels.shape[:2]
    corners, sizes = xywh_boxes[:, :2], xywh_boxes[:, 2:]
    boxes = np.hstack([corners, corners + sizes]) / (width, height, width, height)
    return boxes, np.linspace(MAX_RANKED_OBJECTNESS, MAX_RANKED_OBJECTNESS / 2, len(boxes))
