"""`ciod upgrade`: replace a project's pipeline with that of the installed ciod."""

import logging
import subprocess
from itertools import count
from pathlib import Path

from ciod.datasets import get_dataset_root
from ciod.errors import CiodError
from ciod.project import paths, template
from ciod.project.code_hash import hash_source_file
from ciod.project.params import read_params, read_yaml, write_yaml
from ciod.project.rescue import rescue_edited_model
from ciod.runtime.filesystem import read_json, write_bytes

log = logging.getLogger(__name__)

# For each earlier interface version, the `hash_source_file` of each file that ciod owned.
RELEASED_TEMPLATES = Path(__file__).with_name("released_templates.json")


def upgrade_project(root_directory: Path) -> bool:
    """Replace dvc.yaml and ciod's files in pipeline/, with a backup of each one that was edited.

    Parameters and stage outputs do not change. An interrupted upgrade can be repeated, since the
    file with the version is written last.

    Returns:
        False if the project was up to date.

    Raises:
        CiodError: If `root_directory` is not a project, or is one of a newer ciod.
    """
    version = template.read_interface_version(root_directory)
    if version is None:
        raise CiodError(f"{root_directory} is not a ciod project. `ciod init` creates one.")
    if version >= template.INTERFACE_VERSION:
        template.check_interface_version(version)
        return False
    if data_path := read_params(root_directory / paths.PARAMS).data.path:
        dataset_path = root_directory / Path(data_path).expanduser()
        if dataset_path.exists():
            template.ignore_dataset(root_directory, get_dataset_root(dataset_path))
    rescue_edited_model(root_directory)
    _unlock_report(root_directory / paths.LOCK)
    _untrack_cached_reports(root_directory)
    template.ignore_plots(root_directory)

    new_files = template.read_template(with_studies=(root_directory / paths.STUDIES).is_dir())
    hashes = read_json(RELEASED_TEMPLATES)[str(version)]
    released_hashes = {Path(name): hashes[name] for name in hashes}
    for file in sorted(released_hashes.keys() - new_files.keys()):
        _back_up_if_edited(root_directory / file, released_hashes[file])
        (root_directory / file).unlink(missing_ok=True)
    for file, content in new_files.items():
        path = root_directory / file
        if file in template.IGNORE_FILES:
            template.add_missing_lines(path, content.splitlines())
        elif not (path.exists() and (file in template.USER_FILES or path.read_bytes() == content)):
            _back_up_if_edited(path, released_hashes.get(file))
            write_bytes(path, content)
    for path in sorted((root_directory / paths.PIPELINE).rglob("*.py")):
        if path.relative_to(root_directory) not in new_files:
            log.warning("%s is not ciod's, and is unchanged. Check its imports.", path)
    return True


def _unlock_report(lock_path: Path) -> None:
    """Keep `dvc push` from uploading the report of release 0.1.0, which embeds image crops."""
    lock = read_yaml(lock_path) if lock_path.exists() else None
    if lock and lock.get("stages", {}).pop("evaluate", None):
        write_yaml(lock_path, lock)


def _untrack_cached_reports(root_directory: Path) -> None:
    """Remove outputs from git's index, since DVC refuses to cache a file that git tracks."""
    command = ["git", "rm", "-r", "--cached", "--force", "--ignore-unmatch", "--"]
    # It fails without a repository, where nothing is tracked.
    subprocess.run([*command, paths.SUMMARY, paths.PLOTS], cwd=root_directory, capture_output=True)


def _back_up_if_edited(path: Path, released_hash: str | None) -> None:
    if not path.exists() or hash_source_file(path) == released_hash:
        return
    # DVC would run a copy that is named dvc.yaml, so the name changes and not the directory.
    backups = (path.with_name(f"{path.name}.bak{index or ''}") for index in count())
    backup = next(backup for backup in backups if not backup.exists())
    write_bytes(backup, path.read_bytes())
    log.warning("%s was edited. Your version is now %s.", path, backup)
