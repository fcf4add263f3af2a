"""Calibrated thresholds, and the other options that select detections."""

import json
from copy import copy

import numpy as np
import pytest

from ciod import Detector
from ciod.datasets import read_dataset
from ciod.evaluation.error_analysis import MatchType, match_detections
from ciod.ops.boxes import compute_iou


def test_detect_reproduces_the_calibrated_metrics_from_an_export(
    run_cli, model_path, shapes_dataset
):
    points = json.loads(run_cli("calibrate", model_path, shapes_dataset, "--json").stdout)
    run_cli("export", model_path, "export")
    detector = Detector.load("export")
    assert detector.thresholds == {name: point["threshold"] for name, point in points.items()}
    assert f"{points['red']['threshold']:.3f}" in run_cli("info", "export").stdout
    samples = read_dataset(shapes_dataset).get_validation_samples()
    matches = [
        match
        for sample in samples
        for match in match_detections(sample, detector.detect(sample.path))
        if match.type != MatchType.MISSED
    ]
    for name, point in points.items():
        is_correct = [match.type == MatchType.CORRECT for match in matches if match.label == name]
        assert np.mean(is_correct) == pytest.approx(point["precision"])
        assert sum(is_correct) / 2 == point["recall"]
    assert detector.detect(samples[0].path, min_score=0).scores.min() < points["red"]["threshold"]
    run_cli("calibrate", model_path, "--reset")
    assert Detector.load(model_path).thresholds == {}


def test_an_edit_that_changes_scores_suspends_the_thresholds(
    model_path, shapes_dataset, tmp_path, caplog
):
    uncalibrated = Detector.load(model_path)
    detector = copy(uncalibrated)
    detector.calibrate(shapes_dataset, recall=0.5)
    expected = detector.thresholds
    assert copy(detector).rename("red", "a").thresholds["a"] == expected["red"]
    assert copy(detector).configure({"learning.max_views": 2}).thresholds == expected
    assert copy(uncalibrated).merge(detector).thresholds == expected
    assert "since it was calibrated" not in caplog.text
    extended = copy(uncalibrated).learn(shapes_dataset, classes=["blue"], group="second")
    for edit in (
        lambda edited: edited.configure({"ppca.lambda": 0.1}),
        lambda edited: edited.rename("red", "green"),
        lambda edited: edited.forget_class("red"),
        lambda edited: copy(extended).merge(edited),
        lambda edited: edited.learn(shapes_dataset, classes=["blue"], group="second"),
    ):
        caplog.clear()
        stale = edit(copy(detector))
        assert stale.thresholds == {}
        assert "since it was calibrated" in caplog.text
    stale.export(tmp_path / "export")
    caplog.clear()
    assert Detector.load(tmp_path / "export").thresholds == {}
    assert "since it was calibrated" in caplog.text
    assert stale.forget("second").thresholds == expected


def test_classes_and_agnostic_nms(run_cli, model_path, shapes_dataset):
    image_path = shapes_dataset / "val/images/100.png"
    detector = Detector.load(model_path)
    complete = detector.detect(image_path, min_score=0)
    expected = complete[complete.class_ids == detector.class_ids["red"]][:3]
    options = ["--min-score=0", "--classes=red", "--max-detections=3"]
    actual = json.loads(run_cli("detect", model_path, image_path, *options).stdout)
    assert actual == expected.to_records(str(image_path))
    kept = []
    for index, ious in enumerate(compute_iou(complete.boxes, complete.boxes)):
        if (ious[kept] <= 0.5).all():
            kept.append(index)
    assert len(kept) < len(complete)
    assert detector.detect(image_path, min_score=0, agnostic_nms=True) == complete[kept]
