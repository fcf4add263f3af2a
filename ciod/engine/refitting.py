"""Fit an edited model at a cost that does not grow with its number of groups.

Sums of integers are exact in float64, so a total of some groups stands in for them bit for bit.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ciod.engine.trainer import StatisticsAccumulator, Trainer
from ciod.errors import CorruptModelError
from ciod.model.fit_cache import Total
from ciod.model.groups import Group
from ciod.model.parameters import FittedParameters
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile

log = logging.getLogger(__name__)

# A total takes about 200 MB. It is kept only for groups that take more.
MIN_TOTAL_GROUP_COUNT = 4
MIN_TOTAL_INPUT_BYTES = 200_000_000
# Adding fewer bytes of groups in each fit is faster than writing the total again.
MIN_REFRESH_BYTES = 16_000_000


def refit_model(model: Model) -> Model:
    """Return the model with the parameters of `Trainer.fit_model`, and with its `total` renewed."""
    trainer = Trainer(model.settings)
    if model.settings.has_single_size:  # the dissertation's statistics are not integers
        return replace(model, fitted=trainer.fit_model(model), previous_fit=None)
    accumulator, total = _add_stable_groups(trainer, model)
    for group in model.groups:
        if not (total and group.id in total.group_keys):
            accumulator.add_group(group, model.statistics[group.id].read_arrays())
    previous_ppca = model.previous_fit.ppca if model.previous_fit else None
    fitted = FittedParameters(accumulator.fit_heads(), *accumulator.fit_class_models(previous_ppca))
    return replace(model, fitted=fitted, total=total, previous_fit=None)


def _add_stable_groups(
    trainer: Trainer, model: Model
) -> tuple[StatisticsAccumulator, Total | None]:
    """Return an accumulator for all groups that holds those of the total, and that total."""
    total, arrays = model.total, {}
    try:
        arrays = total.file.read_arrays() if total else {}
    except CorruptModelError as error:
        log.info("%s It only caches the sum of the groups, which is computed again.", error)
        total = None
    included = [group for group in model.groups if total and group.id in total.group_keys]
    missing = [group for group in _list_stable_groups(model) if group not in included]
    if _is_worth_adding(model, included, missing):
        accumulator = StatisticsAccumulator(trainer, [*included, *missing])
        accumulator.add_total(included, arrays)
        arrays.clear()  # each array is then freed once it is copied
        for group in missing:
            accumulator.add_group(group, model.statistics[group.id].read_arrays())
        included, arrays = [*included, *missing], accumulator.to_total_arrays()
        group_keys = {group.id: model.group_keys[group.id] for group in included}
        total = Total(group_keys, TensorFile.from_arrays(arrays))
    accumulator = StatisticsAccumulator(trainer, model.groups)
    accumulator.add_total(included, arrays)
    return accumulator, total


def _list_stable_groups(model: Model) -> list[Group]:
    """Leave out the last group that changed, which is the likeliest to be updated or forgotten."""
    previous_keys = model.previous_fit.group_keys if model.previous_fit else {}
    changed_ids = [
        key for key, value in model.group_keys.items() if previous_keys.get(key) != value
    ]
    return [group for group in model.groups if group.id not in changed_ids[-1:]]


def _is_worth_adding(model: Model, included: Sequence[Group], missing: Sequence[Group]) -> bool:
    size = sum(model.statistics[group.id].size for group in missing)
    if included:
        return bool(missing) and size >= MIN_REFRESH_BYTES
    return len(missing) >= MIN_TOTAL_GROUP_COUNT and size >= MIN_TOTAL_INPUT_BYTES
