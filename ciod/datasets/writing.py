"""Write samples as a data set, and convert a data set to another format."""

import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, count
from pathlib import Path

import numpy as np

from ciod.datasets.annotations import LabelFrame
from ciod.datasets.files.path_resolver import fold_name
from ciod.datasets.formats.base import FormatWriter, OutputFiles, OutputImage
from ciod.datasets.formats.registry import WRITERS
from ciod.datasets.loading import load_dataset
from ciod.errors import DatasetError, suggest_name
from ciod.media.images import is_image
from ciod.runtime.dvc_outputs import reject_stage_outputs
from ciod.runtime.filesystem import write_atomically
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

_INVALID_TEXT = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # XML cannot hold these
_INVALID_IN_NAME = re.compile(rf"{_INVALID_TEXT.pattern}|[/\\\x85\u2028\u2029]|^[.\s]|\s$")


def convert_dataset(
    data: str | os.PathLike,
    output_directory: str | os.PathLike,
    format: str,
    *,
    images: str | os.PathLike | None = None,
    label_frame: LabelFrame | None = None,
) -> dict[str, int]:
    """Write every split of a data set in another format, with copies of its images.

    Args:
        data: A data set in any format that ciod reads.
        output_directory: A directory that is empty or does not exist, outside the data set.
        format: "coco", "yolo", "voc" or "label-studio".
        images: The directory of the images, if they are apart from the labels.
        label_frame: "upright" or "stored": whether boxes were drawn with the EXIF orientation
            applied.

    Returns:
        The number of images in each split.

    Raises:
        DatasetError: An argument or the data set is invalid. Nothing is written.
    """
    output_directory = check_output(output_directory, format)
    dataset = load_dataset(data, images=images, label_frame=label_frame)
    if Path(data).expanduser().is_dir() and output_directory.is_relative_to(
        Path(data).expanduser().resolve()
    ):
        raise DatasetError(
            f"{output_directory} is inside the data set {data}, which would then be read "
            "differently. Give another output directory."
        )
    write_dataset(dataset.splits, output_directory, format)
    return {name: len(samples) for name, samples in dataset.splits.items()}


def check_output(output_directory: str | os.PathLike, format: str) -> Path:
    """Validate the arguments of `write_dataset` before costly work, and resolve the directory."""
    if not isinstance(format, str) or format not in WRITERS:
        raise DatasetError(f"format cannot be {format!r}. {suggest_name(str(format), WRITERS)}")
    if not isinstance(output_directory, str | os.PathLike):
        raise DatasetError(
            f"output_directory must be a path, not {type(output_directory).__name__}"
        )
    directory = Path(output_directory).expanduser().resolve()
    reject_stage_outputs(directory)
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise DatasetError(f"{directory} exists and is not an empty directory. Give a new one.")
    return directory


def write_dataset(
    splits: Mapping[str, Sequence[Sample]],
    output_directory: str | os.PathLike,
    format: str,
    *,
    scores: Mapping[Sample, np.ndarray] | None = None,
    class_names: Sequence[str] = (),
) -> None:
    """Write samples and copies of their images as a data set, completely or not at all.

    Args:
        splits: The samples of each split.
        output_directory: A directory that is empty or does not exist.
        format: A key of `WRITERS`.
        scores: For predicted samples, the scores of their boxes, with shape (n,).
        class_names: Classes to declare in addition to those that have boxes.

    Raises:
        DatasetError: An argument is invalid, or a class name has a control character.
    """
    directory, writer = check_output(output_directory, format), WRITERS[format]
    output_splits = _name_images(splits, scores or {}, writer)
    if not writer.stores_ignored:
        images = [image for split in output_splits.values() for image in split]
        if ignored_count := sum(int(image.sample.ignored.sum()) for image in images):
            log.warning(
                "%d crowd or difficult box(es) are left out: %s has no mark for them.",
                ignored_count,
                format,
            )
        output_splits = {
            name: list(map(_drop_ignored, split)) for name, split in output_splits.items()
        }
    labels = (
        label
        for split in output_splits.values()
        for image in split
        for label in image.sample.labels
    )
    all_names = sorted({*class_names, *labels})
    for name in filter(_INVALID_TEXT.search, all_names):
        raise DatasetError(f"The class name {name!r} has a character that label files cannot hold.")
    _write_files(writer.create_files(output_splits, all_names), directory)


def _name_images(
    splits: Mapping[str, Sequence[Sample]],
    scores: Mapping[Sample, np.ndarray],
    writer: FormatWriter,
) -> dict[str, list[OutputImage]]:
    """Keep each base name where it is unique, and append a number to the others."""
    is_global = writer.unique_stems == "dataset"
    scopes = [list(splits)] if is_global else [[name] for name in splits]
    output_splits: dict[str, list[OutputImage]] = {}
    for scope in scopes:
        # Splits in one scope share the files of an image with equal labels.
        paths = {_get_identity(sample): sample.path for name in scope for sample in splits[name]}
        names = dict(zip(paths, _create_file_names(list(paths.values()), writer), strict=True))
        for name in filter(splits.get, scope):
            directory_name = _INVALID_IN_NAME.sub("_", name) or "_"
            if fold_name(directory_name) in map(fold_name, output_splits):
                raise DatasetError(f"Two splits would both be written as {directory_name!r}.")
            output_splits[directory_name] = [
                OutputImage(sample, names[_get_identity(sample)], scores.get(sample))
                for sample in splits[name]
            ]
    return output_splits


def _get_identity(sample: Sample) -> tuple[Path, str]:
    return sample.path, sample.annotation_digest


def _create_file_names(paths: list[Path], writer: FormatWriter) -> list[str]:
    def get_key(stem: str, suffix: str) -> str:
        return fold_name(stem if writer.unique_stems else stem + suffix)

    # Decoders go by content, so any image suffix serves a file that has none.
    parts = [(path.stem, path.suffix) if is_image(path) else (path.name, ".jpg") for path in paths]
    parts = [(_INVALID_IN_NAME.sub("_", stem), suffix) for stem, suffix in parts]
    reserved = {get_key(*pair) for pair in parts}
    counters: dict[str, count[int]] = {}
    names = []
    for stem, suffix in parts:
        if (key := get_key(stem, suffix)) in counters:
            stems = (f"{stem}_{number}" for number in counters[key])
            stem = next(other for other in stems if get_key(other, suffix) not in reserved)
            reserved.add(get_key(stem, suffix))
        counters.setdefault(key, count(2))
        names.append(stem + suffix)
    return names


def _drop_ignored(image: OutputImage) -> OutputImage:
    sample, is_kept = image.sample, ~image.sample.ignored
    sample = replace(
        sample,
        boxes=sample.boxes[is_kept],
        labels=tuple(compress(sample.labels, is_kept)),
        crowd=sample.crowd[is_kept],
        difficult=sample.difficult[is_kept],
    )
    return OutputImage(sample, image.name, None if image.scores is None else image.scores[is_kept])


def _write_files(files: OutputFiles, directory: Path) -> None:
    # An existing directory may be a mount point or a shell's working directory, so it stays.
    target = directory / ".ciod-output" if directory.exists() else directory
    with write_atomically(target) as temporary_directory:
        temporary_directory.mkdir()
        for name, content in files:
            (path := temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_bytes(content)
    if target != directory:
        for path in list(target.iterdir()):
            path.rename(directory / path.name)
        target.rmdir()
