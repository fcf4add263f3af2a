import numpy as np
import pytest

from ciod.stats.cross_validation import compute_held_out_errors
from ciod.stats.gram import GramAccumulator


@pytest.mark.parametrize("width", [5, 300])
def test_errors_equal_those_of_explicit_predictions(width):
    random, folds, rows = np.random.RandomState(0), [], []
    for count in (40, 700, 90):
        x, y = (random.randint(-50, 50, (count, k), dtype=np.int8) for k in (300, 2))
        folds.append(GramAccumulator(300, ["a", "b"]))
        folds[-1].add_rows(x, y)
        rows.append((x[:, :width].astype(float), y.astype(float)))
    expected = 0
    for index, (held_out_x, held_out_y) in enumerate(rows):
        x, y = map(np.vstack, zip(*rows[:index], *rows[index + 1 :], strict=True))
        weights = np.linalg.solve(x.T @ x + 1e5 * np.eye(width), x.T @ y)
        expected += np.square(held_out_x @ weights - held_out_y).sum(0)
    actual = compute_held_out_errors(folds, ["a", "b"], 1e5, width)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
    single_fold_errors = compute_held_out_errors(folds[:1], ["a", "b"], 1e5, width)
    np.testing.assert_array_equal(single_fold_errors, folds[0].sum_target_squares())
