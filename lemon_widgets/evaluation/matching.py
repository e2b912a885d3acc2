"""Whether a reply's value is the expected one, whatever types a table and a schema hold them in."""

import ast
import contextlib
import functools
import json
import math
import re
import struct
import unicodedata
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar

from lemon_widgets.conversion import is_missing

T = TypeVar("T")

_SCALARS = frozenset([str, int, float, bool, type(None)])
_NUMBER = re.compile(r"[+-]?((\d{1,3}(,\d{3})+|\d+)(\.\d+)?|\.\d+)(e[+-]?\d{1,3})?")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ENDINGS = ".!?,;:…。！？、।؟۔"
_MARKS = ("**", "*", "__", "_", "``", '""', "''", "“”", "«»", "「」")


class Unordered(list[Any]):
    """The members of a set, which need not be hashable."""


def same(given: Any, expected: Any) -> bool:
    """A dict of expected fields says nothing of the others. A list, against one value, has the accepted answers."""
    given, expected = plain(given), plain(expected)
    if isinstance(given, dict | list) and isinstance(expected, str):
        expected = written(expected)
    if isinstance(expected, dict):
        given = written(given) if isinstance(given, str) else given
        return isinstance(given, dict) and all(same(given.get(key), value) for key, value in expected.items())
    if isinstance(given, list):
        return _same_members(given, expected if isinstance(expected, list) else [expected])
    if isinstance(expected, list):
        return any(same(given, accepted) for accepted in expected)
    if given is None or expected is None:
        return given in (None, "") and expected in (None, "")
    for kind, read in ((bool, boolean), (date, moment), (time, _clock)):
        if isinstance(given, kind) or isinstance(expected, kind):
            return _same_as(read(given), read(expected))
    if isinstance(given, int | float | Decimal) or isinstance(expected, int | float | Decimal):
        return _same_number(number(given), expected)
    return bare(str(given)) == bare(str(expected))


def plain(value: Any) -> Any:
    """A value without the types of NumPy, pandas, pydantic and enums."""
    if isinstance(value, Enum):
        value = value.value
    elif hasattr(value, "model_dump"):
        value = value.model_dump()
    elif hasattr(value, "tolist"):
        value = value.astype("datetime64[us]") if value.dtype.kind == "M" else value
        value = value.tolist()
    if isinstance(value, set | frozenset):
        return Unordered(sorted(value, key=str))
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, tuple) else None if is_missing(value) else value


def bare(text: str) -> str:
    """A text without its letter case, its final punctuation, and any emphasis or quotes around all of it."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    for _ in _MARKS:
        inner = text.rstrip(_ENDINGS + " ")
        if inner and any(inner[0] == mark[0] and inner[-1] == mark[-1] for mark in _MARKS):
            inner = inner[1:-1].strip()
        if inner == text or not any(map(str.isalnum, inner)):
            break
        text = inner
    return text


def number(value: Any) -> Decimal | None:
    if isinstance(value, int | float | Decimal):
        return Decimal(str(value + 0))
    text = bare(str(value)).replace("−", "-")
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None


def boolean(value: Any) -> bool | None:
    return _BOOLEANS.get(bare(str(value)).removesuffix(".0"))


def moment(value: Any) -> datetime | None:
    """A date stands for its midnight, and a time with no zone is in UTC, as in a column of `map`."""
    try:
        found = datetime.fromisoformat(bare(str(value)).upper())
    except ValueError:
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def _clock(value: Any) -> time | None:
    try:
        return time.fromisoformat(bare(str(value)).upper())
    except ValueError:
        return None


def _same_as(one: Any, other: Any) -> bool:
    return one is not None and one == other


def _same_number(given: Decimal | None, expected: Any) -> bool:
    """A float is held only to its own precision, which is that of 32 bits where it looks like one of those."""
    if given is None or not isinstance(expected, float):
        return _same_as(given, number(expected))
    if expected.is_integer():
        return float(given) == expected
    with contextlib.suppress(OverflowError):
        if struct.unpack("f", struct.pack("f", float(given)))[0] == expected:
            return True
    return math.isclose(given, expected, rel_tol=1e-14)


def _same_members(given: list[Any], expected: list[Any]) -> bool:
    if expected == [None] and not given:
        return True
    if isinstance(given, Unordered) or isinstance(expected, Unordered):
        is_all_given = all(any(same(one, other) for one in given) for other in expected)
        return is_all_given and all(any(same(one, other) for other in expected) for one in given)
    return len(given) == len(expected) and all(map(same, given, expected))


def written(text: str) -> Any:
    """A list or a dict as a CSV file holds it, in JSON or in Python. Any other text stays."""
    for parse in (json.loads, ast.literal_eval) if text.lstrip().startswith(("[", "{")) else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return plain(parse(text.strip()))
    return text


def once(function: Callable[..., T]) -> Callable[..., T]:
    """The function, called once for equal texts and numbers. A large table has few different labels."""
    cached = functools.lru_cache(maxsize=None, typed=True)(function)
    return lambda *values: (cached if _SCALARS.issuperset(map(type, values)) else function)(*values)
