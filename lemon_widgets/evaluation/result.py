"""What a `Comparison`, a `Tuning` and a `Verification` share: each is a plain value that displays its report."""

import weakref
from typing import Any, TypeVar

from lemon_widgets.evaluation.html import report_html, table_of_texts
from lemon_widgets.evaluation.report import Report
from lemon_widgets.widget_loader import display_widget, widget

R = TypeVar("R", bound="Result")

# The session that a result's buttons act on is no part of the result, which can thus be pickled.
_sessions: "weakref.WeakKeyDictionary[Result, object]" = weakref.WeakKeyDictionary()


class Result:
    """It displays as a widget where the session that made it is known, and else as HTML."""

    _report: Report

    def _repr_html_(self) -> str:
        return report_html(self._report)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if session := _sessions.get(self):
            display_widget(self._repr_html_(), repr(self), widget("results.Results", session, self))
        else:
            display({"text/html": self._repr_html_(), "text/plain": repr(self)}, raw=True)


def report_of(result: Result) -> Report:
    return result._report


def made_by(session: object, result: R) -> R:
    _sessions[result] = session
    return result


class SummaryRow(dict[str, Any]):
    """A dict whose keys can also be read as attributes, like the fields of a `Row`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"A summary's row has {', '.join(self)}, and no {name!r}.")
        return self[name]


class SummaryTable(list[SummaryRow]):
    """A list of dicts that displays as a table."""

    def _repr_html_(self) -> str:
        return table_of_texts([*self[:1], *(map(_shown, row.values()) for row in self)])


def _shown(value: Any) -> str:
    return "" if value is None else f"{value:,.4g}" if isinstance(value, float) else str(value)
