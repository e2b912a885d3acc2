"""Read-only SQL over the tables that do not fit the window, in a SQLite that lives in memory."""

import contextlib
import re
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.attachments.content import Content
from lemon_widgets.attachments.sheets import column_names, csv_rows, header_place
from lemon_widgets.attachments.tables import csv_lines
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import AttachmentKind

# Without this, a small model sends the same query again and again.
_GO_ON = "\nIf this answers the question, say so in words now."
MOST_COLUMNS = 2000  # SQLite's limit
_SECONDS, _MOST_ROWS, _MOST_CHARACTERS, _LONGEST_VALUE = 10, 100, 8000, 10_000_000
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "-", "#n/a"}
# A leading zero makes a code, such as 007.
_WHOLE = r"[-+]?(?:0|[1-9]\d{0,17}|[1-9]\d{0,2}(?:GROUP\d{3})+)"
_COMMONEST = 5


class Grid(NamedTuple):
    """A table's cells as text. `title` is what stood above its names."""

    title: str
    names: list[str]
    rows: list[list[str]]
    delimiter: str

    @classmethod
    def of(cls, content: Content, kind: AttachmentKind) -> "Grid":
        rows = list(csv_rows(content.whole(kind), content.delimiter))
        rows = rows if content.header else [row for row in rows if any(row)]
        place = 0 if content.header else header_place(rows)
        names = column_names(rows[place] if rows else [], max(map(len, rows[place:]), default=0))
        body = [row + [""] * (len(names) - len(row)) for row in rows[place + 1 :]]
        return cls(
            "\n".join(" ".join(filter(None, row)) for row in rows[:place]), names, body, content.delimiter
        )


class Database:
    """It is used on threads, one at a time."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        for name, function in {"median": statistics.median, "stddev": statistics.stdev}.items():
            self._db.create_aggregate(name, 1, _aggregate(function))
        self._lock = threading.Lock()
        # For each table: the blob that it was made from, and its columns with their types.
        self._tables: dict[str, tuple[str, dict[str, str]]] = {}

    def close(self) -> None:
        self._db.interrupt()
        with self._lock:
            self._db.close()

    def holds(self, table: str, blob: str) -> bool:
        return self._tables.get(table, ("",))[0] == blob

    def keep_only(self, tables: Iterable[str]) -> None:
        with self._lock, self._db:
            for table in self._tables.keys() - set(tables):
                self._db.execute(f"DROP TABLE {_quoted(table)}")
                del self._tables[table]

    def put(self, table: str, blob: str, grid: Grid) -> None:
        typed = [
            _typed([row[place] for row in grid.rows], grid.delimiter) for place in range(len(grid.names))
        ]
        columns = {name: kind for name, (kind, _) in zip(grid.names, typed, strict=True)}
        with self._lock, self._db:
            self._db.execute(f"DROP TABLE IF EXISTS {_quoted(table)}")
            self._db.execute(f"CREATE TABLE {_definition(table, columns)}")
            insert = f"INSERT INTO {_quoted(table)} VALUES ({', '.join('?' * len(columns))})"
            self._db.executemany(insert, zip(*(values for _, values in typed), strict=True))
            self._tables[table] = blob, columns

    def definition(self, table: str) -> str:
        return _definition(table, self._tables[table][1])

    def summary(self, table: str) -> str:
        """A line of statistics for each column."""
        lines = []
        for name, kind in self._tables[table][1].items():
            column, source = _quoted(name), f"FROM {_quoted(table)}"
            figures = f"count(*) - count({column}), count(DISTINCT {column}), min({column}), avg({column}), max({column})"
            common = f"SELECT {column}, count(*) n {source} WHERE {column} NOT NULL GROUP BY 1 HAVING n > 1 ORDER BY n DESC"
            with self._lock:
                [(missing, distinct, low, mean, high)] = self._db.execute(f"SELECT {figures} {source}")
                often = (
                    [f"{value[:40]!r} ({n:,})" for value, n in self._db.execute(common).fetchmany(_COMMONEST)]
                    if kind == "TEXT"
                    else []
                )
            facts = f"{distinct:,} distinct" if kind == "TEXT" else f"min {low}, mean {mean:.6g}, max {high}"
            lines.append(
                f"- {name}: {missing:,} missing, {facts}{', most often ' * bool(often)}{', '.join(often)}"
            )
        return "\n".join(lines)

    def query(self, sql: str) -> str:
        """The result as CSV. Raises `LemonError` with words for the model."""
        deadline = time.monotonic() + _SECONDS
        with self._lock, contextlib.ExitStack() as stack:
            self._db.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
            self._db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            stack.callback(self._db.set_authorizer, None)
            stack.callback(self._db.set_progress_handler, None, 0)
            try:
                with contextlib.closing(self._db.execute(sql)) as cursor:
                    names, rows = (
                        [each[0] for each in cursor.description or ()],
                        cursor.fetchmany(_MOST_ROWS + 1),
                    )
            except (sqlite3.Error, ValueError, OverflowError, MemoryError) as error:
                cause = f"it took more than {_SECONDS} seconds" if time.monotonic() > deadline else error
                tables = "; ".join(map(self.definition, self._tables))
                raise LemonError(
                    f"The query failed: {cause}. Send one SQLite SELECT. The tables: {tables:.2000}"
                ) from None
        shown = (
            [float(f"{cell:.12g}") if isinstance(cell, float) else cell for cell in row]
            for row in rows[:_MOST_ROWS]
        )
        text = "\n".join(csv_lines([names, *shown]))
        if len(rows) > _MOST_ROWS or len(text) > _MOST_CHARACTERS:
            return f"{text[:_MOST_CHARACTERS]}\n(The result is cut here. Count or aggregate in SQL, or narrow it.)"
        return f"{text}\n{_GO_ON if rows else '(No row matches.)'}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""').replace("\0", " ") + '"'


def _definition(table: str, columns: dict[str, str]) -> str:
    return f"{_quoted(table)} ({', '.join(f'{_quoted(name)} {kind}' for name, kind in columns.items())})"


def _typed(cells: Sequence[str], delimiter: str) -> tuple[str, list[Any]]:
    """A column's SQL type and its values. A file with semicolons may have decimal commas."""
    known = {cell.strip() for cell in set(cells) if cell.strip().casefold() not in _NO_NUMBER}
    for point, group in [(",", ".")] * (delimiter == ";" and any("," in cell for cell in known)) + [
        (".", ",")
    ]:
        whole = _WHOLE.replace("GROUP", re.escape(group))
        decimal = rf"(?:{whole}(?:\{point}\d*)?|[-+]?\{point}\d+)(?:[eE][-+]?\d+)?|[-+]?inf"
        for kind, form, read in [("INTEGER", whole, int), ("REAL", decimal, float)]:
            if known and all(map(re.compile(form).fullmatch, known)):
                numbers = {cell: read(cell.replace(group, "").replace(point, ".")) for cell in known}
                if kind == "REAL" or all(abs(number) < 2**63 for number in numbers.values()):
                    return kind, [numbers.get(cell.strip()) for cell in cells]
    return "TEXT", [cell or None for cell in cells]


def _aggregate(function: Callable[[list[float]], float]) -> Any:
    class Aggregate(list[float]):
        def step(self, value: float | None) -> None:
            self.extend([] if value is None else [value])

        def finalize(self) -> float | None:
            with contextlib.suppress(statistics.StatisticsError):
                return function(self)
            return None

    return Aggregate
