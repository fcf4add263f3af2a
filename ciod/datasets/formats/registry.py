"""The supported annotation formats. A new format is one module and one line here."""

from ciod.datasets.formats import (
    coco,
    createml,
    cvat,
    datumaro,
    dota,
    fiftyone,
    ilsvrc,
    kitti,
    label_studio,
    labelme,
    open_images,
    plain_csv,
    voc,
    yolo,
    yolo_described,
)

# A file belongs to the first format that matches it, and a directory with several formats is read
# as the first that has labels.
FORMATS = (
    ilsvrc.FORMAT,
    yolo_described.FORMAT,
    coco.FORMAT,
    voc.FORMAT,
    dota.FORMAT,
    kitti.FORMAT,
    yolo.FORMAT,
    labelme.FORMAT,
    cvat.FORMAT,
    label_studio.FORMAT,
    createml.FORMAT,
    datumaro.FORMAT,
    fiftyone.FORMAT,
    open_images.FORMAT,
    plain_csv.FORMAT,
)

WRITERS = {entry.name: entry.writer for entry in FORMATS if entry.writer}
