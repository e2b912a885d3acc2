"""A comparison's prompts as lines to filter, sort and open."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.judge import Judged
from lemon_widgets.evaluation.row import Row
from lemon_widgets.redaction import masked
from lemon_widgets.widgets.results.figures import has_classes
from lemon_widgets.widgets.results.query import Query, clipped
from lemon_widgets.widgets.view import Value

_LONGEST, _LONGEST_OPENED, _MOST_REPEATS = 240, 20_000, 5
_CELLS_A_PAGE = 100
_LABEL = "The label is read from the logprobs of the first tokens, or else asked for under the schema."


class ComparisonLines:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self._sheet = comparison, comparison._sheet
        replies = sum(min(len(cell), _MOST_REPEATS) for cell in self._sheet.line(self._sheet.cases[0]).cells)
        self._has_pictures = any(row.image for row in comparison.rows)
        self.page_size = max(min((12 if self._has_pictures else _CELLS_A_PAGE) // replies, 20), 1)
        outcome = self._sheet.outcome
        self._tests: dict[str, Callable[[Row], bool]] = {
            "wrong": lambda row: outcome(row) == "wrong",
            "failed": lambda row: row.error is not None,
            "cut": lambda row: row.finish_reason == "length",
        }

    def filters(self) -> list[Value]:
        """Those that keep some lines, each with their number for all columns and for each one."""
        found = []
        for key, test in self._tests.items():
            cases = [{row.case for row in column if test(row)} for column in self._sheet.columns]
            found.append({"key": key, "count": len(set().union(*cases)), "counts": list(map(len, cases))})
        if len(self._sheet.columns) > 1 and not self._has_pictures:
            found.insert(1, {"key": "disagree", "count": len(self._sheet.disputed)})
        return [{"key": "all", "count": len(self._sheet.cases)}, *(each for each in found if each["count"])]

    def found(self, query: Query) -> list[int]:
        sheet, keys = self._sheet, set(self._sheet.cases)
        rows = self._comparison.rows if query.column is None else sheet.columns[query.column]
        if query.cell:
            keys &= {row.case for row in self._rows_in(*query.cell)}
        if query.filter == "disagree":
            keys &= sheet.disputed
        elif test := self._tests.get(query.filter):
            keys &= {row.case for row in rows if test(row)}
        if query.search:
            keys = {row.case for row in rows if row.case in keys and query.is_in(*_texts(row))}
        measure, _, direction = query.sort.partition(" ")
        values = defaultdict(list)
        for row in rows if measure in ("score", "confidence") else ():
            values[row.case].append(getattr(row, measure))
        sign = -1 if direction == "down" else 1
        return sorted(sorted(keys), key=lambda key: _mean(values[key], sign)) if values else sorted(keys)

    def line(self, key: int) -> Value:
        line = self._sheet.line(key)
        expected = None if line.first.expected is None else clipped(_shown(line.first.expected), _LONGEST)
        return {
            "key": key,
            "prompt": clipped(self._own_words(line.first.prompt), _LONGEST),
            "expected": expected,
            "cells": [list(map(self._reply, cell[:_MOST_REPEATS])) for cell in line.cells],
            "more": max(len(line.cells[0]) - _MOST_REPEATS, 0),
        }

    def _own_words(self, prompt: str) -> str:
        """Long instructions that all prompts begin with would fill every line."""
        first, last = (self._sheet.columns[0][index].prompt for index in (0, -1))
        shared = next((i for i, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), 0)
        start = max(first.rfind(" ", 0, shared), first.rfind("\n", 0, shared)) + 1
        return f"…{prompt[start:]}" if start > _LONGEST // 10 and prompt.startswith(first[:start]) else prompt

    def _reply(self, row: Row) -> Value:
        outcome = self._sheet.outcome(row)
        notes = [
            "" if row.confidence is None else f"conf.\u00a0{row.confidence:.2f}",
            f"score {row.score:,.4g}" if outcome == "answered" and row.score is not None else "",
            "the scorer failed" if row.error and outcome != "failed" else "",
        ]
        said = clipped(row.error or "" if outcome == "failed" else row._said, _LONGEST)
        return {
            "outcome": outcome,
            "cut": row.finish_reason == "length",
            "runs": [] if row._is_prose else [[said, False]],
            "markdown": said if row._is_prose else None,
            "note": " · ".join(filter(None, notes)),
            "picture": row.image and row.image._url,
        }

    def details(self, key: int) -> list[Value]:
        cells = zip(self._sheet.names, self._sheet.line(key).cells, strict=True)
        return [{"name": name, **self._opened(rows)} for name, rows in cells if rows]

    def _opened(self, rows: list[Row]) -> Value:
        request, parts = [("user", rows[0].prompt)], list[tuple[str, str]]()
        if sent := rows[0]._sent:
            attached = [] if isinstance(sent.asked, str) else sent.asked.attachments
            request = [
                ("system", sent.system),
                *(turn for each in sent.examples for turn in zip(("user", "assistant"), each, strict=True)),
                ("…", "The conversation so far comes here." * self._comparison._follows_history),
                *request,
                *(("attached", f"{part.name}: {part.sent or part.mark}") for part in attached),
                ("sampling", _shown(masked("", sent.preset.sampling.flat()) or "")),
                ("schema", _LABEL if sent.is_label else _shown(sent.schema or "")),
            ]
        for row in rows:
            parts += [("reasoning", row.reasoning), ("reply", row.text), ("error", row.error or "")]
            parts += [
                (f"judge ({name})", s.reason) for name, s in row.scores.items() if isinstance(s, Judged)
            ]
            parts.append(("facts", _facts(row)))
        return {"request": _parts(request), "parts": _parts(parts)}

    def confusion(self, column: int, field: str | None) -> Value | None:
        """Each cell that is not empty, as the places of the expected and the given label, and a count."""
        if not (found := self._confusion(column, field)):
            return None
        labels = _labels(found)
        cells = [
            [labels.index(name), labels.index(given), len(rows)]
            for name, each in found.items()
            for given, rows in each.items()
        ]
        names = [clipped("no answer" if label is None else _shown(label), 60) for label in labels]
        return {"column": column, "field": field, "labels": names, "expected": len(found), "cells": cells}

    def _confusion(self, column: int, field: str | None) -> dict[Any, dict[Any, list[Row]]] | None:
        comparison = self._comparison
        standing = comparison._in_order(comparison._standings[0])[column]
        if not (
            has_classes(comparison, standing, field) and (found := comparison._confusion(standing, field))
        ):
            return None
        merged: dict[Any, dict[Any, list[Row]]] = {name: {} for name in sorted(found, key=str)}
        is_free = len(_labels(found)) > 2 * len(found) + 2  # free text would give a column for each wording
        for name, each in found.items():
            for given, rows in each.items():
                is_other = is_free and given is not None and given not in found
                merged[name].setdefault("other words" if is_other else given, []).extend(rows)
        return merged

    def _rows_in(self, *cell: Any) -> list[Row]:
        column, field, expected, given = cell
        labels = _labels(found := self._confusion(column, field) or {})
        return found[labels[expected]].get(labels[given], [])


def _labels(confusion: dict[Any, dict[Any, list[Row]]]) -> list[Any]:
    return list(dict.fromkeys([*confusion, *(given for each in confusion.values() for given in each)]))


def _texts(row: Row) -> list[str]:
    return [row.prompt, "" if row.expected is None else _shown(row.expected), row.error or row._said]


def _mean(values: list[float | None], sign: int) -> float:
    """A line with no value comes last in both directions."""
    known = [value for value in values if value is not None]
    return sign * sum(known) / len(known) if known else math.inf


def _shown(value: Any) -> str:
    return (
        json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
    )


def _parts(pairs: list[tuple[str, str]]) -> list[list[str]]:
    return [[name, clipped(text, _LONGEST_OPENED)] for name, text in pairs if text]


def _facts(row: Row) -> str:
    facts = [
        *(f"{name} {score:,.4g}" for name, score in row.scores.items() if score is not None),
        "" if row.confidence is None else f"confidence {row.confidence:.2f}",
        "" if row.seconds is None else f"{row.seconds:,.2f} s",
        f"{row.usage.prompt_tokens:,} tokens in, {row.usage.completion_tokens:,} out"
        * bool(row.usage.total_tokens),
        f"load {row.load_seconds:.1f} s" if row.load_seconds else "",
        "↻ replayed" if row.replayed else "",
    ]
    return " · ".join(filter(None, facts))
