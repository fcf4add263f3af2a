"""IZSD-EVer's alpha, gamma and delta, its ablations and its baselines, on held-out training images.

python benchmarks/izsd_tuning.py VOC_DIRECTORY [--groups 5+5x3] [--images 216]
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import hmean, mannwhitneyu
from training import NO_PROPOSALS

from ciod.backbones.backbone import Backbone
from ciod.datasets import get_class_names, read_dataset, split_classes
from ciod.engine.trainer import Trainer
from ciod.reporting.tables import format_percent, format_table
from ciod.runtime.threads import limit_torch_threads
from ciod.store.cache import create_cached_sources
from ciod.structures.image_inputs import FEATURES
from ciod.studies.baselines.izsd import Izsd, TrainingConfig
from ciod.studies.izsd_protocol import IzsdProtocol, Step
from ciod.studies.izsd_steps import evaluate_baselines

SETTINGS = NO_PROPOSALS.apply_overrides({"crops.enabled": False, "learning.max_views": 1})
DELTAS = 0.5, 0.8, 0.9, 0.999
# These variants are measured at each of `DELTAS`, and `LOSS_VARIANTS` at the default delta.
DELTA_VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "another seed": {"seed": 1},
    "no centering": {"centering": False},
}
LOSS_VARIANTS: dict[str, dict[str, Any]] = {
    "alpha 5": {"alpha": 5},
    "plain MSE": {"alpha": None},
    "no projection distance": {"projection_distance": False},
    "gamma 0": {"gamma": 0},
    "gamma 0.001": {"gamma": 1e-3},
}


def extract_protocol(dataset_path: Path, groups: str, image_count: int) -> IzsdProtocol:
    """Take the first training images in digest order, and hold out the last third of them."""
    samples = read_dataset(dataset_path).get_train_samples()
    classes_by_step = split_classes(get_class_names(samples), groups)
    samples = sorted(samples, key=lambda sample: sample.digest)[:image_count]
    train, held_out = samples[: -len(samples) // 3], samples[-len(samples) // 3 :]
    trainer = Trainer(SETTINGS)
    model = trainer.learn_model([(classes, train) for classes in classes_by_step])
    heads_by_step = trainer.fit_step_heads(
        model.groups, lambda group: model.statistics[group.id].read_arrays()
    )
    source = create_cached_sources({FEATURES: Backbone(SETTINGS.backbone)})[FEATURES]
    groups_with_heads = zip(classes_by_step, heads_by_step, strict=True)
    return IzsdProtocol.extract(SETTINGS, groups_with_heads, train, held_out, source)


def print_variants(
    protocol: IzsdProtocol, variants: Mapping[str, Mapping[str, Any]], deltas: Sequence[float]
) -> None:
    """Print a row for each variant and delta. The harmonic mean selects the defaults."""
    header = ["seen", "unseen", "harmonic mean", "last step", "AUROC", "unseen rejected"]
    rows = [
        [name, str(delta), *map(format_percent, values)]
        for name, overrides in variants.items()
        for delta, values in measure_variant(protocol, deltas, **overrides).items()
    ]
    print(format_table(["variant", "delta", *header], rows))


def measure_variant(
    protocol: IzsdProtocol, deltas: Sequence[float], seed: int = 0, **overrides: Any
) -> dict[float, list[float]]:
    """Train once, since delta affects only the classification.

    Returns:
        By delta: the AP50 of the seen and of the unseen classes, their harmonic mean, the last
        step's AP50, and the results of `measure_analyzer`. The first two and the last two are
        means over the steps that have unseen classes.
    """
    model = protocol.create_izsd(TrainingConfig(**overrides), seed)
    rows_by_delta: dict[float, list[list[Any]]] = {delta: [] for delta in deltas}
    for step in protocol.train_steps(model):
        if step is protocol.steps[-1]:
            break
        seen, unseen = protocol.classes[: model.seen_count], protocol.classes[model.seen_count :]
        for delta, rows in rows_by_delta.items():
            model.config = model.config.model_copy(update={"delta": delta})
            metrics = protocol.evaluate_step(model, step)
            ap50s = [metrics.get_mean("ap50", classes) for classes in (seen, unseen)]
            rows.append([*ap50s, *measure_analyzer(protocol, model, step)])
    last_ap50 = protocol.evaluate_step(model, step).get_mean("ap50")
    means_by_delta = {delta: np.mean(rows, 0) for delta, rows in rows_by_delta.items()}
    return {
        delta: [*means[:2], hmean(means[:2]), last_ap50, *means[2:]]
        for delta, means in means_by_delta.items()
    }


def measure_analyzer(protocol: IzsdProtocol, model: Izsd, step: Step) -> list[float]:
    """Return P_min's AUROC, and the fraction of unseen objects' regions with `P_min >= delta`."""
    regions, labels = protocol.stack_examples(step.test, protocol.classes)
    probabilities, labels = model.compute_extreme_probability(regions), labels.numpy()
    seen = probabilities[(labels > 0) & (labels <= model.seen_count)]
    unseen = probabilities[labels > model.seen_count]
    auroc = mannwhitneyu(unseen, seen).statistic / (len(seen) * len(unseen))
    return [auroc, (unseen >= model.config.delta).mean()]


def print_models(protocol: IzsdProtocol) -> None:
    """Print each group's AP50 after each step, with the defaults of `TrainingConfig`."""
    config, rows = TrainingConfig(), []
    models = {"IZSD-EVer": protocol.evaluate_incremental(protocol.create_izsd(config))}
    for name, metrics_by_step in (models | dict(evaluate_baselines(protocol, config))).items():
        for number, metrics in enumerate(metrics_by_step, 1):
            means = [metrics.get_mean("ap50", step.classes) for step in protocol.steps]
            rows.append([name, number, *map(format_percent, [*means, metrics.get_mean("ap50")])])
    group_names = [f"g{number}" for number in range(1, len(protocol.steps) + 1)]
    print(format_table(["model", "step", *group_names, "all"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--groups", default="5+5x3")
    parser.add_argument("--images", type=int, default=216)
    arguments = parser.parse_args()
    protocol = extract_protocol(arguments.dataset, arguments.groups, arguments.images)
    with limit_torch_threads():
        print_variants(protocol, DELTA_VARIANTS, DELTAS)
        print_variants(protocol, LOSS_VARIANTS, [TrainingConfig().delta])
        print_models(protocol)


if __name__ == "__main__":
    main()
