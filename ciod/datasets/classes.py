"""Normalize, count and select class names."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

from ciod.errors import CiodError, DatasetError, ModelError, suggest_name
from ciod.structures.sample import Sample


def normalize_class_name(name: str) -> str:
    """Apply Unicode NFC, and replace each run of white space with one space."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def parse_new_class_name(name: str) -> str:
    """Normalize a name that the user typed. Raise `CiodError` if label files cannot hold it."""
    normalized = normalize_class_name(name)
    if not normalized or {"Cc", "Cs"}.intersection(map(unicodedata.category, normalized)):
        raise CiodError(f"The class name {name!r} is blank, or has a control character.")
    return normalized


def select_model_class(name: str, class_names: Sequence[str]) -> str:
    """Return the one of a model's `class_names` that the user typed, or raise `ModelError`."""
    if (normalized := normalize_class_name(name)) not in class_names:
        raise ModelError(f"The model has no class {name!r}. {suggest_name(name, class_names)}")
    return normalized


def count_boxes(samples: Iterable[Sample]) -> Counter[str]:
    """Count the boxes of each class that are neither crowd nor difficult."""
    return Counter(
        label for sample in samples for label in compress(sample.labels, ~sample.ignored)
    )


def get_class_names(samples: Iterable[Sample]) -> list[str]:
    """Return the sorted names of the classes that have a box to learn from."""
    return sorted(count_boxes(samples))


def select_classes(samples: Sequence[Sample], requested: Sequence[str] | None) -> list[str]:
    """Return the `requested` classes, or all for None, sorted and without duplicates.

    Raises:
        DatasetError: `requested` is empty, or has a class with no box to learn from.
    """
    available = get_class_names(samples)
    if not available:
        raise DatasetError("These images have no boxes to learn from.")
    if requested is None:
        return available
    selected = {
        normalize_class_name(str(name))
        for name in ([requested] if isinstance(requested, str) else requested)
    } - {""}
    if not selected:
        raise DatasetError(f"The list of classes is empty. {suggest_name('', available)}")
    if unknown := sorted(selected.difference(available)):
        labelled = {label for sample in samples for label in sample.labels}
        raise DatasetError(
            "\n".join(_describe_unknown_class(name, available, labelled) for name in unknown)
        )
    return sorted(selected)


def _describe_unknown_class(name: str, available: list[str], labelled: set[str]) -> str:
    if name in labelled:
        return f"Class {name!r} has only crowd or difficult boxes, which are not learned."
    return f"No box in these images has the class {name!r}. {suggest_name(name, available)}"
