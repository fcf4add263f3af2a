"""A model of format 2, whose arrays are not compressed, opens whole."""

import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ciod import Detector
from ciod.engine.trainer import Trainer
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.model.storage import read_model
from tests.compatibility.test_release_files import assert_recorded_detections


@pytest.fixture(autouse=True)
def unpack_model(tmp_path, monkeypatch, narrow_heads):
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_its_rows_and_sums_give_the_stored_parameters(narrow_heads):
    model = read_model(Path("model"), verify=True)
    names = {name for file in model.statistics.values() for name in file.read_arrays()}
    assert {"tight boxes/x", "crop side left/x", "class blue/xx"} <= names
    recorded_config = replace(narrow_heads.crop_inference, class_penalty_factor=3)
    with RIDGE_CONFIG.set(replace(narrow_heads, crop_inference=recorded_config)):
        actual = Trainer(model.settings).fit_model(model).to_arrays()
    for name in ("ridge/refine class", "ridge/crop class", "ppca/means", "ppca/variances"):
        expected = model.fitted.to_arrays()[name]
        np.testing.assert_allclose(actual[name], expected, atol=1e-3 * abs(expected).max())


def test_it_detects_as_before_after_a_group_is_added_and_forgotten(shapes_dataset):
    assert_recorded_detections(Detector.load("model"), "detections.json")
    with Detector.editing("model") as detector:
        detector.learn(shapes_dataset, classes=["yellow"], group="new")
    detector = Detector.load("model").forget("new")
    assert detector.groups == {"rows": ["crimson", "green"], "sums": ["blue"]}
    assert_recorded_detections(detector, "detections.json")
