"""Finding the table among the rows of a CSV file or a sheet: its header, and what stands above and below its data."""

import itertools
import math
import re
import statistics
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from lemon_widgets.conversion import pluralized
from lemon_widgets.tables.cells import read_cells, typed_column, value_of
from lemon_widgets.tables.typed import TypedTable, refuse_too_many_cells, unique_names

# A row's cells by the number of their column. Empty ones are left out, so that a far cell costs nothing.
SparseRow = dict[int, Any]

_LOOKED_AT = 50  # rows
_TOTAL = re.compile(
    r"(?i)(\w+ ){0,3}((sub|grand)?-?total(s|e|es|t)?|sum|(zwischen|gesamt)?summe|(ins)?gesamt|totaal|summa?|"
    r"razem|итого|всего|[合总總小][计計]|합계)\b.{0,20}|all|(?P<mean>average|mean)"
)


class CellGrid(NamedTuple):
    """A table from a file, with its cells as they were typed. An empty one is ""."""

    names: list[str]
    columns: list[list[Any]]
    notes: list[str]

    def typed(self, written: str = "") -> TypedTable:
        notes = list(self.notes)
        arrays = [typed_column(*each, notes) for each in zip(self.names, self.columns, strict=True)]
        return TypedTable(pa.table(arrays, names=self.names), notes, written)


def grid_of(
    rows: list[SparseRow], notes: list[str], usual_mark: str, wanted: Collection[str] = ()
) -> CellGrid:
    """The table in these rows, with a note for each row that has a value and is not taken as data.

    `usual_mark` is the decimal mark if the file shows none. A row that has the `wanted` names is the header.
    """
    rows = list(itertools.dropwhile(lambda row: not row, rows))
    if not rows:
        return CellGrid([], [], notes)
    folded = {name.casefold() for name in wanted}
    top = header_place(rows)
    named = [
        n
        for n, row in enumerate(rows[:_LOOKED_AT])
        if folded <= {str(c).strip().casefold() for c in row.values()}
    ]
    top = named[0] if folded and named and top not in named else top
    _leave_out("Above the table", list(filter(None, rows[:top])), notes)
    used = sorted(set[int]().union(*rows[top:]))
    body = rows[top + 1 :]
    refuse_too_many_cells("The table", sum(map(bool, body)) * len(used))
    header = [str(rows[top].get(place, "")) for place in used]
    if body and _is_group_row(rows[top], body[0], body[1:_LOOKED_AT]) and not (folded and top in named):
        header = [
            " ".join(dict.fromkeys([name, str(body[0].get(place, ""))]))
            for name, place in zip(header, used, strict=True)
        ]
        _leave_out("As the header's second line", body[:1], notes)
        body = body[1:]
    elif body and _is_data(rows[top]) and not (folded and top in named):
        notes.append("The first row holds numbers, so it is read as data, and the columns have no names.")
        header, body = [""] * len(used), rows[top:]
    if unnamed := [row for row in body if row and max(row) > max(rows[top])]:
        notes.append(
            f"The header is shorter than {pluralized(len(unnamed), 'row')}, such as {_quoted(unnamed[0])}."
        )
    _leave_out("Repeating the header", [row for row in body[1:] if row == rows[top] and len(row) > 1], notes)
    body = [
        row
        for n, row in enumerate(_without_footer(body, notes))
        if row and not (n and len(row) > 1 and row == rows[top])
    ]
    columns = read_cells([[row.get(place, "") for row in body] for place in used], usual_mark, notes)
    units = {0} if _has_units(columns) else set()
    totals = _totals(columns, notes)
    _leave_out("Giving the columns' units", [body[place] for place in units], notes)
    _leave_out("Summing up the others", [body[place] for place in sorted(totals)], notes)
    dropped = units | totals
    columns = [[cell for n, cell in enumerate(column) if n not in dropped] for column in columns]
    return CellGrid(unique_names(header), columns, notes)


def header_place(rows: Sequence[SparseRow]) -> int:
    """The position of the first row that is no title, and no detail such as "Exported on, 4 March"."""
    sample = rows[:_LOOKED_AT]
    left = min((min(row) for row in sample if row), default=0)
    for place, row in enumerate(sample):
        below = sample[place + 1 :]
        if not row:
            continue
        if not any(below):
            return place
        width = statistics.median_high([len(each) for each in below if each][-10:])
        later = next((n for n, each in enumerate(below) if len(each) >= width and _is_names(each)), None)
        is_apart = later is not None and not all(below[:later])
        if len(row) + 1 == width and min(row) == left + 1 and not is_apart:
            return place  # pandas gives its index no name
        if width == 1:
            is_title = is_apart and len(row) == 1 and later == 1 and all(below[1:4]) and len(below) > 2
        else:
            is_label = not _is_names(row) or str(row[min(row)]).endswith(":")
            is_detail = (len(row) < width and (len(row) == 2 or is_apart)) or (is_label and is_apart)
            is_title = len(row) == 1 or 2 * len(row) < width or (later is not None and is_detail)
        if not is_title:
            return place
    return 0


def _values(row: SparseRow) -> list[Any]:
    return [value_of(cell) for [cell] in read_cells([[cell] for cell in row.values()], ".", [])]


def _is_names(row: SparseRow) -> bool:
    return all(isinstance(value, str) for value in _values(row))


