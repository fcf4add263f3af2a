"""Each format's label files: what they may look like, and what is said when they are wrong."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ciod.datasets import read_dataset
from ciod.datasets.classes import normalize_class_name
from ciod.errors import CiodError
from tests.datasets.builders import (
    CAT,
    IMAGE,
    YOLO,
    create_coco,
    create_voc,
    get_boxes,
    get_error_message,
    read_files,
    write_files,
)

YOLO_SET = {"1.jpg": IMAGE, "1.txt": YOLO, "data.yaml": "train: .\nnames: [cat]"}
COCO = create_coco({"1.jpg": [CAT]})


def edit_annotation(**changes):
    return {**COCO, "annotations": [{**COCO["annotations"][0], **changes}]}


def create_files(name, content):
    return {**(YOLO_SET if name.endswith(("txt", "yaml")) else {"1.jpg": IMAGE}), name: content}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("1.txt", "", []),
        ("1.txt", "\ufeff\r\n \r\n", []),
        ("1.txt", "\ufeff\r\n0\t0.2  .5 2e-1 0.6 \r\n\r\n", [CAT]),
        ("1.txt", "# pets\r0.0 0.2 0.5 0.2 0.6", [CAT]),
        ("1.txt", "0 0.1 0.2 0.3 0.5 0.2 0.8", [CAT]),
        ("data.yaml", "\ufefftrain: .\r\nnc: 1\r\nnames:\r\n\t0: cat \r\n", [CAT]),
        ("data.yaml", "train: .\nnames: {5: dog, 0: cat}", [CAT]),
        ("data.yaml", "train: .\nnc: 1", [("0", *CAT[1:])]),
        *(
            ("data.yaml", f"train: .\nnames: [{name}]", [(name, *CAT[1:])])
            for name in ["no", "01", "1", "1.10", "null", "a/b c.d", "猫"]
        ),
        ("data.yaml", "train: .\nnames: [e\u0301]", [("é", *CAT[1:])]),
        ("1.xml", "<annotation/>", []),
        ("1.xml", create_voc(("a\xa0 b", *CAT[1:])), [("a b", *CAT[1:])]),
        (
            "1.xml",
            "\ufeff" + create_voc(CAT).replace("\n", "\r\n").replace("cat", "\n\tcat "),
            [CAT],
        ),
        ("1.xml", '\n<?xml version="1.0"?>' + create_voc(CAT, size=(0, 0)), [CAT]),
        ("1.xml", create_voc(CAT).replace("11<", "11.0<").encode("utf-16"), [CAT]),
        ("1.xml", create_voc(CAT).replace("<name>", "<part><name>ear</name></part><name>"), [CAT]),
        ("train.json", {**COCO, "annotations": []}, []),
        ("train.json", "\ufeff" + json.dumps(COCO, indent="\t").replace("\n", "\r\n"), [CAT]),
        (
            "train.json",
            edit_annotation(image_id="0", category_id=7.0, bbox=["10", 10, 20, 30]),
            [CAT],
        ),
        ("train.json", edit_annotation(bbox=[], segmentation=[[10, 10, 30, 20, 20, 40]]), [CAT]),
    ],
)
def test_good_labels(tmp_path, name, content, expected):
    assert (
        get_boxes(read_files(tmp_path, create_files(name, content)).get_train_samples()[0])
        == expected
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.yaml", "", "data.yaml: not a YOLO configuration"),
        ("data.yaml", "train: .\nnames: [cat\nval: ]]", "data.yaml:3: not valid YAML"),
        ("data.yaml", "train: .\nnc: 2\nnames: [cat]", "'nc' does not agree"),
        ("data.yaml", "train: .\nnames: {0: cat, 0: dog}", "a key is repeated"),
        ("data.yaml", "train: .\nnames: {cat: 0}", "must be class numbers"),
        ("data.yaml", "a: &a [x, x]\nb: &b [*a, *a]\nnames: [*b, *b]", "is not plain text"),
        ("data.yaml", "names: " + "- " * 5000, "not valid YAML"),
        ("data.yaml", "names:\n" + "- " * 5000, "nested too deeply"),
        ("1.txt", "\n0 0.2 0.5 0.2", "1.txt:2: expected 'class x y width height'"),
        ("1.txt", "0 0.2 0.5 0.2 0.6 0.9", "found 6 value(s)"),
        ("1.txt", "0 0,2 0,5 0,2 0,6", "write decimals with a point"),
        ("1.txt", "0 nan 0.5 0.2 0.6", "1.txt:1: a coordinate is 'nan'"),
        ("1.txt", "0 20 25 20 30", "not pixels"),
        ("1.txt", "1 0.2 0.5 0.2 0.6", "class 1 is not one of the 1 named classes"),
        ("1.txt", "cat 0.2 0.5 0.2 0.6", "the class is 'cat'"),
        ("1.txt", YOLO.encode("utf-16"), "1.txt:1: not UTF-8"),
        ("2.txt", YOLO, "2.txt: its image is missing"),
        ("1.xml", "", "1.xml:1: not valid XML"),
        ("1.xml", "\n" + create_voc(CAT)[:-3], "1.xml:4: not valid XML"),
        (
            "1.xml",
            create_voc(CAT, CAT).replace("<xmax>30</xmax>", ""),
            "1.xml:3: <xmax> is missing",
        ),
        ("1.xml", create_voc(("", 1, 1, 9, 9)), "1.xml:2: <name> is missing"),
        (
            "1.xml",
            '<?xml version="1.0" encoding="unknown"?>' + create_voc(),
            "Save the file as UTF-8",
        ),
        (
            "1.xml",
            '<!DOCTYPE annotation [<!ENTITY a "b">]>' + create_voc(),
            "declares XML entities",
        ),
        ("2.xml", create_voc(filename="2.jpg"), "2.xml: its image 2.jpg is missing"),
        ("train.json", "", "train.json:1: not valid JSON"),
        ("train.json", "[]", "not a COCO detection file"),
        ("train.json", "[" * 100_000, "nested too deeply"),
        ("train.json", {**COCO, "annotations": 5}, "'annotations' is not a list"),
        ("train.json", {**COCO, "annotations": [5]}, "annotations[0] is not an object"),
        ("train.json", {**COCO, "images": [*COCO["images"], {"id": 0, "file_name": "2"}]}, "same"),
        ("train.json", edit_annotation(id=9, image_id=3), "annotation 9: no image has the id 3"),
        ("train.json", edit_annotation(category_id=3), "no category has the id 3"),
        ("train.json", edit_annotation(bbox=[1, 2, 3]), "'bbox' is [1, 2, 3]"),
        ("train.json", edit_annotation(bbox=[1, 2, 3, None]), "a bbox value is missing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_labels(tmp_path, name, content, message):
    assert message in get_error_message(tmp_path, create_files(name, content))


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    pose = {"data.yaml": "train: .\nnames: [cat]\nkpt_shape: [1, 2]", "1.txt": YOLO[:-1] + " 1 1"}
    assert get_boxes(read_files(tmp_path, YOLO_SET | pose).get_train_samples()[0]) == [CAT]


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("train.json", edit_annotation(iscrowd="0"), ([False], [False])),
        ("train.json", edit_annotation(iscrowd=1), ([True], [False])),
        ("train.json", edit_annotation(ignore=True), ([False], [True])),
        (
            "1.xml",
            create_voc(CAT).replace("<name>", "<difficult>1</difficult><name>"),
            ([False], [True]),
        ),
    ],
)
def test_crowd_and_difficult(tmp_path, name, content, flags):
    (sample,) = read_files(tmp_path, create_files(name, content)).get_train_samples()
    assert (sample.crowd.tolist(), sample.difficult.tolist()) == flags


@pytest.mark.parametrize("name", ["train.json", "data.yaml", "1.txt", "1.xml"])
def test_a_huge_file_is_refused(tmp_path, name):
    with (write_files(tmp_path, create_files(name, "")) / name).open("wb") as file:
        file.truncate(2**30 + 1)  # sparse, so it takes no room
    assert f"{name}: over the limit" in get_error_message(tmp_path, {})


def test_all_faults_come_in_one_message(tmp_path):
    bad = {"1.txt": "0 1\n" + YOLO + "x\n", "2.jpg": "", "2.txt": YOLO, "3.txt": YOLO}
    message = get_error_message(tmp_path, YOLO_SET | bad)
    assert all(part in message for part in ["4 problem", "1.txt:1", "1.txt:3", "2.jpg", "3.txt"])


@pytest.mark.parametrize(("name", "cause"), [("gone", "no such file"), ("1.jpg", "is a directory")])
def test_a_path_that_is_no_data_set(tmp_path, name, cause):
    with pytest.raises(CiodError, match=f"{name}: .*{cause}"):
        read_dataset(write_files(tmp_path, YOLO_SET) / name)


def export_yolo(images):
    names = sorted({box[0] for rows in images.values() for box in rows})
    files = {"data.yaml": yaml.safe_dump({"train": ".", "names": names})}
    for image, rows in images.items():
        files[image.replace("png", "txt")] = "".join(
            f"{names.index(label)} {(x0 + x1) / 200} {(y0 + y1) / 100} "
            f"{(x1 - x0) / 100} {(y1 - y0) / 50}\n"
            for label, x0, y0, x1, y1 in rows
        )
    return files


def export_voc(images):
    return {image.replace("png", "xml"): create_voc(*rows) for image, rows in images.items()}


def export_coco(images):
    return {"train.json": create_coco(images)}


NAME = st.text("no01./ <&'\"#:é猫", min_size=1, max_size=5).map(normalize_class_name).filter(bool)
BOX = st.tuples(NAME, st.integers(0, 48), st.integers(0, 23), *[st.integers(50, 100)] * 2).map(
    lambda box: (*box[:4], box[4] // 2)
)


@pytest.mark.parametrize("export", [export_coco, export_voc, export_yolo])
@given(st.lists(st.lists(BOX, max_size=4, unique=True), min_size=1, max_size=3))
def test_what_is_written_is_read_back(tmp_path_factory, export, box_lists):
    images = {f"{i}.png": rows for i, rows in enumerate(box_lists)}
    dataset = read_files(
        tmp_path_factory.mktemp("set"), dict.fromkeys(images, IMAGE) | export(images)
    )
    assert [get_boxes(sample) for sample in dataset.get_train_samples()] == box_lists
    assert not dataset.corrections
