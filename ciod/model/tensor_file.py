"""Named arrays in the safetensors format, verified against their SHA-256 on each read."""

import errno
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from ciod.errors import CorruptModelError
from ciod.model.compression import INDEX_NAME, compress_arrays, decompress_arrays
from ciod.runtime.filesystem import link_or_copy, write_atomically, write_bytes
from ciod.runtime.hashing import hash_file
from ciod.structures.arrays import Arrays


def load_arrays(path: Path, prefixes: tuple[str, ...] = ("",)) -> dict[str, np.ndarray]:
    """Read the arrays whose names start with one of `prefixes`, from a file of no known digest."""
    with safetensors.safe_open(path, "numpy") as file:
        stored_names = file.keys()
        names = [name for name in stored_names if name.startswith((*prefixes, INDEX_NAME))]
        return decompress_arrays({name: file.get_tensor(name) for name in names})


@dataclass(frozen=True)
class TensorFile:
    """A safetensors file, in memory or on disk.

    Attributes:
        digest: The expected SHA-256 of the content, in hex.
        size: The expected size in bytes.
        content: The bytes, or the absolute path from which they are read on demand.
    """

    digest: str
    size: int
    content: bytes | Path

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Serialize `arrays` in memory. Equal arrays give equal bytes."""
        # safetensors writes an array's buffer and ignores its strides.
        contiguous_arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        content = safetensors.numpy.save(compress_arrays(contiguous_arrays))
        return cls(hashlib.sha256(content).hexdigest(), len(content), content)

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Refer to an existing file, whose current content defines the digest."""
        return cls(hash_file(path), path.stat().st_size, path.absolute())

    def read_bytes(self) -> bytes:
        """Return the content.

        Raises:
            CorruptModelError: The file is missing or unreadable, or does not match `digest`.
        """
        if isinstance(self.content, bytes):
            return self.content
        try:
            content = self.content.read_bytes()
        except FileNotFoundError:
            raise CorruptModelError(
                f"{self.content} is missing: the model is damaged, or was moved or changed after "
                "it was opened."
            ) from None
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            raise CorruptModelError(f"{self.content} is damaged: {error.strerror}.") from error
        self.verify_checksum(content, self.content)
        return content

    def read_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by name."""
        return decompress_arrays(safetensors.numpy.load(self.read_bytes()))

    def verify_checksum(self, content: bytes, path: Path) -> None:
        """Raise `CorruptModelError` unless `content`, read from `path`, matches `digest`."""
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise CorruptModelError(f"{path} is damaged: its content does not match its checksum.")

    def is_intact(self) -> bool:
        """Return whether the content exists and matches `digest`."""
        try:
            self.read_bytes()
        except CorruptModelError:
            return False
        return True

    def write(self, path: Path) -> None:
        """Write a verified copy to `path`, atomically."""
        write_bytes(path, self.read_bytes())

    def link(self, path: Path) -> None:
        """Like `write`, but hard-link a file that is on disk. Damage then affects both names."""
        if isinstance(self.content, bytes):
            self.write(path)
        else:
            with write_atomically(path) as temporary_path:
                link_or_copy(self.content, temporary_path)
