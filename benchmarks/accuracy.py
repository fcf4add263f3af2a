"""AP50 and AP on the validation splits, with each part of the method removed in turn.

python benchmarks/accuracy.py DATA_DIRECTORY [CASE...] [--columns COLUMN...]

A case is a set's name, then optionally `:at-once`, `:N-shot` or `:N-images`. The last is scored on
N / 2 images. Without arguments it prints every case and column, which takes a day on two cores.
"""

import argparse
import functools
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lookalikes import write_lookalikes
from training import NO_PROPOSALS, create_model_predictor, detect_samples

from ciod.datasets import count_boxes, get_class_names, read_dataset, split_classes
from ciod.engine.trainer import Trainer
from ciod.evaluation.coco import compute_metrics
from ciod.evaluation.error_analysis import match_detections
from ciod.evaluation.thresholds import collect_outcomes, list_operating_points
from ciod.methods.ridge.config import RIDGE_CONFIG, RidgeConfig
from ciod.model.state import Model
from ciod.reporting.tables import format_percent, format_table
from ciod.settings import MIN_SCORE
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

PROTOCOLS = {"voc2007": "5+5x3", "aquarium": "4+3", "bccd": "2+1", "chess": "6+6"}
CASES = (
    *("aquarium", "thermal", "tables", "bccd", "chess", "voc2007", "lookalikes"),
    "aquarium:10-shot",
    *(f"{name}:{variant}" for variant in ("1-shot", "at-once") for name in PROTOCOLS),
)


class Ablation(NamedTuple):
    settings: Mapping[str, Any] = frozendict()
    config: Mapping[str, Any] = frozendict()  # by `part.field` of `RidgeConfig`
    needs_learning: bool = False


NO_WARPS, NO_SEEDS = {"plan.warps_per_view": 0}, {"inference.seed_scales": ()}
NO_SALIENT_BOXES = {"sampling.add_salient_boxes": False, "crop_sampling.salient_fraction": 0}
ONE_VIEW, NO_CROPS = {"learning.max_views": 1}, {"crops.enabled": False}
FIXED_SIZE = {"plan.min_box_side": 0}
ABLATIONS = {
    "default": Ablation(),
    "no-crops": Ablation(NO_CROPS),
    "no-seeds": Ablation(config=NO_SEEDS),
    "npc=0": Ablation({"ppca.npc": 0}),
    "detr": Ablation({"proposals.source": "detr"}),
    "no-views": Ablation(ONE_VIEW, needs_learning=True),
    "no-warps": Ablation(config=NO_WARPS, needs_learning=True),
    "no-salient": Ablation(config=NO_SALIENT_BOXES, needs_learning=True),
    "fixed-size": Ablation(config=FIXED_SIZE, needs_learning=True),
    # All of the above, which leaves about the method of release 0.1.0.
    "first-stage": Ablation(
        ONE_VIEW | NO_CROPS, NO_WARPS | NO_SEEDS | NO_SALIENT_BOXES | FIXED_SIZE, True
    ),
}
# At the default threshold, and at the best single one.
F1_COLUMN = "f1"
# The share of another set's images with a detection, with PPCA's rescoring and without it.
REJECTION_COLUMN = "rejection"
REJECTION_IMAGE_COUNT = 40
COLUMNS = (*ABLATIONS, F1_COLUMN, REJECTION_COLUMN)


class Case(NamedTuple):
    groups: list[list[str]]
    train: list[Sample]
    validation: list[Sample]


def main(data_directory: Path, cases: Sequence[str] = CASES, columns: Sequence[str] = COLUMNS):
    rows = []
    for name in cases:
        with tempfile.TemporaryDirectory() as directory:
            case = load_case(name, data_directory, Path(directory))
            model = learn_model(case, {})
            cells = list(evaluate_columns(columns, case, model, data_directory))
        plans = ", ".join(f"{g.plan.max_side}x{g.plan.view_count}" for g in model.groups)
        rows.append([name, plans, *cells])
        print(*rows[-1], sep=" | ", flush=True)
    print(format_table(["AP50 / AP", "side x views", *columns], rows), end="\n\n", flush=True)


