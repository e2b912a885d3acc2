"""A value from a file with its line number, and its conversion to the type that is wanted."""

import math
import re
import reprlib
from dataclasses import dataclass
from typing import Any

_NUMBER = re.compile(r"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)(e[+-]?[0-9]++)?", re.IGNORECASE)
# Ollama prints a large count as 1.048576e+06. "16.000" is refused: it may mean 16 or 16000.
_WHOLE = re.compile(r"([+-]?[0-9]{1,20})(?:\.0)?|[0-9]\.?[0-9]*+e\+?[0-9]{1,2}", re.IGNORECASE)
_BOOLEANS = {
    **dict.fromkeys(["true", "on", "yes", "enabled", "1"], True),
    **dict.fromkeys(["false", "off", "no", "disabled", "0"], False),
}


class BadLine(Exception):
    """A fault in a file. `parse_presets` adds the file's name and raises it as a `PresetError`."""

    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(cause)
        self.line = line
        self.cause = cause


@dataclass(frozen=True)
class Entry:
    """A value and its line. `key` is as the file spells it. A JSON object or list has `children`."""

    key: str
    value: Any
    line: int
    children: tuple["Entry", ...] = ()

    def error(self, cause: str) -> BadLine:
        return BadLine(self.line, cause)

    def must_be(self, wanted: str) -> BadLine:
        return self.error(f"{self.key:.80} must be {wanted}, not {reprlib.repr(self.value)}.")

    @property
    def empty(self) -> bool:
        return self.value in (None, "", [], {})

    def members(self) -> dict[str, "Entry"]:
        """The entries of an object that are not null, by their keys in lower case."""
        if not isinstance(self.value, dict):
            raise self.must_be("a JSON object")
        members: dict[str, Entry] = {}
        for child in self.children:
            earlier = members.setdefault(child.key.strip().lower(), child)
            if earlier.value != child.value:
                raise child.error(f"{child.key!r:.80} has another value on line {earlier.line}. Keep one.")
        return {key: child for key, child in members.items() if child.value is not None}

    def items(self) -> list["Entry"]:
        if not isinstance(self.value, list):
            raise self.must_be("a list")
        return list(self.children)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.must_be("text")
        return self.value

    def texts(self) -> list[str]:
        """A list of texts, where one text counts as a list. Empty ones are dropped."""
        entries = [self] if isinstance(self.value, str) else self.items()
        return [entry.value for entry in entries if entry.text()]

    def number(self) -> float:
        if not (_NUMBER.fullmatch(self._word()) and math.isfinite(float(self._word()))):
            raise self.must_be("a number such as 0.5")
        return float(self._word())

    def whole(self) -> int:
        match = _WHOLE.fullmatch(self._word())
        if match and match[1]:
            return int(match[1])
        if match and self.number().is_integer():
            return int(self.number())
        raise self.must_be("a whole number such as 4096")

    def boolean(self) -> bool:
        if self._word() not in _BOOLEANS:
            raise self.must_be("true or false")
        return _BOOLEANS[self._word()]

    def choice(self, *choices: str) -> str:
        if self._word() not in choices:
            raise self.must_be(f"one of {', '.join(choices)}")
        return self._word()

    def unquoted(self) -> str:
        """The value as text, without a pair of quotes around it."""
        text = str(self.value).strip()
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "\"'" else text

    def _word(self) -> str:
        return self.unquoted().lower()
