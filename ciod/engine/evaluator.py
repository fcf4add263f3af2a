"""Score a model on a labeled data set, and write its report."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from ciod.datasets import LabelFrame, get_class_names, load_dataset
from ciod.engine.predictor import Predictor, create_predictor
from ciod.engine.trainer import Trainer
from ciod.errors import CiodError
from ciod.evaluation.coco import Metrics, compute_metrics
from ciod.model.groups import describe_data_leakage
from ciod.model.state import Model
from ciod.reporting.html import check_report_path, write_report
from ciod.reporting.report_data import ReportData, StageTiming
from ciod.store.cache import create_cached_sources
from ciod.store.sources import ArraySource
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)


def evaluate_model(
    model: Model,
    predictor: Predictor,
    data: str | os.PathLike[str],
    split: str | None,
    report_path: Path | None,
    *,
    images: str | os.PathLike[str] | None = None,
    label_frame: LabelFrame | None = None,
) -> Metrics:
    """Compute the COCO metrics of a model.

    Args:
        model: Its groups give the report's learning steps.
        predictor: The model's predictor, with its extractors.
        data: The data set's directory or annotation file.
        split: The split to score. None selects the validation split.
        report_path: The HTML report to write, if any.
        images: The directory of the images, if they are apart from the labels.
        label_frame: Whether labels of EXIF-rotated images refer to the stored or upright pixels.

    Raises:
        CiodError: If the split has no box of the predictor's classes.
    """
    if report_path:
        check_report_path(report_path)
    start_time = time.perf_counter()
    query_classes = predictor.classes
    samples = load_scored_samples(
        model, query_classes, data, split, images=images, label_frame=label_frame
    )
    sources = create_cached_sources(predictor.extractors)
    reused_count = (
        sum(source.count_cached(samples) for source in sources.values()) if report_path else 0
    )
    loaded_time = time.perf_counter()
    detections = predictor.predict_samples(samples, sources)
    scores = compute_metrics(samples, detections, query_classes)
    if report_path:
        scored_time = time.perf_counter()
        step_scores = [*_score_earlier_steps(model, samples, sources), scores]
        computed_count = len(samples) * len(sources) - reused_count
        timings = [
            StageTiming("read the data set", loaded_time - start_time),
            StageTiming(
                "detect and score", scored_time - loaded_time, computed_count, reused_count
            ),
            StageTiming("replay the earlier steps", time.perf_counter() - scored_time),
        ]
        report = ReportData(
            str(data), model.groups, samples, detections, step_scores, timings, model.thresholds
        )
        write_report(report_path, report)
        log.info("Wrote %s.", report_path)
    return scores


def load_scored_samples(
    model: Model,
    query_classes: Sequence[str],
    data: str | os.PathLike[str],
    split: str | None,
    *,
    images: str | os.PathLike[str] | None,
    label_frame: LabelFrame | None,
) -> list[Sample]:
    """Read a split as `evaluate_model` does, and log its unscored classes and training images."""
    dataset = load_dataset(
        data, only_split=split or "validation", images=images, label_frame=label_frame
    )
    samples = dataset.get_validation_samples(split)
    labeled_classes = set(get_class_names(samples))
    if labeled_classes.isdisjoint(query_classes):
        raise CiodError(f"{data} has no box of the model's classes: {', '.join(query_classes)}.")
    if unscored := sorted(labeled_classes.symmetric_difference(query_classes)):
        log.info("Not scored, as either not learned or not labelled: %s", ", ".join(unscored))
    if leakage := describe_data_leakage(model.groups, samples):
        log.warning(leakage)
    return samples


def _score_earlier_steps(
    model: Model, samples: Sequence[Sample], sources: Mapping[str, ArraySource]
) -> list[Metrics]:
    """Score the model as it stood after each group but the last. An export cannot be refitted."""
    step_count = (
        0 if model.is_export else sum(not group.is_background for group in model.groups) - 1
    )
    predictors = (
        create_predictor(model.settings, *step)
        for step in islice(Trainer(model.settings).fit_step_models(model), step_count)
    )
    return [
        compute_metrics(samples, predictor.predict_samples(samples, sources), predictor.classes)
        for predictor in predictors
    ]
