"""The demo set and real sets, against independent readers."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from pycocotools.coco import COCO

from ciod.datasets import get_class_names, read_dataset, write_demo


def assert_same_as_pycocotools(samples, file):
    reference = COCO(file)
    ids = {image["file_name"]: image["id"] for image in reference.imgs.values()}
    assert sorted(ids) == [sample.path.name for sample in samples]
    for sample in samples:
        annotations = reference.imgToAnns[ids[sample.path.name]]
        assert sample.labels == tuple(reference.cats[a["category_id"]]["name"] for a in annotations)
        assert sample.crowd.tolist() == [bool(a["iscrowd"]) for a in annotations]
        xywh = np.hstack([sample.boxes[:, :2], sample.boxes[:, 2:] - sample.boxes[:, :2]])
        expected = np.reshape([a["bbox"] for a in annotations], (-1, 4))
        np.testing.assert_allclose(xywh, expected, atol=0.02)


def test_the_demo_set_is_clean_and_follows_its_seed(tmp_path):
    written = []
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        write_demo(tmp_path / name, seed)
        written.append([file.read_bytes() for file in sorted((tmp_path / name).glob("*/*"))])
    assert written[0] == written[1]
    assert not set(written[0]) & set(written[2])

    demo = read_dataset(tmp_path / "a")
    assert (len(demo.get_train_samples()), len(demo.get_validation_samples()), demo.notes) == (
        90,
        40,
        [],
    )
    for name, samples in demo.splits.items():
        assert get_class_names(samples) == ["burst", "circle", "frame", "ring", "square", "star"]
        assert any(not sample.labels for sample in samples)
        assert_same_as_pycocotools(samples, tmp_path / "a" / name / "_annotations.coco.json")


@pytest.mark.parametrize(
    ("name", "form", "train", "validation", "classes", "skips"),
    [
        ("voc2007", "voc", 1000, 500, 20, False),
        ("aquarium", "yolo", 448, 127, 7, True),
        ("bccd", "voc", 205, 87, 3, True),
        ("chess", "coco", 202, 58, 13, True),
        ("coco-mini", "coco", 80, 79, 80, False),
    ],
)
def test_real_sets(real_data, name, form, train, validation, classes, skips):
    dataset = read_dataset(real_data / name)
    summary = json.loads(json.dumps(dataset.get_summary()))
    assert (summary["format"], bool(summary["skipped"])) == (form, skips)
    assert (len(dataset.get_train_samples()), len(dataset.get_validation_samples())) == (
        train,
        validation,
    )
    assert "look like labels" not in "".join(dataset.notes)
    assert len(get_class_names(dataset.get_train_samples())) == classes


@pytest.mark.parametrize(
    "file", ["coco-mini/annotations/instances_val2017.json", "chess/valid/_annotations.coco.json"]
)
def test_real_coco_files(real_data, file):
    assert_same_as_pycocotools(
        read_dataset(real_data / file).get_validation_samples(), real_data / file
    )


def test_every_real_yolo_line_is_kept_or_counted(real_data):
    files = (real_data / "aquarium/train/labels").iterdir()
    lines = Counter(line.split()[0] for file in files for line in file.read_text().splitlines())
    summary = read_dataset(real_data / "aquarium/data.yaml", only_split="train").get_summary()
    kept = sum(summary["splits"]["train"]["boxes"].values())
    assert kept + sum(row["boxes"] for row in summary["skipped"]) == lines.total()


def test_reading_needs_no_torch():
    check = "import sys, ciod.datasets; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
