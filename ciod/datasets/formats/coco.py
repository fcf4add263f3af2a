"""COCO JSON: one file lists a split's images, its categories and its boxes."""

import re
import reprlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ciod.datasets.annotations import Box, Corners, ErrorCollector, ImageAnnotations, Layout
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats.base import (
    TOOL_NAME,
    DatasetFormat,
    FormatWriter,
    OutputFiles,
    OutputSplits,
)
from ciod.datasets.formats.collection import find_collection_layout, get_file_split
from ciod.datasets.parsing.geometry import (
    compute_mask_bounds,
    compute_polygon_bounds,
    compute_rotated_bounds,
    convert_xywh,
)
from ciod.datasets.parsing.json_files import JsonObject, encode_json, iterate_objects, parse_json
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_flag,
    parse_number,
    parse_score,
    parse_size,
    parse_text,
)
from ciod.datasets.splits import parse_split_name
from ciod.errors import DatasetError

_FILE_NAME = "_annotations.coco.json"
_BOXLESS_TASKS = ("captions_", "image_info_")
_SEGMENTATION_TASKS = ("panoptic_", "stuff_")
_KEYPOINT_TASK = "person_keypoints_"  # repeats the boxes of the instances file


def _matches(file: Path, head: str) -> bool:
    name = file.stem.lower()
    if name.startswith(_BOXLESS_TASKS):
        return False
    if name.startswith(("instances_", "_annotations.coco")) and not re.match(r"\s*\[\s*\{", head):
        return True
    if not re.search(r'"\s*:', head):  # a corrupt file is known by its name
        return bool(parse_split_name(name))
    has_keys = re.search(r'"(images"\s*:\s*\[|category_id")', head)
    return head.lstrip().startswith("{") and bool(has_keys)


def _find_layout(files: list[Path], index: FileIndex) -> Layout | None:
    files = [file for file in files if not file.name.lower().startswith(_SEGMENTATION_TASKS)]
    files = [file for file in files if not file.name.lower().startswith(_KEYPOINT_TASK)] or files
    return find_collection_layout("coco", _parse_file, files, index, get_split=_get_split)


def _get_split(file: Path, index: FileIndex) -> str:
    """Trust the directory names of ciod's own output, which may be any split name."""
    is_nested = file.name == _FILE_NAME and file.parent != index.root
    if is_nested and f'"contributor": "{TOOL_NAME}"' in read_head(file)[:200]:
        return file.parent.name
    return get_file_split(file, index)


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    document = parse_json(file, index.reader, _drop_redundant_outline)
    if not isinstance(document, dict) or not {"images", "categories"} <= document.keys():
        raise DatasetError(
            f"{file}: not a COCO detection file, which has 'images' and 'categories'"
        )
    names: dict[str, str] = {}
    for location, category in _iterate_items(document, "categories", file, errors):
        with errors.collect(location):
            name = parse_class_name(category.get("name"), "'name'")
            if names.setdefault(parse_text(category.get("id"), "'id'"), name) != name:
                raise DatasetError("another category has the same id")

    images = _parse_images(document, file, errors)
    items = list(_iterate_items(document, "annotations", file, errors))
    # Tools that encode every object as a mask set iscrowd, which COCO ties to that encoding.
    has_only_masks = all(isinstance(item.get("segmentation"), dict) for _, item in items)
    has_crowds = not (has_only_masks and all(item.get("iscrowd") for _, item in items))
    for location, item in items:
        with errors.collect(location):
            image_id = parse_text(item.get("image_id"), "'image_id'")
            category_id = parse_text(item.get("category_id"), "'category_id'")
            if image_id not in images:
                raise DatasetError(f"no image has the id {image_id}")
            if category_id not in names:
                raise DatasetError(f"no category has the id {category_id}")
            _add_annotation(images[image_id], names[category_id], item, has_crowds=has_crowds)
    return list(images.values())


def _parse_images(
    document: JsonObject, file: Path, errors: ErrorCollector
) -> dict[str, ImageAnnotations]:
    tool = info.get("contributor") if isinstance(info := document.get("info"), dict) else None
    images: dict[str, ImageAnnotations] = {}
    for location, image in _iterate_items(document, "images", file, errors):
        with errors.collect(location):
            name = parse_text(image.get("file_name"), "'file_name'")
            annotations = ImageAnnotations(
                location if "annotations" in document else None,
                name,
                is_normalized=False if tool == TOOL_NAME else None,
                tool_frame="upright" if tool in (TOOL_NAME, "Label Studio") else None,
                is_size_unreliable=tool == "Label Studio",
            )
            if (
                images.setdefault(parse_text(image.get("id"), "'id'"), annotations).image_name
                != name
            ):
                raise DatasetError("another image has the same id")
            annotations.stated_size = parse_size(image.get("width"), image.get("height"))
    return images


