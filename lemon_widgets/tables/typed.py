"""The typed table that a DataFrame or a file becomes. Its text, statistics, digest and SQL all come from it."""

import contextlib
import csv
import hashlib
import io
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy
import pyarrow as pa
import pyarrow.compute as pc

from lemon_widgets.conversion import plain_value
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended

MAX_CELLS = 50_000_000
TEXT = pa.large_string()


class TypedTable(NamedTuple):
    """Columns in Arrow, with what a reader of them must be told."""

    data: pa.Table
    # Sentences on how the table was read, for both the user and the model.
    notes: Sequence[str] = ()
    # For a table from a sheet, all that a person sees there, titles and totals too.
    written: str = ""

    @classmethod
    def of_frame(cls, frame: Any) -> "TypedTable":
        """A pandas, polars or pyarrow table or column, with the types that it has."""
        names, columns = [], []
        notes: list[str] = []
        for name, series in named_series(frame):
            names.append(mended(name))
            columns.append(_column(names[-1], series, notes))
        return cls(pa.table(columns, names=names), notes)

    @classmethod
    def from_bytes(cls, data: bytes) -> "TypedTable":
        """Raises `ValueError` for other bytes, at which a session file may point."""
        table = pa.ipc.open_file(data).read_all()
        table.validate(full=True)
        notes, written = json.loads((table.schema.metadata or {}).get(b"lemon", ""))
        return cls(table.replace_schema_metadata(), notes, written)

    def to_bytes(self) -> bytes:
        """A compressed Arrow file. It differs between versions of pyarrow, which `digest` does not."""
        table = self.data.replace_schema_metadata({"lemon": json.dumps([self.notes, self.written])})
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(buffer := io.BytesIO(), table.schema, options=options) as writer:
            writer.write_table(table)
        return buffer.getvalue()

    def digest(self) -> bytes:
        """A hash of the names, types and values. Session files hold it, so it must never change."""
        digest = hashlib.sha256()
        for name, column in zip(self.data.column_names, self.data.columns, strict=True):
            known, kind = column.drop_null(), str(column.type)
            if pa.types.is_nested(column.type):  # each library has its own types for lists
                known, kind = pa.chunked_array([[ascii(plain_value(each)) for each in known]], TEXT), "nested"
            digest.update(json.dumps([name, kind, len(column)]).encode())
            digest.update(numpy.packbits(column.is_null().to_numpy()).tobytes())
            if (pa.types.is_primitive(known.type) and not pa.types.is_time(known.type)) or not len(known):
                digest.update(known.to_numpy().tobytes())
                continue
            texts = (known if known.type == pa.large_binary() else known.cast(TEXT)).combine_chunks()
            ends = numpy.frombuffer(texts.buffers()[1], "int64")[texts.offset :][: len(texts) + 1]
            digest.update((ends - ends[0]).tobytes())
            digest.update(memoryview(texts.buffers()[2] or b"")[ends[0] : ends[-1]])
        return digest.digest()

    @property
    def header(self) -> str:
        return csv_lines([self.data.column_names])[0]

    def lines(self, places: Sequence[int] | None = None) -> list[str]:
        """Its rows as CSV, or those at some positions."""
        rows = self.data if places is None else self.data.take(pa.array(places, pa.int64()))
        return csv_lines(zip(*(map(plain_value, column) for column in rows.columns), strict=True))

    def text(self, longest: float = math.inf) -> str:
        """The whole table as text. It may stop once that has more than `longest` characters."""
        lines, size, step = [self.header], 0, 5000 // (self.data.num_columns + 1) + 1
        for start in range(0, 0 if self.written else len(self.data), step):
            lines += (more := TypedTable(self.data.slice(start, step)).lines())
            if (size := size + sum(map(len, more)) + len(more)) > longest:
                break
        return self.written or "\n".join(lines)


