"""What happens between the label files and the samples, and what the user is told of it."""

from itertools import permutations

import pytest
from PIL import Image

from ciod.media.images import load_image
from tests.datasets.builders import (
    CAT,
    IMAGE,
    YOLO,
    create_coco,
    create_voc,
    get_boxes,
    get_error_message,
    read_files,
)

SAME = Image.new("L", (100, 50))
OFF_CENTER = ("cat", 10, 10, 30, 30)
DOG = ("dog", 50, 10, 90, 40)


def test_bad_boxes_are_skipped_or_clipped_and_counted(tmp_path):
    odd = [(5, 5, 5, 9), (5, 5, 5.5, 5.5), CAT[1:], (100, 0, 120, 9), (-5, 10, 30, 60)]
    document = create_coco({"1.jpg": [CAT, *(("cat", *xyxy) for xyxy in odd)]})
    dataset = read_files(tmp_path, {"1.jpg": IMAGE, "train.json": document})
    assert get_boxes(dataset.get_train_samples()[0]) == [CAT, ("cat", 0, 10, 30, 50)]
    summary = dataset.get_summary()
    assert summary["splits"]["train"]["boxes"] == {"cat": 2}
    reasons = {row["reason"]: row["boxes"] for row in summary["skipped"]}
    assert reasons == {"zero size": 2, "duplicate": 1, "outside the image": 1}
    assert summary["clipped"][0]["files"] == [f"{tmp_path}/train.json: image 0"]
    (note,) = dataset.notes
    assert "1 clipped (past the edge), 1 skipped (duplicate)" in note


def test_identical_images_are_joined_whatever_their_order(tmp_path):
    versions, results = [[CAT], [("cat", 11, 10, 30, 41), DOG], [("fox", *CAT[1:])], []], []
    for i, order in enumerate(permutations(versions)):
        images = dict(zip(["d.png", "b.png", "a.png", "c.png"], order, strict=True))
        dataset = read_files(
            tmp_path / str(i), dict.fromkeys(images, SAME) | {"a.json": create_coco(images)}
        )
        (sample,) = dataset.get_train_samples()
        results.append((sample.path.name, get_boxes(sample)))
    assert results == [("a.png", [*versions[1], *versions[2]])] * 24
    assert "3 image(s) are byte-identical to another, and their differing" in dataset.notes[0]


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"val/2.png": SAME, "val/2.txt": ""}, "of val are byte-identical to images of train"),
        ({"train/2.png": SAME, "train/2.txt": YOLO}, "byte-identical to another, and count once"),
        ({"train/2.png": IMAGE}, "1 image(s) have no label file, and count as background"),
        ({"test/2.png": IMAGE}, "1 image(s) are in no split's labels"),
        ({"data.yaml": "names: [a]\ntrain: train\nval: train"}, "training images as its val"),
        ({"data.yaml": "names: [a]\ntrain: train\nval: gone"}, "Split val is left out"),
        ({}, "classes are named by number"),
    ],
)
def test_notes(tmp_path, files, note):
    dataset = read_files(tmp_path, {"train/1.png": SAME, "train/1.txt": YOLO, **files})
    assert note in "\n".join(dataset.notes)


def create_rotated_image(orientation, box=CAT):
    """Stored as 100x50, with the cat's box painted white."""
    image = Image.new("L", (100, 50))
    image.paste(255, box[1:])
    image.getexif()[0x0112] = orientation
    return image


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_for_the_stored_pixels_turn_with_the_image(tmp_path, orientation):
    dataset = read_files(
        tmp_path, {"1.png": create_rotated_image(orientation), "1.xml": create_voc(CAT)}
    )
    assert get_boxes(dataset.get_train_samples()[0]) == [
        ("cat", *load_image(tmp_path / "1.png").getbbox())
    ]
    assert "turned with the image's EXIF rotation" in dataset.notes[0]


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(
    "labels",
    [{"1.xml": create_voc(OFF_CENTER, size=(0, 0))}, {"1.txt": "0 .2 .4 .2 .4", "a.names": "cat"}],
)
def test_label_frame_stored_moves_boxes_with_the_pixels(tmp_path, orientation, labels):
    files = {"1.png": create_rotated_image(orientation, OFF_CENTER), **labels}
    (sample,) = read_files(tmp_path, files, label_frame="stored").get_train_samples()
    assert get_boxes(sample) == [("cat", *load_image(tmp_path / "1.png").getbbox())]


