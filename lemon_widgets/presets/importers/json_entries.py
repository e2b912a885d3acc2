"""JSON as entries that know their lines, which the `json` module does not keep."""

import json
import math
import re
from collections.abc import Iterator

from lemon_widgets.presets.importers.entry import BadLine, Entry

# "[" also opens a section of an INI file. "/" opens a comment, which JSON then refuses by its line.
START = re.compile(r'\{|/[/*]|\[\s*+([][{"/]|\Z)')

_MAX_DEPTH = 64
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]|[^][{}\s,:"]+')
_SURROGATE = re.compile("[\ud800-\udfff]")

_Token = tuple[str, int]


def parse(text: str, *, key: str = "a preset", first_line: int = 1) -> Entry:
    """JSON as an entry. Raises `BadLine` for broken or deeply nested JSON, and for values that JSON lacks."""
    tokens = iter(list(_tokens(text, first_line)))
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        cause = f"{error.msg[0].lower()}{error.msg[1:]}".removesuffix(" at")
        raise BadLine(
            first_line + error.lineno - 1,
            f"the JSON is broken ({cause} at column {error.colno}). "
            "Look for a comment, or a missing or extra comma, quote or bracket.",
        ) from None
    return _entry(key, next(tokens), tokens)


def _tokens(text: str, first_line: int) -> Iterator[_Token]:
    depth = 0
    for line, content in enumerate(text.split("\n"), first_line):
        for token in _TOKEN.findall(content):
            depth += (token in ("{", "[")) - (token in ("}", "]"))
            if depth > _MAX_DEPTH:
                raise BadLine(line, f"the JSON is nested more than {_MAX_DEPTH} levels deep.")
            yield token, line


def _entry(key: str, token: _Token, rest: Iterator[_Token]) -> Entry:
    word, line = token
    children = []
    if word == "{":
        while (token := next(rest))[0] != "}":
            children.append(_entry(_scalar(key, token).value, next(rest), rest))
        return Entry(key, {child.key: child.value for child in children}, line, tuple(children))
    if word == "[":
        while (token := next(rest))[0] != "]":
            children.append(_entry(f"an item of {key:.80}", token, rest))
        return Entry(key, [child.value for child in children], line, tuple(children))
    return _scalar(key, token)


def _scalar(key: str, token: _Token) -> Entry:
    word, line = token
    if word[0] != '"' and word not in ("true", "false", "null") and not math.isfinite(float(word)):
        raise BadLine(line, f"{key!r:.80} must be a finite number, not {word:.20}.")
    value = json.loads(word)
    if isinstance(value, str) and _SURROGATE.search(value):
        raise BadLine(line, f"{key!r:.80} holds half of a character (a lone \\ud800 to \\udfff escape).")
    return Entry(key, value, line)
