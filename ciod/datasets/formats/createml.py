"""CreateML JSON: a list of images, with the center and size of each box in pixels."""

import re
from pathlib import Path

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations, Layout
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import find_collection_layout
from ciod.datasets.formats.sidecar import SidecarMatcher, create_sidecar_sources
from ciod.datasets.parsing.geometry import convert_center_size
from ciod.datasets.parsing.json_files import get_object, iterate_objects, parse_json
from ciod.datasets.parsing.values import parse_class_name, parse_number, parse_score, parse_text

_IMAGE_KEYS = ("image", "imagefilename", "imageFilename")
_IMAGE_PATTERN = re.compile(rf'"({"|".join(_IMAGE_KEYS)})"\s*:\s*"')


def _matches(_file: Path, head: str) -> bool:
    has_boxes = re.search(r'"(coordinates"\s*:\s*\{|annotations?"\s*:\s*\[\s*\])', head)
    return head.lstrip().startswith("[") and bool(has_boxes and _IMAGE_PATTERN.search(head))


def _find_layout(files: list[Path], index: FileIndex) -> Layout | None:
    """Accept one file for each image, as labelImg writes, or one for each split."""
    matcher = SidecarMatcher(index)
    sidecars = [
        sidecar
        for sidecar in matcher.match_files(files)
        if sidecar.images and len(_IMAGE_PATTERN.findall(read_head(sidecar.file))) == 1
    ]
    sidecar_files = {sidecar.file for sidecar in sidecars}
    collections = [file for file in files if file not in sidecar_files]
    layout = find_collection_layout("createml", _parse_file, collections, index)
    layout = layout or Layout("createml")
    layout.sources += create_sidecar_sources(sidecars, matcher, _parse_sidecar)
    return layout if files else None


def _parse_sidecar(file: Path, index: FileIndex, errors: ErrorCollector) -> ImageAnnotations:
    return next(iter(_parse_file(file, index, errors)), ImageAnnotations(str(file)))


def _parse_file(file: Path, index: FileIndex, errors: ErrorCollector) -> list[ImageAnnotations]:
    entries = []
    for location, image in iterate_objects(parse_json(file, index.reader), "images", file, errors):
        entry = ImageAnnotations(location)
        with errors.collect(location):
            name = next(filter(None, map(image.get, _IMAGE_KEYS)), None)
            entry.image_name = parse_text(name, "'image'")
            entries.append(entry)
        items = image.get("annotations", image.get("annotation"))
        for item_location, item in iterate_objects(items, "annotations", location, errors):
            with errors.collect(item_location):
                coordinates = get_object(item.get("coordinates"), "'coordinates'")
                keys = "x", "y", "width", "height"
                xyxy = convert_center_size(
                    *(parse_number(coordinates.get(key), f"'{key}'") for key in keys)
                )
                score = parse_score(item.get("confidence", item.get("score")))
                entry.boxes.append(
                    Box(parse_class_name(item.get("label"), "'label'"), xyxy, score=score)
                )
    return entries


FORMAT = DatasetFormat("createml", (".json",), _matches, _find_layout)
