"""Commands that manage a DVC project."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ciod.cli.options import ImagesOption, LabelFrameOption, PresetOption
from ciod.runtime.dvc_outputs import reject_stage_outputs
from ciod.settings import get_preset
lazy from ciod.project.grouping import GroupOptions
lazy from ciod.project.init import init_project
lazy from ciod.project.template import add_studies
lazy from ciod.project.upgrade import upgrade_project

log = logging.getLogger(__name__)

DirectoryArgument = Annotated[Path, Argument(metavar="[DIR]", help="The project's directory.")]
StudiesOption = Annotated[
    bool, Option("--studies", help="Also write pipeline/studies, for the papers' tables.")
]


def initialize_project(
    directory: DirectoryArgument = Path(),
    data_path: Annotated[
        Path | None, Option("--data", metavar="PATH", help="The data set. Default: the project's.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            "--groups", metavar="PROTOCOL", help="Group sizes, such as 5+5x3. Default: one group."
        ),
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", help="Shuffle the classes, which are else sorted.")
    ] = None,
    min_images: Annotated[
        int,
        Option(
            "--min-images", metavar="N", min=1, help="Leave out classes with fewer training images."
        ),
    ] = 1,
    drop_coco: Annotated[
        bool, Option("--drop-coco", help="Leave out COCO's classes, as far as --groups allows.")
    ] = False,
    regroup: Annotated[
        bool, Option("--regroup", help="Replace the project's groups, instead of appending one.")
    ] = False,
    preset: PresetOption = None,
    image_directory: ImagesOption = None,
    label_frame: LabelFrameOption = None,
    with_studies: StudiesOption = False,
) -> None:
    """Create a DVC pipeline for a data set, or append new classes to an existing one."""
    reject_stage_outputs(directory)
    options = GroupOptions(protocol, seed, min_images, drop_coco, regroup)
    is_new = init_project(
        directory, data_path, options, get_preset(preset), label_frame, image_directory
    )
    if with_studies:
        add_studies(directory)
    advice = " Commit it once before `dvc exp run`." if is_new else ""
    log.info("The pipeline in %s is ready for `dvc repro`.%s", directory.resolve(), advice)


def upgrade_pipeline(
    directory: DirectoryArgument = Path(), with_studies: StudiesOption = False
) -> None:
    """Replace a project's dvc.yaml and pipeline/ with this version's, and back up edited files."""
    if upgrade_project(directory):
        log.info("Upgraded %s. Run `dvc repro` next.", directory.resolve())
    else:
        log.info("The pipeline in %s is up to date.", directory.resolve())
    if with_studies:
        add_studies(directory)
