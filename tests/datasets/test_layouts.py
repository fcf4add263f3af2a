"""Every layout holds the same set: a cat in the train image, none in the validation image."""

import re

import pytest
from PIL import Image

from ciod.datasets import read_dataset
from ciod.media.images import VISUALIZATION_SIGNATURE
from tests.datasets.builders import (
    CAT,
    IMAGE,
    YOLO,
    create_coco,
    create_voc,
    get_boxes_by_path,
    get_error_message,
    read_files,
    write_files,
)
from tests.datasets.exports import create_cvat, create_cvat_image, create_datumaro, create_exports

EXPORTS = create_exports("1.png", CAT[1:])
CVAT_BOX = '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="40"/>'
OPEN_IMAGES = "ImageID,LabelName,XMin,XMax,YMin,YMax\n"
TAG = {"image_id": 0, "category_id": 7}
NAMES = "names: [cat]\n"
TRAIN, VAL = create_coco({"1.jpg": [CAT]}), create_coco({"1.jpg": []})
ROBOFLOW = {"train/labels/1.txt": YOLO, "valid/labels/1.txt": ""}
ULTRALYTICS = {"labels/train/1.txt": YOLO, "labels/val/1.txt": ""}
DARKNET = {"data/obj/1.txt": YOLO, "data/obj/2.txt": ""}
DEVKIT = {
    "Annotations/1.xml": create_voc(CAT),
    "Annotations/2.xml": create_voc(),
    "ImageSets/Main/train.txt": "1\n",
    "ImageSets/Main/val.txt": "2\n",
}

