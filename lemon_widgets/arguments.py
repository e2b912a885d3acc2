"""Checks of the plain arguments that users pass: numbers, texts and lists, from Python or from NumPy."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended


def whole_number(name: str, number: Any, least: int = 1) -> int:
    if not isinstance(number, Integral) or int(number) < least:
        raise LemonError(f"{name} is a whole number of {least} or more, not {number!r:.60}.")
    return int(number)


def as_int(number: Any) -> Any:
    """Python's integer for NumPy's. Any other value stays, for the caller to refuse."""
    return int(number) if isinstance(number, Integral) else number


def checked_text(text: Any, what: str = "A message") -> str:
    if not isinstance(text, str) or not text.strip():
        raise LemonError(f"{what} is text that is not empty, not {text!r:.60}.")
    return mended(str(text) if hasattr(text, "dtype") else text)


def one_or_more(what: str, value: Any, *kinds: type) -> list[Any]:
    """A list of texts, or of values of these kinds, from one of them or from several."""
    is_one = isinstance(value, (str, *kinds)) or not isinstance(value, Iterable)
    values = [value] if is_one else value.tolist() if hasattr(value, "tolist") else list(value)
    if not values or not all(isinstance(item, (str, *kinds)) and item for item in values):
        raise LemonError(f"This needs one or more {what}, not {value!r:.80}.")
    return values
