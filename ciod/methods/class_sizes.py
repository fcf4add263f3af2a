"""The input sizes at which each class is detected. They are stored among a model's heads."""

from collections.abc import Mapping, Sequence, Set

import numpy as np

from ciod.settings import BackboneSettings, SideRange
from ciod.structures.arrays import Arrays
from ciod.structures.plan import View

# Shape (sizes, 2), sorted, and shape (sizes, classes), bool.
SIDE_RANGES = "side ranges"
CLASS_MASKS = "side range classes"


def encode_class_sizes(
    classes_by_size: Mapping[SideRange, Set[str]],
    class_names: Sequence[str],
    backbone: BackboneSettings,
) -> dict[str, np.ndarray]:
    """Return the stored form. It is empty if the only size is that of `backbone`, as in format 1.

    Args:
        classes_by_size: The classes of the groups that have each input size.
        class_names: The model's classes, sorted.
        backbone: The model's settings.
    """
    side_ranges = sorted(classes_by_size)
    if side_ranges == [backbone.side_range]:
        return {}
    masks = [[name in classes_by_size[size] for name in class_names] for size in side_ranges]
    return {SIDE_RANGES: np.array(side_ranges, np.int32), CLASS_MASKS: np.array(masks)}


def decode_class_sizes(heads: Arrays, backbone: BackboneSettings) -> dict[str, np.ndarray]:
    """Return the classes to detect in each feature map, by array name, smallest size first.

    Returns:
        Boolean masks that broadcast to shape (classes,).
    """
    side_ranges = heads.get(SIDE_RANGES, np.array([backbone.side_range]))
    masks = heads.get(CLASS_MASKS, np.ones((1, 1), bool))
    return {
        View(tuple(side_range)).get_array_name(backbone): mask
        for side_range, mask in zip(side_ranges.tolist(), masks, strict=True)
    }
