"""Tables and arrays as text that holds every value. Their own screen text leaves values out."""

import contextlib
import csv
import hashlib
import io
import itertools
import json
import marshal
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import narwhals as nw

from lemon_widgets.attachments.content import Content, counted
from lemon_widgets.conversion import plain_value, series_values
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment

MAX_CELLS = 50_000_000
_KEPT_CHARACTERS = 50_000_000
_CELLS_AT_ONCE = 50_000
_COMMONEST = 5
_EXAMPLE_CHARACTERS = 40


class _Column(NamedTuple):
    name: str
    series: "nw.Series[Any]"

    def values(self, start: int, count: int) -> list[Any]:
        return list(map(plain_value, series_values(self.series[start : start + count])))


def table_attachment(name: str, table: Any) -> Attachment:
    _refuse_oversize(name, math.prod(table.shape) if hasattr(table, "shape") else len(table))
    columns = _columns(table)
    length = len(columns[0].series) if columns else 0
    rows = _kept(csv_lines(_rows(columns, length)))
    header = next(csv_lines([[column.name for column in columns]]))
    content = Content(rows, header, "\n".join(map(_described, columns)), length - len(rows), ",")
    rest = b"".join(_digest(column.series[len(rows) :]) for column in columns) if content.left_out else b""
    about = f"CSV, {counted(length, 'row')} × {counted(len(columns), 'column')}"
    return content.attached(name, "table", about, rest)


def array_attachment(name: str, array: Any) -> Attachment:
    import numpy

    _refuse_oversize(name, array.size)
    array = array if numpy.ma.isMaskedArray(array) else numpy.asarray(array)
    rows = _kept(json.dumps(plain_value(row), ensure_ascii=False, default=str) for row in array)
    summary = ""
    if array.dtype.kind in "iuf" and (known := numpy.ma.masked_invalid(array).compressed()).size:
        summary = (
            f"{array.size - known.size:,} missing or infinite, min {known.min()}, "
            f"mean {known.mean(dtype=float):.6g}, max {known.max()}"
        )
    tail = array[len(rows) :]
    rest = repr(tail.tolist()).encode() if array.dtype.hasobject else tail.tobytes()
    about = f"{array.dtype} array of shape {array.shape}, a line for each row"
    return Content(rows, "", summary, len(tail)).attached(name, "table", about, hashlib.sha256(rest).digest())


def _refuse_oversize(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise LemonError(
            f"{name} has {cells:,} values, and the limit is {MAX_CELLS:,}. Attach a sample of it."
        )


def _columns(table: Any) -> list[_Column]:
    if nw.dependencies.is_pandas_index(table):
        table = table.to_frame(index=False)
    if nw.dependencies.is_pandas_series(table):
        table = table.to_frame("value" if table.name is None else table.name)
    if nw.dependencies.is_pandas_dataframe(table):
        return _pandas_columns(table)
    found = nw.from_native(table, allow_series=True)
    series = [found] if isinstance(found, nw.Series) else found.iter_columns()
    return [_Column(each.name or "value", each) for each in series]


def _pandas_columns(table: Any) -> list[_Column]:
    """By position, since names may repeat. An index that says more than the row's number is a column too."""
    is_plain = table.index.names == [None] and table.index.equals(table.reset_index(drop=True).index)
    levels = [] if is_plain else [table.index.get_level_values(n) for n in range(table.index.nlevels)]
    named = [("index" if level.name is None else level.name, level.to_series()) for level in levels]
    return [
        _Column(
            " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name),
            nw.from_native(series.reset_index(drop=True).rename("value"), series_only=True),
        )
        for name, series in [*named, *table.items()]
    ]


def _rows(columns: list[_Column], length: int) -> Iterator[tuple[Any, ...]]:
    step = _CELLS_AT_ONCE // max(len(columns), 1) + 1
    for start in range(0, length, step):
        yield from zip(*(column.values(start, step) for column in columns), strict=True)


def csv_lines(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in rows:
        buffer.seek(0)
        buffer.truncate()
        writer.writerow(row)
        yield buffer.getvalue().removesuffix("\r\n")


def _kept(rows: Iterator[str]) -> list[str]:
    """The first rows, up to as many as can be queried."""
    rows, measured = itertools.tee(rows)
    ends = itertools.accumulate(len(row) + 1 for row in measured)
    return [row for row, _ in zip(rows, itertools.takewhile(_KEPT_CHARACTERS.__ge__, ends), strict=False)]


def _digest(series: "nw.Series[Any]") -> bytes:
    if series.implementation.is_pandas() and series.to_native().dtype != object:  # many times faster
        hashes = nw.get_native_namespace(series).util.hash_pandas_object(series.to_native(), index=False)
        return hashlib.sha256(hashes.to_numpy().tobytes()).digest()
    digest = hashlib.sha256()
    is_plain = series.dtype.is_integer() or series.dtype.is_float() or series.dtype in (nw.String, nw.Boolean)
    for start in range(0, len(series), _CELLS_AT_ONCE):
        if is_plain and not series.implementation.is_pandas():
            # Version 2 of this format writes equal values alike, and far faster than they can be printed.
            digest.update(marshal.dumps(series[start : start + _CELLS_AT_ONCE].to_list(), 2))
        else:
            digest.update(ascii(_Column("", series).values(start, _CELLS_AT_ONCE)).encode())
    return digest.digest()


def _described(column: _Column) -> str:
    series, native = column.series, column.series.to_native()
    facts = [f"{series.null_count():,} missing"]
    # Each library has types of its own, such as lists, that it cannot count or order.
    with contextlib.suppress(Exception):
        facts += _statistics(series.drop_nulls())
    kind = native.type if series.implementation.is_pyarrow() else native.dtype
    return f"- {column.name} ({kind}): {', '.join(facts)}"


def _statistics(known: "nw.Series[Any]") -> list[str]:
    if known.is_empty():
        return []
    if known.dtype.is_numeric():
        low, high = series_values(known[[int(known.arg_min() or 0), int(known.arg_max() or 0)]])
        return [
            f"min {low}",
            f"mean {known.mean():.6g}",
            f"max {high}",
            f"sum {known.sum():.10g}",
        ]
    if known.dtype.is_temporal():
        return [f"from {known.min()} to {known.max()}"]
    counts = known.alias("value").value_counts(sort=True, name="count")
    common = [
        f"{str(value)[:_EXAMPLE_CHARACTERS]!r} ({count:,})"
        for value, count in counts.head(_COMMONEST).iter_rows()
        if count > 1
    ]
    return [f"{len(counts):,} distinct", *([f"most often {', '.join(common)}"] if common else [])]
