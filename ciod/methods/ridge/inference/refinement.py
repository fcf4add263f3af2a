"""The second step of detection: iterative box regression. Boxes are xyxy in tokens."""

import numpy as np
from torch import Tensor

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.region import compute_region_features
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.heads import RidgeHeads, apply_head
from ciod.ops.boxes import decode_deltas


def refine_boxes(
    feature_map: FeatureMap, heads: RidgeHeads, boxes: np.ndarray, config: InferenceConfig
) -> np.ndarray:
    """Correct the boxes once with the coarse head and twice with the fine head."""
    for weights in (heads.coarse_box, heads.fine_box, heads.fine_box):
        outputs = apply_head(compute_region_features(feature_map, boxes), weights)
        boxes = _apply_deltas(feature_map, boxes, outputs, config, step_size=1)
    return boxes


def apply_final_deltas(
    feature_map: FeatureMap,
    heads: RidgeHeads,
    boxes: np.ndarray,
    features: Tensor,
    config: InferenceConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """Take a last, shorter step with the region `features` that scoring computes anyway.

    Returns:
        The corrected boxes, and the fine head's predicted quality (n,) of the boxes as given.
    """
    outputs = apply_head(features, heads.fine_box)
    final_boxes = _apply_deltas(feature_map, boxes, outputs, config, config.final_step_size)
    return final_boxes, outputs[:, 4].clip(config.min_quality)


def _apply_deltas(
    feature_map: FeatureMap,
    boxes: np.ndarray,
    outputs: np.ndarray,
    config: InferenceConfig,
    step_size: float,
) -> np.ndarray:
    deltas = step_size * outputs[:, :4].clip(-config.max_delta, config.max_delta)
    return feature_map.clip_boxes(decode_deltas(boxes, deltas))
