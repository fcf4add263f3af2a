"""The content of a report, derived from a model's detections on labeled images."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ciod.datasets import count_boxes
from ciod.evaluation.coco import Metrics
from ciod.evaluation.error_analysis import Match, MatchType, match_detections
from ciod.evaluation.forgetting import Forgetting
from ciod.evaluation.label_errors import find_label_errors
from ciod.evaluation.thresholds import Objective, OperatingPoint, collect_outcomes
from ciod.model.groups import Group
from ciod.settings import MIN_SCORE
from ciod.structures.detections import UNKNOWN, Detections
from ciod.structures.sample import Sample

# Most detections score below this, and no useful threshold does.
MIN_SUGGESTED_THRESHOLD = 0.1
# Advice is given only below this AP50, or for at least this gain in F1.
MAX_WEAK_AP50 = 0.9
MIN_F1_GAIN = 0.05


class StageTiming(NamedTuple):
    """The cost of one stage.

    Attributes:
        stage: Its name.
        seconds: Its wall time, or None if it never ran on this machine.
        computed: The number of images for which it computed arrays.
        reused: The number of images whose arrays were stored already.
        skipped: Whether it did not run this time. The figures are then those of its last run.
    """

    stage: str
    seconds: float | None
    computed: int = 0
    reused: int = 0
    skipped: bool = False


class ClassSummary(NamedTuple):
    """One row of the table of classes. The metrics are None if no evaluated image has the class."""

    name: str
    learned_box_count: int
    ground_truth_count: int
    ap50: float | None
    ap: float | None
    precisions: Sequence[float]
    best_point: OperatingPoint | None
    error_counts: Counter[MatchType]


@dataclass(frozen=True)
class ReportData:
    """The inputs of a report, and the analyses of them.

    Attributes:
        dataset_name: The data set's path or description, for the title.
        groups: The model's groups, in the order of learning.
        samples: The evaluated images.
        detections_by_image: The final model's detections in each sample, with no score threshold.
        steps: The metrics after each group that has classes. An export has only the last.
        timings: The cost of each stage.
        calibrated_classes: Those that have a threshold of their own.
    """

    dataset_name: str
    groups: Sequence[Group]
    samples: Sequence[Sample]
    detections_by_image: Sequence[Detections]
    steps: Sequence[Metrics]
    timings: Sequence[StageTiming]
    calibrated_classes: Collection[str] = ()

    @cached_property
    def forgetting(self) -> Forgetting | None:
        """The metrics by step and group, or None if the earlier steps are not known."""
        classes = {group.name: group.classes for group in self.groups if not group.is_background}
        return Forgetting(classes, self.steps) if len(self.steps) >= len(classes) else None

    @cached_property
    def matches(self) -> list[Match]:
        """The matches at the default score threshold."""
        return self._match_above(MIN_SCORE)

    @cached_property
    def classes(self) -> list[ClassSummary]:
        """A summary of each class, by ascending AP50. Classes without ground truth come last."""
        learned_counts = sum((Counter(group.box_counts) for group in self.groups), Counter[str]())
        ground_truth_counts = count_boxes(self.samples)
        outcomes = collect_outcomes(self._match_above(MIN_SUGGESTED_THRESHOLD))
        error_counts = defaultdict[str, Counter[MatchType]](Counter)
        for match in self.matches:
            if match.type != MatchType.CORRECT:
                error_counts[match.label][match.type] += 1
        metrics = self.steps[-1]
        summaries = [
            ClassSummary(
                name=name,
                learned_box_count=learned_counts[name],
                ground_truth_count=ground_truth_counts[name],
                ap50=metrics.get_mean("ap50", [name]),
                ap=metrics.get_mean("ap", [name]),
                precisions=metrics.precisions.get(name, ()),
                best_point=Objective().select_point(outcomes[name], ground_truth_counts[name]),
                error_counts=error_counts[name],
            )
            for name in sorted(learned_counts.keys() | metrics.per_class.keys())
        ]
        return sorted(summaries, key=lambda row: np.inf if row.ap50 is None else row.ap50)

    @property
    def weak_classes(self) -> list[ClassSummary]:
        """The evaluated classes that more examples can improve, by ascending AP50."""
        return [row for row in self.classes if row.ap50 is not None and row.ap50 < MAX_WEAK_AP50]

    @cached_property
    def miscalibrated_classes(self) -> list[str]:
        """The learned classes with the default threshold whose F1 another would clearly raise."""
        outcomes, names = collect_outcomes(self.matches), []
        for row in self.classes:
            if row.best_point and row.learned_box_count and row.name not in self.calibrated_classes:
                is_correct = [flag for _, flag in outcomes[row.name]]
                default_f1 = 2 * sum(is_correct) / (len(is_correct) + row.ground_truth_count)
                if row.best_point.f1 - default_f1 >= MIN_F1_GAIN:
                    names.append(row.name)
        return names

    @cached_property
    def label_errors(self) -> list[Match]:
        """The confident detections that have no label, or that contradict one."""
        return find_label_errors(self.matches)

    @cached_property
    def unknown_objects(self) -> list[Match]:
        """The detections of no class, at the default score threshold."""
        return [
            Match(MatchType.UNKNOWN_OBJECT, sample, UNKNOWN, box, score, None)
            for sample, detections in zip(self.samples, self.detections_by_image, strict=True)
            for unknown in [detections[self._get_unknown_mask(detections)].above(MIN_SCORE)]
            for box, score in zip(unknown.boxes, unknown.scores, strict=True)
        ]

    def _match_above(self, min_score: float) -> list[Match]:
        matches: list[Match] = []
        for sample, detections in zip(self.samples, self.detections_by_image, strict=True):
            classified = detections[~self._get_unknown_mask(detections)]
            matches += match_detections(sample, classified.above(min_score))
        return matches

    def _get_unknown_mask(self, detections: Detections) -> np.ndarray:
        """Select the unknown objects. A learned class that is named `unknown` is not one."""
        is_learned = any(UNKNOWN in group.box_counts for group in self.groups)
        return (np.array(detections.labels, str) == UNKNOWN) & (not is_learned)
