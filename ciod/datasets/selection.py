"""Select the labels of a split: without predictions, and with true background images only."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ciod.datasets.annotations import ErrorCollector, ImageAnnotations, LabelSource, Layout
from ciod.datasets.discovery import LABEL_SUFFIXES, is_prediction_source
from ciod.datasets.files.index import FileIndex
from ciod.datasets.files.path_resolver import fold_name
from ciod.datasets.files.reader import read_head
from ciod.datasets.notes import describe_images, format_paths

_MAX_NORMALIZED = 1.5  # no data set in pixels has only smaller coordinates
_OUTPUT_WORD = r"(pred\w*|det\w*|vis\w*|annotated|drawn|result|out(put)?|b?box(es)?|mask|overlay)"
_DERIVED_NAME = re.compile(rf"^{_OUTPUT_WORD}[-_.]|[-_.]{_OUTPUT_WORD}$")


@dataclass
class LabelSelector:
    """Reads the splits of a layout.

    Attributes:
        layout: The data set in its main format.
        index: The data set's files.
        get_other_layouts: Yields the layouts in other formats, which may label the images that
            `layout` does not. None for a single label file, which implies no background images.
        errors: Receives the messages about invalid input.
        notes: What was left out, and why.
        used_files: The label files that were read, as strings.
        seen_images: The images that were read, or left out with a note.
    """

    layout: Layout
    index: FileIndex
    get_other_layouts: Callable[[], Iterable[Layout]] | None
    errors: ErrorCollector
    notes: list[str] = field(default_factory=list)
    used_files: set[str] = field(default_factory=set)
    seen_images: set[Path] = field(default_factory=set)

    def read_split(self, split: str, sources: list[LabelSource]) -> list[ImageAnnotations]:
        """Return the annotations of the images of `split`, which `sources` label."""
        kept_sources = self._drop_predictions(sources)
        if (
            len(files := {source.file for source in kept_sources if source.kind == "collection"})
            > 1
        ):
            self.notes.append(
                f"Split {split} joins {len(files)} files ({format_paths(files)}). To read just "
                "one, give its path."
            )
        self._check_conflicts(kept_sources)
        entries = [entry for source in kept_sources for entry in self._use_source(source)]
        if self.get_other_layouts:
            entries += self._find_unlabelled_images(kept_sources, entries)
            entries = self._add_other_formats(split, entries, self.get_other_layouts)
        self.seen_images.update(entry.image for entry in entries)
        return self._drop_false_backgrounds(split, entries)

    def _use_source(self, source: LabelSource) -> list[ImageAnnotations]:
        self.errors.extend(source.errors)
        self.used_files.add(str(source.file))
        self.used_files.update(entry.origin for entry in source.annotations if entry.origin)
        return source.annotations

    def _drop_predictions(self, sources: list[LabelSource]) -> list[LabelSource]:
        """Drop each file or sidecar directory that a model wrote, unless there is no other."""
        groups = _group_sources(sources)
        predictions = [path for path, group in groups.items() if is_prediction_source(group)]
        has_labels = any(
            any(source.iterate_boxes()) or source.errors
            for path in groups.keys() - predictions
            for source in groups[path]
        )
        if predictions:
            outcome = "are left out" if has_labels else "are used as labels, as there are no others"
            self.notes.append(
                f"The boxes in {format_paths(predictions)} are predictions, and {outcome}."
            )
        for path in predictions if has_labels else ():
            self.used_files.update(str(source.file) for source in groups.pop(path))
        return [source for group in groups.values() for source in group]

    def _check_conflicts(self, sources: list[LabelSource]) -> None:
        """Report an image that sidecars of different origins label."""
        owners: dict[Path, LabelSource] = {}
        for source in sources:
            for entry in source.annotations if source.kind == "sidecar" else ():
                owner = owners.setdefault(entry.image, source)
                if owner is not source and (
                    source.is_alias or owner.file.parent != source.file.parent
                ):
                    self.errors.append(
                        f"{entry.image}: could have the labels {owner.file} or {source.file}. "
                        "Remove one, or give one label directory and --images."
                    )

    def _find_unlabelled_images(
        self, sources: list[LabelSource], entries: list[ImageAnnotations]
    ) -> list[ImageAnnotations]:
        """Return the images beside labelled ones: tools write no sidecar for an empty image."""
        # Label Studio renames files, and does write an empty file for each of its images.
        sidecars = [source for source in sources if source.kind == "sidecar"]
        directories = {
            entry.image.parent
            for source in sidecars
            if not (source.is_alias and source.images)
            for entry in source.annotations
        }
        if not directories:
            return []
        claimed = {entry.image for entry in entries}
        claimed.update(image for source in self.layout.sources for image in source.images)
        return [
            ImageAnnotations(image=image)
            for image in self.index.images
            if image not in claimed and image.parent in directories
            if self.index.get_split(image) == sidecars[0].split
        ]

    def _add_other_formats(
        self,
        split: str,
        entries: list[ImageAnnotations],
        get_other_layouts: Callable[[], Iterable[Layout]],
    ) -> list[ImageAnnotations]:
        """Label the unlabelled images from other formats, as labelImg lets users mix them."""
        labelled = [entry for entry in entries if entry.origin]
        pending = {entry.image: entry for entry in entries if not entry.origin}
        for layout in get_other_layouts() if pending else ():
            sources = [
                source
                for source in layout.sources
                if source.kind != "sidecar" or not pending.keys().isdisjoint(source.images)
            ]
            added: list[Path] = []
            for group in _group_sources(sources).values():
                for source in () if is_prediction_source(group) else group:
                    matches = [
                        entry
                        for entry in source.annotations
                        if entry.origin and entry.image in pending
                    ]
                    if matches:
                        self.errors.extend(
                            source.errors
                            if source.kind != "list"
                            else _get_own_errors(source, matches)
                        )
                        self.used_files.update(
                            [str(source.file), *(str(entry.origin) for entry in matches)]
                        )
                    labelled += matches
                    added += [
                        pending.pop(image).image for image in {entry.image for entry in matches}
                    ]
            if added:
                remark = f"have labels only in {layout.format} format, which were read"
                self.notes += [describe_images(split, remark, added), *layout.notes]
        return labelled + list(pending.values())

    def _drop_false_backgrounds(
        self, split: str, entries: list[ImageAnnotations]
    ) -> list[ImageAnnotations]:
        """Drop the images without a label file that probably show objects."""
        labelled = [entry.image for entry in entries if entry.origin]
        if len(labelled) in (0, len(entries)):
            return entries
        stems = {fold_name(image.stem) for image in labelled}
        directories = {image.parent for image in labelled}
        unread_files = defaultdict(list)
        for file in self.index.get_files(*LABEL_SUFFIXES):
            if str(file) not in self.used_files:
                unread_files[fold_name(file.stem)].append(file)

        def find_reason(image: Path) -> str | None:
            stem = fold_name(image.stem)
            original_stem = _DERIVED_NAME.sub("", stem, count=1)
            if original_stem in stems and (
                original_stem != stem or image.parent not in directories
            ):
                return "look like copies of labelled images with results drawn in"
            for file in unread_files.get(stem, ()):
                is_same_split = self.index.get_split(file) == self.index.get_split(image)
                if is_same_split and (file.suffix.lower() != ".txt" or read_head(file).strip()):
                    return "have a file with their name that could not be read as labels"
            return None

        kept, dropped = [], defaultdict(list)
        for entry in entries:
            if reason := not entry.origin and find_reason(entry.image):
                dropped[reason].append(entry.image)
            else:
                kept.append(entry)
        self.notes += [
            describe_images(split, f"{reason}, and are left out", images)
            for reason, images in dropped.items()
        ]
        return kept


def _get_own_errors(source: LabelSource, entries: list[ImageAnnotations]) -> list[str]:
    origins = tuple(f"{entry.origin}:" for entry in entries)
    return [error for error in source.errors if error.startswith(origins)]


def _group_sources(sources: Iterable[LabelSource]) -> dict[Path, list[LabelSource]]:
    """Group the sources that one tool wrote together, and infer the unit of each group."""
    groups = defaultdict(list)
    for source in sources:
        groups[source.file.parent if source.kind == "sidecar" else source.file].append(source)
    for group in groups.values():
        is_normalized = all(
            max(map(abs, box.xyxy)) <= _MAX_NORMALIZED
            for source in group
            for box in source.iterate_boxes()
        )
        for entry in (entry for source in group for entry in source.annotations):
            if entry.is_normalized is None:
                entry.is_normalized = is_normalized
    return groups