def _is_data(row: SparseRow) -> bool:
    """Whether it has numbers that are neither years nor the positions by which pandas names columns."""
    numbers = [value for value in _values(row) if type(value) in (int, float)]
    steps = all(type(number) is int for number in numbers) and numbers == sorted(set(numbers))
    return not (
        all(1800 < number < 2200 for number in numbers)
        or (steps and (len(numbers) > 2 or numbers == [0, 1][: len(row)]))
    )


def _is_group_row(row: SparseRow, below: SparseRow, data: list[SparseRow]) -> bool:
    """Whether each name stands over several columns, which have names of their own in the row below."""
    return (
        any(row.get(place + 1) == cell for place, cell in row.items())
        and _is_names(below)
        and len(below) >= len(row) - 1
        and any(not isinstance(each, str) for later in data for each in _values(later))
    )


def _without_footer(body: list[SparseRow], notes: list[str]) -> list[SparseRow]:
    """A footer is lone texts at the end, under rows that each hold more, that stand apart or are unlike their column."""
    end = len(body)
    while end and len(body[end - 1]) <= 1 and _is_names(body[end - 1]):
        end -= 1
    if not end or end == len(body) or any(len(row) == 1 for row in body[:end]):
        return body
    above = {place: body[end - 1].get(place, "") for place in body[end]}
    if (
        above
        and _is_names(above)
        and not all(re.match(r"\w+: |[#*(]", str(cell)) for cell in body[end].values())
    ):
        return body
    _leave_out("Below the table", list(filter(None, body[end:])), notes)
    return body[:end]


def _is_number(cell: Any) -> bool:
    return type(value_of(cell)) in (int, float)


def _has_units(columns: list[list[Any]]) -> bool:
    """Whether the first row has only short words, above columns of numbers or else in brackets."""
    above_numbers = False
    for first, *rest in (column[:_LOOKED_AT] for column in columns if column and column[0] != ""):
        if type(first) is not str or len(first) > 20:
            return False
        if any(map(_is_number, rest)) and all(_is_number(cell) or cell == "" for cell in rest[:5]):
            above_numbers = above_numbers or not re.fullmatch(
                r"(?i)n[./]?a\.?|nan|null|none|\W?[-–?]|=.*", first
            )
        elif not re.fullmatch(r"(?i)[(\[].*[)\]]|-|units?|einheit|text|date", first.strip()):
            return False
    return above_numbers and len(columns) > 1


def _totals(columns: list[list[Any]], notes: list[str]) -> set[int]:
    """The rows that are called a total and add up those above. A firm may be called Total, so the word is not enough."""
    count = len(columns[0])
    labels = {
        cell
        for column in columns
        for cell in set(column)
        if type(cell) is str and _TOTAL.fullmatch(cell.strip())
    }
    labelled = (
        {n: cell for column in columns for n, cell in enumerate(column) if cell in labels} if labels else {}
    )
    numeric = [column for column in columns if any(map(_is_number, column[:_LOOKED_AT]))]
    totals: set[int] = set()
    if (
        0 in labelled
        and count > 2
        and any(_adds_up(each, list(range(1, count)), 0, False) for each in numeric)
    ):
        totals.add(0)  # official statistics often put it first
    start, doubts = 0, []
    for place in sorted({*labelled, count - 1} - {-1, 0}) if len(labelled) <= 200 else [count - 1]:
        found = _TOTAL.fullmatch(labelled.get(place, "").strip())
        spans = [[n for n in range(first, place) if n not in totals] for first in (start, 0)]
        adds_up = any(
            _adds_up(column, span, place, bool(found and found["mean"]))
            for column in numeric
            for span in spans
        )
        has_text = any(
            type(column[place]) is str and column[place] not in ("", *labels) for column in columns
        )
        has_gap = any(
            column[place] == "" and all(cell != "" for cell in column[: min(place, _LOOKED_AT)])
            for column in columns
        )
        is_last = place == count - 1
        if (
            (adds_up and found and (not has_text or place - start > 2 or totals))
            or (adds_up and has_gap and not has_text and place > 2)
            or (found and is_last and has_gap and not has_text and len(labelled) == len(totals) + 1)
        ):
            totals.add(place)
            start = place + 1
        elif is_last and ((found and numeric) or (adds_up and place > 5)):
            doubts.append(_quoted({n: column[place] for n, column in enumerate(columns)}))
    notes += [f"The last row, {row}, is read as data, though it may be a total." for row in doubts]
    return totals


def _adds_up(column: list[Any], span: list[int], place: int, is_mean: bool) -> bool:
    if str(column[place]).upper().startswith(("=SUM(", "=SUBTOTAL(", "=AVERAGE(")):  # not calculated yet
        return True
    if not (_is_number(column[place]) and value_of(column[place])):
        return False
    above = [value_of(column[n]) for n in span if _is_number(column[n])]
    return bool(above) and math.isclose(
        sum(above) / (len(above) if is_mean else 1), value_of(column[place]), rel_tol=1e-3
    )


def _leave_out(where: str, rows: list[SparseRow], notes: list[str]) -> None:
    if rows:
        shown = ", ".join(map(_quoted, rows[:3]))
        notes.append(
            f"{where}, {pluralized(len(rows), 'row')} {'are' if len(rows) > 1 else 'is'} not read as data: {shown}."
        )


def _quoted(row: SparseRow) -> str:
    return repr(" | ".join(str(row[place]) for place in sorted(row))[:120])
