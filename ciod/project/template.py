"""The files that ciod writes into a project, and the version of their interface to ciod.

The template is the repository's own pipeline. Raise `INTERFACE_VERSION`, here and in
pipeline/__init__.py, in each release that changes dvc.yaml or pipeline/.
"""

import os
import re
from pathlib import Path

from ciod.errors import CiodError
from ciod.project import paths
from ciod.runtime.filesystem import write_bytes

# Release 0.1.0, which had no interface, counts as 0.
INTERFACE_VERSION = 2
VERSION_FILE = paths.PIPELINE / "__init__.py"
# The files that users edit. `ciod upgrade` never replaces them.
USER_FILES = paths.PARAMS, paths.STUDY_PARAMS, Path(".dvc/config")
# `ciod upgrade` adds the template's lines to these.
IGNORE_FILES = (
    Path(".dvcignore"),
    *(
        parent / ".gitignore"
        for parent in (Path(".dvc"), paths.DATA, paths.REPORTS, paths.PIPELINE)
    ),
)


def read_template(*, with_studies: bool) -> dict[Path, bytes]:
    """Return the content of each file by its relative path, with `VERSION_FILE` last."""
    package = Path(__file__).parent.parent
    # A wheel carries the template inside the package, and a checkout has it beside the package.
    root = package / "template" if (package / "template").is_dir() else package.parent
    patterns = [f"{paths.PIPELINE}/**/*.{suffix}" for suffix in ("py", "json", "yaml")]
    files = {file.relative_to(root) for pattern in patterns for file in root.glob(pattern)}
    files |= {Path("dvc.yaml"), *USER_FILES, *IGNORE_FILES}
    return {
        file: (root / file).read_bytes()
        for file in sorted(files, key=lambda file: (file == VERSION_FILE, file))
        if with_studies or not file.is_relative_to(paths.STUDIES)
    }


def read_interface_version(root_directory: Path) -> int | None:
    """Return the interface version of the project in `root_directory`, or None if there is none."""
    if not (root_directory / VERSION_FILE).is_file():
        return None
    source = (root_directory / VERSION_FILE).read_bytes()
    if match := re.search(rb"^INTERFACE_VERSION = (\d+)", source, re.MULTILINE):
        return int(match[1])
    return 0 if (root_directory / paths.PIPELINE / "raves.py").exists() else None


def check_interface_version(version: int) -> None:
    """Raise a `CiodError` that names the remedy, unless this ciod implements `version`."""
    if version != INTERFACE_VERSION:
        remedy = "Run `ciod upgrade`" if version < INTERFACE_VERSION else "Install a newer ciod"
        raise CiodError(
            f"The project's pipeline has interface version {version}, and this ciod implements "
            f"version {INTERFACE_VERSION}. {remedy}."
        )


def add_studies(root_directory: Path) -> None:
    """Write those files of pipeline/studies that the project lacks."""
    for file, content in read_template(with_studies=True).items():
        if file.is_relative_to(paths.STUDIES) and not (root_directory / file).exists():
            write_bytes(root_directory / file, content)


def ignore_dataset(root_directory: Path, dataset_root: Path) -> None:
    """Add a data set inside the project to .gitignore, so that `git add --all` skips its images."""
    root_directory, dataset_root = root_directory.resolve(), dataset_root.resolve()
    if root_directory in dataset_root.parents:
        relative_path = dataset_root.relative_to(root_directory).as_posix()
        pattern = "/" + re.sub(r"[][*?\\]", r"\\\g<0>", relative_path)
        pattern += "" if dataset_root.is_file() else "/"  # a zip archive
        add_missing_lines(root_directory / ".gitignore", [os.fsencode(pattern)])


def ignore_plots(root_directory: Path) -> None:
    """Add the directory that `dvc plots` writes to .gitignore."""
    add_missing_lines(root_directory / ".gitignore", [b"/dvc_plots/"])


def add_missing_lines(path: Path, lines: list[bytes]) -> None:
    """Append to an ignore file each of `lines` that it lacks."""
    existing_lines = path.read_bytes().splitlines() if path.exists() else []
    if missing_lines := [line for line in lines if line not in existing_lines]:
        write_bytes(path, b"\n".join([*existing_lines, *missing_lines, b""]))
