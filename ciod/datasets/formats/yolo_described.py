"""YOLO with a configuration file that names its splits: Ultralytics' YAML or Darknet's .data."""

import io
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import IMAGE_DIRECTORY_NAMES, LABEL_DIRECTORY_NAMES
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats import yolo_config
from ciod.datasets.formats.base import (
    DatasetFormat,
    FormatWriter,
    OutputFiles,
    OutputImage,
    OutputSplits,
)
from ciod.datasets.formats.sidecar import IMAGES_OPTION_HINT
from ciod.datasets.formats.yolo import YoloReader, is_label_file
from ciod.datasets.formats.yolo_config import YoloConfig
from ciod.datasets.splits import find_matching_splits, get_role
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES, is_image, walk_files


def _find_layout(files: list[Path], index: FileIndex) -> Layout | None:
    if not files:
        return None
    config = yolo_config.read_config(yolo_config.select_config(files), index)
    reader = YoloReader(index, config)
    paths = [Path(path) for split_paths in config.sources.values() for path in split_paths]
    has_lists = any(is_image(path) or path.suffix.lower() == ".txt" for path in paths)
    if not paths or (index.image_root and not has_lists):
        label_files = [
            file for file in index.get_files(".txt") if is_label_file(file, read_head(file))
        ]
        if layout := reader.detect_layout_without_config(label_files):
            return layout
        raise DatasetError(
            f"{config.file}: names no 'train' or 'val' images, and none lie beside it"
        )
    for split, split_paths in config.sources.items():
        _add_split(reader, config, split, split_paths)
    return reader.layout


def _add_split(reader: YoloReader, config: YoloConfig, split: str, paths: list[str]) -> None:
    layout, is_train = reader.layout, get_role(split) == "train"
    image_names = {
        f"{config.file}: {split}[{position}]": path
        for position, path in enumerate(paths)
        if is_image(Path(path))
    }
    sources = {
        path: config.locate(path, reader.index) for path in paths if not is_image(Path(path))
    }
    # Exporters name a val and a test directory even where they wrote none.
    if not is_train and not image_names and not any(sources.values()):
        layout.notes.append(f"Split {split} is left out: {config.file} names a missing {paths[0]}.")
        return
    if image_names:
        read = partial(reader.read_listed_images, image_names, config.file, split)
        layout.sources.append(LabelSource(config.file, split, "list", read))
    for path, source in sources.items():
        if source and not source.is_dir():
            reader.add_list(source, split)
        else:
            read = partial(_read_directory, reader, config, path, source)
            layout.sources.append(LabelSource(config.file, split, "list", read))
    if not is_train and set(paths) & set(config.sources.get("train", ())):
        layout.notes.append(f"{config.file} gives the training images as its {split} split too.")


def _read_directory(
    reader: YoloReader,
    config: YoloConfig,
    path: str,
    directory: Path | None,
    errors: ErrorCollector,
) -> list[ImageAnnotations]:
    if not directory:
        raise DatasetError(f"{config.file}: cannot find {path}. {IMAGES_OPTION_HINT}")
    files = list(walk_files(directory))
    predictions = set(reader.index.get_hidden_files(".txt", *IMAGE_SUFFIXES))
    files = [file for file in files if file not in predictions] or files
    if not (images := list(filter(is_image, files))):
        raise DatasetError(f"{config.file}: {directory} holds no images. {IMAGES_OPTION_HINT}")
    find_parallel = reader.index.resolver.find_parallel_directories
    parallel = next(find_parallel(directory, IMAGE_DIRECTORY_NAMES, LABEL_DIRECTORY_NAMES), None)
    files += walk_files(parallel) if parallel and parallel.is_dir() else []
    text_files = [file for file in files if file.suffix.lower() == ".txt"]
    return reader.read_images(images, text_files, errors)


def _create_files(splits: OutputSplits, class_names: Sequence[str]) -> OutputFiles:
    class_ids = {name: class_id for class_id, name in enumerate(class_names)}
    config: dict[str, object] = {}
    for split, key in _get_config_keys(list(splits)).items():
        config[key] = f"{key}/images"
        for image in splits[split]:
            yield f"{key}/images/{image.name}", image.sample.path
            yield f"{key}/labels/{image.stem}.txt", _serialize_image(image, class_ids)
    config["nc"] = len(class_names)
    # Quoted, a name such as `no` or `01` is text to every YAML reader.
    config["names"] = list(map(DoubleQuotedScalarString, class_names))
    yaml, text = YAML(), io.BytesIO()
    yaml.width, yaml.allow_unicode = 2**20, False
    yaml.dump(config, text)
    yield "data.yaml", text.getvalue()


def _get_config_keys(splits: list[str]) -> dict[str, str]:
    """Map splits to the keys `train`, `val` and `test` of trainers, where that is unique."""
    role_counts = Counter(map(get_role, splits))
    keys = {}
    for split in splits:
        role = get_role(split)
        key = role if role and role_counts[role] == 1 else split.lower()
        keys[split] = f"{key}_split" if key in yolo_config.RESERVED_KEYS else key
    match find_matching_splits(splits, "train"):
        case [split] if not get_role(split):
            keys[split] = "train"
    return keys


def _serialize_image(image: OutputImage, class_ids: dict[str, int]) -> bytes:
    """Write no scores, which trainers reject."""
    width, height = image.sample.size
    lines = []
    for box in image.iterate_boxes():
        x0, y0, x1, y1 = box.xyxy
        values = (
            (x0 + x1) / 2 / width,
            (y0 + y1) / 2 / height,
            (x1 - x0) / width,
            (y1 - y0) / height,
        )
        lines.append(f"{class_ids[box.label]} {' '.join(f'{value:.9f}' for value in values)}\n")
    return "".join(lines).encode()


FORMAT = DatasetFormat(
    "yolo",
    yolo_config.SUFFIXES,
    yolo_config.is_config,
    _find_layout,
    FormatWriter(_create_files, "split"),
)
