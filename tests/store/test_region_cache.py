import os

import numpy as np
import pytest
from PIL import Image

from ciod.methods.ridge.crop.cutting import CropCutter
from ciod.methods.ridge.crop.encoder import CropEncoder
from ciod.runtime.filesystem import get_directory_size, list_files
from ciod.settings import Settings
from ciod.store.region_cache import SHARD_COUNT, RegionCache
from tests.store.test_store import flip_bit
from tests.support import NARROW_CONFIG


def count_computed(cache, key, numbers):
    """Request a region for each number, verify the outputs, and return how many were computed."""
    regions, computed = np.outer(numbers, np.ones(4)), []

    def compute(missing):
        computed.extend(missing)
        return [missing.repeat(100, axis=1), -missing[:, None]]

    outputs = cache.compute_missing(key, regions, compute)
    np.testing.assert_equal(outputs, [regions.repeat(100, axis=1), -regions[:, None]])
    return len(computed)


def test_each_region_is_computed_once_for_each_key(tmp_path):
    cache = RegionCache(tmp_path, 10**9)
    requests = [("aa", [1, 2, 1]), ("aa", [3, 2]), ("aa", [3, 1, 2]), ("aab", [1])]
    assert [count_computed(cache, *request) for request in requests] == [2, 1, 0, 1]


def test_the_least_recently_used_regions_are_evicted(tmp_path):
    cache = RegionCache(tmp_path, 9000 * SHARD_COUNT)  # two files a shard
    for number in (1, 2, 1, 3):
        for path in list_files(tmp_path):
            os.utime(path, (0, path.stat().st_mtime - 1))
        count_computed(cache, "aa", [number])
    assert get_directory_size(tmp_path) <= 9000
    assert [count_computed(cache, "aa", [number]) for number in (1, 3, 2)] == [0, 0, 1]
    assert [count_computed(cache, "bb", range(9)) for _ in range(2)] == [9, 9]


@pytest.mark.parametrize("corrupt", [flip_bit, lambda path: os.truncate(path, 500)])
def test_a_corrupt_file_is_replaced(tmp_path, corrupt):
    cache = RegionCache(tmp_path, 10**9)
    count_computed(cache, "aa", [1, 2])
    corrupt(*list_files(tmp_path))
    assert [count_computed(cache, "aa", [1, 2]) for _ in range(2)] == [2, 0]


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert count_computed(RegionCache(tmp_path / "file", 10**9), "aa", [1]) == 1


def test_crop_summaries_do_not_depend_on_the_cache(crop_settings, each_backend, tmp_path):
    settings, random = Settings().apply_overrides(crop_settings).crops, np.random.default_rng(0)
    plain = CropEncoder(settings, NARROW_CONFIG.crop)
    cached = CropEncoder(settings, NARROW_CONFIG.crop, RegionCache(tmp_path, 10**9))
    boxes = random.uniform(0, 0.4, (7, 4)) + np.array([0, 0, 0.5, 0.5])
    for pixels in random.integers(0, 256, (2, 60, 80, 3), np.uint8):
        cutter = CropCutter(Image.fromarray(pixels))
        expected = plain.summarize_crops(cutter, boxes)
        for rows in ([5], [6, 2, 5, 0], slice(None), slice(None)):
            actual = cached.summarize_crops(cutter, boxes[rows])
            np.testing.assert_equal(list(actual), [array[rows] for array in expected])
    assert len(list_files(tmp_path)) == 2 * 3
