"""`features`: store each group's views, and the validation images at every input size in use."""

from functools import cache

from ciod.backbones.backbone import Backbone
from ciod.engine.extractors import create_feature_extractors
from ciod.project import paths
from ciod.project.index_files import read_groups
from ciod.project.required_arrays import list_required_arrays
from ciod.project.workspace import Workspace
from ciod.runtime.filesystem import write_json


def store_features(workspace: Workspace) -> None:
    """Store the feature maps that learning and detecting need, and no others."""
    settings, read_samples = workspace.params.settings, cache(workspace.read_samples)
    backbone = Backbone(settings.backbone)
    for name, array in list_required_arrays(settings, backbone, read_groups()).items():
        index_names = [f"groups/{group.name}" for group in array.groups]
        index_names += ["validation"] if array.is_for_validation else []
        samples = [sample for index_name in index_names for sample in read_samples(index_name)]
        workspace.store_arrays(array.extractor, samples, paths.DATA / name)
    for output_directory in (paths.FEATURES, paths.VIEWS, paths.PYRAMID):
        if not output_directory.exists():
            workspace.store_arrays(None, [], output_directory)
    # This file must not depend on the groups, since the `raves` of every group depends on it.
    extractors = create_feature_extractors(settings, backbone)
    fingerprints = {name: extractor.fingerprint for name, extractor in extractors.items()}
    write_json(paths.FEATURE_FINGERPRINTS, fingerprints)
