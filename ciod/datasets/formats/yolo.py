"""YOLO: one text file for each image, with a class id and normalized coordinates on each line."""

from collections.abc import Iterable
from functools import cache, cached_property, partial
from pathlib import Path

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.reader import MAX_LABEL_BYTES, MAX_LIST_BYTES, read_head
from ciod.datasets.formats import yolo_config, yolo_lines
from ciod.datasets.formats.base import DatasetFormat
from ciod.datasets.formats.collection import ImageLocator
from ciod.datasets.formats.sidecar import Sidecar, SidecarMatcher, create_sidecar_sources
from ciod.datasets.formats.yolo_config import YoloConfig
from ciod.datasets.parsing.values import parse_number
from ciod.datasets.splits import get_role
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES


def is_label_file(file: Path, head: str) -> bool:
    """Return whether the first line that is not blank or a comment is a label."""
    lines = (line for line in head[:65536].splitlines() if yolo_lines.split_fields(line))
    return yolo_lines.is_label_line(next(lines, ""))


def _find_layout(files: list[Path], index: FileIndex) -> Layout | None:
    configs = [
        file
        for file in index.get_files(*yolo_config.SUFFIXES) + _list_parent_files(index)
        if file.suffix.lower() in yolo_config.SUFFIXES
        and yolo_config.is_config(file, read_head(file))
    ]
    config = yolo_config.read_config(yolo_config.select_config(configs), index) if configs else None
    return YoloReader(index, config).detect_layout_without_config(files)


def _list_parent_files(index: FileIndex) -> list[Path]:
    """Return the files beside a `labels` directory that is the root, where its names are."""
    return sorted(index.root.parent.glob("*.*")) if index.is_label_directory else []


