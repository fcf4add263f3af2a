"""The arguments and options that several commands share, and their parsers."""

import csv
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ciod.errors import SettingsError
from ciod.runtime.environment import DeviceName
from ciod.settings import MIN_SCORE, PRESETS, list_proposal_names

ModelArgument = Annotated[
    Path, Argument(metavar="MODEL", help="The model's directory, or an export.")
]
DataArgument = Annotated[
    Path, Argument(metavar="DATA", help="A data set's directory, zip archive or label file.")
]
SplitOption = Annotated[
    str | None, Option("--split", metavar="NAME", help="Use this split of the data set.")
]
ImagesOption = Annotated[
    Path | None,
    Option("--images", metavar="DIR", help="The images, if they are apart from the labels."),
]
LabelFrameOption = Annotated[
    Literal["upright", "stored"] | None,
    Option(
        "--label-frame",
        help="Boxes were drawn with the EXIF orientation applied (upright) or ignored (stored).",
    ),
]
OutputDirectoryOption = Annotated[
    Path, Option("--out", metavar="DIR", help="A new or empty directory.")
]
FormatOption = Annotated[
    str, Option("--format", metavar="FORMAT", help="coco, yolo, voc or label-studio.")
]
DeviceOption = Annotated[
    DeviceName | None, Option("--device", help="Where to compute. Default: CIOD_DEVICE, or auto.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
ProposalsOption = Annotated[
    str | None,
    Option("--proposals", metavar="SOURCE", help=f"One of {', '.join(list_proposal_names())}."),
]
PresetOption = Annotated[
    str | None,
    Option("--preset", metavar="NAME", help=f"One of {', '.join(PRESETS)}."),
]
MinScoreOption = Annotated[
    float | None,
    Option(
        "--min-score",
        metavar="S",
        help=f"Drop boxes with a lower score. Default: as calibrated, or {MIN_SCORE}.",
    ),
]
ClassesOption = Annotated[
    list[str] | None, Option("--classes", metavar="A,B", help="Only these classes.")
]
AgnosticNmsOption = Annotated[
    bool, Option("--agnostic-nms", help="Keep only the best class of overlapping boxes.")
]
UnseenOption = Annotated[
    list[str] | None,
    Option("--unseen", metavar="A,B", help="Also detect these classes, by their names alone."),
]
UnknownOption = Annotated[
    bool, Option("--unknown", help="Also detect objects of no known class, as unknown.")
]
MaxDetectionsOption = Annotated[
    int, Option("--max-detections", metavar="N", help="Keep the best N boxes of each image.")
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", "-S", metavar="KEY=VALUE", help="A setting, such as ppca.npc=50."),
]


def parse_overrides(
    assignments: list[str] | None, proposal_source: str | None = None
) -> dict[str, Any]:
    """Return the settings of `--proposals` and of `KEY=VALUE` assignments, by dotted key."""
    overrides: dict[str, Any] = {"proposals.source": proposal_source} if proposal_source else {}
    for assignment in assignments or []:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise SettingsError(f"{assignment!r} is not of the form KEY=VALUE.")
        overrides[key.strip()] = None if value in ("", "null") else value
    return overrides


def parse_names(values: list[str] | None) -> list[str]:
    """Return the names in the CSV values of a repeated option, such as `a,b` and `"c,d",e`."""
    return [name for row in csv.reader(values or [], skipinitialspace=True) for name in row]


def print_json(value: Any) -> None:
    """Print `value` as indented JSON."""
    print(json.dumps(value, indent=2))
