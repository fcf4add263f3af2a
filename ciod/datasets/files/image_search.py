"""Search a whole data set for an image that is not at the path that its labels imply."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import IMAGE_DIRECTORY_NAMES, fold_name, split_path
from ciod.datasets.splits import find_first_split, get_role
from ciod.media.images import IMAGE_SUFFIXES

# Label Studio puts 8 hex digits before an uploaded or a downloaded file's name.
_HASH_PREFIX = re.compile(r"^([0-9a-f]{8}(-|__)){1,2}")
# Roboflow exports a.jpg as a_jpg.rf.<hash>.jpg.
_HASH_SUFFIX = re.compile(r"(_[a-z]{3,4})?\.rf\.[0-9a-z]{20,}$")
_IMAGE_DIRECTORY_NAMES = {*map(fold_name, IMAGE_DIRECTORY_NAMES), "data"}
_MAX_RANKED_DIRECTORIES = 8  # with more, the last result is tried first, which keeps time linear

type _ImagesByDirectory = dict[Path, list[Path]]


def convert_url(image_name: str) -> str:
    """Return the path in a URL, or in a Label Studio link such as /data/local-files/?d=a.jpg."""
    if "?d=" in image_name:
        return unquote(image_name.partition("?d=")[2])
    return unquote(image_name.partition("?")[0]) if "://" in image_name else image_name


def strip_image_suffix(name: str) -> str:
    """Return `name` without a trailing suffix such as .jpg."""
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


class ImageSearch:
    """Finds images by file name. Each method returns all equally good matches.

    An image in another split's directory never matches, since splits reuse names.
    """

    def __init__(self, index: FileIndex) -> None:
        """Search `index.images`, which are indexed on first use."""
        self._index = index
        self._last_directories: dict[object, list[Path]] = {}

    def find_by_name(self, image_name: str, label_file: Path, split: str) -> list[Path]:
        """Find the images with the stem of the path `image_name`, whose suffix is optional."""
        *directories, name = split_path(image_name) or [""]
        candidates = self._by_stem.get(fold_name(strip_image_suffix(name)), {})
        return self._select_best(candidates, directories, name, label_file, split)

    def find_by_alias(self, image_name: str, label_file: Path, split: str) -> list[Path]:
        """Find the images whose name differs only by a tool's hash or escaping."""
        *directories, name = split_path(unquote(image_name)) or [""]
        stem = fold_name(strip_image_suffix(name))
        original_stem = fold_name(strip_image_suffix((split_path(image_name) or [""])[-1]))
        # Two different hashes denote two uploads, so only one side's hash is removed.
        for candidates in (
            self._by_escaped_stem.get(_escape(stem), {}),
            self._by_escaped_stem.get(_escape(_strip_hash(stem)), {}),
            self._by_unhashed_stem.get(_escape(stem), {}),
        ):
            images = self._select_best(candidates, directories, name, label_file, split)
            if images := [image for image in images if fold_name(image.stem) != original_stem]:
                return images
        return []

    @cached_property
    def _by_stem(self) -> dict[str, _ImagesByDirectory]:
        return self._group_images(str)

    @cached_property
    def _by_escaped_stem(self) -> dict[str, _ImagesByDirectory]:
        return self._group_images(_escape)

    @cached_property
    def _by_unhashed_stem(self) -> dict[str, _ImagesByDirectory]:
        return self._group_images(lambda stem: _escape(_strip_hash(stem)))

    def _group_images(self, get_key: Callable[[str], str]) -> dict[str, _ImagesByDirectory]:
        groups: dict[str, _ImagesByDirectory] = defaultdict(dict)
        for image in self._index.images:
            if key := get_key(fold_name(image.stem)):
                groups[key].setdefault(image.parent, []).append(image)
        return groups

    def _select_best(
        self,
        candidates: _ImagesByDirectory,
        directories: Sequence[str],
        name: str,
        label_file: Path,
        split: str,
    ) -> list[Path]:
        if not candidates:
            return []
        context = label_file.parent, tuple(directories), split
        searched: Iterable[Path] = candidates
        if len(candidates) > _MAX_RANKED_DIRECTORIES:
            last = self._last_directories.get(context, [])
            searched = [directory for directory in last if directory in candidates] or candidates
        written = [fold_name(part) for part in reversed(directories)]
        label_directories = set(map(fold_name, self._index.get_directory_names(label_file)))

        ranked = defaultdict(list)
        for image in (image for directory in searched for image in candidates[directory]):
            parts = list(map(fold_name, self._index.get_directory_names(image)))
            if not _are_compatible(split, find_first_split(parts)):
                continue
            pairs = zip(written, reversed(parts), strict=False)
            rank = (
                fold_name(image.name) == fold_name(name),
                len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))),
                get_role(split) == get_role(find_first_split(parts)),
                not _IMAGE_DIRECTORY_NAMES.isdisjoint(parts),
                len(label_directories.intersection(parts)),
            )
            ranked[rank].append(image)
        best = ranked[max(ranked)] if ranked else []
        self._last_directories[context] = list(dict.fromkeys(image.parent for image in best))[:2]
        return best


def _are_compatible(split: str, other_split: str) -> bool:
    roles = {get_role(split), get_role(other_split)}
    return len(roles) == 1 or None in roles or ("trainval" in roles and "test" not in roles)


def _strip_hash(stem: str) -> str:
    return _HASH_SUFFIX.sub("", _HASH_PREFIX.sub("", stem))


def _escape(stem: str) -> str:
    """Map a stem and the forms that Label Studio and Roboflow give it to one string."""
    stem = re.sub(r"[^-\w. ]", "", fold_name(unquote(stem)))
    return re.sub(r"[-_. ]+", "_", stem).strip("_")
