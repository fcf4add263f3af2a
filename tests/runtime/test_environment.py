from pathlib import Path

import pytest

from ciod import CiodError
from ciod.runtime.environment import read_runtime_config


def test_variables_are_parsed(monkeypatch):
    variables = {"CIOD_CACHE": "~/features", "CIOD_CACHE_GB": "0.5", "CIOD_WORKERS": "3"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config = read_runtime_config()
    assert config.cache_directory == Path.home() / "features"
    assert (config.cache_gigabytes, config.worker_count) == (0.5, 3)


def test_an_empty_variable_is_unset(monkeypatch):
    for name in ("CIOD_CACHE", "CIOD_CACHE_GB", "CIOD_WORKERS", "CIOD_SCHEDULER", "CIOD_DATA"):
        monkeypatch.setenv(name, "")
    config = read_runtime_config()
    assert config.cache_directory.parts[-2:] == ("ciod", "features")
    assert config.cache_gigabytes == 10
    assert (config.worker_count, config.scheduler_address, config.data_path) == (None, None, None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("CIOD_WORKERS", value) for value in ("0", "-1", "1.5", "many")),
        *(("CIOD_CACHE_GB", value) for value in ("1,5", "nan", "inf", "1e308")),
    ],
)
def test_an_invalid_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(CiodError, match=f"^{name} must be a .*number.*, not '{value}'"):
        read_runtime_config()
