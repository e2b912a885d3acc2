"""SQL on typed tables, in DuckDB: their names, definitions and statistics, and the queries that a model sends."""

import json
import math
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Container, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from lemon_widgets.errors import LemonError
from lemon_widgets.tables.typed import TypedTable, csv_lines, unique_names

_SECONDS, _MOST_ROWS, _MOST_CHARACTERS = 10, 100, 8000
# Without this, a small model sends the same query again and again.
_GO_ON = "\nIf this answers the question, say so in words now."


def table_name(label: str, taken: Container[str]) -> str:
    """A name for the attachment with this label that needs no quotes, and is not taken."""
    with duckdb.connect() as database:
        reserved = database.sql(
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
        ).fetchall()
    bare = re.sub(r"\W+", "_", re.sub(r"\.(csv|tsv|parquet|xl\w+|ods)\b", "", label.lower())).strip("_")
    bare = f"data_{bare}".removesuffix("_table") if not bare[:1].isalpha() or (bare,) in reserved else bare
    return next(
        name for number in count(1) if (name := f"{bare}_{number}" if number > 1 else bare) not in taken
    )


def definition(name: str, table: TypedTable) -> str:
    """The table's name, and its columns with their types, as CREATE TABLE has them."""
    with duckdb.connect() as database:
        relation = database.from_arrow(_for_sql(table))
        columns = (
            f"{_quoted(each)} {kind}" for each, kind in zip(relation.columns, relation.types, strict=True)
        )
        return f"{_quoted(name)} ({', '.join(columns)})"


def statistics(table: TypedTable) -> Iterator[str]:
    """A line for each column, with figures over all rows."""
    data = _for_sql(table)
    with duckdb.connect(config={"temp_directory": "", "threads": 1}) as database:
        for name, column in zip(data.column_names, data.columns, strict=True):
            relation = database.from_arrow(pa.table({"x": column.drop_null()}))
            facts = _facts(relation, column) if column.null_count < len(column) else []
            yield f"- {name} ({relation.types[0]}): {', '.join([f'{column.null_count:,} missing', *facts])}"


def _facts(relation: duckdb.DuckDBPyRelation, column: Any) -> list[str]:
    if pa.types.is_temporal(column.type):
        return [f"from {pc.min(column)} to {pc.max(column)}"] if not pa.types.is_duration(column.type) else []
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or pa.types.is_decimal(column.type)
    ):
        [(low, mean, high, total)] = relation.aggregate(
            "min(x), sum(x::DOUBLE) / count(x), max(x), sum(x)"
        ).fetchall()
        return [f"min {low}", f"mean {mean:.6g}", f"max {high}", f"sum {_rounded(total)}"]
    counts = relation.aggregate("x, count(*) AS n", "x")
    top = (
        counts.project("left(x::VARCHAR, 40) AS x, n, count(*) OVER ()")
        .order("n DESC, x")
        .limit(5)
        .fetchall()
    )
    common = ", ".join(f"{value!r} ({number:,})" for value, number, _ in top if number > 1)
    return [f"{top[0][2]:,} distinct", *([f"most often {common}"] if common else [])]


def query(tables: dict[str, Callable[[], TypedTable]], sql: str) -> str:
    """The result of a model's query, as CSV. Raises `LemonError` with words for the model.

    `tables` has a function that reads each, since a query needs only those that it names.
    """
    words = set(re.findall(r"\w+", sql.lower()))
    used = {name: _for_sql(read()) for name, read in tables.items() if name in words}
    columns = [column for table in used.values() for column in table.columns]
    zone = next((column.type.tz for column in columns if getattr(column.type, "tz", None)), "")
    if hours := re.fullmatch(r"([-+]\d\d):00", zone):
        zone = f"Etc/GMT{-int(hours[1]):+}"  # in these names, the sign is the other way round
    outcome = _in_process(sql, used, zone, _SECONDS, _MOST_ROWS + 1, _MOST_CHARACTERS)
    if "error" in outcome:
        known = "; ".join(
            definition(name, TypedTable(used[name])) if name in used else _quoted(name) for name in tables
        )
        raise LemonError(
            f"The query failed: {outcome['error']}. Send one DuckDB SELECT. The tables: {known:.2000}"
        )
    rows = outcome["rows"]
    noisy = pa.array({cell for row in rows for cell in row if _rounded(cell) != cell}, pa.float64())
    # A value that a table holds keeps all of its digits.
    held = {
        value
        for column in columns
        if len(noisy) and column.type == noisy.type
        for value in column.filter(pc.is_in(column, noisy)).unique().to_pylist()
    }
    shown = ([cell if cell in held else _rounded(cell) for cell in row] for row in rows[:_MOST_ROWS])
    text = "\n".join(csv_lines([outcome["names"], *shown]))
    in_zone = f"\n(Days and hours are those of {outcome['zone']}.)" if zone else ""
    if len(rows) > _MOST_ROWS or len(text) > _MOST_CHARACTERS:
        return f"{text[:_MOST_CHARACTERS]}{in_zone}\n(The result is cut here. Count or aggregate in SQL, or narrow it.)"
    return f"{text}{in_zone}\n{_GO_ON if rows else '(No row matches.)'}"


def _in_process(*request: Any) -> dict[str, Any]:
    # With -P, a module of the user's is never taken for one of the libraries.
    command = [sys.executable, "-P", str(Path(__file__).with_name("sql_process.py"))]
    try:
        done = subprocess.run(
            command, input=pickle.dumps(request, 5), capture_output=True, timeout=_SECONDS + 50, check=True
        )
        return dict(json.loads(done.stdout.splitlines()[-1]))
    except (subprocess.SubprocessError, OSError, ValueError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip().rpartition("\n")[2]
        return {"error": f"the database stopped ({said or type(error).__name__:.200})"}


def _rounded(cell: Any) -> Any:
    """A float without the noise that arithmetic leaves: 12 digits, and more where it needs them to show cents."""
    if not (isinstance(cell, float) and cell and math.isfinite(cell)):
        return cell
    return round(cell, max(2, 11 - math.floor(math.log10(abs(cell)))))


def _for_sql(table: TypedTable) -> pa.Table:
    """In SQL, names that differ only in their letter case are one name."""
    return table.data.rename_columns(unique_names(table.data.column_names, str.casefold))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
