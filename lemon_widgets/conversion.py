"""Any value as plain Python, and bytes as text. A library's own `repr` leaves values out, so none is sent."""

import dataclasses
import io
import json
import math
import re
import struct
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from enum import Enum
from typing import Any

_SCALARS = (str, int, bool, bytes)
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# What programs save today. With every encoding that there is, a short file is often taken for a rare one.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5", "cp874", "cp932", "cp949"),
    *(f"cp{page}" for page in range(1250, 1258)),
]


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN, or what pandas, NumPy or pyarrow has in their place."""
    kind = type(value).__name__
    if kind in ("NoneType", "NAType", "NaTType", "MaskedConstant"):
        return True
    if hasattr(value, "as_py"):
        return is_missing(value.as_py())
    is_number = (
        isinstance(value, float)
        or kind in ("Decimal", "datetime64", "timedelta64")
        or kind.startswith("float")
    )
    return is_number and bool(value != value)


def plain_value(value: Any, instead: Callable[[Any], Any] = lambda _value: None) -> Any:
    """The same values in lists, dicts, numbers and texts, with None for what is missing.

    `instead` is asked for each object, and may give what stands for it. An object that holds no values stays.
    """
    if type(value) in _SCALARS:
        return value
    if is_missing(value):
        return None
    if type(value) is float:
        return value
    if (given := instead(value)) is not None:
        return given
    value = _opened(value)
    if isinstance(value, Mapping):
        return {plain_value(key): plain_value(item, instead) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [plain_value(item, instead) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value


def text_of(value: Any) -> str:
    return str(plain_value(value))


def pluralized(number: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def spreadsheet_cell(value: Any) -> Any:
    """A value for a CSV file. A text that a spreadsheet would run as a formula gets an apostrophe, but -1 or + does not."""
    if isinstance(value, list | dict | set):
        value = json.dumps(
            value, ensure_ascii=False, default=lambda v: sorted(v, key=str) if isinstance(v, set) else str(v)
        )
    elif not isinstance(value, str | int | float | None):
        value = str(value.value if isinstance(value, Enum) else value)
    is_risky = (
        isinstance(value, str) and _FORMULA.match(value) and not re.fullmatch(r"[-+]+|[-+][\d.,]+%?", value)
    )
    return f"'{value}" if is_risky else value


def _opened(value: Any) -> Any:
    """One level of a container as a list or a dict, or a library's scalar as Python's."""
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, type):
        return value
    if library == "numpy" and hasattr(value, "dtype"):
        return _from_numpy(value)
    if library == "pyarrow" and hasattr(value, "as_py"):
        return _from_arrow(value)
    if library in ("pandas", "polars", "pyarrow"):
        return _from_table(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # its own order differs from run to run
    if isinstance(value, deque | KeysView | ValuesView | ItemsView):
        return list(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):
        return value.tolist()
    return _from_numpy(value.__array__()) if hasattr(value, "__array__") else value


def _from_numpy(value: Any) -> Any:
    if value.dtype.kind in "mM":  # as Python values, dates of nanosecond precision would be bare integers
        return list(value) if value.ndim else str(value)
    if value.dtype.kind == "f" and value.dtype.itemsize < 8:
        value = value.astype(str).astype(float)
    return value.tolist()


def _from_arrow(scalar: Any) -> Any:
    if str(scalar.type) == "float":
        return _single(scalar.as_py())
    if hasattr(scalar, "items"):
        return dict(scalar.items())
    return list(scalar) if hasattr(scalar, "values") else scalar.as_py()


def _from_table(value: Any) -> Any:
    import narwhals as nw

    found = nw.from_native(value, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(found, nw.Series):
        return series_values(found)
    if isinstance(found, nw.DataFrame):
        return {series.name: series_values(series) for series in found.iter_columns()}
    return list(value) if hasattr(value, "__len__") and not isinstance(value, str) else value


def series_values(series: Any) -> list[Any]:
    """The values of a narwhals column. A 32-bit float has the digits that it was given."""
    values = list(series.to_list())
    return [_narrowed(value, series.dtype) for value in values] if "Float32" in str(series.dtype) else values


def _narrowed(value: Any, kind: Any) -> Any:
    if isinstance(value, float) and str(kind) == "Float32":
        return _single(value)
    if isinstance(value, list) and hasattr(kind, "inner"):
        return [_narrowed(item, kind.inner) for item in value]
    if isinstance(value, dict) and hasattr(kind, "fields"):
        return {field.name: _narrowed(value[field.name], field.dtype) for field in kind.fields}
    return value


def _single(number: float) -> float:
    """The shortest decimal that is this 32-bit float."""
    tried = (
        float(f"{number:.{digits}g}")
        for digits in range(6, 10)
        if math.isfinite(number) and abs(number) < 3e38
    )
    return next((short for short in tried if struct.pack("f", short) == struct.pack("f", number)), number)


def sniffed(data: bytes) -> tuple[str | None, str]:
    """A file's text with Unix line ends, or None if it holds none, and its media type."""
    import chardet

    sample = data.replace(b"\x1b", b" ")  # the colours of a log would make it count as binary
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(data) + 1, include_encodings=_ENCODINGS
    )
    # A few accents say little, and the Western code page is by far the commonest.
    found = max(
        guesses, key=lambda guess: guess["confidence"] * (1.5 if guess["encoding"] == "Windows-1252" else 1)
    )
    text = found["encoding"] and io.TextIOWrapper(io.BytesIO(data), found["encoding"], "replace").read()
    return text, found["mime_type"] or ""
