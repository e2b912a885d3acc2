"""A comparison's rows as a line for each prompt and a column for each preset, and what each reply came to."""

import functools
import json
import os
from bisect import bisect_left, bisect_right
from collections import Counter
from operator import add, attrgetter
from typing import Any, Literal, NamedTuple

from lemon_widgets.evaluation.matching import bare, plain
from lemon_widgets.evaluation.report import Value, clipped, own_parts
from lemon_widgets.evaluation.row import Row, said
from lemon_widgets.evaluation.verdict import names_of
from lemon_widgets.media.results import data_url
from lemon_widgets.presets.diff import show
from lemon_widgets.presets.template import values_in

MOST_REPEATS = 5
_LONGEST_PROMPT, _LONGEST_SHARED, _LONGEST_SETTING = 240, 24, 60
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
            "prompt": clipped(self._own_words(line.first), _LONGEST_PROMPT),
            "expected": expected,
            "cells": [[self._reply(row, longest) for row in cell[:MOST_REPEATS]] for cell in line.cells],
            "more": max(len(line.cells[0]) - MOST_REPEATS, 0),
        }

    def _own_words(self, row: Row) -> str:
        """A prompt without the long instructions that all prompts have, which would fill every line."""
        parts = row._template or (self._shared_start, "")
        first, *others = (part if len(part) <= _LONGEST_SHARED else "…" for part in parts)
        values = values_in(row.prompt, parts)
        return first + "".join(map(add, values, others)) if values else row.prompt

    @functools.cached_property
    def _shared_start(self) -> str:
        prompts = {row.prompt for row in self.columns[0]}
        shared = os.path.commonprefix(list(prompts)) if len(prompts) > 1 else ""  # noqa: RUF071
        return shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]

    def _reply(self, row: Row, longest: int) -> Value:
        outcome = self.outcome(row)
        notes = [
            "" if row.confidence is None else f"conf.\u00a0{row.confidence:.2f}",
            f"score {row.score:,.4g}" if outcome == "answered" and row.score is not None else "",
            clipped(row.error, _LONGEST_PROMPT) if row.error and outcome != "failed" else "",
        ]
        words = clipped(whole := row.error or "" if outcome == "failed" else said(row), longest)
        # What is matched with an answer is shown as it was written, and all else as Markdown.
        is_prose = row.parsed is None and row.expected is None and not row.has_failed
        return {
            "outcome": outcome,
            "cut": row.finish_reason == "length",
            "hasMore": len(whole) > longest,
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
        """The cases in which the columns give different answers."""
        first, *others = (Counter(map(_result, column)).items() for column in self.columns)
        return {result[0] for other in others for result, _ in first ^ other}

    @functools.cached_property
    def agreement(self) -> tuple[int, int]:
        """In how many cases all columns give the same answers, and in how many all have answered."""
        failed = {row.case for column in self.columns for row in column if row.has_failed}
        answered = set(self.cases) - failed
        return len(answered - self.disputed), len(answered)

    @functools.cached_property
    def differences(self) -> list[list[str]]:
        """For each column, just the settings in which the columns differ."""
        values = [{"model": rows[0].model} | rows[0].settings for rows in self.columns]
        keys = dict.fromkeys(key for each in values for key in each)
        differing = [key for key in keys if any(each.get(key) != values[0].get(key) for each in values)]
        found: list[list[str]] = [[] for _ in values]
        for key in differing:
            shown = {column: show(key, each[key]) for column, each in enumerate(values) if key in each}
            for column, words in zip(shown, own_parts(list(shown.values()), _LONGEST_SETTING), strict=True):
                found[column].append(words if key == "examples" else f"{key}: {words}")
        return found


def as_text(value: Any) -> str:
    return (
        json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
    )


def _result(row: Row) -> tuple[int, str | None]:
    """A row's case with its answer: the part of the reply that is expected, or else all of it."""
    if row.has_failed:
        return row.case, None
    if row.parsed is None or isinstance(row.parsed, str):
        return row.case, bare(said(row))
    expectation = row._expectation
    value = expectation.given(row) if expectation else plain(row.parsed)
    if expectation and expectation.fields:
        value = {name: value.get(name) for name in expectation.fields}
    return row.case, json.dumps(value, sort_keys=True, default=str).casefold()
