"""`index`: validate the parameters and the data set, and write the other stages' dependencies."""

import logging
from collections.abc import Iterable, Mapping

from ciod.backbones.backbone import Backbone, create_clip_backbone
from ciod.datasets import write_demo
from ciod.engine.extractors import create_proposal_extractors, create_training_extractors
from ciod.engine.trainer import Trainer
from ciod.model.groups import Group
from ciod.networks.extractor import Extractor
from ciod.project import code_hash, paths
from ciod.project.dataset_index import index_dataset
from ciod.project.index_files import read_groups, read_index, write_index
from ciod.project.new_classes import describe_new_classes, exclude_classes
from ciod.project.params import Params
from ciod.project.required_arrays import list_required_arrays
from ciod.project.rescue import rescue_edited_model
from ciod.project.workspace import Workspace
from ciod.proposals.proposer import Proposer
from ciod.runtime.filesystem import remove_path, write_atomically
from ciod.runtime.hashing import hash_json
from ciod.store.quantization import get_quantization_step
from ciod.structures.plan import NON_ROW_FIELDS

log = logging.getLogger(__name__)


def write_dependencies(workspace: Workspace) -> None:
    """Write data/index, whose files change only with the images, labels, weights or code."""
    params = workspace.params
    rescue_edited_model(workspace.root_directory)
    if params.data.path is None and not workspace.dataset_path.exists():
        with write_atomically(workspace.dataset_path) as temporary_path:
            write_demo(temporary_path, params.data.demo_seed)
    # DVC deletes an output before it runs the stage, so pulled packs must enter the store now.
    for output_directory in paths.PACK_OUTPUTS:
        workspace.store.import_packs(workspace.root_directory / output_directory)
    if _needs_pull(workspace):
        log.warning("dvc.lock names features that are not here. Run `dvc pull` to reuse them.")
    all_code_hash = code_hash.ALL_CODE.compute_hash()
    backbone = Backbone(params.backbone)
    index_dataset(workspace, backbone, all_code_hash)
    _write_extractor_keys(params, backbone)
    _report_new_classes(params)

    trainer = Trainer(params.settings)
    write_index("learning", [code_hash.LEARNING_CODE.compute_hash(), trainer.get_statistics_key()])
    # dvc.yaml cannot name these sections among `params`, since a params.yaml of 0.1.0 lacks them.
    write_index("learning-params", [params.learning.model_dump(), params.crops.enabled])
    write_index("solving", trainer.get_solver_key())
    write_index("detecting-code", code_hash.DETECTING_CODE.compute_hash())
    write_index("reporting-code", code_hash.REPORTING_CODE.compute_hash())
    write_index("exporting", [code_hash.EXPORTING_CODE.compute_hash(), params.export.model_dump()])
    write_index("studies-code", all_code_hash)

    # The file of a removed group would change the hash of data/raves.
    for path in set(paths.STATISTICS.glob("*")) - set(
        map(paths.get_statistics_path, params.groups)
    ):
        remove_path(path)


def _get_fingerprints(extractors: Mapping[str, Extractor]) -> dict[str, str]:
    return {name: extractor.fingerprint for name, extractor in extractors.items()}


def _write_extractor_keys(params: Params, backbone: Backbone) -> None:
    groups, validation_hash = read_groups(), read_index("validation-images")
    for group in groups:
        extractors = create_training_extractors(params, backbone, group.plan)
        plan = group.plan.model_dump(exclude=NON_ROW_FIELDS)
        write_index(f"plans/{group.name}", {"plan": plan, "arrays": _get_fingerprints(extractors)})
    arrays = list_required_arrays(params, backbone, groups)
    training_keys = {
        name: [array.extractor.fingerprint, _hash_images(array.groups)]
        for name, array in sorted(arrays.items())
    }
    write_index("features", [training_keys, validation_hash])
    steps = {name: get_quantization_step(arrays[name].extractor) for name in sorted(arrays)}
    write_index("quantization", steps)
    plans = [group.plan for group in groups]
    proposals = _get_fingerprints(create_proposal_extractors(params, plans))
    features = {name: array.extractor for name, array in arrays.items() if array.is_for_validation}
    write_index("detecting-arrays", _get_fingerprints(features) | proposals)
    clip = create_clip_backbone(params.open_world.weights) if params.detect.unseen else None
    probe_key = None
    if params.has_automatic_proposals:
        probe_key = Proposer(params.proposals).fingerprint, [group.id for group in groups]
    write_index("proposals", [proposals, clip and clip.fingerprint, validation_hash, probe_key])


def _report_new_classes(params: Params) -> None:
    train_classes, validation_classes = read_index("classes")
    warning = describe_new_classes(
        exclude_classes(train_classes, *params.groups.values(), params.ignored_classes),
        exclude_classes(validation_classes, train_classes, params.ignored_classes),
    )
    write_index("new-classes", warning)
    if warning:
        log.warning(warning)


def _hash_images(groups: Iterable[Group]) -> str:
    return hash_json(sorted(set().union(*(group.image_digests for group in groups))))


def _needs_pull(workspace: Workspace) -> bool:
    configs, lock = (workspace.root_directory / ".dvc").glob("config*"), paths.LOCK
    has_remote = any("remote" in config.read_text() for config in configs)
    is_locked = lock.exists() and paths.FEATURES.as_posix() in lock.read_text("utf-8")
    return has_remote and is_locked and not any(workspace.store.root.glob("*/*.zarr"))
