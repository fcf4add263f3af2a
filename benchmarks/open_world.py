"""Detection by name and as unknown objects, with five of a data set's classes not learned.

python benchmarks/open_world.py VOC_DIRECTORY
"""

import sys

import numpy as np
from scipy.stats import mannwhitneyu
from training import detect_samples, train_predictor

from ciod.datasets import get_class_names, read_dataset
from ciod.engine.predictor import Predictor
from ciod.evaluation.coco import compute_metrics
from ciod.open_world import create_open_world
from ciod.ops.boxes import compute_iou
from ciod.reporting.tables import format_percent, format_table
from ciod.settings import MIN_SCORE
from ciod.store.cache import create_cached_sources
from ciod.store.sources import map_samples
from ciod.structures.detections import UNKNOWN, Detections
from ciod.structures.sample import Sample

UNSEEN_SPLITS = (
    ["pottedplant", "sheep", "sofa", "train", "tvmonitor"],
    ["aeroplane", "bottle", "car", "dog", "diningtable"],
)
FALSE_UNKNOWN_RATES = 0.05, 0.1, 0.2


def main(dataset_path: str) -> None:
    dataset = read_dataset(dataset_path)
    samples, columns = dataset.get_validation_samples(), []
    for unseen in UNSEEN_SPLITS:
        learned_classes = sorted(set(get_class_names(samples)) - set(unseen))
        predictor = train_predictor([(learned_classes, dataset.get_train_samples())])
        columns.append(
            evaluate_zero_shot(predictor, samples, unseen, use_detr=False)
            | evaluate_unknown(predictor, samples, unseen)
            | evaluate_analyzer(predictor, samples, unseen)
            | evaluate_zero_shot(predictor, samples, unseen, use_detr=True)
        )
    rows = [[key, *(column[key] for column in columns)] for key in columns[0]]
    print(format_table(["not learned", *map(" ".join, UNSEEN_SPLITS)], rows))


def evaluate_zero_shot(
    predictor: Predictor, samples: list[Sample], unseen: list[str], *, use_detr: bool
) -> dict[str, str]:
    def format_ap50(detections: list[Detections], classes: list[str]) -> str:
        return format_percent(compute_metrics(samples, detections, classes).get_mean("ap50"))

    detections = detect_samples(predictor, samples, use_detr=use_detr, unseen=unseen)
    if use_detr:
        return {"unseen AP50, with DETR": format_ap50(detections, unseen)}
    closed_world = detect_samples(predictor, samples)
    return {
        "unseen AP50": format_ap50(detections, unseen),
        "seen AP50": format_ap50(detections, predictor.classes),
        "seen AP50, nothing named": format_ap50(closed_world, predictor.classes),
    }


def evaluate_unknown(
    predictor: Predictor, samples: list[Sample], unseen: list[str]
) -> dict[str, str]:
    detections_by_image, results = detect_samples(predictor, samples, unknown=True), {}
    for min_score in (0, MIN_SCORE):
        is_recalled, box_counts = [], []
        for sample, all_detections in zip(samples, detections_by_image, strict=True):
            detections = all_detections.above(min_score)
            boxes = detections.boxes[detections.class_ids == detections.classes.index(UNKNOWN)]
            ground_truth = sample.boxes[get_class_mask(sample, unseen)]
            is_recalled.extend((compute_iou(ground_truth, boxes) >= 0.5).any(1))
            box_counts.append(len(boxes))
        results[f"unknown recall at score {min_score}"] = format_percent(np.mean(is_recalled))
        results[f"unknown boxes an image at score {min_score}"] = f"{np.mean(box_counts):.1f}"
    return results


def evaluate_analyzer(
    predictor: Predictor, samples: list[Sample], unseen: list[str]
) -> dict[str, str]:
    """Evaluate the Extreme Value Analyzer on the ground-truth boxes."""
    world = create_open_world(predictor.settings, predictor.classes, predictor.parameters, [], True)

    def compute_probabilities(sample: Sample, features: np.ndarray) -> list[np.ndarray]:
        feature_map = world.method.create_feature_map(features)
        boxes = feature_map.denormalize_boxes(sample.normalized_boxes)
        values = world.analyzer.compute_inlier_probability(feature_map.pool_embeddings(boxes))
        return [values[get_class_mask(sample, names)] for names in (predictor.classes, unseen)]

    sources = list(create_cached_sources(predictor.extractors).values())
    pairs = map_samples(compute_probabilities, samples, sources, "Tails")
    inliers, outliers = map(np.concatenate, zip(*pairs, strict=True))
    auroc = mannwhitneyu(inliers, outliers).statistic / (len(inliers) * len(outliers))
    return {"AUROC": format_percent(auroc)} | {
        f"false unknowns at {rate}": format_percent((inliers < rate).mean())
        for rate in FALSE_UNKNOWN_RATES
    }


def get_class_mask(sample: Sample, classes: list[str]) -> np.ndarray:
    """Return which of the sample's boxes are of these classes and not ignored."""
    return np.isin(sample.labels, classes) & ~sample.ignored


if __name__ == "__main__":
    main(sys.argv[1])
