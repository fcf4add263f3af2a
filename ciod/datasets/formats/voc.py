"""Pascal VOC: one XML file for each image, and splits as lists in ImageSets or as directories."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.files.image_search import strip_image_suffix
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import (
    IMAGE_DIRECTORY_NAMES,
    LABEL_DIRECTORY_NAMES,
    fold_name,
    split_path,
)
from ciod.datasets.files.reader import MAX_LIST_BYTES
from ciod.datasets.formats import voc_xml
from ciod.datasets.formats.base import DatasetFormat, FormatWriter, OutputFiles, OutputSplits
from ciod.datasets.formats.sidecar import Sidecar, SidecarMatcher, find_sidecar_layout
from ciod.datasets.parsing.xml_files import get_root_tag
from ciod.datasets.splits import get_role
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES


def _matches(file: Path, head: str) -> bool:
    """Match a file with no tag too, so that a corrupt one is reported."""
    return get_root_tag(head) in ("annotation", None)


def _find_layout(files: list[Path], index: FileIndex) -> Layout | None:
    if not files or not (lists := list(_find_split_lists(index))):
        return find_sidecar_layout("voc", voc_xml.parse_file, files, index)
    layout, matcher = Layout("voc"), SidecarMatcher(index)
    for file, base_directory in lists:
        read = partial(_read_list, file, base_directory, matcher)
        layout.sources.append(LabelSource(file, file.stem, "list", read))
    if len(names := {base_directory.name for _, base_directory in lists}) > 1:
        layout.notes.append(f"The splits of {', '.join(sorted(names))} are joined by name.")
    return layout


def _find_split_lists(index: FileIndex) -> Iterator[tuple[Path, Path]]:
    """Yield each list of image ids, with the directory that has its Annotations and JPEGImages."""
    text_files = index.get_files(".txt")
    main_lists = [
        file
        for file in text_files
        if list(map(fold_name, file.parts[-3:-1])) == ["imagesets", "main"]
    ]
    stems = {file.stem for file in main_lists}
    for file in main_lists:
        # cat_train.txt holds the image-level tags of the split train.
        if not any(file.stem.endswith(f"_{split}") for split in stems):
            yield file, file.parents[2]
    for file in () if main_lists else text_files:
        if get_role(file.stem):
            is_nested = fold_name(file.parent.name) == "imagesets"
            base_directory = file.parents[1] if is_nested else file.parent
            if _find_child(base_directory, LABEL_DIRECTORY_NAMES, index):
                yield file, base_directory


def _find_child(directory: Path, names: tuple[str, ...], index: FileIndex) -> Path | None:
    children = (index.resolver.resolve_child(directory, [name]) for name in names)
    return next(filter(None, children), None)


def _read_list(
    file: Path, base_directory: Path, matcher: SidecarMatcher, errors: ErrorCollector
) -> list[ImageAnnotations]:
    index, resolver = matcher.index, matcher.index.resolver
    image_names, label_names = ("JPEGImages", *IMAGE_DIRECTORY_NAMES), LABEL_DIRECTORY_NAMES
    image_directory = _find_child(base_directory, image_names, index) or base_directory
    label_directory = _find_child(base_directory, ("Annotations", *label_names), index)

    def find_files(directory: Path, name: str, suffixes: tuple[str, ...]) -> list[Path]:
        *parents, stem = split_path(name) or [name]
        directory = resolver.resolve_child(directory, parents) or directory
        shorter_stem = strip_image_suffix(stem.removesuffix(".xml"))
        files = resolver.find_by_stem(directory, stem, suffixes)
        return files or resolver.find_by_stem(directory, shorter_stem, suffixes)

    entries = []
    for line_number, line in index.reader.read_lines(file, MAX_LIST_BYTES):
        # A line is an id. Some tools add directories, a suffix, or the XML file after a space.
        name = re.sub(r"(\.\w+)\s+\S+\.xml$", r"\1", line)
        images = [] if index.image_root else find_files(image_directory, name, IMAGE_SUFFIXES)
        xml_files = find_files(label_directory or image_directory, name, (".xml",))
        with errors.collect():
            if xml_files:
                sidecar = Sidecar(xml_files[0], images, True)
                sidecar = sidecar if images else matcher.match_file(xml_files[0])
                entries += matcher.read_sidecar(sidecar, voc_xml.parse_file, errors)
            elif images := images or matcher.search.find_by_name(name, file, file.stem):
                entries.append(ImageAnnotations(image=images[0]))
            else:
                raise DatasetError(f"{file}:{line_number}: no image or XML file is named {name!r}")
    return entries


def _create_files(splits: OutputSplits, _class_names: Sequence[str]) -> OutputFiles:
    written_names = set()  # splits such as train and trainval share images
    for split, images in splits.items():
        yield f"ImageSets/Main/{split}.txt", "".join(f"{image.stem}\n" for image in images).encode()
        for image in images:
            if image.name not in written_names:
                written_names.add(image.name)
                yield f"JPEGImages/{image.name}", image.sample.path
                yield f"Annotations/{image.stem}.xml", voc_xml.serialize_image(image)


FORMAT = DatasetFormat(
    "voc", (".xml",), _matches, _find_layout, FormatWriter(_create_files, "dataset", True)
)
