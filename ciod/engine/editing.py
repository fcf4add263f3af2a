"""Rename, join and forget the classes of a model, without its images."""

import logging

from ciod.datasets.classes import parse_new_class_name, select_model_class
from ciod.engine.class_arrays import select_class_arrays
from ciod.model.image_records import hide_class_names
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile

log = logging.getLogger(__name__)


def rename_class(model: Model, old_name: str, new_name: str) -> Model:
    """Rename a class in every group. If `new_name` is a class, the two become one with its id.

    Raises:
        ModelError: There is no class `old_name`, or this is an export.
        CiodError: `new_name` is invalid.
    """
    model.require_statistics()
    old_name = select_model_class(old_name, model.classes)
    if (new_name := parse_new_class_name(new_name)) == old_name:
        return model
    if new_name in model.classes:
        _log_join(model, old_name, new_name)
    groups = [
        group.with_renames(
            {
                stored_name: new_name if name == old_name else name
                for stored_name, name in group.name_by_stored_name.items()
            }
        )
        for group in model.groups
    ]
    table = model.class_table.with_name(old_name, new_name)
    return model.with_groups(groups, model.statistics, table)


def forget_class(model: Model, class_name: str) -> Model:
    """Remove a class's own groups, and its targets and embeddings from the groups that it shares.

    Raises:
        ModelError: There is no such class, this is an export, or a shared group is damaged.
    """
    model.require_statistics()
    class_name = select_model_class(class_name, model.classes)
    groups, statistics = [], dict(model.statistics)
    for group in model.groups:
        if class_name not in group.classes:
            groups.append(group)
        elif len(group.classes) > 1:
            groups.append(reduced := group.without_class(class_name))
            with model.name_corrupt_groups():
                arrays = select_class_arrays(
                    statistics[group.id].read_arrays(), group.stored_classes, reduced.stored_classes
                )
            lost_names = set(group.stored_classes) - set(reduced.stored_classes)
            statistics[group.id] = TensorFile.from_arrays(hide_class_names(arrays, lost_names))
            log.warning(
                "The group %r has other classes, so its sums keep the rows that were sampled on "
                "%r, as background. To remove those too, learn the group again without that "
                "class, with --replace.",
                group.name,
                class_name,
            )
    return model.with_groups(groups, statistics)


def _log_join(model: Model, old_name: str, new_name: str) -> None:
    log.info("%r is a class already. It now includes the boxes of %r.", new_name, old_name)
    pairs = {pair for group in model.groups for pair in group.image_class_pairs}
    if image_count := sum(name == old_name and (image, new_name) in pairs for image, name in pairs):
        log.info(
            "%d image(s) have boxes of both. An object that had both labels counts twice.",
            image_count,
        )
