"""YOLO configuration files: Ultralytics' YAML, Darknet's .data, and lists of class names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ciod.datasets.classes import normalize_class_name
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import split_path
from ciod.datasets.files.reader import MAX_CONFIG_BYTES
from ciod.datasets.splits import get_role
from ciod.errors import DatasetError

SUFFIXES = (".yaml", ".yml", ".data")
RESERVED_KEYS = ("names", "nc", "path", "kpt_shape", "download")
_NULL_VALUES = ("", "~", "null", "Null", "NULL", "None")


@dataclass
class YoloConfig:
    """The content of a configuration file."""

    file: Path
    names: dict[int, str] | None
    sources: dict[str, list[str]]  # each split's directories and list files, as written
    bases: list[Path]  # where those paths may start
    has_keypoints: bool  # each box is followed by keypoints

    def locate(self, written_path: str, index: FileIndex) -> Path | None:
        """Resolve a path of the configuration file."""
        # Roboflow writes ../train/images for a directory that lies beside the file.
        sibling = written_path.startswith("..") and index.resolver.resolve_child(
            self.bases[0], split_path(written_path)[1:]
        )
        return sibling or index.resolver.locate(written_path, self.bases)


def select_config(files: list[Path]) -> Path:
    """Return the configuration file that is nearest to the root."""
    files = [file for file in files if file.suffix != ".data"] or files
    min_depth = min(len(file.parts) for file in files)
    files = [file for file in files if len(file.parts) == min_depth]
    files = [file for file in files if file.stem in ("data", "dataset")] or files
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise DatasetError(
            f"{files[0].parent} has several configuration files: {names}. Give the path of one."
        )
    return files[0]


def read_config(file: Path, index: FileIndex) -> YoloConfig:
    """Parse a YAML or Darknet configuration file."""
    settings = (
        _parse_darknet(file, index) if file.suffix.lower() == ".data" else _parse_yaml(file, index)
    )
    bases = [file.parent]
    if path := settings.get("path"):
        written_path = _parse_strings(path, "path", file)[0]
        if base_directory := index.resolver.locate(written_path, [file.parent, file.parent.parent]):
            # A directory that is only a guess at a path from another machine comes second.
            is_exact = base_directory == Path(os.path.normpath(file.parent / written_path))
            bases.insert(0 if is_exact else 1, base_directory)
    sources = {
        key: _parse_strings(value, key, file)
        for key, value in settings.items()
        if get_role(key) or (value == f"{key}/images" and key not in RESERVED_KEYS)
    }
    config = YoloConfig(file, None, sources, bases, "kpt_shape" in settings)

    names = settings.get("names")
    if isinstance(names, str):
        if not (names_file := config.locate(names, index)):
            raise DatasetError(f"{file}: 'names' is neither a list nor a file that exists: {names}")
        config.names = read_names(names_file, index)
    elif isinstance(names, list):
        config.names = dict(
            enumerate(map(normalize_class_name, _parse_strings(names, "names", file)))
        )
    elif names:
        if not all(str(key).isdecimal() for key in names):
            raise DatasetError(f"{file}: the keys under 'names' must be class numbers")
        texts = _parse_strings(list(names.values()), "names", file)
        config.names = {
            int(key): normalize_class_name(text) for key, text in zip(names, texts, strict=True)
        }
    count = settings.get("nc")
    if isinstance(names, list) and count and count not in (str(len(names)), f"{len(names)}.0"):
        raise DatasetError(f"{file}: 'nc' does not agree with the {len(names)} names")
    return config


def is_names_file(file: Path) -> bool:
    """Return whether `file` is named as a list of class names."""
    name = file.name.lower()
    return name.endswith((".names", ".labels")) or name in ("classes.txt", "labels.txt")


def read_names(file: Path, index: FileIndex) -> dict[int, str]:
    """Read a list of class names, by class id."""
    if not (lines := index.reader.read_lines(file, MAX_CONFIG_BYTES)):
        raise DatasetError(f"{file}: holds no class names")
    return dict(enumerate(normalize_class_name(line) for _, line in lines))


def is_config(file: Path, head: str) -> bool:
    """Return whether a YAML or .data file, whose text starts with `head`, describes a data set."""
    has_names = re.search(r"""(?im)(^|[{,] ?)["']?names["']?[ \t]*[:=]""", head)
    return file.name.lower() in ("data.yaml", "data.yml") or bool(has_names)


def _parse_strings(value: object, key: str, file: Path) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and text.strip() for text in values):
        raise DatasetError(f"{file}: '{key}' has an item that is empty or is not plain text")
    return [str(text).strip() for text in values]


def _parse_yaml(file: Path, index: FileIndex) -> dict[str, Any]:
    # Editors insert tabs, which YAML forbids.
    text = index.reader.read_text(file, MAX_CONFIG_BYTES).expandtabs(2)
    try:
        # The base loader keeps `no` and `01` as text, and builds no objects.
        settings = YAML(typ="base", pure=True).load(text)
    except DuplicateKeyError as error:
        raise DatasetError(f"{file}:{error.problem_mark.line + 1}: a key is repeated") from error
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DatasetError(f"{file}:{line}: not valid YAML: {error.problem}") from error
    except YAMLError as error:
        raise DatasetError(f"{file}: not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise DatasetError(f"{file}: the YAML is nested too deeply") from error
    if not isinstance(settings, dict):
        raise DatasetError(
            f"{file}: not a YOLO configuration, which has 'names', 'train' and 'val'"
        )
    return {
        str(key).lower(): value
        for key, value in settings.items()
        if value and value not in _NULL_VALUES
    }


def _parse_darknet(file: Path, index: FileIndex) -> dict[str, Any]:
    settings = {}
    for line_number, line in index.reader.read_lines(file, MAX_CONFIG_BYTES):
        if not line.startswith(("#", ";")):
            key, equals, value = line.partition("=")
            if not equals:
                raise DatasetError(f"{file}:{line_number}: expected 'key = value'")
            settings[key.strip().lower()] = value.partition(" #")[0].strip()
    return {key: value for key, value in settings.items() if value}
