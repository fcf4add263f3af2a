"""Read a data set: detect its format, select its labels, validate its images, create samples."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from ciod.datasets import notes as note_texts
from ciod.datasets.annotations import (
    ErrorCollector,
    ImageAnnotations,
    LabelFrame,
    LabelSource,
    Layout,
)
from ciod.datasets.cleaning import Cleaner
from ciod.datasets.discovery import LABEL_SUFFIXES, FormatDetector, open_file
from ciod.datasets.files.archive import extract_archive, is_archive
from ciod.datasets.files.index import FileIndex
from ciod.datasets.records import Dataset
from ciod.datasets.selection import LabelSelector
from ciod.datasets.splits import REMAINDER, UNSPLIT, get_role, select_split
from ciod.errors import DatasetError, suggest_name
from ciod.media.images import ProgressCallback, probe_images
from ciod.runtime.progress import track_progress

log = logging.getLogger(__name__)

_MAX_REPORTED_ERRORS = 200


def load_dataset(path: str | os.PathLike, **options: Any) -> Dataset:
    """Call `read_dataset` with `options` and a progress bar, and log its notes."""
    with track_progress("Checking images") as progress:
        dataset = read_dataset(path, progress=progress, **options)
    for note in dataset.notes:
        log.warning(note)
    return dataset


def read_dataset(
    path: str | os.PathLike,
    *,
    images: str | os.PathLike | None = None,
    label_frame: LabelFrame | None = None,
    only_split: str | None = None,
    cache_file: Path | None = None,
    progress: ProgressCallback | None = None,
) -> Dataset:
    """Read a data set.

    Args:
        path: A directory, a zip archive, a YOLO .yaml or .data file, or one label file.
        images: The directory or zip archive of the images, if they are apart from the labels.
        label_frame: Whether boxes were drawn with the EXIF orientation applied ("upright") or
            ignored ("stored"). It overrides the evidence in the label files.
        only_split: "train", "validation" or a split's name. No other split is then validated.
        cache_file: Stores the results of image validation. Archives are extracted beside it, and
            by default into a temporary directory.
        progress: Called after each validated image.

    Raises:
        DatasetError: One error that lists every invalid label and image.
    """
    if label_frame not in (None, *get_args(LabelFrame)):
        choices = suggest_name(str(label_frame), get_args(LabelFrame))
        raise DatasetError(f"label_frame cannot be {label_frame!r}. {choices}")
    path = _parse_path(path, "The data set")
    image_root = None if images is None else _parse_path(images, "images")
    archive_directory = cache_file and cache_file.with_name("archives")
    extracted = {
        archive: extract_archive(archive, archive_directory)
        for archive in (path, image_root)
        if archive and is_archive(archive)
    }
    image_root = image_root and extracted.get(image_root, image_root)
    if image_root and not image_root.is_dir():
        raise DatasetError(f"{image_root}: --images must be a directory or a zip archive")

    def restore_archive_paths(text: str) -> str:
        for archive, directory in extracted.items():
            text = text.replace(str(directory), str(archive))
        return text

    try:
        dataset = _read_path(
            extracted.get(path, path), image_root, label_frame, only_split, cache_file, progress
        )
    except DatasetError as error:
        raise DatasetError(restore_archive_paths(str(error))) from error.__cause__
    if not extracted:
        return dataset
    return replace(
        dataset,
        name=path.stem if path in extracted else dataset.name,
        root=path if path in extracted else dataset.root,
        notes=list(map(restore_archive_paths, dataset.notes)),
        corrections=[
            correction._replace(origin=restore_archive_paths(correction.origin))
            for correction in dataset.corrections
        ],
        self_contained=False,
    )


def get_dataset_root(path: Path) -> Path:
    """Return the root directory, also for a file or a subdirectory such as `annotations`."""
    directory = path if path.is_dir() else path.parent
    is_part = directory.name.lower() == "annotations" or get_role(directory.name)
    return directory.parent if is_part else directory


def _parse_path(value: object, description: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise DatasetError(f"{description} must be a path, not {type(value).__name__}")
    return Path(os.path.abspath(Path(value).expanduser()))  # noqa: PTH100 (links keep their names)


def _read_path(
    path: Path,
    image_root: Path | None,
    label_frame: LabelFrame | None,
    only_split: str | None,
    cache_file: Path | None,
    progress: ProgressCallback | None,
) -> Dataset:
    layout, index, detector = _detect_layout(path, image_root, only_split)
    sources = _group_by_split(layout)
    is_single_file = not detector and len(sources) == 1 and layout.sources[0].kind != "list"
    is_single_file &= path == layout.sources[0].file
    get_other_layouts = partial(detector.iterate_other_layouts, layout) if detector else None
    errors = ErrorCollector()
    selector = LabelSelector(layout, index, get_other_layouts, errors)
    # A single file is both learned and scored.
    requested = None if is_single_file and only_split == "validation" else only_split
    names = _select_splits(list(sources), requested, path, layout.notes)
    entries = {name: selector.read_split(name, sources[name]) for name in names}
    notes = [*layout.notes, *selector.notes]
    entries = _drop_unlabelled_splits(entries, notes)

    origins = {entry.image: entry.origin for split in entries.values() for entry in split}
    infos, failures = probe_images(origins, cache_file, progress)
    errors += [
        f"{origins[image]}: {text}" if origins[image] else text for image, text in failures.items()
    ]
    cleaner = Cleaner(infos, errors, label_frame)
    splits = {name: cleaner.create_samples(name, split) for name, split in entries.items()}
    splits = {name: samples for name, samples in splits.items() if samples}
    notes += [*note_texts.describe_corrections(cleaner.corrections), *cleaner.notes]
    raise_errors(path, errors)
    if not splits:
        raise DatasetError("\n  ".join([f"{path} has no labelled images.", *notes]))

    notes += note_texts.describe_leakage(splits)
    notes += note_texts.describe_single_split(
        list(sources if only_split else splits), only_split, path, is_single_file=is_single_file
    )
    if detector:
        notes += _describe_unused(detector, selector, names if len(names) < len(sources) else None)
    root = get_dataset_root(path)
    files = [*index.reader.paths, *origins]
    return Dataset(
        root.name,
        layout.format,
        root,
        splits,
        list(dict.fromkeys(notes)),
        cleaner.corrections,
        is_single_file,
        self_contained=not image_root
        and all(str(file).startswith(f"{root}{os.sep}") for file in files),
    )


def _detect_layout(
    path: Path, image_root: Path | None, only_split: str | None
) -> tuple[Layout, FileIndex, FormatDetector | None]:
    if not path.is_dir():
        index = FileIndex(path.parent, image_root)
        layout = open_file(path, index)
        if layout.sources:
            return layout, index, None
        raise DatasetError("\n  ".join([f"{path} has no labelled images.", *layout.notes]))
    detector = FormatDetector(FileIndex(path, image_root))
    selected = detector.select_layout(only_split)
    if not selected and detector.index.get_hidden_files(*LABEL_SUFFIXES):
        detector = FormatDetector(FileIndex(path, image_root, hides_predictions=False))
        if selected := detector.select_layout(only_split):
            selected.notes.append(f"The only labels in {path} are in a directory of predictions.")
    if not selected or not selected.sources:
        raise detector.create_error()
    return selected, detector.index, detector


def _group_by_split(layout: Layout) -> dict[str, list[LabelSource]]:
    sources = defaultdict(list)
    for source in layout.sources:
        sources[source.split].append(source)
    if UNSPLIT in sources and len(sources) > 1:
        sources[REMAINDER] += sources.pop(UNSPLIT)
    return dict(sources)


def _select_splits(
    names: list[str], requested: str | None, path: Path, notes: list[str]
) -> list[str]:
    if not requested:
        return sorted(names, key=lambda name: (get_role(name) != "train", name))
    try:
        return [select_split(names, requested, path)]
    except DatasetError as error:  # the notes may say why the split is absent
        raise DatasetError("\n  ".join([str(error), *notes])) from None


def _drop_unlabelled_splits(
    entries: dict[str, list[ImageAnnotations]], notes: list[str]
) -> dict[str, list[ImageAnnotations]]:
    """Drop each split without any label file, which is unlabelled and not all background."""
    kept = {}
    for name, split in entries.items():
        if any(entry.origin for entry in split):
            kept[name] = split
        else:
            cause = f"none of its {len(split)} image(s) has labels" if split else "it is empty"
            notes.append(f"Split {name} is left out: {cause}.")
    return kept


def raise_errors(subject: Path | str, errors: ErrorCollector) -> None:
    """Raise one `DatasetError` that lists the `errors` of `subject`, if there are any."""
    if lines := list(dict.fromkeys(errors)):
        title = f"{subject} has {len(lines)} problem(s):"
        if len(lines) > _MAX_REPORTED_ERRORS:
            lines[_MAX_REPORTED_ERRORS:] = [f"and {len(lines) - _MAX_REPORTED_ERRORS} more"]
        raise DatasetError("\n  ".join([title, *lines]))


def _describe_unused(
    detector: FormatDetector, selector: LabelSelector, read_splits: list[str] | None
) -> list[str]:
    """`read_splits` is None if every split was read. Else unused files may belong to the others."""
    index = detector.index
    images = [image for image in index.images if image not in selector.seen_images]
    if read_splits:
        images = [image for image in images if index.get_split(image) in read_splits]
    files = detector.find_label_files(selector.layout.format if read_splits else None)
    used_files = selector.used_files | {str(source.file) for source in selector.layout.sources}
    files = [file for file in files if str(file) not in used_files]
    return list(note_texts.describe_unused(images, files))
