"""A model on disk: a manifest, and tensor files that are named by their content.

Replacing the manifest commits a change, so a reader sees the old model or the new one. Removing a
group needs no free space: it creates an empty tombstone file, and commits by deleting the group's
statistics. An export is a zip file of a model without its statistics.
"""

import logging
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ciod.errors import CorruptModelError, ModelError
from ciod.model.fit_cache import Total
from ciod.model.manifest import MANIFEST, FileReference, Manifest, parse_manifest, serialize_model
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile
from ciod.runtime.filesystem import remove_path, write_atomically, write_bytes

log = logging.getLogger(__name__)

TENSOR_FILE_PATTERN = "[0-9a-f]" * 64 + ".safetensors"
TOMBSTONE_SUFFIX = ".forgotten"
TOMBSTONE_PATTERN = "[0-9a-f]" * 24 + TOMBSTONE_SUFFIX
# What parsing a damaged JSON or zip file can raise.
PARSE_ERRORS = ValueError, LookupError, TypeError, RuntimeError, EOFError, zipfile.BadZipFile


def is_occupied(path: Path) -> bool:
    """Return whether `path` is a file or a directory that is not empty."""
    return any(path.iterdir()) if path.is_dir() else path.exists()


def read_model(path: Path, *, verify: bool = False) -> Model:
    """Open a model or an export. Damaged fitted parameters are dropped, to be fitted again.

    Args:
        path: A model directory or an export file.
        verify: Also read the statistics, and raise if any file is damaged.

    Raises:
        ModelError: `path` is not a model, or is from a newer release.
        CorruptModelError: The manifest or the export is damaged, or with `verify` any file.
    """
    if not is_occupied(path):
        raise ModelError(f"{path}: no such model. `ciod learn` creates one.")
    try:
        if path.is_file():
            return _read_export(path)
        if not (path / MANIFEST).exists():
            raise ModelError(f"{path} is not a ciod model: it has no {MANIFEST}.")
        while True:
            content = (path / MANIFEST).read_bytes()
            model, problems = _read_directory(path, parse_manifest(content, path))
            if verify:
                problems += sorted(model.describe_corrupt_groups())
            if (path / MANIFEST).read_bytes() == content:  # else a writer committed meanwhile
                break
    except (*PARSE_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.filename:  # else a seek to a damaged offset
            raise
        raise CorruptModelError(f"{path} is damaged, or is not a ciod model: {error}") from error
    if problems and verify:
        raise CorruptModelError("\n".join(problems))
    for problem in problems:
        log.warning(problem)
    return model


def write_model(model: Model, path: Path, *, link: bool = False) -> None:
    """Write a model directory atomically.

    Args:
        model: The model to write.
        path: A model, or not occupied. The caller holds its lock.
        link: Hard-link the statistics that are on disk, instead of copying them.
    """
    path = path.resolve()
    if is_occupied(path):
        _write_directory(model, path, link)
    else:
        with write_atomically(path) as temporary_path:
            _write_directory(model, temporary_path, link)


def write_export(model: Model, path: Path) -> None:
    """Write an export atomically.

    Raises:
        ModelError: `model` is not fitted, or `path` exists and is not an export.
    """
    model.require_fitted()
    if path.exists() and (path.is_dir() or not _is_export(path)):
        raise ModelError(f"{path} exists and is not an export. Choose another file name.")
    manifest_content, files = serialize_model(replace(model, statistics={}))
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest_content)
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes())


def remove_groups(directory: Path, group_ids: set[str]) -> None:
    """Remove groups and all that derives from them atomically, without using free space.

    Args:
        directory: A model whose lock the caller holds.
        group_ids: No other group may have the same statistics file as one of these.
    """
    manifest = _read_manifest(directory)
    for group_id in group_ids:
        (directory / (group_id + TOMBSTONE_SUFFIX)).touch()
    derived_files = _list_derived_files(manifest, group_ids)
    for file in filter(None, [*derived_files, *map(manifest.statistics.get, group_ids)]):
        (directory / file.name).unlink(missing_ok=True)
    remove_leftovers(directory)