class YoloReader:
    """Reads the label files of one data set, with the class names that apply to each."""

    def __init__(self, index: FileIndex, config: YoloConfig | None) -> None:
        """Take class names from `config`, else from the files of `index`."""
        self.index, self.config = index, config
        self.layout = Layout("yolo")
        self._matcher = SidecarMatcher(index)
        self._locator = ImageLocator(index, self.layout.notes)
        self._is_described = bool(config and config.file.suffix.lower() != ".data")
        self._images_by_label_file: dict[Path, Path] = {}
        self._get_names = cache(self._find_names)
        self._has_polygons = cache(self._find_polygon)
        self._read_names = cache(partial(yolo_config.read_names, index=index))

    def detect_layout_without_config(self, label_files: list[Path]) -> Layout | None:
        """Detect splits that are lists such as train.txt, or directories, or absent."""
        text_files = self.index.get_files(".txt")
        recognized = set(label_files)
        others = [file for file in text_files if file not in recognized]
        for file in others:
            if get_role(file.stem) and file.parent == self.index.root and self._is_list(file):
                self.add_list(file, file.stem)
        if not self.layout.sources:
            sidecars = self._matcher.match_files(label_files) + self._match_other_files(others)
            self.layout.sources = create_sidecar_sources(sidecars, self._matcher, self.parse_file)
        return self.layout if self.layout.sources else None

    def add_list(self, file: Path, split: str) -> None:
        """Add the images that `file` lists to `split`."""
        read = partial(self._read_list, file, split)
        self.layout.sources.append(LabelSource(file, split, "list", read))

    def read_listed_images(
        self, names: dict[str, str], file: Path, split: str, errors: ErrorCollector
    ) -> list[ImageAnnotations]:
        """Read the labels of the images that `file` names, given by their locations in it."""
        bases = [file.parent, *(self.config.bases if self.config else ()), file.parent.parent]
        images = self._locator.locate_images(list(names.values()), bases, file, split, errors)
        for (location, name), image in zip(names.items(), images, strict=True):
            if not image:
                errors.append(f"{location}: the image {name} is missing")
        label_files = self.index.resolver.match_by_stem(filter(None, images), (".txt",))
        if self.index.image_root or not any(label_files.values()):
            label_files = dict.fromkeys(label_files, [])  # noqa: RUF024 (never mutated)
            self._add_distant_files(label_files, self.index.get_files(".txt"), errors)
        return self._read_pairs(label_files, errors)

    def read_images(
        self, images: list[Path], text_files: Iterable[Path], errors: ErrorCollector
    ) -> list[ImageAnnotations]:
        """Read the labels of `images`. Each label file in `text_files` must belong to one."""
        label_files = self.index.resolver.match_by_stem(images, (".txt",))
        self._add_distant_files(label_files, text_files, errors)
        paired = {file for files in label_files.values() for file in files}
        for file in text_files:
            if file not in paired and is_label_file(file, read_head(file)):
                errors.append(f"{file}: its image is missing")
        return self._read_pairs(label_files, errors)

    def parse_file(self, file: Path, index: FileIndex, errors: ErrorCollector) -> ImageAnnotations:
        """Parse one label file."""
        names = self._get_names(file.parent)
        annotations = ImageAnnotations(str(file), is_normalized=True)
        annotations.tool_frame = "upright" if self._is_described else None  # as Ultralytics does
        has_polygons = partial(self._has_polygons, file.parent)
        for line_number, line in index.reader.read_lines(file, MAX_LABEL_BYTES):
            if not (fields := yolo_lines.split_fields(line)):
                continue
            with errors.collect(f"{file}:{line_number}"):
                values = fields[1:5] if self.config and self.config.has_keypoints else fields[1:]
                xyxy = yolo_lines.parse_corners(
                    values, is_described=self._is_described, has_polygons=has_polygons
                )
                annotations.boxes.append(Box(_parse_class(fields[0], names), xyxy))
        return annotations

    def _is_list(self, file: Path) -> bool:
        """Return False for test.txt if it holds the labels of test.jpg."""
        return not self.index.resolver.find_by_stem(file.parent, file.stem, IMAGE_SUFFIXES)

    def _match_other_files(self, files: list[Path]) -> list[Sidecar]:
        """Match the empty and the malformed label files, which only their image identifies."""
        sidecars = [sidecar for sidecar in self._matcher.match_files(files) if sidecar.images]
        images = [sidecar.images[0] for sidecar in sidecars]
        own_files = self.index.resolver.match_by_stem(images, (".txt",))
        return [
            sidecar
            for sidecar in sidecars
            if sidecar.file in own_files[sidecar.images[0]] or not read_head(sidecar.file).strip()
        ]

    def _read_list(self, file: Path, split: str, errors: ErrorCollector) -> list[ImageAnnotations]:
        lines = self.index.reader.read_lines(file, MAX_LIST_BYTES)
        names = {f"{file}:{line_number}": line.strip('"') for line_number, line in lines}
        return self.read_listed_images(names, file, split, errors)

    def _add_distant_files(
        self,
        label_files: dict[Path, list[Path]],
        text_files: Iterable[Path],
        errors: ErrorCollector,
    ) -> None:
        """Give the images without a label file those of `text_files` that match them."""
        unlabelled = {image for image, files in label_files.items() if not files}
        paired = {file for files in label_files.values() for file in files}
        unpaired = [file for file in text_files if file not in paired] if unlabelled else []
        for sidecar in self._matcher.match_files(unpaired):
            for image in unlabelled.intersection(sidecar.images):
                if label_files[image]:
                    errors.append(f"{image}: could have {label_files[image][0]} or {sidecar.file}")
                label_files[image] = [sidecar.file]

    def _read_pairs(
        self, label_files: dict[Path, list[Path]], errors: ErrorCollector
    ) -> list[ImageAnnotations]:
        entries = []
        for image, files in label_files.items():
            entry = ImageAnnotations(str(files[0]) if files else None)
            for file in files[:1]:
                if (
                    owner := self._images_by_label_file.setdefault(file, image)
                ).parent != image.parent:
                    errors.append(f"{file}: could be the labels of {owner} or of {image}")
                with errors.collect():
                    entry = self.parse_file(file, self.index, errors)
            entry.image = image
            entries.append(entry)
        return entries

    def _find_polygon(self, directory: Path) -> bool:
        """Return whether any label in `directory` can only be a polygon."""
        lines = (line for file in directory.glob("*.txt") for line in read_head(file).splitlines())
        return any(
            yolo_lines.is_certain_polygon(fields[1:], is_described=self._is_described)
            for fields in map(yolo_lines.split_fields, lines)
            if len(fields) > 6
        )

    def _find_names(self, directory: Path) -> dict[int, str] | None:
        """Return the configuration's names, else those of the names file nearest to `directory`."""
        if self.config and self.config.names:
            return self.config.names
        if not (files := self._names_files):
            note = "No data.yaml or classes.txt was found: classes are named by number."
            self.layout.notes.append(note)
            return None
        for level in (directory, *directory.parents):
            if nearest := [file for file in files if file.parent == level]:
                files = nearest
                break
        if any(self._read_names(file) != self._read_names(files[0]) for file in files):
            raise DatasetError(f"These lists of class names disagree: {', '.join(map(str, files))}")
        return self._read_names(files[0])

    @cached_property
    def _names_files(self) -> list[Path]:
        files = self.index.get_files(".txt", ".names", ".labels") + _list_parent_files(self.index)
        names_files = filter(yolo_config.is_names_file, files)
        images = self.index.resolver.match_by_stem(names_files, IMAGE_SUFFIXES)
        return [file for file in images if not images[file]]  # not the labels of classes.jpg


def _parse_class(field: str, names: dict[int, str] | None) -> str:
    class_id = parse_number(field, "the class")
    if class_id < 0 or not class_id.is_integer() or (names is not None and class_id not in names):
        expected = "a class number" if names is None else f"one of the {len(names)} named classes"
        raise DatasetError(f"class {field} is not {expected}, counted from 0")
    return names[int(class_id)] if names else str(int(class_id))


FORMAT = DatasetFormat("yolo", (".txt",), is_label_file, _find_layout)
