"""The results of a comparison, and their exports."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.evaluation.expectation import Confusion, Expectation, counted, macro_f1
from lemon_widgets.evaluation.exports import as_csv, as_pandas
from lemon_widgets.evaluation.markup import paragraph, paragraphs, region, text
from lemon_widgets.evaluation.matching import once
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.evaluation.sheet import Sheet
from lemon_widgets.evaluation.summary_html import PAGE, figures, table
from lemon_widgets.evaluation.verdict import Standing, columns, listing, sentences, standings
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model
from lemon_widgets.schemas.columns import TEXT, Column
from lemon_widgets.tables.frames import Table
from lemon_widgets.widget_loader import display_widget, widget

if TYPE_CHECKING:
    import pandas


_MEASURES = ("scorer", "n", "errors", "mean", "low", "high", "p_value")
_ROWS_AS_TEXT = 20
_LONGEST_ANSWER = 60
_PICTURE_LINES = 4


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
    """What `Session.compare` returns. It displays as a verdict, and the replies side by side."""

    def __init__(
        self,
        rows: list[Row],
        session: object,
        scorers: Sequence[str] = (),
        scoring: Scoring | None = None,
        source: Table | None = None,
        *,
        follows_history: bool = False,
    ) -> None:
        """`session` is what the buttons under the display act on. The rows' cases are places in `source`."""
        self.rows = rows
        self._session, self._scorers, self._scoring, self._table = session, list(scorers), scoring, source
        self._follows_history, self._confusions = follows_history, dict[object, Confusion | None]()
        self._fields = scoring.fields if scoring else {}

    def summary(self) -> Summary:
        """A row for each preset, model and score, the best first within each score.

        `n` counts the prompts with a score, and `errors` the requests and scorers that failed. `low` and `high` are
        a 95% interval of `mean`. `p_value` is that of a paired test against the best, Holm-corrected.
        """
        return Summary(
            SummaryRow(
                preset=s.name.replace(f" on {s.rows[0].model}", ""),
                model=s.rows[0].model,
                **{key: getattr(s, key) for key in _MEASURES},
                macro_f1=self._macro_f1(s),
                seconds=s.median("seconds"),
                tokens_per_second=s.median("tokens_per_second"),
            )
            for ranked in self._standings
            for s in ranked
        )

    @property
    def best(self) -> Preset | None:
        """The top preset by the first score. The verdict says whether its lead is more than chance."""
        top = self._standings[0][0]
        return None if top.mean is None else top.rows[0].preset

    @functools.cached_property
    def baseline(self) -> float | None:
        """The first score of always giving the commonest expected answer."""
        rows = self._expected_rows
        return (
            self._scoring.of_answers(rows, [self._commonest] * len(rows)) if self._scoring and rows else None
        )

    def confusion(
        self, preset: Preset | str | None = None, *, model: str | None = None, field: str | None = None
    ) -> dict[Any, dict[Any, int]]:
        """`{expected: {given: count}}` for one preset, which is the best by default. A failed request gives None."""
        standing = self._column(preset, model)
        if not (expectation := self._expectation(standing.rows[0])):
            raise LemonError("confusion() needs a comparison with expected=.")
        if field not in (None, expectation.field, *expectation.fields):
            raise LemonError(f"No field {field!r:.60} is expected. {suggest(str(field), expectation.fields)}")
        if (found := self._confusion(standing, field if expectation.fields else None)) is None:
            which = f" Name one with field=: {', '.join(expectation.fields)}." if expectation.fields else ""
            raise LemonError(f"confusion() needs one value as each expected answer.{which}")
        return counted(found)

    def errors(self, preset: Preset | str | None = None, *, model: str | None = None) -> Any:
        """The rows that one preset got wrong, as a table like the input, with its reply beside them."""
        standing = self._column(preset, model)
        expectation = self._expectation(standing.rows[0])
        if self._table is None or not (standing.scorer and (standing.is_share or expectation)):
            raise LemonError("errors() needs expected=, or a score that is right or wrong.")
        wrong: dict[int, Row] = {}
        for row in standing.rows:
            if row.has_failed:
                is_wrong = standing.scorer not in row.scores
            elif expectation and not standing.is_share:
                is_wrong = expectation.scores(row)[None] is False
            else:
                is_wrong = row.scores.get(standing.scorer) == 0
            if is_wrong:
                wrong.setdefault(row.case, row)
        name = "reply"
        while name in self._table.names:
            name = f"{name}_given"
        replies = [None if row.has_failed else row._said for row in wrong.values()]
        return self._table.taken(list(wrong)).extended({name: Column(TEXT, replies)})

    @functools.cached_property
    def _columns(self) -> list[list[Row]]:
        return columns(self.rows)

    @functools.cached_property
    def _standings(self) -> list[list[Standing]]:
        grouped = self._columns
        return [standings(grouped, scorer) for scorer in self._scorers] or [standings(grouped, None)]

    def _column(self, preset: Preset | str | None, model: str | None) -> Standing:
        ranked = [s for s in self._standings[0] if model is None or same_model(model, s.rows[0].model)]
        found = [s for s in ranked if preset in (None, s.name, s.rows[0].preset)] or [
            s for s in ranked if preset in (s.rows[0].preset.id, s.rows[0].preset.name)
        ]
        names = ", ".join(standing.name for standing in found or self._standings[0])
        if not found:
            raise LemonError(f"This comparison has no such preset as {preset!r:.60}. It has: {names}.")
        if preset is not None and len(found) > 1:
            raise LemonError(
                f"Several columns have that preset. Pass model=, or one of these names: {names}."
            )
        return found[0]

    def _expectation(self, row: Row) -> Expectation | None:
        expectation = self._scoring.expectations.get(row.preset) if self._scoring else None
        return expectation if expectation and expectation.is_clear else None

    def _macro_f1(self, standing: Standing) -> float | None:
        field, expectation = self._fields.get(standing.scorer or ""), self._expectation(standing.rows[0])
        if not (expectation and (found := self._confusion(standing, field))):
            return None
        return macro_f1(counted(found), counts_others=expectation.has_labels(field))

    def _confusion(self, standing: Standing, field: str | None) -> Confusion | None:
        if (key := (standing.name, field)) not in self._confusions:
            expectation = self._expectation(standing.rows[0])
            self._confusions[key] = expectation.confusion(standing.rows, field) if expectation else None
        return self._confusions[key]

    @functools.cached_property
    def _expected_rows(self) -> list[Row]:
        """A row for each prompt that has an expected answer."""
        if not (expectation := self._expectation(self.rows[0])):
            return []
        counts = once(expectation.counts)
        return [row for row in self._columns[0] if not row.repeat and counts(row.expected)]

    @functools.cached_property
    def _commonest(self) -> Any:
        expectation = self._expectation(self.rows[0])
        return expectation and expectation.commonest(row.expected for row in self._expected_rows)

    def page(self, number: int = 1, *, disagree: bool = False) -> Any:
        """Ten prompts with their replies, to display. `disagree` keeps to those on which the presets differ."""
        from IPython.display import HTML

        sheet = self._sheet
        lines = sorted(sheet.disputed) if disagree else sheet.cases
        pages = max(-(-len(lines) // PAGE), 1)
        if not (isinstance(number, int) and 1 <= number <= pages):
            raise LemonError(f"The pages are 1 to {pages:,}, not {number!r:.40}.")
        where = f"Page {number:,} of {pages:,}." if lines else "The presets agree on every prompt."
        return HTML(
            region("Comparison", paragraph(where) + table(sheet, lines[(number - 1) * PAGE : number * PAGE]))
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each reply: its settings and measures, the input's index and columns, and the parsed fields."""
        return as_pandas(self.rows, self._scorers, self._table)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The replies as CSV, written to `path` if one is given.

        Text that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        written = as_csv(self.rows, self._scorers)
        if path is not None:
            try:  # Excel reads UTF-8 only after a byte-order mark
                Path(path).expanduser().write_bytes(written.encode("utf-8-sig", "replace"))
            except OSError as error:
                raise LemonError(f"{path} could not be written: {error.strerror}.") from None
        return written

    def __repr__(self) -> str:
        lines = [f"{row.preset.name}: {row.error or row._said!r:.100}" for row in self.rows[:_ROWS_AS_TEXT]]
        return "\n".join(
            [
                f"Comparison of {len(self.rows)} replies",
                *map(" ".join, self._verdicts),
                *self._field_scores,
                *lines,
            ]
        )

    @functools.cached_property
    def _verdicts(self) -> list[list[str]]:
        """The sentences of each score."""
        if any(row.image for row in self.rows):  # pictures are judged by eye
            return []
        whole = self._whole_standings
        said = list(map(sentences, whole))
        for ranked, own in zip(whole, said, strict=True) if len(whole) > 1 else ():
            own[0] = f"By {ranked[0].scorer}: {own[0]}"
        if self._scoring and self._scoring.is_by_equality and whole[0][0].mean is not None:
            always = json.dumps(self._commonest, ensure_ascii=False, default=str)
            always = always if len(always) <= _LONGEST_ANSWER else "the commonest answer"
            said[0].append(f"Always {always} scores {whole[0][0].shown(self.baseline)}.")
        return said

    @property
    def _paragraphs(self) -> list[str]:
        """The first verdict stands alone."""
        first, *others = self._verdicts or [[""]]
        return list(filter(None, [first[0], " ".join(first[1:]), *map(" ".join, others)]))

    @property
    def _field_scores(self) -> list[str]:
        said = []
        for ranked in (ranked for ranked in self._standings if ranked[0].scorer in self._fields):
            said.append(f"The field {self._fields[ranked[0].scorer or '']}: {listing(ranked)}.")
        return said

    @property
    def _whole_standings(self) -> list[list[Standing]]:
        return [ranked for ranked in self._standings if ranked[0].scorer not in self._fields]

    @functools.cached_property
    def _sheet(self) -> Sheet:
        first = self._standings[0][0]
        return Sheet(self._columns, first.scorer if first.is_share else None)

    def _in_order(self, ranked: list[Standing]) -> list[Standing]:
        """In the order of the columns."""
        return sorted(ranked, key=lambda standing: self._sheet.names.index(standing.name))

    def _table_html(self) -> str:
        sheet = self._sheet
        lines = sheet.cases[: PAGE if not any(row.image for row in self.rows) else _PICTURE_LINES]
        rest = f"The first {len(lines):,} of {len(sheet.cases):,} prompts. Run the cell to see them all."
        shown = table(sheet, lines, figures(sheet, self._in_order(self._standings[0])))
        return shown + (paragraph(rest) if len(lines) < len(sheet.cases) else "")

    def _repr_html_(self) -> str:
        return region("Comparison", paragraphs(self._paragraphs + self._field_scores) + self._table_html())

    def _ipython_display_(self) -> None:
        display_widget(self._repr_html_(), repr(self), widget("results.Results", self._session, self))
