"""The rounded form in which a group's sums are stored."""

import numpy as np
import pytest

from ciod.stats import strips
from ciod.stats.gram import GramAccumulator
from ciod.stats.ridge import FlipAugmentation, solve_ridge
from tests.stats.test_least_squares import accumulate_rows, generate_rows, get_gram

WIDTH = 300
X, Y = generate_rows(0, 4000, WIDTH), generate_rows(1, 4000, 2)


def load_sums(arrays, width=WIDTH):
    total = GramAccumulator(width, "ab")
    total += GramAccumulator.from_arrays(arrays, "ab")
    return total


def test_updates_do_not_add_to_the_rounding_error():
    x = X // 2  # keeps the sums below 2**24, where float32 itself is exact
    arrays = accumulate_rows(x[:3900], Y[:3900], "ab").to_arrays()
    error = get_gram(load_sums(arrays)) - np.triu(x[:3900].T.astype(float) @ x[:3900])
    assert 0 < abs(error).max() <= 2**-19 * np.square(x, dtype=float).sum(0).mean()
    for index in range(3900, 4000, 10):
        total = load_sums(arrays)
        total.add_rows(x[index : index + 10], Y[index : index + 10])
        arrays = load_sums(total.to_arrays(np.float64)).to_arrays()
    assert np.array_equal(get_gram(load_sums(arrays)) - np.triu(x.T.astype(float) @ x), error)


@pytest.mark.parametrize("odd_count", [20, 44, 100])
def test_omitted_products_do_not_change_a_flipped_solution(odd_count):
    accumulator, flip = accumulate_rows(X, Y, "ab"), FlipAugmentation(odd_count)
    whole, reduced = (load_sums(accumulator.to_arrays(odd_count=count)) for count in (0, odd_count))
    expected = get_gram(whole)
    expected[:-odd_count, -odd_count:] = 0
    assert np.array_equal(get_gram(reduced), expected)
    np.testing.assert_equal(*(solve_ridge([sums], "ab", 5000, flip) for sums in (whole, reduced)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_never_change_with_the_accumulators_that_share_them(dtype):
    source, extra = accumulate_rows(X, Y, "ab"), accumulate_rows(X[:700], Y[:700], "ab")
    arrays = source.to_arrays(dtype)
    expected = arrays["xx"].copy()
    added, subtracted = load_sums(arrays), load_sums(arrays)
    added += extra
    subtracted -= extra
    source += extra
    assert np.array_equal(arrays["xx"], expected)


def test_sums_that_rounding_made_indefinite_are_solved():
    # Equal columns have equal errors. Those of these two blocks differ by a whole step.
    width, value, step = 512, 2.0**32, 2.0 ** (32 - strips.PRECISION_BITS)
    gram = np.full((width, width), value)
    gram[:256, 256:] += step
    assert np.linalg.eigvalsh(gram, "U").min() < -2 * 2**-23 * width * value
    packed = np.concatenate([gram[:256].ravel(), gram[256:, 256:].ravel()], dtype=np.float32)
    arrays = {"xx": packed, "xy": np.full((width, 2), value), "yy": np.full(2, value)}
    weights, _ = solve_ridge([load_sums(arrays, width)], "ab", penalty=1)
    np.testing.assert_allclose(weights.sum(0), 1, atol=1e-3)
