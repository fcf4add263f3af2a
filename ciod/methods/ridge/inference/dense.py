"""The first step of detection: a box and class scores at every token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ciod.methods.ridge.features.dense import (
    HEATMAP_BATCH_SIZE,
    compute_dense_features,
    compute_heatmaps,
    decode_boxes,
)
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.heads import RidgeHeads, apply_head
from ciod.ops.arrays import create_range, find_largest
from ciod.ops.boxes import compute_iou
from ciod.ops.chunks import map_rows
from ciod.ops.nms import apply_nms, extend_count


@dataclass(frozen=True, eq=False)
class DensePredictions:
    """The dense heads' outputs on one feature map.

    Attributes:
        feature_map: The map whose tokens index the arrays.
        boxes: Shape (tokens, 4), xyxy in tokens.
        centerness: Shape (tokens,). If a token is on an object, how near it is to the center.
        scores: Shape (tokens, classes), not negative.
    """

    feature_map: FeatureMap
    boxes: np.ndarray
    centerness: np.ndarray
    scores: np.ndarray

    def select_tokens(
        self, priority: np.ndarray, config: InferenceConfig, confident_priority: float = np.inf
    ) -> np.ndarray:
        """Return the indices of the tokens of highest `priority`, after NMS on their boxes.

        Tokens above `confident_priority` extend the counts, up to `config.max_refined_count`.
        """

        def get_count(count: int, priorities: np.ndarray) -> int:
            return extend_count(self.feature_map.scale_count(count), priorities, confident_priority)

        order = find_largest(priority, get_count(config.dense_pre_nms_count, priority))
        max_count = get_count(config.dense_post_nms_count, priority)
        max_count = np.minimum(max_count, config.max_refined_count)
        kept = apply_nms(self.boxes, order, iou_threshold=config.dense_nms_iou, max_count=max_count)
        return kept[: get_count(config.dense_post_nms_count, priority[kept])]

    def compute_agreement(self, boxes: np.ndarray) -> np.ndarray:
        """Return each box's mean IoU with the predictions of the tokens near its center."""

        def compute_batch(batch: np.ndarray) -> np.ndarray:
            heatmaps = compute_heatmaps(self.feature_map, batch)
            return (compute_iou(self.boxes, batch) * heatmaps).sum(0) / heatmaps.sum(0)

        return map_rows(compute_batch, HEATMAP_BATCH_SIZE, boxes)


def predict_dense(
    feature_map: FeatureMap, models: Sequence[RidgeHeads], config: InferenceConfig
) -> list[DensePredictions]:
    """Return each model's predictions. The models share the features, which cost the most."""
    weights_by_model = [np.hstack([heads.dense_box, heads.dense_class]) for heads in models]

    def predict_batch(batch: np.ndarray) -> tuple[np.ndarray, ...]:
        features = compute_dense_features(feature_map, batch).float()
        return tuple(apply_head(features, weights) for weights in weights_by_model)

    indices = create_range(feature_map.token_count)
    centers = feature_map.get_token_centers(indices)
    return [
        DensePredictions(
            feature_map,
            boxes=feature_map.clip_boxes(decode_boxes(centers, y[:, :4])),
            centerness=y[:, 4],
            scores=y[:, 5:].clip(0),
        )
        for y in map_rows(predict_batch, config.token_batch_size, indices)
    ]