@pytest.mark.parametrize("orientation", [2, 3, 4])
@pytest.mark.parametrize(
    "labels", [{"1.xml": create_voc(OFF_CENTER)}, {"a.json": create_coco({"1.png": [OFF_CENTER]})}]
)
def test_an_ambiguous_frame_is_refused_until_it_is_given(tmp_path, orientation, labels):
    files = {"1.png": create_rotated_image(orientation), **labels}
    message = get_error_message(tmp_path, files)
    assert "was applied: 1.png. Pass --label-frame" in message
    assert get_boxes(read_files(tmp_path, files, label_frame="upright").get_train_samples()[0]) == [
        OFF_CENTER
    ]
    assert "label_frame cannot be 'raw'" in get_error_message(tmp_path, files, label_frame="raw")


@pytest.mark.parametrize(
    ("size", "expected"), [((100, 50), (70, 20, 90, 40)), ((50, 100), OFF_CENTER[1:])]
)
def test_a_quarter_turn_shows_the_frame_of_the_other_images(tmp_path, size, expected):
    files = {
        "1.png": create_rotated_image(3),
        "1.xml": create_voc(OFF_CENTER),
        "2.png": create_rotated_image(6),
        "2.xml": create_voc(CAT, size=size),
    }
    assert get_boxes(read_files(tmp_path, files).get_train_samples()[0]) == [("cat", *expected)]


@pytest.mark.parametrize(
    ("tool", "orientation"), [("CVAT", 3), ("Label Studio", 3), ("Label Studio", 6)]
)
def test_tools_that_display_the_upright_image(tmp_path, tool, orientation):
    document = create_coco({"1.png": [OFF_CENTER]})
    if tool == "CVAT":
        document["annotations"][0]["attributes"] = {"occluded": False}
    else:
        document["info"] = {"contributor": tool}
    dataset = read_files(tmp_path, {"1.png": create_rotated_image(orientation), "a.json": document})
    assert (get_boxes(dataset.get_train_samples()[0]), dataset.notes) == ([OFF_CENTER], [])


def test_yolo_labels_of_unknown_origin_are_upright_with_a_note(tmp_path):
    dataset = read_files(
        tmp_path, {"1.png": create_rotated_image(3), "1.txt": YOLO, "classes.txt": "cat"}
    )
    assert get_boxes(dataset.get_train_samples()[0]) == [CAT]
    assert f"--label-frame stored ({tmp_path}/1.png)" in dataset.notes[0]


def test_labels_for_the_upright_image_stay(tmp_path):
    dataset = read_files(
        tmp_path, {"1.png": create_rotated_image(6), "1.xml": create_voc(CAT, size=(50, 100))}
    )
    (sample,) = dataset.get_train_samples()
    assert (sample.width, sample.height, get_boxes(sample), dataset.notes) == (50, 100, [CAT], [])


def test_one_box_outside_the_stated_size_shows_that_the_sizes_are_stale(tmp_path):
    low = ("cat", 10, 60, 30, 90)
    files = {
        "1.png": create_rotated_image(6),
        "1.xml": create_voc(CAT),
        "2.png": create_rotated_image(8),
        "2.xml": create_voc(low),
    }
    assert [get_boxes(sample) for sample in read_files(tmp_path, files).get_train_samples()] == [
        [CAT],
        [low],
    ]


def test_boxes_follow_a_resized_image(tmp_path):
    dataset = read_files(tmp_path, {"1.png": IMAGE, "1.xml": create_voc(DOG, size=(200, 100))})
    assert get_boxes(dataset.get_train_samples()[0]) == [("dog", 25, 5, 45, 20)]
    assert "scaled to the image's real size" in dataset.notes[0]


@pytest.mark.parametrize("size", [(50, 100), (100, 100)])
def test_an_image_of_another_shape_is_refused(tmp_path, size):
    message = get_error_message(tmp_path, {"1.png": IMAGE, "1.xml": create_voc(CAT, size=size)})
    assert f"1.xml: the labels are for a {size[0]}x100 image, but 1.png is 100x50" in message
