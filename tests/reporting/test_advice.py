"""The report's likely label errors and advice."""

from dataclasses import replace

import numpy as np

from ciod import Detections
from ciod.evaluation.coco import compute_metrics
from ciod.model.groups import build_group
from ciod.reporting.html import write_report
from ciod.reporting.report_data import ReportData
from tests.support import create_sample

CLASSES = ["cat", "dog"]


def create_report(objects, image_path):
    """Each object is a label or None, then pairs of a detected class and its score."""
    boxes = np.array([[10.0 * index, 0, 10 * index + 8, 8] for index in range(len(objects))])
    labels = {index: label for index, (label, *_) in enumerate(objects) if label}
    sample = replace(
        create_sample("a", boxes[list(labels)], list(labels.values())), path=image_path
    )
    rows = [
        (score, index, CLASSES.index(name))
        for index, (_, *pairs) in enumerate(objects)
        for name, score in pairs
    ]
    scores, indices, class_ids = map(np.array, zip(*sorted(rows, reverse=True), strict=True))
    detections = [Detections(boxes[indices], class_ids, scores, CLASSES)]
    groups = [build_group("g", [sample], CLASSES)[0]]
    steps = [compute_metrics([sample], detections, CLASSES)]
    return ReportData("data", groups, [sample], detections, steps, [])


def test_only_confident_unexplained_detections_are_label_errors(shapes_dataset, tmp_path):
    objects = [
        (None, ("cat", 0.9)),
        ("dog", ("cat", 0.8)),
        ("cat", ("cat", 0.7)),
        ("dog", ("cat", 0.75), ("dog", 0.6)),
        (None, ("cat", 0.5)),
        ("bird", ("cat", 0.95)),
    ]
    report = create_report(objects, shapes_dataset / "val/images/100.png")
    actual = [(match.type, match.box[0]) for match in report.label_errors]
    assert actual == [("background", 0), ("wrong class", 10)]
    write_report(tmp_path / "report.html", report)
    page = (tmp_path / "report.html").read_text()
    assert '100.png<td class="text">dog<td class="text">cat<td>0.80<td>10, 0, 8, 8' in page
    assert "<b>cat</b> has AP50" in page


def test_an_accurate_class_gets_no_advice_but_a_better_threshold(shapes_dataset, tmp_path):
    objects = [("cat", ("cat", 0.9)), ("dog", ("dog", 0.9)), ("dog", ("dog", 0.3))]
    report = create_report(objects, shapes_dataset / "val/images/100.png")
    assert report.miscalibrated_classes == ["dog"]
    assert replace(report, calibrated_classes=["dog"]).miscalibrated_classes == []
    write_report(tmp_path / "report.html", report)
    page = (tmp_path / "report.html").read_text()
    assert "has AP50" not in page
    assert "with no new labels: dog" in page
