"""Models, exports and packs of release 0.1.0 open, and detect as they did."""

import json
import shutil
from copy import copy
from pathlib import Path

import numpy as np
import pytest

from ciod import Detector
from ciod.backbones.backbone import Backbone, create_clip_backbone
from ciod.proposals.proposer import Proposer
from ciod.settings import Settings
from ciod.structures.plan import GroupPlan

pytestmark = pytest.mark.usefixtures("release")

IMAGE = "shapes/val/images/100.png"
SETUPS = ["default", "anchors", "dissertation"]
# Other CPUs round the backbone differently, which reorders the weakest detections.
COMPARED_COUNT = 3


def assert_recorded_detections(detector, path):
    records = json.loads(Path(path).read_text())[:COMPARED_COUNT]
    actual = detector.detect(IMAGE, min_score=0).to_records(IMAGE)
    assert records
    for expected in records:
        assert any(
            row["label"] == expected["label"]
            and np.allclose(row["bbox"], expected["bbox"], atol=1.5)
            and row["score"] == pytest.approx(expected["score"], abs=0.05)
            for row in actual
        ), (expected, actual[:5])


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("name", ["model", "export"])
def test_detections_are_unchanged(setup, name):
    detector = Detector.load(f"{setup}/{name}")
    assert detector.groups == {"first": ["red"], "second": ["green"]}
    assert_recorded_detections(detector, f"{setup}/detections.json")


@pytest.mark.parametrize("setup", SETUPS)
def test_learn_merge_and_forget(setup, crop_settings):
    shutil.copytree(f"{setup}/model", "copy")
    with Detector.editing("copy") as detector:
        detector.configure({"learning.max_views": 1} | crop_settings)
        detector.learn("more-shapes", classes=["blue"], group="third")
    merged = Detector.load(f"{setup}/model").merge(Detector.load("copy"))
    assert merged.classes == ["blue", "green", "red"]
    assert_recorded_detections(
        merged.forget("third").forget("second"), f"{setup}/first-detections.json"
    )


@pytest.mark.parametrize("setup", SETUPS)
def test_stored_keys_are_unchanged(setup):
    """Saving a model again adds the keys of later formats, and names the same array files."""
    Detector.load(f"{setup}/model").save("copy")
    actual, expected = (
        json.loads(Path(directory, "model.json").read_text())["model"]
        for directory in ("copy", f"{setup}/model")
    )
    del actual["settings"]["learning"], actual["settings"]["crops"]
    del actual["settings"]["anchors"]["padding"], actual["settings"]["anchors"]["selection"]
    del actual["class_ids"], actual["calibration"], actual["total"]
    del actual["settings"]["proposals"]["dense_boxes"]
    for group in actual["groups"]:
        del group["plan"], group["renames"]
    assert actual == expected


@pytest.mark.parametrize("setup", ["default", "dissertation"])
def test_classes_can_be_edited_and_keep_their_sorted_ids(setup):
    assert Detector.load(f"{setup}/export").class_ids == {"green": 0, "red": 1}
    with Detector.editing(f"{setup}/model") as detector:
        detector.rename("red", "crimson").forget_class("green")
    detector = Detector.load(f"{setup}/model")
    assert detector.class_ids == {"crimson": 1}
    assert_recorded_detections(detector.rename("crimson", "red"), f"{setup}/first-detections.json")


def test_stored_gram_sums_refit():
    detector = Detector.load("dense/model")
    component_count = detector.settings.ppca.npc
    detector.configure({"ppca.npc": 1}).configure({"ppca.npc": component_count})
    assert_recorded_detections(detector, "dense/detections.json")


@pytest.mark.parametrize("setup", SETUPS)
def test_packs_are_reused(setup, release, monkeypatch):
    monkeypatch.setenv("CIOD_CACHE", str(release / "cache"))
    fingerprint = json.loads(Path("fingerprints.json").read_text())[setup]["features"]
    detector = Detector.load(f"{setup}/model")
    assert Backbone(detector.settings.backbone).fingerprint == fingerprint
    packs = set(Path("cache", fingerprint).iterdir())
    detector.evaluate("shapes")
    assert set(Path("cache", fingerprint).iterdir()) == packs


def test_merge_with_a_model_of_this_release():
    settings = {"backbone.weights": "backbone", "proposals.source": "none"}
    settings |= {"learning.max_views": 2, "crops.enabled": False}
    current = Detector(settings=settings).learn(
        "more-shapes", classes=["blue"], group="b", side=140
    )
    merged = Detector.load("default/model").merge(current)
    assert merged.classes == ["blue", "green", "red"]
    assert_recorded_detections(merged.forget("b"), "default/detections.json")


def test_groups_get_their_models_size_and_are_replaced_when_learned_again():
    old, detector = Detector.load("default/model"), Detector.load("default/model")
    expected = GroupPlan(version=1, view_count=1, min_side=112, max_side=112)
    assert old._model.plans == Detector.load("default/export")._model.plans == {expected}
    detector.configure({"learning.max_views": 1, "crops.enabled": False})
    detector.learn("shapes", classes=["red"])
    assert detector.groups == old.groups
    for merged in (copy(old).merge(detector), copy(detector).merge(old)):
        assert [group.plan.version for group in merged._model.groups] == [3, 1]


@pytest.mark.usefixtures("real_data")
def test_hub_weights_keep_their_identity():
    expected = json.loads(Path("fingerprints.json").read_text())["hub"]
    assert Backbone(Settings().backbone).fingerprint == expected["features"]
    assert Proposer(Settings().proposals).fingerprint == expected["proposals"]
    assert create_clip_backbone(None).fingerprint == expected["meanings"]
    assert_recorded_detections(Detector.load("hub/export"), "hub/detections.json")
