"""Commands that read a model and no image."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ciod.cli.options import JsonOption, ModelArgument, print_json
lazy from ciod.detector import Detector
lazy from ciod.model.storage import read_model
lazy from ciod.reporting.summaries import format_model_summary

log = logging.getLogger(__name__)


def export_model(
    model_path: ModelArgument,
    output_path: Annotated[Path, Argument(metavar="FILE")],
    min_score: Annotated[
        float | None,
        Option(
            "--min-score",
            metavar="S",
            help="An ONNX file's threshold. Default: as calibrated, or none.",
        ),
    ] = None,
) -> None:
    """Write one file that only detects: an ONNX graph if FILE ends in .onnx."""
    Detector.load(model_path).export(output_path, min_score=min_score)
    log.info("Wrote %s (%.1f MB).", output_path, output_path.expanduser().stat().st_size / 1e6)


def print_model_info(model_path: ModelArgument, as_json: JsonOption = False) -> None:
    """Check a model's files, and show its groups, classes and settings."""
    model = read_model(model_path.expanduser(), verify=True)
    if as_json:
        print_json(model.get_summary())
    else:
        print(format_model_summary(model, model_path))
