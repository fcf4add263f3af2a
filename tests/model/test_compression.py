"""The compressed arrays of a tensor file."""

import numpy as np
import pytest
import safetensors.numpy

from ciod.model.compression import CHUNK_LENGTH
from ciod.model.tensor_file import TensorFile, load_arrays

random = np.random.default_rng(0)
SUMS = random.integers(-1000, 1000, CHUNK_LENGTH + 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [0, 2**31, -(2**31), 2**53, 2**63, 1e30, 0.5, np.nan, np.inf])
def test_any_value_in_any_chunk_is_restored(dtype, value):
    for index in (0, -1):
        expected = SUMS.astype(dtype)
        expected[index] = value
        actual = TensorFile.from_arrays({"xx": expected}).read_arrays()
        assert list(actual) == ["xx"]
        np.testing.assert_array_equal(actual["xx"], expected, strict=True)


def test_size_follows_the_significant_bits():
    # 11 bits of each value are random.
    for array in (SUMS.astype(np.float32), 64 * SUMS.astype(np.float32), 2.0**30 * SUMS):
        assert TensorFile.from_arrays({"xx": array}).size < len(SUMS) * 13 / 8
    rows = random.integers(-8, 8, (300, 1000), np.int8).T
    file = TensorFile.from_arrays({"x": rows})
    assert file.size < rows.size * 4.5 / 8
    np.testing.assert_array_equal(file.read_arrays()["x"], rows, strict=True)


def test_fitted_weights_stay_plain_safetensors():
    arrays = {"weights": random.random((300, 100), np.float32), "counts": np.ones(3, np.float32)}
    assert TensorFile.from_arrays(arrays).content == safetensors.numpy.save(arrays)


def test_bytes_depend_on_neither_the_order_nor_the_worker_count(monkeypatch):
    arrays = {"a": SUMS.astype(np.float32), "b": SUMS.astype(np.int8)}
    monkeypatch.setenv("CIOD_WORKERS", "1")
    expected = TensorFile.from_arrays(arrays)
    monkeypatch.setenv("CIOD_WORKERS", "3")
    assert TensorFile.from_arrays(dict(reversed(arrays.items()))) == expected


def test_arrays_can_be_loaded_by_prefix(tmp_path):
    arrays = {"class a/xx": SUMS.astype(float), "class a/yy": np.ones(1), "head/xx": 2.0 * SUMS}
    TensorFile.from_arrays(arrays).write(tmp_path / "file")
    np.testing.assert_equal(load_arrays(tmp_path / "file"), arrays)
    del arrays["head/xx"]
    np.testing.assert_equal(load_arrays(tmp_path / "file", ("class ",)), arrays)
