"""Score the heads' own boxes and any proposals for each class. Boxes are xyxy in tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.region import compute_region_features
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.dense import DensePredictions, predict_dense
from ciod.methods.ridge.inference.heads import RidgeHeads, apply_head
from ciod.methods.ridge.inference.refinement import apply_final_deltas, refine_boxes
from ciod.methods.ridge.inference.seeds import create_seeds
from ciod.methods.ridge.inference.selection import select_pairs
from ciod.ops.boxes import compute_iou
from ciod.ops.chunks import map_rows
from ciod.structures.candidates import Candidates
from ciod.structures.proposals import Proposals


@dataclass(frozen=True, eq=False)
class ScoredBoxes:
    """The result of the first stage for one model at one input size, before any selection.

    Attributes:
        feature_map: The image's features at that size.
        boxes: Shape (n, 4), xyxy in its tokens: the refined boxes, then the proposals.
        scores: Shape (n, classes), not negative. They are 0 outside `class_mask`.
        class_mask: Shape (classes,), bool: the classes that have a group of that size.
        proposal_count: How many of the last boxes are proposals.
        crop_embeddings: int8, of the first boxes, if the second stage has placed its own there.
    """

    feature_map: FeatureMap
    boxes: np.ndarray
    scores: np.ndarray
    class_mask: np.ndarray
    proposal_count: int = 0
    crop_embeddings: np.ndarray | None = None


def score_boxes(
    feature_map: FeatureMap,
    models: Sequence[RidgeHeads],
    class_masks: Sequence[np.ndarray],
    proposals_by_model: Sequence[Proposals],
    config: InferenceConfig,
) -> list[ScoredBoxes]:
    """Run the first stage of each model on one feature map, for the classes in its mask."""
    predictions, results = predict_dense(feature_map, models, config), []
    for heads, dense, class_mask, proposals in zip(
        models, predictions, class_masks, proposals_by_model, strict=True
    ):
        # A dense score is a factor of every later score.
        masked = replace(dense, scores=dense.scores * class_mask)
        boxes, scores = _BoxScorer(feature_map, heads, masked, config).score_all_boxes(proposals)
        full_mask = np.broadcast_to(class_mask, scores.shape[1])
        results.append(ScoredBoxes(feature_map, boxes, scores, full_mask, len(proposals)))
    return results


def select_candidates(
    parts: Sequence[ScoredBoxes], config: InferenceConfig, crop_width: int = 0
) -> Candidates:
    """Select among the boxes of all input sizes.

    An embedding is the box's mean token at its own size, then `crop_width` values of its crop.
    Those are 0 for a box without a crop.
    """
    # An overlap does not depend on the unit, so the first map's tokens serve for all.
    reference = parts[0].feature_map
    boxes = np.vstack(
        [part.boxes * np.tile(reference.size / part.feature_map.size, 2) for part in parts]
    )
    rows, class_ids, scores = select_pairs(
        boxes, np.vstack([part.scores for part in parts]), config
    )
    class_masks = np.vstack([np.zeros_like(part.scores, bool) | part.class_mask for part in parts])
    is_valid = class_masks[rows, class_ids]  # else a score of 0 filled the count
    rows, class_ids, scores = rows[is_valid], class_ids[is_valid], scores[is_valid]
    embeddings = np.vstack([_compute_embeddings(part, crop_width) for part in parts])
    return Candidates(reference.normalize_boxes(boxes[rows]), class_ids, scores, embeddings[rows])


def _compute_embeddings(part: ScoredBoxes, crop_width: int) -> np.ndarray:
    tokens = part.feature_map.pool_embeddings(part.boxes)
    crops = np.zeros_like(tokens, shape=(tokens.shape[0], crop_width))
    if part.crop_embeddings is not None:
        crops = np.vstack([part.crop_embeddings, crops[part.crop_embeddings.shape[0] :]])
    return np.hstack([tokens, crops])


def apply_consensus(boxes: np.ndarray, scores: np.ndarray, config: InferenceConfig) -> np.ndarray:
    """Raise the scores (n, classes) of boxes to which many dense predictions converged."""
    neighbor_scores = map_rows(
        lambda batch: (compute_iou(batch, boxes) > config.consensus_iou) @ scores,
        config.box_batch_size,
        boxes,
    )
    return scores ** (1 - config.consensus_weight) * neighbor_scores**config.consensus_weight


@dataclass(frozen=True, eq=False)
class _BoxScorer:
    """One model on one image. Every array of scores has shape (boxes, classes)."""

    feature_map: FeatureMap
    heads: RidgeHeads
    dense: DensePredictions
    config: InferenceConfig

    def score_all_boxes(self, proposals: Proposals) -> tuple[np.ndarray, np.ndarray]:
        """Return the refined boxes and then the proposals, with their scores."""
        feature_map, dense, config = self.feature_map, self.dense, self.config
        token_indices = dense.select_tokens(
            dense.scores.max(1), config, config.confident_token_score
        )
        initial_boxes = dense.boxes[token_indices]
        if config.seed_scales:
            seed_indices, seed_boxes = create_seeds(dense, config)
            token_indices = np.concatenate([token_indices, seed_indices])
            initial_boxes = np.vstack([initial_boxes, seed_boxes])
        refined_boxes, boxes, scores = map_rows(
            self._refine_and_score, config.box_batch_size, token_indices, initial_boxes
        )
        scores = apply_consensus(refined_boxes, scores, config)
        if len(proposals):
            proposal_boxes = feature_map.denormalize_boxes(proposals.boxes)
            dense_scores = dense.scores[token_indices]
            transferred_scores = self._transfer_scores(boxes, dense_scores, proposal_boxes)
            features = compute_region_features(feature_map, proposal_boxes)
            # A proposal outranks a refined box only if its objectness and both class heads are
            # high, so proposals do no harm on images unlike their network's training set.
            objectness = proposals.objectness[:, None]
            proposal_weight = config.proposal_gain * objectness**config.objectness_exponent
            proposal_scores = self._score_boxes(proposal_boxes, features, transferred_scores)
            scores = np.vstack([scores, proposal_weight * proposal_scores])
            boxes = np.vstack([boxes, proposal_boxes])
        return boxes, scores

    def _refine_and_score(
        self, token_indices: np.ndarray, initial_boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the tokens' boxes before and after the final step, and their scores.

        A score falls if the fine head predicts a low quality, or the coarse head a further offset.
        """
        feature_map, heads, config = self.feature_map, self.heads, self.config
        dense_scores = self.dense.scores[token_indices]
        boxes = refine_boxes(feature_map, heads, initial_boxes, config)
        features = compute_region_features(feature_map, boxes)
        final_boxes, quality = apply_final_deltas(feature_map, heads, boxes, features, config)
        coarse_deltas = apply_head(features, heads.coarse_box)[:, :4]
        residual_offset = np.abs(coarse_deltas).sum(1, keepdims=True)
        offset_decay = np.exp(-config.residual_offset_penalty * residual_offset)
        quality_factor = quality[:, None] * offset_decay / config.reference_quality
        scores = quality_factor * self._score_boxes(boxes, features, dense_scores)
        return boxes, final_boxes, scores

    def _transfer_scores(
        self, boxes: np.ndarray, dense_scores: np.ndarray, proposal_boxes: np.ndarray
    ) -> np.ndarray:
        """Give each proposal the highest dense scores of the boxes that overlap it."""
        ious = compute_iou(proposal_boxes, boxes)
        weights = (ious - self.config.transfer_iou_start) / self.config.transfer_iou_span
        return np.stack([(row[:, None] * dense_scores).max(0) for row in weights.clip(0, 1)])

    def _score_boxes(
        self, boxes: np.ndarray, features: Tensor, dense_scores: np.ndarray
    ) -> np.ndarray:
        """Return the weighted geometric mean of both class heads, times the dense agreement."""
        region_scores = apply_head(features, self.heads.region_class).clip(0)
        agreement = self.dense.compute_agreement(boxes)[:, None] ** self.config.agreement_exponent
        weight = self.config.dense_score_weight
        return dense_scores**weight * region_scores ** (1 - weight) * agreement
