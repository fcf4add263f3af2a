"""AP and AP50 by pycocotools, with crowd and difficult boxes ignored."""

import contextlib
import io
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ciod.ops.boxes import xyxy_to_xywh
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

type Annotation = dict[str, Any]

MAX_DETECTIONS_PER_CLASS = 100  # in one image, as COCO defines AP
METRIC_NAMES = "ap", "ap50"
UNCAPPED_METRIC_NAMES = "ap_uncapped", "ap50_uncapped"


@dataclass(frozen=True)
class Metrics:
    """The COCO metrics of each class that has a ground-truth box. All values are in 0..1.

    Attributes:
        per_class: By class name, its `ap` and `ap50`. If any image has more boxes or detections of
            a class than COCO's cap, each class also has `ap_uncapped` and `ap50_uncapped`.
        precisions: By class name, its precision at IoU 0.5 for 101 evenly spaced recalls.
    """

    per_class: dict[str, dict[str, float]]
    precisions: dict[str, list[float]] = field(default_factory=dict)

    def get_mean(self, metric: str, classes: Sequence[str] | None = None) -> float | None:
        """Return the mean `ap` or `ap50` of `classes` (all by default), or None if none has one."""
        names = self.per_class if classes is None else self.per_class.keys() & classes
        values = [self.per_class[name][metric] for name in sorted(names)]
        return float(np.mean(values)) if values else None

    def get_means(self, classes: Sequence[str] | None = None) -> dict[str, Any]:
        """Return `get_mean` for `ap` and `ap50`, and for the uncapped metrics if there are any."""
        metrics = next(iter(self.per_class.values()), METRIC_NAMES)
        return {metric: self.get_mean(metric, classes) for metric in metrics}

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `ciod evaluate --json` prints."""
        return self.get_means() | {"per_class": self.per_class}


def compute_metrics(
    samples: Sequence[Sample], detections_by_image: Sequence[Detections], classes: Sequence[str]
) -> Metrics:
    """Evaluate detections against the ground truth.

    Each class is evaluated alone, on the images where it is labeled or detected. Given all classes
    at once, pycocotools would visit every pair of an image and a class.

    Args:
        samples: The ground truth.
        detections_by_image: The detections of each sample, in pixels.
        classes: The classes to evaluate. Those with only ignored boxes, or none, are omitted.
    """
    ground_truth: dict[str, list[Annotation]] = defaultdict(list)
    scored_boxes: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for image_id, (sample, detections) in enumerate(zip(samples, detections_by_image, strict=True)):
        boxes, ignored = xyxy_to_xywh(sample.boxes).tolist(), sample.ignored
        for index, label in enumerate(sample.labels):
            flags = {"iscrowd": ignored[index], "is_region": sample.crowd[index]}
            ground_truth[label].append({"image_id": image_id, "bbox": boxes[index]} | flags)
        rows = np.column_stack([xyxy_to_xywh(detections.boxes.astype(float)), detections.scores])
        for class_id in np.unique(detections.class_ids):
            class_rows = rows[detections.class_ids == class_id]
            scored_boxes[detections.classes[class_id]].append((image_id, class_rows))

    per_class, uncapped, precisions = {}, {}, {}
    for name in sorted(classes):
        if not all(annotation["iscrowd"] for annotation in ground_truth[name]):
            results = [
                {"image_id": image_id, "bbox": box, "score": score}
                for image_id, rows in scored_boxes[name]
                for *box, score in rows.tolist()
            ]
            curves = _compute_precision_curves(_Evaluator, ground_truth[name], results)
            per_class[name], precisions[name] = (
                _average_curves(curves, METRIC_NAMES),
                curves[0].tolist(),
            )
            if _exceeds_cap(ground_truth[name]) or _exceeds_cap(results):
                curves = _compute_precision_curves(_UncappedEvaluator, ground_truth[name], results)
                uncapped[name] = _average_curves(curves, UNCAPPED_METRIC_NAMES)
    if uncapped:
        for name, values in per_class.items():
            values |= uncapped.get(name) or dict(
                zip(UNCAPPED_METRIC_NAMES, values.values(), strict=True)
            )
    return Metrics(per_class, precisions)


def _exceeds_cap(annotations: list[Annotation]) -> bool:
    counts = Counter(annotation["image_id"] for annotation in annotations)
    return max(counts.values(), default=0) > MAX_DETECTIONS_PER_CLASS


def _average_curves(curves: np.ndarray, names: tuple[str, str]) -> dict[str, float]:
    """Return the AP and the AP50 under these two names."""
    return dict(zip(names, [float(curves.mean()), float(curves[0].mean())], strict=True))


def _compute_precision_curves(
    evaluator_class: type[_Evaluator], ground_truth: list[Annotation], results: list[Annotation]
) -> np.ndarray:
    """Return one class's precisions, of shape (10 IoU thresholds, 101 recalls)."""
    image_ids = {annotation["image_id"] for annotation in ground_truth + results}
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = evaluator_class(
            _build_coco(ground_truth, image_ids), _build_coco(results, image_ids)
        )
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator.eval["precision"][:, :, 0, 0, 0]


