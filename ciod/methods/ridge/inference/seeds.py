"""Boxes of other sizes at the peaks of the dense scores. Boxes are xyxy in tokens.

The dense head predicts the sizes that it learned. The region heads depend less on them, and
converge on a much smaller or larger object from a box of about its size.
"""

import numpy as np

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.dense import DensePredictions
from ciod.ops.arrays import create_range, find_largest
from ciod.ops.boxes import from_center_size, get_sizes


def create_seeds(dense: DensePredictions, config: InferenceConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return a token index and a box for each of the best peaks and each of `seed_scales`."""
    feature_map = dense.feature_map
    count = feature_map.scale_count(round(config.peak_fraction * config.dense_post_nms_count))
    peaks = _find_peaks(feature_map, dense.scores.max(1), count)
    centers, sizes = feature_map.get_token_centers(peaks), get_sizes(dense.boxes[peaks])
    boxes = [
        from_center_size(centers, (scale * sizes).clip(config.min_seed_side))
        for scale in config.seed_scales
    ]
    return np.concatenate([peaks] * len(boxes)), feature_map.clip_boxes(np.vstack(boxes))


def _find_peaks(feature_map: FeatureMap, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` best tokens, preferring those that no adjacent token exceeds."""
    indices, width = create_range(feature_map.token_count)[:, None], feature_map.width
    rows = (indices // width + np.repeat([-1, 0, 1], 3)).clip(0, feature_map.height - 1)
    columns = (indices % width + np.tile([-1, 0, 1], 3)).clip(0, width - 1)
    return find_largest(scores * (scores >= scores[rows * width + columns].max(1)), count)
