"""The anchor generator: score every anchor, and keep the best of each scale after NMS."""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import nms

from ciod.backbones.pyramid import PyramidLevel
from ciod.methods.anchors.grid import (
    SCALE_COUNT,
    compute_box_means,
    compute_integral_image,
    enumerate_anchors,
)
from ciod.settings import AnchorSettings

# The classifiers' target for background is -1. NMS over all lower scores would dominate the cost.
MIN_ANCHOR_SCORE = -0.75


def generate_anchors(
    settings: AnchorSettings,
    classifiers: np.ndarray,
    levels: Sequence[PyramidLevel],
    thresholds: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Run Algorithm 3 on one image.

    Args:
        settings: Gives the aspect ratios and the NMS threshold.
        classifiers: The result of `solve_classifiers`.
        levels: The image's feature maps.
        thresholds: Each scale's minimum score. The default is `MIN_ANCHOR_SCORE`.

    Returns:
        For each scale, float32 rows (n, 5) of a normalized xyxy box and a score, highest first.
    """
    min_scores = np.full(SCALE_COUNT, MIN_ANCHOR_SCORE) if thresholds is None else thresholds
    rows_by_scale: list[list[np.ndarray]] = [[] for _ in range(SCALE_COUNT)]
    for level in levels:
        height, width = level.features.shape[:2]
        anchors = enumerate_anchors(height, width, settings.ratios)
        # The classifiers are linear, so the mean of the scores is the score of the mean.
        integral = compute_integral_image(level.features.astype(float) @ classifiers[:, 1:].T)
        for scale, rows in enumerate(rows_by_scale):
            boxes = anchors.get_scale_boxes(scale)
            scores = compute_box_means(integral[..., scale], boxes) + classifiers[scale, 0]
            is_kept = scores.astype(np.float32) >= min_scores[scale]
            rows.append(np.column_stack([level.normalize_boxes(boxes[is_kept]), scores[is_kept]]))
    return [
        _suppress_overlaps(np.vstack(rows).astype(np.float32), settings.nms_iou)
        for rows in rows_by_scale
    ]


def _suppress_overlaps(rows: np.ndarray, iou_threshold: float) -> np.ndarray:
    # A scale can have too many anchors for the IoU matrix of `ops.nms`.
    tensor = torch.from_numpy(rows)
    return rows[nms(tensor[:, :4], tensor[:, 4], iou_threshold).numpy()]
