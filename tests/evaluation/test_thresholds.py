import pytest
from hypothesis import given
from hypothesis import strategies as st

from ciod.evaluation.thresholds import Objective

SCORES = [0.125, 0.25, 0.5, 0.75, 1.0]


def compute_metrics(outcomes, box_count, threshold):
    kept = [is_correct for score, is_correct in outcomes if score >= threshold]
    return sum(kept) / len(kept), sum(kept) / box_count, 2 * sum(kept) / (len(kept) + box_count)


@given(
    outcomes=st.lists(st.tuples(st.sampled_from(SCORES), st.booleans()), max_size=12),
    missed_count=st.integers(0, 3),
    minimum=st.sampled_from([0.3, 0.6, 1]),
)
def test_each_objective_matches_an_exhaustive_search(outcomes, missed_count, minimum):
    outcomes = [*outcomes, (0.5, True)]
    box_count = sum(is_correct for _, is_correct in outcomes) + missed_count
    rows = [compute_metrics(outcomes, box_count, score) for score, _ in outcomes]
    assert Objective().select_point(outcomes, box_count).f1 == max(row[2] for row in rows)
    for index, name in enumerate(("precision", "recall")):
        objective = Objective(**{name: minimum})
        threshold, *metrics = point = objective.select_point(outcomes, box_count)
        assert tuple(metrics) == compute_metrics(outcomes, box_count, threshold)
        feasible_values = [row[1 - index] for row in rows if row[index] >= minimum]
        assert objective.is_met(point) == bool(feasible_values)
        if feasible_values:
            assert metrics[1 - index] == max(feasible_values)
        else:
            assert metrics[index] == max(row[index] for row in rows)


def test_a_threshold_lies_midway_between_scores_and_needs_a_correct_detection():
    outcomes = [(0.9, True), (0.8, False), (0.7, True), (0.5, False), (0.4, False), (0.3, False)]
    assert Objective().select_point(outcomes, 3).threshold == pytest.approx(0.6)
    assert Objective().select_point([(0.9, False)], 3) is None
