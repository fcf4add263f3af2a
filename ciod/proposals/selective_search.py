"""Selective search (Uijlings et al., "Selective Search for Object Recognition"), from OpenCV."""

import numpy as np

from ciod.errors import require_extra
from ciod.proposals.ranking import score_by_rank

with require_extra("opencv", "proposals.source=selective_search"):
    import cv2


def propose_boxes(pixels: np.ndarray, max_proposals: int) -> tuple[np.ndarray, np.ndarray]:
    """Run the fast mode on uint8 RGB `pixels` (H, W, 3), and return as `score_by_rank` does."""
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    search.switchToSelectiveSearchFast()
    # OpenCV shuffles its boxes on each call. Larger ones come from later merges, so they go first.
    boxes = np.unique(search.process(), axis=0)
    order = np.argsort(-boxes[:, 2:].prod(1), kind="stable")[:max_proposals]
    return score_by_rank(boxes[order], pixels)
