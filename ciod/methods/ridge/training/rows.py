"""The first stage's rows of one image. They depend on that image and its labels alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from torch import Tensor

from ciod.methods.base import CLASS_PREFIX
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.dense import compute_dense_features, encode_boxes, iterate_heatmaps
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.region import compute_region_features
from ciod.methods.ridge.training.config import SamplingConfig, WarpConfig
from ciod.methods.ridge.training.saliency import find_salient_boxes
from ciod.methods.ridge.training.sampling import sample_boxes, sample_tokens
from ciod.methods.ridge.training.strata import Rows, Stratum, build_embedding_rows
from ciod.methods.ridge.training.targets import encode_one_hot, find_ignored, quantize_targets
from ciod.methods.ridge.training.warping import warp_feature_map
from ciod.ops.arrays import to_array
from ciod.ops.boxes import compute_iou, encode_deltas, flip_boxes
from ciod.structures.plan import View
from ciod.structures.sample import Sample


class _GroundTruth(NamedTuple):
    boxes: np.ndarray  # (n, 4) xyxy in tokens
    one_hot: np.ndarray  # (n, classes) bool
    ignored_boxes: np.ndarray  # crowd and difficult boxes: neither positives nor background


def build_image_rows(
    feature_map: FeatureMap,
    sample: Sample,
    class_names: Sequence[str],
    config: SamplingConfig,
    view: View | None = None,
) -> Rows:
    """Return the rows of every stratum, for one view of an image.

    Args:
        feature_map: The view's features.
        sample: The annotations, with no label outside `class_names`.
        class_names: The group's classes, sorted.
        config: Gives the counts and thresholds.
        view: None is view 0. Only that adds embeddings, so a class's count is that of its boxes.
    """
    boxes, view_number = sample.normalized_boxes, view.number if view else 0
    boxes = flip_boxes(boxes) if view and view.is_flipped else boxes
    ground_truth = _create_ground_truth(feature_map, boxes, sample, class_names)
    # RandomState's stream is frozen, so a NumPy upgrade draws the same samples.
    seed = int(sample.annotation_digest[:8], 16)
    random = RandomState([seed, view_number] if view_number else seed)

    # A background group has no labels, and samples around the boxes that may be objects.
    salient_boxes = find_salient_boxes(feature_map, random, ground_truth.boxes)
    anchors = ground_truth.boxes if class_names else salient_boxes
    rows = _build_token_rows(feature_map, ground_truth, anchors, random, config)
    sampled_boxes = sample_boxes(feature_map, anchors, random, config)
    if config.add_salient_boxes:
        sampled_boxes = np.vstack([sampled_boxes, salient_boxes])
    rows |= _build_box_rows(feature_map, ground_truth, sampled_boxes, config)
    if view_number == 0:
        embeddings = feature_map.pool_embeddings(ground_truth.boxes)
        rows |= build_embedding_rows(embeddings, ground_truth.one_hot, class_names, CLASS_PREFIX)
    return rows


def iterate_warped_rows(
    feature_map: FeatureMap,
    sample: Sample,
    class_names: Sequence[str],
    count: int,
    config: SamplingConfig,
    warp_config: WarpConfig,
) -> Iterator[Rows]:
    """Yield the token and box rows of `count` warped copies of view 0's `feature_map`."""
    random = RandomState(int(sample.annotation_digest[16:24], 16))
    config = config.scale_counts(warp_config.row_fraction)
    for _ in range(count):
        warped, boxes = warp_feature_map(feature_map, sample.normalized_boxes, random, warp_config)
        ground_truth = _create_ground_truth(warped, boxes, sample, class_names)
        rows = _build_token_rows(warped, ground_truth, ground_truth.boxes, random, config)
        sampled_boxes = sample_boxes(warped, ground_truth.boxes, random, config)
        yield rows | _build_box_rows(warped, ground_truth, sampled_boxes, config)