def refuse_too_many_cells(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise LemonError(f"{name} has {cells:,} values, and the limit is {MAX_CELLS:,}. Use a sample of it.")


def csv_lines(rows: Iterable[Iterable[Any]]) -> list[str]:
    lines = []
    for row in rows:
        csv.writer(buffer := io.StringIO()).writerow(row)
        lines.append(buffer.getvalue().removesuffix("\r\n"))
    return lines


def unique_names(header: Iterable[str], key: Callable[[str], str] = str) -> list[str]:
    """A name for each column. One that is blank, or whose `key` an earlier one has, gets a number."""
    names: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        given = cell.replace("\0", " ").strip() or f"column {place}"
        tried = itertools.chain([given], (f"{given} {number}" for number in itertools.count(2)))
        name = next(name for name in tried if key(name) not in names)
        names[key(name)] = name
    return list(names.values())


def array_of(values: list[Any]) -> "pa.Array | None":
    """Python values as a column, or None if no one type holds them all as they are."""
    kinds = {(type(value), bool(getattr(value, "tzinfo", None))) for value in values if value is not None}
    if kinds == {(int, False), (float, False)} or (len(kinds) <= 1 and (dict, False) not in kinds):
        with contextlib.suppress(pa.ArrowException, ValueError, OverflowError, TypeError):
            return _standard(pa.array(values))
    return None


def named_series(frame: Any) -> Iterator[tuple[str, Any]]:
    """Each column as a narwhals series. A pandas index that says more than the row's number is a column too."""
    import narwhals as nw

    if nw.dependencies.is_pandas_index(frame):
        frame = frame.to_frame(index=False)
    if nw.dependencies.is_pandas_series(frame):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if not nw.dependencies.is_pandas_dataframe(frame):
        found = nw.from_native(frame, allow_series=True)
        columns = [found] if isinstance(found, nw.Series) else found.iter_columns()
        yield from ((series.name or "value", series) for series in columns)
        return
    is_plain = frame.index.names == [None] and frame.index.equals(frame.reset_index(drop=True).index)
    levels = [] if is_plain else [frame.index.get_level_values(n) for n in range(frame.index.nlevels)]
    index = [("index" if level.name is None else level.name, level.to_series()) for level in levels]
    for name, series in [*index, *frame.items()]:
        label = " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
        yield label, nw.from_native(series.reset_index(drop=True).rename("value"), series_only=True)


def _column(name: str, series: Any, notes: list[str]) -> Any:
    """A narwhals series in Arrow. A column of objects has no type of its own, so its values are asked."""
    if str(series.dtype) != "Object":
        with contextlib.suppress(pa.ArrowException, ValueError, OverflowError, TypeError):
            array = series.to_arrow()
            if getattr(array.type, "ordered", False) and series.implementation.is_pandas():
                order = " < ".join(map(str, series.to_native().dtype.categories))
                notes.append(mended(f"SQL does not know the order of {name!r}: {order:.200}."))
            return _standard(array)
    values = list(map(plain_value, series.to_list()))
    if (array := array_of(values)) is not None:
        return array
    notes.append(f"The column {name!r} is text in SQL, which has no one type for its values.")
    return pa.array([None if value is None else mended(str(value)) for value in values], TEXT)


def _standard(array: Any) -> Any:
    """The same values in the one type that each kind has here, whichever library they come from.

    NaN becomes null, as in pandas. Raises `TypeError` for a type that SQL lacks.
    """
    kind, types = array.type, pa.types
    if isinstance(kind, pa.BaseExtensionType) or types.is_decimal256(kind):
        raise TypeError(kind)
    if types.is_dictionary(kind):
        return _standard(array.dictionary).take(array.indices)
    if types.is_floating(kind):  # by way of its digits, a 32-bit 19.99 stays 19.99
        wide = array if kind == pa.float64() else array.cast(pa.float32()).cast(TEXT).cast(pa.float64())
        return pc.if_else(pc.is_nan(wide), None, wide)
    if types.is_timestamp(kind):
        wanted = pa.timestamp("us", kind.tz)
    elif types.is_duration(kind):
        wanted = pa.duration("us")
    elif types.is_time(kind):
        wanted = pa.time64("us")
    elif types.is_integer(kind):
        wanted = pa.int64()
    elif "binary" in str(kind) and not types.is_nested(kind):
        wanted = pa.large_binary()
    else:
        wanted = TEXT if kind in (pa.null(), pa.string(), pa.string_view()) else kind
    try:
        return array.cast(wanted)
    except pa.ArrowInvalid:  # it would lose nanoseconds, or the top of an unsigned integer
        return array
