"""The labelled classes that params.yaml does not mention."""

from collections.abc import Iterable, Sequence
from itertools import chain

from ciod.datasets.classes import normalize_class_name


def exclude_classes(names: Iterable[str], *excluded: Iterable[object]) -> list[str]:
    """Return the sorted `names` that none of the `excluded` lists of params.yaml has."""
    return sorted(set(names) - {normalize_class_name(str(name)) for name in chain(*excluded)})


def describe_new_classes(train: Sequence[str], validation_only: Sequence[str]) -> str:
    """Return a warning that names the classes and the remedy, or "" if there is none."""
    lines = []
    if train:
        lines.append(
            f"Labelled, but in no group and so not learned: {_format_names(train)}. "
            "Run `ciod init` to append them as a new group."
        )
    if validation_only:
        lines.append(
            "Labelled only in validation images, and so not learned: "
            f"{_format_names(validation_only)}."
        )
    if lines:
        lines.append("To leave a class out, add it to data.ignored_classes in params.yaml.")
    return "\n".join(lines)


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