# name: (format, train image, validation image, other files)
LAYOUTS = {
    "coco": ("coco", "train2017/1.jpg", "val2017/1.jpg", {
        "annotations/instances_train2017.json": TRAIN,
        "annotations/instances_val2017.json": VAL,
        "annotations/captions_val2017.json": {"images": [], "annotations": []},
    }),
    "roboflow coco": ("coco", "train/1.jpg", "valid/1.jpg", {
        "train/_annotations.coco.json": TRAIN, "valid/_annotations.coco.json": VAL,
    }),
    "cvat coco": ("coco", "images/Train/1.jpg", "images/Validation/1.jpg", {
        "annotations/instances_Train.json": TRAIN, "annotations/instances_Validation.json": VAL,
    }),
    "fiftyone coco": ("coco", "train/data/1.jpg", "test/data/1.jpg", {
        "train/labels.json": TRAIN, "test/labels.json": VAL, "info.json": {"name": "pets"},
    }),
    "coco with directories named otherwise": ("coco", "train_images/1.jpg", "valid/1.jpg", {
        "pets_train.json": TRAIN, "pets_val.json": VAL, "data.yaml": NAMES,
    }),
    "coco from windows": ("coco", "photos/é 1.JPG", "photos/sub/2.jpg", {
        "train.json": create_coco({"C:\\Users\\me\\photos\\e\u0301 1.jpg": [CAT]}),
        "val.json": create_coco({"sub\\2.jpg": []}),
    }),
    "roboflow yolo": ("yolo", "train/images/1.jpg", "valid/images/1.jpg", {
        "data.yaml": NAMES + "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        **ROBOFLOW,
    }),
    "ultralytics": ("yolo", "images/train/1.jpg", "images/val/1.jpg", {
        "pets.yaml": "path: ../datasets/pets\ntrain: images/train\nval: [images/val]\ntest:\n"
        "names:\n  0: cat\ndownload: |\n  raise SystemExit\n",
        **ULTRALYTICS,
    }),
    "ultralytics from another machine": ("yolo", "images/train/1.jpg", "images/val/1.jpg", {
        "data.yml": NAMES + "path: D:\\pets\ntrain: images\\train\nval: /content/p/images/val/",
        **ULTRALYTICS,
    }),
    "ultralytics with a path": ("yolo", "set/images/train/1.jpg", "set/images/val/1.jpg", {
        "data.yaml": NAMES + "path: set\ntrain: images/train\nval: images/val\ntest: null",
        **{f"set/{name}": text for name, text in ULTRALYTICS.items()},
    }),
    "ultralytics lists": ("yolo", "images/train/1.jpg", "images/val/1.jpg", {
        "data.yaml": NAMES + "train: train.txt\nval: val.txt",
        "train.txt": "./images/train/1.jpg\n",
        "val.txt": "\ufeff\r\nC:\\pets\\images\\val\\1.JPG \r\n",
        **ULTRALYTICS,
    }),
    "yaml with names only": ("yolo", "images/train/1.jpg", "images/val/1.jpg", {
        "data.yaml": NAMES, **ULTRALYTICS,
    }),
    "darknet": ("yolo", "data/obj/1.jpg", "data/obj/2.jpg", {
        "data/obj.data": "classes = 1\ntrain = data/train.txt\nvalid=data/test.txt\n"
        "names = data/obj.names\nbackup = backup/",
        "data/obj.names": "cat\n",
        "data/train.txt": "data/obj/1.jpg",
        "data/test.txt": "data/obj/2.jpg",
        **DARKNET,
    }),
    "cvat darknet": ("yolo", "obj_train_data/1.jpg", "obj_valid_data/1.jpg", {
        "obj.data": "names = data/obj.names\ntrain = data/train.txt\nvalid = valid.txt # optional",
        "obj.names": "cat", "obj_train_data/1.txt": YOLO, "obj_valid_data/1.txt": "",
        "train.txt": "data/obj_train_data/1.jpg", "valid.txt": "obj_valid_data/1.jpg",
    }),
    "darknet without .data": ("yolo", "data/obj/1.jpg", "data/obj/2.jpg", {
        "obj.names": "cat", "train.txt": "data/obj/1.jpg", "val.txt": "data/obj/2.jpg", **DARKNET,
    }),
    "roboflow darknet": ("yolo", "train/1.jpg", "valid/1.jpg", {
        "train/1.txt": YOLO, "train/_darknet.labels": "cat", "README.txt": "1 cat",
        "valid/1.txt": "", "valid/_darknet.labels": "cat",
    }),
    "yolo directories among other images": ("yolo", "train/images/1.jpg", "valid/images/1.jpg", {
        "classes.txt": "cat", "logo.png": IMAGE, "runs/train/plot.png": IMAGE,
        "train/drawn/1.jpg": IMAGE, **ROBOFLOW,
    }),
    "yolo with one labels directory": ("yolo", "images/train/1.jpg", "images/val/2.jpg", {
        "labels/classes.txt": "cat", "labels/1.txt": YOLO, "labels/2.txt": "",
    }),
    "voc": ("voc", "JPEGImages/1.jpg", "JPEGImages/2.PNG", {
        **DEVKIT, "ImageSets/Main/cat_train.txt": "1  1", "ImageSets/Layout/val.txt": "1 1",
    }),
    "vocdevkit": ("voc", "VOCdevkit/VOC2007/JPEGImages/1.jpg", "VOCdevkit/VOC2007/JPEGImages/2.jpg",
        {f"VOCdevkit/VOC2007/{name}": text for name, text in DEVKIT.items()},
    ),
    "voc lists of paths": ("voc", "images/1.jpg", "images/2.jpg", {
        "annotations/1.xml": create_voc(CAT), "annotations/2.xml": create_voc(),
        "train.txt": "./images/1.jpg ./annotations/1.xml", "valid.txt": "2.jpg",
    }),
    "roboflow voc": ("voc", "train/1.jpg", "valid/1.jpg", {
        "train/1.xml": create_voc(CAT), "valid/1.xml": create_voc(), "project.xml": "<project/>",
    }),
    "voc directories": ("voc", "train/images/1.jpg", "test/images/photo.jpg", {
        "train/annotations/1.xml": create_voc(CAT),
        "test/annotations/1.xml": create_voc(filename="photo.jpg"),
    }),
    "cvat voc": ("voc", "JPEGImages/a/1.jpg", "JPEGImages/2.jpg", {
        "Annotations/a/1.xml": create_voc(CAT), "labelmap.txt": "cat:::",
        "SegmentationClass/2.png": IMAGE,
        "ImageSets/Main/Train.txt": "a/1", "ImageSets/Main/Validation.txt": "2",
        "ImageSets/Main/my_cat_Train.txt": "a/1 -1", "Annotations/2.xml": create_voc(),
    }),
    "cvat project": ("cvat", "images/Train/1.jpg", "images/Validation/1.jpg", {
        "annotations.xml": create_cvat(
            create_cvat_image(CVAT_BOX, "1.jpg", 'subset="Train"'),
            create_cvat_image("", "1.jpg", 'subset="Validation"'),
        ),
    }),
    "cvat yolo with images added": ("yolo", "photos/1.jpg", "photos/2.jpg", {
        "obj.data": "names = data/obj.names\ntrain = data/train.txt\nvalid = data/valid.txt",
        "obj.names": "cat", "obj_train_data/1.txt": YOLO, "obj_valid_data/2.txt": "",
        "train.txt": "data/obj_train_data/1.jpg", "valid.txt": "data/obj_valid_data/2.jpg",
    }),
    "datumaro cvat": ("cvat", "images/train/1.jpg", "images/val/1.jpg", {
        "train.xml": create_cvat(create_cvat_image(CVAT_BOX, "1.jpg")),
        "val.xml": create_cvat(create_cvat_image("", "1.jpg")),
    }),
    "datumaro": ("datumaro", "images/train/1.png", "images/val/1.png", {
        "annotations/train.json": EXPORTS["datumaro"]["boxes.json"],
        "annotations/val.json": create_datumaro(),
    }),
    "datumaro coco with tags": ("coco", "images/train/1.jpg", "images/val/1.jpg", {
        "annotations/instances_train.json": TRAIN, "annotations/instances_val.json": VAL,
        "annotations/labels_train.json": TRAIN | {"annotations": [TAG]},
    }),
    "datumaro kitti": ("kitti", "train/image_2/1.png", "val/image_2/1.png", {
        "train/label_2/1.txt": EXPORTS["kitti"]["1.txt"],
        "val/label_2/1.txt": "cat 0 0 0 5 5 5 5 0 0 0 0 0 0 0",
    }),
    "datumaro open images": ("open-images", "images/train/1.jpg", "images/test/1.jpg", {
        "annotations/train-annotations-bbox.csv": f"{OPEN_IMAGES}1,/m,.1,.3,.2,.8\nx,/m,0,1,0,1",
        "annotations/test-annotations-bbox.csv": f"{OPEN_IMAGES}1",
        "annotations/oidv6-class-descriptions.csv": "LabelName,DisplayName\n/m,cat",
    }),
    "fiftyone voc": ("voc", "train/data/1.jpg", "val/data/1.jpg", {
        "train/labels/1.xml": create_voc(CAT), "val/labels/1.xml": create_voc(),
    }),
    "fiftyone darknet": ("yolo", "train/data/1.jpg", "val/data/1.jpg", {
        "train/data/1.txt": YOLO, "train/obj.names": "cat", "train/images.txt": "data/1.jpg",
        "val/data/1.txt": "", "val/obj.names": "cat", "val/images.txt": "data/1.jpg",
    }),
    "roboflow createml": ("createml", "train/1.png", "valid/1.png", {
        "train/_annotations.createml.json": EXPORTS["createml"]["boxes.json"],
        "valid/_annotations.createml.json": [{"image": "1.png", "annotations": []}],
    }),
    "roboflow retinanet": ("csv", "train/1.jpg", "valid/1.jpg", {
        "train/_annotations.csv": "1.jpg,10,10,30,40,cat", "valid/_annotations.csv": "1.jpg,,,,,",
    }),
    "roboflow obb": ("dota", "train/images/1.jpg", "valid/images/1.jpg", {
        "data.yaml": NAMES + "train: ../train/images\nval: ../valid/images",
        "train/labelTxt/1.txt": EXPORTS["dota"]["1.txt"],
        "valid/labelTxt/1.txt": "gsd:null\n5 5 5 5 5 5 5 5 cat 0",
    }),
    "csv with a split column": ("csv", "images/1.jpg", "images/2.jpg", {
        "a.csv": "split,filename,xmin,ymin,xmax,ymax,class\ntrain,1.jpg,10,10,30,40,cat\nval,2.jpg",
    }),
    "yaml with image files": ("yolo", "images/1.jpg", "images/2.jpg", {
        "data.yaml": NAMES + "train: [images/1.jpg]\nval: images/2.jpg",
        "labels/1.txt": YOLO, "labels/2.txt": "",
    }),
    "renamed labels, drawn copies": ("yolo", "train/images/1.jpg", "valid/images/1.jpg", {
        "data.yaml": NAMES + "train: train/images\nval: valid/images",
        "train/labels/0a1b2c3d-1.txt": YOLO,
        "valid/labels/1.txt": "", "valid/images/drawn/1.jpg": IMAGE,
    }),
}  # fmt: skip


