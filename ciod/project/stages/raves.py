"""`raves@GROUP`: accumulate one group's statistics, the running averages of the dissertation."""

from ciod.engine.checkpoint import Checkpoint
from ciod.engine.resuming import KnownImages
from ciod.engine.trainer import Trainer
from ciod.project import paths
from ciod.project.index_files import read_groups, read_index
from ciod.project.workspace import Workspace, create_output_sources
from ciod.runtime.filesystem import remove_path
from ciod.runtime.hashing import hash_json
from ciod.store.sources import PackSource
from ciod.structures.plan import NON_ROW_FIELDS


def learn_group(workspace: Workspace, group_name: str) -> None:
    """Write the statistics of a group's own images and classes, starting from its checkpoint."""
    groups = {group.name: group for group in read_groups()}
    checkpoint_root = workspace.root_directory / paths.CHECKPOINT_DIRECTORY
    for path in checkpoint_root.glob("*/"):
        if path.name not in groups:
            remove_path(path)

    group, fingerprints = groups[group_name], read_index(f"plans/{group_name}")["arrays"]
    plan = group.plan.model_dump(exclude=NON_ROW_FIELDS)
    key = [group.stored_classes, plan, fingerprints, read_index("learning")]
    # A correction can move an image to another group. The store still has its views.
    steps = read_index("quantization")
    store_sources = {
        name: PackSource(workspace.store.root / fingerprint, steps[name])
        for name, fingerprint in fingerprints.items()
    }
    statistics = Trainer(workspace.params.settings).learn_group(
        group,
        workspace.read_samples(f"groups/{group_name}"),
        create_output_sources(fingerprints),
        Checkpoint(checkpoint_root / group_name, hash_json(key)),
        KnownImages(workspace.read_samples("train"), store_sources),
    )
    statistics.write(paths.get_statistics_path(group_name))
