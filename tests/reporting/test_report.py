"""The HTML report, through the API and in a real browser."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
lazy from playwright.sync_api import sync_playwright

from ciod import CiodError, Detections, Detector
from ciod.datasets import read_dataset
from ciod.evaluation.coco import compute_metrics
from ciod.model.groups import build_group
from ciod.reporting.html import write_report
from ciod.reporting.report_data import ReportData, StageTiming

MARKUP = "<img src=x onerror=\"document.title='run'\">{{7*7}}"


def test_model_and_export_get_a_report_that_replaces_no_other_file(
    tiny_settings, shapes_dataset, narrow_heads, tmp_path
):
    detector = Detector(settings=tiny_settings).learn(shapes_dataset, classes=["red"])
    detector.learn(shapes_dataset, classes=["blue"])
    report_path = tmp_path / "new/report.html"
    metrics = detector.evaluate(shapes_dataset, report=report_path)
    assert f"<b>{100 * metrics['ap50']:.1f}</b>AP50" in report_path.read_text()
    assert 'id="forgetting"' in report_path.read_text()
    detector.export(tmp_path / "export")
    Detector.load(tmp_path / "export").evaluate(shapes_dataset, report=report_path)
    assert "An export cannot replay" in report_path.read_text()
    with pytest.raises(CiodError, match="is not a report"):
        detector.evaluate(shapes_dataset, report=tmp_path / "export")


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def create_report_data(dataset_path, directory, class_count):
    """Random detections, with markup and long text in the class, file and stage names."""
    random = np.random.default_rng(0)
    names = [MARKUP, "рыба " * 30, *map(str, range(class_count - 2))]
    template = read_dataset(dataset_path).get_train_samples()[0]
    path = shutil.copy(template.path, directory / "<i>a&b.png")
    samples, detections = [], []
    for index in range(2 * class_count):
        first_id, second_id = index % class_count, (index - 1) % class_count
        labels = names[first_id], names[second_id]
        samples.append(replace(template, path=path, digest=f"{index:016}", labels=labels))
        boxes = template.boxes + random.normal(0, 4, (2, 4))
        class_ids = np.array([first_id, random.choice([second_id, random.integers(class_count)])])
        scores = np.sort(random.uniform(0.3, 1, 2))[::-1]
        detections.append(Detections(boxes, class_ids, scores, names))
    partitions = np.array_split(names, min(class_count, 20))
    groups = [build_group(classes[0], samples, classes.tolist())[0] for classes in partitions]
    steps = [compute_metrics(samples, detections, names)] * len(groups)
    return ReportData(MARKUP, groups, samples, detections, steps, [StageTiming(MARKUP, 1.5, 2, 3)])


def test_unknown_objects_get_a_gallery_and_are_not_errors(shapes_dataset, tmp_path):
    report = create_report_data(shapes_dataset, tmp_path, 3)
    with_unknown = [
        Detections(
            np.vstack([detections.boxes, [0, 0, 9, 9]]),
            np.append(detections.class_ids, 3),
            np.append(detections.scores, 0.9),
            [*detections.classes, "unknown"],
        )
        for detections in report.detections_by_image
    ]
    extended = replace(report, detections_by_image=with_unknown)
    assert [match.type for match in extended.matches] == [match.type for match in report.matches]
    assert len(extended.unknown_objects) == len(report.samples)
    write_report(tmp_path / "report.html", extended)
    assert "Objects of no known class" in (tmp_path / "report.html").read_text()


def test_page_without_pixels_loads_the_crops_beside_it(browser, shapes_dataset, tmp_path):
    report = create_report_data(shapes_dataset, tmp_path, 3)
    crops = write_report(tmp_path / "report.html", report, "crops")
    assert "data:image" not in (tmp_path / "report.html").read_text()
    (tmp_path / "crops").mkdir()
    for crop in crops:
        (tmp_path / "crops" / crop.file_name).write_bytes(crop.encode_jpeg(report.samples[0].path))
    page, loaded_urls = browser.new_page(), set()
    page.on("requestfinished", lambda request: loaded_urls.add(request.url))
    page.goto((tmp_path / "report.html").as_uri(), wait_until="networkidle")
    assert loaded_urls - {page.url} == {path.as_uri() for path in (tmp_path / "crops").iterdir()}
    assert crops


@pytest.mark.parametrize("class_count", [3, 200])
def test_page_escapes_names_and_fits_the_viewport(browser, class_count, shapes_dataset, tmp_path):
    write_report(
        tmp_path / "report.html", create_report_data(shapes_dataset, tmp_path, class_count)
    )
    page, requested_urls, console_messages = browser.new_page(), [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())

    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]
    assert not console_messages
    assert page.title() == f"ciod on {MARKUP}"
    assert page.locator("img, script, i").count() == 0
    assert MARKUP in page.locator("#classes tbody th").all_inner_texts()
    assert page.locator("#classes tbody tr").count() == class_count
    assert page.locator("#forgetting tbody tr").count() == min(class_count, 20)
    assert page.locator("figure image").count() >= 3
    for width in (1280, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#confusion text").first.bounding_box()["height"] >= 11
