"""Each writer, against ciod's reader and against independent ones."""

import json
from dataclasses import replace

import numpy as np
import pytest
import supervision as sv
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from ciod.datasets import convert_dataset, read_dataset, write_dataset
from ciod.datasets.classes import normalize_class_name
from ciod.datasets.formats.registry import WRITERS
from ciod.errors import DatasetError
from tests.datasets.builders import (
    CAT,
    IMAGE,
    create_coco,
    create_voc,
    get_boxes,
    read_files,
    write_files,
)

for_every_writer = pytest.mark.parametrize("format", WRITERS)
TEXTS = ["no", "01", "1.0", "~", "a: b", "<b>&amp;", "=1+1", "#x", "'\"\\", "猫 🐱", "- [x]", "$a"]
NAME = st.sampled_from(TEXTS) | st.text(
    st.characters(exclude_categories=["C"]), min_size=1, max_size=4
).map(normalize_class_name).filter(bool)
BOX = st.tuples(NAME, st.floats(0, 49), st.floats(0, 24), st.floats(50, 100), st.floats(25, 50))
IMAGE_NAMES = ["a.png", "x/a.png", "A.jpg", "a_2.png", "b.jpg.png", "é #1%20.png", "classes.png"]


@pytest.fixture(scope="module")
def empty_samples(tmp_path_factory):
    files = dict.fromkeys(IMAGE_NAMES, IMAGE) | {
        "a.json": create_coco(dict.fromkeys(IMAGE_NAMES, ()))
    }
    return read_files(tmp_path_factory.mktemp("images"), files).get_train_samples()


def set_boxes(sample, rows, crowd=(), difficult=()):
    return replace(
        sample,
        labels=tuple(row[0] for row in rows),
        boxes=np.array([row[1:] for row in rows], np.float32).reshape(-1, 4),
        crowd=np.isin(range(len(rows)), crowd),
        difficult=np.isin(range(len(rows)), difficult),
    )


def assert_same_samples(actual, expected):
    by_digest = {sample.digest: sample for sample in actual}
    assert by_digest.keys() == {sample.digest for sample in expected}
    for sample in expected:
        assert by_digest[sample.digest].labels == sample.labels
        np.testing.assert_allclose(by_digest[sample.digest].boxes, sample.boxes, atol=1e-3)


@for_every_writer
@given(
    st.lists(st.lists(BOX, max_size=3, unique_by=lambda row: row[0]), min_size=7, max_size=7),
    st.integers(1, 6),
    st.booleans(),
)
def test_round_trip(tmp_path_factory, empty_samples, format, box_lists, train_count, has_scores):
    samples = list(map(set_boxes, empty_samples, box_lists, strict=True))
    splits = {"train": samples[:train_count], "val": samples[train_count:]}
    scores = {sample: np.full(len(sample.labels), 0.5) for sample in samples if has_scores}
    directory = tmp_path_factory.mktemp("output")
    write_dataset(splits, directory, format, scores=scores, class_names=["unused"])
    dataset = read_dataset(directory)
    assert (dataset.format, list(dataset.splits), dataset.corrections) == (format, list(splits), [])
    assert all("predictions" in note and has_scores for note in dataset.notes)
    for name, expected in splits.items():
        assert_same_samples(dataset.splits[name], expected)


def test_supervision_and_pycocotools_open_the_output(tmp_path, empty_samples):
    rows = [
        (name, 10.25 + position, 10, 30 + position, 40.5) for position, name in enumerate(TEXTS)
    ]
    samples = [set_boxes(empty_samples[0], rows), empty_samples[1]]
    for format in ("coco", "yolo", "voc"):
        write_dataset({"train": samples}, tmp_path / format, format)
    coco_file = tmp_path / "coco/train/_annotations.coco.json"
    load = sv.DetectionDataset
    for dataset in [
        load.from_coco(str(coco_file.parent), str(coco_file)),
        load.from_yolo(
            *(
                str(tmp_path / "yolo" / name)
                for name in ("train/images", "train/labels", "data.yaml")
            )
        ),
        load.from_pascal_voc(str(tmp_path / "voc/JPEGImages"), str(tmp_path / "voc/Annotations")),
    ]:
        empty, detections = sorted(dataset.annotations.values(), key=len)
        assert ([dataset.classes[class_id] for class_id in detections.class_id], len(empty)) == (
            TEXTS,
            0,
        )
        np.testing.assert_allclose(detections.xyxy, samples[0].boxes, atol=0.51)
    reference = COCO(coco_file)
    assert [reference.cats[item["category_id"]]["name"] for item in reference.imgToAnns[1]] == TEXTS
    assert reference.imgToAnns[1][0]["bbox"] == [10.25, 10, 19.75, 30.5]
    assert yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"] == sorted(TEXTS)


