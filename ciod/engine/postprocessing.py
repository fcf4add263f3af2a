"""From a predictor's detections to those that a user receives."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from ciod.datasets.classes import select_model_class
from ciod.errors import CiodError, suggest_name
from ciod.model.state import Model
from ciod.ops.nms import apply_nms
from ciod.runtime.arguments import check_type
from ciod.settings import MAX_DETECTIONS, MIN_SCORE
from ciod.structures.detections import Detections

AGNOSTIC_NMS_IOU = 0.5


class Postprocessor:
    """Selects detections by class, score and overlap, and gives them the model's class ids.

    Attributes:
        class_names: The selected learned classes.
    """

    def __init__(
        self,
        model: Model,
        min_score: float | None,
        max_detections: int,
        classes: Collection[str] | None,
        agnostic_nms: bool,
    ) -> None:
        """Take the arguments of `Detector.detect`, and raise `CiodError` if one is invalid."""
        model.require_fitted()
        thresholds = get_thresholds(model, min_score)
        _check_max_detections(max_detections)
        self.class_names = _select_classes(classes, model.classes)
        self._model, self._max_detections, self._agnostic_nms = model, max_detections, agnostic_nms
        self._default_threshold = MIN_SCORE if min_score is None else min_score
        self._thresholds = thresholds | dict.fromkeys(
            set(model.classes).difference(self.class_names), np.inf
        )

    def apply(self, detections: Detections) -> Detections:
        """Process one image's detections, whose `classes` start with the sorted learned ones."""
        thresholds = [
            self._thresholds.get(label, self._default_threshold) for label in detections.labels
        ]
        kept = np.flatnonzero(detections.scores >= np.array(thresholds, detections.scores.dtype))
        if self._agnostic_nms:
            kept = apply_nms(
                detections.boxes, kept, iou_threshold=AGNOSTIC_NMS_IOU, max_count=len(kept)
            )
        return assign_class_ids(detections[kept[: self._max_detections]], self._model)


def assign_class_ids(detections: Detections, model: Model) -> Detections:
    """Replace a predictor's indices into the sorted classes with the ids of the class table."""
    table = model.class_table
    classes = [*table.names, *detections.classes[len(table.ids) :]]
    id_by_name = {name: class_id for class_id, name in enumerate(classes)}
    class_ids = np.array([id_by_name[label] for label in detections.labels], int)
    return Detections(detections.boxes, class_ids, detections.scores, classes)


def get_thresholds(model: Model, min_score: float | None) -> dict[str, float]:
    """Return each learned class's threshold: `min_score`, or its calibrated or default one."""
    check_type("min_score", min_score, Real | None, "a number")
    if min_score is not None and not 0 <= min_score <= 1:
        raise CiodError(f"min_score must be between 0 and 1, not {min_score}.")
    if min_score is None:
        return dict.fromkeys(model.classes, MIN_SCORE) | model.thresholds
    return dict.fromkeys(model.classes, min_score)


def _check_max_detections(max_detections: int) -> None:
    check_type("max_detections", max_detections, Integral, "an integer")
    if not 1 <= max_detections <= MAX_DETECTIONS:
        raise CiodError(
            f"max_detections must be between 1 and {MAX_DETECTIONS}, not {max_detections}."
        )


def _select_classes(requested: Collection[str] | None, learned: list[str]) -> list[str]:
    check_type("classes", requested, Collection | None, "a list of names")
    if requested is None:
        return learned
    names = [requested] if isinstance(requested, str) else map(str, requested)
    if selected := {select_model_class(name, learned) for name in names if name.strip()}:
        return sorted(selected)
    raise CiodError(f"The list of classes is empty. {suggest_name('', learned)}")
