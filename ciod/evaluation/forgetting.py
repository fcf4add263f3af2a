"""Each group's accuracy after each learning step, as in the dissertation's Table 5.1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ciod.evaluation.coco import Metrics


@dataclass(frozen=True)
class Forgetting:
    """The metrics of a model that learns one group a step. `metric` is `ap` or `ap50`.

    Attributes:
        groups: Each group's classes by its name, in the order of learning.
        steps: The model's metrics after each group.
    """

    groups: Mapping[str, Sequence[str]]
    steps: Sequence[Metrics]

    def get_matrix(self, metric: str) -> list[list[float | None]]:
        """Return means by step, then by group. A group that is not learned yet has None."""
        return [
            [
                metrics.get_mean(metric, classes) if group_index <= step else None
                for group_index, classes in enumerate(self.groups.values())
            ]
            for step, metrics in enumerate(self.steps)
        ]

    def get_overall_means(self, metric: str) -> list[float | None]:
        """Return each step's mean over the classes learned so far, without unseen classes."""
        classes_by_step = accumulate(map(list, self.groups.values()))
        return [
            metrics.get_mean(metric, classes)
            for metrics, classes in zip(self.steps, classes_by_step, strict=True)
        ]

    def get_mean_drop(self, metric: str) -> float:
        """Return the mean decrease of the earlier groups, from their own step to the last."""
        matrix = self.get_matrix(metric)
        pairs = [(matrix[index][index], matrix[-1][index]) for index in range(len(matrix) - 1)]
        drops = [first - last for first, last in pairs if first is not None and last is not None]
        return sum(drops) / max(len(drops), 1)
