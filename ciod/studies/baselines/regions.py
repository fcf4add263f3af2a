"""Regions for `izsd`. The ridge heads' class-agnostic boxes substitute for a trained RPN's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ciod.methods.ridge.inference.heads import RidgeHeads
from ciod.methods.ridge.method import RidgeMethod
from ciod.open_world.objectness import find_objects
from ciod.ops.boxes import compute_iou, scale_boxes
from ciod.ops.nms import apply_nms
from ciod.runtime.threads import limit_torch_threads
from ciod.structures.arrays import Arrays
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample
from ciod.studies.baselines.region_losses import BACKGROUND_LABEL

MAX_REGIONS = 48
REGION_NMS_IOU = 0.7
DETECTION_NMS_IOU = 0.3
FOREGROUND_IOU = 0.5
CONTEXT_SCALE = 1.5
IGNORED_LABEL = -1


class Regions(NamedTuple):
    """The regions of one image.

    Attributes:
        sample: The image, with the boxes of all classes.
        normalized_boxes: Shape (n, 4), xyxy in 0..1.
        features: Shape (n, 2 * channels), float16: the mean token, and its contrast to the context.
    """

    sample: Sample
    normalized_boxes: np.ndarray
    features: np.ndarray

    def assign_labels(self, classes: Sequence[str], labeled_classes: Sequence[str]) -> np.ndarray:
        """Return each region's label: that of its best object, or the background's.

        Args:
            classes: All classes, in learning order.
            labeled_classes: An object of any other class counts as background.
        """
        sample = self.sample.keep_classes(labeled_classes)
        ious = compute_iou(self.normalized_boxes, sample.normalized_boxes)
        overlaps = np.column_stack([np.full(len(ious), FOREGROUND_IOU), ious])
        labels = np.array([classes.index(name) + 1 for name in sample.labels], int)
        labels[sample.ignored] = IGNORED_LABEL
        return np.append(BACKGROUND_LABEL, labels)[overlaps.argmax(1)]

    def to_detections(
        self, class_ids: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]
    ) -> Detections:
        """Apply class-wise NMS. As in Faster R-CNN, the score is the class's probability."""
        boxes = self.normalized_boxes * (self.sample.size * 2)
        order = np.argsort(-probabilities, kind="stable")
        kept = apply_nms(
            boxes, order, iou_threshold=DETECTION_NMS_IOU, max_count=len(order), class_ids=class_ids
        )
        return Detections(boxes, class_ids, probabilities, classes)[kept]


@limit_torch_threads()
def extract_regions(
    method: RidgeMethod,
    heads: Arrays,
    ground_truth_classes: Sequence[str],
    sample: Sample,
    features: np.ndarray,
) -> Regions:
    """Pool the boxes with the highest objectness, and the objects of `ground_truth_classes`."""
    feature_map, config = method.create_feature_map(features), method.config.inference
    boxes, objectness, _ = find_objects(feature_map, RidgeHeads.from_arrays(heads), config)
    order = np.argsort(-objectness, kind="stable")
    kept = apply_nms(boxes, order, iou_threshold=REGION_NMS_IOU, max_count=MAX_REGIONS)
    boxes = np.vstack([boxes[kept], sample.keep_classes(ground_truth_classes).normalized_boxes])
    token_boxes = feature_map.denormalize_boxes(boxes)
    means = feature_map.pool_tokens(token_boxes)
    contrasts = means - feature_map.pool_tokens(scale_boxes(token_boxes, CONTEXT_SCALE))
    return Regions(sample, boxes, torch.cat([means, contrasts], dim=1).half().cpu().numpy())
