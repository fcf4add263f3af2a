import itertools

import pytest

from ciod.runtime.parallel import map_parallel, split_into_batches


@pytest.mark.parametrize("worker_count", [1, 3])
@pytest.mark.parametrize("item_count", [0, 1, 2, 50])
def test_results_keep_the_order_of_the_items(monkeypatch, worker_count, item_count):
    monkeypatch.setenv("CIOD_WORKERS", str(worker_count))
    batches = split_into_batches(range(item_count), 4)
    assert all(1 <= len(batch) <= 4 for batch in batches)
    results = map_parallel(lambda batch: [-item for item in batch], batches, "Test", item_count, 1)
    assert list(results) == [-item for item in range(item_count)]


def test_an_endless_input_is_consumed_in_rounds():
    results = map_parallel(lambda item: [item], itertools.count(), "Test", None)
    assert list(itertools.islice(results, 3)) == [0, 1, 2]
    results.close()
