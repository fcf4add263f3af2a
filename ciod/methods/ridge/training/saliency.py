"""Find the object-like boxes of an image, from its own tokens alone.

They are the hard negatives: heads that saw only random ones would accept any well-framed region.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from ciod.methods.ridge.crop.features import OUTWARD_SIGNS, decode_offsets
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.ops.arrays import find_largest, to_array
from ciod.ops.boxes import from_center_size, get_areas, get_sizes
from ciod.ops.nms import apply_nms


@dataclass(frozen=True)
class SaliencyConfig:
    """Defines the search. Lengths are in tokens."""

    # The search starts from random boxes. Each step jitters the best ones and selects again.
    initial_count: int = 3000
    log_size_range: tuple[float, float] = 0.8, 3.3
    aspect_jitter: float = 0.25
    object_size_jitter: float = 0.5
    step_count: int = 3
    copy_count: int = 16
    jitter: float = 0.15
    pre_nms_count: int = 500
    nms_iou: float = 0.4
    box_count: int = 32

    # A box is compared with a strip outside each side, of this thickness relative to the box.
    strip_ratio: float = 0.2
    # Offsets the higher contrast of an object's small parts.
    area_exponent: float = 0.1


CONFIG = SaliencyConfig()


def find_salient_boxes(
    feature_map: FeatureMap, random: RandomState, objects: np.ndarray | None = None
) -> np.ndarray:
    """Return the xyxy boxes, in tokens, that differ most from their surroundings on all sides.

    Given any boxes as `objects`, the search starts from about their sizes.
    """
    shape = feature_map.scale_count(CONFIG.initial_count), 2
    if objects is not None and len(objects):
        sizes = get_sizes(objects)[random.randint(len(objects), size=shape[0])]
        sizes = sizes * np.exp(random.normal(0, CONFIG.object_size_jitter, shape))
    else:
        log_sizes = random.uniform(*CONFIG.log_size_range, (shape[0], 1))
        sizes = np.exp(log_sizes + random.normal(0, CONFIG.aspect_jitter, shape))
    centers = random.uniform(size=shape) * feature_map.size
    boxes = _select_best_boxes(feature_map, from_center_size(centers, sizes))
    for _ in range(CONFIG.step_count):
        copies = boxes.repeat(CONFIG.copy_count, axis=0)
        copies = decode_offsets(copies, random.normal(0, CONFIG.jitter, copies.shape))
        boxes = _select_best_boxes(feature_map, np.vstack([boxes, copies]))
    return boxes


def _select_best_boxes(feature_map: FeatureMap, boxes: np.ndarray) -> np.ndarray:
    boxes = feature_map.clip_boxes(boxes)
    scores = _compute_contrasts(feature_map, boxes) * get_areas(boxes) ** CONFIG.area_exponent
    order = find_largest(scores, feature_map.scale_count(CONFIG.pre_nms_count))
    max_count = feature_map.scale_count(CONFIG.box_count)
    return boxes[apply_nms(boxes, order, iou_threshold=CONFIG.nms_iou, max_count=max_count)]


def _compute_contrasts(feature_map: FeatureMap, boxes: np.ndarray) -> np.ndarray:
    """Return the least squared distance from each box's mean to that of an adjacent strip."""
    thickness = np.maximum(CONFIG.strip_ratio * get_sizes(boxes), 1)
    strips = np.tile(boxes, (4, 1, 1))
    for side, sign in enumerate(OUTWARD_SIGNS):
        strips[side, :, side] += sign * thickness[:, side % 2]
        strips[side, :, (side + 2) % 4] = boxes[:, side]
    # Clipped, since the zeros outside the map would be a contrast.
    strips = feature_map.clip_boxes(strips.reshape(-1, 4))
    strip_means = feature_map.pool_projection(strips).unflatten(0, (4, -1))
    return to_array((strip_means - feature_map.pool_projection(boxes)).square().sum(2).amin(0))
