"""The second stage: tighten, rescore and relabel the best boxes from their crops."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.crop.cutting import CropCutter
from ciod.methods.ridge.crop.encoder import CropEncoder, CropSummaries
from ciod.methods.ridge.crop.features import (
    compute_class_features,
    compute_crop_embeddings,
    compute_side_features,
    decode_offsets,
)
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.inference.candidates import ScoredBoxes
from ciod.methods.ridge.inference.config import CropInferenceConfig
from ciod.methods.ridge.inference.crop_heads import CropHeads
from ciod.methods.ridge.inference.heads import apply_head
from ciod.ops.arrays import cast_array, create_range, find_largest, is_known_empty
from ciod.ops.boxes import compute_iou
from ciod.ops.chunks import map_rows
from ciod.ops.nms import apply_nms, extend_count
from ciod.settings import MAX_DETECTIONS

BOX_BATCH_SIZE = 128
# The offsets at which a side's distribution is evaluated.
OFFSET_GRID = np.linspace(-0.3, 0.3, 121)


class _CropOutputs(NamedTuple):
    boxes: np.ndarray  # (n, 4) xyxy in tokens
    class_scores: np.ndarray  # (n, classes)
    embeddings: np.ndarray  # (n, channels) int8
    edge_factors: np.ndarray  # (n, 1): about 1, and higher where all four sides are distinct


@dataclass(frozen=True, eq=False)
class CropStage:
    """One model's second stage on one image."""

    heads: CropHeads
    encoder: CropEncoder
    cutter: CropCutter
    config: CropInferenceConfig

    def refine(self, scored: ScoredBoxes) -> ScoredBoxes:
        """Replace each cluster of good boxes by one box with new scores.

        The scores of a class without crop statistics stay on the first stage's boxes, unchanged.
        """
        config, weights, gains = self.config, self.heads.score_weights, self.heads.score_gains
        scores = scored.scores * (weights > 0)
        leaders = self._select_leaders(scored.boxes, scores.max(1))
        leader_boxes = scored.boxes[leaders]
        cluster_ids = assign_clusters(scored.boxes, leader_boxes, config.cluster_iou)
        is_clustered = cluster_ids < leaders.shape[0]
        factors = np.where(is_clustered[:, None], weights == 0, config.uncropped_factor**weights)
        remaining_scores = scored.scores * (gains * factors).astype(np.float32)
        if is_known_empty(leaders):
            return replace(scored, scores=remaining_scores)

        # A cluster is empty if NMS rounded its leader's IoU to the other side of the threshold.
        cluster_scores = map_rows(
            lambda cluster_id: scores[cluster_ids == cluster_id].max(0, initial=0)[None],
            1,
            create_range(leaders.shape[0]),
        )
        # A pretrained detector's box is tighter than these heads can make it.
        is_movable = leaders < scored.boxes.shape[0] - scored.proposal_count
        is_confident = cluster_scores.max(1) > config.confident_score
        outputs = self._run_passes(scored.feature_map, leader_boxes, is_movable, is_confident)
        crop_scores = outputs.class_scores.clip(config.min_crop_score)
        new_scores = cluster_scores ** (1 - weights) * crop_scores**weights * outputs.edge_factors
        return replace(
            scored,
            boxes=np.vstack([outputs.boxes, scored.boxes]),
            scores=np.vstack(
                [new_scores * (gains * (weights > 0)), remaining_scores], dtype=np.float32
            ),
            crop_embeddings=outputs.embeddings,
        )

    def _select_leaders(self, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the indices of the boxes that get a crop, best first."""
        config = self.config
        order = find_largest(scores, extend_count(0, scores, config.min_score))
        kept = apply_nms(boxes, order, iou_threshold=config.cluster_iou, max_count=MAX_DETECTIONS)
        return kept[: extend_count(config.crop_count, scores[kept], config.confident_score)]

    def _run_passes(
        self,
        feature_map: FeatureMap,
        boxes: np.ndarray,
        is_movable: np.ndarray,
        is_confident: np.ndarray,
    ) -> _CropOutputs:
        """Crop every box once, and crop the confident ones again while they keep moving."""
        outputs = self._run_pass(feature_map, boxes)
        outputs = outputs._replace(boxes=np.where(is_movable[:, None], outputs.boxes, boxes))
        active, previous = np.flatnonzero(is_confident), boxes[is_confident]
        for _ in range(1, self.config.max_pass_count):
            overlaps = compute_iou(previous, outputs.boxes[active]).diagonal()
            active = active[overlaps < self.config.settled_iou]
            if is_known_empty(active):
                break
            previous = outputs.boxes[active]
            for array, update in zip(outputs, self._run_pass(feature_map, previous), strict=True):
                array[active] = update
        return outputs

    def _run_pass(self, feature_map: FeatureMap, boxes: np.ndarray) -> _CropOutputs:
        run_batch = functools.partial(self._run_batch, feature_map)
        return _CropOutputs(*map_rows(run_batch, BOX_BATCH_SIZE, boxes))

    def _run_batch(self, feature_map: FeatureMap, boxes: np.ndarray) -> _CropOutputs:
        normalized = feature_map.normalize_boxes(boxes)
        summaries = self.encoder.summarize_crops(self.cutter, normalized)
        features = compute_class_features(summaries, feature_map, normalized, self.encoder.config)
        config, likelihoods = self.config, self._predict_likelihoods(summaries, feature_map)
        # A mean offset would fall between two plausible edges. A sharpened distribution picks one.
        powers = likelihoods.clip(1e-4) ** config.sharpness
        offsets = powers @ OFFSET_GRID / powers.sum(2)
        peaks = likelihoods.max(2).clip(config.min_edge_peak) / config.reference_edge_peak
        return _CropOutputs(
            feature_map.clip_boxes(decode_offsets(boxes, offsets)),
            apply_head(features, self.heads.classes),
            compute_crop_embeddings(summaries, feature_map.config),
            np.exp(config.edge_exponent * np.log(peaks).mean(1))[:, None],
        )

    def _predict_likelihoods(self, summaries: CropSummaries, feature_map: FeatureMap) -> np.ndarray:
        """Return how likely each side is at each offset of `OFFSET_GRID`, as (n, 4, offsets)."""
        config, crop_config = self.config, self.encoder.config
        shifts = np.array(config.shifts) + np.zeros_like(summaries.log_sizes[:, :1])
        kernel, likelihoods = _compute_offset_kernel(config, crop_config), []
        for side, weights in enumerate(self.heads.sides):
            features = compute_side_features(
                summaries, side, shifts, crop_config, feature_map.config, feature_map.device
            )
            likelihoods.append(apply_head(features, weights).reshape(-1, len(kernel)) @ kernel)
        return np.stack(likelihoods, axis=1)


def assign_clusters(boxes: np.ndarray, leader_boxes: np.ndarray, min_iou: float) -> np.ndarray:
    """Return the index of the first leader that each box overlaps, or else the leader count.

    A box in two clusters would give its score to both, and so promote a duplicate detection.
    """

    def assign_batch(batch: np.ndarray) -> np.ndarray:
        overlaps = cast_array(compute_iou(batch, leader_boxes) > min_iou, int)
        return (overlaps.cumsum(1) == 0).sum(1)

    return map_rows(assign_batch, BOX_BATCH_SIZE, boxes)


@functools.cache
def _compute_offset_kernel(config: CropInferenceConfig, crop_config: CropConfig) -> np.ndarray:
    """Return weights (shifts * bins, grid) that average all shifts' bins onto `OFFSET_GRID`."""
    shifts, bins = np.array(config.shifts)[:, None, None], crop_config.bin_offsets
    distances = np.abs(OFFSET_GRID - shifts - bins[:, None]) / (bins[1] - bins[0])
    shift_weights = np.exp(-0.5 * (shifts / config.shift_deviation) ** 2)
    kernel = ((1 - distances).clip(0) * shift_weights).reshape(-1, len(OFFSET_GRID))
    return kernel / kernel.sum(0).clip(0.5)
