"""Draw the boxes of one image whose crops become training rows."""

import numpy as np
from numpy.random import RandomState

from ciod.methods.ridge.crop.features import decode_offsets
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.training.config import CropSamplingConfig
from ciod.methods.ridge.training.saliency import find_salient_boxes
from ciod.ops.arrays import to_array
from ciod.ops.boxes import decode_deltas, from_center_size, get_sizes, scale_boxes
from ciod.structures.sample import Sample


def sample_crop_boxes(
    feature_map: FeatureMap,
    sample: Sample,
    crop_factor: int,
    random: RandomState,
    config: CropSamplingConfig,
) -> np.ndarray:
    """Return normalized xyxy boxes: jittered and displaced objects, background, and salient boxes.

    No fitted model selects them, so an image's rows stay independent of all other images.
    """
    all_boxes = feature_map.denormalize_boxes(sample.normalized_boxes)
    objects = all_boxes[~sample.ignored]
    if not len(objects):
        centers = random.uniform(size=(crop_factor, 2)) * feature_map.size
        sizes = np.exp(random.uniform(0.5, 3, (crop_factor, 1))).repeat(2, axis=1)
        return feature_map.normalize_boxes(feature_map.clip_boxes(from_center_size(centers, sizes)))

    total = crop_factor * len(objects) ** 0.5
    # Random rounding keeps the fractions where an image has few crops.
    fractions = config.displaced_fraction, config.background_fraction, config.salient_fraction
    displaced_count, background_count, salient_count = (
        int(total * fraction + random.uniform()) for fraction in fractions
    )

    def draw_objects(count: int) -> np.ndarray:
        return objects[np.resize(random.permutation(len(objects)), count)]

    count = max(1, round(total) - displaced_count - background_count)
    noise = _sample_jitter(count, random, config)
    jittered = decode_offsets(draw_objects(count), noise)
    deltas = random.normal(0, config.displacement, (displaced_count, 5))
    deltas[:, 2:4] += deltas[:, 4:]  # the fifth column scales both sides alike
    displaced = decode_deltas(draw_objects(displaced_count), deltas[:, :4])
    references = draw_objects(min(len(objects), config.max_reference_boxes))
    centers = _sample_background(feature_map, references, all_boxes, random, config)
    centers = centers[:background_count]
    sizes = get_sizes(draw_objects(len(centers))) * np.exp(random.normal(0, 0.25, centers.shape))
    salient = find_salient_boxes(feature_map, random, objects)[:salient_count]
    boxes = np.vstack([jittered, displaced, from_center_size(centers, sizes), salient])
    return feature_map.normalize_boxes(feature_map.clip_boxes(boxes))


def sample_salient_crop_boxes(
    feature_map: FeatureMap, count: int, random: RandomState, config: CropSamplingConfig
) -> np.ndarray:
    """Return normalized xyxy boxes for a background group: its salient boxes, with jitter."""
    boxes = np.resize(find_salient_boxes(feature_map, random), (count, 4))
    noise = _sample_jitter(count, random, config)
    return feature_map.normalize_boxes(feature_map.clip_boxes(decode_offsets(boxes, noise)))


def _sample_jitter(count: int, random: RandomState, config: CropSamplingConfig) -> np.ndarray:
    """Return side offsets of shape (count, 4). Each row draws its own noise level."""
    return random.normal(size=(count, 4)) * random.uniform(*config.jitter_range, (count, 1))


def _sample_background(
    feature_map: FeatureMap,
    references: np.ndarray,
    all_boxes: np.ndarray,
    random: RandomState,
    config: CropSamplingConfig,
) -> np.ndarray:
    """Return the centers of the tokens outside all boxes, those most like an object first."""
    is_free = np.ones((feature_map.height, feature_map.width), bool)
    for x0, y0, x1, y1 in scale_boxes(all_boxes, config.background_margin).clip(0).astype(int):
        is_free[y0 : y1 + 1, x0 : x1 + 1] = False
    indices = np.flatnonzero(is_free)
    cosines = feature_map.compute_cosines(feature_map.pool_tokens(scale_boxes(references, 0.5)))
    logits = config.background_sharpness * to_array(cosines.amax(0)).ravel()[indices]
    # Sorting by logits plus Gumbel noise samples from their softmax without replacement.
    order = np.argsort(-(logits + random.gumbel(size=len(indices))), kind="stable")
    return feature_map.get_token_centers(indices[order])
