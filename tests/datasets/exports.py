"""Label files of a 100x50 image in every format, written as the labelling tools write them."""

from xml.sax.saxutils import quoteattr

from tests.datasets.builders import create_coco, create_voc


def create_labelme(*shapes, image_name="1.png", **fields):
    size = {"imageWidth": 100, "imageHeight": 50}
    return {"flags": {}, "shapes": list(shapes), "imagePath": image_name, **size, **fields}


def create_shape(shape_type, *points, label="cat", **fields):
    return {"label": label, "points": list(points), "shape_type": shape_type, **fields}


def create_cvat(*images):
    return f"<annotations><version>1.1</version><meta/>\n{''.join(images)}</annotations>"


def create_cvat_image(content, name="1.png", attributes=""):
    attributes += f' name={quoteattr(name)} width="100" height="50"'
    return f'<image id="0" {attributes}>\n{content}</image>'


def create_task(*results, image_name="/data/upload/3/1.png", key="annotations"):
    return {"id": 1, "data": {"image": image_name}, key: [{"result": list(results)}]}


def create_result(result_id=None, **value):
    return {"id": result_id, "original_width": 100, "original_height": 50, "value": value}


def create_datumaro(*annotations, image_name="1.png"):
    item = {
        "id": "1",
        "annotations": list(annotations),
        "image": {"path": image_name, "size": [50, 100]},
    }
    return {"info": {}, "categories": {"label": {"labels": [{"name": "cat"}]}}, "items": [item]}


def create_exports(image_name, xyxy, score=None):
    """Return the files of each format for one cat. Sidecars are named after `image_name`."""
    x0, y0, x1, y1 = xyxy
    width, height, stem = x1 - x0, y1 - y0, image_name.rpartition(".")[0]
    scored = {} if score is None else {"score": score}
    coco_document = create_coco({image_name: [("cat", *xyxy)]})
    coco_document["annotations"][0] |= scored
    score_tag = "" if score is None else f"<score>{score}</score>"
    score_attribute = "" if score is None else f'<attribute name="score">{score}</attribute>'
    cvat_box = (
        f'<box label="cat" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}">{score_attribute}</box>'
    )
    result = create_result(x=x0, y=y0 * 2, width=width, height=height * 2, rectanglelabels=["cat"])
    center = {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2, "width": width, "height": height}
    normalized = [x0 / 100, y0 / 50, width / 100, height / 50]
    # VOC's smaller corner is 1-based, whichever comes first.
    voc_box = ("cat", x0 - (x0 > x1), y0 - (y0 > y1), x1 + (x0 > x1), y1 + (y0 > y1))
    return {
        "coco": {"boxes.json": coco_document},
        "voc": {f"{stem}.xml": create_voc(voc_box).replace("<name>", f"{score_tag}<name>")},
        "yolo": {
            f"{stem}.txt": f"0 {center['x'] / 100} {center['y'] / 50} "
            f"{width / 100} {height / 50} {score or ''}",
            "classes.txt": "cat",
        },
        "dota": {f"{stem}.txt": f"{x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1} cat 0\n"},
        "kitti": {
            f"{stem}.txt": f"cat 0 0 -10 {x0} {y0} {x1} {y1} -1 -1 -1 -1 -1 -1 -10 {score or ''}"
        },
        "labelme": {
            f"{stem}.json": create_labelme(
                create_shape("rectangle", [x0, y0], [x1, y1], **scored), image_name=image_name
            )
        },
        "cvat": {"boxes.xml": create_cvat(create_cvat_image(cvat_box, image_name))},
        "label-studio": {
            "boxes.json": [
                create_task(
                    result | scored,
                    image_name=image_name,
                    key="predictions" if score else "annotations",
                )
            ]
        },
        "createml": {
            "boxes.json": [
                {
                    "image": image_name,
                    "annotations": [{"label": "cat", "coordinates": center, **scored}],
                }
            ]
        },
        "datumaro": {
            "boxes.json": create_datumaro(
                {
                    "type": "bbox",
                    "label_id": 0,
                    "bbox": [x0, y0, width, height],
                    "attributes": scored,
                },
                image_name=image_name,
            )
        },
        "fiftyone": {
            "boxes.json": {
                "classes": ["cat"],
                "labels": {stem: [{"label": 0, "bounding_box": normalized, "confidence": score}]},
            }
        },
        "open-images": {
            "boxes.csv": "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\n"
            f"{stem},cat,{score or 1},{x0 / 100},{x1 / 100},{y0 / 50},{y1 / 50}\n"
        },
        "csv": {
            "boxes.csv": "filename,xmin,ymin,xmax,ymax,class,score\n"
            f"{image_name},{x0},{y0},{x1},{y1},cat,{score or ''}\n"
        },
    }


FORMAT_NAMES = list(create_exports("1.png", (0, 0, 9, 9)))


def add_prefix(directory, files):
    return {f"{directory}/{name}": content for name, content in files.items()}
