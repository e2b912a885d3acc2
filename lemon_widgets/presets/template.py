"""A prompt with `{column}` in it."""

import functools
import string
from collections.abc import Mapping
from typing import Any

from lemon_widgets.conversion import plain_value
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended

BRACES = " For a brace that is part of the prompt, write two: {{ or }}."


class Template:
    """A parsed prompt, whose `names` are its columns, with "" for `{}`. Raises `LemonError` if malformed."""

    def __init__(self, text: Any) -> None:
        if not isinstance(text, str):
            raise LemonError(f'The prompt is text such as "Label: {{text}}", not {text!r:.60}.')
        try:
            self._pieces = list(string.Formatter().parse(text))
        except ValueError as error:
            raise LemonError(f"The prompt cannot be read: {error}.{BRACES}") from None
        self.text = text
        self.names = list(dict.fromkeys(name for _, name, _, _ in self._pieces if name is not None))
        if not self.names:
            raise LemonError(
                'The prompt names no column, so every row would be the same. Write "Label: {text}".'
            )

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        """The texts before, between and after the values."""
        texts = [""]
        for text, name, _, _ in self._pieces:
            texts[-1] += text
            texts += [] if name is None else [""]
        return tuple(map(mended, texts))

    def filled(self, row: Mapping[str, Any]) -> str:
        """The prompt with a row's values. Raises `LemonError` with a clause that names the value at fault."""
        # A value is put in as it is and never read again, so braces in the data stay text.
        parts, formatter = [], string.Formatter()
        for text, name, form, conversion in self._pieces:
            parts.append(text)
            if name is None:
                continue
            value = plain_value(next(iter(row.values())) if not name and len(row) == 1 else row.get(name))
            if value is None:
                raise LemonError(f"the value of {{{name}}} is missing.")
            try:
                parts.append(format(formatter.convert_field(value, conversion), form or ""))
            except (ValueError, TypeError) as error:
                raise LemonError(f"the value of {{{name}}} does not suit its format ({error}).") from None
        return mended("".join(parts))


def values_in(prompt: str, parts: tuple[str, ...]) -> tuple[str, ...] | None:
    """The values that give this prompt between a template's `parts`, if any do."""
    first, *between, last = parts
    if not (prompt.startswith(first) and (rest := prompt[len(first) :]).endswith(last)):
        return None
    values, rest = [], rest[: len(rest) - len(last)]
    for text in between:
        if (index := rest.find(text)) < 0:
            return None
        values.append(rest[:index])
        rest = rest[index + len(text) :]
    return (*values, rest)