def _add_annotation(
    annotations: ImageAnnotations, label: str, item: JsonObject, *, has_crowds: bool
) -> None:
    if not (xyxy := _parse_corners(item)):
        annotations.skipped.append("keypoints" if item.get("keypoints") else "image-level tag")
        return
    attributes = value if isinstance(value := item.get("attributes"), dict) else {}
    xyxy = compute_rotated_bounds(xyxy, parse_number(attributes.get("rotation") or 0, "rotation"))
    crowd = has_crowds and parse_flag(item.get("iscrowd"), "iscrowd")
    if "occluded" in attributes:  # CVAT
        annotations.tool_frame = "upright"
        if isinstance(item.get("segmentation"), dict):
            crowd = parse_flag(attributes.get("is_crowd"), "is_crowd")
    difficult = any(parse_flag(item.get(key), key) for key in ("ignore", "difficult"))
    score = parse_score(item.get("score", item.get("confidence")))
    annotations.boxes.append(Box(label, xyxy, crowd, difficult, score))


def _parse_corners(item: JsonObject) -> Corners | None:
    bbox, segmentation = item.get("bbox"), item.get("segmentation")
    if isinstance(bbox, list) and len(bbox) == 4 and (any(bbox) or not segmentation):
        return convert_xywh(*(parse_number(value, "a bbox value") for value in bbox))
    if isinstance(segmentation, dict):
        return compute_mask_bounds(segmentation)
    if segmentation and isinstance(segmentation, list):
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if all(
            isinstance(part, list) and len(part) >= 6 and len(part) % 2 == 0 for part in polygons
        ):
            values = [parse_number(value, "a polygon value") for part in polygons for value in part]
            return compute_polygon_bounds(values)
    if not bbox and not segmentation:
        return None
    raise DatasetError(f"'bbox' is {reprlib.repr(bbox)}, and should be [x, y, width, height]")


def _drop_redundant_outline(item: JsonObject) -> JsonObject:
    """Free the outline of an annotation that has a box, and keep whether it was a mask."""
    bbox = item.get("bbox")
    has_box = isinstance(bbox, list) and len(bbox) == 4 and any(bbox)
    if has_box and isinstance(item.pop("segmentation", None), dict):
        item["segmentation"] = {}
    return item


def _iterate_items(
    document: JsonObject, key: str, file: Path, errors: ErrorCollector
) -> Iterator[tuple[str, JsonObject]]:
    noun = {"images": "image", "categories": "category", "annotations": "annotation"}[key]
    for location, item in iterate_objects(document.get(key) or None, key, file, errors):
        yield f"{file}: {noun} {item['id']}" if "id" in item else location, item


def _create_files(splits: OutputSplits, class_names: Sequence[str]) -> OutputFiles:
    category_ids = {name: category_id for category_id, name in enumerate(class_names, 1)}
    for split, images in splits.items():
        document: dict[str, Any] = {
            "info": {"contributor": TOOL_NAME},
            "licenses": [],
            "categories": [{"id": id, "name": name} for name, id in category_ids.items()],
            "images": [],
            "annotations": [],
        }
        for image_id, image in enumerate(images, 1):
            yield f"{split}/{image.name}", image.sample.path
            width, height = image.sample.size
            document["images"].append(
                {"id": image_id, "file_name": image.name, "width": width, "height": height}
            )
            for box in image.iterate_boxes():
                ids = {"id": len(document["annotations"]) + 1, "image_id": image_id}
                document["annotations"].append(ids | _create_annotation(box, category_ids))
        yield f"{split}/{_FILE_NAME}", encode_json(document)


def _create_annotation(box: Box, category_ids: dict[str, int]) -> JsonObject:
    x0, y0, x1, y1 = box.xyxy
    width, height = round(x1 - x0, 4), round(y1 - y0, 4)
    return {
        "category_id": category_ids[box.label],
        "bbox": [x0, y0, width, height],
        "area": round(width * height, 4),
        "segmentation": [],
        "iscrowd": int(box.crowd),
        **({"difficult": 1} if box.difficult else {}),
        **({} if box.score is None else {"score": box.score}),
    }


FORMAT = DatasetFormat(
    "coco", (".json",), _matches, _find_layout, FormatWriter(_create_files, stores_ignored=True)
)
