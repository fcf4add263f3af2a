"""Section 2.7.3's estimate of recall, from the features of the ground-truth boxes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ciod.backbones.pyramid import PyramidLevel
from ciod.methods.anchors.generator import MIN_ANCHOR_SCORE
from ciod.methods.anchors.grid import (
    SCALE_COUNT,
    compute_box_means,
    compute_integral_image,
    compute_scales,
)
from ciod.structures.arrays import Arrays


class GroundTruthFeatures(NamedTuple):
    """Each object's box on each level of the pyramid, rounded to whole cells.

    Attributes:
        features: Shape (objects, levels, channels), float16.
        scales: Shape (objects, levels), int8.
    """

    features: np.ndarray
    scales: np.ndarray

    @classmethod
    def from_image(cls, normalized_boxes: np.ndarray, levels: Sequence[PyramidLevel]) -> Self:
        """Pool one image's boxes, of shape (objects, 4)."""
        features, scales = [], []
        for level in levels:
            map_size = np.array(level.features.shape[1::-1])
            corners = level.denormalize_boxes(normalized_boxes).round().astype(int)
            starts = corners[:, :2].clip(0, map_size - 1)
            ends = corners[:, 2:].clip(starts + 1, map_size)
            integral = compute_integral_image(level.features.astype(float))
            features.append(compute_box_means(integral, np.hstack([starts, ends])))
            scales.append(compute_scales((ends - starts).prod(1)))
        return cls(np.stack(features, 1).astype(np.float16), np.stack(scales, 1))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read the stored form, ignoring unrelated arrays."""
        return cls(arrays["object features"], arrays["object scales"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        return {"object features": self.features, "object scales": self.scales}

    def compute_scores(self, classifiers: np.ndarray) -> np.ndarray:
        """Return shape (objects, scales): the highest score over the levels that have that scale.

        It is -inf where there is no such level, or the generator would discard the score.
        """
        scores = self.features.astype(np.float32) @ classifiers[:, 1:].T + classifiers[:, 0]
        is_counted = self.scales[..., None] == np.arange(SCALE_COUNT)
        return scores.max(1, where=is_counted & (scores >= MIN_ANCHOR_SCORE), initial=-np.inf)
