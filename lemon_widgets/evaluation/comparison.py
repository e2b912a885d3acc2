"""`Comparison`, the result of `compare`, and the preview of one that is still running."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemon_widgets.arguments import as_int
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.evaluation.analysis import Analysis, expectation_of
from lemon_widgets.evaluation.comparison_report import SAVED_LINES, ComparisonReport
from lemon_widgets.evaluation.expectation import cell_counts
from lemon_widgets.evaluation.exports import as_csv, as_pandas
from lemon_widgets.evaluation.html import LONGEST_REPLY, MARKS, lines_table, paragraph, region
from lemon_widgets.evaluation.result import Result, SummaryRow, SummaryTable
from lemon_widgets.evaluation.row import Row, said
from lemon_widgets.evaluation.sheet import Sheet
from lemon_widgets.evaluation.verdict import Standing, columns
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model
from lemon_widgets.schemas.columns import TEXT, Column
from lemon_widgets.tables.frames import Table

if TYPE_CHECKING:
    import pandas


_MEASURES = ("scorer", "n", "errors", "mean", "low", "high", "p_value")
_ROWS_AS_TEXT = 20


class Comparison(Result):
    """What `Session.compare` returns. It displays as a verdict, and the replies side by side."""

    def __init__(
        self, analysis: Analysis, table: Table | None = None, *, follows_history: bool = False
    ) -> None:
        """The rows' cases are places in `table`."""
        self.rows, self._analysis, self._table = analysis.rows, analysis, table
        self._report = ComparisonReport(analysis, follows_history=follows_history)

    def summary(self) -> SummaryTable:
        """A row for each preset, model and score, the best first within each score.

        `n` counts the prompts with a score, and `errors` the requests and scorers that failed. `low` and `high` are
        a 95% interval of `mean`. `p_value` is that of a paired test against the best, Holm-corrected.
        """
        return SummaryTable(
            SummaryRow(
                preset=s.name.replace(f" on {s.rows[0].model}", ""),
                model=s.rows[0].model,
                **{key: getattr(s, key) for key in _MEASURES},
                macro_f1=self._analysis.macro_f1(s),
                seconds=s.seconds,
                tokens_per_second=s.median("tokens_per_second"),
            )
            for ranked in self._analysis.standings
            for s in ranked
        )

    @property
    def best(self) -> Preset | None:
        """The top preset by the first score. The verdict says whether its lead is more than chance."""
        top = self._analysis.standings[0][0]
        return None if top.mean is None else top.rows[0].preset

    @property
    def baseline(self) -> float | None:
        """The first score of always giving the commonest expected answer."""
        return self._analysis.baseline

    @property
    def agreement(self) -> float | None:
        """The share of the prompts to which all presets give the same answer, of those that all have answered."""
        return self._analysis.agreement

    def confusion(
        self, preset: Preset | str | None = None, *, model: str | None = None, field: str | None = None
    ) -> dict[Any, dict[Any, int]]:
        """`{expected: {given: count}}` for one preset, which is the best by default. A failed request gives None."""
        standing = self._column(preset, model)
        if not (expectation := expectation_of(standing.rows[0])):
            raise LemonError("confusion() needs a comparison with expected=.")
        if field not in (None, expectation.field, *expectation.fields):
            raise LemonError(f"No field {field!r:.60} is expected. {suggest(str(field), expectation.fields)}")
        if (found := self._analysis.confusion(standing, field if expectation.fields else None)) is None:
            which = f" Name one with field=: {', '.join(expectation.fields)}." if expectation.fields else ""
            raise LemonError(f"confusion() needs one value as each expected answer.{which}")
        return cell_counts(found)

    def errors(self, preset: Preset | str | None = None, *, model: str | None = None) -> Any:
        """The rows that one preset got wrong, as a table like the input, with its reply beside them."""
        standing = self._column(preset, model)
        expectation = expectation_of(standing.rows[0])
        if self._table is None or not (standing.scorer and (standing.is_share or expectation)):
            raise LemonError("errors() needs expected=, or a score that is right or wrong.")
        wrong: dict[int, Row] = {}
        for row in standing.rows:
            if row.has_failed:
                is_wrong = row.counts_as_wrong and standing.scorer not in row.scores
            elif expectation and not standing.is_share:
                is_wrong = expectation.scores(row)[None] is False
            else:
                is_wrong = row.scores.get(standing.scorer) == 0
            if is_wrong:
                wrong.setdefault(row.case, row)
        name = "reply"
        while name in self._table.names:
            name = f"{name}_given"
        replies = [None if row.has_failed else said(row) for row in wrong.values()]
        return self._table.taken(list(wrong)).extended({name: Column(TEXT, replies)})

    def _column(self, preset: Preset | str | None, model: str | None) -> Standing:
        ranked = [
            s for s in self._analysis.standings[0] if model is None or same_model(model, s.rows[0].model)
        ]
        found = [s for s in ranked if preset in (None, s.name, s.rows[0].preset)] or [
            s for s in ranked if preset in (s.rows[0].preset.id, s.rows[0].preset.name)
        ]
        names = ", ".join(standing.name for standing in found or self._analysis.standings[0])
        if not found:
            raise LemonError(f"This comparison has no such preset as {preset!r:.60}. It has: {names}.")
        if preset is not None and len(found) > 1:
            raise LemonError(
                f"Several columns have that preset. Pass model=, or one of these names: {names}."
            )
        return found[0]

    def page(self, number: int = 1, *, disagree: bool = False) -> Any:
        """Ten prompts with their replies, to display. `disagree` keeps to those on which the presets differ."""
        from IPython.display import HTML

        sheet, number = self._analysis.sheet, as_int(number)
        cases = sorted(sheet.disputed) if disagree else sheet.cases
        pages = max(-(-len(cases) // SAVED_LINES), 1)
        if not (isinstance(number, int) and 1 <= number <= pages):
            raise LemonError(f"The pages are 1 to {pages:,}, not {number!r:.40}.")
        where = f"Page {number:,} of {pages:,}." if cases else "The presets agree on every prompt."
        lines = [
            sheet.shown(case, LONGEST_REPLY)
            for case in cases[(number - 1) * SAVED_LINES : number * SAVED_LINES]
        ]
        return HTML(region("Comparison", paragraph(where) + lines_table(sheet.names, lines)))

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each reply: its settings and measures, the input's index and columns, and the parsed fields."""
        return as_pandas(self.rows, self._analysis.scorers, self._table)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The replies as CSV, written to `path` if one is given.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        written = as_csv(self.rows, self._analysis.scorers)
        if path is not None:
            try:  # Excel reads UTF-8 only after a byte-order mark
                Path(path).expanduser().write_bytes(written.encode("utf-8-sig", "replace"))
            except OSError as error:
                raise LemonError(f"{path} could not be written: {error.strerror}.") from None
        return written

    def __repr__(self) -> str:
        lines = [f"{row.preset.name}: {row.error or said(row)!r:.100}" for row in self.rows[:_ROWS_AS_TEXT]]
        verdicts = [*map(" ".join, self._analysis.verdicts), *self._analysis.field_scores]
        return "\n".join([f"Comparison of {len(self.rows)} replies", *verdicts, *lines])


def so_far(rows: Sequence[Row], scorer: str | None, *, most: int = 5) -> str:
    """The HTML of a running comparison: each column's counts, and the latest prompts.

    It has no verdict, which would invite stopping at a lucky moment.
    """
    if not rows:
        return ""
    sheet = Sheet(columns(sorted(rows, key=lambda row: (row.case, row.repeat))), scorer)
    latest = list(dict.fromkeys(row.case for row in reversed(rows)))[:most]
    counts = []
    for found in (Counter[str](map(sheet.outcome, column)) for column in sheet.columns):
        names = (name for name in ("right", "wrong", "failed", "answered") if found[name])
        counts.append(
            " · ".join(f"{MARKS.get(name, '')}{found[name]:,} {name}" for name in names) or "waiting"
        )
    return region(
        "Comparison", lines_table(sheet.names, [sheet.shown(case, LONGEST_REPLY) for case in latest], counts)
    )