def concatenate_rows(parts: Iterable[Rows]) -> Rows:
    """Join the rows of each stratum, in order."""
    pairs_by_stratum = defaultdict(list)
    for rows in parts:
        for stratum, pair in rows.items():
            pairs_by_stratum[stratum].append(pair)
    return {
        stratum: (np.vstack([x for x, _ in pairs]), np.vstack([y for _, y in pairs]))
        for stratum, pairs in pairs_by_stratum.items()
    }


def _create_ground_truth(
    feature_map: FeatureMap, boxes: np.ndarray, sample: Sample, class_names: Sequence[str]
) -> _GroundTruth:
    """Take the sample's boxes as they lie on `feature_map`, normalized."""
    boxes, one_hot = feature_map.denormalize_boxes(boxes), encode_one_hot(sample, class_names)
    return _GroundTruth(boxes[~sample.ignored], one_hot, boxes[sample.ignored])


def _build_token_rows(
    feature_map: FeatureMap,
    ground_truth: _GroundTruth,
    anchors: np.ndarray,
    random: RandomState,
    config: SamplingConfig,
) -> Rows:
    object_indices, uniform_indices = sample_tokens(feature_map, anchors, random, config)
    indices = np.concatenate([object_indices, uniform_indices])
    centers = feature_map.get_token_centers(indices)
    y = np.zeros((len(indices), 4 + ground_truth.one_hot.shape[1]))
    if len(ground_truth.boxes):
        chunks = iterate_heatmaps(feature_map, ground_truth.boxes)
        heatmaps = np.hstack([chunk[indices] for _, chunk in chunks])
        matched_index = heatmaps.argmax(1)
        y[:, :4] = encode_boxes(centers, ground_truth.boxes[matched_index])
        y[:, 4:] = heatmaps.max(1, keepdims=True) * ground_truth.one_hot[matched_index]
    is_object = (np.arange(len(indices)) < len(object_indices)) & (len(ground_truth.boxes) > 0)
    is_ignored = find_ignored(np.hstack([centers - 0.5, centers + 0.5]), ground_truth.ignored_boxes)
    masks = {Stratum.OBJECT_TOKENS: is_object, Stratum.OTHER_TOKENS: ~is_object & ~is_ignored}
    x = compute_dense_features(feature_map, indices)
    return _split_rows(x, y, masks, feature_map.config)


def _build_box_rows(
    feature_map: FeatureMap,
    ground_truth: _GroundTruth,
    boxes: np.ndarray,
    config: SamplingConfig,
) -> Rows:
    ious = compute_iou(boxes, ground_truth.boxes)
    max_iou = ious.max(1, initial=0)
    y = np.zeros((len(boxes), 4 + ground_truth.one_hot.shape[1]))
    if len(ground_truth.boxes):
        matched_index = ious.argmax(1)
        quality = ((max_iou - config.target_iou_start) / config.target_iou_span).clip(0, 1)
        y[:, :4] = encode_deltas(boxes, ground_truth.boxes[matched_index])
        y[:, 4:] = quality[:, None] * ground_truth.one_hot[matched_index]
    is_ignored = find_ignored(boxes, ground_truth.ignored_boxes)
    masks = {
        Stratum.FAR_BOXES: (max_iou <= config.near_iou) & ~is_ignored,
        Stratum.NEAR_BOXES: (max_iou > config.near_iou) & (max_iou <= config.tight_iou),
        Stratum.TIGHT_BOXES: max_iou > config.tight_iou,
    }
    x = compute_region_features(feature_map, boxes)
    return _split_rows(x, y, masks, feature_map.config)


def _split_rows(
    x: Tensor, y: np.ndarray, masks: Mapping[Stratum, np.ndarray], config: FeatureConfig
) -> Rows:
    inputs, targets = to_array(x), quantize_targets(y, config)
    return {stratum: (inputs[mask], targets[mask]) for stratum, mask in masks.items()}
