"""Renaming, joining and forgetting classes, class ids, and merging after those edits."""

import itertools
import shutil
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ciod import CiodError, Detector, ModelError
from ciod.model.class_table import ClassTable
from ciod.model.storage import read_model
from tests.support import write_shapes


@pytest.fixture
def detector(tiny_settings, shapes_dataset, narrow_heads):
    detector = Detector(settings=tiny_settings)
    return detector.learn(shapes_dataset, classes=["red", "green"], group="first")


@pytest.fixture
def detect_probe(shapes_dataset):
    return lambda detector: detector.detect(shapes_dataset / "val/images/100.png", min_score=0)


def write_relabelled(directory, seeds, old="red", new="crimson"):
    config_path = write_shapes(directory, seeds, []) / "data.yaml"
    config_path.write_text(config_path.read_text().replace(old, new))
    return directory


def test_a_rename_changes_only_the_label(detector, detect_probe, tmp_path):
    expected = detect_probe(detector)
    detector.rename("red", "  a/b  c ").export(tmp_path / "export")
    actual = detect_probe(Detector.load(tmp_path / "export"))
    assert actual.classes == ["green", "a/b c"]
    assert np.array_equal(actual.class_ids[:10], expected.class_ids[:10])
    assert np.allclose(actual.boxes[:10], expected.boxes[:10], atol=0.01)
    assert np.allclose(actual.scores[:10], expected.scores[:10], atol=1e-4)
    assert detect_probe(detector.rename("a/b c", "red")) == expected


@pytest.mark.parametrize("method", ["default", "dissertation"])
def test_a_join_has_the_examples_of_both(
    tiny_settings, shapes_dataset, narrow_heads, detect_probe, method
):
    anchors = {"classifier.method": method, "proposals.source": "anchors"}
    detector = Detector(settings=tiny_settings | (anchors if method != "default" else {}))
    detector.learn(shapes_dataset, classes=["red", "green"]).learn(shapes_dataset, classes=["blue"])
    box_count = sum(detector._model.get_summary()["boxes"].values())
    detector.rename("green", "red").rename("blue", "red")
    assert detector.class_ids == {"red": 1}
    assert set(detect_probe(detector).labels) <= {"red"}
    assert detector._model.fitted.ppca.counts.tolist() == [box_count]
    # The joined groups share images, which is no conflict.
    assert copy(detector).merge(detector).groups == detector.groups


def test_learning_after_a_rename(detector, shapes_dataset, tmp_path, caplog):
    detector.rename("red", "crimson")
    larger = write_shapes(tmp_path / "larger", range(14), [])
    for data in (shapes_dataset, larger):
        detector.learn(data, classes=["red", "green"], group="first")
        assert detector.groups == {"first": ["crimson", "green"]}
    corrected = write_relabelled(tmp_path / "corrected", range(14))
    for data, name in ((larger, "red"), (corrected, "crimson")):
        with pytest.raises(ModelError, match=r"'first' already has .* crimson"):
            detector.learn(data, classes=[name])
    copy(detector).learn(corrected, classes=["crimson", "green"], group="first")
    detector.learn(write_relabelled(tmp_path / "new", range(20, 24)), classes=["crimson"])
    assert detector.class_ids == {"green": 0, "crimson": 1}
    assert "separate class" not in caplog.text
    detector.learn(write_shapes(tmp_path / "old", range(30, 34), []), classes=["red"])
    assert "'red' was renamed to 'crimson'" in caplog.text
    assert detector.class_ids == {"green": 0, "crimson": 1, "red": 2}


def test_merging_after_edits(detector, detect_probe):
    renamed = copy(detector).rename("red", "crimson")
    reduced = copy(detector).forget_class("red")
    expected = detect_probe(renamed)
    for other in (detector, reduced):
        for merged in (copy(renamed).merge(other), copy(other).merge(renamed)):
            assert detect_probe(merged) == expected
    assert copy(detector).merge(renamed).class_ids == {"green": 0, "crimson": 1}
    with pytest.raises(ModelError, match="'crimson' in one model and to 'ruby'"):
        renamed.merge(copy(detector).rename("red", "ruby"))
    with pytest.raises(ModelError, match="forgotten other classes of the group 'first'"):
        reduced.merge(detector.forget_class("green"))