def remove_leftovers(directory: Path) -> None:
    """Complete or undo an interrupted write to a model whose lock the caller holds."""
    manifest = _read_manifest(directory)
    removed_ids = _find_removed_ids(directory, manifest)
    files = [file for group_id, file in manifest.statistics.items() if group_id not in removed_ids]
    stale_files = _list_derived_files(manifest, removed_ids)
    derived_files = _list_derived_files(manifest, set(manifest.statistics))
    files += [file for file in derived_files if file not in stale_files]
    for path in set(directory.glob(TENSOR_FILE_PATTERN)) - {directory / f.name for f in files}:
        remove_path(path)
    if removed_ids:
        model, _ = _read_directory(directory, manifest)
        with suppress(OSError):  # the tombstones stay valid until the manifest can be written
            write_model(model, directory)
    else:
        _remove_tombstones(directory)


def _write_directory(model: Model, directory: Path, link: bool) -> None:
    if (total := model.total) and total.file.content != directory / _get_file_name(total.file):
        # Another writer may have replaced it since `model` was opened.
        model = model if total.file.is_intact() else replace(model, total=None)
    manifest_content, files = serialize_model(model)
    old_paths = set(directory.glob(TENSOR_FILE_PATTERN))
    try:
        for name, file in files.items():
            if file.content != directory / name:
                (file.link if link else file.write)(directory / name)
        write_bytes(directory / MANIFEST, manifest_content)
    except Exception:
        for path in set(directory.glob(TENSOR_FILE_PATTERN)) - old_paths:
            remove_path(path)
        raise
    for path in old_paths - {directory / name for name in files}:
        remove_path(path)
    _remove_tombstones(directory)


def _get_file_name(file: TensorFile) -> str:
    return FileReference.from_tensor_file(file).name


def _list_derived_files(manifest: Manifest, group_ids: set[str]) -> list[FileReference]:
    """Return the fitted parameters and the total, if they depend on any of these groups."""
    files = [manifest.fitted] if manifest.fitted and group_ids else []
    if manifest.total and group_ids & manifest.total.group_keys.keys():
        files.append(manifest.total.file)
    return files


def _remove_tombstones(directory: Path) -> None:
    for path in directory.glob(TOMBSTONE_PATTERN):
        remove_path(path)


def _read_manifest(directory: Path) -> Manifest:
    return parse_manifest((directory / MANIFEST).read_bytes(), directory)


def _read_directory(directory: Path, manifest: Manifest) -> tuple[Model, list[str]]:
    """Return the model, and a message if its fitted parameters are damaged."""

    def locate_file(file: FileReference) -> TensorFile:
        return file.to_tensor_file(directory.resolve() / file.name)

    statistics = {group_id: locate_file(file) for group_id, file in manifest.statistics.items()}
    fitted = locate_file(manifest.fitted) if manifest.fitted else None
    reference = manifest.total
    total = Total(reference.group_keys, locate_file(reference.file)) if reference else None
    problems = []
    try:
        model = manifest.to_model(statistics, fitted, total)
    except CorruptModelError as error:
        model = manifest.to_model(statistics, None, total)
        if not any(directory.glob(TOMBSTONE_PATTERN)):  # else `remove_groups` deleted the file
            problems.append(
                f"{error} It holds the fitted parameters, which are rebuilt on each load until "
                "`ciod configure` or another edit stores them."
            )
    if removed_ids := _find_removed_ids(directory, manifest):
        kept_groups = [group for group in model.groups if group.id not in removed_ids]
        model = model.with_groups(kept_groups, statistics)
    return model, problems


def _find_removed_ids(directory: Path, manifest: Manifest) -> set[str]:
    """Return the groups that have a tombstone, once the statistics of any of them are deleted."""
    tombstone_ids = {path.stem for path in directory.glob(TOMBSTONE_PATTERN)}
    group_ids = tombstone_ids & manifest.statistics.keys()
    paths = (directory / manifest.statistics[group_id].name for group_id in group_ids)
    return set() if all(path.exists() for path in paths) else group_ids


def _read_export(path: Path) -> Model:
    with zipfile.ZipFile(path) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it is a compressed archive; unpack it if it holds a model")
        manifest = parse_manifest(archive.read(MANIFEST), path)
        if not manifest.fitted:
            raise ValueError("it has no classes")
        content = archive.read(manifest.fitted.name)
    fitted = manifest.fitted.to_tensor_file(content)
    fitted.verify_checksum(content, path)
    return manifest.to_model({}, fitted)


def _is_export(path: Path) -> bool:
    try:
        return read_model(path).is_export
    except ModelError:
        return False
