"""Keep the latest usable version of a model loaded."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ciod.detector import Detector
from ciod.errors import CiodError, DatasetError
from ciod.media.images import decode_image
from ciod.model.manifest import MANIFEST
from ciod.model.storage import TOMBSTONE_PATTERN
from ciod.runtime.hashing import hash_file, hash_json
from ciod.server.config import ServerConfig
from ciod.structures.detections import Detections

log = logging.getLogger(__name__)

MAX_IMAGE_PIXELS = 100_000_000  # every worker may hold a decoded image of this size
WARM_UP_SIZE = 640, 480


@dataclass(frozen=True)
class ServedModel:
    """One version of the model. A request uses the same one from start to end.

    Attributes:
        detector: It is never changed.
        version: A hash of the model, and of the settings and options that the server applies.
        classes: The labels that a detection can have.
        options: The default keyword arguments of `Detector.detect`.
    """

    detector: Detector
    version: str
    classes: Sequence[str]
    options: Mapping[str, Any]

    def detect_encoded(
        self, content: bytes, name: str, **options: Any
    ) -> tuple[Detections, tuple[int, int]]:
        """Return the detections and upright size of an image file's content, `name` in errors."""
        if not content:
            raise DatasetError(f"{name} is empty. It must be the content of an image file.")
        image = decode_image(content, name, MAX_IMAGE_PIXELS)
        return self.detector.detect(image, **{**self.options, **options}), image.size


class ModelWatcher:
    """Replaces `current` when the model's files change, once the new version has detected."""

    def __init__(self, path: Path, config: ServerConfig) -> None:
        """Load the model. Raise `CiodError` if it cannot detect with the options of `config`."""
        self._path, self._config = path, config
        self._file_states = self._read_file_states()
        self.current = self._load_model(allow_empty=False)

    async def watch_files(self) -> None:
        """Call `reload_if_changed` periodically, until the task is cancelled."""
        while True:
            await asyncio.sleep(self._config.reload_interval)
            await asyncio.to_thread(self.reload_if_changed)

    def reload_if_changed(self) -> None:
        """Load a changed model. If that fails, keep `current` until the files change again."""
        if (file_states := self._read_file_states()) == self._file_states:
            return
        self._file_states = file_states
        try:
            if self._compute_version() != self.current.version:
                self.current = self._load_model(allow_empty=True)
                log.info("Loaded version %s of %s.", self.current.version, self._path)
        except Exception as error:  # no content of the files may stop the watcher
            log.warning(
                "Still serving version %s, as the changed model is unusable: %s",
                self.current.version,
                error,
                exc_info=not isinstance(error, CiodError | OSError),
            )

    def _load_model(self, *, allow_empty: bool) -> ServedModel:
        # Before the load, so that a concurrent change causes another one.
        version = self._compute_version()
        detector = Detector.load(self._path, device=self._config.device)
        detector.configure(self._config.settings)
        options = self._config.detect_options
        classes: Sequence[str] = ()
        # After the last group is forgotten, the previous version must not stay in service.
        if detector.classes or not allow_empty:
            detections = detector.detect(Image.new("RGB", WARM_UP_SIZE), **options)
            classes = list(filter(None, detections.classes))  # a forgotten class's id has no name
        return ServedModel(detector, version, classes, options)

    def _compute_version(self) -> str:
        file = self._path / MANIFEST if self._path.is_dir() else self._path
        digest = hash_file(file) if file.is_file() else None  # else `Detector.load` names the cause
        # On a full disk, `forget` cannot rewrite the manifest.
        tombstones = sorted(path.name for path in self._path.glob(TOMBSTONE_PATTERN))
        overrides = [
            repr(sorted(values.items()))
            for values in (self._config.settings, self._config.detect_options)
        ]
        return f"ciod-{hash_json([digest, tombstones, overrides])[:12]}"

    def _read_file_states(self) -> dict[Path, tuple[int, int, int]]:
        states = {}
        for path in (self._path, *self._path.glob("*")):
            with suppress(OSError):  # a writer may remove it meanwhile
                status = path.stat()
                states[path] = status.st_ino, status.st_size, status.st_ctime_ns
        return states
