"""Commands that read a data set and no model."""

import logging

from ciod.cli.options import (
    DataArgument,
    FormatOption,
    ImagesOption,
    JsonOption,
    LabelFrameOption,
    OutputDirectoryOption,
    print_json,
)
lazy from ciod.datasets import convert_dataset, load_dataset
lazy from ciod.reporting.summaries import format_dataset_summary

log = logging.getLogger(__name__)


def inspect_dataset(
    data_path: DataArgument,
    as_json: JsonOption = False,
    image_directory: ImagesOption = None,
    label_frame: LabelFrameOption = None,
) -> None:
    """Check a data set, and count its images and boxes."""
    summary = load_dataset(data_path, images=image_directory, label_frame=label_frame).get_summary()
    if as_json:
        print_json(summary)
    else:
        print(format_dataset_summary(summary, data_path))


def convert_labels(
    data_path: DataArgument,
    output_directory: OutputDirectoryOption,
    format_name: FormatOption,
    image_directory: ImagesOption = None,
    label_frame: LabelFrameOption = None,
) -> None:
    """Write a data set in another format, with copies of its images."""
    image_counts = convert_dataset(
        data_path, output_directory, format_name, images=image_directory, label_frame=label_frame
    )
    splits = ", ".join(f"{count} in {split}" for split, count in image_counts.items())
    log.info("Wrote %s in %s format. Images: %s.", output_directory, format_name, splits)
