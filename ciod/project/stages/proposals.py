"""`proposals`: store the arrays of the validation images that only detection needs."""

from ciod.backbones.backbone import create_clip_backbone
from ciod.engine.extractors import create_proposal_extractors
from ciod.engine.proposal_probe import select_probe_samples
from ciod.project import paths
from ciod.project.index_files import read_groups, read_index
from ciod.project.workspace import Workspace
from ciod.structures.image_inputs import PROPOSALS


def store_proposals(workspace: Workspace) -> None:
    """Store a pretrained source's boxes, and CLIP's features if `detect.unseen` has a class."""
    params, samples = workspace.params, workspace.read_samples("validation")
    proposer = create_proposal_extractors(params).get(PROPOSALS)
    proposed_samples = [*samples] if PROPOSALS in read_index("detecting-arrays") else []
    if params.has_automatic_proposals:  # so that a teammate's `index` need not run DETR
        for group in read_groups():
            group_samples = workspace.read_samples(f"groups/{group.name}")
            proposed_samples += select_probe_samples(params, group_samples)
    workspace.store_arrays(proposer, proposed_samples, paths.PROPOSALS)
    clip = create_clip_backbone(params.open_world.weights) if params.detect.unseen else None
    workspace.store_arrays(clip, samples, paths.CLIP_FEATURES)
