"""The rows of a CSV file or of a workbook's sheets, as people lay them out."""

import csv
import datetime
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

Rows = list[list[Any]]

WORKBOOKS = ("xlsx", "xlsm", "xltx", "xls", "xlsb", "ods")
_LOOKED_AT = 50  # rows


def csv_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    return csv.reader(io.StringIO(text), delimiter=delimiter)


def delimiter_of(text: str) -> str:
    """The one that gives the most rows of one width. A decimal comma has no header to agree with it."""

    def agreement(delimiter: str) -> tuple[int, int]:
        widths = Counter(map(len, itertools.islice(csv_rows(text[:200_000], delimiter), _LOOKED_AT)))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    best = max(",;\t|", key=agreement)
    return (
        best if 2 * agreement(best)[0] >= min(len(text[:200_000].split("\n\n")[0].splitlines()), 4) else ","
    )


def header_place(rows: Sequence[Sequence[Any]]) -> int:
    """A title may stand above the row of names, which is the first that is more than half full."""
    filled = [sum(cell not in (None, "") for cell in row) for row in rows[:_LOOKED_AT]]
    most = max(filled, default=0)
    return next((place for place, count in enumerate(filled) if count == most or 1 < count >= most / 2), 0)


def column_names(header: Sequence[Any], width: int) -> list[str]:
    """A name of its own for each column, whatever the letter case."""
    names: dict[str, str] = {}
    for place, cell in zip(range(width), itertools.chain(header, itertools.repeat(None)), strict=False):
        given = str(cell if cell is not None else "").strip() or f"column {place + 1}"
        tried = itertools.chain([given], (f"{given} {number}" for number in itertools.count(2)))
        name = next(name for name in tried if name.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def sheets_of(data: bytes, suffix: str) -> dict[str, Rows]:
    """Each sheet that holds anything, without its empty rows and its empty columns at the right."""
    sheets = {}
    for name, cells in _excel(data) if suffix in WORKBOOKS[:3] else _other(data):
        if rows := [row for row in cells if any(cell not in (None, "") for cell in row)]:
            width = max(place for row in rows for place, cell in enumerate(row, 1) if cell not in (None, ""))
            sheets[name] = [list(map(_tidy, [*row, *[None] * width][:width])) for row in rows]
    return sheets


def _excel(data: bytes) -> Iterator[tuple[str, Rows]]:
    """A formula that no spreadsheet has calculated yet stands as it is written."""
    import openpyxl

    books = [
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False)
    ]
    for values, formulas in zip(books[0].worksheets, books[1].worksheets, strict=True):
        for sheet in (values, formulas):
            sheet.reset_dimensions()  # some programs write wrong ones
        rows = zip(values.iter_rows(), formulas.iter_rows(), strict=True)
        yield values.title, [list(map(_shown, *pair)) for pair in rows]


def _shown(cell: Any, written: Any) -> Any:
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return written.value if cell.value is None and cell.data_type != "str" else cell.value


def _other(data: bytes) -> Iterator[tuple[str, Rows]]:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return ((name, list(book.get_sheet_by_name(name).to_python())) for name in book.sheet_names)


def _tidy(cell: Any) -> Any:
    """A spreadsheet has one type for whole numbers and fractions, and one for days and moments."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return cell.date() if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() else cell
