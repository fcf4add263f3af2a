"""Label Studio's JSON, JSON-MIN and CSV exports: a list of tasks, with coordinates in percent."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ciod.datasets.annotations import Box, Corners, ErrorCollector, ImageAnnotations
from ciod.datasets.files.image_search import convert_url
from ciod.datasets.files.index import FileIndex
from ciod.datasets.formats.base import (
    TOOL_NAME,
    DatasetFormat,
    FormatWriter,
    OutputFiles,
    OutputImage,
    OutputSplits,
)
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.parsing.geometry import (
    compute_ellipse_bounds,
    compute_polygon_bounds,
    compute_rotated_bounds,
    convert_xywh,
)
from ciod.datasets.parsing.json_files import (
    JsonObject,
    encode_json,
    get_object,
    iterate_objects,
    parse_json,
)
from ciod.datasets.parsing.tables import iterate_cells
from ciod.datasets.parsing.values import (
    parse_class_name,
    parse_number,
    parse_numbers,
    parse_score,
    parse_size,
)
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")
_SKIPPED_TYPES = {
    "brushlabels": "brush mask",
    "keypointlabels": "point",
    "choices": "image-level tag",
}
_FROM_NAME, _TO_NAME = "label", "image"


def _matches(file: Path, head: str) -> bool:
    if file.suffix.lower() == ".csv":
        return "annotation_id" in head.partition("\n")[0] and "original_width" in head
    has_results = re.search(r'"result"\s*:\s*\[', head) and re.search(r'"data"\s*:\s*\{', head)
    return bool(has_results or re.search(r'"(rectangle|polygon|ellipse)labels"\s*:', head))


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    if file.suffix.lower() == ".csv":
        document = list(_read_csv_tasks(file, index))
    else:
        document = parse_json(file, index.reader)
    tasks = list(
        iterate_objects(
            document if isinstance(document, list) else [document], "tasks", file, errors
        )
    )
    # Predictions are read only from a file that has no annotations, such as pre-labels.
    is_annotated = any(task.get("annotations") or task.get("completions") for _, task in tasks)
    entries = []
    for location, task in tasks:
        with errors.collect(location):
            entry = ImageAnnotations(location, _get_image_name(task), is_normalized=True)
            entry.tool_frame = "upright"
            if "data" not in task:
                regions = _get_flat_regions(task)
            elif (version := _select_version(task, location, is_annotated, errors)) is not None:
                regions = _get_regions(version, location, is_annotated, errors)
            else:
                regions = []
                entry.skipped.append("task without an annotation")
            for region in regions:
                _add_region(entry, region)
            entries.append(entry)
    return entries


def _read_csv_tasks(file: Path, index: FileIndex) -> Iterator[JsonObject]:
    """Yield the rows of a CSV export, which are JSON-MIN tasks with JSON in their cells."""
    (_, titles), *rows = iterate_cells(file, index.reader, ",")
    for line_number, cells in rows:
        try:
            values = [json.loads(cell) if cell.startswith("[{") else cell for cell in cells]
        except (ValueError, RecursionError) as error:
            raise DatasetError(f"{file}:{line_number}: a cell is not valid JSON") from error
        yield dict(zip(titles, values, strict=False))


def _get_image_name(task: JsonObject) -> str:
    data = get_object(task.get("data", task), "'data'")
    texts = {key: value for key, value in data.items() if isinstance(value, str) and value}
    names = [text for text in texts.values() if convert_url(text).lower().endswith(IMAGE_SUFFIXES)]
    if name := texts.get("image") or next(iter(names), None):
        return name
    raise DatasetError("the task has no 'image'")


def _select_version(
    task: JsonObject, location: str, is_annotated: bool, errors: ErrorCollector
) -> JsonObject | None:
    """Return the ground truth annotation, else the latest one that was not cancelled."""
    key = (
        ("completions" if "completions" in task else "annotations")
        if is_annotated
        else "predictions"
    )
    versions = [item for _, item in iterate_objects(task.get(key), key, location, errors)]
    return max(
        (version for version in reversed(versions) if not version.get("was_cancelled")),
        key=lambda version: (
            bool(version.get("ground_truth")),
            str(version.get("updated_at") or ""),
        ),
        default=None,
    )


def _get_regions(
    version: JsonObject, location: str, is_annotated: bool, errors: ErrorCollector
) -> list[JsonObject]:
    """Merge the results that share an id: a shape and its labels may be separate results."""
    regions: dict[object, JsonObject] = defaultdict(dict)
    for position, result in iterate_objects(version.get("result"), "result", location, errors):
        if result.get("type") != "relation":
            region = regions[str(result.get("id") or position)]
            region |= {
                key: result[key] for key in ("original_width", "original_height") if key in result
            }
            region |= get_object(result.get("value"), "'value'")
            # An accepted prediction keeps its score, but is a label.
            region["score"] = (
                None if is_annotated else result.get("score", version.get("score")) or 0
            )
    return list(regions.values())


def _get_flat_regions(task: JsonObject) -> list[JsonObject]:
    """Return the regions of a JSON-MIN task, which are lists under the names of its controls."""
    regions: dict[str, JsonObject] = defaultdict(dict)
    for items in task.values():
        for item in items if isinstance(items, list) else ():
            if isinstance(item, dict):
                geometry = [item.get(key) for key in ("x", "y", "width", "height", "points")]
                labels = [item[key] for key in _LABEL_KEYS[:-1] if key in item]
                regions[repr([geometry, labels])] |= item | {"score": None}
    return list(regions.values())


def _add_region(entry: ImageAnnotations, region: JsonObject) -> None:
    if not (xyxy := _parse_corners(region)):
        types = (name for key, name in _SKIPPED_TYPES.items() if key in region)
        entry.skipped.append(next(types, "annotation without a box"))
        return
    labels: object = next(filter(None, map(region.get, (*_LABEL_KEYS, "choices"))), [])
    if not labels:
        entry.skipped.append("shape without a label")
    for label in labels if isinstance(labels, list) else [labels]:
        name = parse_class_name(label, "a label")
        entry.boxes.append(Box(name, xyxy, score=parse_score(region["score"])))


def _parse_corners(region: JsonObject) -> Corners | None:
    """Return normalized bounds. A rotation applies in pixels, not in percent."""
    if isinstance(points := region.get("points"), list):
        values = [value / 100 for point in points for value in parse_numbers(point, "a point", 2)]
        return compute_polygon_bounds(values)
    size_keys = ("radiusX", "radiusY") if "radiusX" in region else ("width", "height")
    if size_keys[1] not in region:  # a keypoint has only a width
        return None
    degrees = parse_number(region.get("rotation") or 0, "'rotation'")
    size = parse_size(region.get("original_width"), region.get("original_height"))
    if degrees and not size:
        raise DatasetError("a rotated shape needs 'original_width' and 'original_height'")
    width, height = size or (1, 1)
    x, y, x_extent, y_extent = (
        parse_number(region.get(key), f"'{key}'") * scale / 100
        for key, scale in zip(("x", "y", *size_keys), (width, height) * 2, strict=True)
    )
    if "radiusX" in region:
        x0, y0, x1, y1 = compute_ellipse_bounds(x, y, x_extent, y_extent, degrees)
    else:
        x0, y0, x1, y1 = compute_rotated_bounds(
            convert_xywh(x, y, x_extent, y_extent), degrees, (x, y)
        )
    return x0 / width, y0 / height, x1 / width, y1 / height


def _create_files(splits: OutputSplits, class_names: Sequence[str]) -> OutputFiles:
    for split, images in splits.items():
        for image in images:
            yield f"{split}/{image.name}", image.sample.path
        yield f"{split}/tasks.json", encode_json([_create_task(split, image) for image in images])
    view = Element("View")
    SubElement(view, "Image", name=_TO_NAME, value=f"${_TO_NAME}")
    control = SubElement(view, "RectangleLabels", name=_FROM_NAME, toName=_TO_NAME)
    for name in class_names:
        SubElement(control, "Label", value=name)
    indent(view)
    yield "label_config.xml", tostring(view, "utf-8") + b"\n"


def _create_task(split: str, image: OutputImage) -> JsonObject:
    """Create a task whose boxes are a prediction if they have scores, else an annotation."""
    boxes = enumerate(image.iterate_boxes())
    results = [create_result(box, image.sample.size, f"box{position}") for position, box in boxes]
    task: JsonObject = {
        "data": {_TO_NAME: f"/data/local-files/?d={quote(f'{split}/{image.name}')}"}
    }
    if image.scores is None:
        return task | {"annotations": [{"result": results}]}
    score = float(image.scores.mean()) if results else 0.0
    return task | {"predictions": [{"model_version": TOOL_NAME, "score": score, "result": results}]}


def create_result(
    box: Box,
    size: tuple[int, int],
    result_id: str,
    from_name: str = _FROM_NAME,
    to_name: str = _TO_NAME,
) -> JsonObject:
    """Create the `rectanglelabels` result for a box in pixels of an image of `size`."""
    (x0, y0, x1, y1), (width, height) = box.xyxy, size
    return {
        "id": result_id,
        "type": "rectanglelabels",
        "from_name": from_name,
        "to_name": to_name,
        "original_width": width,
        "original_height": height,
        "image_rotation": 0,
        "value": {
            "x": 100 * x0 / width,
            "y": 100 * y0 / height,
            "width": 100 * (x1 - x0) / width,
            "height": 100 * (y1 - y0) / height,
            "rotation": 0,
            "rectanglelabels": [box.label],
        },
        **({} if box.score is None else {"score": box.score}),
    }


FORMAT = DatasetFormat(
    "label-studio",
    (".json", ".csv"),
    _matches,
    partial(find_collection_layout, "label-studio", _parse_file),
    FormatWriter(_create_files),
)
