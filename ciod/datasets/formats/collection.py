"""Shared by the formats in which one file, a collection, labels many images."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.files.image_search import ImageSearch, convert_url
from ciod.datasets.files.index import PREDICTION_NAME, FileIndex
from ciod.datasets.files.path_resolver import (
    IMAGE_DIRECTORY_NAMES,
    LABEL_DIRECTORY_NAMES,
    fold_name,
    split_path,
)
from ciod.datasets.files.reader import read_head
from ciod.datasets.formats.sidecar import IMAGES_OPTION_HINT
from ciod.datasets.splits import UNSPLIT, find_first_split, get_role
from ciod.errors import DatasetError

_PROBE_COUNT = 50  # image names that decide between candidate directories

type CollectionParser = Callable[[Path, FileIndex, ErrorCollector], list[ImageAnnotations]]


def get_file_split(file: Path, index: FileIndex) -> str:
    """Return the split in a collection's file name, else that of its directory."""
    split = find_first_split([file.stem, *reversed(re.split(r"[\W_]", file.stem))])
    return index.get_split(file) if split == UNSPLIT else split


def find_collection_layout(
    name: str,
    parse: CollectionParser,
    files: list[Path],
    index: FileIndex,
    *,
    split_marker: str | None = None,
    get_split: Callable[[Path, FileIndex], str] = get_file_split,
    allows_missing: bool = False,
) -> Layout | None:
    """Return the layout of collection files.

    Args:
        name: The name of the format.
        parse: Returns a file's annotations, each with its `image_name`.
        files: The collections.
        index: The data set's files.
        split_marker: A pattern in the start of a file that states a split for each image. Such a
            file is parsed at once.
        get_split: Returns the split of a file.
        allows_missing: Whether a missing image is left out with a note, not an error.
    """
    layout = Layout(name)
    locator = ImageLocator(index, layout.notes, allows_missing=allows_missing)
    for file in [file for file in files if not PREDICTION_NAME.search(file.stem)] or files:
        split = get_split(file, index)
        parsed = LabelSource(file, split, "collection", partial(parse, file, index))
        groups: dict[str, list[ImageAnnotations]] = defaultdict(list)
        if split_marker and re.search(split_marker, read_head(file)):
            for annotations in parsed.annotations:
                groups[annotations.split or split].append(annotations)
        for group_split, group in groups.items() or [(split, None)]:
            read = partial(_read_collection, parsed, group, group_split, locator)
            layout.sources.append(LabelSource(file, group_split, "collection", read))
    return layout if files else None


def _read_collection(
    parsed: LabelSource,
    group: list[ImageAnnotations] | None,
    split: str,
    locator: ImageLocator,
    errors: ErrorCollector,
) -> list[ImageAnnotations]:
    errors.extend(parsed.errors)
    return locator.resolve_images(group or parsed.annotations, parsed.file, split, errors)


class ImageLocator:
    """Resolves the image names of a collection or a list."""

    def __init__(self, index: FileIndex, notes: list[str], *, allows_missing: bool = False) -> None:
        """Search the images of `index`, and append to `notes`."""
        self._index, self._notes, self._allows_missing = index, notes, allows_missing
        self._search = ImageSearch(index)
        self._list_subdirectories = cache(lambda directory: sorted(directory.glob("*/")))

    def resolve_images(
        self, entries: list[ImageAnnotations], file: Path, split: str, errors: ErrorCollector
    ) -> list[ImageAnnotations]:
        """Set `image` in the entries of `file`, and return those whose image may exist."""
        names = [convert_url(entry.image_name) for entry in entries]
        base = self._find_base_directory(file, split, names)
        images = self.locate_images(names, [base] if base else [], file, split, errors)
        if entries and not any(images):
            raise DatasetError(
                f"{file}: cannot tell where its images are, such as {names[0]}. "
                f"{IMAGES_OPTION_HINT}"
            )
        for entry, name, image in zip(entries, names, images, strict=True):
            entry.image = image or (base or self._index.image_root or file.parent) / name
        if not self._allows_missing or all(images):
            return entries
        self._notes.append(f"{images.count(None)} image(s) of {file} are missing, and left out.")
        return [entry for entry, image in zip(entries, images, strict=True) if image]

    def locate_images(
        self,
        names: Sequence[str],
        bases: Sequence[Path],
        file: Path,
        split: str,
        errors: ErrorCollector,
    ) -> list[Path | None]:
        """Return the image of each name: below `bases`, else anywhere in the data set."""
        is_direct = bases and not self._index.image_root
        images = [self._index.resolver.locate(name, bases) if is_direct else None for name in names]
        # Where some paths resolve, an image with the same name elsewhere is another image.
        searches = [] if any(images) else [self._search.find_by_name]
        searches.append(self._search.find_by_alias)
        owners = {image: name for image, name in zip(images, names, strict=True) if image}
        for position, name in enumerate(names):
            if images[position]:
                continue
            matches = next(filter(None, (search(name, file, split) for search in searches)), [])
            if len(matches) > 1:
                errors.append(f"{file}: {name} could be {matches[0]} or {matches[1]}")
            elif matches and (owner := owners.setdefault(matches[0], name)) != name:
                errors.append(f"{file}: {matches[0]} could be {owner} or {name}")
            images[position] = matches[0] if matches else None
        return images

    def _find_base_directory(self, file: Path, split: str, names: list[str]) -> Path | None:
        """Return the one directory that the paths start from, since splits may reuse names."""
        if self._index.image_root or not names:
            return None
        resolver, probes = self._index.resolver, names[:: max(1, len(names) // _PROBE_COUNT)]

        def count_matches(directory: Path) -> int:
            """Count the probes below `directory`. A path that resolves whole counts twice."""
            whole = [resolver.resolve_child(directory, split_path(name)) for name in probes]
            return sum(map(bool, whole + [resolver.locate(name, [directory]) for name in probes]))

        best = max(self._iterate_usual_directories(file, split), key=count_matches)
        if count_matches(best):
            return best
        is_label_directory = fold_name(file.parent.name) in LABEL_DIRECTORY_NAMES
        siblings = self._list_subdirectories(file.parents[1] if is_label_directory else file.parent)
        others = [other for other in siblings if not get_role(other.name) and count_matches(other)]
        return others[0] if len(others) == 1 else None

    def _iterate_usual_directories(self, file: Path, split: str) -> Iterator[Path]:
        """Yield the directories that exporters use for images, the most specific first."""

        def add_image_directories(directory: Path) -> list[Path]:
            resolve_child = self._index.resolver.resolve_child
            inside = (resolve_child(directory, [name]) for name in (*IMAGE_DIRECTORY_NAMES, "data"))
            return [directory, *filter(None, inside)]

        own_names = {fold_name(split), fold_name(file.stem).removeprefix("instances_")}
        role = get_role(split)
        for top in (file.parent, file.parent.parent):
            parents = add_image_directories(top)
            children = [child for parent in parents for child in self._list_subdirectories(parent)]
            named = [child for child in children if fold_name(child.name) in own_names]
            similar = [child for child in children if role and get_role(child.name) == role]
            for directory in named + similar:
                yield from add_image_directories(directory)
            yield from parents
