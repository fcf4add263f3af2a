import shutil

import numpy as np
import pytest
from PIL import Image

from ciod import Detector
from ciod.datasets import read_dataset
from tests.support import write_shapes


@pytest.fixture
def photo_directory(tmp_path):
    """Three images, of which two have one base name and one is rotated, and a duplicate."""
    directory = write_shapes(tmp_path / "source", (200, 201), []) / "train/images"
    (directory / "nested").mkdir()
    shutil.copyfile(directory / "200.png", directory / "duplicate.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = Image.open(directory / "201.png").rotate(90, expand=True)
    rotated.save(directory / "nested/201.png", exif=exif)
    return directory


@pytest.mark.parametrize("format_name", ["coco", "yolo", "voc", "label-studio"])
def test_learn_reads_back_the_calibrated_detections(
    run_cli, model_path, photo_directory, shapes_dataset, format_name
):
    with Detector.editing(model_path) as detector:
        detector.calibrate(shapes_dataset)
    run_cli("prelabel", model_path, photo_directory, "--out", "out", "--format", format_name)
    samples = read_dataset("out").get_train_samples()
    assert len(samples) == 3 and any(sample.labels for sample in samples)
    for sample in samples:
        expected = detector.detect(sample.path)
        assert list(sample.labels) == expected.labels
        assert np.allclose(sample.boxes, expected.boxes, atol=0.01)
    assert len(detector.learn("out").groups) == 2


def test_invalid_input_writes_nothing(run_cli, model_path, photo_directory, tmp_path):
    (broken_path := tmp_path / "broken.jpg").write_text("text")
    expected_paths = set(tmp_path.rglob("*"))
    for arguments, message in [
        (["--out", "source/train/labels"], "not an empty directory"),
        (["--out", photo_directory / "out"], "is inside the input"),
        (["--out", "out", "--format", "cocoa"], "Did you mean 'coco'"),
        (["--out", "out", broken_path], "broken.jpg: not an image"),
    ]:
        result = run_cli("prelabel", model_path, photo_directory, *arguments, expect_success=False)
        assert message in result.stderr
    assert set(tmp_path.rglob("*")) == expected_paths


def test_images_without_detections_are_kept(model_path, shapes_dataset, tmp_path, caplog):
    summary = Detector.load(model_path).prelabel(
        shapes_dataset / "train/images/0.png", tmp_path / "out", min_score=1, classes=["red"]
    )
    assert summary == {"images": 1, "boxes": {"red": 0}}
    assert "has learned 1 of these images" in caplog.text
    assert (tmp_path / "out/train/0.png").exists()
