"""Parse the scalar values of label files. `description` names the value in error messages."""

import math
import re
import reprlib
from typing import Any

from ciod.datasets.classes import normalize_class_name
from ciod.errors import DatasetError


def parse_number(value: Any, description: str) -> float:
    """Parse a finite number, which tools also write as text."""
    try:
        if math.isfinite(result := float(value)):
            return result
    except TypeError, ValueError, OverflowError:
        pass
    if value in (None, ""):
        raise DatasetError(f"{description} is missing")
    hint = " (write decimals with a point)" if isinstance(value, str) and "," in value else ""
    raise DatasetError(f"{description} is {reprlib.repr(value)}, which is not a number{hint}")


def parse_numbers(values: object, description: str, count: int | None = None) -> list[float]:
    """Parse a list of numbers, which must have the length `count` if that is given."""
    if not isinstance(values, list) or count not in (None, len(values)):
        expected = f"a list of {count} numbers" if count else "a list of numbers"
        raise DatasetError(f"{description} is {reprlib.repr(values)}, and should be {expected}")
    return [parse_number(value, f"a value of {description}") for value in values]


def parse_score(value: object) -> float | None:
    """Parse an optional confidence score."""
    return None if value in (None, "", "None") else parse_number(value, "the score")


def parse_flag(value: object, description: str) -> bool:
    """Parse an optional boolean. A negative number means unknown, and gives False."""
    word = str(value).strip().lower()
    if word in ("none", "", "false", "no", "unspecified"):
        return False
    return word in ("true", "yes") or parse_number(value, description) > 0


def parse_size(width: object, height: object) -> tuple[float, float] | None:
    """Parse a stated image size. Return None for 0, -1 or no value, which mean unknown."""
    size = parse_number(width or 0, "width"), parse_number(height or 0, "height")
    return size if min(size) > 0 else None


def parse_text(value: object, description: str) -> str:
    """Parse a name or an id. Tools write the same id as 1, 1.0 and "1"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float) or not (text := str(value).strip()):
        raise DatasetError(f"{description} is missing")
    return text


def parse_class_name(value: object, description: str) -> str:
    """Parse and normalize a class name."""
    name = normalize_class_name(parse_text(value, description))
    if not name.isprintable() and re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise DatasetError(f"{description} is {name!r}, which has a control character")
    return name
