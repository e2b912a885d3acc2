"""Reading a table from a file with its values as they were typed, and writing it with more columns."""

import csv
import importlib.util
import io
import itertools
import json
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.attachments.files import reading, suffix_of
from lemon_widgets.attachments.sheets import (
    WORKBOOKS,
    column_names,
    csv_rows,
    delimiter_of,
    header_place,
    sheets_of,
)
from lemon_widgets.conversion import plain_value, sniffed
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.evaluation.exports import spreadsheet_cell
from lemon_widgets.files import write_whole

Row = dict[str, Any]

_LINES = ("jsonl", "ndjson")
_WRITTEN = ("csv", "tsv", "xlsx", "parquet", *_LINES)


class Source(NamedTuple):
    """`own` is the table in its format's terms, which an output of that format keeps."""

    names: list[str]
    rows: list[Row]
    own: Any = None
    delimiter: str = ","
    notices: tuple[str, ...] = ()


def read_table(path: Path, needed: set[str]) -> Source:
    """Of a workbook, the first sheet that has the `needed` columns."""
    if (suffix := suffix_of(path.name)) not in (*_WRITTEN, *WORKBOOKS):
        raise LemonError(f"{path.name} is not a CSV, Excel, Parquet or JSON Lines file, by its name.")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise LemonError(f"{path} cannot be read: {error.strerror}.") from None
    with reading(path.name, suffix):
        if suffix == "parquet":
            import pyarrow.parquet

            table = pyarrow.parquet.read_table(io.BytesIO(data))
            cells = zip(*plain_value(table).values(), strict=True)
            return Source(
                table.column_names, [dict(zip(table.column_names, row, strict=True)) for row in cells], table
            )
        if suffix in WORKBOOKS:
            sheets = sheets_of(data, suffix) or {"": []}
            tables = [
                _gridded(path, rows, [f"Only the sheet {title} is used."] * (len(sheets) > 1))
                for title, rows in sheets.items()
            ]
            return max(tables, key=lambda table: len(needed.intersection(table.names)))
        if (text := sniffed(data)[0]) is None:
            raise LemonError(f"{path.name} is not text.")
        if suffix in _LINES:
            return _json_lines(path, text)
        delimiter = delimiter_of(text)
        rows = [list(row) for row in csv_rows(text, delimiter) if "".join(row).strip()]
        return _gridded(path, rows, [])._replace(delimiter=delimiter)


def _gridded(path: Path, rows: list[list[Any]], notices: list[str]) -> Source:
    if not rows:
        raise LemonError(f"{path.name} is empty.")
    place = header_place(rows)
    columns = itertools.zip_longest(*rows[place:])
    filled = [column for column in columns if any(cell not in (None, "") for cell in column)]
    head, *cells = zip(*filled, strict=True)
    names = column_names(head, len(head))
    notices += [f"The lines above the names of the columns are left out: {place}."] * bool(place)
    body = [dict(zip(names, row, strict=True)) for row in cells]
    return Source(names, body, notices=tuple(notices))


def _json_lines(path: Path, text: str) -> Source:
    lines, rows = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            row = json.loads(line, parse_float=Decimal) if line.strip() else {}
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise LemonError(f"{path.name}, line {number}: each line must be one JSON object.")
        if line.strip():
            lines.append(line.strip())
            rows.append(row)
    return Source(list(dict.fromkeys(name for row in rows for name in row)), rows, lines)


def check_writable(path: Path) -> None:
    """Before any model is asked."""
    if (suffix := suffix_of(path.name)) not in _WRITTEN:
        raise LemonError(f"The output's name must end in one of these: {', '.join(_WRITTEN)}.")
    if not path.parent.is_dir():
        raise LemonError(f"There is no folder {str(path.parent)!r}.")
    needed = {"xlsx": "openpyxl", "parquet": "pyarrow"}.get(suffix)
    if needed and not importlib.util.find_spec(needed):
        raise missing_extra("files", f"Writing {path.name}")


def write_table(path: Path, source: Source, added: list[Row]) -> None:
    """`added` holds each row's new values, which are a model's, and so must never run as formulas."""
    suffix = suffix_of(path.name)
    write = (
        _write_lines if suffix in _LINES else {"xlsx": _write_excel, "parquet": _write_parquet}.get(suffix)
    )
    try:
        write_whole(path, write(source, added) if write else _write_csv(source, added, suffix))
    except (OSError, ValueError, TypeError) as error:
        raise LemonError(f"{path.name} could not be written: {error}. The replies are saved.") from None


def _json(value: Any) -> str:
    return json.dumps(
        value, ensure_ascii=False, default=lambda v: float(v) if isinstance(v, Decimal) else str(v)
    )


def _flat(value: Any) -> Any:
    return _json(value) if isinstance(value, list | dict) else value


def _write_csv(source: Source, added: list[Row], suffix: str) -> bytes:
    delimiter = "\t" if suffix == "tsv" else source.delimiter.replace("\t", ",")
    writer = csv.writer(buffer := io.StringIO(), delimiter=delimiter)
    writer.writerow([*source.names, *added[0]])
    for row, new in zip(source.rows, added, strict=True):
        writer.writerow(
            [*(_flat(row.get(name)) for name in source.names), *map(spreadsheet_cell, new.values())]
        )
    return buffer.getvalue().encode("utf-8-sig", "replace")  # Excel reads UTF-8 only after a byte-order mark


def _write_lines(source: Source, added: list[Row]) -> bytes:
    lines = source.own if isinstance(source.own, list) else map(_json, source.rows)
    joined = (
        f"{line[:-1]}{', ' * bool(row)}{_json(new)[1:]}\n"
        for line, row, new in zip(lines, source.rows, added, strict=True)
    )
    return "".join(joined).encode("utf-8", "replace")


def _write_excel(source: Source, added: list[Row]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        # Excel has no time zones, and rounds a number after 15 digits.
        if getattr(value, "tzinfo", None) or (type(value) is int and abs(value) >= 10**15):
            value = str(value)
        if not isinstance(value := _flat(value), str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        return text

    sheet.append(list(map(cell, [*source.names, *added[0]])))
    for row, new in zip(source.rows, added, strict=True):
        sheet.append(list(map(cell, [*map(row.get, source.names), *new.values()])))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _write_parquet(source: Source, added: list[Row]) -> bytes:
    import pyarrow
    import pyarrow.parquet

    table = source.own
    if not isinstance(table, pyarrow.Table):
        table = pyarrow.table(
            {name: _one_kind([row.get(name) for row in source.rows]) for name in source.names}
        )
    for name in added[0]:
        table = table.append_column(name, pyarrow.array([new[name] for new in added]))
    pyarrow.parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def _one_kind(values: list[Any]) -> list[Any]:
    """A column of a sheet may mix texts with numbers, which one of Parquet cannot."""
    kinds = {type(value) for value in values if value is not None}
    is_mixed = len(kinds) > 1 and not kinds <= {int, float, Decimal}
    return [None if value is None else str(_flat(value)) for value in values] if is_mixed else values
