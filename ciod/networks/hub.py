"""Download a network's files from the Hugging Face hub, at a pinned revision."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

lazy from huggingface_hub import hf_hub_download, try_to_load_from_cache

log = logging.getLogger(__name__)

# An edit to one of these repositories must not change a user's features or proposals.
PINNED_REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "IDEA-Research/grounding-dino-tiny": "a2bb814dd30d776dcf7e30523b00659f4f141c71",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50_clip.openai": "ec3d92cf63a5f9d591f0d611b736895966c73076",
    "timm/vit_base_patch16_clip_224.openai": "977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
}


def download_files(
    source: str, file_names: Sequence[str], hash_file: Callable[[Path], str]
) -> Path:
    """Return the directory in the hub's cache that holds `file_names`.

    The network is used only for a file that is missing or corrupt.

    Args:
        source: `owner/name`, or `owner/name@revision`.
        file_names: Files at the root of the repository.
        hash_file: Returns a file's SHA-256.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    repository, _, requested_revision = source.partition("@")
    revision = requested_revision or PINNED_REVISIONS.get(repository)
    paths = [try_to_load_from_cache(repository, name, revision=revision) for name in file_names]
    if not all(isinstance(path, str) for path in paths):
        log.info("Downloading %s", source)
        paths = [hf_hub_download(repository, name, revision=revision) for name in file_names]
    directory = Path(str(paths[0])).parent
    for name in file_names:
        if _is_corrupt(directory / name, hash_file):
            log.warning("%s is corrupt, and will be downloaded again", directory / name)
            hf_hub_download(repository, name, revision=directory.name, force_download=True)
    return directory


def _is_corrupt(path: Path, hash_file: Callable[[Path], str]) -> bool:
    """The cache links each file to a blob that is named by its SHA-256 or by its git object id."""
    blob_name = path.readlink().name if path.is_symlink() else ""
    if re.fullmatch("[0-9a-f]{64}", blob_name):
        return hash_file(path) != blob_name
    if re.fullmatch("[0-9a-f]{40}", blob_name):
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != blob_name
    return False
