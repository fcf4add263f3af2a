"""Read the data set into data/index: its samples, their paths, and the images of each group."""

import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ciod.backbones.backbone import Backbone
from ciod.datasets import (
    fingerprint_directory,
    get_class_names,
    get_dataset_root,
    is_archive,
    load_dataset,
    select_classes,
)
from ciod.engine.extractors import create_proposal_extractors
from ciod.engine.proposal_probe import probe_proposals
from ciod.engine.trainer import Trainer
from ciod.errors import CiodError, SettingsError
from ciod.model.groups import Group, find_conflict
from ciod.networks.extractor import Extractor
from ciod.project import paths
from ciod.project.index_files import write_index, write_samples
from ciod.project.workspace import Workspace
from ciod.runtime.filesystem import link_or_copy, lock_path, remove_path, write_atomically
from ciod.runtime.hashing import hash_json
from ciod.store.sources import PackSource
from ciod.structures.sample import Sample


def index_dataset(workspace: Workspace, backbone: Backbone, code_hash: str) -> None:
    """Replace data/index, from the cache if no file, group, plan input or code has changed."""
    params, dataset_path = workspace.params, workspace.dataset_path
    cache_root = workspace.root_directory / paths.INDEX_CACHE_DIRECTORY
    cache_directory = cache_root / hash_json(str(dataset_path))
    # An archive or a separate image directory is read on every run.
    is_cacheable = dataset_path.exists() and not (params.data.images or is_archive(dataset_path))
    fingerprint = is_cacheable and fingerprint_directory(get_dataset_root(dataset_path))
    probes = create_proposal_extractors(params) if params.has_automatic_proposals else {}
    probe_key = [extractor.fingerprint for extractor in probes.values()]
    plan_key = backbone.stride, params.backbone.side_range, params.has_single_size, probe_key
    sections = params.model_dump(include={"data", "learning"})
    key = hash_json([fingerprint, sections, plan_key, [*params.groups.items()], code_hash])
    cached_index = cache_directory / f"index-{key}"
    with lock_path(cache_directory):
        remove_path(paths.INDEX)
        if cached_index.exists():
            shutil.copytree(cached_index, paths.INDEX, copy_function=link_or_copy)
        elif _write_dataset_index(workspace, backbone, cache_directory / "images.json"):
            for stale_index in cache_directory.glob("index-*"):
                remove_path(stale_index)
            with write_atomically(cached_index) as temporary_path:
                shutil.copytree(paths.INDEX, temporary_path, copy_function=link_or_copy)


def _write_dataset_index(workspace: Workspace, backbone: Backbone, cache_file: Path) -> bool:
    """Return whether the result is cacheable: every file read is below the data set's root."""
    params, dataset_path = workspace.params, workspace.dataset_path
    dataset = load_dataset(
        dataset_path,
        images=params.data.locate_images(workspace.root_directory),
        cache_file=cache_file,
        label_frame=params.data.label_frame,
    )
    train, validation = params.data.split_dataset(dataset)
    write_samples("train", train)
    write_samples("validation", validation)
    relative_paths = {
        sample.digest: os.path.relpath(sample.path, dataset_path) for sample in train + validation
    }
    write_index("classes", [get_class_names(train), get_class_names(validation)])
    write_index("paths", dict(sorted(relative_paths.items())))
    write_index("validation-images", hash_json(sorted(sample.digest for sample in validation)))
    groups = _write_groups(workspace, backbone, train, cache_file.parent)
    write_index("steps", [group.model_dump() for group in groups])
    return dataset.self_contained


def _write_groups(
    workspace: Workspace, backbone: Backbone, train: list[Sample], cache_directory: Path
) -> list[Group]:
    params, create_sources = workspace.params, partial(_store_arrays, workspace, cache_directory)
    samples_by_label: dict[str | None, list[Sample]] = defaultdict(list)  # None: background
    for sample in train:
        for label in set(sample.labels) or [None]:
            samples_by_label[label].append(sample)
    trainer, groups = Trainer(params.settings), list[Group]()
    for name, requested_classes in params.groups.items():
        # Only a name that is spelled differently from the labels requires a scan of all samples.
        available_samples = train
        if samples_by_label.keys() >= set(requested_classes):
            labels = [*requested_classes, None]
            available_samples = list(set().union(*(samples_by_label[label] for label in labels)))
        try:
            classes = select_classes(available_samples, requested_classes)
            group, samples = trainer.plan_group(name, available_samples, classes, backbone)
            if conflict := find_conflict(groups, group):
                raise CiodError(conflict[1])
        except CiodError as error:
            raise SettingsError(f"{paths.PARAMS}: groups.{name}: {error}") from error
        write_samples(f"groups/{name}", samples)
        groups.append(probe_proposals(params, group, samples, create_sources))
    return groups


def _store_arrays(
    workspace: Workspace,
    directory: Path,
    extractors: Mapping[str, Extractor],
    samples: Sequence[Sample],
) -> dict[str, PackSource]:
    """Compute what the store lacks. The stage `proposals` shares these packs with teammates."""
    for name, extractor in extractors.items():
        workspace.store_arrays(extractor, samples, directory / name)
    return {name: PackSource(directory / name) for name in extractors}
