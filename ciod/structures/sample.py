"""One annotated image."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ciod.runtime.hashing import hash_json


@dataclass(frozen=True, eq=False)
class Sample:
    """One image and its n boxes. An image with no boxes is background.

    Attributes:
        path: Absolute.
        digest: The result of `compute_image_digest`, in hex.
        width: Of the upright image, in pixels.
        height: Of the upright image, in pixels.
        boxes: Shape (n, 4), float32, 0-based xyxy in pixels of the upright image.
        labels: Each box's class name.
        crowd: Shape (n,), bool: COCO's `iscrowd`.
        difficult: Shape (n,), bool: VOC's `difficult`.
    """

    path: Path
    digest: str
    width: int
    height: int
    boxes: np.ndarray
    labels: tuple[str, ...]
    crowd: np.ndarray
    difficult: np.ndarray

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], path: Path) -> Self:
        """Read the result of `to_dict`, for the image at `path`."""
        return cls(
            path=path,
            digest=values["digest"],
            width=values["width"],
            height=values["height"],
            boxes=np.array(values["boxes"], np.float32).reshape(-1, 4),
            labels=tuple(values["labels"]),
            crowd=np.array(values["crowd"], bool),
            difficult=np.array(values["difficult"], bool),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return all but the path, as JSON values."""
        return {
            "digest": self.digest,
            "width": self.width,
            "height": self.height,
            "boxes": self.boxes.tolist(),
            "labels": self.labels,
            "crowd": self.crowd.tolist(),
            "difficult": self.difficult.tolist(),
        }

    def keep_classes(self, classes: Container[str]) -> Sample:
        """Return the sample with only these classes' boxes, sorted by label and coordinates."""
        rows = [row for row, label in enumerate(self.labels) if label in classes]
        rows.sort(key=lambda row: (self.labels[row], *self.boxes[row]))
        return replace(
            self,
            boxes=self.boxes[rows],
            labels=tuple(self.labels[row] for row in rows),
            crowd=self.crowd[rows],
            difficult=self.difficult[rows],
        )

    @property
    def ignored(self) -> np.ndarray:
        """Shape (n,), bool: the boxes that are neither learned nor scored."""
        return self.crowd | self.difficult

    @property
    def size(self) -> tuple[int, int]:
        """The width and height."""
        return self.width, self.height

    @property
    def normalized_boxes(self) -> np.ndarray:
        """Shape (n, 4), float32, xyxy in 0..1."""
        return self.boxes / np.array(self.size * 2, np.float32)

    @property
    def annotation_digest(self) -> str:
        """A digest of the image and its annotations, with boxes rounded to 0.01 pixels."""
        boxes = (self.boxes * 100).round().astype(int).tolist()
        return hash_json([self.digest, self.labels, boxes, self.ignored.tolist()])
