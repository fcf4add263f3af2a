"""Draw the tokens and boxes of one image that become training rows."""

import numpy as np
from numpy.random import RandomState

from ciod.methods.ridge.features.dense import iterate_heatmaps
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.training.config import SamplingConfig
from ciod.ops.boxes import decode_deltas, from_center_size


def sample_tokens(
    feature_map: FeatureMap, ground_truth: np.ndarray, random: RandomState, config: SamplingConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Draw token indices with replacement.

    Args:
        feature_map: The image's map.
        ground_truth: Shape (n, 4), xyxy in tokens.
        random: The image's random generator.
        config: Gives the counts.

    Returns:
        Indices drawn from the boxes' heatmaps, with equal mass a box, and indices drawn uniformly.
    """
    token_count, box_count = len(feature_map), len(ground_truth)
    count = min(
        config.tokens_per_box * box_count, feature_map.scale_count(config.max_object_tokens)
    )
    mass = np.zeros(token_count)
    for _, heatmaps in iterate_heatmaps(feature_map, ground_truth):
        mass += (heatmaps / heatmaps.sum(0)).sum(1, dtype=float)
    on_objects = (
        random.choice(token_count, count, p=mass / mass.sum()) if count else np.zeros(0, int)
    )
    uniform_count = feature_map.scale_count(config.background_token_count)
    return on_objects, random.randint(token_count, size=uniform_count)


def sample_boxes(
    feature_map: FeatureMap, ground_truth: np.ndarray, random: RandomState, config: SamplingConfig
) -> np.ndarray:
    """Return jittered copies of the ground truth, then random boxes, all as xyxy in tokens."""
    count = min(
        config.copies_per_box * len(ground_truth), feature_map.scale_count(config.max_copies)
    )
    originals = ground_truth[np.resize(random.permutation(len(ground_truth)), count)]
    # The fifth column scales both sides alike.
    noise = random.normal(size=(count, 5)) * random.uniform(*config.jitter_range, (count, 1))
    shifts = config.center_jitter_gain * noise[:, :2]
    log_scales = config.size_jitter_gain * noise[:, 2:4] + noise[:, 4:]
    copies = decode_deltas(originals, np.hstack([shifts, log_scales]))

    shape = config.random_box_count, 2
    log_sizes = random.uniform(*config.random_log_size_range, (config.random_box_count, 1))
    log_sizes = log_sizes + config.random_aspect_jitter * random.normal(size=shape)
    centers = random.uniform(size=shape) * feature_map.size
    return feature_map.clip_boxes(np.vstack([copies, from_center_size(centers, np.exp(log_sizes))]))
