"""A comparison's rows as a line for each prompt and a column for each preset, and what each reply came to."""

import functools
import json
from bisect import bisect_left, bisect_right
from collections import Counter
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from lemon_widgets.evaluation.report import Value, clipped
from lemon_widgets.evaluation.row import Row, said
from lemon_widgets.evaluation.verdict import names_of
from lemon_widgets.media.results import data_url
from lemon_widgets.presets.diff import show

MOST_REPEATS = 5
_LONGEST_PROMPT = 240
Mark = Literal["right", "wrong", "failed", "waiting", "answered"]
_CASE = attrgetter("case")


class Line(NamedTuple):
    """One prompt, with its replies in each column."""

    first: Row
    cells: list[list[Row]]


class Sheet:
    """Rows by column and by case. `scorer` names the score that makes a reply right or wrong, if there is one."""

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

    def shown(self, case: int, longest: int) -> Value:
        """A line as it is drawn, with each reply cut to `longest` characters."""
        line = self.line(case)
        expected = (
            None if line.first.expected is None else clipped(as_text(line.first.expected), _LONGEST_PROMPT)
        )
        return {
            "key": case,
            "prompt": clipped(self._own_words(line.first.prompt), _LONGEST_PROMPT),
            "expected": expected,
            "cells": [[self._reply(row, longest) for row in cell[:MOST_REPEATS]] for cell in line.cells],
            "more": max(len(line.cells[0]) - MOST_REPEATS, 0),
        }

    def _own_words(self, prompt: str) -> str:
        """Long instructions that all prompts begin with would fill every line."""
        first, last = (self.columns[0][index].prompt for index in (0, -1))
        shared = next((i for i, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), 0)
        start = max(first.rfind(" ", 0, shared), first.rfind("\n", 0, shared)) + 1
        return (
            f"…{prompt[start:]}"
            if start > _LONGEST_PROMPT // 10 and prompt.startswith(first[:start])
            else prompt
        )

    def _reply(self, row: Row, longest: int) -> Value:
        outcome = self.outcome(row)
        notes = [
            "" if row.confidence is None else f"conf.\u00a0{row.confidence:.2f}",
            f"score {row.score:,.4g}" if outcome == "answered" and row.score is not None else "",
            clipped(row.error, _LONGEST_PROMPT) if row.error and outcome != "failed" else "",
        ]
        words = clipped(row.error or "" if outcome == "failed" else said(row), longest)
        # What is matched with an answer is shown as it was written, and all else as Markdown.
        is_prose = row.parsed is None and row.expected is None and not row.has_failed
        return {
            "outcome": outcome,
            "cut": row.finish_reason == "length",
            "runs": [] if is_prose else [[words, False]],
            "markdown": words if is_prose else None,
            "note": " · ".join(filter(None, notes)),
            "picture": row.image and data_url(row.image),
        }

    def outcome(self, row: Row) -> Mark:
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


def as_text(value: Any) -> str:
    return (
        json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
    )


def _setting(key: str, value: object) -> str:
    return show(key, value) if key == "examples" else f"{key}: {show(key, value)}"


def _result(row: Row) -> tuple[Any, ...]:
    if row.error:
        return (row.case,)
    return (
        (row.case, *row.scores.values()) if row.score is not None else (row.case, row.text.strip().casefold())
    )
