import numpy as np
import pytest
from scipy.stats import genpareto

from ciod.stats.pareto import TAIL_FRACTION, ParetoTails


def test_a_tail_matches_scipys_maximum_likelihood_fit():
    distances = genpareto.rvs(0.1, loc=1, scale=0.2, size=20_000, random_state=0)
    tails = ParetoTails.fit([distances], np.array([len(distances)]))
    threshold = np.quantile(distances, 1 - TAIL_FRACTION)
    shape, _, scale = genpareto.fit(distances[distances > threshold] - threshold, floc=0)
    np.testing.assert_allclose([tails.thresholds, tails.scales], [[threshold], [scale]], rtol=0.03)
    np.testing.assert_allclose(tails.shapes, shape, atol=0.03)


@pytest.mark.parametrize("example_count", [2, 5, 40, 200])
@pytest.mark.parametrize("rate", [0.05, 0.1, 0.2])
def test_the_false_unknown_rate_holds_on_new_examples(example_count, rate):
    random, deviations = np.random.default_rng(0), np.geomspace(1, 0.2, 30)
    train, test = (random.normal(0, deviations, (60, count, 30)) for count in (example_count, 200))
    means = train.mean(1, keepdims=True)
    leave_one_out = np.linalg.norm(train - means, axis=2) * example_count / (example_count - 1)
    tails = ParetoTails.fit(leave_one_out, np.full(60, example_count))
    is_unknown = tails.compute_survival(np.linalg.norm(test - means, axis=2).T) < rate
    assert is_unknown.mean() == pytest.approx(rate, rel=0.4)
