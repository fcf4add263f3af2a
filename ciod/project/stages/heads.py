"""`heads`: solve the heads after each group, from the groups' statistics alone."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from ciod.engine.trainer import Trainer
from ciod.model.groups import Group
from ciod.model.tensor_file import TensorFile, load_arrays
from ciod.project import paths
from ciod.project.index_files import read_groups, read_index
from ciod.project.workspace import Workspace
from ciod.runtime.filesystem import lock_path, remove_path, write_bytes
from ciod.runtime.hashing import hash_file, hash_json


def fit_heads(workspace: Workspace) -> None:
    """Write one file of heads for each step, and solve only from the first step that changed."""
    groups, cache_directory = read_groups(), workspace.root_directory / paths.HEADS_CACHE_DIRECTORY
    step_keys = list(_compute_step_keys(workspace, groups))
    with lock_path(cache_directory):
        cached_files = {path.stem: path for path in cache_directory.glob("*") if _is_intact(path)}
        files = [cached_files[key] for key in takewhile(cached_files.__contains__, step_keys)]
        heads_by_step = Trainer(workspace.params.settings).fit_step_heads(
            groups, lambda group: load_arrays(paths.get_statistics_path(group.name)), len(files)
        )
        for key, heads in zip(step_keys[len(files) :], heads_by_step, strict=False):
            tensor_file = TensorFile.from_arrays(heads)
            files.append(cache_directory / f"{key}.{tensor_file.digest}")
            tensor_file.write(files[-1])
        for step, path in enumerate(files, 1):
            write_bytes(paths.get_heads_path(step), path.read_bytes())
        for path in set(cache_directory.iterdir()).difference(files):
            remove_path(path)


def _compute_step_keys(workspace: Workspace, groups: Sequence[Group]) -> Iterator[str]:
    """Yield for each step a hash of all that its heads depend on."""
    side_range = workspace.params.backbone.side_range
    key = hash_json([read_index("detecting-code"), read_index("solving"), side_range])
    for group in groups:
        statistics_digest = hash_file(paths.get_statistics_path(group.name))
        key = hash_json([key, group.model_dump(), statistics_digest])
        yield key


def _is_intact(path: Path) -> bool:
    return path.suffix == f".{hash_file(path)}"