def test_base_names_are_kept_where_they_are_unique(tmp_path, empty_samples):
    write_dataset({"train": empty_samples}, tmp_path, "coco")
    expected = {"a_3.png", "_annotations.coco.json", *IMAGE_NAMES} - {"x/a.png"}
    assert {path.name for path in (tmp_path / "train").iterdir()} == expected


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
@pytest.mark.parametrize("names", [["all"], ["train", "night"], ["unsplit", "valid", "test"]])
def test_splits_stay_apart_and_keep_their_purpose(tmp_path, empty_samples, format, names):
    samples = [set_boxes(sample, [CAT]) for sample in empty_samples]
    write_dataset(
        {name: [sample] for name, sample in zip(names, samples, strict=False)}, tmp_path, format
    )
    dataset = read_dataset(tmp_path)
    assert len(dataset.splits) == len(names)
    assert_same_samples(dataset.get_train_samples(), samples[:1])


@for_every_writer
def test_crowd_and_difficult_boxes_never_become_objects(tmp_path, empty_samples, format, caplog):
    rows = [CAT, ("herd", *CAT[1:]), ("speck", *CAT[1:])]
    write_dataset({"train": [set_boxes(empty_samples[0], rows, [1], [2])]}, tmp_path, format)
    (sample,) = read_dataset(tmp_path).get_train_samples()
    if WRITERS[format].stores_ignored:
        assert (sample.crowd.tolist(), sample.difficult.tolist()) == ([0, 1, 0], [0, 0, 1])
    else:
        assert (get_boxes(sample), "2 crowd or difficult" in caplog.text) == ([CAT], True)


@for_every_writer
def test_a_rotated_image_needs_no_option_after_conversion(tmp_path, format):
    image = Image.new("L", (100, 50))
    image.getexif()[0x0112] = 3
    data = write_files(tmp_path / "data", {"1.png": image, "1.xml": create_voc(CAT)})
    assert convert_dataset(data, tmp_path / "output", format, label_frame="stored") == {"all": 1}
    dataset = read_dataset(tmp_path / "output")
    assert (get_boxes(dataset.get_train_samples()[0]), dataset.notes) == (
        [("cat", 70, 10, 90, 40)],
        [],
    )


def test_scored_boxes_are_label_studio_predictions(tmp_path, empty_samples):
    sample = set_boxes(empty_samples[0], [CAT])
    write_dataset(
        {"all": [sample]},
        tmp_path,
        "label-studio",
        scores={sample: np.array([0.25])},
        class_names=["dog"],
    )
    (task,) = json.loads((tmp_path / "all/tasks.json").read_text())
    (result,) = task["predictions"][0]["result"]
    expected = {
        "x": 10,
        "y": 20,
        "width": 20,
        "height": 60,
        "rotation": 0,
        "rectanglelabels": ["cat"],
    }
    assert (result["value"], result["score"], "annotations" in task) == (expected, 0.25, False)
    assert '<Label value="dog"' in (tmp_path / "label_config.xml").read_text()


@pytest.mark.parametrize(
    ("output", "format", "label", "message"),
    [
        ("notes", "coco", "cat", "is not an empty directory"),
        ("notes/a.txt", "coco", "cat", "is not an empty directory"),
        ("data/coco", "coco", "cat", "is inside the data set"),
        ("new", "yolov8", "cat", "Did you mean 'yolo'"),
        ("new", "voc", "a\uffff", "cannot hold"),
        ("new", "coco", "a\x00", "has a control character"),
    ],
)
def test_a_refused_conversion_writes_nothing(tmp_path, output, format, label, message):
    document = create_coco({"1.png": [(label, *CAT[1:])]})
    write_files(tmp_path, {"data/1.png": IMAGE, "data/a.json": document, "notes/a.txt": "mine"})
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(DatasetError, match=message):
        convert_dataset(tmp_path / "data", tmp_path / output, format)
    assert (sorted(tmp_path.rglob("*")), (tmp_path / "notes/a.txt").read_text()) == (before, "mine")


def test_a_failed_copy_leaves_no_partial_output(tmp_path, empty_samples):
    missing = replace(empty_samples[1], path=tmp_path / "missing.png")
    with pytest.raises(FileNotFoundError):
        write_dataset({"train": [empty_samples[0], missing]}, tmp_path, "coco")
    assert not list(tmp_path.iterdir())
