"""The duration of each stage's last run on this machine. DVC does not track it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from ciod.project import paths
from ciod.runtime.filesystem import read_json, write_json


@dataclass
class StageTimer:
    """The start time of a running stage, and its counts of computed and reused images."""

    start_time: float = field(default_factory=time.time)
    computed_count: int = 0
    reused_count: int = 0

    @property
    def elapsed_seconds(self) -> float:
        """The time since the stage started."""
        return time.time() - self.start_time

    def count_images(self, computed_count: int, total_count: int) -> None:
        """Record that `computed_count` of `total_count` images were not in the store."""
        self.computed_count += computed_count
        self.reused_count += total_count - computed_count

    def save(self, stage_name: str) -> None:
        """Write the record that `read_timing` returns."""
        record = {
            "started": self.start_time,
            "seconds": self.elapsed_seconds,
            "computed": self.computed_count,
            "reused": self.reused_count,
        }
        write_json(_get_path(stage_name), record)


def read_timing(stage_name: str) -> dict:
    """Return a stage's record, which is empty if the stage never ran on this machine."""
    return read_json(path) if (path := _get_path(stage_name)).exists() else {}


def _get_path(stage_name: str) -> Path:
    return paths.TIMINGS_DIRECTORY / f"{quote(stage_name)}.json"
