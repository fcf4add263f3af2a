"""CPU time of changing a few images of a group: in the `raves` stage, and with `learn --update`.

python benchmarks/updating.py DATA_SET IMAGES [KEY=VALUE...]

The group's first IMAGES images have their features in the cache, as after the `features` stage.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from transformers import Dinov2Model

from ciod import Detector
from ciod.backbones.backbone import Backbone
from ciod.cli.options import parse_overrides
from ciod.datasets import read_dataset
from ciod.datasets.classes import get_class_names
from ciod.engine.checkpoint import Checkpoint
from ciod.engine.extractors import create_training_extractors
from ciod.engine.trainer import Trainer
from ciod.model.state import Model
from ciod.model.storage import write_model
from ciod.reporting.tables import format_table
from ciod.settings import Settings
from ciod.store.cache import create_cached_sources
from ciod.store.sources import extract_array, map_samples
from ciod.structures.sample import Sample

NEW_IMAGE_COUNT = 5


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_stock_pass() -> float:
    model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    with torch.inference_mode():
        run_model = partial(model, torch.ones(1, 3, 392, 518))
        return min(measure_cpu_seconds(run_model) for _ in range(3))


def move_boxes(sample: Sample) -> Sample:
    return replace(sample, boxes=sample.boxes * 0.98)


def main(dataset_path: Path, image_count: int, assignments: list[str], directory: Path) -> None:
    overrides = {"proposals.source": "none"} | parse_overrides(assignments)
    settings = Settings().apply_overrides(overrides)
    trainer, backbone = Trainer(settings), Backbone(settings.backbone)
    *samples, new_sample = read_dataset(dataset_path).get_train_samples()[
        : image_count + NEW_IMAGE_COUNT + 1
    ]
    class_names = get_class_names(samples[:image_count])
    plan = trainer.plan_group("", samples, class_names, backbone)[0].plan
    sources = create_cached_sources(create_training_extractors(settings, backbone, plan))
    list(map_samples(lambda *_: None, samples, list(sources.values()), "Features"))
    checkpoint, models = Checkpoint(directory / "checkpoint", "key"), []

    def learn_group(chosen: Sequence[Sample]) -> None:
        group, selected = trainer.plan_group("group", chosen, class_names, backbone)
        statistics = trainer.learn_group(group.with_plan(plan), selected, sources, checkpoint)
        groups = [group.with_plan(plan)]
        models[:] = [Model(settings, backbone.weights_digest, groups, {group.id: statistics})]

    runs = {
        f"raves: {image_count} images": samples[:image_count],
        f"raves: {NEW_IMAGE_COUNT} more": samples,
        "raves: a corrected image": [move_boxes(samples[0]), *samples[1:]],
    }
    seconds = {name: measure_cpu_seconds(partial(learn_group, run)) for name, run in runs.items()}
    write_model(models.pop(), directory / "model")
    detector = Detector.load(directory / "model")

    def update_group(sample: Sample) -> None:
        labels = {"boxes": [sample.boxes], "labels": [sample.labels]}
        detector.learn(images=[sample.path], update=True, **labels)

    seconds["update: a corrected image, cached"] = measure_cpu_seconds(
        partial(update_group, samples[0])
    )
    os.environ["CIOD_CACHE_GB"], os.environ["CIOD_CACHE"] = "0", str(directory / "cache")
    extract_array(backbone, new_sample)  # loads the network
    seconds["update: a new image"] = measure_cpu_seconds(partial(update_group, new_sample))
    seconds["the refit after an update"] = measure_cpu_seconds(detector._fit_if_stale)
    seconds["a stock DINOv2-S pass"] = measure_stock_pass()
    print(format_table(["step", "CPU seconds"], [(k, f"{v:.1f}") for k, v in seconds.items()]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:], Path(temporary_directory))
