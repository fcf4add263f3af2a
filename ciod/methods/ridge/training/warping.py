"""Resample a feature map, to show its objects at other sizes without running the backbone.

The box heads would otherwise learn a few examples' sizes from their appearance.
"""

import numpy as np
from numpy.random import RandomState
from torch.nn import functional

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.training.config import WarpConfig
from ciod.ops.arrays import to_array
from ciod.ops.boxes import flip_boxes


def warp_feature_map(
    feature_map: FeatureMap, boxes: np.ndarray, random: RandomState, config: WarpConfig
) -> tuple[FeatureMap, np.ndarray]:
    """Randomly rescale, flip and transpose a map, and its normalized xyxy `boxes` with it."""
    scale = np.exp(random.uniform(*np.log(config.scale_range)))
    stretch = config.max_aspect ** (random.uniform(-0.5, 0.5) * np.array([1, -1]))
    shape = feature_map.height, feature_map.width
    size = np.rint(scale * stretch * shape).clip(config.min_side).astype(int).tolist()
    # Without antialiasing, a reduced map keeps tokens that the backbone could have produced.
    planes = feature_map.tokens.unflatten(0, shape).permute(2, 0, 1)[None]
    tokens = functional.interpolate(planes, size, mode="bilinear")[0].permute(1, 2, 0)
    if random.uniform() < 0.5:
        tokens, boxes = tokens.flip(1), flip_boxes(boxes)
    if random.uniform() < config.transpose_probability:
        tokens, boxes = tokens.transpose(0, 1), boxes[:, [1, 0, 3, 2]]
    return FeatureMap(to_array(tokens.contiguous()), feature_map.config, feature_map.device), boxes
