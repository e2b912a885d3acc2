"""`Session.review`: a widget for checking labels, a key for each."""

import re
from typing import Any

from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.estimate import Estimate, Sample, figures_of
from lemon_widgets.evaluation.html import paragraph
from lemon_widgets.evaluation.report import clipped
from lemon_widgets.labels.corrections import Corrections
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widget_loader import display_widget
from lemon_widgets.widgets.panel import Panel, QuietStatusLine
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import ResultsView, Value, View

_KEYS = "1234567890"
_MOST_LABELS, _MOST_COLUMNS, _LONGEST = 500, 12, 3000


class ReviewPart(Part):
    """A row's place is its turn in the review: that of the sample, or else those with no label and then the least sure."""

    def __init__(self, session: Session, view: View, corrections: Corrections, sample: Sample | None) -> None:
        super().__init__(session, view)
        self._corrections, self._sample, self._order = corrections, sample, _order(corrections, sample)
        self._drawn: Value | None = None

    def draw(self, now: Snapshot) -> dict[str, Any]:
        own = self._corrections
        if not (self._drawn and self._drawn["version"] == own.version):
            every, labels = own.checked(), own.labels()[:_MOST_LABELS]
            checked = {row: every[row] for row in self._order if row in every}
            self._drawn = {
                "version": own.version,
                "column": own.name,
                "labels": list(map(name_of, labels)),
                "keys": _keys(labels),
                "total": len(self._order),
                "checked": len(checked),
                "changed": sum(label != own.given[row] for row, label in checked.items()),
                "next": next(
                    (place for place, row in enumerate(self._order) if row not in checked), len(self._order)
                ),
                "estimate": self._estimate(),
                "canUndo": own.can_undo,
            }
        return {"review": self._drawn}

    def _estimate(self) -> Value | None:
        try:
            return figures_of(self._sample.estimate()) if self._sample else None
        except LemonError as error:
            return {"sentence": str(error), "shares": []}

    @action(waits=False)
    def rows(self, start: int, count: int) -> Value:
        own, checked = self._corrections, self._corrections.checked()
        columns = list(own.content.items())[:_MOST_COLUMNS]
        rows = [
            {
                "place": place,
                "values": [
                    [key, clipped(str(each[row]), _LONGEST)] for key, each in columns if each[row] is not None
                ],
                "given": name_of(own.given[row]) if own.has_label(row) else None,
                "confidence": own.confidence[row],
                "checked": name_of(checked[row]) if row in checked else None,
            }
            for place, row in enumerate(self._order[start : start + count], start)
        ]
        return {"rows": rows}

    @action(waits=False)
    def correct(self, place: int, label: str | None) -> None:
        """With no label, the row's own is accepted. The browser has asked before it sends a new label."""
        own, row = self._corrections, self._order[place]
        if label is None and not (row in own.checked() or own.has_label(row)):
            raise LemonError("This row has no label to accept. Pick one.")
        own.correct(row, own.checked().get(row, own.given[row]) if label is None else label, may_add=True)

    @action(waits=False)
    def undo(self) -> Value:
        row = self._corrections.undo()
        return {"place": self._order.index(row) if row is not None and row in self._order else None}


def _order(own: Corrections, sample: Sample | None) -> list[int]:
    def sureness(row: int) -> tuple[bool, float]:
        return own.given[row] is not None, 2 if own.confidence[row] is None else own.confidence[row]

    return sample.rows if sample else sorted(range(len(own)), key=sureness)


def _keys(labels: list[Any]) -> dict[str, str]:
    """The label of each number key. Where labels are numbers, a key never saves another number than its own."""
    names = list(map(name_of, labels))
    if any(name.lstrip("-")[:1].isdigit() for name in names):
        return {
            key: found[0]
            for key in _KEYS
            if len(found := [n for n in names if re.match(rf"{key}(\.0)?(\s|$)", n)]) == 1
        }
    return dict(zip(_KEYS, names, strict=False))


class Review(Panel):
    """What `Session.review` returns. Each correction is saved at once in the session file."""

    _status = QuietStatusLine

    def __init__(self, session: Session, corrections: Corrections, sample: int | None) -> None:
        self._corrections, self._sample = corrections, Sample(corrections, sample) if sample else None
        super().__init__(session)

    @property
    def table(self) -> Any:
        """The table with the corrections, and a column `<column>_checked`."""
        return self._corrections.table()

    @property
    def rows(self) -> list[int]:
        """The positions in the table of the rows that are shown, in their order."""
        return list(_order(self._corrections, self._sample))

    def estimate(self) -> Estimate:
        """Each label's share of the whole table, corrected by the checked rows of the sample."""
        if not self._sample:
            raise LemonError(
                "The least sure rows are no fair sample. To estimate, check rows that are drawn at random: "
                "review(table, column, sample=100)."
            )
        return self._sample.estimate()

    def correct(self, row: int, label: Any) -> None:
        """Give the row at this position of the table a label, which may be the one that it has."""
        self._corrections.correct(row, label)

    def undo(self) -> None:
        """Take back the last correction that was made in this review."""
        self._corrections.undo()

    def _build(self) -> tuple[View, list[Part]]:
        view = ResultsView()
        return view, [ReviewPart(self._session, view, self._corrections, self._sample)]

    def _ipython_display_(self) -> None:
        own = self._corrections
        words = (
            f"A review of {own.name!r} in {pluralized(len(self.rows), 'row')}. Its corrections are in {self._session.path.name}. "
            "Run this cell to see them, and to go on."
        )
        display_widget(paragraph(words), words, self)
