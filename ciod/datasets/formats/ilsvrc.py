"""ILSVRC DET: VOC's XML with WordNet ids as class names, in the challenge's own directories."""

from functools import partial
from pathlib import Path

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.classes import normalize_class_name
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import split_path
from ciod.datasets.files.reader import MAX_LIST_BYTES
from ciod.datasets.formats import voc_xml
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.sidecar import SidecarMatcher, find_sidecar_layout
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES


def _matches(file: Path, _head: str) -> bool:
    return "/annotations/det/" in file.as_posix().lower()


def _find_layout(files: list[Path], index: FileIndex) -> Layout | None:
    list_directory = index.resolver.resolve_child(index.root, ["ImageSets", "DET"])
    if not list_directory:
        return find_sidecar_layout("voc", voc_xml.parse_file, files, index)
    layout = Layout("voc")
    if not (names := _read_class_names(index)):
        layout.notes.append(f"{index.root} has no devkit/data/map_det.txt: classes keep their ids.")
    train, val = (
        index.resolver.resolve_child(list_directory, [name]) for name in ("train.txt", "val.txt")
    )
    # train.txt lists every image. Older copies have one list for each class, such as train_1.txt.
    lists = {"train": [train] if train else sorted(list_directory.glob("train_*.txt"))}
    lists["val"] = [val] if val else []
    for split, list_files in lists.items():
        if list_files:
            read = partial(_read_split, list_files, split, names, SidecarMatcher(index))
            layout.sources.append(LabelSource(list_files[0], split, "list", read))
    return layout


def _read_class_names(index: FileIndex) -> dict[str, str]:
    """Read lines such as `n02672831 1 accordion`."""
    file = index.resolver.resolve_child(index.root, ["devkit", "data", "map_det.txt"])
    lines = index.reader.read_lines(file, MAX_LIST_BYTES) if file else []
    rows = (line.split(maxsplit=2) for _, line in lines)
    return {row[0]: normalize_class_name(row[-1].replace("_", " ")) for row in rows}


def _read_split(
    list_files: list[Path],
    split: str,
    names: dict[str, str],
    matcher: SidecarMatcher,
    errors: ErrorCollector,
) -> list[ImageAnnotations]:
    index = matcher.index

    def find_files(top: str, image_id: str, suffixes: tuple[str, ...]) -> list[Path]:
        *parents, stem = split_path(image_id) or [image_id]
        directory = index.resolver.resolve_child(index.root, [top, "DET", split, *parents])
        return index.resolver.find_by_stem(directory, stem, suffixes) if directory else []

    locations = {
        line.split()[0]: f"{file}:{line_number}"
        for file in list_files
        for line_number, line in index.reader.read_lines(file, MAX_LIST_BYTES)
    }
    entries = []
    for image_id, location in locations.items():
        images = [] if index.image_root else find_files("Data", image_id, IMAGE_SUFFIXES)
        with errors.collect():
            if not (
                images := images or matcher.search.find_by_name(image_id, list_files[0], split)
            ):
                raise DatasetError(f"{location}: no image is named {image_id!r}")
            # An image with no XML file was checked for one class only, so it is not background.
            for file in find_files("Annotations", image_id, (".xml",))[:1]:
                entry = voc_xml.parse_file(file, index, errors)
                entry.image = images[0]
                entry.boxes = [
                    box._replace(label=names.get(box.label, box.label)) for box in entry.boxes
                ]
                entry.tool_frame = "stored"  # drawn before browsers applied the EXIF orientation
                entries.append(entry)
    return entries


FORMAT = DatasetFormat("voc", (".xml",), _matches, _find_layout)
