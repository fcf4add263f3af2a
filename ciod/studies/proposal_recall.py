"""The proposal sources that Tables 3.2 and 5.5 compare, and the recall of class-agnostic boxes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ciod.methods.anchors.thresholds import RECALL_IOU
from ciod.ops.boxes import compute_iou
from ciod.settings import Settings
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample
from ciod.studies.study import Study

SLOW_SOURCES = "selective_search", "edge_boxes"
# Sections 5.3.1 and 5.3.2. DETR substitutes for Grounding DINO. Other sources keep every box.
MIN_OBJECTNESS_BY_SOURCE = {"mask_rcnn": 0.2, "grounding_dino": 0.1, "detr": 0.1}


class MatchCounts(NamedTuple):
    """The objects and boxes of one image. They match at an IoU of at least `RECALL_IOU`."""

    objects: int
    matched_objects: int
    matched_boxes: int
    boxes: int


class RecallCells(NamedTuple):
    """Table cells: the recall as a fraction, and two formatted means per image."""

    recall: float
    matched_boxes: str
    boxes: str


def configure_source(
    study: Study, settings: Settings, source: str
) -> tuple[Settings, list[Sample]] | None:
    """Return the settings and validation samples for a source, or None if it has no weights."""
    params, min_objectness = study.params.sources, MIN_OBJECTNESS_BY_SOURCE.get(source, 0)
    settings = settings.apply_overrides({"proposals.min_objectness": min_objectness})
    if source in SLOW_SOURCES:
        overrides = {"proposals.source": source, "proposals.side": params.slow_side}
        return settings.apply_overrides(overrides), study.validation[: params.slow_images]
    if not (weights := params.weights.get(source)):
        return None
    path = None if weights == "default" else weights
    settings = settings.apply_overrides({"proposals.source": source, "proposals.weights": path})
    return settings, study.validation


def count_matches(sample: Sample, classes: Sequence[str], boxes: np.ndarray) -> MatchCounts:
    """Match normalized xyxy `boxes`, of shape (n, 4), to a sample's objects of `classes`."""
    sample = sample.keep_classes(classes)
    is_match = compute_iou(sample.normalized_boxes[~sample.ignored], boxes) >= RECALL_IOU
    matched_objects, matched_boxes = int(is_match.any(1).sum()), int(is_match.any(0).sum())
    return MatchCounts(len(is_match), matched_objects, matched_boxes, len(boxes))


def summarize_matches(counts_by_image: Iterable[MatchCounts]) -> RecallCells:
    """Average the counts of several images."""
    objects, matched_objects, matched_boxes, boxes = np.mean(list(counts_by_image), axis=0)
    return RecallCells(float(matched_objects / objects), f"{matched_boxes:.2f}", f"{boxes:.1f}")


def summarize_detections(
    samples: Sequence[Sample], classes: Sequence[str], detections_by_sample: Sequence[Detections]
) -> RecallCells:
    """Match the boxes of detections, whatever their predicted class, and average the counts."""
    return summarize_matches(
        count_matches(sample, classes, detections.boxes / (sample.size * 2))
        for sample, detections in zip(samples, detections_by_sample, strict=True)
    )
