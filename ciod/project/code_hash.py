"""Hashes of the code on which each stage depends.

ciod can be installed anywhere, so dvc.yaml cannot name its files. `index` writes these hashes
instead. A test compares each scope with the import graph of its stages. `features` and `proposals`
have none: their extractors' fingerprints include a code version.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ciod.runtime.hashing import hash_json

PACKAGE_DIRECTORY = Path(__file__).parent.parent
SOURCE_SUFFIXES = ".py", ".html", ".css"


@dataclass(frozen=True)
class CodeScope:
    """Packages and modules, named relative to `ciod`. A package includes every file below it."""

    included: tuple[str, ...]
    excluded: tuple[str, ...] = ()

    def list_files(self, package_directory: Path = PACKAGE_DIRECTORY) -> list[Path]:
        """Return the source files, sorted. Raise `ModuleNotFoundError` if a name matches none."""
        included, excluded = (
            {file for name in names for file in _find_source_files(package_directory, name)}
            for names in (self.included, self.excluded)
        )
        return sorted(included - excluded)

    def compute_hash(self, package_directory: Path = PACKAGE_DIRECTORY) -> str:
        """Hash the files' relative paths and contents."""
        return hash_json(
            {
                file.relative_to(package_directory).as_posix(): hash_source_file(file)
                for file in self.list_files(package_directory)
            }
        )


_COMMON = (
    *("errors", "network_registry", "settings", "runtime", "stats", "ops", "structures", "media"),
    *("networks", "datasets", "backbones", "proposals", "store", "model", "methods", "engine"),
    *("project.params", "project.paths", "project.timings", "project.workspace"),
    "project.index_files",
)
# The readers affect a stage only through data/index, on which it depends.
_READERS = "datasets.formats"
# No stage that learns or generates candidates imports these.
_DETECTION_LOOPS = (
    *("engine.predictor", "engine.evaluator", "engine.file_inference", "engine.video_inference"),
    *("media.video", "engine.postprocessing"),
    *("engine.calibration", "engine.prelabelling", "engine.preloading", "engine.refitting"),
)

LEARNING_CODE = CodeScope(
    included=(*_COMMON, "project.stages.raves"),
    excluded=(
        *(_READERS, "methods.ridge.inference", "methods.ppca.classifier"),
        *("engine.candidates", "engine.updating", *_DETECTION_LOOPS),
    ),
)
DETECTING_CODE = CodeScope(
    included=(
        *(*_COMMON, "project.rescue"),
        *("project.stages.heads", "project.stages.candidates", "project.stages.model"),
    ),
    excluded=(_READERS, *_DETECTION_LOOPS),
)
REPORTING_CODE = CodeScope(
    included=(
        *(*_COMMON, "evaluation", "open_world", "reporting"),
        *("project.stages.evaluate", "project.stages.pictures"),
    ),
    excluded=(_READERS,),
)
EXPORTING_CODE = CodeScope((*_COMMON, "export", "project.stages.export"), excluded=(_READERS,))
# For the studies, and for the cache of `index`.
ALL_CODE = CodeScope(
    (*_COMMON, "evaluation", "open_world", "reporting", "export", "project", "studies")
)


def hash_source_file(path: Path) -> str:
    """Return a file's SHA-256 with LF line ends, since git can check it out with CRLF."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _find_source_files(package_directory: Path, name: str) -> list[Path]:
    path = package_directory.joinpath(*name.split("."))
    files = [file for file in path.rglob("*") if file.suffix in SOURCE_SUFFIXES]
    if path.with_suffix(".py").is_file():
        files.append(path.with_suffix(".py"))
    if not files:
        raise ModuleNotFoundError(
            f"The code hash names ciod.{name}, which is not in {path.parent}."
        )
    return files
