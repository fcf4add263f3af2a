"""The shapes, extra columns and conventions of each tool. The cat's bounds are always `CAT`."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from ciod.datasets.parsing.geometry import compute_ellipse_bounds, compute_rotated_bounds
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
from tests.datasets.exports import (
    create_cvat,
    create_cvat_image,
    create_datumaro,
    create_labelme,
    create_result,
    create_shape,
    create_task,
)

MASK = np.zeros((50, 100), np.uint8, order="F")
MASK[10:40, 10:30] = 1
COMPRESSED_RLE = {"size": [50, 100], "counts": coco_mask.encode(MASK)["counts"].decode()}
PLAIN_RLE = {"size": [50, 100], "counts": [510, *[30, 20] * 19, 30, 3510]}
BOX = YOLO.strip()
CVAT_BOX = '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="40"/>'
RECTANGLE = {"x": 10, "y": 20, "width": 20, "height": 60}
LABELLED = create_result(**RECTANGLE, rectanglelabels=["cat"])
FLAT_REGION = {
    **RECTANGLE,
    "rectanglelabels": ["cat"],
    "original_width": 100,
    "original_height": 50,
}
HEADER = "filename,xmin,ymin,xmax,ymax,class\n"


def edit_coco(**changes):
    document = create_coco({"1.png": [CAT]})
    document["annotations"][0] |= changes
    return document


def create_voc_shape(shape, header=""):
    return f"<annotation>{header}<object><name>cat</name>{shape}</object></annotation>"


def create_bndbox(*values):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), values, strict=True)
    return f"<bndbox>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in tags)}</bndbox>"


def create_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def create_files(name, content):
    return {"1.png": IMAGE, name: content, **({"classes.txt": "cat"} if name == "1.txt" else {})}


CVAT_SOURCE = "<source><database>Unknown</database><annotation>Unknown</annotation></source>"
ROTATION = (
    "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
)
CATS = {
    "coco rotation": ("a.json", edit_coco(bbox=[5, 15, 30, 20], attributes={"rotation": 270})),
    "coco mask": ("a.json", edit_coco(iscrowd=1, segmentation=PLAIN_RLE)),
    "coco plain mask, no box": ("a.json", edit_coco(bbox=None, segmentation=PLAIN_RLE)),
    "coco mask, empty box": ("a.json", edit_coco(bbox=[0] * 4, segmentation=COMPRESSED_RLE)),
    "coco flat polygon": ("a.json", edit_coco(bbox=[], segmentation=[10, 10, 30, 20, 20, 40])),
    "coco score of 1": ("a.json", edit_coco(score=1.0, keypoints=[1, 1, 2])),
    "voc decimals": ("1.xml", create_voc_shape(create_bndbox(10.0, 10.0, 30.0, 40.0))),
    "voc by cvat": ("1.xml", create_voc_shape(create_bndbox(10, 10, 30, 40), CVAT_SOURCE)),
    "voc by fiftyone": (
        "1.xml",
        create_voc_shape(
            create_bndbox(10, 10, 30, 40), "<source><database>None</database></source>"
        ),
    ),
    "voc by label studio": (
        "1.xml",
        create_voc_shape(create_bndbox(10, 10, 30, 40), "<owner><name>Label Studio</name></owner>"),
    ),
    "voc rotation": (
        "1.xml",
        create_voc_shape(create_bndbox(5, 15, 35, 35) + ROTATION, CVAT_SOURCE),
    ),
    "voc robndbox": (
        "1.xml",
        create_voc_shape(
            "<robndbox><cx>20</cx><cy>25</cy><w>30</w><h>20</h><angle>1.570796</angle></robndbox>"
        ),
    ),
    "voc polygon": (
        "1.xml",
        create_voc_shape("<polygon><x1>11</x1><y1>11</y1><x2>30</x2><y2>40</y2></polygon>"),
    ),
    "voc points": (
        "1.xml",
        create_voc_shape(
            "<polygon><pt><x>10</x><y>40</y></pt><pt><x>30</x><y>10</y></pt></polygon>"
        ),
    ),
    "yolo track id": ("1.txt", f"{BOX} 17"),
    "yolo oriented box": ("1.txt", "0 0.2 0.2 0.3 0.5 0.2 0.8 0.1 0.5"),
    "yolo oriented box, track id": ("1.txt", "0 0.2 0.2 0.3 0.5 0.2 0.8 0.1 0.5 3"),
    "yolo triangle, track id": ("1.txt", "0 0.1 0.2 0.3 0.5 0.2 0.8 3"),
    "yolo one keypoint": ("1.txt", f"{BOX} 0.2 0.5 2"),
    "yolo two keypoints": ("1.txt", f"{BOX} 0.2 0.5 1 0 0 0"),
    "yolo keypoint, track id": ("1.txt", f"{BOX} 0.2 0.5 2.000000 5"),
    "labelme polygon": ("1.json", create_labelme(create_shape(None, [10, 10], [30, 20], [20, 40]))),
    "labelme rotation": (
        "1.json",
        create_labelme(create_shape("rotation", [20, 10], [30, 25], [20, 40], [10, 25])),
    ),
    "labelme mask": ("1.json", create_labelme(create_shape("mask", [10, 10], [29, 39]))),
    "labelme parts": (
        "1.json",
        create_labelme(
            create_shape("circle", [15, 15], [18, 19], group_id=0),
            create_shape("polygon", [25, 30], [30, 30], [30, 40], group_id=0),
        ),
    ),
    "cvat rotation": (
        "a.xml",
        create_cvat(
            create_cvat_image('<box label="cat" xtl="5" ytl="15" xbr="35" ybr="35" rotation="90"/>')
        ),
    ),
    "cvat ellipse": (
        "a.xml",
        create_cvat(
            create_cvat_image(
                '<ellipse label="cat" cx="20" cy="25" rx="15" ry="10" rotation="90"/>'
            )
        ),
    ),
    "cvat mask": (
        "a.xml",
        create_cvat(
            create_cvat_image(
                '<mask label="cat" rle="0, 600" left="10" top="10" width="20" height="30"/>'
            )
        ),
    ),
    "cvat polygon": (
        "a.xml",
        create_cvat(create_cvat_image('<polygon label="cat" points="10,10;30,20;20,40"/>')),
    ),
    "label studio rotation": (
        "a.json",
        [
            create_task(
                create_result(x=30, y=20, width=30, height=40, rotation=90, rectanglelabels=["cat"])
            )
        ],
    ),
    "label studio polygon": (
        "a.json",
        [create_task(create_result(points=[[10, 20], [30, 40], [20, 80]], polygonlabels=["cat"]))],
    ),
    "label studio ellipse": (
        "a.json",
        [create_task(create_result(x=20, y=50, radiusX=10, radiusY=30, ellipselabels=["cat"]))],
    ),
    "label studio separate labels": (
        "a.json",
        [
            create_task(
                create_result("a", **RECTANGLE), create_result("a", **RECTANGLE, labels=["cat"])
            )
        ],
    ),
    "label studio accepted prediction": ("a.json", [create_task(LABELLED | {"score": 0.3})]),
    "label studio latest version": (
        "a.json",
        [
            create_task()
            | {
                "annotations": [
                    {"result": [], "updated_at": "2026-01-01"},
                    {"result": [LABELLED], "updated_at": "2026-01-02"},
                    {"result": [], "updated_at": "2026-01-03", "was_cancelled": True},
                ]
            }
        ],
    ),
    "label studio local file": (
        "a.json",
        [create_task(LABELLED, image_name="/data/local-files/?d=a%5C1.png")],
    ),
    "label studio url": (
        "a.json",
        [create_task(LABELLED, image_name="s3://bucket/a/1.png?signature=x/y")],
    ),
    "label studio json-min": ("a.json", [{"image": "1.png", "label": [FLAT_REGION]}]),
    "label studio csv": (
        "a.csv",
        create_csv(["annotation_id", "image", "label"], [1, "1.png", json.dumps([FLAT_REGION])]),
    ),
    "createml sidecar": (
        "1.json",
        [
            {
                "image": "stale.png",
                "annotations": [
                    {"label": "cat", "coordinates": {"x": 20, "y": 25, "width": 20, "height": 30}}
                ],
            }
        ],
    ),
    "datumaro mask": (
        "a.json",
        create_datumaro({"type": "mask", "label_id": 0, "rle": COMPRESSED_RLE}),
    ),
    "datumaro rotation": (
        "a.json",
        create_datumaro(
            {"type": "bbox", "label_id": 0, "bbox": [5, 15, 30, 20], "attributes": {"rotation": 90}}
        ),
    ),
    "csv from a spreadsheet": (
        "a.csv",
        "\ufeffMy boxes\r\n\r\nCLASS;Y Max;x_max;YMIN;XMin;File Name;\r\n"
        ";;\r\n cat ;40;30,0;10;10;1.png;\r\n",
    ),
    "fiftyone index as a float": (
        "a.json",
        {
            "classes": ["cat"],
            "labels": {"1": [{"label": 0.0, "bounding_box": [0.1, 0.2, 0.2, 0.6]}]},
        },
    ),
    "kitti with carriage returns": ("1.txt", "\rcat 0 0 0 10 10 30 40 0 0 0 0 0 0 0\r\r"),
    "csv with tabs": ("a.tsv", (HEADER + "1.png,10,10,30,40,cat").replace(",", "\t")),
    "csv of tensorflow": (
        "a.csv",
        "filename,width,height,class,xmin,ymin,xmax,ymax\n1.png,100,50,cat,10,10,30,40",
    ),
    "csv with the box size": (
        "a.csv",
        "filename,width,height,class,xmin,ymin,xmax,ymax\n1.png,20,30,cat,10,10,30,40",
    ),
    "csv of retinanet": ("a.csv", "1.png,10,10,30,40,cat\r\n"),
    "open images with commas": (
        "a.csv",
        'ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n1,cat,"0,1","0,3","0,2","0,8",-1',
    ),
}


@pytest.mark.parametrize(("name", "content"), CATS.values(), ids=CATS)
def test_shape(tmp_path, name, content):
    dataset = read_files(tmp_path, create_files(name, content))
    (sample,) = dataset.get_train_samples()
    assert (get_boxes(sample), sample.ignored.tolist(), dataset.notes) == ([CAT], [False], [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1.txt", f"{BOX} 0.9", "1.txt:1: found 6 value(s)"),
        ("1.txt", f"{BOX} 0.9 1", "1.txt:1: found 7 value(s)"),
        ("1.txt", f"{BOX} 0.9 12", "1.txt:1: found 7 value(s)"),
        ("1.txt", f"{BOX} 1 0.9", "1.txt:1: found 7 value(s)"),
        ("1.txt", f"{BOX} 0.15 0.3 0.25 0.7", "kpt_shape"),
        ("1.txt", f"{BOX} 0.15 0.3 0.9 0.25 0.7 0.8", "kpt_shape"),
        ("1.txt", "0 0.1 0.2 0.3 0.5 0.2 0.8 0.9", "1.txt:1: found 8 value(s)"),
        ("a.json", edit_coco(bbox=[20, 25, 20, 30, 45]), "should be [x, y, width, height]"),
        ("a.json", edit_coco(bbox=None, segmentation={"counts": [1]}), "a mask needs 'size'"),
        ("1.json", create_labelme(create_shape("rectangle", [1])), "1.json: shapes[0]: a point is"),
        (
            "a.xml",
            create_cvat(create_cvat_image('<box label="cat"/>')),
            "a.xml:3: 'xtl' is missing",
        ),
        ("a.csv", HEADER + '1.png,"1,234",1,2,3,cat', "a.csv:2: xmin is '1,234', where the comma"),
        ("a.csv", HEADER + "1.png,10,5,10,30,40,cat", "a.csv:2: has 7 cells for 6 columns"),
        ("a.csv", HEADER.replace("\n", ",angle\n") + "1.png,1,1,9,9,cat,30", "the rotation is 30"),
        ("a.json", "// labels\n" + json.dumps(edit_coco()), "a.json:1: not valid JSON"),
        ("a.json", edit_coco(bbox=None, segmentation=PLAIN_RLE | {"counts": "0n"}), "complete"),
        ("a.csv", "filename,x,y,w,h,class\n1.png,1,1,9,9,cat", "in no such format: a.csv"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_ambiguous_and_invalid_shapes(tmp_path, name, content, message):
    assert message in get_error_message(tmp_path, create_files(name, content))


def test_a_certain_polygon_resolves_the_ambiguous_ones_in_its_directory(tmp_path):
    files = {"2.png": IMAGE, "2.txt": "0 0.1 0.2 0.3 0.5 0.2 0.8"}
    dataset = read_files(tmp_path, create_files("1.txt", "0 0.5 0.5 0.6 0.4 0.4 1") | files)
    assert get_boxes(dataset.get_train_samples()[0]) == [("cat", 40, 20, 60, 50)]


def test_a_crowd_among_objects_stays_a_crowd_unless_cvat_wrote_it(tmp_path):
    document = create_coco({"1.png": [CAT, ("dog", *CAT[1:]), ("fox", *CAT[1:])]})
    document["annotations"][1] |= {"iscrowd": 1, "segmentation": PLAIN_RLE}
    document["annotations"][2] |= {
        "iscrowd": 1,
        "segmentation": PLAIN_RLE,
        "attributes": {"occluded": False},
    }
    (sample,) = read_files(tmp_path, create_files("a.json", document)).get_train_samples()
    assert sample.crowd.tolist() == [False, True, False]


@pytest.mark.parametrize(
    "files",
    [
        {"1.json": create_labelme(flags={"cat": True})},
        {"1.json": create_labelme(create_shape("point", [5, 5]))},
        {"1.xml": create_voc_shape("")},
        {"a.json": edit_coco(bbox=None)},
        {
            "a.xml": create_cvat(
                create_cvat_image('<tag label="cat"/><polyline label="cat" points="1,1;9,9"/>')
            )
        },
        {"a.json": [create_task(create_result(choices=["cat"]))]},
        {"a.json": [create_task(LABELLED, key="drafts")]},
        {"a.json": create_datumaro({"type": "label", "label_id": 0})},
        {"a.csv": HEADER + "1.png,,,,,cat"},
    ],
)
def test_an_image_with_only_tags_or_points_is_not_background(tmp_path, files):
    assert "no box, and are left out (1.png)" in get_error_message(
        tmp_path, {"1.png": IMAGE, **files}
    )


def test_label_studio_predictions_beside_annotations_are_left_out(tmp_path):
    tasks = [create_task(LABELLED), create_task(LABELLED, image_name="2.png", key="predictions")]
    tasks.append(create_task(image_name="3.png"))
    dataset = read_files(
        tmp_path, dict.fromkeys(["1.png", "2.png", "3.png"], IMAGE) | {"a.json": tasks}
    )
    samples = dataset.get_train_samples()
    assert {sample.path.name: get_boxes(sample) for sample in samples} == {
        "1.png": [CAT],
        "3.png": [],
    }


def test_cvat_tracks_label_the_frames_where_they_are_inside(tmp_path):
    frames = [
        CVAT_BOX.replace("/>", f' frame="{frame}" outside="{frame - 1}"/>') for frame in (1, 2)
    ]
    track = f'<track id="0" label="dog">{"".join(frames)}</track>'
    files = {f"images/frame_00000{frame}.PNG": IMAGE for frame in (1, 2)}
    (sample,) = read_files(
        tmp_path, files | {"annotations.xml": create_cvat(track)}
    ).get_train_samples()
    assert (sample.path.stem, get_boxes(sample)) == ("frame_000001", [("dog", *CAT[1:])])


@pytest.mark.parametrize(
    ("declared", "actual", "label"),
    [
        ("utf8", "utf-8", "é"),
        ("UTF-16", "utf-8", "é"),
        ("UTF-16", "utf-16", "é"),
        ("windows-1252", "cp1252", "é€"),
        ("GBK", "gbk", "猫"),
        ("Shift_JIS", "shift_jis", "猫"),
    ],
)
def test_a_declared_xml_encoding_is_applied(tmp_path, declared, actual, label):
    declaration = f"<?xml version='1.0' encoding='{declared}'?>"
    for name, text in [
        ("voc", create_voc(CAT)),
        ("cvat", create_cvat(create_cvat_image(CVAT_BOX))),
    ]:
        content = (declaration + text.replace("cat", label)).encode(actual)
        dataset = read_files(tmp_path / name, {"1.png": IMAGE, "1.xml": content})
        assert (dataset.format, dataset.get_train_samples()[0].labels) == (name, (label,))


@given(st.integers(-360, 360))
def test_rotated_bounds_agree_with_rotated_pixels(degrees):
    rows, columns = np.mgrid[:200, :200] + 0.5
    rectangle = (abs(columns - 140) < 40) & (abs(rows - 120) < 20)
    ellipse = ((columns - 100) / 40) ** 2 + ((rows - 100) / 20) ** 2 < 1
    for mask, pivot, bounds in [
        (rectangle, (100, 100), compute_rotated_bounds((100, 100, 180, 140), degrees, (100, 100))),
        (ellipse, (100, 100), compute_ellipse_bounds(100, 100, 40, 20, degrees)),
    ]:
        rotated = Image.fromarray(mask).rotate(
            -degrees, center=pivot
        )  # Pillow turns counterclockwise
        np.testing.assert_allclose(rotated.getbbox(), bounds, atol=1.5)
