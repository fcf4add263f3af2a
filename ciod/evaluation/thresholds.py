"""Choose a class's score threshold from its matched detections."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from ciod.errors import CiodError
from ciod.evaluation.error_analysis import Match, MatchType
from ciod.runtime.arguments import check_type

type Outcome = tuple[float, bool]
"""A detection's score, and whether it is correct."""


class OperatingPoint(NamedTuple):
    """A threshold, and the metrics at IoU 0.5 of the detections that reach it."""

    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Objective:
    """A minimum `precision`, a minimum `recall`, or with neither the highest F1."""

    precision: float | None = None
    recall: float | None = None

    def __post_init__(self) -> None:
        """Raise `CiodError` if both are given, or one is out of range."""
        if self.precision is not None and self.recall is not None:
            raise CiodError("Give either precision or recall, not both.")
        for name, value in vars(self).items():
            check_type(name, value, Real | None, "a number")
            if value is not None and not 0 < value <= 1:
                raise CiodError(f"{name} must be above 0 and at most 1, not {value}.")

    def is_met(self, point: OperatingPoint) -> bool:
        """Return whether `point` reaches the minimum."""
        return point.precision >= (self.precision or 0) and point.recall >= (self.recall or 0)

    def select_point(
        self, outcomes: Sequence[Outcome], ground_truth_count: int
    ) -> OperatingPoint | None:
        """Return the best point that reaches the minimum, or else the nearest to it.

        Returns:
            None if no detection is correct.
        """

        def rank_point(point: OperatingPoint) -> tuple[float, ...]:
            if self.precision:
                return min(point.precision, self.precision), point.recall, point.precision
            if self.recall:
                return min(point.recall, self.recall), point.precision, point.recall
            return (point.f1,)

        points = list_operating_points(outcomes, ground_truth_count)
        return max((point for point in points if point.recall), key=rank_point, default=None)


def collect_outcomes(matches: Iterable[Match]) -> defaultdict[str, list[Outcome]]:
    """Return the outcomes of the detections, by their class."""
    outcomes = defaultdict(list)
    for match in matches:
        if match.type != MatchType.MISSED:
            outcomes[match.label].append((match.score, match.type == MatchType.CORRECT))
    return outcomes


def list_operating_points(
    outcomes: Sequence[Outcome], ground_truth_count: int
) -> list[OperatingPoint]:
    """Return a point for each distinct score, descending. Its threshold is midway to the next."""
    if not outcomes or not ground_truth_count:
        return []
    scores, is_correct = np.array(sorted(outcomes, reverse=True), float).T
    correct_counts, kept_counts = is_correct.cumsum(), np.arange(1, len(scores) + 1)
    columns = np.column_stack(
        [
            (scores + np.append(scores[1:], scores[-1])) / 2,
            correct_counts / kept_counts,
            correct_counts / ground_truth_count,
            2 * correct_counts / (kept_counts + ground_truth_count),
        ]
    )
    # No threshold separates equal scores.
    return [OperatingPoint(*row) for row in columns[np.diff(scores, append=-1) != 0].tolist()]
