"""`model`: fit the class models from the statistics, and write the model that the commands open."""

from ciod.backbones.backbone import Backbone
from ciod.engine.trainer import Trainer
from ciod.methods.base import CLASS_PREFIXES
from ciod.model.groups import Group
from ciod.model.parameters import FittedParameters
from ciod.model.state import Model
from ciod.model.storage import write_model
from ciod.model.tensor_file import TensorFile, load_arrays
from ciod.project import paths
from ciod.project.index_files import read_groups
from ciod.project.rescue import mark_stage_output
from ciod.project.workspace import Workspace
from ciod.structures.arrays import Arrays


def assemble_model(workspace: Workspace) -> None:
    """Write data/model, with the last step's heads and hard links to the groups' statistics."""
    settings, groups = workspace.params.settings, read_groups()
    class_models = Trainer(settings).fit_class_models(groups, _load_class_arrays)
    parameters = FittedParameters(load_arrays(paths.get_heads_path(len(groups))), *class_models)
    statistics = {
        group.id: TensorFile.from_path(paths.get_statistics_path(group.name)) for group in groups
    }
    weights_digest = Backbone(settings.backbone).weights_digest
    model = Model(settings, weights_digest, groups, statistics, parameters)
    write_model(model, paths.MODEL, link=True)
    mark_stage_output(paths.MODEL)


def _load_class_arrays(group: Group) -> Arrays:
    """Skip the heads' statistics, which are most of the file."""
    return load_arrays(paths.get_statistics_path(group.name), CLASS_PREFIXES)
