"""The stages of dvc.yaml, one a module. `run_stage` is the interface of a project's pipeline/."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from ciod.errors import CiodError
from ciod.project import paths
from ciod.project.template import check_interface_version
from ciod.runtime.process import configure_gc, handle_cli_errors
lazy from ciod.project.workspace import Workspace, load_workspace
lazy from ciod.store.pack import CorruptPackError
lazy from ciod.store.region_cache import REGION_CACHE

# By stage name. Only the function that runs is imported, since some stages need no torch.
STAGES = {
    "index": "ciod.project.stages.index:write_dependencies",
    "proposals": "ciod.project.stages.proposals:store_proposals",
    "features": "ciod.project.stages.features:store_features",
    "raves": "ciod.project.stages.raves:learn_group",
    "heads": "ciod.project.stages.heads:fit_heads",
    "candidates": "ciod.project.stages.candidates:store_candidates",
    "model": "ciod.project.stages.model:assemble_model",
    "export": "ciod.project.stages.export:export_model",
    "evaluate": "ciod.project.stages.evaluate:evaluate_steps",
    "pictures": "ciod.project.stages.pictures:draw_pictures",
}


def run_stage(interface_version: int, name: str, *arguments: str) -> None:
    """Run a stage as this process's main program, in the project's working directory.

    Args:
        interface_version: The version of the project's pipeline/. Another than ciod's is refused.
        name: A key of `STAGES`.
        *arguments: The key of a `foreach` stage.
    """
    with open_stage(interface_version, "@".join([name, *arguments])) as workspace:
        resolve_name(STAGES[name])(workspace, *arguments)


@contextmanager
def open_stage(interface_version: int, name: str) -> Iterator[Workspace]:
    """Yield the workspace of a DVC stage, record its timing, and exit with a message on errors."""
    start_time = time.time()  # before the stage's imports, which are part of its duration
    configure_gc()
    with handle_cli_errors():
        check_interface_version(interface_version)
        workspace = load_workspace()
        workspace.timer.start_time = start_time
        try:
            with REGION_CACHE.set(workspace.crop_cache):
                yield workspace
        except CorruptPackError as error:
            for output_directory in paths.PACK_OUTPUTS:
                workspace.store.remove_corrupt_packs(output_directory)
            raise CiodError(f"{error} Run `dvc repro` again to compute what is missing.") from error
        workspace.timer.save(name)
