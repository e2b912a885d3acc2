"""The results of a comparison, and their exports."""

import csv
import functools
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.evaluation.markup import text
from lemon_widgets.evaluation.plot import plot
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.side_by_side import PAGE, SideBySide
from lemon_widgets.evaluation.verdict import Standing, columns, sentence, standings
from lemon_widgets.nbval_plugin import lasting_from
from lemon_widgets.redaction import masked
from lemon_widgets.widget_loader import widget

if TYPE_CHECKING:
    import pandas


_MEASURES = ("scorer", "n", "errors", "mean", "low", "high", "p_value")
_ROWS_AS_TEXT = 20
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


class SummaryRow(dict[str, Any]):
    """A dict whose keys can also be read as attributes, like the fields of a `Row`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"A summary's row has {', '.join(self)}, and no {name!r}.")
        return self[name]


class Summary(list[SummaryRow]):
    def _repr_html_(self) -> str:
        head = "".join(f"<th>{key}</th>" for key in (self[0] if self else ()))
        rows = ("".join(f"<td>{_shown(value)}</td>" for value in row.values()) for row in self)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def _shown(value: Any) -> str:
    return "" if value is None else f"{value:,.4g}" if isinstance(value, float) else text(str(value))


class Comparison:
    """What `Session.compare` returns. It displays as a verdict, a plot, and the replies side by side."""

    def __init__(self, rows: list[Row], session: object, scorers: Sequence[str] = ()) -> None:
        """`session` is what the buttons under the display act on."""
        self.rows = rows
        self._session, self._scorers = session, list(scorers)

    def summary(self) -> Summary:
        """A row for each preset, model and scorer, the best first within each scorer.

        `n` counts prompts, and `errors` failed requests, which score 0. `low` and `high` are a 95% interval of `mean`.
        `p_value` is that of a paired test against the best, Holm-corrected, and None for the best itself.
        """
        return Summary(
            SummaryRow(
                preset=s.rows[0].preset.name,
                model=s.rows[0].model,
                **{key: getattr(s, key) for key in _MEASURES},
            )
            for ranked in self._standings
            for s in ranked
        )

    @functools.cached_property
    def _standings(self) -> list[list[Standing]]:
        grouped = columns(self.rows)
        return [standings(grouped, scorer) for scorer in self._scorers] or [standings(grouped, None)]

    def page(self, number: int = 1, *, disagree: bool = False) -> Any:
        """Ten prompts with their replies, to display. `disagree` keeps to those on which the presets differ."""
        from IPython.display import HTML

        table = SideBySide(self.rows)
        cases = [case for case in table.cases if not disagree or case.is_disputed]
        pages = max(-(-len(cases) // PAGE), 1)
        if not (isinstance(number, int) and 1 <= number <= pages):
            raise LemonError(f"The pages are 1 to {pages:,}, not {number!r:.40}.")
        where = f"Page {number:,} of {pages:,}." if cases else "The presets agree on every prompt."
        return HTML(table.page(cases[(number - 1) * PAGE : number * PAGE], f"<p>{where}</p>"))

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each reply, and one column for each setting and measure."""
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
        settings = [masked("", row.settings) for row in self.rows]
        has_expected = any(row.expected is not None for row in self.rows)
        keys = dict.fromkeys(key for values in settings for key in values)
        return [
            {"prompt": row.prompt, "model": row.model, "preset": row.preset.name, "repeat": row.repeat}
            | {key: values.get(key) for key in keys}
            | {"text": row.text, "reasoning": row.reasoning, "finish_reason": row.finish_reason}
            | {"prompt_tokens": row.usage.prompt_tokens, "completion_tokens": row.usage.completion_tokens}
            | {"first_token_seconds": row.first_token_seconds, "tokens_per_second": row.tokens_per_second}
            | {"load_seconds": row.load_seconds, "score": row.score, "error": row.error}
            | ({"expected": row.expected} if has_expected else {})
            | {f"score_{name}": row.scores.get(name) for name in self._scorers if self._scorers != ["score"]}
            for row, values in zip(self.rows, settings, strict=True)
        ]

    def __repr__(self) -> str:
        lines = [f"{row.preset.name}: {row.error or row.text!r:.100}" for row in self.rows[:_ROWS_AS_TEXT]]
        return "\n".join([f"Comparison of {len(self.rows)} replies", *self._sentences(), *lines])

    def _sentences(self) -> list[str]:
        if any(row.image for row in self.rows):  # pictures are judged by eye
            return []
        several = len(self._standings) > 1
        return [
            (f"By {ranked[0].scorer}: " if several else "") + sentence(ranked) for ranked in self._standings
        ]

    def _repr_html_(self) -> str:
        weight = "bold" if self._scorers else "normal"
        verdicts = "".join(
            f'<p style="font-weight:{weight};margin:.3em 0">{text(words)}</p>' for words in self._sentences()
        )
        return SideBySide(self.rows).whole(verdicts + "".join(map(plot, self._standings)))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        # Two outputs, because a saved notebook shows only an error for one that holds a widget.
        display(
            {"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True, metadata=lasting_from()
        )
        display(widget("comparison.PresetChooser", self._session, self.rows))


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    elif not isinstance(value, str | int | float | None):
        value = str(value)
    risky = isinstance(value, str) and (
        value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{value}" if risky else value
