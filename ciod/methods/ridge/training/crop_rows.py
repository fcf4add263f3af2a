"""The second stage's rows of one image. Boxes are normalized xyxy."""

from collections.abc import Sequence

import numpy as np
from numpy.random import RandomState

from ciod.methods.base import CROP_CLASS_PREFIX
from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.crop.cutting import CropCutter
from ciod.methods.ridge.crop.encoder import CropEncoder, CropSummaries
from ciod.methods.ridge.crop.features import (
    compute_class_features,
    compute_crop_embeddings,
    compute_side_features,
    encode_offsets,
)
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.training.config import CropSamplingConfig
from ciod.methods.ridge.training.crop_sampling import sample_crop_boxes, sample_salient_crop_boxes
from ciod.methods.ridge.training.strata import (
    CROP_FOLDS,
    CROP_SIDES,
    Rows,
    build_embedding_rows,
)
from ciod.methods.ridge.training.targets import encode_one_hot, find_ignored, quantize_targets
from ciod.ops.arrays import to_array
from ciod.ops.boxes import compute_iou
from ciod.structures.sample import Sample


def build_crop_rows(
    sample: Sample,
    class_names: Sequence[str],
    feature_map: FeatureMap,
    cutter: CropCutter,
    encoder: CropEncoder,
    crop_factor: int,
    config: CropSamplingConfig,
) -> Rows:
    """Sample crops from a sample's labels, and return the rows of every crop stratum.

    Args:
        sample: With no label outside `class_names`.
        class_names: The group's classes, sorted.
        feature_map: Of the image itself, at the group's input size.
        cutter: Holds the image's pixels.
        encoder: Summarizes the crops.
        crop_factor: From the group's plan.
        config: Gives the noise and the targets.
    """
    random = RandomState(int(sample.annotation_digest[8:16], 16))
    ground_truth = sample.normalized_boxes[~sample.ignored]
    one_hot = encode_one_hot(sample, class_names)
    if class_names:
        boxes = sample_crop_boxes(feature_map, sample, crop_factor, random, config)
    else:
        boxes = sample_salient_crop_boxes(feature_map, crop_factor, random, config)
    # A zero column lets an image without objects take the same path.
    ious = np.column_stack([compute_iou(boxes, ground_truth), np.zeros(len(boxes))])
    is_ignored = find_ignored(boxes, sample.normalized_boxes[sample.ignored])
    is_kept = ~is_ignored | (ious.max(1) > config.min_side_iou)
    if not is_kept.any():
        return {}
    boxes, max_iou, matched_index = boxes[is_kept], ious[is_kept].max(1), ious[is_kept].argmax(1)
    matched_one_hot = np.vstack([one_hot, np.zeros(len(class_names), bool)])[matched_index]
    summaries, feature_config = encoder.summarize_crops(cutter, boxes), feature_map.config

    y = np.interp(max_iou, config.target_iou_range, (0, 1))[:, None] * matched_one_hot
    x = compute_class_features(summaries, feature_map, boxes, encoder.config)
    # An image's crops are alike, so all of them go to one fold.
    fold = CROP_FOLDS[int(sample.digest[-1], 16) % len(CROP_FOLDS)]
    rows: Rows = {fold: (to_array(x), quantize_targets(y, feature_config))}

    is_tight = matched_one_hot & (max_iou > config.min_embedding_iou)[:, None]
    embeddings = compute_crop_embeddings(summaries, feature_config)
    rows |= build_embedding_rows(embeddings, is_tight, class_names, CROP_CLASS_PREFIX)
    if (is_near := max_iou > config.min_side_iou).any():
        offsets = encode_offsets(boxes[is_near], ground_truth[matched_index[is_near]])
        near_summaries = CropSummaries(*(array[is_near] for array in summaries))
        for side, stratum in enumerate(CROP_SIDES):
            shifts = random.normal(0, config.shift_deviation, (len(offsets), config.shift_count))
            x = compute_side_features(
                near_summaries, side, shifts, encoder.config, feature_config, feature_map.device
            )
            y = _compute_bin_targets(offsets[:, [side]] - shifts, encoder.config)
            rows[stratum] = to_array(x), quantize_targets(y, feature_config)
    return rows


def _compute_bin_targets(offsets: np.ndarray, config: CropConfig) -> np.ndarray:
    distances = (offsets.reshape(-1, 1) - config.bin_offsets) / config.bin_deviation
    return np.exp(-0.5 * distances**2)
