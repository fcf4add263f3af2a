"""The default detector without proposals, which the studies compare with the papers' methods."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ciod.backbones.backbone import Backbone
from ciod.engine.extractors import create_feature_extractors
from ciod.engine.trainer import Trainer
from ciod.model.parameters import FittedParameters
from ciod.settings import Settings
from ciod.store.sources import ArraySource
from ciod.studies.study import Study

OVERRIDES = {"classifier.method": "default", "proposals.source": "none"}


class DefaultDetector(NamedTuple):
    """Its settings, the validation sources, and its classes and parameters after each step."""

    settings: Settings
    sources: dict[str, ArraySource]
    steps: list[tuple[list[str], FittedParameters]]


def learn_default_detector(study: Study, groups: Iterable[Sequence[str]]) -> DefaultDetector:
    """Learn each list of classes as one group, with the project's other settings."""
    settings = study.workspace.params.settings.apply_overrides(OVERRIDES)
    trainer = Trainer(settings)
    model = trainer.learn_model(
        [(classes, study.train) for classes in groups], study.get_stored_sources
    )
    extractors = create_feature_extractors(settings, Backbone(settings.backbone), model.plans)
    sources = study.get_stored_sources(extractors, study.validation)
    return DefaultDetector(settings, sources, list(trainer.fit_step_models(model)))
