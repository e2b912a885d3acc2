"""The panel, which sends a result's figures at once and its rows a page at a time."""

from typing import Any, Protocol

from lemon_widgets.evaluation.checks import Verification
from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.session.facade import Session
from lemon_widgets.tuning.result import Tuning
from lemon_widgets.widgets.panel import Panel, QuietStatusLine
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.results.checks import CheckLines
from lemon_widgets.widgets.results.comparison import ComparisonLines
from lemon_widgets.widgets.results.figures import figures, tuning_figures
from lemon_widgets.widgets.results.query import Query
from lemon_widgets.widgets.results.uses import Uses
from lemon_widgets.widgets.view import ResultsView, Value, View


class Lines(Protocol):
    page_size: int

    def found(self, query: Query) -> list[int]: ...
    def line(self, key: int) -> Value: ...
    def details(self, key: int) -> list[Value]: ...
    def confusion(self, column: int, field: str | None) -> Value | None: ...


class Pages(Part):
    def __init__(self, session: Session, view: View, lines: Lines) -> None:
        super().__init__(session, view)
        self._lines = lines
        self._last: tuple[Query, list[int]] | None = None

    @action(waits=False)
    def lines(self, page: int = 0, **asked: Any) -> Value:
        query, size = Query(**asked), self._lines.page_size
        if not (self._last and self._last[0] == query):
            self._last = query, self._lines.found(query)
        keys = self._last[1]
        shown = list(map(self._lines.line, keys[page * size : (page + 1) * size]))
        return {"lines": shown, "total": len(keys), "start": page * size, "size": size}

    @action(waits=False)
    def details(self, key: int) -> Value:
        return {"sections": self._lines.details(key)}

    @action(waits=False)
    def confusion(self, column: int, field: str | None) -> Value:
        return {"confusion": self._lines.confusion(column, field)}


class Results(Panel):
    _status = QuietStatusLine

    def __init__(self, session: Session, result: Comparison | Tuning | Verification) -> None:
        self._result = result
        super().__init__(session)

    def _build(self) -> tuple[View, list[Part]]:
        view, result, session = ResultsView(), self._result, self._session
        if isinstance(result, Verification):
            checks = CheckLines(result)
            pages = Pages(session, view, checks)
            view.show(results=checks.figures() | {"first": pages.lines()})
            return view, [pages]
        comparison = result.comparison if isinstance(result, Tuning) else result
        pages = Pages(session, view, lines := ComparisonLines(comparison))
        value = figures(comparison) | (tuning_figures(result) if isinstance(result, Tuning) else {})
        confusion = lines.confusion(value["top"], next(iter(value["fields"]), None))
        view.show(
            results=value | {"filters": lines.filters(), "first": pages.lines(), "confusion": confusion}
        )
        heads, draws = (
            [column[0] for column in comparison._columns],
            any(row.image for row in comparison.rows),
        )
        return view, [pages, Uses(session, view, heads, draws=draws)]