def test_differing_settings_merge_to_their_defaults_in_any_order(
    tiny_settings, shapes_dataset, narrow_heads
):
    detectors = [
        Detector(settings=tiny_settings | {"ppca.npc": count, "ridge.lambda": 500}).learn(
            shapes_dataset, classes=[name]
        )
        for name, count in (("red", 3), ("blue", 3), ("green", 5))
    ]
    expected = Detector(settings=tiny_settings | {"ridge.lambda": 500}).settings
    for first, *others in itertools.permutations(detectors):
        merged = copy(first).merge(*others)
        assert merged.settings == expected
        assert list(merged.class_ids) == [source.classes[0] for source in (first, *others)]


def test_forgetting_a_class(detector, shapes_dataset, detect_probe, tmp_path):
    expected = detect_probe(detector)
    detector.learn(shapes_dataset, classes=["blue"]).forget_class("blue")
    assert detect_probe(detector) == expected
    detector.save(tmp_path / "complete")
    detector.forget_class("green").save(tmp_path / "model")
    assert not any(b"green" in path.read_bytes() for path in (tmp_path / "model").iterdir())
    reduced = Detector.load(tmp_path / "model")
    detections = detect_probe(reduced)
    assert (detections.classes, set(detections.class_ids)) == (["", "red", ""], {1})
    with pytest.raises(ModelError, match="would be lost: first"):
        reduced.save(tmp_path / "complete")
    reduced.learn(shapes_dataset, classes=["red", "green"])
    assert detect_probe(reduced) == expected
    assert reduced.class_ids == {"green": 0, "red": 1}


def test_the_order_of_learning_changes_only_the_ids(
    detector, tiny_settings, shapes_dataset, detect_probe
):
    reordered = Detector(settings=tiny_settings).learn(shapes_dataset, classes=["blue"])
    reordered.learn(shapes_dataset, classes=["red", "green"])
    detector.learn(shapes_dataset, classes=["blue"])
    assert detect_probe(detector) == detect_probe(reordered)
    assert detect_probe(detector).classes == ["green", "red", "blue"]
    assert reordered.class_ids == {"blue": 0, "green": 1, "red": 2}


@given(st.lists(st.lists(st.sampled_from("abcde")), max_size=8))
def test_an_id_always_has_the_same_class(class_lists):
    table, seen = ClassTable(), set()
    for class_names in class_lists:
        table = table.with_classes(class_names)
        assert table.ids.keys() == set(class_names)
        seen.update(table.ids.items())
    assert len(seen) == len(dict(seen)) == len(table.names)


@pytest.mark.parametrize(("old", "new"), [("rde", "x"), ("red", " "), ("red", "a\0"), ("red", 3)])
def test_an_invalid_rename_changes_nothing(detector, old, new):
    with pytest.raises(CiodError, match=r"Did you mean 'red'|is blank|new must be"):
        detector.rename(old, new)
    assert detector.classes == ["green", "red"]


@pytest.mark.parametrize("edit", [("rename", "red", "green"), ("forget_class", "red")])
def test_a_kill_leaves_the_old_model_or_the_new(detector, tmp_path, monkeypatch, edit):
    """A copy of the directory before each rename or deletion is what a kill there would leave."""
    detector.save(model_path := tmp_path / "model")
    snapshots = []

    def add_snapshot(operation):
        def run_operation(*arguments, **options):
            snapshots.append(shutil.copytree(model_path, tmp_path / str(len(snapshots))))
            return operation(*arguments, **options)

        return run_operation

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, add_snapshot(getattr(Path, name)))
        with Detector.editing(model_path) as edited:
            getattr(edited, edit[0])(*edit[1:])
    models = [read_model(path, verify=True) for path in snapshots]
    assert {tuple(model.classes) for model in models} == {("green", "red"), ("green",)}
    assert all(len(model.fitted.ppca.counts) == len(model.classes) for model in models)
