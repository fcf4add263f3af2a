"""The JSON files in data/index, which the `index` stage writes and the other stages read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ciod.model.groups import Group
from ciod.project import paths
from ciod.runtime.filesystem import read_json, write_json
from ciod.structures.sample import Sample


def write_index(name: str, value: Any) -> None:
    """Write a JSON value to data/index/`name`.json."""
    write_json(paths.INDEX / f"{name}.json", value)


def read_index(name: str) -> Any:
    """Return the JSON value in data/index/`name`.json."""
    return read_json(paths.INDEX / f"{name}.json")


def write_samples(name: str, samples: Sequence[Sample]) -> None:
    """Write samples without their paths, so that renaming an image changes no dependency."""
    records = [sample.to_dict() for sample in sorted(samples, key=lambda sample: sample.digest)]
    write_index(name, records)


def read_samples(name: str, dataset_path: Path) -> list[Sample]:
    """Read the samples of `write_samples`, whose images are located from `dataset_path`."""
    relative_paths = read_index("paths")
    return [
        Sample.from_dict(
            record, Path(os.path.normpath(dataset_path / relative_paths[record["digest"]]))
        )
        for record in read_index(name)
    ]


def read_groups() -> list[Group]:
    """Return the groups of params.yaml, in learning order."""
    return list(map(Group.model_validate, read_index("steps")))
