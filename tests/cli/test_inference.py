import json
import shutil

import pytest

from ciod import Detector
from tests.support import write_shapes

pytestmark = pytest.mark.usefixtures("model_path")


@pytest.fixture
def image_directory(shapes_dataset, tmp_path):
    return shutil.copytree(shapes_dataset / "val/images", tmp_path / "photos")


def test_detect_agrees_with_the_api_and_caches_nothing(
    run_cli, image_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("CIOD_CACHE", str(tmp_path / "cache"))
    image_path = image_directory / "100.png"
    options = "--out", "new/boxes.json", "--draw", "drawn", "--min-score", 0
    assert run_cli("detect", "model", image_path, *options).stdout == ""
    expected = Detector.load("model").detect(image_path, min_score=0).to_records(str(image_path))
    assert json.loads((tmp_path / "new/boxes.json").read_text()) == expected
    assert (tmp_path / "drawn/100.png.jpg").exists()
    assert not (tmp_path / "cache").exists()


def test_drawing_twice_into_the_input_directory(run_cli, image_directory):
    command = "detect", "model", "photos", "--draw", "photos/drawn"
    assert run_cli(*command).stdout == run_cli(*command).stdout
    assert len(list(image_directory.glob("drawn/**/*.jpg"))) == 4


def test_unreadable_images_are_listed_and_the_others_are_written(
    run_cli, image_directory, tmp_path
):
    expected = run_cli("detect", "model", "photos/100.png", "photos/102.png", "--min-score", 0)
    for name in ("101.png", "103.png"):
        (image_directory / name).write_bytes((image_directory / name).read_bytes()[:900])
    (image_directory / "broken-link.png").symlink_to("nowhere")
    command = "detect", "model", "photos", "--min-score", 0
    assert run_cli(*command, expect_success=False).stdout == expected.stdout
    result = run_cli(*command, "--draw", "drawn", "--out", "boxes.json", expect_success=False)
    assert all(text in result.stderr for text in ("3 of 5", "101.png", "103.png", "broken-link"))
    assert json.loads((tmp_path / "boxes.json").read_text()) == json.loads(expected.stdout)
    assert {path.name for path in tmp_path.glob("drawn/*")} == {"100.png.jpg", "102.png.jpg"}


def test_detect_replaces_only_its_own_unmodified_output(run_cli, image_directory, tmp_path):
    output_path = tmp_path / "boxes.json"
    command = "detect", "model", image_directory / "100.png", "--out", output_path
    output_path.touch()
    for min_score in (1, 0, 0):
        run_cli(*command, "--min-score", min_score)
        assert bool(json.loads(output_path.read_text())) == (min_score == 0)
    written = output_path.read_text()
    relabeled, rewritten = written.replace("red", "tan", 1), json.dumps(json.loads(written))
    for content in ("[]", "[]\n", "[section]", '["note"]', relabeled, f"{rewritten}\n"):
        output_path.write_text(content)
        assert "--overwrite" in run_cli(*command, expect_success=False).stderr
        assert output_path.read_text() == content
    run_cli(*command, "--min-score", 0, "--overwrite")
    assert output_path.read_text() == written


def test_evaluate_agrees_with_the_api(run_cli, shapes_dataset):
    metrics = json.loads(run_cli("evaluate", "model", shapes_dataset, "--json").stdout)
    assert metrics == Detector.load("model").evaluate(shapes_dataset)
    assert list(metrics) == ["ap", "ap50", "per_class"]
    assert list(metrics["per_class"]) == ["green", "red"]
    assert metrics["ap50"] > 0.5
    assert f"{100 * metrics['ap50']:.1f}" in run_cli("evaluate", "model", shapes_dataset).stdout


def test_the_train_split_is_scored_only_on_request(run_cli, tmp_path):
    command = "evaluate", "model", write_shapes(tmp_path / "train only", val=[])
    assert "no validation split" in run_cli(*command, expect_success=False).stderr
    assert "training images" in run_cli(*command, "--split", "train").stderr
