"""Reading the user's table, and making one of the same kind with more columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from lemon_widgets.conversion import is_missing, series_values
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.schemas.columns import Column, ColumnType

_KINDS = "a pandas, polars or pyarrow table, a Series or a list"
_PANDAS_TYPES = {
    "text": "string",
    "integer": "Int64",
    "number": "Float64",
    "boolean": "boolean",
    "time": "datetime64[us, UTC]",
}


class Table(Protocol):
    @property
    def names(self) -> list[str]: ...

    def __len__(self) -> int: ...

    def values(self, name: str) -> list[Any]: ...

    def extended(self, columns: dict[str, Column]) -> Any:
        """A new table of the user's kind."""

    def taken(self, rows: list[int]) -> "Table":
        """The rows at these positions."""

    @property
    def index(self) -> Any:
        """The index, if the table is one of pandas."""


def table_of(data: Any, name: str) -> Table:
    """`name` is for the one column of a list of values, or of a Series that has no name."""
    if isinstance(data, str | bytes | Mapping):
        raise LemonError(f"The table is {_KINDS}, not {data!r:.60}.")
    if not isinstance(data, list | tuple) and (frame := _frame(data, name)) is not None:
        return frame
    if not isinstance(data, Iterable):
        raise LemonError(f"The table is {_KINDS}, not {data!r:.60}.")
    rows = list(data)
    has_fields = any(isinstance(row, Mapping) for row in rows)
    if has_fields and not all(isinstance(row, Mapping) for row in rows):
        raise LemonError(
            "A list holds either a dict for each row or a value for each row, and this one mixes them."
        )
    return _Rows(rows if has_fields else [{name: value} for value in rows])


def column(table: Table, name: str, advice: str = "") -> list[Any]:
    """A column's values, with None for each kind of missing value."""
    if name not in table.names and (table.names or len(table)):
        raise LemonError(f"The table has no column {name!r:.60}. {suggest(name, table.names)}{advice}")
    return [None if is_missing(value) else value for value in table.values(name)]


def rows_of(table: Table, names: list[str], advice: str = "") -> Iterator[dict[str, Any]]:
    """Each row's values in these columns. The name "" stands for the only column."""
    only = table.names[0] if len(table.names) == 1 else ""
    columns = [column(table, name or only, advice) for name in names]
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


class Expected(NamedTuple):
    """The right answer of each row. If they `are_columns`, each is a dict of several columns' values."""

    values: list[Any]
    are_columns: bool = False


def aligned(expected: Any, index: Any) -> Any:
    """Answers in a pandas Series or DataFrame, in the order of a table's `index`. Any others stay as they are."""
    if not (hasattr(expected, "loc") and hasattr(index, "isin")) or expected.index.equals(index):
        return expected
    if not (expected.index.is_unique and index.isin(expected.index).all()):
        raise LemonError(
            "The index of expected does not give one answer for each row of the table. "
            "To match them by position, pass its values as a list."
        )
    return expected.loc[index]


def expected_values(expected: Any, table: Table | None, count: int) -> Expected | None:
    """What an `expected=` argument stands for: a column, several columns, or a value for each row."""
    if expected is None:
        return None
    if isinstance(expected, str) and table is not None:
        return Expected(column(table, expected))
    expected = aligned(expected, None if table is None else table.index)
    expected = expected.to_pylist() if hasattr(expected, "to_pylist") else expected
    if hasattr(expected, "columns"):
        table = table_of(expected, "")
        expected = table.names
    values = (
        list(expected) if isinstance(expected, Iterable) and not isinstance(expected, str) else [expected]
    )
    if table is not None and values and all(isinstance(name, str) and name in table.names for name in values):
        values, are_columns = list(rows_of(table, values)), True
    else:
        values, are_columns = [None if is_missing(value) else value for value in values], False
    if len(values) != count or isinstance(expected, Mapping | set):
        raise LemonError(
            f"expected is a column's name, a list of them, or a list with a value for each of the {count:,} "
            f"prompts, not {expected!r:.60}."
        )
    return Expected(values, are_columns)


class _Rows:
    index = None

    def __init__(self, rows: list[Mapping[Any, Any]]) -> None:
        self._rows = rows
        self._keys = {str(key): key for row in rows for key in row}
        self.names = list(self._keys)

    def __len__(self) -> int:
        return len(self._rows)

    def values(self, name: str) -> list[Any]:
        return [row.get(self._keys[name]) for row in self._rows]

    def extended(self, columns: dict[str, Column]) -> Any:
        return [
            {**row, **{name: added.values[index] for name, added in columns.items()}}
            for index, row in enumerate(self._rows)
        ]

    def taken(self, rows: list[int]) -> Table:
        return _Rows([self._rows[row] for row in rows])


class _Frame:
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._keys = {str(key): key for key in frame.columns}
        self.names = list(self._keys)

    def __len__(self) -> int:
        return len(self._frame)

    def values(self, name: str) -> list[Any]:
        return series_values(self._frame.get_column(self._keys[name]))

    def extended(self, columns: dict[str, Column]) -> Any:
        import narwhals as nw

        backend = self._frame.implementation
        if backend.is_pandas():  # narwhals would pick NumPy's types, whose integers and booleans have no null
            native, pandas = self._frame.to_native().copy(), backend.to_native_namespace()
            for name, (kind, values) in columns.items():
                native[name] = pandas.Series(values, dtype=_PANDAS_TYPES.get(kind.name, object)).array
            return native
        added = [
            nw.new_series(name, list(map(kind.for_arrow, values)), _arrow_type(kind), backend=backend)
            for name, (kind, values) in columns.items()
        ]
        return self._frame.with_columns(*added).to_native()

    def taken(self, rows: list[int]) -> Table:
        return _Frame(self._frame[rows, :] if rows else self._frame.head(0))

    @property
    def index(self) -> Any:
        return self._frame.to_native().index if self._frame.implementation.is_pandas() else None


def _frame(data: Any, name: str) -> _Frame | None:
    import narwhals as nw

    try:
        found = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise LemonError(f"The table's columns need names of their own. {error}") from None
    if isinstance(found, nw.LazyFrame):
        raise LemonError("This table is lazy. Pass its rows, as collect() gives them.")
    if isinstance(found, nw.Series):
        found = (found.alias(name) if found.name in (None, "") else found).to_frame()
    return _Frame(found) if isinstance(found, nw.DataFrame) else None


def _arrow_type(kind: ColumnType) -> Any:
    import narwhals as nw

    if kind.name == "list":
        return nw.List(_arrow_type(kind.inner[""]))
    if kind.name == "object":
        return nw.Struct({name: _arrow_type(inner) for name, inner in kind.inner.items()})
    scalars = {"integer": nw.Int64, "number": nw.Float64, "boolean": nw.Boolean, "date": nw.Date}
    return nw.Datetime("us", "UTC") if kind.name == "time" else scalars.get(kind.name, nw.String)()
