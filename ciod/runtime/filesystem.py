"""File operations that a crash or a concurrent process cannot leave incomplete."""

import json
import logging
import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from ciod.errors import CiodError
from ciod.runtime.hashing import JSON_HASH_GLOB, hash_json

log = logging.getLogger(__name__)

# Matches the temporary names of `write_atomically`, and no file of a user's.
PARTIAL_PATTERN = f".{JSON_HASH_GLOB}.*.partial"
_HELD_LOCKS: set[tuple[Path, int]] = set()  # each path, with its holder's thread id


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{hash_json(path.name)}.{uuid.uuid4().hex[:12]}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        # A full disk raises without a file name, and the temporary name is of no use to users.
        if error.filename is None or str(error.filename).startswith(str(temporary_path)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        remove_path(temporary_path)


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`, and remove the temporary files of interrupted writes.

    The operating system releases the lock of a killed process.

    Raises:
        CiodError: The calling thread holds the lock already, and would wait forever.
    """
    path = path.resolve()
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if (path, threading.get_ident()) in _HELD_LOCKS:
            raise CiodError(
                f"{path} is locked by this thread. `Detector.editing` saves it when its block ends."
            ) from None
        log.info("Waiting for another process that is changing %s", path)
        lock.acquire()
    _HELD_LOCKS.add(holder := (path, threading.get_ident()))
    try:
        stale_paths = [*path.parent.glob(f".{hash_json(path.name)}.*"), *path.glob(PARTIAL_PATTERN)]
        for stale_path in stale_paths:
            remove_path(stale_path)
        yield
    finally:
        _HELD_LOCKS.remove(holder)
        # filelock checks that the file it locked is still linked, so waiters stay exclusive.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Replace a file atomically. A device or pipe, such as /dev/stdout, is written in place."""
    if path.is_char_device() or path.is_fifo():
        path.write_bytes(content)
        return
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    """Replace a JSON file atomically."""
    write_bytes(path, (json.dumps(value, indent=indent) + "\n").encode())


def read_json(path: Path) -> Any:
    """Parse a JSON file in UTF-8, UTF-16 or UTF-32."""
    return json.loads(path.read_bytes())


def remove_path(path: Path) -> None:
    """Remove a file or a directory tree, if it exists."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Hard-link an immutable file, or copy it where the file system has no such links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def list_files(directory: Path) -> list[Path]:
    """List the files under `directory`, at any depth and in no defined order."""
    return [path for path in directory.rglob("*") if path.is_file()]


def get_directory_size(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`."""
    return sum(path.stat().st_size for path in list_files(directory))
