"""The parts of a group's stored statistics that belong to one class.

A class has the arrays `prefix + name + "/..."` for each of `CLASS_PREFIXES`. It also has one of the
last columns, in sorted order, of each array of a head's targets, except for the side heads.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ciod.methods.base import CLASS_PREFIXES, CROP_SIDE_PREFIX
from ciod.model.groups import Group
from ciod.structures.arrays import Arrays

TARGET_SUFFIXES = "/y", "/xy", "/yy"


def rename_class_arrays(arrays: Arrays, group: Group) -> Iterator[Arrays]:
    """Yield parts whose sum is the group's statistics under the current names of its classes."""
    if not group.renames:
        yield arrays
        return
    names = group.name_by_stored_name
    yield _map_target_columns(arrays, group.stored_classes, names)
    for stored_name, name in names.items():
        yield {
            f"{_get_class_prefix(key)}{name}/{key.rpartition('/')[2]}": array
            for key, array in arrays.items()
            if _get_class_name(key) == stored_name
        }


def select_class_arrays(
    arrays: Arrays, stored_classes: Sequence[str], kept_classes: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the statistics of the sorted `stored_classes`, with only the `kept_classes`."""
    kept_names = {name: name for name in kept_classes}
    return _map_target_columns(arrays, stored_classes, kept_names) | {
        key: array for key, array in arrays.items() if _get_class_name(key) in kept_names
    }


def _get_class_prefix(key: str) -> str | None:
    return next(filter(key.startswith, CLASS_PREFIXES), None)


def _get_class_name(key: str) -> str | None:
    prefix = _get_class_prefix(key)
    return key.rpartition("/")[0].removeprefix(prefix) if prefix else None


def _map_target_columns(
    arrays: Arrays, stored_classes: Sequence[str], names: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """Return the arrays of no single class, with a column for each distinct value of `names`."""
    result = {key: array for key, array in arrays.items() if _get_class_name(key) is None}
    masks = [
        np.array([names.get(stored_name) == name for stored_name in stored_classes])
        for name in sorted(set(names.values()))
    ]
    for key, array in result.items():
        if key.endswith(TARGET_SUFFIXES) and not key.startswith(CROP_SIDE_PREFIX):
            shared, columns = np.split(array, [-len(stored_classes)], axis=-1)
            # A row has a target for at most one class, so Σ y² adds up too, and int8 suffices.
            sums = [columns[..., mask].sum(-1, array.dtype, keepdims=True) for mask in masks]
            result[key] = np.concatenate([shared, *sums], axis=-1)
    return result
