"""AP against the number of labelled images, when `prelabel --select` chooses them and at random.

python benchmarks/selection.py DATA_DIRECTORY [SET...] [--seeds N...] [--sizes N...] [--pool N]
    [--held-out N] [--first-stage]

Each seed shuffles the train split. Both orders start from its first images, and each further size
is one round of selection. The defaults take many hours on two cores.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from training import NO_PROPOSALS, create_model_predictor, detect_samples

from ciod.datasets import get_class_names, read_dataset
from ciod.engine.image_selection import select_images
from ciod.engine.trainer import Trainer
from ciod.evaluation.coco import compute_metrics
from ciod.model.state import Model
from ciod.reporting.tables import format_percent, format_table
from ciod.structures.sample import Sample

SETS = "aquarium", "thermal", "voc2007"
FIRST_STAGE = {"learning.max_views": 1, "crops.enabled": False}


def main(arguments: argparse.Namespace):
    trainer = Trainer(NO_PROPOSALS.apply_overrides(FIRST_STAGE if arguments.first_stage else {}))
    sizes = sorted(set(arguments.sizes))
    for set_name in arguments.sets:
        dataset = read_dataset(arguments.data_directory / set_name)
        train = sorted(dataset.get_train_samples(), key=lambda sample: sample.digest)
        results = defaultdict(list)
        for seed in arguments.seeds:
            shuffled = [
                train[index] for index in np.random.RandomState(seed).permutation(len(train))
            ]
            test = shuffled[: arguments.held_out] or dataset.get_validation_samples()
            pool = shuffled[arguments.held_out :][: arguments.pool]
            for order, labelled, model in simulate_labelling(trainer, pool, sizes):
                detections = detect_samples(create_model_predictor(model), test)
                means = compute_metrics(test, detections, get_class_names(test)).get_means()
                box_count = sum(len(sample.labels) for sample in labelled)
                results[len(labelled), order].append([means["ap50"], means["ap"], box_count])
                cells = format_results(results[len(labelled), order][-1:])
                print(set_name, seed, len(labelled), order, *cells, sep=" | ", flush=True)
        rows = [
            [str(size), order, *format_results(runs)]
            for (size, order), runs in sorted(results.items())
        ]
        print(
            format_table([f"{set_name}: images", "Order", "AP50", "AP", "Boxes"], rows), end="\n\n"
        )


def simulate_labelling(
    trainer: Trainer, pool: list[Sample], sizes: Sequence[int]
) -> Iterator[tuple[str, list[Sample], Model]]:
    """Yield the order's name, the labelled images and their model, for each size and order."""
    labelled = pool[: sizes[0]]
    model = learn_model(trainer, labelled)
    yield "random", labelled, model
    for size in sizes[1:]:
        yield "random", pool[:size], learn_model(trainer, pool[:size])
        labelled = labelled + select_images(model, pool, size - len(labelled), model.classes)
        model = learn_model(trainer, labelled)
        yield "selected", labelled, model


def learn_model(trainer: Trainer, samples: list[Sample]) -> Model:
    model = trainer.learn_model([(get_class_names(samples), samples)])
    return replace(model, fitted=trainer.fit_model(model))


def format_results(runs: list[list[float]]) -> list[str]:
    ap50, ap, box_count = np.mean(runs, axis=0)
    return [format_percent(ap50), format_percent(ap), f"{box_count:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--sizes", nargs="+", type=int, default=(20, 40, 60, 80, 100))
    parser.add_argument("--pool", type=int, help="Choose among this many images. Default: all.")
    parser.add_argument(
        "--held-out",
        type=int,
        default=0,
        help="Score this many train images, not the validation split.",
    )
    parser.add_argument("--first-stage", action="store_true", help="No crops, and one view.")
    main(parser.parse_args())
