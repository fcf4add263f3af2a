"""Write detections as a data set, for a labelling tool to correct."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ciod.datasets import check_output, write_dataset
from ciod.datasets.memory import load_unlabelled_samples
from ciod.engine.image_selection import check_selection, select_images
from ciod.engine.postprocessing import Postprocessor
from ciod.engine.predictor import Predictor
from ciod.errors import DatasetError
from ciod.model.groups import count_training_images
from ciod.model.state import Model
from ciod.runtime.arguments import PathLike
from ciod.store.cache import create_cached_sources
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

SPLIT = "train"  # the one that `learn` reads by default


def write_prelabels(
    model: Model,
    predictor: Predictor,
    postprocessor: Postprocessor,
    input_paths: Sequence[Path],
    output_directory: PathLike,
    format: str,
    selection_count: int | None,
) -> dict[str, Any]:
    """Run `Detector.prelabel`. The paths and the images are checked before any detection."""
    if selection_count is not None:
        check_selection(model, selection_count)
    directory = check_output(output_directory, format)
    for path in input_paths:
        if directory.is_relative_to(path.resolve()):
            raise DatasetError(
                f"{directory} is inside the input {path}, where its boxes could be read as labels. "
                "Give another output directory."
            )
    samples = load_unlabelled_samples(input_paths)
    if selection_count is not None:
        samples = select_images(model, samples, selection_count, postprocessor.class_names)
    if learned_count := count_training_images(model.groups, samples):
        log.warning(
            "The model has learned %d of these images. Leave them out of the corrected data set, "
            "or their boxes would count twice.",
            learned_count,
        )
    # Through the cache, since `learn` needs the same features once the boxes are corrected.
    results = predictor.predict_samples(samples, create_cached_sources(predictor.extractors))
    scores = {
        _add_boxes(sample, detections): detections.scores
        for sample, detections in zip(samples, map(postprocessor.apply, results), strict=True)
    }
    class_names = postprocessor.class_names
    write_dataset({SPLIT: list(scores)}, directory, format, scores=scores, class_names=class_names)
    box_counts = Counter(label for sample in scores for label in sample.labels)
    return {"images": len(samples), "boxes": {name: box_counts[name] for name in class_names}}


def _add_boxes(sample: Sample, detections: Detections) -> Sample:
    flags, labels = np.zeros(len(detections), bool), tuple(detections.labels)
    return replace(sample, boxes=detections.boxes, labels=labels, crowd=flags, difficult=flags)