@pytest.mark.parametrize(("form", "train", "val", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout(tmp_path, form, train, val, files):
    root = tmp_path / "my pets é"
    dataset = read_files(root, {train: IMAGE, val: IMAGE, **files})
    assert (dataset.name, dataset.format, len(dataset.splits)) == ("my pets é", form, 2)
    assert get_boxes_by_path(dataset.get_train_samples(), root) == {train: [CAT]}
    assert get_boxes_by_path(dataset.get_validation_samples(), root) == {val: []}

    (root / train).unlink()
    assert get_boxes_by_path(
        read_dataset(root, only_split="validation").get_validation_samples(), root
    ) == {val: []}
    assert re.search(
        r"is missing|holds no images|cannot tell", get_error_message(root, {}, only_split="train")
    )


@pytest.mark.parametrize(
    "files",
    [
        {"a/1.txt": YOLO, "b/1.txt": "", "classes.txt": "cat"},
        {"a/1.xml": create_voc(CAT), "b/1.xml": create_voc()},
        {"result.json": create_coco({"a/1.jpg": [CAT], "b/1.jpg": []})},
        {"a/boxes.json": TRAIN, "b/boxes.json": VAL},
    ],
)
def test_an_unsplit_set_with_one_name_in_two_directories(tmp_path, files):
    dataset = read_files(tmp_path, {"a/1.jpg": IMAGE, "b/1.jpg": IMAGE, **files})
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {
        "a/1.jpg": [CAT],
        "b/1.jpg": [],
    }
    assert not dataset.has_validation
    assert "To score it anyway" in get_error_message(tmp_path, {}, only_split="validation")
    assert (
        dataset.get_validation_samples("all")
        is dataset.get_validation_samples("train")
        is dataset.get_train_samples()
    )


@pytest.mark.parametrize(
    "name", ["ultralytics", "ultralytics lists", "cvat darknet", "voc", "coco"]
)
def test_splits_survive_the_images_option(tmp_path, name):
    _, train, val, files = LAYOUTS[name]
    images = write_files(tmp_path / "elsewhere", {train: IMAGE, val: IMAGE})
    dataset = read_files(tmp_path / "export", files, images=images)
    assert get_boxes_by_path(dataset.get_train_samples(), images) == {train: [CAT]}
    assert get_boxes_by_path(dataset.get_validation_samples(), images) == {val: []}


def test_a_label_directory_finds_the_images_and_names_beside_it(tmp_path):
    write_files(tmp_path, {"images/1.jpg": IMAGE, "labels/1.txt": YOLO, "classes.txt": "cat"})
    samples = read_dataset(tmp_path / "labels").get_train_samples()
    assert get_boxes_by_path(samples, tmp_path) == {"images/1.jpg": [CAT]}


def test_a_prediction_run_inside_a_split_directory_is_left_out(tmp_path):
    run = {"runs/detect/predict/2.jpg": IMAGE, "runs/detect/predict/labels/2.txt": YOLO}
    dataset = read_files(
        tmp_path, {"1.jpg": IMAGE, "1.txt": YOLO, "data.yaml": NAMES + "train: .", **run}
    )
    assert get_boxes_by_path(dataset.get_train_samples(), tmp_path) == {"1.jpg": [CAT]}
    assert "labels/2.txt" in dataset.notes[0]


def test_images_that_ciod_drew_are_left_out(tmp_path):
    write_files(tmp_path, {"1.png": IMAGE, "1.txt": YOLO, "classes.txt": "cat"})
    Image.new("L", (100, 50)).save(tmp_path / "1.jpg", comment=VISUALIZATION_SIGNATURE)
    assert get_boxes_by_path(read_dataset(tmp_path).get_train_samples(), tmp_path) == {
        "1.png": [CAT]
    }


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    files = {
        "1.jpg": IMAGE,
        "a/2.jpg": IMAGE,
        "a.json": create_coco({"a/1.jpg": [], "a/2.jpg": []}),
    }
    assert "a.json: image 0: a/1.jpg: No such file" in get_error_message(tmp_path, files)


def test_one_label_file_does_not_serve_two_directories(tmp_path):
    files = {"images/train/1.jpg": IMAGE, "images/val/1.jpg": IMAGE, "labels/1.txt": YOLO}
    assert "could be the labels of images/train/1.jpg or of" in get_error_message(tmp_path, files)


def test_a_foreign_path_does_not_lead_to_a_neighbouring_set(tmp_path):
    files = {"data.yaml": NAMES + "path: /gone/pets\ntrain: images", "labels/1.txt": YOLO}
    write_files(tmp_path / "pets", {"images/1.jpg": IMAGE, **files})
    copy = write_files(tmp_path / "copy", {"images/1.jpg": IMAGE, **files})
    assert read_dataset(copy / "data.yaml").get_train_samples()[0].path == copy / "images/1.jpg"


def test_the_years_of_a_devkit_are_joined(tmp_path):
    files = {**DEVKIT, "JPEGImages/1.jpg": IMAGE, "JPEGImages/2.jpg": IMAGE}
    years = {f"VOC{year}/{name}": each for year in (2007, 2012) for name, each in files.items()}
    dataset = read_files(tmp_path, years)
    assert len(dataset.get_train_samples()) == 2
    assert dataset.notes == ["The splits of VOC2007, VOC2012 are joined by name."]


@pytest.mark.parametrize(("name", "warned"), [("train", True), ("pets", True), ("val", False)])
def test_a_lone_coco_file_is_learned_and_scored(tmp_path, name, warned):
    write_files(tmp_path, {"images/1.jpg": IMAGE, f"annotations/{name}.json": TRAIN})
    file = tmp_path / f"annotations/{name}.json"
    scored = read_dataset(file, only_split="validation")
    assert (scored.name, scored.has_validation) == (tmp_path.name, True)
    assert (
        len(scored.get_validation_samples())
        == len(read_dataset(file, only_split="train").get_train_samples())
        == 1
    )
    assert any("may be on training images" in note for note in scored.notes) == warned


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "found no images with labels"),
        ({"1.jpg": IMAGE, "README.txt": "Pets"}, "found no images with labels"),
        ({"a.yaml": NAMES, "b.yaml": NAMES}, "several configuration files: a.yaml, b.yaml"),
        ({"1.jpg": IMAGE, "1.txt": YOLO, "classes.txt": ""}, "classes.txt: holds no class names"),
        ({"train.json": TRAIN}, "cannot tell where its images are"),
        ({"data.yaml": NAMES + "train: gone"}, "data.yaml: cannot find gone"),
        ({"data.yaml": NAMES + "train: .", "1.jpg": IMAGE}, "none of its 1 image(s) has labels"),
    ],
)
def test_a_directory_that_is_no_data_set(tmp_path, files, cause):
    assert cause in get_error_message(tmp_path, files)
