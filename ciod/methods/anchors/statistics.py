"""The anchor classifiers: each scale's positive and negative moments, and their ridge solution."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from ciod.backbones.pyramid import PyramidLevel
from ciod.methods.anchors.grid import SCALE_COUNT, AnchorKernel, enumerate_anchors
from ciod.ops.boxes import compute_iou
from ciod.settings import AnchorSettings
from ciod.stats.moments import Moments, NamedMoments
from ciod.structures.sample import Sample


def compute_anchor_moments(
    settings: AnchorSettings, sample: Sample, levels: Sequence[PyramidLevel]
) -> NamedMoments:
    """Run Algorithm 2 on one image's feature maps.

    Returns:
        Moments named `positive <scale>` and `negative <scale>`, for those that have an anchor.
    """
    moments, is_counted = NamedMoments(), ~sample.ignored
    for level in levels:
        features = level.features.astype(np.float32)
        height, width = features.shape[:2]
        anchors = enumerate_anchors(height, width, settings.ratios)
        ground_truth = level.denormalize_boxes(sample.normalized_boxes)
        for scale in range(SCALE_COUNT):
            boxes = anchors.get_scale_boxes(scale)
            ious = compute_iou(ground_truth, boxes.astype(np.float32))
            is_positive = ious[is_counted].max(0, initial=0) > settings.positive_iou
            is_negative = ious.max(0, initial=0) < settings.negative_iou
            for name, mask in (("positive", is_positive), ("negative", is_negative)):
                if not mask.any():
                    continue
                if mask.all():
                    kernel = _get_full_kernel(height, width, settings.ratios, scale)
                else:
                    kernel = AnchorKernel(boxes[mask])
                moments.add_moments({f"{name} {scale}": kernel.compute_moments(features)})
    return moments


def solve_classifiers(moments: Mapping[str, Moments], penalty: float) -> np.ndarray:
    """Return each scale's intercept and weights, of shape (SCALE_COUNT, 1 + channels), float32.

    A scale that lacks positives or negatives has the intercept -inf, and proposes nothing.
    """
    weights = np.zeros((SCALE_COUNT, 1 + len(next(iter(moments.values())).mean)), np.float32)
    weights[:, 0] = -np.inf
    for scale in range(SCALE_COUNT):
        positive, negative = (moments.get(f"{name} {scale}") for name in ("positive", "negative"))
        if positive and negative:
            weights[scale] = solve_weighted_ridge(positive, negative, penalty)
    return weights


def solve_weighted_ridge(positive: Moments, negative: Moments, penalty: float) -> np.ndarray:
    """Solve Eq. 2.10 with a weight of 1 for each side. The intercept comes first."""
    positive_mean, negative_mean = (np.append(1.0, side.mean) for side in (positive, negative))
    matrix = np.outer(positive_mean, positive_mean) + np.outer(negative_mean, negative_mean)
    matrix += penalty * np.eye(len(matrix))
    matrix[1:, 1:] += positive.covariance + negative.covariance
    return np.linalg.solve(matrix, positive_mean - negative_mean)


@functools.lru_cache(maxsize=32)
def _get_full_kernel(
    height: int, width: int, ratios: tuple[float, float], scale: int
) -> AnchorKernel:
    """Return the kernel of a whole scale. One far from every object's scale is all negative."""
    return AnchorKernel(enumerate_anchors(height, width, ratios).get_scale_boxes(scale))
