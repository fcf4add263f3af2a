"""Extract a zip archive of a data set, within limits on its size and paths."""

import atexit
import functools
import shutil
import stat
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from ciod.datasets.files.path_resolver import split_path
from ciod.errors import DatasetError
from ciod.runtime.filesystem import lock_path, remove_path, write_atomically
from ciod.runtime.hashing import hash_json

MAX_ENTRY_COUNT = 1_000_000
MAX_TOTAL_BYTES = 100 * 2**30
MAX_COMPRESSION_RATIO = 200  # for content above _MIN_CHECKED_BYTES
MAX_PATH_DEPTH = 32
_MIN_CHECKED_BYTES = 100 * 2**20
_UTF8_FLAG = 0x800


def is_archive(path: Path) -> bool:
    """Return whether `path` is a file with the suffix .zip."""
    return path.suffix.lower() == ".zip" and path.is_file()


def extract_archive(archive: Path, parent_directory: Path | None = None) -> Path:
    """Extract `archive` unless that is done, and return the directory of its content.

    Args:
        archive: The zip file.
        parent_directory: Keeps the content between runs, until the archive changes. The default
            is a temporary directory, which is deleted when the process ends.

    Raises:
        DatasetError: The archive is corrupt or encrypted, or exceeds a limit.
    """
    status = archive.stat()
    directory = (parent_directory or _create_temporary_directory()) / hash_json(str(archive))
    version = directory / hash_json([status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    directory.parent.mkdir(parents=True, exist_ok=True)
    with lock_path(directory):
        if not version.exists():
            remove_path(directory)
            with write_atomically(version) as temporary_path:
                _extract_entries(archive, temporary_path / _get_directory_name(archive))
    root = version / _get_directory_name(archive)
    # An archive of a directory has that directory as its only entry.
    children = [child for child in root.glob("[!.]*") if child.name != "__MACOSX"]
    return children[0] if len(children) == 1 and children[0].is_dir() else root


def _get_directory_name(archive: Path) -> str:
    return archive.stem.strip(".") or "archive"


@functools.cache
def _create_temporary_directory() -> Path:
    directory = Path(tempfile.mkdtemp(prefix="ciod-"))
    atexit.register(remove_path, directory)
    return directory


def _extract_entries(archive: Path, directory: Path) -> None:
    directory.mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive) as zip_file:
            entries = [entry for entry in zip_file.infolist() if not entry.is_dir()]
            _check_size(entries, archive.stat().st_size, shutil.disk_usage(directory).free)
            targets = [directory.joinpath(*_parse_entry_path(entry)) for entry in entries]
            for entry, target in zip(entries, targets, strict=True):
                target.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the declared size. Mode x rejects a repeated name.
                with zip_file.open(entry) as source, target.open("xb") as destination:
                    shutil.copyfileobj(source, destination)
    except DatasetError as error:
        raise DatasetError(f"{archive}: {error}") from error
    except (FileExistsError, NotADirectoryError) as error:
        name = Path(error.filename).relative_to(directory)
        raise DatasetError(f"{archive}: two entries conflict at {name}") from error
    except Exception as error:  # each decompressor raises its own type
        cause = getattr(error, "strerror", None) or error
        raise DatasetError(f"{archive}: cannot be extracted: {cause}") from error


def _check_size(entries: list[zipfile.ZipInfo], archive_bytes: int, free_bytes: int) -> None:
    total_bytes = sum(entry.file_size for entry in entries)
    content = f"its content of {total_bytes / 2**20:,.0f} MB"
    if len(entries) > MAX_ENTRY_COUNT:
        raise DatasetError(f"over the limit of {MAX_ENTRY_COUNT:,} files")
    if total_bytes > MAX_TOTAL_BYTES:
        raise DatasetError(f"{content} is over the limit of {MAX_TOTAL_BYTES // 2**30} GB")
    if total_bytes > max(_MIN_CHECKED_BYTES, MAX_COMPRESSION_RATIO * archive_bytes):
        raise DatasetError(f"{content} is over the limit of {MAX_COMPRESSION_RATIO} times its size")
    if total_bytes > free_bytes:
        raise DatasetError(f"{content} exceeds the free disk space. Set TMPDIR to another disk.")


def _parse_entry_path(entry: zipfile.ZipInfo) -> list[str]:
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 without the flag
            name = name.encode("cp437").decode()
    parts = split_path(name)
    if not parts or name.startswith(("/", "\\")) or parts[0][1:2] == ":" or ".." in parts:
        raise DatasetError(f"the entry {name!r} would be written outside the archive's directory")
    if len(parts) > MAX_PATH_DEPTH:
        raise DatasetError(f"the entry {name!r} is over the limit of {MAX_PATH_DEPTH} levels")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise DatasetError(f"the entry {name!r} is a symbolic link, which is not allowed")
    if entry.flag_bits & 1:
        raise DatasetError(f"the entry {name!r} is encrypted. Extract the archive first.")
    return parts
