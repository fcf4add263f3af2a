import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.networks import backends
from tests.project.projects import Project
from tests.support import NARROW_CONFIG, save_random_resnet, save_tiny_dinov2, write_shapes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real data sets, which is not part of the project."""
    if not os.environ.get("CIOD_TEST_DATA"):
        pytest.skip("CIOD_TEST_DATA is not set")
    return Path(os.environ["CIOD_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Keep the user's feature cache and `CIOD_*` variables out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CIOD_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        for name in ("CIOD_CACHE_GB", "CIOD_DATA", "CIOD_DEVICE", "CIOD_SCHEDULER", "CIOD_WORKERS"):
            patch.delenv(name, raising=False)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # as most users run it
        yield


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory):
    """Settings for a DINOv2 with a few random weights, which runs in a millisecond."""
    directory = save_tiny_dinov2(tmp_path_factory.mktemp("tiny"))
    sides = {"backbone.min_side": 112, "backbone.max_side": 112}
    return {
        "backbone.weights": str(directory),
        "proposals.source": "none",
        "learning.max_views": 1,
        "crops.enabled": False,
        **sides,
    }


@pytest.fixture(scope="session")
def crop_settings(tmp_path_factory):
    """Settings that turn the second stage on, with a ResNet-18 of random weights."""
    directory = save_random_resnet(tmp_path_factory.mktemp("resnet"))
    return {"crops.enabled": True, "crops.weights": str(directory)}


@pytest.fixture(scope="session")
def shapes_dataset(tmp_path_factory):
    """The path of a `write_shapes` data set. Tests must not modify it."""
    return write_shapes(tmp_path_factory.mktemp("datasets") / "shapes")


@pytest.fixture
def narrow_heads():
    """Few random features, so that a test can afford many fits. Yields the `RidgeConfig`."""
    with RIDGE_CONFIG.set(NARROW_CONFIG):
        yield NARROW_CONFIG


@pytest.fixture(params=["openvino", "torch"])
def each_backend(request, monkeypatch):
    """Run a test with OpenVINO, and as if it were not installed."""
    monkeypatch.setattr(backends, "_BACKEND_CACHE", backends.BackendCache())
    if request.param == "torch":
        monkeypatch.setitem(sys.modules, "openvino", None)


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory, shapes_dataset, tiny_settings):
    """A committed DVC project with narrow heads that has run once. Tests only read it."""
    directory = tmp_path_factory.mktemp("project")
    project = Project.create(directory, shapes_dataset, "2+2", tiny_settings, narrow_heads=True)
    assert project.run_dvc("repro").computed_count == 16
    project.commit()
    return project


@pytest.fixture
def project(finished_project, tmp_path):
    return finished_project.copy_to(tmp_path / "my project")
