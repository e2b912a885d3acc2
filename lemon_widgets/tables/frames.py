"""Reading the user's table, and making one of the same kind with more columns."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.tables.columns import Column, ColumnType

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


def is_missing(value: Any) -> bool:
    return (
        value is None
        or (isinstance(value, float) and value != value)
        or type(value).__name__ in ("NAType", "NaTType")
    )


class _Rows:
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


class _Frame:
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._keys = {str(key): key for key in frame.columns}
        self.names = list(self._keys)

    def __len__(self) -> int:
        return len(self._frame)

    def values(self, name: str) -> list[Any]:
        return list(self._frame.get_column(self._keys[name]).to_list())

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
