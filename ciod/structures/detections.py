"""The detections of one image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ciod.errors import CiodError
from ciod.ops.boxes import xyxy_to_xywh

if TYPE_CHECKING:
    import supervision

UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, highest score first.

    Attributes:
        boxes: Shape (n, 4), float32, 0-based xyxy in pixels of the upright image.
        class_ids: Shape (n,), indices into `classes`.
        scores: Shape (n,), float32 in 0..1, comparable across classes.
        classes: The model's classes by id, with "" for a removed one. Then any unseen classes,
            then `unknown`.
    """

    boxes: np.ndarray
    class_ids: np.ndarray
    scores: np.ndarray
    classes: Sequence[str]

    def __post_init__(self) -> None:
        """Check that the arrays are parallel."""
        if not self.boxes.shape == (*self.scores.shape, 4) == (*self.class_ids.shape, 4):
            raise ValueError(
                "boxes, class_ids and scores must have shapes (n, 4), (n,) and (n,), not "
                f"{self.boxes.shape}, {self.class_ids.shape} and {self.scores.shape}"
            )

    @property
    def labels(self) -> list[str]:
        """The class name of each detection."""
        return [self.classes[class_id] for class_id in self.class_ids]

    def __len__(self) -> int:
        """Return the number of detections."""
        return len(self.scores)

    def __getitem__(self, index: Any) -> Detections:
        """Select by index, slice or mask: `detections[detections.scores > 0.5]`."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        return Detections(self.boxes[rows], self.class_ids[rows], self.scores[rows], self.classes)

    def above(self, min_score: float) -> Detections:
        """Return the detections whose score is at least `min_score`."""
        return self[self.scores >= min_score]

    def __eq__(self, other: object) -> bool:
        """Compare labels, boxes and scores exactly."""
        return (
            isinstance(other, Detections)
            and self.labels == other.labels
            and np.array_equal(self.boxes, other.boxes)
            and np.array_equal(self.scores, other.scores)
        )

    def to_records(self, file_name: str) -> list[dict[str, Any]]:
        """Return the rows that `ciod detect` writes, with `bbox` as xywh in pixels."""
        return [
            {"file_name": file_name, "label": label, "bbox": box, "score": score}
            for label, box, score in self._iterate_rows()
        ]

    def to_coco(self, image_id: int, category_ids: Mapping[str, int]) -> list[dict[str, Any]]:
        """Return the detections in the COCO results format.

        Args:
            image_id: The image's id in the annotation file.
            category_ids: Each class name's id in the annotation file.

        Raises:
            CiodError: If `category_ids` lacks a detected class.
        """
        if missing := set(self.labels) - set(category_ids):
            raise CiodError(f"category_ids has no id for {', '.join(sorted(missing))}.")
        return [
            {"image_id": image_id, "category_id": category_ids[label], "bbox": box, "score": score}
            for label, box, score in self._iterate_rows()
        ]

    def to_supervision(self) -> supervision.Detections:
        """Convert to `supervision.Detections`, with the labels in `data["class_name"]`.

        Raises:
            CiodError: If supervision is not installed.
        """
        try:
            import supervision
        except ModuleNotFoundError as error:
            raise CiodError("to_supervision needs: pip install supervision") from error
        return supervision.Detections(
            xyxy=self.boxes,
            confidence=self.scores,
            class_id=self.class_ids,
            data={"class_name": np.array(self.labels, dtype=str)},
        )

    def _iterate_rows(self) -> Iterator[tuple[str, list[float], float]]:
        boxes = xyxy_to_xywh(self.boxes.astype(float)).round(3).tolist()
        return zip(self.labels, boxes, self.scores.astype(float).round(7).tolist(), strict=True)
