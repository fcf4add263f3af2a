"""A data set, independent of its format."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ciod.datasets.splits import find_matching_splits, select_split
from ciod.structures.sample import Sample


class BoxCorrection(NamedTuple):
    """A box that was skipped or clipped."""

    action: str  # "skipped" or "clipped"
    reason: str
    split: str
    origin: str  # the label file, and the image in it where it has many


@dataclass(frozen=True, eq=False)
class Dataset:
    """The splits that were read, by the data set's own names, with notes for the user."""

    name: str
    format: str  # the name of a `DatasetFormat`
    root: Path
    splits: dict[str, list[Sample]]
    notes: list[str] = field(default_factory=list)
    corrections: list[BoxCorrection] = field(default_factory=list)
    is_single_file: bool = False  # a label file given by itself is both learned and scored
    self_contained: bool = False  # every file that was read lies below `root`

    @property
    def has_validation(self) -> bool:
        """Whether `get_validation_samples` has a default split."""
        return self.is_single_file or bool(find_matching_splits(self.splits, "validation"))

    def get_train_samples(self, split: str | None = None) -> list[Sample]:
        """Return `split`, else the train split, else the images that are in no split."""
        return self.splits[select_split(self.splits, split or "train", self.root)]

    def get_validation_samples(self, split: str | None = None) -> list[Sample]:
        """Return `split`, else val or valid, else test. The train split is never the default."""
        if self.is_single_file and split in (None, "validation"):
            return self.get_train_samples()
        return self.splits[select_split(self.splits, split or "validation", self.root)]

    def get_summary(self) -> dict[str, Any]:
        """Return JSON-compatible counts of images, boxes and corrections."""
        return {
            "format": self.format,
            "splits": {name: _summarize_split(samples) for name, samples in self.splits.items()},
            "skipped": self._summarize_corrections("skipped"),
            "clipped": self._summarize_corrections("clipped"),
            "notes": self.notes,
        }

    def _summarize_corrections(self, action: str) -> list[dict[str, Any]]:
        origins = defaultdict(list)
        for correction in self.corrections:
            if correction.action == action:
                origins[correction.split, correction.reason].append(correction.origin)
        return [
            {"split": split, "reason": reason, "boxes": len(files), "files": sorted(set(files))}
            for (split, reason), files in origins.items()
        ]


def _summarize_split(samples: list[Sample]) -> dict[str, Any]:
    boxes = Counter(label for sample in samples for label in sample.labels)
    return {
        "images": len(samples),
        "boxes": dict(sorted(boxes.items())),
        "background": sum(not sample.labels for sample in samples),
        "crowd": sum(int(sample.crowd.sum()) for sample in samples),
        "difficult": sum(int(sample.difficult.sum()) for sample in samples),
    }
