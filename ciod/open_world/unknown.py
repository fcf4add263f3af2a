"""Objects of no class: those that no detection overlaps, and that are outliers of every class."""

from dataclasses import dataclass

import numpy as np

from ciod.methods.ridge.inference.rescoring import normalize_embeddings
from ciod.open_world.config import OpenWorldConfig
from ciod.ops.boxes import compute_iou
from ciod.ops.nms import apply_nms
from ciod.stats.pareto import ParetoTails
lazy from ciod.open_world.objectness import ObjectCandidates


@dataclass(frozen=True, eq=False)
class ExtremeValueAnalyzer:
    """Tests embeddings against the distribution of each learned class's examples.

    Attributes:
        class_means: Shape (classes, channels), the mean unit embedding of each class.
        tails: Each class's distribution of distances from its mean.
        false_unknown_rate: The inlier probability below which a box belongs to no class.
    """

    class_means: np.ndarray
    tails: ParetoTails
    false_unknown_rate: float

    def compute_inlier_probability(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the probability that an example of the likeliest class is at least as distant.

        Args:
            embeddings: Shape (n, channels), int8.

        Returns:
            Shape (n,). It is below `p` for at most about a fraction `p` of the learned classes'
            objects.
        """
        offsets = normalize_embeddings(embeddings)[:, None] - self.class_means
        return self.tails.compute_survival(np.linalg.norm(offsets, axis=2)).max(1)


def find_unknown(
    objects: ObjectCandidates,
    known_boxes: np.ndarray,
    analyzer: ExtremeValueAnalyzer,
    config: OpenWorldConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """Select the objects that have no class.

    Args:
        objects: The image's class-agnostic boxes.
        known_boxes: Shape (m, 4), xyxy in 0..1: the detections that have a class.
        analyzer: Rates each object as an inlier or an outlier.
        config: The constants of scoring and NMS.

    Returns:
        Boxes (n, 4), xyxy in 0..1, and their scores (n,), highest first.
    """
    boxes, iou_threshold = objects.normalized_boxes, config.unknown_nms_iou
    known_iou = compute_iou(boxes, known_boxes).max(1, initial=0)
    # A soft penalty, because a hard threshold would reject half of the unknown objects.
    inlier_penalty = np.interp(
        analyzer.compute_inlier_probability(objects.embeddings),
        (analyzer.false_unknown_rate, config.full_inlier_probability),
        (0, config.inlier_weight),
    )
    scores = objects.objectness * (1 - known_iou) * (1 - inlier_penalty)
    order = np.argsort(-scores, kind="stable")
    order = order[(known_iou[order] < iou_threshold) & (scores[order] > 0)]
    max_count = config.max_unknown_detections
    kept = apply_nms(boxes, order, iou_threshold=iou_threshold, max_count=max_count)
    return boxes[kept], scores[kept] ** config.unknown_calibration_exponent
