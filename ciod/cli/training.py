"""Commands that change a model."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ciod.cli.options import (
    ClassesOption,
    DataArgument,
    DeviceOption,
    ImagesOption,
    JsonOption,
    LabelFrameOption,
    ModelArgument,
    PresetOption,
    ProposalsOption,
    SetOption,
    SplitOption,
    parse_names,
    parse_overrides,
    print_json,
)
from ciod.errors import CiodError, ModelError, SettingsError
from ciod.settings import SIDE_KEYS, get_preset
lazy from ciod.detector import Detector
lazy from ciod.reporting.tables import format_calibration_table

log = logging.getLogger(__name__)


def learn_group(
    model_path: ModelArgument,
    data_path: DataArgument,
    split: SplitOption = None,
    image_directory: ImagesOption = None,
    label_frame: LabelFrameOption = None,
    classes: ClassesOption = None,
    group_name: Annotated[
        str | None, Option("--group", metavar="NAME", help="The group's name.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace the group even if it loses classes or boxes.")
    ] = False,
    update: Annotated[
        bool, Option("--update", help="DATA is only new or corrected images of learned groups.")
    ] = False,
    background: Annotated[
        bool, Option("--background", help="DATA is unlabelled images with none of the classes.")
    ] = False,
    long_side: Annotated[
        int | None,
        Option(
            "--side",
            metavar="PIXELS",
            help="Scale the group's images to this long side. Default: chosen from its boxes.",
        ),
    ] = None,
    preset: PresetOption = None,
    proposal_source: ProposalsOption = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
) -> None:
    """Create MODEL, or add a group of classes to it."""
    overrides = get_preset(preset) | parse_overrides(assignments, proposal_source)
    if long_side is not None:
        overrides = {key: value for key, value in overrides.items() if key not in SIDE_KEYS}
    with Detector.editing(model_path, create=not update, device=device) as detector:
        settings = detector.settings
        differing_keys = settings.find_differing_keys(settings.apply_overrides(overrides))
        if detector.groups and differing_keys:
            raise SettingsError(
                f"{model_path} has {settings.format_assignments(differing_keys)}. Leave the option "
                "out, or change the model first with `ciod configure`."
            )
        detector.configure(overrides).learn(
            data_path,
            split=split,
            classes=parse_names(classes) if classes else None,
            group=group_name,
            replace=replace,
            update=update,
            background=background,
            side=long_side,
            images=image_directory,
            label_frame=label_frame,
        )
    _log_model_summary(model_path, detector)


def merge_models(
    output_path: Annotated[Path, Argument(metavar="OUT", help="The model to write.")],
    model_paths: Annotated[list[Path], Argument(metavar="MODEL MODEL...")],
    overwrite: Annotated[
        bool, Option("--overwrite", "--replace", help="Replace OUT even if groups are lost.")
    ] = False,
) -> None:
    """Merge models that were learned separately."""
    if len(model_paths) < 2:
        raise CiodError("Give the model to write, then two or more to merge.")
    # The first model's classes keep their ids, so an input that is also OUT comes first.
    real_output_path = output_path.expanduser().resolve()
    model_paths.sort(key=lambda path: path.expanduser().resolve() != real_output_path)
    detector, *others = map(Detector.load, model_paths)
    for path, other in zip(model_paths[1:], others, strict=True):
        try:
            detector.merge(other)
        except ModelError as error:
            raise ModelError(f"{model_paths[0]} and {path}: {error}") from error
    detector.save(output_path, overwrite=overwrite)
    _log_model_summary(output_path, detector)


def forget_group_or_classes(
    model_path: ModelArgument,
    group_name: Annotated[str | None, Argument(metavar="[GROUP]")] = None,
    class_names: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="Remove this class from every group. Repeatable."),
    ] = None,
) -> None:
    """Remove a group, as if it had never been learned, or a class."""
    if (group_name is None) == (class_names is None):
        raise CiodError("Give either a GROUP or --class NAME.")
    with Detector.editing(model_path) as detector:
        if group_name is not None:
            detector.forget(group_name)
        for class_name in dict.fromkeys(class_names or ()):
            detector.forget_class(class_name)
    _log_model_summary(model_path, detector)


def rename_class(
    model_path: ModelArgument,
    old_name: Annotated[str, Argument(metavar="OLD")],
    new_name: Annotated[str, Argument(metavar="NEW")],
) -> None:
    """Rename a class. If NEW is a class already, the two become one."""
    with Detector.editing(model_path) as detector:
        detector.rename(old_name, new_name)
    _log_model_summary(model_path, detector)


def configure_model(
    model_path: ModelArgument, assignments: Annotated[list[str], Argument(metavar="KEY=VALUE...")]
) -> None:
    """Change a model's settings, without its images."""
    with Detector.editing(model_path) as detector:
        detector.configure(parse_overrides(assignments))
    _log_model_summary(model_path, detector)


def calibrate_thresholds(
    model_path: ModelArgument,
    data_path: Annotated[
        Path | None, Argument(metavar="DATA", help="Labelled images that MODEL has not learned.")
    ] = None,
    precision: Annotated[
        float | None, Option("--precision", metavar="P", help="Reach this precision, in 0..1.")
    ] = None,
    recall: Annotated[
        float | None, Option("--recall", metavar="R", help="Reach this recall, in 0..1.")
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Remove the thresholds, with no DATA.")] = False,
    split: SplitOption = None,
    image_directory: ImagesOption = None,
    label_frame: LabelFrameOption = None,
    as_json: JsonOption = False,
    device: DeviceOption = None,
) -> None:
    """Store a score threshold for each class: by default, that of its best F1."""
    if reset == (data_path is not None):
        raise CiodError("Give either DATA or --reset.")
    with Detector.editing(model_path, device=device) as detector:
        if data_path is None:
            detector.reset_thresholds()
            return
        points = detector.calibrate(
            data_path,
            precision=precision,
            recall=recall,
            split=split,
            images=image_directory,
            label_frame=label_frame,
        )
    if as_json:
        print_json(points)
    else:
        print(format_calibration_table(points))


def _log_model_summary(model_path: Path, detector: Detector) -> None:
    group_names = ", ".join(detector.groups) or "none"
    log.info("%s has %d class(es). Its groups: %s", model_path, len(detector.classes), group_names)
