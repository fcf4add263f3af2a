"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabulate import tabulate

lazy from ciod.evaluation.forgetting import Forgetting


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Align numeric columns to the right. Cells are not parsed, so a name like `01` is kept."""
    cells = [[str(cell) for cell in row] for row in rows]
    alignments = [
        "left" if "".join(column).strip("0123456789.-") else "right"
        for column in zip(*cells, strict=True)
    ]
    return tabulate(cells, header, disable_numparse=True, colalign=alignments or None)


def format_percent(fraction: float | None) -> str:
    """Format a value in 0..1 as a percentage without its sign, and None as a dash."""
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def format_metrics_table(metrics: Mapping[str, Any]) -> str:
    """Format the result of `Metrics.to_dict`: a row for each class, then their mean."""
    rows = [
        [name, format_percent(values["ap50"]), format_percent(values["ap"])]
        for name, values in (*metrics["per_class"].items(), ("(all)", metrics))
    ]
    table = format_table(["class", "AP50", "AP"], rows)
    return "\n\n".join(filter(None, [table, format_uncapped_metrics(metrics)]))


def format_calibration_table(points: Mapping[str, Mapping[str, float]]) -> str:
    """Format the result of `Detector.calibrate`, with a row for each class."""
    metrics = "precision", "recall", "f1"
    rows = [
        [name, f"{point['threshold']:.3f}", *(format_percent(point[key]) for key in metrics)]
        for name, point in points.items()
    ]
    return format_table(["class", "threshold", "precision", "recall", "F1"], rows)


def format_uncapped_metrics(metrics: Mapping[str, Any]) -> str | None:
    """Format the uncapped means of `Metrics.get_means` as a line, if it has any."""
    if "ap_uncapped" not in metrics:
        return None
    ap50, ap = (format_percent(metrics[name]) for name in ("ap50_uncapped", "ap_uncapped"))
    return f"Without COCO's cap of 100 detections per image and class: AP50 {ap50}, AP {ap}."


def format_forgetting_table(forgetting: Forgetting) -> str:
    """Format a row for each step: each group's AP50, then the overall AP50 and AP."""
    overall = map(forgetting.get_overall_means, ("ap50", "ap"))
    steps = zip(forgetting.groups, forgetting.get_matrix("ap50"), *overall, strict=True)
    rows = [[name, *map(format_percent, [*row, *means])] for name, row, *means in steps]
    return format_table(["after", *forgetting.groups, "all", "all (AP)"], rows)
