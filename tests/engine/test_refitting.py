"""The cached total and class models change no bit, and leave no trace of a forgotten group."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from ciod import Detector
from ciod.engine import refitting
from ciod.engine.trainer import Trainer
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.model import storage
from ciod.model.storage import read_model
from ciod.model.tensor_file import TensorFile
from ciod.stats.ppca import Ppca
from tests.support import NARROW_CONFIG, write_shapes


@pytest.fixture(scope="module")
def template_path(tiny_settings, tmp_path_factory):
    """A model of four groups, of which the first three are in its total."""
    directory = tmp_path_factory.mktemp("refitting")
    dataset = write_shapes(directory / "shapes", train=range(4), val=[])
    with pytest.MonkeyPatch.context() as patch, RIDGE_CONFIG.set(NARROW_CONFIG):
        patch.setattr(refitting, "MIN_TOTAL_GROUP_COUNT", 3)
        patch.setattr(refitting, "MIN_TOTAL_INPUT_BYTES", 0)
        with Detector.editing(directory / "model", create=True) as detector:
            detector.configure(tiny_settings)
            for name in ("red", "green", "blue", "yellow"):
                detector.learn(dataset, classes=[name], group=name)
    return directory / "model"


@pytest.fixture
def model_path(template_path, tmp_path, narrow_heads):
    return shutil.copytree(template_path, tmp_path / "model")


@pytest.fixture
def new_dataset(tmp_path):
    """One image of red and green squares."""
    return write_shapes(tmp_path / "new", train=[4], val=[])


def assert_equals_a_full_fit(path):
    model = read_model(path, verify=True)
    expected = Trainer(model.settings).fit_model(model)
    np.testing.assert_equal(model.fitted.to_arrays(), expected.to_arrays())


def get_total_names(path):
    model = read_model(path)
    group_ids = model.total.group_keys if model.total else {}
    return [group.name for group in model.groups if group.id in group_ids]


def test_learning_reads_no_group_of_the_total_and_fits_only_changed_classes(
    model_path, new_dataset, monkeypatch
):
    model, paths, class_counts = read_model(model_path), [], []
    read_bytes, fit = TensorFile.read_bytes, Ppca.fit

    def record_read(file):
        paths.append(file.content)
        return read_bytes(file)

    def record_fit(*arguments):
        ppca = fit(*arguments)
        class_counts.append(len(ppca.counts))
        return ppca

    with monkeypatch.context() as patch:
        patch.setattr(TensorFile, "read_bytes", record_read)
        patch.setattr(Ppca, "fit", record_fit)
        patch.setattr(refitting, "MIN_REFRESH_BYTES", 0)
        with Detector.editing(model_path) as detector:
            detector.learn(new_dataset, classes=["green"], group="new")
    read_names = [g.name for g in model.groups if model.statistics[g.id].content in paths]
    assert (read_names, class_counts) == (["yellow"], [1])
    assert get_total_names(model_path) == ["red", "green", "blue", "yellow"]
    assert not model.total.file.content.exists()
    assert_equals_a_full_fit(model_path)


@pytest.mark.parametrize(
    ("edit", "expected_names"),
    [
        (lambda detector: detector.forget("yellow"), ["red", "green", "blue"]),
        (lambda detector: detector.rename("yellow", "blue"), ["red", "green", "blue"]),
        (lambda detector: detector.configure({"ppca.npc": 1}), ["red", "green", "blue"]),
        (lambda detector: detector.forget("green"), []),
        (lambda detector: detector.rename("red", "aqua"), []),
    ],
)
def test_the_total_is_kept_only_while_its_groups_are_unchanged(model_path, edit, expected_names):
    total_path = read_model(model_path).total.file.content
    with Detector.editing(model_path) as detector:
        edit(detector)
    assert get_total_names(model_path) == expected_names
    assert total_path.exists() == bool(expected_names)
    assert_equals_a_full_fit(model_path)


def test_forgetting_on_a_full_disk_deletes_the_total(model_path, monkeypatch):
    def raise_disk_full(path, _content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    detector = Detector.load(model_path).forget("red")
    monkeypatch.setattr(storage, "write_bytes", raise_disk_full)
    detector.save(model_path)
    model = read_model(model_path)
    assert model.total is None
    expected = {file.content for file in model.statistics.values()}
    assert set(model_path.glob("*.safetensors")) == expected


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"damaged")])
def test_a_damaged_total_is_ignored(model_path, tmp_path, damage):
    damage(read_model(model_path).total.file.content)
    Detector.load(model_path).save(tmp_path / "copy")
    assert read_model(tmp_path / "copy", verify=True).total is None
    with Detector.editing(model_path) as detector:
        detector.forget("yellow")
    assert_equals_a_full_fit(model_path)


def test_a_small_model_and_an_export_have_no_total(model_path, tmp_path, new_dataset):
    Detector.load(model_path).export(tmp_path / "export")
    assert read_model(tmp_path / "export").total is None
    with Detector.editing(model_path) as detector:
        detector.forget("red").learn(new_dataset, classes=["red"], group="a")
        detector.learn(new_dataset, classes=["green"], group="b")
    assert read_model(model_path).total is None