class _Evaluator(COCOeval):
    """COCOeval with Pascal VOC's difficult boxes.

    VOC ignores any number of matches to a difficult box, as COCO does for a crowd. But it matches
    them by plain IoU, whereas COCO ignores every detection inside a crowd's region.
    """

    max_detections = MAX_DETECTIONS_PER_CLASS

    def __init__(self, ground_truth: COCO, results: COCO) -> None:
        super().__init__(ground_truth, results, "bbox")
        self.params.areaRng, self.params.areaRngLbl = [[0, np.inf]], ["all"]
        self.params.maxDets = [self.max_detections]

    def computeIoU(self, image_id: int, category_id: int) -> Any:
        ground_truth = self._gts[image_id, category_id]
        results = sorted(self._dts[image_id, category_id], key=lambda result: -result["score"])
        if not ground_truth or not results:
            return []
        return mask.iou(
            [result["bbox"] for result in results[: self.max_detections]],
            [annotation["bbox"] for annotation in ground_truth],
            [int(annotation["is_region"]) for annotation in ground_truth],
        )


class _UncappedEvaluator(_Evaluator):
    """Scores every detection. COCOeval's own matching visits each pair of boxes in Python."""

    max_detections = sys.maxsize

    def evaluateImg(self, image_id: int, category_id: int, *_limits: Any) -> dict[str, Any]:
        ground_truth, results = self._gts[image_id, category_id], self._dts[image_id, category_id]
        is_ignored = np.array([annotation["iscrowd"] for annotation in ground_truth], bool)
        ious = np.reshape(self.ious[image_id, category_id], (len(results), len(ground_truth)))
        thresholds = self.params.iouThrs
        is_matched = np.zeros((len(thresholds), len(results)), bool)
        is_free = np.tile(~is_ignored, (len(thresholds), 1))
        for row, row_ious in enumerate(ious):
            # The highest IoU first, and the later box on a tie.
            nearby = np.flatnonzero(row_ious >= thresholds[0])
            for column in nearby[np.argsort(row_ious[nearby], kind="stable")[::-1]]:
                is_match = (
                    is_free[:, column] & ~is_matched[:, row] & (row_ious[column] >= thresholds)
                )
                is_matched[:, row] |= is_match
                is_free[:, column] &= ~is_match
        is_on_ignored = ious[:, is_ignored].max(1, initial=0) >= thresholds[:, None]
        return {
            "dtScores": sorted((result["score"] for result in results), reverse=True),
            "dtMatches": is_matched,
            "dtIgnore": is_on_ignored & ~is_matched,
            "gtIgnore": is_ignored,
        }


def _build_coco(annotations: list[Annotation], image_ids: set[int]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in image_ids],
        "categories": [{"id": 0}],
        # Ids start at 1, because pycocotools uses 0 for "no match".
        "annotations": [
            row | {"id": row_id, "category_id": 0, "area": row["bbox"][2] * row["bbox"][3]}
            for row_id, row in enumerate(annotations, start=1)
        ],
    }
    coco.createIndex()
    return coco
