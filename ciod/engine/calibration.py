"""Choose each class's score threshold on labeled images."""

import logging
from collections.abc import Sequence

from ciod.datasets import count_boxes
from ciod.engine.predictor import Predictor
from ciod.errors import DatasetError
from ciod.evaluation.error_analysis import match_detections
from ciod.evaluation.thresholds import Objective, OperatingPoint, collect_outcomes
from ciod.settings import MIN_SCORE
from ciod.store.cache import create_cached_sources
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)


def find_operating_points(
    predictor: Predictor, samples: Sequence[Sample], objective: Objective
) -> dict[str, OperatingPoint]:
    """Return the point of each class that has a correct detection, and warn about the others.

    Raises:
        DatasetError: No class has one.
    """
    detections = predictor.predict_samples(samples, create_cached_sources(predictor.extractors))
    outcomes = collect_outcomes(
        match for pair in zip(samples, detections, strict=True) for match in match_detections(*pair)
    )
    box_counts = count_boxes(samples)
    points = {
        name: point
        for name in predictor.classes
        if (point := objective.select_point(outcomes[name], box_counts[name]))
    }
    if not points:
        raise DatasetError("No detection matches a box of these images, so no threshold is chosen.")
    if names := [name for name in predictor.classes if name not in points]:
        message = "No box, or no correct detection, so the threshold is the default of %s: %s"
        log.warning(message, MIN_SCORE, ", ".join(names))
    if names := [name for name, point in points.items() if not objective.is_met(point)]:
        message = "No threshold reaches the requested %s, so the nearest is used: %s"
        log.warning(message, "precision" if objective.precision else "recall", ", ".join(names))
    return points
