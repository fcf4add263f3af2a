import shutil

import numpy as np
import pytest
from PIL import Image

from ciod import CiodError, Detector
from ciod.datasets import read_dataset
from tests.support import write_shapes


@pytest.fixture
def pool(tmp_path, shapes_dataset):
    """Of the model's classes, 200 shows both, 201 only green, and 11 is learned background."""
    directory = write_shapes(tmp_path / "source", (200, 201, 202), []) / "train/images"
    shutil.copyfile(directory / "200.png", directory / "duplicate.png")
    for name in ("0.png", "11.png"):
        shutil.copy(shapes_dataset / "train/images" / name, directory)
    return directory


def list_names(directory):
    return sorted(sample.path.name for sample in read_dataset(directory).get_train_samples())


def test_a_model_and_its_export_select_images_with_objects(run_cli, model_path, pool):
    for seed in range(3):
        pixels = np.random.RandomState(seed).randint(60, 120, (84, 112, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(pool / f"2-empty-{seed}.png")
    run_cli("export", model_path, "exported")
    run_cli("prelabel", model_path, pool, "--out", "first", "--select", 3)
    paths = sorted(pool.glob("2*.png"), reverse=True)
    run_cli("prelabel", "exported", *paths, "--out", "second", "--select", 3)
    assert list_names("first") == list_names("second") == ["200.png", "201.png", "202.png"]


def test_only_the_requested_classes_count(model_path, pool, tmp_path):
    paths, detector = [pool / "201.png", pool / "200.png"], Detector.load(model_path)
    summary = detector.prelabel(paths, tmp_path / "out", select=1, classes=["red"])
    assert summary == {"images": 1, "boxes": {"red": 1}}


def test_a_large_count_selects_each_new_image_once(model_path, pool, tmp_path, caplog):
    Detector.load(model_path).prelabel(pool, tmp_path / "out", select=9)
    assert list_names(tmp_path / "out") == ["200.png", "201.png", "202.png"]
    assert "select is 9, but only 3 image(s) are new" in caplog.text


@pytest.mark.parametrize(
    ("count", "message"),
    [(0, "at least 1, not 0"), (1.5, "must be an integer"), (1, "has learned all 1 of them")],
)
def test_an_invalid_selection_writes_nothing(model_path, pool, tmp_path, count, message):
    with pytest.raises(CiodError, match=message):
        Detector.load(model_path).prelabel(pool / "0.png", tmp_path / "out", select=count)
    assert not (tmp_path / "out").exists()
