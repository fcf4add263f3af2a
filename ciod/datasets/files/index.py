"""The files of a data set, and the splits that their paths imply."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ciod.datasets.files.path_resolver import (
    IMAGE_DIRECTORY_NAMES,
    LABEL_DIRECTORY_NAMES,
    PathResolver,
    fold_name,
)
from ciod.datasets.files.reader import FileReader
from ciod.datasets.splits import find_first_split
from ciod.media.images import IMAGE_SUFFIXES, is_image, walk_files

PREDICTION_NAME = re.compile(r"(?<![a-z])(predict(ed|ions?)?|preds?|dets)(?![a-z])", re.IGNORECASE)
_PREDICTION_DIRECTORY = re.compile(
    rf"{PREDICTION_NAME.pattern}|detection[-_]results|(^|/)runs/(detect|segment|pose|obb|train|val)",
    re.IGNORECASE,
)


class FileIndex:
    """Lists the files of a data set once, and owns the caches of one reading of it.

    Attributes:
        root: The directory of the labels.
        image_root: The directory of the images, if the user gave one.
        hides_predictions: Whether directories that are named as model output are left out.
    """

    def __init__(
        self, root: Path, image_root: Path | None = None, *, hides_predictions: bool = True
    ) -> None:
        """Index `root` on first use."""
        self.root, self.image_root, self.hides_predictions = root, image_root, hides_predictions
        self.resolver = PathResolver()
        self.reader = FileReader()

    def get_files(self, *suffixes: str) -> list[Path]:
        """Return the files below `root` with any of the lower-case `suffixes`."""
        return [file for suffix in suffixes for file in self._files.get((suffix, False), ())]

    def get_hidden_files(self, *suffixes: str) -> list[Path]:
        """Return the files that `get_files` leaves out as model output."""
        return [file for suffix in suffixes for file in self._files.get((suffix, True), ())]

    @cached_property
    def images(self) -> list[Path]:
        """The images below `image_root`, else those of the data set's own directories."""
        if self.image_root:
            return list(filter(is_image, walk_files(self.image_root)))
        images = self.get_files(*IMAGE_SUFFIXES)
        for name in IMAGE_DIRECTORY_NAMES if self.is_label_directory else ():
            sibling = self.resolver.resolve_child(self.root.parent, [name])
            if sibling and sibling.is_dir():
                images += filter(is_image, walk_files(sibling))
        return images

    @property
    def is_label_directory(self) -> bool:
        """Whether `root` is named as the label directory of a larger data set."""
        return fold_name(self.root.name) in LABEL_DIRECTORY_NAMES

    def get_directory_names(self, file: Path) -> tuple[str, ...]:
        """Return the directories between `image_root` or `root` and `file`."""
        parts = file.parts
        for root in filter(None, (self.image_root, self.root, self.root.parent)):
            if parts[: len(root.parts)] == root.parts:
                return parts[len(root.parts) : -1]
        return ()

    def get_split(self, file: Path) -> str:
        """Return the outermost split directory of `file`, else its root if that is named as one."""
        root = self.image_root if self.image_root and is_image(file) else self.root
        return find_first_split([*self.get_directory_names(file), root.name])

    @cached_property
    def _files(self) -> dict[tuple[str, bool], list[Path]]:
        files = defaultdict(list)
        is_hidden: dict[tuple[str, ...], bool] = {}
        for file in walk_files(self.root):
            names = file.parts[len(self.root.parts) : -1]
            if names not in is_hidden:
                is_output = bool(_PREDICTION_DIRECTORY.search("/".join(names)))
                is_hidden[names] = self.hides_predictions and is_output
            files[file.suffix.lower(), is_hidden[names]].append(file)
        return files
