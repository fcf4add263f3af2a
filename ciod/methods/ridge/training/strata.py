"""The strata: sets of rows that are summed separately. Their names are stored."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from ciod.methods.base import CLASS_PREFIX, CLASS_PREFIXES, CROP_SIDE_PREFIX, ExactRows
from ciod.methods.ridge.crop.config import CropConfig

type Rows = ExactRows
"""int8 inputs (n, width) and targets (n, targets), by stratum."""

BOX_TARGETS = "x", "y", "width", "height"
COUNT_TARGET = "count"

# The second stage's strata: one for each side head, and two folds of the class head's rows.
CROP_SIDES = tuple(CROP_SIDE_PREFIX + side for side in ("left", "top", "right", "bottom"))
CROP_FOLDS = "crop fold 0", "crop fold 1"


class Stratum(StrEnum):
    """The first stage's strata. A head is solved from several.

    In addition, `CLASS_PREFIX + name` holds the embeddings of a class's ground-truth boxes, and
    `CROP_CLASS_PREFIX + name` those of its crops.
    """

    OBJECT_TOKENS = "object tokens"
    OTHER_TOKENS = "other tokens"
    TIGHT_BOXES = "tight boxes"
    NEAR_BOXES = "near boxes"
    FAR_BOXES = "far boxes"


# These are only solved with a flip weight of 0.5, which cancels the products of odd and even
# features. Their stored sums omit those.
SYMMETRIC_STRATA = Stratum.NEAR_BOXES, Stratum.FAR_BOXES


def get_target_names(stratum: str, class_names: Sequence[str]) -> list[str]:
    """Return the names of a stratum's target columns."""
    if stratum.startswith(CLASS_PREFIXES):
        return [COUNT_TARGET]
    if stratum in CROP_SIDES:
        return [f"bin {index}" for index in range(CropConfig.bin_count)]
    class_targets = [CLASS_PREFIX + name for name in class_names]
    return class_targets if stratum in CROP_FOLDS else [*BOX_TARGETS, *class_targets]


def build_embedding_rows(
    embeddings: np.ndarray, one_hot: np.ndarray, class_names: Sequence[str], prefix: str
) -> Rows:
    """Split int8 `embeddings` into one stratum for each class that `one_hot` (n, classes) shows."""
    rows: Rows = {}
    for class_id in np.flatnonzero(one_hot.any(0)).tolist():
        x = embeddings[one_hot[:, class_id]]
        rows[prefix + class_names[class_id]] = x, np.ones((len(x), 1), np.int8)
    return rows
