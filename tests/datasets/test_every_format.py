"""Behavior that every reader shares, tested on each of them."""

import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ciod.datasets import read_dataset
from ciod.datasets.formats.registry import FORMATS
from ciod.errors import DatasetError
from tests.datasets.builders import (
    CAT,
    IMAGE,
    get_boxes,
    get_boxes_by_path,
    get_error_message,
    read_files,
    write_files,
)
from tests.datasets.exports import FORMAT_NAMES, add_prefix, create_exports

OTHER_CORNERS = (50, 10, 90, 40)
SIDECAR_FORMATS = ["voc", "yolo", "dota", "kitti", "labelme"]
for_every_format = pytest.mark.parametrize("name", FORMAT_NAMES)


def create_labels(name, image_name="1.png", xyxy=CAT[1:], score=None):
    return create_exports(image_name, xyxy, score)[name]


def test_every_registered_format_is_tested():
    assert set(FORMAT_NAMES) == {entry.name for entry in FORMATS}


@for_every_format
@pytest.mark.parametrize("xyxy", [CAT[1:], (30, 40, 10, 10), (10, 40, 30, 10)])
def test_corners_in_any_order_are_a_box(tmp_path, name, xyxy):
    dataset = read_files(tmp_path, {"1.png": IMAGE, **create_labels(name, xyxy=xyxy)})
    assert (dataset.format, dataset.notes) == (name, [])
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {"1.png": [CAT]}


@for_every_format
def test_splits_may_reuse_image_names(tmp_path, name):
    files = {"train/data/1.png": IMAGE, "val/data/1.png": IMAGE}
    files |= add_prefix("train", create_labels(name))
    files |= add_prefix("val", create_labels(name, xyxy=OTHER_CORNERS))
    dataset = read_files(tmp_path, files)
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {"train/data/1.png": [CAT]}
    assert get_boxes(dataset.get_validation_samples()[0]) == [("cat", *OTHER_CORNERS)]
    (tmp_path / "train/data/1.png").unlink()
    assert "--images" in get_error_message(tmp_path, {}, only_split="train")


@for_every_format
def test_labels_far_from_their_images(tmp_path, name):
    files = {"photos/day 1/1.png": IMAGE, **add_prefix("gts/export", create_labels(name))}
    assert get_boxes_by_path(read_files(tmp_path, files).get_train_samples(), tmp_path) == {
        "photos/day 1/1.png": [CAT]
    }


@for_every_format
@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_images_option_overrides_adjacent_images(tmp_path, name, is_zipped):
    images = write_files(tmp_path / "a/b/photos", {"1.png": IMAGE})
    data = write_files(tmp_path / "export", {"1.png": b"corrupt", **create_labels(name)})
    if is_zipped:
        data, images = (shutil.make_archive(path, "zip", path) for path in (data, images))
    dataset = read_dataset(data, images=images)
    assert (get_boxes(dataset.get_train_samples()[0]), dataset.notes) == ([CAT], [])
    assert (dataset.name, dataset.self_contained) == ("export", False)


@for_every_format
@pytest.mark.parametrize(
    ("written_name", "image_name"),
    [
        ("0a1b2c3d-my_photo_1.png", "my photo (1).png"),
        ("0a1b2c3d__d%C3%A9j%C3%A0.png", "déjà.png"),
        ("a%20b.png", "a b.png"),
        ("a.png", "0a1b2c3d-a.png"),
        (f"a-1-_png.rf.{'0f' * 16}.jpg", "a (1).png"),
    ],
)
def test_renamed_files_find_their_images(tmp_path, name, written_name, image_name):
    files = {f"images/{image_name}": IMAGE, "images/never uploaded.png": IMAGE}
    dataset = read_files(tmp_path, files | add_prefix("labels", create_labels(name, written_name)))
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {
        f"images/{image_name}": [CAT]
    }


@for_every_format
def test_an_ambiguous_image_is_refused(tmp_path, name):
    files = {"a/x/1.png": IMAGE, "b/x/1.png": IMAGE, **add_prefix("c/d", create_labels(name))}
    assert "a/x/1.png or " in get_error_message(tmp_path, files)


@for_every_format
def test_another_upload_of_the_same_name_is_not_the_image(tmp_path, name):
    files = {"99999999-a.png": IMAGE, **create_labels(name, "0a1b2c3d-a.png")}
    assert "--images" in get_error_message(tmp_path, files)


