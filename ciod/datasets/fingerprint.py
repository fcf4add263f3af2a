"""Detect changes to a data set without opening its files."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path


def fingerprint_directory(directory: Path) -> str:
    """Hash the path, size and timestamps of every file below `directory`."""
    lines = "\n".join(sorted(_describe_entries(str(directory), set())))
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def _describe_entries(directory: str, seen: set[str]) -> Iterator[str]:
    """Yield a line for each entry. `walk_files` spends more time on `Path` objects than on I/O."""
    seen.add(os.path.realpath(directory))
    for entry in os.scandir(directory):
        if entry.is_file():
            status = entry.stat()
            yield f"{entry.path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        elif entry.is_dir() and entry.name[0] != "." and os.access(entry, os.R_OK):
            yield f"{entry.path} {(real := os.path.realpath(entry))}"
            if real not in seen:
                yield from _describe_entries(entry.path, seen)
