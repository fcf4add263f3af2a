"""int8 products, their running sums and the ridge solver, against dense NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from ciod.stats import int8
from ciod.stats.gram import GramAccumulator
from ciod.stats.ridge import FlipAugmentation, solve_ridge

seeds = st.integers(0, 2**31)
dimensions = st.sampled_from([0, 1, 2, 3, 17, 64, 300])
KERNELS = ["float32", "avx2", "vnni"]


@pytest.fixture(params=KERNELS[: KERNELS.index(int8.KERNEL) + 1])
def each_kernel(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(int8, "KERNEL", request.param)
        patch.setattr(int8, "MIN_AVX2_OPERATIONS", 0)
        yield


def generate_rows(seed, *shape):
    return np.random.default_rng(seed).integers(-127, 128, shape, dtype=np.int8)


def accumulate_rows(x, y, targets):
    accumulator = GramAccumulator(x.shape[1], targets)
    accumulator.add_rows(x, y)
    return accumulator


def get_gram(accumulator):
    matrix = np.zeros((accumulator.width, accumulator.width))
    accumulator.add_gram_to(matrix)
    return np.triu(matrix)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=seeds, m=dimensions, k=dimensions, n=dimensions, is_transposed=st.booleans())
def test_the_product_is_exact(each_kernel, seed, m, k, n, is_transposed):
    left = generate_rows(seed, m, k)
    right = generate_rows(seed + 1, n, k).T if is_transposed else generate_rows(seed + 1, k, n)
    actual = int8.multiply_int8(torch.from_numpy(left), torch.from_numpy(right))
    assert np.array_equal(actual, left.astype(int) @ right.astype(int))


@pytest.mark.parametrize("limit", [1, 64, 65])
def test_the_product_does_not_saturate_at_the_largest_factors(each_kernel, limit):
    left = np.vstack([generate_rows(0, 30, 2100), np.int8([[127], [-128]]).repeat(2100, 1)])
    right = generate_rows(1, 2100, 40).clip(-limit, limit)
    right[:, :2] = limit, -limit
    actual = int8.multiply_int8(torch.from_numpy(left), torch.from_numpy(right))
    assert np.array_equal(actual, left.astype(int) @ right.astype(int))


@pytest.mark.parametrize("row_count", [2, 1025, 2100])
def test_gram_strips_are_exact_for_columns_of_any_range(each_kernel, row_count):
    random = np.random.default_rng(0)
    ranges = random.choice([0, 140, 179, 180, 181, 182, 255], 151)
    minimums = random.integers(-128, 128 - ranges)
    # Most values are at one end of their range, where pairs of products are largest.
    is_maximum = random.random((row_count, 151)) < random.choice([0.001, 0.999], 151)
    is_maximum[:2] = [[False], [True]]
    x = (minimums + ranges * is_maximum).astype(np.int8)
    expected = x.T.astype(float) @ x
    strips = int8.iterate_gram_strips(torch.from_numpy(x), 50)
    for start, strip in zip(range(0, 151, 50), strips, strict=True):
        assert np.array_equal(strip, expected[start : start + 50, start:])


def test_limiting_the_instruction_set_disables_the_vnni_kernel(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_vnni": True})
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    assert int8.select_kernel() == "vnni"
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert int8.select_kernel() == "avx2"


def test_the_largest_values_neither_round_nor_overflow(each_kernel):
    x = np.full((200_001, 2), 127, np.int8)
    accumulator = accumulate_rows(x, -x, "yz")
    xy, _ = accumulator.get_target_sums("y")
    assert get_gram(accumulator)[0, 1] == -xy[0, 0] == 127**2 * len(x)


@given(seed=seeds, width=st.sampled_from([1, 5, 256, 300]), splits=st.lists(st.integers(0, 900)))
def test_any_split_and_order_gives_the_dense_sums(seed, width, splits):
    x, y = generate_rows(seed, 900, width), generate_rows(seed + 1, 900, 2)
    total = GramAccumulator(width, ["b", "other", "a"])
    for part in np.split(np.random.default_rng(seed).permutation(900), sorted(splits)):
        arrays = accumulate_rows(x[part], y[part], "ab").to_arrays(np.float64)
        total += GramAccumulator.from_arrays(arrays, "ab")
    x, y = x.astype(float), y.astype(float)
    assert np.array_equal(get_gram(total), np.triu(x.T @ x))
    xy, yy = total.get_target_sums(["a", "b", "other"])
    assert np.array_equal(xy, np.column_stack([x.T @ y, np.zeros(width)]))
    assert np.array_equal(yy, [*(y**2).sum(0), 0])


@pytest.mark.parametrize(("row_count", "dtype"), [(10, np.int8), (1000, np.float32)])
def test_few_rows_are_stored_as_rows(row_count, dtype):
    x, y = generate_rows(0, row_count, 100), generate_rows(1, row_count, 1)
    arrays = accumulate_rows(x, y, "y").to_arrays()
    assert {array.dtype for array in arrays.values() if array.size > 1} == {np.dtype(dtype)}


@given(seed=seeds, row_count=st.sampled_from([2, 50, 2000]))
def test_ridge_matches_least_squares_on_the_rows(seed, row_count):
    x, y, penalty = generate_rows(seed, row_count, 270), generate_rows(seed + 1, row_count, 2), 5000
    halves = [accumulate_rows(x[start::2], y[start::2], "ab") for start in (0, 1)]
    weights, gains = solve_ridge(halves, "ab", penalty)
    x, y = x.astype(float), y.astype(float)
    padded = np.vstack([x, penalty**0.5 * np.eye(270)]), np.vstack([y, np.zeros((270, 2))])
    expected = np.linalg.lstsq(*padded)[0]
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    np.testing.assert_allclose(gains, (x @ expected * y).sum(0) / (y**2).sum(0), atol=1e-4)


@given(seed=seeds, weight=st.sampled_from([0, 0.2, 0.5]), odd_count=st.integers(0, 270))
def test_flip_augmentation_equals_adding_the_flipped_rows(seed, weight, odd_count):
    x, y = generate_rows(seed, 400, 270), generate_rows(seed + 1, 400, 3)
    flip = FlipAugmentation(odd_count, weight)
    weights, _ = solve_ridge([accumulate_rows(x, y, "abc")], "abc", 5000, flip)
    flipped = x * np.repeat([1, -1], [270 - odd_count, odd_count]), y * [-1, 1, 1]
    penalty = 5000**0.5 * np.eye(270), np.zeros((270, 3))
    stacked = (
        np.vstack([(1 - weight) ** 0.5 * rows.astype(float), weight**0.5 * flipped_rows, padding])
        for rows, flipped_rows, padding in zip((x, y), flipped, penalty, strict=True)
    )
    np.testing.assert_allclose(weights, np.linalg.lstsq(*stacked)[0], atol=1e-4)


def test_ridge_gives_the_same_bits_under_any_thread_limit():
    accumulator = accumulate_rows(generate_rows(0, 200, 2200), generate_rows(1, 200, 1), "y")
    solutions = set()
    for thread_count in (1, 2, 3):
        with threadpool_limits(thread_count, "blas"):
            solutions.add(solve_ridge([accumulator], "y", penalty=1e6)[0].tobytes())
    assert len(solutions) == 1


@pytest.mark.parametrize("repeat_count", [1, 31, 1234, 1234567, 1e9])
def test_ridge_solves_nearly_collinear_columns_at_any_row_count(repeat_count):
    x = (77 + (np.random.default_rng(0).random((3, 4000)) < 0.01)).astype(np.int8)
    accumulator = accumulate_rows(x, np.full((3, 1), 50, np.int8), "y")
    accumulator.flush_rows()
    arrays = {name: sums * repeat_count for name, sums in accumulator.to_arrays().items()}
    total = GramAccumulator(4000, "y")
    total += GramAccumulator.from_arrays(arrays, "y")
    weights, _ = solve_ridge([total], "y", penalty=10_000)
    np.testing.assert_allclose(x @ weights, 50, atol=0.1)


@given(seed=seeds, width=st.sampled_from([5, 100, 300]), removed_count=st.integers(0, 400))
def test_subtracting_rows_gives_the_sums_of_the_others(seed, width, removed_count):
    x, y = (generate_rows(seed, 200, count).repeat(2, 0) for count in (width, 2))
    total = accumulate_rows(x, y, "ab")
    total -= accumulate_rows(x[:removed_count], y[:removed_count], "ab")
    x, y = x[removed_count:], y[removed_count:]
    assert total.row_count == len(x)
    if total.is_canonical:
        expected = accumulate_rows(x[::-1], y[::-1], "ab")
        np.testing.assert_equal(total.to_arrays(), expected.to_arrays())
    assert np.array_equal(get_gram(total), np.triu(x.T.astype(float) @ x))
    assert np.array_equal(total.get_target_sums("ab")[0], x.T.astype(float) @ y)
