"""The table in the text of a CSV or TSV file."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal

from lemon_widgets.tables.layout import CellGrid, grid_of

_LOOKED_AT = 200  # lines


def read_csv(text: str, wanted: Collection[str] = ()) -> tuple[CellGrid, str]:
    """The table and its delimiter. A row that has the `wanted` names is the header."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = re.match(r"sep=(.)\n", text)  # a line for Excel
    lines = [f"{line}\n" for line in text[declared.end() if declared else 0 :].split("\n")]
    delimiter = declared[1] if declared else _delimiter(lines[:_LOOKED_AT])
    notes: list[str] = []
    rows = [{n: cell for n, cell in enumerate(row) if cell.strip()} for row in _rows(lines, delimiter, notes)]
    # A spreadsheet separates by semicolons where the comma is the decimal mark.
    return grid_of(rows, notes[:3], "," if delimiter == ";" else ".", wanted), delimiter.replace("\0", ",")


def _delimiter(lines: list[str]) -> str:
    """The one that gives the most rows of one width, or NUL for a file of one column."""

    def agreement(delimiter: str) -> tuple[int, int]:
        rows = [row for row in _rows(lines, delimiter, []) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        if not rows or len(rows[0]) > 1:
            return count, width
        # The first line is a title, or else the name of one column whose values hold the delimiter.
        table = list(itertools.dropwhile(lambda row: len(row) == 1, rows))
        is_whole = len(table) > 1 and sum(len(row) > 1 for row in table) > 0.7 * len(table)
        has_names = any(all(re.search(r"[^\W\d]|^$", cell) for cell in row) for row in table[:10])
        is_prose = delimiter == "," and lines[1:2] != ["\n"] and not re.search(r",\S", "".join(lines))
        return (count, width) if is_whole and has_names and not is_prose else (0, 0)

    agreements = {delimiter: agreement(delimiter) for delimiter in "\t;,|"}
    best = max(agreements, key=agreements.__getitem__)
    return best if agreements[best][0] else "\0"


def _rows(lines: list[str], delimiter: str, notes: list[str]) -> Iterator[list[str]]:
    """The cells of each row. Where a quote is never closed it is text, and does not swallow the later rows."""
    start = 0
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader, first = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True), start
        try:
            for row in reader:
                spanned = lines[start : first + reader.line_num]
                if (
                    len(spanned) > 1
                    and len(row) > 1
                    and all(line.count(delimiter) == len(row) - 1 for line in spanned)
                ):
                    if delimiter == "\t":  # most programs write TSV with no quoting
                        break
                    notes.append(
                        f"Lines {start + 1} to {start + len(spanned)} are read as one row, as quotes join them."
                    )
                start += len(spanned)
                yield row
            else:
                return
        except csv.Error:
            pass
        # Only spaces after a closing quote, or quotes that enclose no value?
        is_padded = (
            re.search(rf'" +[{re.escape(delimiter)}\n]', lines[start]) and not lines[start].count('"') % 2
        )
        if not is_padded:
            notes.append(f"The quotes in line {start + 1} are read as text, as they enclose no value.")
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if is_padded else csv.QUOTE_NONE
        yield next(csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True, quoting=quoting))
        start += 1
