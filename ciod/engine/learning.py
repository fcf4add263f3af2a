"""Add one group to a model, through the user's cache."""

import dataclasses
import logging
from collections.abc import Sequence

from ciod.datasets import select_classes
from ciod.engine.extractors import create_model_backbone, create_training_extractors
from ciod.engine.proposal_probe import probe_proposals
from ciod.engine.trainer import Trainer
from ciod.errors import CorruptModelError, DatasetError, SettingsError
from ciod.model.corrections import reject_corrected_copies
from ciod.model.groups import Group, add_group
from ciod.model.image_records import IMAGE_RECORDS
from ciod.model.state import Model
from ciod.settings import SIDE_KEYS, Settings
from ciod.store.cache import create_cached_sources
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)


def select_group_classes(
    settings: Settings, samples: Sequence[Sample], requested: Sequence[str] | None, background: bool
) -> list[str]:
    """Return the sorted classes of a new group. A background group has none."""
    if not background:
        return select_classes(samples, requested)
    if requested is not None:
        raise DatasetError("classes cannot be used with background images.")
    if settings.has_single_size:
        raise SettingsError(
            "Background images need classifier.method=default, and another proposals.source than "
            "anchors."
        )
    return []


def add_learned_group(
    model: Model,
    name: str,
    samples: Sequence[Sample],
    class_names: Sequence[str],
    *,
    is_named: bool,
    replace: bool,
    side: int | None,
) -> Model:
    """Plan, add and learn a group. Return `model` itself if it has the group already."""
    sized_model = model if side is None else _apply_side(model, side)
    trainer, backbone = Trainer(sized_model.settings), create_model_backbone(sized_model)
    group, selected = trainer.plan_group(name, samples, class_names, backbone, side)
    group = probe_proposals(sized_model.settings, group, selected)
    groups = add_group(model.groups, group, is_named=is_named, replace=replace)
    if groups == list(model.groups):
        if not (defect := _describe_defect(model, group.id)):
            return model
        log.info("The group's statistics %s. Learning them again.", defect)
    _reject_corrections(model, groups, group.id, samples)
    extractors = create_training_extractors(sized_model.settings, backbone, group.plan)
    statistics = trainer.learn_group(group, selected, create_cached_sources(extractors))
    learned = sized_model.with_groups(groups, {**model.statistics, group.id: statistics})
    return dataclasses.replace(learned, backbone_digest=backbone.weights_digest)


def _describe_defect(model: Model, group_id: str) -> str | None:
    try:
        arrays = model.statistics[group_id].read_arrays()
    except CorruptModelError:
        return "are damaged"
    if IMAGE_RECORDS in arrays or model.settings.has_single_size:
        return None
    return "lack the record of labels that --update needs"


def _reject_corrections(
    model: Model, groups: Sequence[Group], group_id: str, samples: Sequence[Sample]
) -> None:
    """Check the images of `groups`' new group that no group of its name had."""
    (new,) = (group for group in groups if group.id == group_id)
    for replaced in (group for group in model.groups if group.name == new.name):
        samples = [sample for sample in samples if not replaced.has_image(sample)]
    reject_corrected_copies(model, (group for group in groups if group is not new), new, samples)


def _apply_side(model: Model, side: int) -> Model:
    """Validate the `side` of `learn`, and store it in the settings of a model with no groups."""
    settings = model.settings.apply_overrides(dict.fromkeys(SIDE_KEYS, side))
    if not model.groups:
        return model.with_settings(settings)
    if settings.has_single_size and settings != model.settings:
        raise SettingsError(
            f"side cannot be {side}: with classifier.method=dissertation or "
            "proposals.source=anchors, every group has the model's "
            f"{model.settings.format_assignments(SIDE_KEYS)}."
        )
    return model
