"""Check the arguments of the public API, so that a wrong type is reported by parameter name."""

import os
from pathlib import Path
from typing import Any

from ciod.errors import CiodError
from ciod.runtime.dvc_outputs import reject_stage_outputs

type PathLike = str | os.PathLike[str]


def check_type(parameter: str, value: object, expected_type: Any, description: str) -> None:
    """Raise `CiodError` unless `value` is an instance of `expected_type`.

    Args:
        parameter: The parameter's name.
        value: The argument.
        expected_type: A class, or a union of classes.
        description: The expected type for the message, such as "a path".
    """
    if not isinstance(value, expected_type):
        raise CiodError(f"{parameter} must be {description}, not {type(value).__name__}.")


def parse_path(parameter: str, value: PathLike) -> Path:
    """Return `value` as a path, with `~` expanded."""
    check_type(parameter, value, str | os.PathLike, "a path")
    return Path(os.fsdecode(value)).expanduser()


def parse_output_path(parameter: str, value: PathLike) -> Path:
    """Return `value` as a path that will be written, which no DVC stage may own."""
    path = parse_path(parameter, value)
    reject_stage_outputs(path)
    return path
