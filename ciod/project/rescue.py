"""Preserve groups that were added to data/model by hand, since DVC deletes that directory."""

import logging
import shutil
from pathlib import Path

from ciod.errors import CiodError
from ciod.model.manifest import MANIFEST
from ciod.model.storage import read_model
from ciod.project import paths
from ciod.runtime.filesystem import link_or_copy, write_atomically, write_bytes
from ciod.runtime.hashing import hash_file

log = logging.getLogger(__name__)

# Holds the digest of the manifest that the `model` stage wrote. Release 0.1.0 wrote none.
MARKER = "stage-output.sha256"


def mark_stage_output(model_directory: Path) -> None:
    """Record that the pipeline can rebuild the model in `model_directory`."""
    write_bytes(model_directory / MARKER, hash_file(model_directory / MANIFEST).encode())


def rescue_edited_model(root_directory: Path) -> None:
    """Copy a project's data/model to data/rescued if it has a group that no stage learned."""
    source = root_directory / paths.MODEL
    if not (source / MANIFEST).exists():
        return
    manifest_digest = hash_file(source / MANIFEST)
    target = root_directory / paths.RESCUE_DIRECTORY / f"model-{manifest_digest[:12]}"
    is_marked = (source / MARKER).exists() and (source / MARKER).read_text() == manifest_digest
    if is_marked or target.exists() or not (reason := _describe_edit(root_directory)):
        return
    with write_atomically(target) as temporary_path:
        shutil.copytree(source, temporary_path, copy_function=link_or_copy)
    log.warning("%s %s. `dvc repro` replaces it, so it is copied to %s.", source, reason, target)


def _describe_edit(root_directory: Path) -> str | None:
    try:
        model = read_model(root_directory / paths.MODEL)
    except CiodError:
        return "cannot be read, and may have groups that no stage learned"
    stage_digests = set(map(hash_file, (root_directory / paths.STATISTICS).glob("*.safetensors")))
    names = [
        repr(group.name)
        for group in model.groups
        if model.is_export or model.statistics[group.id].digest not in stage_digests
    ]
    return f"has groups that no stage learned: {', '.join(names)}" if names else None
