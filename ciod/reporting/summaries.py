"""The text that `ciod info` and `ciod inspect` print."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ciod.model.calibration import STALE_CALIBRATION_WARNING
from ciod.model.state import Model
from ciod.reporting.tables import format_table
from ciod.settings import MIN_SCORE
from ciod.structures.plan import format_side_range


def format_model_summary(model: Model, path: Path) -> str:
    """Return tables of the groups, classes and settings of the model that is stored at `path`."""
    summary = model.get_summary()
    group_rows = [
        (
            group.name,
            len(group.image_digests),
            format_side_range(group.plan.side_range),
            group.plan.view_count,
            "yes" if group.plan.crop_factor else "no",
            ", ".join(group.classes) or "(background)",
        )
        for group in model.groups
    ]
    thresholds = model.thresholds
    class_rows = [
        (name, summary["class_ids"][name], count, f"{thresholds.get(name, MIN_SCORE):.3f}")
        for name, count in summary["boxes"].items()
    ]
    settings = model.settings.to_flat_dict()
    setting_rows = [(key, value) for key, value in settings.items() if value is not None]
    sections = (
        f"{path}: {'an export, which only detects' if model.is_export else 'a model'}",
        format_table(["group", "images", "side", "views", "crops", "classes"], group_rows),
        format_table(["class", "id", "boxes", "threshold"], class_rows),
        STALE_CALIBRATION_WARNING if model.has_stale_calibration else "",
        format_table(["setting", "value"], setting_rows),
    )
    return "\n\n".join(filter(None, sections))


def format_dataset_summary(summary: Mapping[str, Any], path: Path) -> str:
    """Return a table of each split's images and boxes, from `Dataset.get_summary`."""
    splits = summary["splits"]
    class_names = sorted({name for split in splits.values() for name in split["boxes"]})
    rows = [["(images)", *(split["images"] for split in splits.values())]]
    rows += [
        [name, *(split["boxes"].get(name, 0) for split in splits.values())] for name in class_names
    ]
    return f"{path}: {summary['format']}\n\n{format_table(['boxes', *splits], rows)}"
