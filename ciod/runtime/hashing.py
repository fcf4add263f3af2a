"""SHA-256 digests of files and JSON values."""

import hashlib
import json
from pathlib import Path
from typing import Any

JSON_HASH_LENGTH = 24
JSON_HASH_GLOB = "[0-9a-f]" * JSON_HASH_LENGTH


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's bytes, as 64 hexadecimal digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    """Return the truncated SHA-256 of a JSON value. The order of keys does not change it."""
    encoded = json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:JSON_HASH_LENGTH]
