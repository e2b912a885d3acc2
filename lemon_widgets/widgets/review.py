"""`Session.review`: a widget for checking labels, a key for each."""

from typing import Any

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

_MOST_LABELS, _MOST_COLUMNS, _LONGEST = 500, 12, 3000


class Rows(Part):
    """A row's place is its turn in the review: the least sure first, and before them those with no label."""

    def __init__(self, session: Session, view: View, corrections: Corrections) -> None:
        super().__init__(session, view)
        self._corrections = own = corrections
        self._order = sorted(
            range(len(own)),
            key=lambda row: (
                own.given[row] is not None,
                2 if own.confidence[row] is None else own.confidence[row],
            ),
        )
        self._drawn: Value | None = None

    def draw(self, now: Snapshot) -> dict[str, Any]:
        own = self._corrections
        if not (self._drawn and self._drawn["version"] == own.version):
            checked = own.checked()
            self._drawn = {
                "version": own.version,
                "column": own.name,
                "labels": [name_of(label) for label in own.labels()[:_MOST_LABELS] if label is not None],
                "total": len(own),
                "checked": len(checked),
                "changed": sum(label != own.given[row] for row, label in checked.items()),
                "next": next((place for place, row in enumerate(self._order) if row not in checked), 0),
                "canUndo": own.can_undo,
            }
        return {"review": self._drawn}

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
                "given": None if own.given[row] is None else name_of(own.given[row]),
                "confidence": own.confidence[row],
                "checked": name_of(checked[row]) if row in checked else None,
            }
            for place, row in enumerate(self._order[start : start + count], start)
        ]
        return {"rows": rows}

    @action(waits=False)
    def correct(self, place: int, label: str | None) -> None:
        """With no label, the row's own is accepted."""
        own, row = self._corrections, self._order[place]
        chosen = own.checked().get(row, own.given[row]) if label is None else label
        own.correct(row, chosen)

    @action(waits=False)
    def undo(self) -> Value:
        row = self._corrections.undo()
        return {"place": None if row is None else self._order.index(row)}


class Review(Panel):
    """Each correction is saved at once in the session file."""

    _status = QuietStatusLine

    def __init__(self, session: Session, corrections: Corrections) -> None:
        self._corrections = corrections
        super().__init__(session)

    @property
    def table(self) -> Any:
        """The table with the corrections, and a column `<column>_checked`."""
        return self._corrections.table()

    def correct(self, row: int, label: Any) -> None:
        """Give the row at this position of the table a label, which may be the one that it has."""
        self._corrections.correct(row, label)

    def undo(self) -> None:
        """Take back the last correction that was made in this review."""
        self._corrections.undo()

    def _build(self) -> tuple[View, list[Part]]:
        view = ResultsView()
        return view, [Rows(self._session, view, self._corrections)]

    def _ipython_display_(self) -> None:
        own = self._corrections
        words = (
            f"A review of {own.name!r} in {len(own):,} rows. Its corrections are in {self._session.path.name}. "
            "Run this cell to see them, and to go on."
        )
        display_widget(paragraph(words), words, self)