def load_case(name: str, data_directory: Path, scratch_directory: Path) -> Case:
    set_name, _, variant = name.partition(":")
    if set_name == "lookalikes":
        splits = range(1000, 1100), range(2000, 2040)
        train, validation = (write_lookalikes(scratch_directory, seeds) for seeds in splits)
    else:
        dataset = read_dataset(data_directory / set_name)
        train, validation = dataset.get_train_samples(), dataset.get_validation_samples()
    train, classes = sorted(train, key=lambda sample: sample.digest), get_class_names(validation)
    match variant.split("-"):
        case [""]:
            groups = split_classes(classes, PROTOCOLS.get(set_name, str(len(classes))))
            return Case(groups, train, validation)
        case ["at", "once"]:
            return Case([classes], train, validation)
        case [count, "shot"]:
            return Case([classes], select_shots(train, classes, int(count)), validation)
        case [count, "images"]:
            validation = sorted(validation, key=lambda sample: sample.digest)[: int(count) // 2]
            return Case([classes], train[: int(count)], validation)
    raise SystemExit(f"{name}: the variant is not at-once, N-shot or N-images.")


def select_shots(samples: list[Sample], classes: list[str], count: int) -> list[Sample]:
    """Select `count` images for each class, the rarest class first, with all of their labels."""
    samples_by_class = [
        [sample for sample in samples if name in get_class_names([sample])] for name in classes
    ]
    selected = []
    for class_samples in sorted(samples_by_class, key=len):
        selected += [sample for sample in class_samples if sample not in selected][:count]
    return selected


def learn_model(case: Case, overrides: Mapping[str, Any]) -> Model:
    trainer = Trainer(NO_PROPOSALS.apply_overrides(overrides))
    model = trainer.learn_model((group, case.train) for group in case.groups)
    return replace(model, fitted=trainer.fit_model(model))


def override_config(overrides: Mapping[str, Any]) -> RidgeConfig:
    config = RIDGE_CONFIG.get()
    for key, value in overrides.items():
        part, name = key.split(".")
        config = replace(config, **{part: replace(getattr(config, part), **{name: value})})
    return config


def detect_ablated(ablation: Ablation, case: Case, model: Model) -> list[Detections]:
    with RIDGE_CONFIG.set(override_config(ablation.config)):
        if ablation.needs_learning:
            model = learn_model(case, ablation.settings)
        else:
            trainer = Trainer(model.settings.apply_overrides(ablation.settings))
            fitted = model.fitted if trainer.can_reuse_parameters(model.settings) else None
            model = replace(model, settings=trainer.settings)
            model = replace(model, fitted=fitted or trainer.fit_model(model))
        return detect_samples(create_model_predictor(model), case.validation)


def evaluate_columns(
    columns: Sequence[str], case: Case, model: Model, data_directory: Path
) -> Iterator[str]:
    detect = functools.cache(lambda column: detect_ablated(ABLATIONS[column], case, model))
    for column in columns:
        if column == REJECTION_COLUMN:
            values = measure_rejection(model, data_directory)
        elif column == F1_COLUMN:
            values = measure_f1(case.validation, detect("default"))
        else:
            metrics = compute_metrics(case.validation, detect(column), model.classes)
            values = [metrics.get_mean(metric) for metric in ("ap50", "ap")]
        yield " / ".join(map(format_percent, values))


def measure_f1(samples: list[Sample], detections: list[Detections]) -> list[float]:
    matches = itertools.chain.from_iterable(map(match_detections, samples, detections, strict=True))
    outcomes = list(itertools.chain.from_iterable(collect_outcomes(matches).values()))
    box_count = sum(count_boxes(samples).values())
    kept = [is_correct for score, is_correct in outcomes if score >= MIN_SCORE]
    best_f1 = max(point.f1 for point in list_operating_points(outcomes, box_count))
    return [2 * sum(kept) / (len(kept) + box_count), best_f1]


def measure_rejection(model: Model, data_directory: Path) -> list[float]:
    other_set = "tables" if "person" in model.classes else "voc2007"
    samples = read_dataset(data_directory / other_set).get_train_samples()
    samples = sorted(samples, key=lambda sample: sample.digest)[:REJECTION_IMAGE_COUNT]
    shares = []
    for overrides in ({}, {"inference.ppca_weight": 0, "inference.outlier_weight": 0}):
        with RIDGE_CONFIG.set(override_config(overrides)):
            detections = detect_samples(create_model_predictor(model), samples)
        shares.append(sum(bool(each.above(MIN_SCORE)) for each in detections) / len(samples))
    return shares


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    main(**vars(parser.parse_args()))
