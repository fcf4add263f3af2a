"""Resolve paths that were written on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from ciod.datasets.splits import parse_split_name
from ciod.media.images import IMAGE_SUFFIXES

IMAGE_DIRECTORY_NAMES = ("images", "JPEGImages", "image", "imgs", "img")
LABEL_DIRECTORY_NAMES = ("labels", "annotations", "label", "annotation", "annots", "xmls", "xml")


def fold_name(name: str) -> str:
    """Map names that Windows or macOS treats as one file to one string."""
    return unicodedata.normalize("NFC", name).casefold()


def split_path(written_path: str) -> list[str]:
    """Split a POSIX or Windows path into its components."""
    return [part for part in re.split(r"[/\\]", written_path.strip()) if part not in ("", ".")]


class PathResolver:
    """Resolves names in cached directory listings, ignoring letter case where it is unambiguous."""

    def __init__(self) -> None:
        """Start with an empty cache of listings."""
        self._listing = cache(_list_by_stem)

    def find_by_stem(self, directory: Path, stem: str, suffixes: tuple[str, ...]) -> list[Path]:
        """Return the files in `directory` with `stem` and one of `suffixes`."""
        names = [
            name
            for name in self._listing(directory).get(fold_name(stem), ())
            if fold_name(name).endswith(suffixes)
        ]
        return [
            directory / name
            for name in [name for name in names if _get_stem(name) == stem] or names
        ]

    def resolve_child(self, directory: Path, parts: Iterable[str]) -> Path | None:
        """Return the existing file or directory at `parts` below `directory`, or None."""
        for part in parts:
            if part == "..":
                directory = directory.parent
                continue
            names = self._listing(directory).get(fold_name(_get_stem(part)), ())
            matches = (
                [part]
                if part in names
                else [name for name in names if fold_name(name) == fold_name(part)]
            )
            if len(matches) != 1:
                return None
            directory /= matches[0]
        return directory

    def locate(self, written_path: str, bases: Sequence[Path]) -> Path | None:
        """Return `written_path` if it exists, else its longest suffix that exists below a base."""
        if written_path.startswith("/") and os.path.exists(written_path):  # noqa: PTH110 (never raises)
            return Path(written_path)
        parts = split_path(written_path)
        # The split stays in the path, or val/1.jpg could be mistaken for another 1.jpg.
        splits = [
            position for position in range(len(parts))[-3:] if parse_split_name(parts[position])
        ]
        for start in range(splits[-1] + 1 if splits else max(len(parts), 1)):
            directories = [
                directory
                for base in bases
                if (directory := self.resolve_child(base, parts[start:-1]))
            ]
            for directory in directories:
                if path := self.resolve_child(directory, parts[-1:]):
                    return path
            if directories and set(parts[start:-1]) != {".."}:
                break  # its directory is there, so the file is missing
        return None

    def find_parallel_directories(
        self, directory: Path, names: Sequence[str], others: Sequence[str]
    ) -> Iterator[Path]:
        """Yield existing paths with a name in `names` replaced by one in `others`.

        For example, `labels/train` is parallel to `images/train`.
        """
        pattern = re.compile(rf"(?<![a-z])({'|'.join(names)})(?![a-z])", re.IGNORECASE)
        for level in (directory, *directory.parents):
            if pattern.search(level.name):
                rest = directory.relative_to(level).parts
                for other in others:
                    if parallel_directory := self.resolve_child(
                        level.parent, [pattern.sub(other, level.name), *rest]
                    ):
                        yield parallel_directory

    def find_counterpart_directory(
        self, directory: Path, stems: Sequence[str], suffixes: tuple[str, ...]
    ) -> Path | None:
        """Return the label directory of an image directory, or the reverse.

        It is selected once for all `stems`, since other directories may use the same names.
        """
        name_groups = (
            (LABEL_DIRECTORY_NAMES, IMAGE_DIRECTORY_NAMES)
            if suffixes == IMAGE_SUFFIXES
            else (IMAGE_DIRECTORY_NAMES, LABEL_DIRECTORY_NAMES)
        )
        candidates: list[Path | None] = [
            *self.find_parallel_directories(directory, *name_groups),
            directory,
        ]
        # Beside images and labels, a third directory may hold copies with the boxes drawn in.
        has_sibling = any(self.resolve_child(directory.parent, [kind]) for kind in name_groups[0])
        for other in name_groups[1]:
            candidates.append(self.resolve_child(directory, [other]))
            candidates.append(self.resolve_child(directory.parent, [other, directory.name]))
            if not has_sibling:
                candidates.append(self.resolve_child(directory.parent, [other]))
            # One label directory may serve images/train and images/val.
            if parse_split_name(directory.name):
                candidates.append(self.resolve_child(directory.parent.parent, [other]))
        if fold_name(directory.name) in name_groups[0]:
            candidates.append(directory.parent)
        for candidate in filter(None, candidates):
            if any(self.find_by_stem(candidate, stem, suffixes) for stem in stems):
                return candidate
        return None

    def match_by_stem(
        self, files: Iterable[Path], suffixes: tuple[str, ...]
    ) -> dict[Path, list[Path]]:
        """Map each image to the label files with its stem and one of `suffixes`, or the reverse."""
        by_directory = defaultdict(list)
        for file in files:
            by_directory[file.parent].append(file)
        matches = {}
        for directory, members in by_directory.items():
            counterpart = self.find_counterpart_directory(
                directory, [file.stem for file in members], suffixes
            )
            for file in members:
                matches[file] = (
                    self.find_by_stem(counterpart, file.stem, suffixes) if counterpart else []
                )
        return matches


def _get_stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _list_by_stem(directory: Path) -> dict[str, list[str]]:
    try:
        names = sorted(os.listdir(directory))  # noqa: PTH208 (only the names are needed)
    except OSError:
        return {}
    listing = defaultdict(list)
    for name in names:
        listing[fold_name(_get_stem(name))].append(name)
    return listing
