"""The exceptions whose messages are written for users."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MAX_LISTED_NAMES = 20


class CiodError(Exception):
    """Invalid input or a refused action. The message names the file or option, and the cause."""


class DatasetError(CiodError):
    """A data set, a label file or an image is invalid or unreadable."""


class SettingsError(CiodError):
    """A setting is unknown, is out of range, or cannot change."""


class ModelError(CiodError):
    """A model cannot be opened, or cannot be changed as requested."""


class CorruptModelError(ModelError):
    """A file of a model is missing, or does not match its checksum."""


def suggest_name(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that offers the closest of `known_names`, or else lists them."""
    names = sorted(known_names)
    names_by_lowercase = {name.casefold(): name for name in names}
    if matches := get_close_matches(unknown_name.casefold(), names_by_lowercase, n=1):
        return f"Did you mean {names_by_lowercase[matches[0]]!r}?"
    ellipsis = ", ..." if len(names) > MAX_LISTED_NAMES else ""
    return f"Choose from: {', '.join(names[:MAX_LISTED_NAMES]) or 'nothing'}{ellipsis}."


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an instruction to install it.

    Args:
        extra: The extra in pyproject.toml that installs the dependency.
        feature: The setting or variable that requires it.

    Raises:
        CiodError: The block raised `ModuleNotFoundError`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise CiodError(
            f"{feature}: {error.name} is not installed. Install ciod with its `{extra}` extra: "
            f"pip install '.[{extra}]' in ciod's source directory."
        ) from error
