"""Writing a table from a file to another file, with more columns."""

import csv
import importlib.util
import io
import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow.parquet

from lemon_widgets.conversion import spreadsheet_cell
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.files import write_whole
from lemon_widgets.tables.files import JSON_LINES, Row, TableFile

WRITTEN = ("csv", "tsv", "xlsx", "parquet", *JSON_LINES)


def check_writable(path: Path) -> None:
    """Raises `LemonError` for an output that cannot be written, so that no model is asked in vain."""
    if (suffix := path.suffix[1:].lower()) not in WRITTEN:
        raise LemonError(f"The output's name must end in one of these: {', '.join(WRITTEN)}.")
    if not path.parent.is_dir():
        raise LemonError(f"There is no folder {str(path.parent)!r}.")
    if suffix == "xlsx" and not importlib.util.find_spec("openpyxl"):
        raise missing_extra("files", f"Writing {path.name}")


def write_table(path: Path, source: TableFile, added: list[Row]) -> None:
    """`added` holds each row's new values, which are a model's, and so must never run as formulas."""
    suffix = path.suffix[1:].lower()
    write = (
        _write_lines
        if suffix in JSON_LINES
        else {"xlsx": _write_excel, "parquet": _write_parquet}.get(suffix)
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


def _write_csv(source: TableFile, added: list[Row], suffix: str) -> bytes:
    delimiter = "\t" if suffix == "tsv" else source.delimiter.replace("\t", ",")
    writer = csv.writer(buffer := io.StringIO(), delimiter=delimiter)
    writer.writerow([*source.names, *added[0]])
    for row, new in zip(source.rows, added, strict=True):
        writer.writerow(
            [*(_flat(row.get(name)) for name in source.names), *map(spreadsheet_cell, new.values())]
        )
    return buffer.getvalue().encode("utf-8-sig", "replace")  # Excel reads UTF-8 only after a byte-order mark


def _write_lines(source: TableFile, added: list[Row]) -> bytes:
    lines = source.original if isinstance(source.original, list) else map(_json, source.rows)
    joined = (
        f"{line[:-1]}{', ' * bool(row)}{_json(new)[1:]}\n"
        for line, row, new in zip(lines, source.rows, added, strict=True)
    )
    return "".join(joined).encode("utf-8", "replace")


def _write_excel(source: TableFile, added: list[Row]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if form := getattr(value, "number_format", ""):  # a percentage or an amount from a workbook
            number = WriteOnlyCell(sheet, value.value)
            number.number_format = form
            return number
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


def _write_parquet(source: TableFile, added: list[Row]) -> bytes:
    table = source.original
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
    values = [str(value) if isinstance(value, str) else value for value in values]
    kinds = {type(value) for value in values if value is not None}
    is_mixed = len(kinds) > 1 and not kinds <= {int, float, Decimal}
    return [None if value is None else str(_flat(value)) for value in values] if is_mixed else values
