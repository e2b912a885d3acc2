"""A prompt with `{column}` in it, filled in for each row of a table."""

import os
import string
from typing import Any

from lemon_widgets.attachments.values import attachments_of, is_rich, message_with
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended
from lemon_widgets.runner.item import Asked
from lemon_widgets.tables.frames import column, table_of

_BRACES = " For a brace that is part of the prompt, write two: {{ or }}."


class Prompts:
    """`texts` has each row's prompt, or else the error that says why it has none."""

    def __init__(self, data: Any, template: Any) -> None:
        if not isinstance(template, str):
            raise LemonError(f'The prompt is text such as "Label: {{text}}", not {template!r:.60}.')
        try:
            self._pieces = list(string.Formatter().parse(template))
        except ValueError as error:
            raise LemonError(f"The prompt cannot be read: {error}.{_BRACES}") from None
        used = list(dict.fromkeys(name for _, name, _, _ in self._pieces if name is not None))
        if not used:
            raise LemonError(
                'The prompt names no column, so every row would be the same. Write "Label: {text}".'
            )
        self.table = table = table_of(data, used[0] or "text")
        columns = [
            column(table, table.names[0] if not name and len(table.names) == 1 else name, _BRACES)
            for name in used
        ]
        self.texts = [self._filled(dict(zip(used, row, strict=True))) for row in zip(*columns, strict=True)]

    @property
    def template(self) -> tuple[str, ...]:
        """The texts before, between and after the values."""
        texts = [""]
        for text, name, _, _ in self._pieces:
            texts[-1] += text
            texts += [] if name is None else [""]
        return tuple(map(mended, texts))

    def _filled(self, row: dict[str, Any]) -> Asked | LemonError:
        if missing := [name for name, value in row.items() if value is None]:
            return LemonError(f"Not asked: the value of {{{missing[0]}}} is missing.")
        if all(isinstance(value, str) and not value.strip() for value in row.values()):
            return LemonError(f"Not asked: the value of {{{next(iter(row))}}} is blank.")
        try:
            attached = {
                name: attachments_of(value, name) for name, value in row.items() if _is_attached(value)
            }
            row = row | {name: " ".join(part.mark for part in parts) for name, parts in attached.items()}
            text = self._text(row)
            return (
                message_with(text, [part for parts in attached.values() for part in parts])
                if attached
                else text
            )
        except LemonError as error:
            return LemonError(f"Not asked: {error}")

    def _text(self, row: dict[str, Any]) -> str:
        # A value is put in as it is and never read again, so braces in the data stay text.
        parts, formatter = [], string.Formatter()
        for text, name, form, conversion in self._pieces:
            parts.append(text)
            if name is not None:
                try:
                    parts.append(format(formatter.convert_field(row[name], conversion), form or ""))
                except (ValueError, TypeError) as error:
                    raise LemonError(f"the value of {{{name}}} does not suit its format ({error}).") from None
        return mended("".join(parts))


def _is_attached(value: Any) -> bool:
    """A path to a file that is gone must fail its row, and not be sent as a name."""
    return not isinstance(value, str) and (isinstance(value, os.PathLike) or is_rich(value))
