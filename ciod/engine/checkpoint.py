"""A group's exact statistics on disk. The next run computes only the images that they lack."""

from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from safetensors.numpy import load_file, save_file

from ciod.runtime.filesystem import lock_path, remove_path
from ciod.runtime.hashing import hash_file
from ciod.structures.arrays import Arrays


class Part(IntEnum):
    """A checkpoint's files. Saving one removes those after it, whose images it includes."""

    FINISHED = 0  # all images of the last run that finished
    INTERRUPTED = 1  # what the interrupted runs since then have added
    RUNNING = 2  # what the latest run has added


@dataclass(frozen=True)
class Checkpoint:
    """At most one file for each `Part`, named by key, part and checksum.

    Attributes:
        directory: Absolute, and used by one group.
        key: A digest of everything on which an image's rows depend, but the image and its labels.
            Saving removes the files of other keys.
        interval_seconds: The minimum time between two saves of a run's progress.
    """

    directory: Path
    key: str
    interval_seconds: float = 45

    def read(self, part: Part) -> Arrays | None:
        """Return a part's arrays, or None if it is missing or damaged."""
        for path in self._list_files(part):
            with suppress(FileNotFoundError):  # a concurrent experiment may have replaced it
                if path.stem.endswith(hash_file(path)):
                    return load_file(path)
        return None

    def save(self, part: Part, arrays: Arrays) -> None:
        """Replace a part atomically."""
        with lock_path(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
            temporary_path = self.directory / "partial"
            save_file(dict(arrays), temporary_path)
            name = f"{self._get_prefix(part)}{hash_file(temporary_path)}.safetensors"
            kept_paths = {
                path for other in Part if other < part for path in self._list_files(other)
            }
            kept_paths.add(temporary_path.replace(self.directory / name))
            for path in set(self.directory.iterdir()) - kept_paths:
                remove_path(path)

    def save_progress(self, arrays: Arrays) -> None:
        """Implement `ProgressWriter.save_progress`."""
        self.save(Part.RUNNING, arrays)

    def _get_prefix(self, part: Part) -> str:
        return f"{self.key}-{part.name.lower()}-"

    def _list_files(self, part: Part) -> list[Path]:
        return list(self.directory.glob(f"{self._get_prefix(part)}*"))
