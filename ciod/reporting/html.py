"""Render the report from `templates/`, as one HTML file without scripts or network requests."""

from collections import Counter
from pathlib import Path

import numpy as np
lazy import jinja2

from ciod.errors import CiodError
from ciod.evaluation.error_analysis import (
    FALSE_POSITIVE_TYPES,
    Match,
    MatchType,
    compute_confusion_matrix,
)
from ciod.model.groups import describe_data_leakage
from ciod.ops.boxes import get_areas
from ciod.reporting.gallery import THUMBNAIL_SIDE, Crop, Thumbnail, build_gallery
from ciod.reporting.report_data import ReportData
from ciod.reporting.tables import format_percent
from ciod.runtime.filesystem import write_bytes
from ciod.settings import MIN_SCORE

# Identifies ciod's own reports, which are the only files that a new report may replace.
SIGNATURE = b'<meta name="generator" content="ciod">'
MAX_LISTED_LABEL_ERRORS = 200


def check_report_path(path: Path) -> None:
    """Raise `CiodError` if writing to `path` would replace anything but an earlier report."""
    if path.is_dir():
        raise CiodError(f"{path} is a directory. Give the report a file name, such as report.html.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if SIGNATURE not in file.read(200):
                raise CiodError(f"{path} exists and is not a report. Choose another file name.")


def write_report(path: Path, report: ReportData, crop_directory: str | None = None) -> list[Crop]:
    """Write the report, and return the crops that its galleries show.

    Args:
        path: The HTML file to write.
        report: The content of the report.
        crop_directory: A directory relative to `path`. If it is given, the page holds no image
            pixels and links to each `Crop.file_name` there. Otherwise it embeds the crops.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ciod.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = format_percent
    counts = Counter(match.type for match in report.matches)
    metrics, galleries = report.steps[-1], _build_galleries(report)
    page = environment.get_template("page.html").render(
        report=report,
        metrics=metrics,
        min_score=MIN_SCORE,
        leakage_warning=describe_data_leakage(report.groups, report.samples),
        correct_count=counts[MatchType.CORRECT],
        false_positive_count=sum(counts[error] for error in FALSE_POSITIVE_TYPES),
        error_counts={error: counts[error] for error in (MatchType.MISSED, *FALSE_POSITIVE_TYPES)},
        confusion=compute_confusion_matrix(report.matches),
        mean_precisions=np.mean(list(metrics.precisions.values()), axis=0),
        thumbnail_side=THUMBNAIL_SIDE,
        galleries=galleries,
        max_label_errors=MAX_LISTED_LABEL_ERRORS,
        crop_directory=crop_directory,
    )
    # A file name may contain bytes that are not valid text.
    write_bytes(path, page.encode(errors="replace"))
    return [thumbnail.crop for gallery in galleries.values() for thumbnail in gallery]


def _build_galleries(report: ReportData) -> dict[str, list[Thumbnail]]:
    """Return each gallery by its title."""
    matches = sorted([*report.matches, *report.unknown_objects], key=lambda match: -match.score)

    def select_matches(*types: MatchType) -> list[Match]:
        return [match for match in matches if match.type in types]

    misses = select_matches(MatchType.MISSED)
    misses.sort(key=lambda match: -get_areas(match.box[None])[0] / np.prod(match.sample.size))
    galleries = {
        "Good detections": build_gallery(select_matches(MatchType.CORRECT)),
        "The worst false positives": build_gallery(select_matches(*FALSE_POSITIVE_TYPES)),
        "The largest misses": build_gallery(misses),
    }
    if report.label_errors:
        galleries["The likeliest label errors"] = build_gallery(report.label_errors)
    if unknown_objects := select_matches(MatchType.UNKNOWN_OBJECT):
        galleries["Objects of no known class"] = build_gallery(unknown_objects)
    return galleries
