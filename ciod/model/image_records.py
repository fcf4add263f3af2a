"""What a group's statistics record about each image, so that its rows can be subtracted again."""

import json
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ciod.runtime.hashing import hash_json
from ciod.structures.arrays import Arrays
from ciod.structures.sample import Sample

# The name of the array that holds the records, as UTF-8 JSON.
IMAGE_RECORDS = "image records"


@dataclass(frozen=True, eq=False)
class _RecordedSample(Sample):
    """Keeps the seed and the box order of its rows when a label is replaced by its alias."""

    seed: str

    @property
    def annotation_digest(self) -> str:
        return self.seed

    def keep_classes(self, classes: Container[str]) -> Sample:
        if all(label in classes for label in self.labels):
            return self
        return Sample.from_dict(self.to_dict(), self.path).keep_classes(classes)


class ImageRecord(NamedTuple):
    """One learned image.

    Attributes:
        sample: Its labels: stored class names, or aliases. The path is not stored.
        rows_digest: Of the rows that it added.
    """

    sample: Sample
    rows_digest: str

    def matches(self, sample: Sample) -> bool:
        """Return whether `sample` has exactly this image and these labels."""
        return self.sample.to_dict() == sample.to_dict()

    def with_labels(self, names: Mapping[str, str]) -> ImageRecord:
        """Return the record of the same rows, with these new names by label."""
        labels = tuple(names.get(label, label) for label in self.sample.labels)
        return self._replace(sample=replace(_parse_sample(self._to_dict()), labels=labels))

    def _to_dict(self) -> dict[str, Any]:
        digests = {"seed": self.sample.annotation_digest, "rows": self.rows_digest}
        return self.sample.to_dict() | digests


def get_alias(class_name: str) -> str:
    """Return the label that stands for a forgotten class. No class name has a tab."""
    return "\t" + hash_json(class_name)


def encode_records(records: Mapping[str, ImageRecord]) -> dict[str, np.ndarray]:
    """Return the stored form of records by image digest. Their order changes no byte."""
    items = [records[digest]._to_dict() for digest in sorted(records)]
    content = json.dumps(items, separators=(",", ":")).encode()
    return {IMAGE_RECORDS: np.frombuffer(content, np.uint8)}


def decode_records(arrays: Arrays) -> dict[str, ImageRecord]:
    """Return a group's records by image digest. Empty if it was learned without them."""
    items = json.loads(arrays[IMAGE_RECORDS].tobytes()) if IMAGE_RECORDS in arrays else []
    return {item["digest"]: ImageRecord(_parse_sample(item), item["rows"]) for item in items}


def hide_class_names(arrays: Arrays, class_names: Iterable[str]) -> Arrays:
    """Return a group's statistics with these labels replaced by their aliases in its records."""
    aliases = {name: get_alias(name) for name in class_names}
    if not aliases or IMAGE_RECORDS not in arrays:
        return arrays
    records = {key: record.with_labels(aliases) for key, record in decode_records(arrays).items()}
    return {**arrays, **encode_records(records)}


def _parse_sample(item: Mapping[str, Any]) -> _RecordedSample:
    return _RecordedSample(**vars(Sample.from_dict(item, Path())), seed=item["seed"])
