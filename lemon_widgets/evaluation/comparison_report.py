"""A comparison as it is displayed: the figures above its table, and its prompts as lines to filter, sort and open."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from lemon_widgets.evaluation.analysis import Analysis, expectation_of
from lemon_widgets.evaluation.expectation import Confusion
from lemon_widgets.evaluation.judge import Judged
from lemon_widgets.evaluation.report import Query, Value, clipped
from lemon_widgets.evaluation.row import Row, said
from lemon_widgets.evaluation.sheet import MOST_REPEATS, as_text
from lemon_widgets.evaluation.verdict import SIGNIFICANT, Standing
from lemon_widgets.redaction import masked
from lemon_widgets.status import size_of

SAVED_LINES, _SAVED_PICTURES = 10, 4
_LONGEST_OPENED = 20_000
# Below this ratio, the speeds of one preset differ as much from run to run.
_SPEEDS_DIFFER = 1.5
_MOST_CLASSES = 200
_CELLS_A_PAGE = 100
_LABEL = "The label is read from the logprobs of the first tokens, or else asked for under the schema."


class ComparisonReport:
    """The `Report` of a comparison. A tuning's has another `title`, and `figures` that are laid over these."""

    def __init__(
        self,
        analysis: Analysis,
        *,
        title: str = "Comparison",
        figures: Value | None = None,
        options: Sequence[Row] = (),
        follows_history: bool = False,
    ) -> None:
        """`options` has a row of each further preset that can be applied."""
        self._options = options
        self.title, self._analysis, self._others, self._follows_history = (
            title,
            analysis,
            figures or {},
            follows_history,
        )

    @property
    def heads(self) -> list[Row]:
        return [*(column[0] for column in self._analysis.columns), *self._options]

    @functools.cached_property
    def page_size(self) -> int:
        sheet = self._analysis.sheet
        replies = sum(min(len(cell), MOST_REPEATS) for cell in sheet.line(sheet.cases[0]).cells)
        return max(min((12 if self._analysis.has_pictures else _CELLS_A_PAGE) // replies, 20), 1)

    @functools.cached_property
    def figures(self) -> Value:
        analysis, ranked, sheet = self._analysis, self._analysis.standings[0], self._analysis.sheet
        best, *others = ranked
        is_clear = all(other.p_value is not None and other.p_value < SIGNIFICANT for other in others)
        is_tied = any(other.mean == best.mean for other in others)
        mark = "" if best.mean is None or not others else "Best" if is_clear else "" if is_tied else "Highest"
        heads = [
            self._head(standing, differences) | {"mark": mark if standing is best else ""}
            for standing, differences in zip(analysis.in_order(ranked), sheet.differences, strict=True)
        ]
        times = [seconds for each in ranked if each.mean is not None and (seconds := each.seconds)]
        expectation = expectation_of(analysis.rows[0])
        sorts = {
            "score": best.mean is not None,
            "confidence": any(row.confidence is not None for row in analysis.rows),
        }
        return {
            "sentences": analysis.paragraphs,
            "fieldScores": analysis.field_scores,
            "columns": heads,
            "top": sheet.names.index(best.name),
            "share": best.is_share,
            "draws": analysis.has_pictures,
            "plots": len(times) > 1 and max(times) > _SPEEDS_DIFFER * min(times),
            "scores": [
                {"name": each[0].scorer, "columns": list(map(score_value, analysis.in_order(each)))}
                for each in analysis.standings[1:]
            ],
            "fields": list(filter(expectation.has_labels, expectation.fields)) if expectation else [],
            "sorts": [name for name, has_values in sorts.items() if has_values],
        } | self._others

    def _head(self, standing: Standing, differences: list[str]) -> Value:
        row = standing.rows[0]
        facts = [
            row.provenance and row.provenance.quantization,
            row.memory and f"{size_of(row.memory)} in memory",
        ]
        return {
            "name": standing.name,
            "score": score_value(standing),
            "f1": self._analysis.macro_f1(standing) if _has_classes(standing, None) else None,
            "seconds": standing.seconds,
            "speed": standing.median("tokens_per_second"),
            "facts": list(filter(None, facts)),
            "differences": [clipped(each, 200) for each in differences],
        }

    def saved_lines(self) -> tuple[list[int], str]:
        cases = [] if "timings" in self._others else self._analysis.sheet.cases
        shown = cases[: _SAVED_PICTURES if self._analysis.has_pictures else SAVED_LINES]
        rest = f"The first {len(shown):,} of {len(cases):,} prompts. Run the cell to see them all."
        return shown, rest if len(shown) < len(cases) else ""

    @property
    def _tests(self) -> dict[str, Callable[[Row], bool]]:
        """Which replies each filter keeps."""
        outcome = self._analysis.sheet.outcome
        return {
            "wrong": lambda row: outcome(row) == "wrong",
            "failed": lambda row: row.error is not None,
            "cut": lambda row: row.finish_reason == "length",
        }

    def filters(self) -> list[Value]:
        """Those that keep some lines, each with their number for all columns and for each one."""
        found = []
        for key, test in self._tests.items():
            cases = [{row.case for row in column if test(row)} for column in self._analysis.sheet.columns]
            found.append({"key": key, "count": len(set().union(*cases)), "counts": list(map(len, cases))})
        if len(self._analysis.sheet.columns) > 1 and not self._analysis.has_pictures:
            found.insert(1, {"key": "disagree", "count": len(self._analysis.sheet.disputed)})
        return [
            {"key": "all", "count": len(self._analysis.sheet.cases)},
            *(each for each in found if each["count"]),
        ]

    def found(self, query: Query) -> list[int]:
        sheet, keys = self._analysis.sheet, set(self._analysis.sheet.cases)
        rows = self._analysis.rows if query.column is None else sheet.columns[query.column]
        if query.cell:
            keys &= self._cases_in(*query.cell)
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

    def line(self, key: int, longest: int) -> Value:
        return self._analysis.sheet.shown(key, longest)

    def details(self, key: int) -> list[Value]:
        cells = zip(self._analysis.sheet.names, self._analysis.sheet.line(key).cells, strict=True)
        return [{"name": name, **self._opened(rows)} for name, rows in cells if rows]

    def _opened(self, rows: list[Row]) -> Value:
        request, parts = [("user", rows[0].prompt)], list[tuple[str, str]]()
        if sent := rows[0]._sent:
            attached = [] if isinstance(sent.asked, str) else sent.asked.attachments
            request = [
                ("system", sent.system),
                *(turn for each in sent.examples for turn in zip(("user", "assistant"), each, strict=True)),
                ("…", "The conversation so far comes here." if self._follows_history else ""),
                *request,
                *(("attached", f"{part.name}: {part.sent or part.mark}") for part in attached),
                ("sampling", as_text(masked("", sent.preset.sampling.flat()) or "")),
                ("schema", _LABEL if sent.is_label else as_text(sent.schema or "")),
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
        names = [clipped("no answer" if label is None else as_text(label), 60) for label in labels]
        return {"column": column, "field": field, "labels": names, "expected": len(found), "cells": cells}

    def _confusion(self, column: int, field: str | None) -> Confusion | None:
        analysis = self._analysis
        standing = analysis.in_order(analysis.standings[0])[column]
        if not (_has_classes(standing, field) and (found := analysis.confusion(standing, field))):
            return None
        merged: Confusion = {name: {} for name in sorted(found, key=str)}
        is_free = len(_labels(found)) > 2 * len(found) + 2  # free text would give a column for each wording
        for name, each in found.items():
            for given, rows in each.items():
                is_other = is_free and given is not None and given not in found
                merged[name].setdefault("other words" if is_other else given, []).extend(rows)
        return merged

    def _cases_in(self, *cell: Any) -> set[int]:
        column, field, expected, given = cell
        labels = _labels(found := self._confusion(column, field) or {})
        return {row.case for row in found[labels[expected]].get(labels[given], [])}


def _has_classes(standing: Standing, field: str | None) -> bool:
    """Whether the expected answers are labels, which many rows share, and not an answer for each."""
    if not (expectation := expectation_of(standing.rows[0])):
        return False
    if expectation.has_labels(field) or expectation.fields:
        return expectation.has_labels(field)
    cases = {row.case: str(row.expected) for row in standing.rows[: 20 * _MOST_CLASSES]}
    return len(set(cases.values())) <= min(len(cases) / 3, _MOST_CLASSES)


def score_value(standing: Standing) -> Value | None:
    if standing.mean is None:
        return None
    interval = (
        "" if standing.low is None else f"{standing.shown(standing.low)} to {standing.shown(standing.high)}"
    )
    numbers = {name: getattr(standing, name) for name in ("mean", "low", "high")}
    return numbers | {"text": standing.shown(standing.mean), "interval": interval}


def _labels(confusion: Confusion) -> list[Any]:
    return list(dict.fromkeys([*confusion, *(given for each in confusion.values() for given in each)]))


def _texts(row: Row) -> list[str]:
    return [row.prompt, "" if row.expected is None else as_text(row.expected), row.error or said(row)]


def _mean(values: list[float | None], sign: int) -> float:
    """A line with no value comes last in both directions."""
    known = [value for value in values if value is not None]
    return sign * sum(known) / len(known) if known else math.inf


def _parts(pairs: list[tuple[str, str]]) -> list[list[str]]:
    return [[name, clipped(text, _LONGEST_OPENED)] for name, text in pairs if text]


def _facts(row: Row) -> str:
    facts = [
        *(f"{name} {score:,.4g}" for name, score in row.scores.items() if score is not None),
        "" if row.confidence is None else f"confidence {row.confidence:.2f}",
        "" if row.seconds is None else f"{row.seconds:,.2f} s",
        f"{row.usage.prompt_tokens:,} tokens in, {row.usage.completion_tokens:,} out"
        if row.usage.total_tokens
        else "",
        f"load {row.load_seconds:.1f} s" if row.load_seconds else "",
        f"by {'the classifier' if row.by == 'classifier' else 'the classifier and the model'}"
        if row.by
        else "",
        "↻ replayed" if row.replayed else "",
    ]
    return " · ".join(filter(None, facts))
