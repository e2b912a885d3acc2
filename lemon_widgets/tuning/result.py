"""What `tune` returns."""

from dataclasses import dataclass, field

from lemon_widgets.evaluation.comparison import Comparison, Summary
from lemon_widgets.evaluation.markup import CELL, paragraphs, region, text
from lemon_widgets.presets.diff import Change, changes_between, show
from lemon_widgets.presets.preset import Preset
from lemon_widgets.widget_loader import display_widget, widget

_LONGEST_VALUE = 400


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """`comparison` sets `start` against `preset` on the held-out rows, and `trials` has the search's own figures.

    `vote` is what the nearest examples score on those rows with no language model.
    """

    preset: Preset
    start: Preset
    trials: Summary
    comparison: Comparison
    vote: float | None
    requests: int
    _session: object = field(compare=False)

    @property
    def _changes(self) -> list[Change]:
        return changes_between(self.start, self.preset)

    def _sentences(self) -> list[str]:
        verdict, *others = self.comparison._paragraphs
        ranked = self.comparison._standings[0]
        if self.preset is self.start:
            verdict = (
                f"The search found nothing better than {self.start.name}, so that is the result. {verdict}"
            )
        rows = len({row.case for row in self.comparison.rows})
        said = [
            verdict,
            *others,
            f"These figures are from {rows:,} held-out rows, which the search never saw.",
        ]
        if self.vote is not None:
            own = next(standing for standing in ranked if standing.rows[0].preset is self.preset)
            said.append(
                f"A vote of the nearest examples, with no language model, scores {own.shown(self.vote)}."
            )
            if own.mean is not None and self.vote >= own.mean:
                said[-1] += " That is as good, so you may not need a model for this."
        return said

    def __repr__(self) -> str:
        changes = [f"  {c.field}: {show(c.field, c.running):.80} -> {c._next:.80}" for c in self._changes]
        return "\n".join([*self._sentences(), *self.comparison._field_scores, *changes])

    def _repr_html_(self) -> str:
        heads = table_line("th", "field", self.start.name, self.preset.name)
        lines = "".join(table_line("td", c.field, show(c.field, c.running), c._next) for c in self._changes)
        diff = f'<table style="margin:.6em 0"><thead>{heads}</thead><tbody>{lines}</tbody></table>' * bool(
            lines
        )
        title = f"The search: {len(self.trials):,} trials, and {self.requests:,} requests in all"
        trials = (
            f'<details><summary style="cursor:pointer">{title}</summary>{self.trials._repr_html_()}</details>'
        )
        return region("Tuning", paragraphs(self._sentences()) + diff + self.comparison._table_html() + trials)

    def _ipython_display_(self) -> None:
        display_widget(self._repr_html_(), repr(self), widget("results.Results", self._session, self))


def table_line(tag: str, *cells: str) -> str:
    return (
        "<tr>"
        + "".join(f'<{tag} style="{CELL}">{text(cell, _LONGEST_VALUE)}</{tag}>' for cell in cells)
        + "</tr>"
    )
