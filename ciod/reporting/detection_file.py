"""The output of `ciod detect`, whose `--out` file replaces only an unmodified earlier one.

A user's labels can have the same keys as detections, so the values cannot identify the author.
A CRC-32 does, and any edit breaks it. It follows a JSON list as spaces and tabs, which parsers
skip. CSV has no room for it, so the line formats keep it in a hidden file beside them.
"""

import os
import sys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ciod.errors import CiodError
from ciod.reporting.detection_formats import (
    RecordBatches,
    encode_csv,
    encode_json,
    encode_json_lines,
)
from ciod.runtime.filesystem import write_atomically

SUFFIXES = ".json", ".jsonl", ".csv"
CHECKSUM_BITS = 32
BITS_TO_WHITESPACE = bytes.maketrans(b"01", b" \t")
READ_SIZE = 2**20


def print_detections(batches: RecordBatches) -> None:
    """Print the records as one indented JSON list, each batch as soon as it is ready."""
    for chunk in encode_json(batches, is_indented=True):
        sys.stdout.write(chunk)
        sys.stdout.flush()
    print()


@dataclass(frozen=True)
class DetectionFile:
    """The destination of `--out`.

    Attributes:
        path: A file with one of `SUFFIXES`. A device or pipe with none of them receives JSON.
        overwrite: Replace a file with any content.
    """

    path: Path
    overwrite: bool = False

    def check_path(self) -> None:
        """Check the suffix, and that the file is absent, empty, or as `write_records` left it.

        Raises:
            CiodError: `path` is a directory or has another suffix, or writing would lose data.
        """
        path = self.path
        if path.is_dir():
            raise CiodError(f"{path}: --out takes the name of a file. For images, use --draw.")
        if self._is_stream():
            return
        if self._suffix not in SUFFIXES:
            raise CiodError(
                f"{path}: the extension of --out selects the format, and must be one of "
                f"{', '.join(SUFFIXES)}. For annotated images or videos, use --draw."
            )
        if not self.overwrite and path.is_file() and path.stat().st_size and not self._is_intact():
            raise CiodError(
                f"{path} exists, and was not written by `ciod detect --out` or was modified since. "
                "Give --out another name, or add --overwrite."
            )

    def write_records(self, batches: RecordBatches, *, has_frames: bool = False) -> None:
        """Write each batch when it is ready. A JSON file appears atomically, after the last one.

        Args:
            batches: The records of each image or frame.
            has_frames: Whether a CSV file needs the columns `frame` and `time`.
        """
        self.check_path()
        match self._suffix:
            case ".csv":
                texts = encode_csv(batches, has_frames=has_frames)
            case ".jsonl":
                texts = encode_json_lines(batches)
            case _:
                texts = encode_json(batches)
        # A file name that is not valid UTF-8 has surrogates.
        chunks = (text.encode(errors="backslashreplace") for text in texts)
        if self._is_stream():
            self._write_stream(chunks)
        elif self._suffix == ".json":
            self._write_atomically(chunks)
        else:
            self._write_in_place(chunks)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def _checksum_path(self) -> Path:
        return self.path.with_name(f".{self.path.name}.ciod")

    def _is_stream(self) -> bool:
        path = self.path
        # These are regular files when the shell redirects them to one.
        is_descriptor = path == Path("/dev/stdout") or path.parent == Path("/dev/fd")
        return is_descriptor or path.is_char_device() or path.is_fifo()

    def _write_stream(self, chunks: Iterable[bytes]) -> None:
        with self.path.open("ab") as file:
            for chunk in chunks:
                file.write(chunk)
                file.flush()
            if self._suffix not in (".csv", ".jsonl"):
                file.write(b"\n")

    def _write_atomically(self, chunks: Iterable[bytes]) -> None:
        with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            checksum = 0
            for chunk in chunks:
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
            file.write(_encode_checksum(checksum) + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self.check_path()  # it may have changed meanwhile

    def _write_in_place(self, chunks: Iterable[bytes]) -> None:
        """Keep the checksum current, so that a rerun can replace the output of a killed run."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for path in (self.path, self._checksum_path):
            path.unlink(missing_ok=True)  # writing through a link would change its target
        with self.path.open("xb") as file, self._checksum_path.open("xb", 0) as checksum_file:
            checksum = 0
            for chunk in filter(None, chunks):
                file.write(chunk)
                file.flush()
                checksum = zlib.crc32(chunk, checksum)
                checksum_file.seek(0)
                checksum_file.write(_encode_checksum(checksum))

    def _is_intact(self) -> bool:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            if self._suffix != ".json":
                checksum_path = self._checksum_path
                stored = checksum_path.read_bytes() if checksum_path.is_file() else None
                return stored is not None and stored == _compute_checksum(file, size)
            if file.read(1) != b"[":  # without reading a large file of another type
                return False
            tail_offset = file.seek(max(0, size - 2 * CHECKSUM_BITS))
            tail = file.read().rstrip(b"\r\n")
            content_size = tail_offset + len(tail) - CHECKSUM_BITS
            return tail[-CHECKSUM_BITS:] == _compute_checksum(file, content_size)


def _compute_checksum(file: BinaryIO, size: int) -> bytes:
    """Return the encoded checksum of the file's first `size` bytes."""
    file.seek(0)
    checksum = 0
    for offset in range(0, size, READ_SIZE):
        checksum = zlib.crc32(file.read(min(READ_SIZE, size - offset)), checksum)
    return _encode_checksum(checksum)


def _encode_checksum(checksum: int) -> bytes:
    return f"{checksum:0{CHECKSUM_BITS}b}".encode().translate(BITS_TO_WHITESPACE)
