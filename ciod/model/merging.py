"""Merge two models. The boxes, labels and scores do not depend on which is first."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ciod.errors import ModelError
from ciod.model.groups import Group, merge_groups, warn_about_former_names
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile
from ciod.networks.weights import is_same_weights
from ciod.settings import SIDE_KEYS, Settings

log = logging.getLogger(__name__)


class _GroupCopy(NamedTuple):
    group: Group
    statistics: TensorFile


def merge_models(first: Model, second: Model) -> Model:
    """Return the model of both sets of groups. The classes of `first` keep their ids.

    Raises:
        ModelError: Either is an export, their weights or the settings that their statistics depend
            on differ, or groups conflict.
    """
    first.require_statistics()
    second.require_statistics()
    settings = _merge_settings(first, second)
    copies_by_id = defaultdict(list)
    for model in (first, second):
        for group in model.groups:
            copies_by_id[group.id].append(_GroupCopy(group, model.statistics[group.id]))
    selected = {group_id: _merge_copies(copies) for group_id, copies in copies_by_id.items()}
    groups = merge_groups(
        *([selected[group.id].group for group in model.groups] for model in (first, second))
    )
    warn_about_former_names(groups)

    # A class that is renamed in all of its groups keeps its id.
    table, class_names = first.class_table, {name for group in groups for name in group.classes}
    for group in first.groups:
        for stored_name, name in group.name_by_stored_name.items():
            if name not in class_names:
                new_name = selected[group.id].group.name_by_stored_name[stored_name]
                table = table.with_name(name, new_name)
    added_names = [name for name in second.class_table.ids if name in class_names]
    merged = replace(first, settings=settings).with_groups(
        groups,
        {group_id: copy.statistics for group_id, copy in selected.items()},
        table.with_classes([*table.ids, *added_names]),
    )
    merged = replace(
        merged,
        backbone_digest=first.backbone_digest or second.backbone_digest,
        calibration=first.calibration or second.calibration,
        previous_fit=None,  # `first` may have been fitted on a machine that rounds differently
    )
    # The thresholds of `second` stay valid if it gains nothing, even where its ids change.
    if second.thresholds and not merged.thresholds:
        renumbered = replace(second, class_table=merged.class_table)
        if renumbered.score_key == merged.score_key:
            return merged.with_thresholds(second.thresholds)
    return merged


def _merge_settings(first: Model, second: Model) -> Settings:
    """Give each setting that differs its default, which no order of merges can change."""
    first_values, second_values = first.settings.to_flat_dict(), second.settings.to_flat_dict()
    # The same weights can be in another directory on each machine.
    keys = first.settings.find_differing_keys(second.settings) - {
        "backbone.weights",
        "crops.weights",
    }
    if keys.intersection(SIDE_KEYS):
        keys.update(SIDE_KEYS)
    if first.settings.proposals.network_name != second.settings.proposals.network_name:
        keys.update(("proposals.weights", "proposals.side"))  # these describe one network
    defaults = Settings().to_flat_dict()
    fixed_keys = Settings.FIXED_BY_LEARNING
    if not (first.settings.has_single_size and second.settings.has_single_size):
        fixed_keys = fixed_keys - set(SIDE_KEYS)
    differences = [
        f"{key} is {first_values[key]} in one and {second_values[key]} in the other"
        for key in sorted(keys & fixed_keys)
        if first_values[key] != second_values[key]
    ]
    digests = first.backbone_digest, second.backbone_digest
    if not is_same_weights(*digests):
        differences.append(f"backbone.weights is {digests[0]} in one and {digests[1]} in the other")
    if len(crop_digests := first.crop_digests | second.crop_digests) > 1:
        differences.append("crops.weights is {} in one and {} in the other".format(*crop_digests))
    if differences:
        raise ModelError(f"The models cannot merge: {'; '.join(differences)}.")
    base = first if first.groups or not second.groups else second
    crop_source = second if second.crop_digests and not first.crop_digests else base
    crop_weights = crop_source.settings.crops.weights
    overrides = {key: defaults[key] for key in keys} | {"crops.weights": crop_weights}
    settings = base.settings.apply_overrides(overrides)
    if reset_keys := {key for key in keys if first_values[key] != second_values[key]}:
        log.warning(
            "Settings that differ between the models get their defaults: %s.",
            settings.format_assignments(reset_keys),
        )
    return settings


def _merge_copies(copies: Sequence[_GroupCopy]) -> _GroupCopy:
    """Return a group with the first copy's name, and the classes and renames of every copy."""
    if len(copies) == 1:  # without reading its file
        return copies[0]
    name, renames = copies[0].group.name, dict[str, str]()
    for copy in copies:
        for stored_name, class_name in copy.group.renames.items():
            if renames.setdefault(stored_name, class_name) != class_name:
                raise ModelError(
                    f"The class {stored_name!r} of the group {name!r} is renamed to "
                    f"{renames[stored_name]!r} in one model and to {class_name!r} in the other. "
                    "Give it the same name in both before merging."
                )
    stored_classes = {name for copy in copies for name in copy.group.stored_classes}
    complete_copies = [copy for copy in copies if set(copy.group.stored_classes) == stored_classes]
    if not complete_copies:
        raise ModelError(
            f"Each model has forgotten other classes of the group {name!r}. Forget the same "
            "classes in both, or that group in one, before merging."
        )
    # Even with equal plans, two machines round a group's features differently.
    group, statistics = max(
        complete_copies,
        key=lambda copy: (
            copy.statistics.is_intact(),
            copy.group.plan.precedence,
            copy.statistics.digest,
        ),
    )
    return _GroupCopy(group.with_name(name).with_renames(renames), statistics)
