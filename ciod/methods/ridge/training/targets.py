"""How both stages turn a sample's labels into the targets of their rows."""

from collections.abc import Sequence

import numpy as np
import torch

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.ops.boxes import compute_intersections, get_areas
from ciod.stats.int8 import quantize_int8
from ciod.structures.sample import Sample


def encode_one_hot(sample: Sample, class_names: Sequence[str]) -> np.ndarray:
    """Return the class of each box that is not ignored: shape (n, classes), bool."""
    return np.array(sample.labels, str)[~sample.ignored, None] == np.array(class_names)


def find_ignored(boxes: np.ndarray, ignored_boxes: np.ndarray) -> np.ndarray:
    """Return whether more than half of each xyxy box lies inside one ignored box."""
    intersections = compute_intersections(boxes, ignored_boxes)
    return intersections.max(1, initial=0) > get_areas(boxes) / 2


def quantize_targets(y: np.ndarray, config: FeatureConfig) -> np.ndarray:
    """Return targets of shape (n, targets) as int8."""
    return quantize_int8(torch.from_numpy(y), config.target_scale).numpy()
