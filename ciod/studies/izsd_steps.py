"""The tables of the IZSD-EVer slides: the model, its ablations and baselines, and ciod's own."""

from collections.abc import Iterator, Sequence
from typing import Any

from ciod.engine.predictor import create_predictor
from ciod.errors import SettingsError
from ciod.evaluation.coco import Metrics, compute_metrics
from ciod.structures.image_inputs import FEATURES
from ciod.studies.baselines.izsd import TrainingConfig
from ciod.studies.baselines.region_classifier import DistilledClassifier, RegionClassifier
from ciod.studies.default_detector import DefaultDetector, learn_default_detector
from ciod.studies.izsd_protocol import IzsdProtocol
from ciod.studies.study import Study
from ciod.studies.tables import write_step_table

# Each variant's overrides of the section `izsd`.
VARIANTS: dict[str, dict[str, Any]] = {
    "IZSD-EVer": {},
    "With plain MSE": {"alpha": None},
    "Without projection distance": {"projection_distance": False},
}


def compare_izsd_variants(study: Study) -> None:
    """Write a table for each model, with the AP50 of each group after each step."""
    groups, config = list(study.groups.values()), study.params.izsd
    if sum(map(len, groups)) > len(study.classes):
        raise SettingsError("The IZSD protocol needs `groups` that share no class.")
    detector = learn_default_detector(study, groups)
    protocol = IzsdProtocol.extract(
        detector.settings,
        zip(groups, (parameters.heads for _, parameters in detector.steps), strict=True),
        study.train,
        study.validation,
        study.get_feature_sources(detector.settings, study.train + study.validation)[FEATURES],
    )

    def write_metrics(name: str, metrics_by_step: list[Metrics], *, include_unseen: bool) -> None:
        title = f"{name}: AP50 after each step"
        write_step_table(study, title, metrics_by_step, include_unseen=include_unseen)

    for name, overrides in VARIANTS.items():
        model = protocol.create_izsd(config.model_copy(update=overrides))
        write_metrics(name, protocol.evaluate_incremental(model), include_unseen=True)
    for name, metrics_by_step in evaluate_baselines(protocol, config):
        write_metrics(name, metrics_by_step, include_unseen=False)
    metrics_by_step = _evaluate_default_detector(study, detector, protocol.classes)
    write_metrics("Default detector", metrics_by_step, include_unseen=True)


def evaluate_baselines(
    protocol: IzsdProtocol, config: TrainingConfig
) -> Iterator[tuple[str, list[Metrics]]]:
    """Yield the name and the metrics after each step of the models that detect no unseen class."""
    arguments = protocol.input_width, len(protocol.classes), config.epochs
    yield "Fine-tuning", protocol.evaluate_incremental(RegionClassifier(*arguments))
    yield "IDWCF", protocol.evaluate_incremental(DistilledClassifier(*arguments))
    yield "Retraining", protocol.evaluate_retrained(config.epochs)


def _evaluate_default_detector(
    study: Study, detector: DefaultDetector, classes: Sequence[str]
) -> list[Metrics]:
    metrics_by_step = []
    for learned_classes, parameters in detector.steps:
        unseen = sorted(set(classes) - set(learned_classes))
        predictor = create_predictor(detector.settings, learned_classes, parameters, unseen=unseen)
        clip_sources = study.get_stored_sources(predictor.extractors, study.validation)
        detections = predictor.predict_samples(study.validation, detector.sources | clip_sources)
        metrics_by_step.append(compute_metrics(study.validation, detections, classes))
    return metrics_by_step
