"""Small data sets, written as tables of file names and contents."""

import json
import zlib
from xml.sax.saxutils import escape

import numpy as np
import pytest
from PIL import Image

from ciod.datasets import read_dataset
from ciod.errors import CiodError

IMAGE = object()  # stands for a 100x50 image whose pixels depend on its path
CAT = ("cat", 10, 10, 30, 40)  # a label and its 0-based xyxy, in all three forms below
YOLO = "0 0.2 0.5 0.2 0.6\n"


def create_voc(*boxes, size=(100, 50), filename="stale.jpg"):
    objects = "".join(
        f"<object><name>{escape(label)}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for label, x0, y0, x1, y1 in boxes
    )
    return (
        f"<annotation><filename>{filename}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>"
    )


def create_coco(boxes_by_image, size=(100, 50)):
    """Ids have gaps, the first category is an unused parent, and there is no `info`."""
    names = ["parent", *sorted({box[0] for boxes in boxes_by_image.values() for box in boxes})]
    document = {
        "categories": [{"id": 7 * i, "name": name} for i, name in enumerate(names)],
        "images": [],
        "annotations": [],
    }
    for i, (name, boxes) in enumerate(boxes_by_image.items()):
        document["images"].append({"id": i, "file_name": name, "width": size[0], "height": size[1]})
        for label, x0, y0, x1, y1 in boxes:
            document["annotations"].append(
                {
                    "id": len(document["annotations"]),
                    "image_id": i,
                    "category_id": 7 * names.index(label),
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                }
            )
    return document


def write_files(root, files):
    for name, content in files.items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            random = np.random.default_rng(zlib.crc32(name.encode()))
            content = Image.fromarray(random.integers(0, 256, (50, 100), np.uint8))
        if isinstance(content, Image.Image):
            content.save(file, exif=content.getexif())
            continue
        text = json.dumps(content) if isinstance(content, dict | list) else content
        file.write_bytes(text.encode() if isinstance(text, str) else text)
    return root


def read_files(root, files, **options):
    return read_dataset(write_files(root, files), **options)


def get_error_message(root, files, **options):
    """The error's message, with paths relative to the set."""
    with pytest.raises(CiodError) as error:
        read_files(root, files, **options)
    return str(error.value).replace(f"{root}/", "")


def get_boxes(sample):
    corners = sample.boxes.astype(float).round(2).tolist()
    return [(label, *xyxy) for label, xyxy in zip(sample.labels, corners, strict=True)]


def get_boxes_by_path(samples, root):
    return {sample.path.relative_to(root).as_posix(): get_boxes(sample) for sample in samples}
