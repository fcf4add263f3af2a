"""Commands that run a model on images and videos."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ciod.cli.options import (
    AgnosticNmsOption,
    ClassesOption,
    DataArgument,
    DeviceOption,
    FormatOption,
    ImagesOption,
    JsonOption,
    LabelFrameOption,
    MaxDetectionsOption,
    MinScoreOption,
    ModelArgument,
    OutputDirectoryOption,
    ProposalsOption,
    SetOption,
    SplitOption,
    UnknownOption,
    UnseenOption,
    parse_names,
    parse_overrides,
    print_json,
)
from ciod.settings import MAX_DETECTIONS
lazy from ciod.detector import Detector
lazy from ciod.engine.file_inference import detect_in_files
lazy from ciod.reporting.tables import format_metrics_table

log = logging.getLogger(__name__)


def detect_objects(
    model_path: ModelArgument,
    input_paths: Annotated[
        list[Path], Argument(metavar="IMAGES_OR_VIDEOS...", help="Files or directories.")
    ],
    output_path: Annotated[
        Path | None,
        Option(
            "--out", metavar="FILE", help="Write a .json, .jsonl or .csv file, and print nothing."
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the --out file even if ciod did not write it.")
    ] = False,
    draw_directory: Annotated[
        Path | None, Option("--draw", metavar="DIR", help="Write the inputs with their boxes here.")
    ] = None,
    stride: Annotated[
        int, Option("--stride", metavar="N", min=1, help="Use every Nth frame of a video.")
    ] = 1,
    min_score: MinScoreOption = None,
    max_detections: MaxDetectionsOption = MAX_DETECTIONS,
    classes: ClassesOption = None,
    agnostic_nms: AgnosticNmsOption = False,
    unseen: UnseenOption = None,
    unknown: UnknownOption = False,
    proposal_source: ProposalsOption = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
) -> None:
    """Detect the model's classes in images and videos."""
    detector = Detector.load(model_path, device=device)
    detector.configure(parse_overrides(assignments, proposal_source))
    detect_images = partial(
        detector.detect_all,
        min_score=min_score,
        max_detections=max_detections,
        classes=parse_names(classes) if classes else None,
        agnostic_nms=agnostic_nms,
        unseen=parse_names(unseen),
        unknown=unknown,
        return_exceptions=True,
    )
    results = detect_in_files(
        detect_images,
        input_paths,
        output_path=output_path,
        overwrite=overwrite,
        draw_directory=draw_directory,
        stride=stride,
    )
    log.info(results.format_summary())
    results.raise_errors()


def prelabel_images(
    model_path: ModelArgument,
    input_paths: Annotated[list[Path], Argument(metavar="IMAGES...", help="Files or directories.")],
    output_directory: OutputDirectoryOption,
    format_name: FormatOption = "coco",
    selection_count: Annotated[
        int | None,
        Option("--select", metavar="N", min=1, help="Write only the N new images that teach most."),
    ] = None,
    min_score: MinScoreOption = None,
    classes: ClassesOption = None,
    agnostic_nms: AgnosticNmsOption = False,
    proposal_source: ProposalsOption = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
) -> None:
    """Write the model's detections as a data set, for a labelling tool to correct."""
    detector = Detector.load(model_path, device=device)
    detector.configure(parse_overrides(assignments, proposal_source))
    summary = detector.prelabel(
        input_paths,
        output_directory,
        format_name,
        select=selection_count,
        min_score=min_score,
        classes=parse_names(classes) if classes else None,
        agnostic_nms=agnostic_nms,
    )
    description = ", ".join(f"{count} {name}" for name, count in summary["boxes"].items())
    log.info("Wrote %s: %s in %d image(s).", output_directory, description, summary["images"])


def evaluate_model(
    model_path: ModelArgument,
    data_path: DataArgument,
    split: SplitOption = None,
    image_directory: ImagesOption = None,
    label_frame: LabelFrameOption = None,
    as_json: JsonOption = False,
    report_path: Annotated[
        Path | None, Option("--report", metavar="FILE.html", help="Also write an HTML report.")
    ] = None,
    unseen: UnseenOption = None,
    proposal_source: ProposalsOption = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
) -> None:
    """Score the model on a data set's validation split."""
    detector = Detector.load(model_path, device=device)
    detector.configure(parse_overrides(assignments, proposal_source))
    metrics = detector.evaluate(
        data_path,
        split=split,
        unseen=parse_names(unseen),
        report=report_path,
        images=image_directory,
        label_frame=label_frame,
    )
    if as_json:
        print_json(metrics)
    else:
        print(format_metrics_table(metrics))
