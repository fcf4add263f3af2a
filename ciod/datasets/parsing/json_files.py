"""Parse JSON label files, with errors that name the file and the location in it."""

import json
import reprlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ciod.datasets.annotations import ErrorCollector
from ciod.datasets.files.reader import MAX_COLLECTION_BYTES, FileReader
from ciod.errors import DatasetError

type JsonObject = dict[str, Any]


def parse_json(
    file: Path, reader: FileReader, object_hook: Callable[[JsonObject], Any] | None = None
) -> Any:
    """Return the document in `file`."""
    try:
        return json.loads(reader.read_text(file, MAX_COLLECTION_BYTES), object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise DatasetError(f"{file}:{error.lineno}: not valid JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise DatasetError(f"{file}: the JSON is nested too deeply or has a huge number") from error


def get_object(value: object, description: str) -> JsonObject:
    """Return `value` if it is a JSON object, and an empty object for null or an empty value."""
    if value and not isinstance(value, dict):
        raise DatasetError(f"{description} is {reprlib.repr(value)}, and should be an object")
    return value or {}  # type: ignore[return-value]


def iterate_objects(
    items: object, key: str, parent: object, errors: ErrorCollector
) -> Iterator[tuple[str, JsonObject]]:
    """Yield the location and the value of each object in the list `items`, which may be null.

    Args:
        items: The value of `key`.
        key: The name of the list, for locations.
        parent: The location of the object that has `key`.
        errors: Receives a message for each item that is not an object.
    """
    if not isinstance(items, list | None):
        errors.append(f"{parent}: '{key}' is not a list")
        return
    for position, item in enumerate(items or []):
        if isinstance(item, dict):
            yield f"{parent}: {key}[{position}]", item
        else:
            errors.append(f"{parent}: {key}[{position}] is not an object")


def encode_json(document: object) -> bytes:
    """Serialize a document as ASCII, which every tool decodes alike."""
    return (json.dumps(document) + "\n").encode()
