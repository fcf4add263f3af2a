"""Encode detection records as JSON, JSON Lines or CSV, with one chunk of text for each image."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

type Record = dict[str, Any]
type RecordBatches = Iterable[list[Record]]  # one list for each image or frame

BOX_COLUMNS = "x", "y", "width", "height"
CSV_COLUMNS = "file_name", "label", *BOX_COLUMNS, "score"
FRAME_COLUMNS = "frame", "time"
# What a spreadsheet evaluates as a formula, and the escape character itself.
_FORMULA_PATTERN = re.compile(r"[\t\r\n']|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def encode_json(batches: RecordBatches, *, is_indented: bool = False) -> Iterator[str]:
    """Yield the text of `json.dumps` for the list of all records, compact or with `indent=2`."""
    opening, separator, closing = ("[\n", ",\n", "\n]") if is_indented else ("[", ", ", "]")
    is_empty = True
    for records in filter(None, batches):
        items = (
            textwrap.indent(json.dumps(record, indent=2), "  ")
            if is_indented
            else json.dumps(record)
            for record in records
        )
        yield (opening if is_empty else separator) + separator.join(items)
        is_empty = False
    yield "[]" if is_empty else closing


def encode_json_lines(batches: RecordBatches) -> Iterator[str]:
    """Yield one line of JSON for each record."""
    for records in batches:
        yield "".join(f"{json.dumps(record)}\n" for record in records)


def encode_csv(batches: RecordBatches, *, has_frames: bool) -> Iterator[str]:
    """Yield a header, and one row for each record. Text is quoted, and numbers are not."""
    columns = CSV_COLUMNS + FRAME_COLUMNS if has_frames else CSV_COLUMNS
    yield ",".join(columns) + "\r\n"
    for records in batches:
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_STRINGS)
        for record in records:
            cells = record | dict(zip(BOX_COLUMNS, record["bbox"], strict=True))
            writer.writerow(_escape_formula(cells.get(column)) for column in columns)
        yield text.getvalue()


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell
