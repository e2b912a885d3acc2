"""The results of a comparison, and their exports."""

import csv
import inspect
import io
import math
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemon_widgets.batch.row import Row
from lemon_widgets.batch.table import side_by_side
from lemon_widgets.display import widget
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.presets.diff import show

if TYPE_CHECKING:
    import pandas


_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


class Comparison:
    """What `Session.compare` returns. It displays as replies side by side."""

    def __init__(self, rows: list[Row], session: object) -> None:
        """`session` is what the buttons under the display act on."""
        self.rows = rows
        self._session = session

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each run, and one column for each setting and measure."""
        try:
            import pandas
        except ImportError:
            raise missing_extra("lab", "to_pandas()") from None
        return pandas.DataFrame(self._table())

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The table as CSV, written to `path` if one is given.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        table, buffer = self._table(), io.StringIO()
        writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([map(_cell, table[0]), *(map(_cell, row.values()) for row in table)])
        if path is not None:
            try:  # Excel reads UTF-8 only after a byte-order mark
                Path(path).expanduser().write_bytes(buffer.getvalue().encode("utf-8-sig", "replace"))
            except OSError as error:
                raise LemonError(f"{path} could not be written: {error.strerror}.") from None
        return buffer.getvalue()

    def _table(self) -> list[dict[str, Any]]:
        settings = [row.settings for row in self.rows]
        keys = dict.fromkeys(key for values in settings for key in values)
        return [
            {"prompt": row.prompt, "model": row.model, "preset": row.preset.name, "repeat": row.repeat}
            | {key: values.get(key) for key in keys}
            | {"text": row.text, "reasoning": row.reasoning, "finish_reason": row.finish_reason}
            | {"prompt_tokens": row.usage.prompt_tokens, "completion_tokens": row.usage.completion_tokens}
            | {"first_token_seconds": row.first_token_seconds, "tokens_per_second": row.tokens_per_second}
            | {"load_seconds": row.load_seconds, "score": row.score, "error": row.error}
            for row, values in zip(self.rows, settings, strict=True)
        ]

    def __repr__(self) -> str:
        lines = [f"{row.preset.name}: {row.error or row.text!r:.100}" for row in self.rows]
        return "\n".join([f"Comparison of {len(self.rows)} runs", *lines])

    def _repr_html_(self) -> str:
        return side_by_side(self.rows)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        # Two outputs, because a saved notebook shows only an error for one that holds a widget.
        display({"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True)
        display(widget("comparison.PresetChooser", self._session, self.rows))


def _cell(value: Any) -> Any:
    value = show("", value) if isinstance(value, list | dict) else value
    risky = isinstance(value, str) and (
        value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{value}" if risky else value


def scored(row: Row, score: Callable[..., float] | None) -> Row:
    """Scores are not saved, so an edited function applies to replayed runs too."""
    if row.error or score is None:
        return row
    try:
        inspect.signature(score).bind(row.text)
        arguments: tuple[str, ...] = (row.text,)
    except TypeError:
        arguments = row.prompt, row.text
    except ValueError:  # a built-in with no signature, such as `int`
        arguments = (row.text,)
    try:
        value = float(score(*arguments))
    except Exception as error:  # one odd reply must not cost the other rows
        return replace(row, error=f"The score function raised {type(error).__name__}: {error}")
    return replace(row, score=value if math.isfinite(value) else None)
