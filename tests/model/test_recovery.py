"""Damaged files, a full disk, and what `forget` leaves behind."""

import errno
import os
import shutil

import pytest

from ciod import Detector, ModelError
from ciod.datasets import read_dataset
from ciod.model.storage import read_model
from ciod.store.pack import index_entries

CLASS_NAMES = "red", "green", "blue"


@pytest.fixture
def model_path(
    tiny_settings, shapes_dataset, narrow_heads, tmp_path, tmp_path_factory, monkeypatch
):
    """A model with a group for each class, beside its cache. Both are built once, and copied."""
    template_directory = tmp_path_factory.getbasetemp() / "recovery-template"
    if not template_directory.exists():
        monkeypatch.setenv("CIOD_CACHE", str(template_directory / "cache"))
        with Detector.editing(template_directory / "model", create=True) as detector:
            detector.configure(tiny_settings)
            for name in CLASS_NAMES:
                detector.learn(shapes_dataset, classes=[name], group=name)
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("CIOD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "model"


@pytest.fixture
def detect_probe(shapes_dataset):
    return lambda detector: detector.detect(shapes_dataset / "val/images/100.png", min_score=0)


@pytest.fixture(params=["flip", "delete"])
def corrupt_file(request):
    def corrupt_path(path):
        content = bytearray(path.read_bytes())
        content[-20] ^= 1
        path.unlink()
        if request.param == "flip":
            path.write_bytes(content)

    return corrupt_path


def get_statistics_paths(model_path):
    model = read_model(model_path)
    return {group.name: model.statistics[group.id].content for group in model.groups}


def test_damaged_groups_can_be_relearned_in_turn(
    model_path, shapes_dataset, detect_probe, corrupt_file
):
    expected = detect_probe(Detector.load(model_path))
    for name in ("red", "green"):
        corrupt_file(get_statistics_paths(model_path)[name])
    with (
        pytest.raises(ModelError, match=r"(?s)(?=.*group 'red')(?=.*group 'green')"),
        Detector.editing(model_path) as detector,
    ):
        detector.learn(shapes_dataset, classes=["yellow"])
    assert detect_probe(Detector.load(model_path)) == expected
    for name in ("red", "green"):
        with Detector.editing(model_path) as detector:
            detector.learn(shapes_dataset, classes=[name])
    assert read_model(model_path, verify=True).fitted
    assert detect_probe(Detector.load(model_path)) == expected


def test_damaged_groups_can_be_forgotten_in_turn(model_path, detect_probe, corrupt_file):
    expected = detect_probe(Detector.load(model_path).forget("red").forget("green"))
    for name in ("red", "green"):
        corrupt_file(get_statistics_paths(model_path)[name])
    for name in ("red", "green"):
        Detector.load(model_path).forget(name).save(model_path)
    assert read_model(model_path, verify=True).fitted
    assert detect_probe(Detector.load(model_path)) == expected


def test_merging_with_an_intact_copy_repairs_a_group(model_path, corrupt_file):
    Detector.load(model_path).save(copy_path := model_path.with_name("copy"))
    corrupt_file(get_statistics_paths(model_path)["red"])
    Detector.load(copy_path).merge(Detector.load(model_path)).save(model_path)
    assert read_model(model_path, verify=True).classes == sorted(CLASS_NAMES)


def test_damaged_fitted_parameters_are_rebuilt(model_path, detect_probe, corrupt_file):
    expected = detect_probe(Detector.load(model_path))
    (path,) = set(model_path.glob("*.safetensors")) - {*get_statistics_paths(model_path).values()}
    corrupt_file(path)
    assert detect_probe(Detector.load(model_path)) == expected
    with Detector.editing(model_path):
        pass
    assert read_model(model_path, verify=True).fitted


def test_forget_works_when_nothing_can_be_written(model_path, detect_probe, monkeypatch):
    expected = detect_probe(Detector.load(model_path).forget("red").forget("green"))
    blue_path = get_statistics_paths(model_path)["blue"]

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    for name in ("red", "green"):
        with Detector.editing(model_path) as detector:
            detector.forget(name)
    assert list(model_path.glob("*.safetensors")) == [blue_path]
    assert detect_probe(Detector.load(model_path)) == expected


def test_forget_evicts_the_features_that_no_other_group_uses(model_path, shapes_dataset, tmp_path):
    (directory,) = (tmp_path / "cache").iterdir()
    before = {digest: entry.read() for digest, entry in index_entries(directory).items()}
    detector = Detector.load(model_path).forget("red").forget("green")
    expected = {
        sample.digest
        for sample in read_dataset(shapes_dataset).get_train_samples()
        if "blue" in sample.labels or not sample.labels
    }
    entries = index_entries(directory)
    assert entries.keys() == expected < before.keys()
    assert all((entries[digest].read() == before[digest]).all() for digest in expected)
    detector.forget("blue")
    assert not list(directory.iterdir())
