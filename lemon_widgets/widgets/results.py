"""The widget of a comparison, a tuning or a verification. It sends the figures at once, and the lines a page at a time."""

from typing import Any

from lemon_widgets.evaluation.report import Query, Report
from lemon_widgets.evaluation.result import Result, report_of
from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.columns import ColumnButtons
from lemon_widgets.widgets.panel import Panel, QuietStatusLine
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import ResultsView, Value, View

_LONGEST_REPLY, _LONGEST_OPENED = 240, 200_000


class Pages(Part):
    """Answers the browser's requests for lines, for one line's details, and for a confusion matrix."""

    def __init__(self, session: Session, view: View, report: Report) -> None:
        super().__init__(session, view)
        self._report = report
        self._last: tuple[Query, list[int]] | None = None

    @action(waits=False)
    def lines(self, page: int = 0, **asked: Any) -> Value:
        query, size = Query(**asked), self._report.page_size
        if not (self._last and self._last[0] == query):
            self._last = query, self._report.found(query)
        keys = self._last[1]
        shown = [self._report.line(key, _LONGEST_REPLY) for key in keys[page * size : (page + 1) * size]]
        return {"lines": shown, "total": len(keys), "start": page * size, "size": size}

    @action(waits=False)
    def details(self, key: int) -> Value:
        return {"sections": self._report.details(key), "line": self._report.line(key, _LONGEST_OPENED)}

    @action(waits=False)
    def confusion(self, column: int, field: str | None) -> Value:
        return {"confusion": self._report.confusion(column, field)}


class Results(Panel):
    """js/results/ draws it."""

    _status = QuietStatusLine

    def __init__(self, session: Session, result: Result) -> None:
        self._report = report_of(result)
        super().__init__(session)

    def _build(self) -> tuple[View, list[Part]]:
        view, report, figures = ResultsView(), self._report, self._report.figures
        pages = Pages(self._session, view, report)
        confusion = report.confusion(figures.get("top", 0), next(iter(figures.get("fields", ())), None))
        view.show(
            results=figures | {"filters": report.filters(), "first": pages.lines(), "confusion": confusion}
        )
        buttons = (
            [ColumnButtons(self._session, view, report.heads, draws=figures["draws"])] if report.heads else []
        )
        return view, [pages, *buttons]
