"""Write a study's result as a Markdown table and a plot."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from tabulate import tabulate

from ciod.evaluation.coco import Metrics
from ciod.reporting.tables import format_percent
from ciod.runtime.filesystem import write_bytes
from ciod.studies.study import Study

NOT_MEASURED = "not measured"
# The rows of a table with one of these first columns are ordered, so a line joins them.
ORDINAL_COLUMNS = "step", "components"

type Row = Sequence[Any]
"""A name, then the cells. A float is a fraction, shown as a percentage. None is empty."""


def write_table(
    study: Study, title: str, header: Sequence[str], rows: Sequence[Row], plotted_columns: slice
) -> None:
    """Write and print a table, and plot some columns. The title up to its colon names the files."""
    stem = title.partition(":")[0].lower().replace(" ", "-")
    cells = [[_format_cell(value) for value in row] for row in rows]
    text = f"{title}\n\n{tabulate(cells, header, 'github', disable_numparse=True)}\n"
    write_bytes(study.output_directory / f"{stem}.md", text.encode())
    print(text)
    plot = _render_plot(title, header, rows, plotted_columns)
    write_bytes(study.output_directory / f"{stem}.png", plot)


def write_step_table(
    study: Study, title: str, metrics_by_step: Sequence[Metrics], *, include_unseen: bool = False
) -> None:
    """Write each group's AP50 after each step. `include_unseen` adds the groups not yet learned."""
    groups, rows = list(study.groups.values()), []
    for step, metrics in enumerate(metrics_by_step, 1):
        scored_groups = groups if include_unseen else groups[:step]
        means = [metrics.get_mean("ap50", classes) for classes in scored_groups]
        overall = metrics.get_mean("ap50", [name for classes in scored_groups for name in classes])
        rows.append([step, *means, *[None] * (len(groups) - len(means)), overall])
    write_table(study, title, ["step", *study.groups, "all"], rows, slice(1, None))


def _format_cell(value: Any) -> str:
    return format_percent(value) if value is None or isinstance(value, float) else str(value)


def _render_plot(
    title: str, header: Sequence[str], rows: Sequence[Row], plotted_columns: slice
) -> bytes:
    figure, content = Figure(figsize=(8, 4.5), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for name, *values in list(zip(header, *rows, strict=True))[plotted_columns]:
        percentages = [100 * value if isinstance(value, float) else math.nan for value in values]
        axes.plot(percentages, "o-" if header[0] in ORDINAL_COLUMNS else "o", label=name)
    row_names = [str(row[0]) for row in rows]
    axes.set_xticks(range(len(rows)), row_names, rotation=30, ha="right", parse_math=False)
    axes.set(title=title, xlabel=header[0], ylabel="%")
    axes.legend()
    figure.savefig(content, format="png")
    return content.getvalue()
