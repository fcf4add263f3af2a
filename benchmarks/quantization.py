"""The stored size of features and the AP of the first stage, with and without rounding.

python benchmarks/quantization.py DATA IMAGE_COUNT [FOLD_COUNT]

Each fold of IMAGE_COUNT training images is detected by a model of the other folds.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from training import NO_PROPOSALS, detect_samples, train_predictor

from ciod.datasets import get_class_names, read_dataset
from ciod.evaluation.coco import compute_metrics
from ciod.network_registry import BACKBONES
from ciod.reporting.tables import format_table
from ciod.runtime.filesystem import get_directory_size
from ciod.store.cache import create_cached_sources
from ciod.store.pack import write_pack

SETTINGS = NO_PROPOSALS.apply_overrides({"crops.enabled": False, "learning.max_views": 1})
TOKENS_AT_640_BY_480 = 46 * 34


def measure_megabytes(source, samples, step: float | None) -> list[float]:
    """Return the size of each sample's pack, scaled to the tokens of a 640x480 image."""
    sizes = []
    for load in source.create_loaders([[sample] for sample in samples]):
        (array,) = load()
        with tempfile.TemporaryDirectory() as directory:
            size = get_directory_size(write_pack(Path(directory), "", {"": array}, step))
        sizes.append(size / 1e6 * TOKENS_AT_640_BY_480 / (array.shape[0] * array.shape[1]))
    return sizes


def main(dataset_path: str, image_count: str, fold_count: str = "2") -> None:
    samples = read_dataset(dataset_path).get_train_samples()
    samples = sorted(samples, key=lambda sample: sample.digest)[: int(image_count)]
    folds = [samples[index :: int(fold_count)] for index in range(int(fold_count))]
    spec, rows = BACKBONES["dinov2"], []
    for step in (None, spec.quantization_step):  # in this order, the network runs once an image
        BACKBONES["dinov2"] = replace(spec, quantization_step=step)
        metrics = []
        for fold in folds:
            train = [sample for other in folds if other is not fold for sample in other]
            predictor = train_predictor([(get_class_names(train), train)], SETTINGS)
            metrics.append(
                compute_metrics(fold, detect_samples(predictor, fold), predictor.classes)
            )
        (source,) = create_cached_sources(predictor.extractors).values()
        sizes = measure_megabytes(source, samples, step)
        scores = [[100 * fold.get_mean(name) for fold in metrics] for name in ("ap50", "ap")]
        values = [np.mean(sizes), max(sizes), *np.mean(scores, axis=1)]
        fold_scores = " ".join(f"{score:.2f}" for score in scores[1])
        rows.append([step or "none", *(f"{value:.2f}" for value in values), fold_scores])
    print(format_table(["step", "mean MB", "max MB", "AP50", "AP", "AP by fold"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
