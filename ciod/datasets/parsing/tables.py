"""Parse CSV files with any separator, column order, letter case and leading title rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ciod.datasets.annotations import ErrorCollector
from ciod.datasets.files.reader import MAX_COLLECTION_BYTES, FileReader
from ciod.datasets.parsing.values import parse_number
from ciod.errors import DatasetError

_DELIMITERS = ",;\t| "
_MAX_TITLE_ROWS = 20

type Row = dict[str, str]


class Header(NamedTuple):
    """A table's separator, the 1-based line of its header, and the field of each column."""

    delimiter: str
    line_number: int
    fields: list[str | None]


def find_header(
    head: str, columns: Mapping[str, tuple[str, ...]], required: Collection[str]
) -> Header | None:
    """Find the header row in the start of a file.

    Args:
        head: The start of the file.
        columns: The titles of each field, in lower case and without punctuation, best first.
        required: The fields that the header must have.
    """
    for line_number, line in enumerate(islice(io.StringIO(head, None), _MAX_TITLE_ROWS), 1):
        for delimiter in _DELIMITERS:
            titles = list(map(_normalize_title, line[:8192].lstrip(" ").split(delimiter)))
            if delimiter == " ":
                titles = list(filter(None, titles))
            field_by_title = {
                title: field
                for field, options in columns.items()
                if (title := next((title for title in options if title in titles), None))
            }
            if set(required) <= set(field_by_title.values()):
                return Header(delimiter, line_number, list(map(field_by_title.get, titles)))
    return None


def iterate_cells(
    file: Path, reader: FileReader, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row that is not empty."""
    text = io.StringIO(reader.read_text(file, MAX_COLLECTION_BYTES), None)
    rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield rows.line_num, cells
    except csv.Error as error:
        raise DatasetError(f"{file}:{rows.line_num}: not valid CSV: {error}") from error


def iterate_rows(
    file: Path, reader: FileReader, header: Header, errors: ErrorCollector
) -> Iterator[tuple[str, Row]]:
    """Yield the location and the cells, by field, of each row below the header."""
    fields = list(filter(None, header.fields))
    if repeated := [field for field in fields if fields.count(field) > 1]:
        raise DatasetError(f"{file}:{header.line_number}: two columns give the {repeated[0]}")
    titles = None
    for line_number, cells in iterate_cells(file, reader, header.delimiter):
        if line_number <= header.line_number or cells == titles:  # joined files repeat the header
            titles = cells
        elif any(cells[len(header.fields) :]):
            errors.append(
                f"{file}:{line_number}: has {len(cells)} cells for {len(header.fields)} columns. "
                f"Quote each cell that contains {header.delimiter!r}."
            )
        else:
            row = {field: cell for field, cell in zip(header.fields, cells, strict=False) if field}
            yield f"{file}:{line_number}", row


def parse_cell_number(cell: str | None, description: str) -> float:
    """Parse a number with a decimal point or a decimal comma."""
    if cell and "," in cell and re.fullmatch(r"-?\d+,\d+", cell):
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
            raise DatasetError(
                f"{description} is {cell!r}, where the comma may separate decimals or thousands. "
                "Write decimals with a point, and no thousands separator."
            )
        cell = cell.replace(",", ".")
    return parse_number(cell, description)


def _normalize_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())
