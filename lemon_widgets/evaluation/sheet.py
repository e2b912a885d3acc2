"""A comparison's rows as a line for each prompt and a column for each preset, and what each reply came to."""

import functools
from bisect import bisect_left, bisect_right
from collections import Counter
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.verdict import names_of
from lemon_widgets.presets.diff import show

Outcome = Literal["right", "wrong", "failed", "waiting", "answered"]
_CASE = attrgetter("case")


class Line(NamedTuple):
    """One prompt, with its replies in each column."""

    first: Row
    cells: list[list[Row]]


class Sheet:
    """`scorer` names the score that makes a reply right or wrong, if there is one."""

    def __init__(self, columns: list[list[Row]], scorer: str | None) -> None:
        self.columns = [sorted(column, key=_CASE) for column in columns]
        self.names, self._scorer = names_of(columns), scorer

    @functools.cached_property
    def cases(self) -> list[int]:
        return sorted({row.case for column in self.columns for row in column})

    def line(self, case: int) -> Line:
        """Lines are made as they are shown, since a large comparison shows few of them."""
        cells = [
            column[bisect_left(column, case, key=_CASE) : bisect_right(column, case, key=_CASE)]
            for column in self.columns
        ]
        return Line(next(filter(None, cells))[0], cells)

    def outcome(self, row: Row) -> Outcome:
        if row.error and row.has_failed:
            return "failed"
        if (score := row.scores.get(self._scorer or "")) is not None:
            return "right" if score else "wrong"
        return "answered" if row.finish_reason else "waiting"

    @functools.cached_property
    def disputed(self) -> set[int]:
        """The cases in which the columns differ: in their scores, or where there are none, in their words."""
        first, *others = (Counter(map(_result, column)).items() for column in self.columns)
        return {result[0] for other in others for result, _ in first ^ other}

    @functools.cached_property
    def differences(self) -> list[list[str]]:
        """For each column, just the settings in which the columns differ."""
        values = [{"model": rows[0].model} | rows[0].settings for rows in self.columns]
        keys = dict.fromkeys(key for each in values for key in each)
        differing = [key for key in keys if any(each.get(key) != values[0].get(key) for each in values)]
        return [[_setting(key, each[key]) for key in differing if key in each] for each in values]


def _setting(key: str, value: object) -> str:
    return show(key, value) if key == "examples" else f"{key}: {show(key, value)}"


def _result(row: Row) -> tuple[Any, ...]:
    if row.error:
        return (row.case,)
    return (
        (row.case, *row.scores.values()) if row.score is not None else (row.case, row.text.strip().casefold())
    )
