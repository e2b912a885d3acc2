"""A prompt, filled in for each row of a table."""

import os
from typing import Any

from lemon_widgets.attachments.values import attachments_of, is_files, is_rich, message_with
from lemon_widgets.errors import LemonError
from lemon_widgets.presets.template import BRACES, Template
from lemon_widgets.runner.task import Asked
from lemon_widgets.tables.frames import rows_of, table_of


class Prompts:
    """`texts` has each row's prompt, or else the error that says why it has none."""

    def __init__(self, data: Any, template: Template) -> None:
        self.template, self.table = template, table_of(data, template.names[0] or "text")
        self.texts = list(map(self._filled, rows_of(self.table, template.names, BRACES)))

    def _filled(self, row: dict[str, Any]) -> Asked | LemonError:
        if all(isinstance(value, str) and not value.strip() for value in row.values()):
            return LemonError(f"Not asked: the value of {{{next(iter(row))}}} is blank.")
        try:
            attached = {
                name: attachments_of(value, name) for name, value in row.items() if _is_attached(value)
            }
            row = row | {name: " ".join(part.mark for part in parts) for name, parts in attached.items()}
            text = self.template.filled(row)
            return (
                message_with(text, [part for parts in attached.values() for part in parts])
                if attached
                else text
            )
        except LemonError as error:
            return LemonError(f"Not asked: {error}")


def _is_attached(value: Any) -> bool:
    """A path to a file that is gone must fail its row, and not be sent as a name."""
    return not isinstance(value, str | None) and (
        isinstance(value, os.PathLike) or is_rich(value) or is_files(value)
    )
