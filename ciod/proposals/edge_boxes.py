"""EdgeBoxes (Zitnick and Dollár, "Edge Boxes"), from OpenCV, on Canny edges.

The paper's edges come from a trained structured forest.
"""

import numpy as np

from ciod.errors import require_extra
from ciod.proposals.ranking import score_by_rank

with require_extra("opencv", "proposals.source=edge_boxes"):
    import cv2

BLUR_SIGMA = 1.5
CANNY_THRESHOLDS = 20, 50
MAX_GRADIENT = 200  # the Sobel magnitude of an edge of strength 1


def propose_boxes(pixels: np.ndarray, max_proposals: int) -> tuple[np.ndarray, np.ndarray]:
    """Search uint8 RGB `pixels` of shape (H, W, 3), and return as `score_by_rank` does."""
    blurred = cv2.GaussianBlur(pixels, (0, 0), BLUR_SIGMA)
    gradients = np.stack([cv2.Sobel(blurred, cv2.CV_32F, dx, 1 - dx) for dx in (1, 0)])
    strongest_channel = np.hypot(*gradients).argmax(2)[None, :, :, None]
    dx, dy = np.take_along_axis(gradients, strongest_channel, axis=3)[..., 0]
    is_edge = cv2.Canny(blurred, *CANNY_THRESHOLDS, L2gradient=True) > 0
    edges = (np.hypot(dx, dy) / MAX_GRADIENT).clip(0, 1) * is_edge
    search = cv2.ximgproc.createEdgeBoxes(maxBoxes=max_proposals)
    boxes, _ = search.getBoundingBoxes(edges, np.arctan2(dy, dx) % np.float32(np.pi))
    return score_by_rank(np.reshape(boxes, (-1, 4)), pixels)
