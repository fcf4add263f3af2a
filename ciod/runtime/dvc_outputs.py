"""Refuse writes to the outputs of DVC stages, which `dvc repro` deletes before it runs them.

The pipeline files are parsed here because `dvc.repo.Repo` takes a second to open, writes to the
disk, and fails without git or with an invalid params.yaml.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy from ruamel.yaml import YAML, YAMLError

from ciod.errors import CiodError

# Below a repository's root, as its stages can write elsewhere through `wdir`.
NESTED_PIPELINE_PATTERNS = "*/dvc.yaml", "*/*/dvc.yaml"


def reject_stage_outputs(*paths: Path) -> None:
    """Check that writing to `paths` changes no output of a DVC stage.

    The stage that DVC is running may write its own outputs.

    Raises:
        CiodError: A path is such an output, or is inside one.
    """
    # An output, or a directory above it, may be a symbolic link.
    aliases = {
        alias: path
        for path in paths
        for alias in (path.absolute(), _resolve_parent(path), path.resolve())
    }
    directories = {directory for alias in aliases for directory in alias.parents}
    running_stage = os.environ.get("DVC_STAGE", "").partition("@")[0].rpartition(":")[2]
    for pipeline_file in _find_pipeline_files(directories):
        for stage_name, output in _read_outputs(pipeline_file):
            if stage_name == running_stage:
                continue
            for alias, path in aliases.items():
                if ".." not in alias.parts and alias.is_relative_to(output):
                    raise CiodError(_describe_refusal(path, stage_name, pipeline_file))


def _describe_refusal(path: Path, stage_name: str, pipeline_file: Path) -> str:
    remedy = "Choose a path outside the stage's outputs."
    if path.exists():
        copy_path = os.path.relpath(pipeline_file.parent / f"my-{path.resolve().name}")
        command = shlex.join(["cp", "-RL", str(path), copy_path])
        remedy = f"Copy it outside the stage's outputs, and use the copy: {command}"
    return (
        f"{path} is an output of the DVC stage {stage_name!r} in {pipeline_file}, so `dvc repro` "
        f"would discard the change. {remedy}"
    )


def _resolve_parent(path: Path) -> Path:
    return path.absolute().parent.resolve() / path.name


def _find_pipeline_files(directories: set[Path]) -> list[Path]:
    pipeline_files = {directory / "dvc.yaml" for directory in directories}
    for directory in directories:
        if (directory / ".dvc").is_dir():
            pipeline_files.update(*map(directory.glob, NESTED_PIPELINE_PATTERNS))
    return sorted({path.resolve() for path in pipeline_files if path.is_file()})


def _read_outputs(pipeline_file: Path) -> Iterator[tuple[str, Path]]:
    """Yield the stage name and absolute path of each output that is not `persist`."""
    locked_stages = _read_stages(pipeline_file.with_suffix(".lock"))
    for stage_name, definition in _read_stages(pipeline_file).items():
        # DVC runs no stage that does not follow its schema.
        with suppress(AttributeError, LookupError, TypeError):
            stage = definition.get("do", definition)
            options_by_path: dict[str, Any] = {}
            for field in ("outs", "metrics", "plots"):
                for entry in stage.get(field, ()):
                    options_by_path |= entry if isinstance(entry, dict) else {entry: {}}
            # Only dvc.lock has the values of the `${...}` in a path.
            if any("${" in path for path in options_by_path):
                options_by_path = {
                    entry["path"]: {}
                    for locked_name, locked_stage in locked_stages.items()
                    if locked_name.partition("@")[0] == stage_name
                    for entry in locked_stage.get("outs", ())
                } | options_by_path
            directory = pipeline_file.parent / stage.get("wdir", ".")
            for path, options in options_by_path.items():
                if not (isinstance(options, dict) and options.get("persist")):
                    yield stage_name, _resolve_parent(directory / path)


def _read_stages(path: Path) -> dict[str, Any]:
    try:
        return dict(YAML(typ="safe").load(path)["stages"])
    except OSError, YAMLError, LookupError, TypeError, ValueError:
        return {}
