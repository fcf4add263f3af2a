"""Shared by the formats that have one label file, a sidecar, for each image."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.files.image_search import ImageSearch, convert_url
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import (
    IMAGE_DIRECTORY_NAMES,
    LABEL_DIRECTORY_NAMES,
    fold_name,
    split_path,
)
from ciod.datasets.splits import UNSPLIT
from ciod.errors import DatasetError
from ciod.media.images import IMAGE_SUFFIXES, is_image

IMAGES_OPTION_HINT = "If the images are elsewhere, give their directory with --images."

type SidecarParser = Callable[[Path, FileIndex, ErrorCollector], ImageAnnotations]


class Sidecar(NamedTuple):
    """A label file, and the images with its stem.

    Attributes:
        file: The label file.
        images: The candidates for its image.
        is_adjacent: Whether they are in the same or the parallel directory.
        is_alias: Whether their name differs by a tool's hash or escaping.
    """

    file: Path
    images: list[Path]
    is_adjacent: bool
    is_alias: bool = False


class SidecarMatcher:
    """Pairs sidecars with their images."""

    def __init__(self, index: FileIndex) -> None:
        """Search the images of `index`."""
        self.index, self.search = index, ImageSearch(index)

    def match_files(self, files: Iterable[Path]) -> list[Sidecar]:
        """Find the images of each file: adjacent ones first, then in the whole data set."""
        if self.index.image_root:
            return [self.match_file(file) for file in files]
        adjacent = self.index.resolver.match_by_stem(files, IMAGE_SUFFIXES)
        # Where a label directory has an image directory, equal names elsewhere are other images.
        scopes = {file.parent: images[0].parent for file, images in adjacent.items() if images}
        for directory in {file.parent for file in adjacent} - scopes.keys():
            if parallel_directories := self._find_image_directories(directory):
                scopes[directory] = parallel_directories[0]
        return [
            Sidecar(file, images, True)
            if images
            else self.match_file(file, scopes.get(file.parent))
            for file, images in adjacent.items()
        ]

    def match_file(self, file: Path, scope: Path | None = None) -> Sidecar:
        """Search for the images of `file`. One with the same name must be below `scope`."""
        split = self.index.get_split(file)
        images = self.search.find_by_name(file.stem, file, split)
        if images := [image for image in images if not scope or image.is_relative_to(scope)]:
            return Sidecar(file, images, False)
        return Sidecar(file, self.search.find_by_alias(file.stem, file, split), False, True)

    def read_sidecar(
        self, sidecar: Sidecar, parse: SidecarParser, errors: ErrorCollector
    ) -> list[ImageAnnotations]:
        """Parse a sidecar, and return its annotations for each image that it labels."""
        annotations = parse(sidecar.file, self.index, errors)
        images = self._select_images(sidecar, convert_url(annotations.image_name))
        annotations.image = images[0]
        return [annotations, *(replace(annotations, image=image) for image in images[1:])]

    def _select_images(self, sidecar: Sidecar, image_name: str) -> list[Path]:
        """The stem decides first, since the name in the file is stale after renaming."""
        file, images = sidecar.file, sidecar.images
        if image_name and not sidecar.is_adjacent:
            bases = [file.parent, *self._find_image_directories(file.parent)]
            image = None if self.index.image_root else self.index.resolver.locate(image_name, bases)
            if image and is_image(image) and (not images or image.stem == images[0].stem):
                return [image]
            if not images and self.index.image_root:
                images = self.search.find_by_name(image_name, file, self.index.get_split(file))
        if len(images) > 1 and image_name:
            name = fold_name(split_path(image_name)[-1] if split_path(image_name) else "")
            images = [image for image in images if fold_name(image.name) == name] or images
        if not images:
            name = f" {image_name}" if image_name else ""
            raise DatasetError(f"{file}: its image{name} is missing. {IMAGES_OPTION_HINT}")
        is_one_name = len({image.with_suffix("") for image in images}) == 1
        if len(images) > 1 and (image_name or not is_one_name):
            raise DatasetError(f"{file}: could be the labels of {images[0]} or of {images[1]}")
        return images

    def _find_image_directories(self, directory: Path) -> list[Path]:
        find = self.index.resolver.find_parallel_directories
        return list(find(directory, LABEL_DIRECTORY_NAMES, IMAGE_DIRECTORY_NAMES))


def create_sidecar_sources(
    sidecars: list[Sidecar], matcher: SidecarMatcher, parse: SidecarParser
) -> list[LabelSource]:
    """Create a source for each sidecar, in the split of its own or its image's directory."""
    sources = []
    for sidecar in _drop_superseded(sidecars, matcher.index):
        split = matcher.index.get_split(sidecar.file)
        if split == UNSPLIT and sidecar.images:
            split = matcher.index.get_split(sidecar.images[0])
        read = partial(matcher.read_sidecar, sidecar, parse)
        images = tuple(sidecar.images)
        sources.append(LabelSource(sidecar.file, split, "sidecar", read, images, sidecar.is_alias))
    return sources


def find_sidecar_layout(
    name: str, parse: SidecarParser, files: list[Path], index: FileIndex
) -> Layout | None:
    """Return the layout of a format whose splits are directories."""
    matcher = SidecarMatcher(index)
    sources = create_sidecar_sources(matcher.match_files(files), matcher, parse)
    return Layout(name, sources) if sources else None


def _drop_superseded(sidecars: list[Sidecar], index: FileIndex) -> list[Sidecar]:
    """Where several files match one image, keep the one in the image's own label directory."""
    files_by_image = defaultdict(list)
    for sidecar in sidecars:
        if len(sidecar.images) == 1:
            files_by_image[sidecar.images[0]].append(sidecar.file)
    contested = {image: files for image, files in files_by_image.items() if len(files) > 1}
    suffixes = tuple({file.suffix.lower() for files in contested.values() for file in files})
    superseded: set[Path] = set()
    for image, own_files in index.resolver.match_by_stem(contested, suffixes).items():
        if set(own_files) & set(contested[image]):
            superseded |= set(contested[image]) - set(own_files)
    return [sidecar for sidecar in sidecars if sidecar.file not in superseded]
