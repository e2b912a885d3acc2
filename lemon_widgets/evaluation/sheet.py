"""A comparison's rows as a line for each prompt and a column for each preset, and what each reply came to."""

import functools
from collections import defaultdict
from typing import Literal, NamedTuple

from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.verdict import names_of
from lemon_widgets.presets.diff import show

Outcome = Literal["right", "wrong", "failed", "waiting", "answered"]


class Line(NamedTuple):
    """One prompt, with its replies in each column."""

    first: Row
    cells: list[list[Row]]


class Sheet:
    """`scorer` names the score that makes a reply right or wrong, if there is one."""

    def __init__(self, columns: list[list[Row]], scorer: str | None) -> None:
        self.columns, self.names, self._scorer = columns, names_of(columns), scorer

    @functools.cached_property
    def lines(self) -> list[Line]:
        cells: dict[int, list[list[Row]]] = defaultdict(lambda: [[] for _ in self.columns])
        for index, column in enumerate(self.columns):
            for row in column:
                cells[row.case][index].append(row)
        return [Line(next(filter(None, cells[case]))[0], cells[case]) for case in sorted(cells)]

    def outcome(self, row: Row) -> Outcome:
        if row.error and row.has_failed:
            return "failed"
        if (score := row.scores.get(self._scorer or "")) is not None:
            return "right" if score else "wrong"
        return "answered" if row.finish_reason else "waiting"

    def is_disputed(self, line: Line) -> bool:
        """Whether the columns differ: in their scores, or where there are none, in their words."""
        first, *others = ([_result(row) for row in cell] for cell in line.cells)
        return any(
            other != first and sorted(map(repr, other)) != sorted(map(repr, first)) for other in others
        )

    @functools.cached_property
    def differences(self) -> list[list[str]]:
        """For each column, just the settings in which the columns differ."""
        values = [{"model": rows[0].model} | rows[0].settings for rows in self.columns]
        keys = dict.fromkeys(key for each in values for key in each)
        differing = [key for key in keys if any(each.get(key) != values[0].get(key) for each in values)]
        return [[_setting(key, each[key]) for key in differing if key in each] for each in values]


def _setting(key: str, value: object) -> str:
    return show(key, value) if key == "examples" else f"{key}: {show(key, value)}"


def _result(row: Row) -> object:
    if row.error:
        return None
    return row.scores if row.score is not None else row.text.strip().casefold()
