"""Detect classes by name: CLIP classifies a box, and the ridge heads give its objectness."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import interpolate

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.selection import select_detections
from ciod.open_world.config import OpenWorldConfig
from ciod.open_world.objectness import ObjectCandidates
from ciod.ops.arrays import to_array, to_tensor
from ciod.ops.boxes import get_areas, scale_boxes
from ciod.ops.roi import pool_roi_features


def smooth_by_affinity(
    feature_map: FeatureMap, probabilities: np.ndarray, logit_scale: float, batch_size: int
) -> np.ndarray:
    """Resize CLIP's coarse map to the backbone's, and average it among similar tokens.

    Args:
        feature_map: The backbone's features, whose cosines are the affinities.
        probabilities: Shape (CLIP's height, CLIP's width, classes), float32.
        logit_scale: Multiplies the cosines before the softmax over tokens.
        batch_size: The number of tokens to smooth at once.

    Returns:
        Shape (height, width, classes), on the tokens of `feature_map`.
    """
    shape = feature_map.height, feature_map.width
    planes = to_tensor(probabilities, feature_map.device).permute(2, 0, 1)[None]
    resized = interpolate(planes, shape, mode="bilinear")[0].flatten(1).T
    rows = [
        (logit_scale * feature_map.compute_cosines(tokens).flatten(1)).softmax(1) @ resized
        for tokens in feature_map.tokens.split(batch_size)
    ]
    return to_array(torch.cat(rows).view(*shape, -1))


def find_unseen(
    objects: ObjectCandidates,
    probabilities: np.ndarray,
    inference_config: InferenceConfig,
    config: OpenWorldConfig,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score the objects and the map's connected regions for each unseen class.

    Args:
        objects: The image's class-agnostic boxes.
        probabilities: Shape (height, width, unseen classes).
        inference_config: The ridge method's constants for NMS.
        config: The constants of scoring.

    Returns:
        Boxes (n, 4), xyxy in 0..1, their indices (n,) among the unseen classes, and scores (n,).
    """
    regions = find_connected_regions(probabilities, config)
    size_factor = (get_areas(regions) / config.full_objectness_area).clip(0, 1) ** 0.5
    boxes = np.vstack([objects.normalized_boxes, regions])
    objectness = np.append(objects.objectness, config.max_region_objectness * size_factor)[:, None]
    context_boxes = scale_boxes(boxes, config.context_scale).clip(0, 1)
    box_means = pool_roi_features(probabilities, boxes, config.sampling_ratio)
    context_means = pool_roi_features(probabilities, context_boxes, config.sampling_ratio)
    area_ratios = get_areas(context_boxes) / get_areas(boxes)
    # The mean probability around a box, over that inside. It is high for a part of an object.
    context_ratio = (context_means * area_ratios[:, None] - box_means) / (
        (config.context_scale**2 - 1) * (box_means + 1e-3)
    )
    context_factor = 1 - config.context_weight * context_ratio.clip(0, 1)
    scores = box_means**config.name_exponent * context_factor * objectness
    selected = select_detections(boxes, scores, inference_config)
    boxes, class_ids, scores = (array[: config.max_unseen_detections] for array in selected)
    return boxes, class_ids, scores**config.unseen_calibration_exponent


def find_connected_regions(probabilities: np.ndarray, config: OpenWorldConfig) -> np.ndarray:
    """Return the bounds (n, 4), xyxy in 0..1, of each class's regions of high probability.

    They cover objects for which heads that were fitted on another domain predict no box.
    """
    min_probability = config.min_region_probability
    bounds = [
        (columns.start, rows.start, columns.stop, rows.stop)
        for plane in probabilities.transpose(2, 0, 1)
        if plane.max() > min_probability
        for fraction in config.region_peak_fractions
        for labels, _ in [ndimage.label(plane > max(min_probability, fraction * plane.max()))]
        for rows, columns in ndimage.find_objects(labels)
    ]
    return np.array(bounds, np.float32).reshape(-1, 4) / (probabilities.shape[1::-1] * 2)
