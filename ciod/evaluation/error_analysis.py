"""Classify each detection as correct or as one type of error.

The types follow Bolya et al., "TIDE: A General Toolbox for Identifying Object Detection Errors".
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ciod.ops.boxes import compute_intersections, compute_iou, get_sizes
from ciod.structures.detections import UNKNOWN, Detections
from ciod.structures.sample import Sample

MATCH_IOU = 0.5
LOCALIZATION_ERROR_IOU = 0.1


class MatchType(StrEnum):
    """The outcome for a detection or a ground-truth box. The report prints the values."""

    CORRECT = "correct"
    MISSED = "missed"
    WRONG_CLASS = "wrong class"
    LOOSE_BOX = "loose box"
    DUPLICATE = "duplicate"
    BACKGROUND = "background"
    UNKNOWN_OBJECT = UNKNOWN  # has no ground truth, so it is neither correct nor an error


FALSE_POSITIVE_TYPES = (
    MatchType.WRONG_CLASS,
    MatchType.LOOSE_BOX,
    MatchType.DUPLICATE,
    MatchType.BACKGROUND,
)


class Match(NamedTuple):
    """A classified detection, or a ground-truth box that was missed.

    Attributes:
        type: The outcome.
        sample: The image and its ground truth.
        label: The detection's class, or the missed box's.
        box: Shape (4,), xyxy in pixels.
        score: The detection's score, or 0 for a missed box.
        ground_truth_index: The related row of `sample.boxes`, if there is one.
    """

    type: MatchType
    sample: Sample
    label: str
    box: np.ndarray
    score: float
    ground_truth_index: int | None


def match_detections(sample: Sample, detections: Detections) -> Iterator[Match]:
    """Match one image's detections greedily by score, as COCO does.

    Yields:
        A match for each detection, except those on a crowd or difficult box of their class. Then
        one for each ground-truth box of the detector's classes that no detection relates to.
    """
    labels, ignored = np.array(sample.labels, str), sample.ignored
    evaluated = ~ignored & np.isin(labels, detections.classes)
    boxes, scores = detections.boxes, detections.scores
    coverage = compute_intersections(boxes, sample.boxes) / get_sizes(boxes).prod(1)[:, None]
    overlaps = np.where(sample.crowd, coverage, compute_iou(boxes, sample.boxes))
    matched, referenced = np.zeros((2, len(labels)), bool)
    for row, label in enumerate(detections.labels):
        same_class, overlapping = labels == label, overlaps[row] >= MATCH_IOU
        nearby = overlaps[row] >= LOCALIZATION_ERROR_IOU
        rules = [
            (MatchType.CORRECT, evaluated & same_class & overlapping & ~matched),
            (None, ignored & same_class & overlapping),
            (MatchType.DUPLICATE, evaluated & same_class & overlapping),
            (MatchType.WRONG_CLASS, evaluated & overlapping),
            (MatchType.LOOSE_BOX, evaluated & same_class & nearby),
        ]
        no_rule = MatchType.BACKGROUND, None
        match_type, eligible = next((rule for rule in rules if rule[1].any()), no_rule)
        index = None if eligible is None else int(np.where(eligible, overlaps[row], -1).argmax())
        if index is not None:
            matched[index] |= match_type == MatchType.CORRECT
            referenced[index] = True
        if match_type:
            yield Match(match_type, sample, label, boxes[row], float(scores[row]), index)
    for index in np.flatnonzero(evaluated & ~referenced).tolist():
        yield Match(MatchType.MISSED, sample, sample.labels[index], sample.boxes[index], 0, index)


def compute_confusion_matrix(matches: Iterable[Match]) -> Counter[tuple[str | None, str | None]]:
    """Count the pairs (true class, detected class), where None is the background.

    Each ground-truth box counts once. Its other detections count as detections of the background.
    """
    counts = Counter[tuple[str | None, str | None]]()
    matches_by_object: dict[tuple[Sample, int], list[Match]] = defaultdict(list)
    for match in matches:
        if match.ground_truth_index is None:
            counts[None, match.label] += 1
        else:
            matches_by_object[match.sample, match.ground_truth_index].append(match)
    for (sample, index), related in matches_by_object.items():
        localized_labels = _get_labels(related, MatchType.CORRECT, MatchType.WRONG_CLASS)
        other_labels = _get_labels(related, MatchType.LOOSE_BOX, MatchType.DUPLICATE)
        counts[sample.labels[index], localized_labels[0] if localized_labels else None] += 1
        counts.update((None, label) for label in localized_labels[1:] + other_labels)
    return counts


def _get_labels(matches: Sequence[Match], *types: MatchType) -> list[str]:
    """Return the labels of the matches of these types, in the order of `types`."""
    return [match.label for match_type in types for match in matches if match.type == match_type]