@pytest.mark.parametrize("directory", ["output", "predictions", "runs/detect/exp"])
@pytest.mark.parametrize("label_format", ["same", "csv", "voc"])
@pytest.mark.parametrize("name", sorted(set(FORMAT_NAMES) - {"dota"}))
def test_predictions_never_join_the_labels(tmp_path, name, label_format, directory):
    predictions = create_labels(name, xyxy=OTHER_CORNERS, score=0.4)
    labels = create_labels(name if label_format == "same" else label_format)
    files = (
        {"images/1.png": IMAGE} | add_prefix("truth", labels) | add_prefix(directory, predictions)
    )
    dataset = read_files(tmp_path, files)
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {"images/1.png": [CAT]}
    assert str(tmp_path / directory) in "".join(dataset.notes)


@pytest.mark.parametrize("name", sorted(set(FORMAT_NAMES) - {"dota", "yolo"}))
def test_predictions_alone_are_read_with_a_note(tmp_path, name):
    dataset = read_files(tmp_path, {"1.png": IMAGE, **create_labels(name, score=0.4)})
    assert get_boxes(dataset.get_train_samples()[0]) == [CAT]
    assert "are predictions, and are used as labels" in dataset.notes[0]


@pytest.mark.parametrize("first", SIDECAR_FORMATS)
@for_every_format
def test_an_image_labelled_in_another_format_is_not_background(tmp_path, first, name):
    files = dict.fromkeys(["1.png", "2.png"], IMAGE)
    dataset = read_files(tmp_path, files | create_labels(first) | create_labels(name, "2.png"))
    samples = get_boxes_by_path(dataset.get_train_samples(), tmp_path)
    if name == "coco":  # it takes precedence, and implies no background
        assert samples == {"2.png": [CAT]}
        assert "look like labels, but were not used" in dataset.notes[-1]
    else:
        assert samples == {"1.png": [CAT], "2.png": [CAT]}


@pytest.mark.parametrize("name", SIDECAR_FORMATS)
def test_only_true_backgrounds_are_learned(tmp_path, name):
    files = dict.fromkeys(["1.png", "1_pred.png", "2.png", "3.png"], IMAGE) | create_labels(name)
    dataset = read_files(tmp_path, files | {"2.json": {"regions": []}})
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {"1.png": [CAT], "3.png": []}
    assert all(part in "".join(dataset.notes) for part in ["1_pred.png", "2.png", "2.json"])


@pytest.mark.parametrize("name", ["coco", "cvat", "createml", "csv", "labelme", "voc", "datumaro"])
def test_fractions_in_a_pixel_format(tmp_path, name):
    xyxy = (-0.9, -0.8, 0.3, 0.8) if name == "voc" else (0.1, 0.2, 0.3, 0.8)
    dataset = read_files(tmp_path, {"1.png": IMAGE, **create_labels(name, xyxy=xyxy)})
    assert get_boxes(dataset.get_train_samples()[0]) == [CAT]


def iterate_slots(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from iterate_slots(value[key])


@for_every_format
@given(st.randoms(use_true_random=False))
def test_corrupt_files_raise_only_dataset_errors(tmp_path_factory, name, random):
    files = create_labels(name)
    file_name, content = next(iter(files.items()))
    if isinstance(content, str):
        position = random.randrange(len(content))
        insertion = random.choice(["", "x", '"', "\n", "1e999", "<a>", ",", " ", "\0"])
        files[file_name] = (
            content[:position] + insertion + content[position + random.randrange(4) :]
        )
    else:
        container, key = random.choice(list(iterate_slots(content)))
        container[key] = random.choice(
            [None, "", "x", -1, 1e308, True, [], [[]], {}, {"a": 1}, ["a"]]
        )
    with suppress(DatasetError):
        for sample in read_files(
            tmp_path_factory.mktemp("set"), {"1.png": IMAGE, **files}
        ).get_train_samples():
            assert ((sample.boxes >= 0) & (sample.boxes <= [100, 50, 100, 50])).all()


def test_recorded_exports(real_data):
    if not (cases := sorted(real_data.parent.glob("cases/*/expected.json"))):
        pytest.skip("there is no directory `cases` beside CIOD_TEST_DATA")
    for file in cases:
        expected = json.loads(file.read_text())
        try:
            samples = read_dataset(file.parent / "data").get_train_samples()
        except DatasetError:
            assert expected.get("may_refuse"), file
            continue
        actual = {sample.path.name: sorted(map(list, get_boxes(sample))) for sample in samples}
        assert actual == {name: sorted(rows) for name, rows in expected["boxes"].items()}, file
        assert not any(sample.ignored.any() for sample in samples), file
