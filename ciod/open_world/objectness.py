"""Class-agnostic boxes, each with the probability that it covers a whole object."""

from typing import NamedTuple

import numpy as np

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.region import compute_region_features
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.dense import predict_dense
from ciod.methods.ridge.inference.heads import RidgeHeads, apply_head
from ciod.methods.ridge.inference.refinement import apply_final_deltas, refine_boxes
from ciod.open_world.config import DEFAULT_CONFIG, OpenWorldConfig
from ciod.ops.boxes import compute_iou
from ciod.structures.proposals import Proposals


class ObjectCandidates(NamedTuple):
    """Parallel arrays of one image's class-agnostic boxes.

    Attributes:
        normalized_boxes: Shape (n, 4), xyxy in 0..1.
        objectness: Shape (n,), in 0..1.
        embeddings: Shape (n, channels), int8.
    """

    normalized_boxes: np.ndarray
    objectness: np.ndarray
    embeddings: np.ndarray


def find_objects(
    feature_map: FeatureMap,
    heads: RidgeHeads,
    inference_config: InferenceConfig,
    *,
    proposals: Proposals | None = None,
    name_probabilities: np.ndarray | None = None,
    config: OpenWorldConfig = DEFAULT_CONFIG,
) -> ObjectCandidates:
    """Predict boxes with the ridge heads, whatever their class, and append confident proposals.

    Args:
        feature_map: The image's features.
        heads: The fitted heads.
        inference_config: The ridge method's constants for selecting and refining boxes.
        proposals: The boxes of a pretrained source.
        name_probabilities: Shape (height, width, unseen classes), on the feature map's tokens. A
            token with a high probability is preferred as the origin of a box.
        config: The constants of objectness.
    """
    (dense,) = predict_dense(feature_map, [heads], inference_config)
    priority = dense.scores.sum(1) + config.base_priority
    if name_probabilities is not None:
        priority += config.name_priority_gain * name_probabilities.max(2).ravel()
    token_indices = dense.select_tokens(dense.centerness.clip(0) * priority, inference_config)
    refined = refine_boxes(feature_map, heads, dense.boxes[token_indices], inference_config)
    features = compute_region_features(feature_map, refined)
    boxes, fine_quality = apply_final_deltas(
        feature_map, heads, refined, features, inference_config
    )
    quality = fine_quality * apply_head(features, heads.coarse_box)[:, 4].clip(0)
    # Even a weak response of a learned class separates objects from the background.
    class_response = apply_head(features, heads.region_class).clip(0).sum(1) + 1e-3
    neighbor_counts = (compute_iou(refined, refined) > inference_config.consensus_iou).sum(1)
    evidence = (
        quality
        * class_response**config.class_response_exponent
        * neighbor_counts**config.consensus_exponent
    )
    objectness = np.tanh(config.objectness_gain * evidence * dense.compute_agreement(refined))
    if proposals:
        confident = proposals.filter_by_objectness(config.min_proposal_objectness)
        proposal_boxes = feature_map.denormalize_boxes(confident.boxes)
        proposal_weight = (
            confident.objectness**config.proposal_objectness_exponent
            * dense.compute_agreement(proposal_boxes) ** config.proposal_agreement_exponent
        )
        # A confident proposal is tighter than the heads' box on the same object, so it replaces it.
        objectness *= 1 - (compute_iou(boxes, proposal_boxes) * proposal_weight).max(1, initial=0)
        boxes = np.vstack([boxes, proposal_boxes])
        objectness = np.append(objectness, proposal_weight)
    embeddings = feature_map.pool_embeddings(boxes)
    return ObjectCandidates(feature_map.normalize_boxes(boxes), objectness, embeddings)
