"""Read label files, within limits on their size."""

import os
from pathlib import Path

from ciod.errors import DatasetError

MAX_COLLECTION_BYTES = 2**30  # a JSON, CSV or CVAT file; COCO's own largest has 450 MB
MAX_LIST_BYTES = 2**28  # a list of images
MAX_LABEL_BYTES = 2**24  # the labels of one image
MAX_CONFIG_BYTES = 2**20  # a YAML, Darknet or class-name file
_HEAD_BYTES = 2**20


def read_head(file: Path) -> str:
    """Return the start of a file for format detection, or "" if it cannot be read.

    Text in UTF-16 or another encoding stays recognizable, so that its reader can report it.
    """
    try:
        with file.open("rb", buffering=0) as stream:
            head = stream.read(min(_HEAD_BYTES, os.fstat(stream.fileno()).st_size))
    except OSError:
        return ""
    return (
        head.replace(b"\0", b"")
        .replace(b"\r\n", b"\n")
        .replace(b"\r", b"\n")
        .decode("utf-8-sig", "ignore")
    )


class FileReader:
    """Reads label files within size limits, and records their paths in `paths`."""

    def __init__(self) -> None:
        """Start with no recorded paths."""
        self.paths: set[Path] = set()

    def read_bytes(self, file: Path, max_bytes: int) -> bytes:
        """Return the content of `file`, or raise `DatasetError` if it exceeds `max_bytes`."""
        self.paths.add(file)
        try:
            if file.stat().st_size > max_bytes:
                raise DatasetError(
                    f"{file}: over the limit of {max_bytes // 2**20} MB for such a file"
                )
            return file.read_bytes()
        except OSError as error:
            raise DatasetError(f"{file}: {error.strerror}") from error

    def read_text(self, file: Path, max_bytes: int) -> str:
        """Return the content of a UTF-8 file, without its BOM."""
        try:
            return self.read_bytes(file, max_bytes).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise DatasetError(f"{file}:{line}: not UTF-8 text. Save the file as UTF-8.") from error

    def read_lines(self, file: Path, max_bytes: int) -> list[tuple[int, str]]:
        """Return the 1-based number and the stripped text of each line that is not blank."""
        lines = enumerate(map(str.strip, self.read_text(file, max_bytes).splitlines()), 1)
        return [(line_number, line) for line_number, line in lines if line]
