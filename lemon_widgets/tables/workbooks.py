"""The sheets of a workbook, with their cells as a person sees them."""

import datetime
import io
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from lemon_widgets.tables.cells import CURRENCY, Cell
from lemon_widgets.tables.layout import CellGrid, SparseRow, grid_of
from lemon_widgets.tables.typed import csv_lines, refuse_too_many_cells


class Worksheet(NamedTuple):
    title: str
    is_visible: bool
    rows: list[SparseRow]
    # Each range of merged cells, counted from 0: top, left, bottom, right.
    merged: Sequence[tuple[int, ...]]
    has_hidden_rows: bool = False

    def grid(self, wanted: Collection[str] = ()) -> CellGrid:
        notes = (
            ["Rows that are hidden or filtered out in the sheet are read too."]
            if self.has_hidden_rows
            else []
        )
        if any(bottom > top for top, _, bottom, _ in self.merged):
            notes.append(
                "A merged cell is repeated in each row that it spans, and counts that often in a sum."
            )
        return grid_of(self.rows, notes, ".", wanted)

    def text(self) -> str:
        """All of its cells as CSV, without empty rows and columns."""
        used = sorted(set[int]().union(*self.rows))
        return "\n".join(csv_lines([row.get(place) for place in used] for row in self.rows if row))


def read_workbook(data: bytes, suffix: str) -> tuple[list[Worksheet], int]:
    """The visible sheets that hold anything, and the number of hidden ones."""
    sheets = [sheet for sheet in stored_sheets(data, suffix) if any(sheet.rows)]
    visible = [_unmerged(sheet) for sheet in sheets if sheet.is_visible]
    return visible, len(sheets) - len(visible)


def stored_sheets(data: bytes, suffix: str) -> Iterator[Worksheet]:
    """Every sheet, with a merged value only in its first cell. A formula that has no result yet stands as written."""
    if suffix not in ("xlsx", "xlsm", "xltx"):
        from python_calamine import CalamineWorkbook, SheetVisibleEnum

        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for about in book.sheets_metadata:
            sheet = book.get_sheet_by_name(about.name)
            merged = [(*first, *last) for first, last in sheet.merged_cell_ranges or ()]
            rows = [_filled(map(_tidy, row)) for row in sheet.to_python(skip_empty_area=not merged)]
            yield Worksheet(about.name, about.visible == SheetVisibleEnum.Visible, rows, merged)
        return
    import openpyxl
    from openpyxl.worksheet.cell_range import CellRange

    books: list[Any] = [
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False)
    ]
    for values, formulas in zip(books[0].worksheets, books[1].worksheets, strict=True):
        values.reset_dimensions()  # some programs write wrong ones
        formulas.reset_dimensions()
        xml = values._get_source().read().decode(errors="replace")  # read-only mode gives no merged cells
        ranges = map(CellRange, re.findall(r'mergeCell ref="([A-Z\d:]+)"', xml))
        merged = [(r.min_row - 1, r.min_col - 1, r.max_row - 1, r.max_col - 1) for r in ranges]
        written = formulas.iter_rows() if re.search(r"<(\w+:)?f[ >/]", xml) else iter(())
        rows = [_filled(map(_shown, row, next(written, row))) for row in values.iter_rows()]
        has_hidden_rows = bool(re.search(r'row [^<>]*hidden="(1|true)"', xml))
        yield Worksheet(values.title, values.sheet_state == "visible", rows, merged, has_hidden_rows)


def _filled(cells: Iterator[Any]) -> SparseRow:
    return {place: cell for place, cell in enumerate(cells) if cell not in (None, "")}


def _unmerged(sheet: Worksheet) -> Worksheet:
    """A merged value holds for each row that it spans. A text that heads several columns holds for each too."""
    rows = [{place: cell for place, cell in row.items() if str(cell).strip()} for row in sheet.rows]
    used = set[int]().union(*rows)
    refuse_too_many_cells(f"The sheet {sheet.title}", sum(map(bool, rows)) * len(used))
    for top, left, bottom, right in sheet.merged:
        if top < len(rows) and (value := rows[top].get(left)) is not None:
            is_across = type(value) is str and len(rows[top]) > 1
            places = [place for place in used if left <= place <= right] if is_across else [left]
            for row in filter(None, rows[top : bottom + 1]):
                row.update(dict.fromkeys(places, value))
    return sheet._replace(rows=rows)


def _shown(cell: Any, written: Any) -> Any:
    value = _tidy(written.value if cell.value is None and cell.data_type != "str" else cell.value)
    if type(value) not in (int, float) or (form := cell.number_format or "General") == "General":
        return value
    if type(value) is int and re.fullmatch("00+", form):
        return str(value).zfill(len(form))
    if "%" in re.sub(r'"[^"]*"|[\\_].', "", form):
        shown = Cell(f"{value * 100:.15g}%", value, "%")
    elif sign := re.search(CURRENCY, form.replace("[$", "[")):
        shown = Cell(f"{sign[0]}{value}", value, sign[0])
    else:
        return value
    shown.number_format = form
    return shown


def _tidy(value: Any) -> Any:
    """A spreadsheet has one type for whole numbers and fractions, and one for days and moments."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value.date() if isinstance(value, datetime.datetime) and value.time() == datetime.time() else value
