"""A new pipeline on a growing data set: its accuracy, and the cost of each kind of rerun.

python benchmarks/dvc_runs.py DATA [--groups PROTOCOL] [--images N] [--validation-images N]

The project starts without five of the images and without the labels of the rarest class, so
PROTOCOL covers one class fewer than DATA has.
"""

import argparse
import json
import re
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import commit_all, measure_command

from ciod.datasets import count_boxes, read_dataset, write_dataset
from ciod.project.params import read_yaml, write_yaml
from ciod.reporting.tables import format_percent, format_table
from ciod.structures.sample import Sample

ADDED_IMAGE_COUNT = 5


def correct_label(samples: list[Sample], skipped_class: str) -> list[Sample]:
    """Move one box's left side inward."""
    sample = next(sample for sample in samples if sample.labels[:1] not in ((), (skipped_class,)))
    boxes = sample.boxes.copy()
    boxes[0, 0] += 0.1 * (boxes[0, 2] - boxes[0, 0])
    return [replace(sample, boxes=boxes) if other is sample else other for other in samples]


def select_samples(samples: list[Sample], count: int | None) -> list[Sample]:
    return sorted(samples, key=lambda sample: sample.digest)[:count]


def main(arguments: argparse.Namespace, directory: Path) -> None:
    dataset = read_dataset(arguments.data)
    train_count = arguments.images and arguments.images + ADDED_IMAGE_COUNT
    train = select_samples(dataset.get_train_samples(), train_count)
    validation = select_samples(dataset.get_validation_samples(), arguments.validation_images)
    new_class = count_boxes(train).most_common()[-1][0]
    dataset_path, project, runs = directory / "set", directory / "project", []
    measure = partial(measure_command, cwd=project)

    def write_splits(train_samples: list[Sample], hidden_class: str = new_class) -> None:
        splits = {
            split: [sample.keep_classes(set(sample.labels) - {hidden_class}) for sample in samples]
            for split, samples in (("train", train_samples), ("val", validation))
        }
        shutil.rmtree(dataset_path, ignore_errors=True)
        write_dataset(splits, dataset_path, "coco")

    def record_run(label: str, *dvc_arguments: str) -> None:
        measurement = measure("dvc", *dvc_arguments)
        runs.append(
            (label, measurement, json.loads((project / "reports/metrics.json").read_text()))
        )

    write_splits(train[:-ADDED_IMAGE_COUNT])
    project.mkdir()
    measure(
        "ciod",
        "init",
        "--data",
        dataset_path,
        *(["--groups", arguments.groups] if arguments.groups else []),
    )
    params = read_yaml(project / "params.yaml")
    params["proposals"]["source"], params["learning"]["max_views"] = "none", arguments.max_views
    write_yaml(project / "params.yaml", params)

    record_run("cold, no proposals", "repro")
    record_run("no change", "repro")
    commit_all(project)
    record_run("ppca.npc=50", "exp", "run", "-S", "ppca.npc=50")
    measure("git", "checkout", "params.yaml")
    write_splits(train)
    record_run("five more images", "repro")
    write_splits(train := correct_label(train, new_class))
    record_run("a corrected label", "repro")
    write_splits(train, hidden_class="")
    measure("ciod", "init")
    record_run("a new class", "repro")
    if not arguments.no_detr:
        record_run("DETR", "exp", "run", "-S", "proposals.source=detr")

    cold = runs[0][1]
    rows = [
        [
            label,
            f"{measurement.seconds:.1f}",
            format_percent(measurement.seconds / cold.seconds),
            f"{measurement.cpu_seconds:.1f}",
            format_percent(measurement.cpu_seconds / cold.cpu_seconds),
            f"{measurement.gigabytes:.1f}",
            format_percent(metrics["ap50"]),
            format_percent(metrics["ap"]),
            " ".join(re.findall(r"Running stage '(.+)'", measurement.output)),
        ]
        for label, measurement, metrics in runs
    ]
    header = ["run", "s", "% of cold", "CPU s", "% of cold", "GB", "AP50", "AP", "stages run"]
    print(format_table(header, rows), (project / "reports/summary.txt").read_text(), sep="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--groups", help="The protocol. Default: one group.")
    parser.add_argument("--images", type=int, help="The training images of the cold run.")
    parser.add_argument("--validation-images", type=int)
    parser.add_argument("--max-views", type=int, help="The value of learning.max_views.")
    parser.add_argument("--no-detr", action="store_true", help="Skip the last run.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(parser.parse_args(), Path(temporary_directory))
