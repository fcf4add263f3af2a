import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ciod.stats.bottom_k import sample_bottom_k, update_bottom_k


@given(st.permutations(range(30)), st.integers(0, 30))
def test_samples_merge_in_any_order(order, split_index):
    rows = np.arange(60).reshape(30, 2)
    parts = np.split(np.array(order), [split_index])
    samples = (sample_bottom_k(rows[part], max_count=7) for part in parts)
    expected = sample_bottom_k(rows, max_count=7)
    assert np.array_equal(sample_bottom_k(*samples, max_count=7), expected)


@given(seed=st.integers(0, 100), row_count=st.integers(1, 40), removed_count=st.integers(0, 8))
def test_an_updated_sample_is_the_start_of_a_new_one(seed, row_count, removed_count):
    rows, added = np.split(np.random.RandomState(seed).randint(0, 9, (row_count + 5, 2)), [-5])
    sample = sample_bottom_k(rows, max_count=10)
    options = {"is_complete": row_count <= 10, "max_count": 10}
    actual = update_bottom_k(sample, rows[:removed_count], added, **options)
    expected = sample_bottom_k(rows[removed_count:], added, max_count=10)
    assert len(actual) >= len(sample) - removed_count
    assert np.array_equal(actual, expected[: len(actual)])
