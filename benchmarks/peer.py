"""ciod beside a DETR-R50 that is fine-tuned for up to twenty times ciod's learning time.

python benchmarks/peer.py DATA_DIRECTORY PLOT.png
python benchmarks/peer.py DATA_DIRECTORY --tune    # compares configurations on a train split
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from fine_tuning import FineTunedDetr, TrainingConfig
from matplotlib.figure import Figure
from measure import measure_command

from ciod import Detector
from ciod.datasets import get_class_names, read_dataset, split_classes
from ciod.evaluation.coco import Metrics
from ciod.model.groups import build_group
from ciod.reporting.tables import format_percent, format_table

DATASETS = "aquarium", "bccd", "chess"
TIME_MULTIPLES = 1, 2, 5, 10, 20
CANDIDATE_CONFIGS = (
    TrainingConfig(1e-4, 0, 640),
    TrainingConfig(3e-4, 0, 640),
    TrainingConfig(1e-4, 0, 800),
    TrainingConfig(1e-4, 1e-5, 640),
)
CONFIG = CANDIDATE_CONFIGS[0]
TUNING_SECONDS, TUNING_HOLDOUT_COUNT = 90, 60
GROUPED_DATASET, PROTOCOL, TIME_MULTIPLE_PER_GROUP = "chess", "6+6", 2


def main(data_directory: Path, plot_path: str) -> None:
    results = {name: measure_ciod(data_directory / name) for name in DATASETS}
    grouped_path = data_directory / GROUPED_DATASET
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        futures = {
            name: pool.submit(measure_detr_curve, data_directory / name, seconds)
            for name, (seconds, _) in results.items()
        }
        grouped = pool.submit(evaluate_detr_in_groups, grouped_path, results[GROUPED_DATASET][0])
        curves = {name: future.result() for name, future in futures.items()}
    rows = []
    for name, (seconds, ciod_means) in results.items():
        rows.append([name, "ciod", f"{seconds:.0f}", 1, *format_cells(ciod_means)])
        for multiple, (epochs, means) in zip(TIME_MULTIPLES, curves[name], strict=True):
            budget = f"{multiple * seconds:.0f}"
            rows.append([name, f"DETR, {multiple}x", budget, f"{epochs:.1f}", *format_cells(means)])
    print(format_table(["set", "detector", "s", "epochs", "AP50", "AP"], rows))
    print(f"\nAP50 on {GROUPED_DATASET}, learned as {PROTOCOL}:")
    rows = grouped.result() + evaluate_ciod_in_groups(grouped_path)
    print(format_table(["detector", "after group", "group 1", "group 2"], rows))
    plot_curves(results, curves).savefig(plot_path, dpi=90)


def measure_ciod(dataset_path: Path) -> tuple[float, dict]:
    """Return the seconds of `ciod learn` from an empty cache, and the model's metrics."""
    with tempfile.TemporaryDirectory() as directory:
        measure = partial(measure_command, cwd=Path(directory), CIOD_CACHE=f"{directory}/cache")
        seconds = measure("ciod", "learn", "model", dataset_path, "--proposals=none").seconds
        output = measure("ciod", "evaluate", "model", dataset_path, "--json").output
    return seconds, json.loads(output)


def measure_detr_curve(dataset_path: Path, ciod_seconds: float) -> list[tuple[float, dict]]:
    """Return the epoch count and the metrics at each of `TIME_MULTIPLES`."""
    dataset = read_dataset(dataset_path)
    train, validation = dataset.get_train_samples(), dataset.get_validation_samples()
    detr, points = FineTunedDetr(get_class_names(train), CONFIG), []
    for epochs in detr.train_until(train, [ciod_seconds * factor for factor in TIME_MULTIPLES]):
        points.append((epochs, detr.evaluate_samples(validation).get_means()))
        label = f"{dataset_path.name} ({ciod_seconds:.0f} s for ciod):"
        print(label, *points[-1], file=sys.stderr, flush=True)
    return points


def evaluate_detr_in_groups(dataset_path: Path, ciod_seconds: float) -> list[list]:
    dataset, groups, rows = read_dataset(dataset_path), get_groups(dataset_path), []
    detr = FineTunedDetr([name for group in groups for name in group], CONFIG)
    for step, classes in enumerate(groups, 1):
        _, samples = build_group("", dataset.get_train_samples(), classes)
        list(detr.train_until(samples, [ciod_seconds * TIME_MULTIPLE_PER_GROUP]))
        metrics = detr.evaluate_samples(dataset.get_validation_samples())
        rows.append(format_step_row("DETR", step, groups, metrics))
    return rows


def evaluate_ciod_in_groups(dataset_path: Path) -> list[list]:
    detector, groups, rows = Detector(proposals="none"), get_groups(dataset_path), []
    for step, classes in enumerate(groups, 1):
        result = detector.learn(dataset_path, classes=classes).evaluate(dataset_path)
        rows.append(format_step_row("ciod", step, groups, Metrics(result["per_class"])))
    return rows


def get_groups(dataset_path: Path) -> list[list[str]]:
    classes = get_class_names(read_dataset(dataset_path).get_validation_samples())
    return split_classes(classes, PROTOCOL, seed=0)


def format_step_row(detector: str, step: int, groups: list[list[str]], metrics: Metrics) -> list:
    means = [metrics.get_mean("ap50", group) for group in groups[:step]]
    return [detector, step, *map(format_percent, means + [None] * len(groups[step:]))]


def format_cells(means: dict) -> list[str]:
    return [format_percent(means["ap50"]), format_percent(means["ap"])]


def plot_curves(results: dict, curves: dict) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    grid = figure.subplots(2, len(DATASETS), sharex="col", sharey=True)
    for row, metric in zip(grid, ("ap50", "ap"), strict=True):
        for axes, (name, (seconds, ciod_means)) in zip(row, results.items(), strict=True):
            budgets = [seconds * multiple for multiple in TIME_MULTIPLES]
            values = [100 * means[metric] for _, means in curves[name]]
            axes.plot(budgets, values, "C1o-", label="DETR-R50")
            axes.plot(seconds, 100 * ciod_means[metric], "C0*", markersize=13, label="ciod")
            axes.axhline(100 * ciod_means[metric], linestyle=":")
            axes.set(title=name, xlabel="seconds of learning", ylabel=metric.upper(), ylim=(0, 105))
            axes.label_outer()
    grid[0, 0].legend(loc="lower right")
    return figure


def evaluate_config(dataset_path: Path, config: TrainingConfig) -> list:
    """Return a table row for a short run, scored on a held-out part of the train split."""
    samples = read_dataset(dataset_path).get_train_samples()
    samples = sorted(samples, key=lambda sample: sample.digest)
    detr = FineTunedDetr(get_class_names(samples), config)
    (epochs,) = detr.train_until(samples[TUNING_HOLDOUT_COUNT:], [TUNING_SECONDS])
    means = detr.evaluate_samples(samples[:TUNING_HOLDOUT_COUNT]).get_means()
    return [*config, f"{epochs:.1f}", *format_cells(means)]


def compare_configs(data_directory: Path) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        rows = pool.map(partial(evaluate_config, data_directory / "chess"), CANDIDATE_CONFIGS)
        print(format_table([*TrainingConfig._fields, "epochs", "AP50", "AP"], rows))


if __name__ == "__main__":
    if sys.argv[2] == "--tune":
        compare_configs(Path(sys.argv[1]).resolve())
    else:
        main(Path(sys.argv[1]).resolve(), sys.argv[2])
