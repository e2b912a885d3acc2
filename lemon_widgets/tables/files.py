"""A file of any of the formats for tables, read with its values as they were typed, for the command line."""

import io
import json
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow.parquet

from lemon_widgets.conversion import plain_value, pluralized, sniffed
from lemon_widgets.errors import LemonError
from lemon_widgets.tables.delimited import read_csv
from lemon_widgets.tables.layout import CellGrid
from lemon_widgets.tables.workbooks import read_workbook

Row = dict[str, Any]

JSON_LINES = ("jsonl", "ndjson")


class TableFile(NamedTuple):
    names: list[str]
    rows: list[Row]
    # Sentences on how the file was read.
    notes: Collection[str] = ()
    # The Arrow table of a Parquet file, or the lines of a JSON Lines file. An output of that format keeps them.
    original: Any = None
    delimiter: str = ","


def read_table(name: str, data: bytes, suffix: str, wanted: Collection[str]) -> TableFile:
    """Of a workbook, it reads the first visible sheet that has the `wanted` columns."""
    if suffix == "parquet":
        table = pyarrow.parquet.read_table(io.BytesIO(data))
        return _of_grid(CellGrid(table.column_names, list(plain_value(table).values()), []))._replace(
            original=table
        )
    if suffix not in ("csv", "tsv", *JSON_LINES):
        return _of_workbook(name, data, suffix, wanted)
    if (text := sniffed(data)[0]) is None:
        raise LemonError(f"{name} is not text.")
    if suffix in JSON_LINES:
        return _of_json_lines(name, text)
    grid, delimiter = read_csv(text, wanted)
    return _of_grid(grid)._replace(delimiter=delimiter)


def _of_grid(grid: CellGrid) -> TableFile:
    rows = [dict(zip(grid.names, row, strict=True)) for row in zip(*grid.columns, strict=True)]
    return TableFile(grid.names, rows, grid.notes)


def _of_workbook(name: str, data: bytes, suffix: str, wanted: Collection[str]) -> TableFile:
    sheets, hidden = read_workbook(data, suffix)
    if not sheets:
        raise LemonError(f"{name} has no visible cell with a value.")
    grids, folded = {sheet.title: sheet.grid(wanted) for sheet in sheets}, set(map(str.casefold, wanted))
    title = max(grids, key=lambda each: len(folded.intersection(map(str.casefold, grids[each].names))))
    if hidden or len(sheets) > 1:
        unseen = f" The workbook has {pluralized(hidden, 'hidden sheet')}." if hidden else ""
        grids[title].notes.append(f"Only the sheet {title} is used.{unseen}")
    return _of_grid(grids[title])


def _of_json_lines(name: str, text: str) -> TableFile:
    lines, rows = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            row = json.loads(line, parse_float=Decimal) if line.strip() else {}
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise LemonError(f"{name}, line {number}: each line must be one JSON object.")
        if line.strip():
            lines.append(line.strip())
            rows.append(row)
    return TableFile(list(dict.fromkeys(key for row in rows for key in row)), rows, original=lines)
