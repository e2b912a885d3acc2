"""Scoring a comparison's rows. Scores are not saved, so an edited function applies to replayed rows too."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from lemon_widgets.context.examples import answer_text
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.expectation import Expectation
from lemon_widgets.evaluation.judge import Judge
from lemon_widgets.evaluation.matching import once, same
from lemon_widgets.evaluation.row import Row
from lemon_widgets.presets.examples import as_json
from lemon_widgets.tools.tool import source_of

Score = Callable[..., Any]
Scorer = Judge | Callable[[Row], Any]
# A scorer may give several scores by name. Its own is under None.
Scores = dict[str | None, float | None] | Exception


class Scoring:
    """The scorers of one call. Making one checks the scorers and the expected answers, so that a mistake in them costs no request."""

    def __init__(self, score: Any, expectations: Sequence[Expectation], *, has_schema: bool) -> None:
        """`expectations` is empty where no answers are expected."""
        self.notices: list[str] = []
        offered = [
            name for name, is_there in (("expected", expectations), ("parsed", has_schema)) if is_there
        ]
        given = dict(score) if isinstance(score, Mapping) else {} if score is None else {"score": score}
        self._scorers: dict[str, Scorer] = {}
        for name, function in given.items():
            if not (isinstance(name, str) and callable(function)):
                raise LemonError(
                    f"score is a function of a reply's text, or a dict of them by name, not {score!r:.60}."
                )
            self._scorers[name] = (
                function if isinstance(function, Judge) else _caller(name, function, offered)
            )
        # What tells these scorers from others, as far as their code does.
        self.sources = [
            [name, each.identity if isinstance(each, Judge) else source_of(each)]
            for name, each in given.items()
        ]
        # With no scorer, a reply is right if it is the expected answer.
        self.is_by_equality = bool(expectations) and not given
        if self.is_by_equality:
            self.notices = list(dict.fromkeys(n for each in expectations for n in each.check()))
            self._scorers["score"] = lambda row: _expectation(row).scores(row)
        # Each scorer's names for its scores, as far as they have been seen.
        self._names: dict[str, dict[str | None, str]] = {name: {} for name in self._scorers}

    @property
    def names(self) -> list[str]:
        return [name for scorer in self._scorers for name in self._names_of(scorer)]

    @property
    def fields(self) -> dict[str, str]:
        """The scores that are those of a record's fields, each with its field."""
        found = self._names["score"] if self.is_by_equality else {}
        return {name: field for field, name in found.items() if field is not None}

    @property
    def judges(self) -> list[Judge]:
        return [scorer for scorer in self._scorers.values() if isinstance(scorer, Judge)]

    def scored(self, rows: list[Row]) -> list[Row]:
        good = [row for row in rows if not row.error]
        outcomes = {name: list(_outcomes(scorer, good)) for name, scorer in self._scorers.items()}
        for scorer, each in outcomes.items():
            for key in (key for outcome in each if isinstance(outcome, dict) for key in outcome):
                self._name(scorer, key)
        waiting = {name: iter(each) for name, each in outcomes.items()}
        return [
            self._passed_over(row) if row.error else self._with(row, {n: next(e) for n, e in waiting.items()})
            for row in rows
        ]

    def of_answers(self, rows: list[Row], answers: list[Any]) -> float | None:
        """The mean first score, had each row been given this answer. A judge is not asked."""
        scorer, scores = next(iter(self._scorers.values())), list[float]()
        if isinstance(scorer, Judge):
            return None
        if self.is_by_equality:
            wanted = _expectation(rows[0]).wanted
            is_right = once(lambda answer, expected: same(answer, wanted(expected)))
            return fmean(is_right(answer, row.expected) for row, answer in zip(rows, answers, strict=True))
        for row, answer in zip(rows, answers, strict=True):
            expectation = _expectation(row)
            with contextlib.suppress(LemonError, ValueError):
                value = {expectation.field: answer} if expectation.field else answer
                text = answer_text(as_json(value), structure := expectation.structure)
                [outcome] = _outcomes(
                    scorer, [replace(row, text=text, parsed=structure and structure.parse(text))]
                )
                first = next(iter(outcome.values()), None) if isinstance(outcome, dict) else None
                scores += [] if first is None else [first]
        return fmean(scores) if len(scores) == len(rows) else None

    def _name(self, scorer: str, key: str | None) -> None:
        if key not in self._names[scorer]:
            is_alone = len(self._scorers) == 1 and key not in self._names[scorer].values()
            self._names[scorer][key] = scorer if key is None else key if is_alone else f"{scorer}_{key}"

    def _names_of(self, scorer: str) -> list[str]:
        return list(self._names[scorer].values()) or [scorer]

    def _passed_over(self, row: Row) -> Row:
        """A failed request cannot be wrong about an answer that is missing."""
        is_unknown = self.is_by_equality and not _expectation(row).counts(row.expected)
        return replace(row, scores=dict.fromkeys(self.names)) if is_unknown else row

    def _with(self, row: Row, outcomes: dict[str, Scores]) -> Row:
        """A scorer that failed is left out of `scores`. One that passed over the row has None there."""
        scores, errors, failed = dict[str, float | None](), [], list[str]()
        for scorer, outcome in outcomes.items():
            if isinstance(outcome, Exception):
                errors.append(f"The {scorer} function raised {type(outcome).__name__}: {outcome}")
                failed += self._names_of(scorer)
            else:
                scores |= dict.fromkeys(self._names_of(scorer))
                scores |= {self._names[scorer][key]: value for key, value in outcome.items()}
        first = scores.get(self.names[0]) if outcomes else None
        return replace(
            row, scores=scores, score=first, error=" ".join(errors) or None, _failed_scorers=tuple(failed)
        )


def _expectation(row: Row) -> Expectation:
    assert row._expectation, "only a call with expected answers asks for it"
    return row._expectation


def _outcomes(scorer: Scorer, rows: list[Row]) -> Iterator[Scores]:
    if isinstance(scorer, Judge):
        verdicts = scorer.verdicts(
            [(row._sent.asked if row._sent else row.prompt, row.text, row.expected) for row in rows]
        )
        for verdict in verdicts:
            yield verdict if isinstance(verdict, Exception) else {None: verdict}
        return
    for row in rows:
        try:
            value = scorer(row)
            values = value if isinstance(value, Mapping) else {} if value is None else {None: value}
            yield {
                key if key is None else str(key): float(v)
                if v is not None and math.isfinite(float(v))
                else None
                for key, v in values.items()
            }
        except Exception as error:  # one odd reply must not cost the other rows
            yield error


def _caller(name: str, function: Score, offered: list[str]) -> Callable[[Row], Any]:
    """Parameters named `expected` and `parsed` get those. The others get the text, or the prompt and the text."""
    _refuse_metric(name, function)
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in with no signature, such as `int`
        return lambda row: function(row.text)
    named = [key for key in offered if key in signature.parameters]
    others = signature.replace(parameters=[p for key, p in signature.parameters.items() if key not in named])
    for fields in (["text"], ["prompt", "text"], *([[]] if named else [])):
        try:
            places = others.bind(*fields).arguments | {key: key for key in named}
        except TypeError:
            continue
        layout = inspect.BoundArguments(signature, places)
        return lambda row: (
            None
            if "expected" in named and not _expectation(row).counts(row.expected)
            else function(
                *(getattr(row, field) for field in layout.args),
                **{key: getattr(row, field) for key, field in layout.kwargs.items()},
            )
        )
    raise LemonError(
        f"The {name} function takes {signature}. It needs (text) or (prompt, text), and may also take `expected` "
        "and `parsed` where compare() is given expected= and schema=."
    )


def _refuse_metric(name: str, function: Score) -> None:
    """A metric of scikit-learn takes two whole columns, and would fail on each single reply."""
    inner = function.func if isinstance(function, functools.partial) else function
    if str(getattr(inner, "__module__", "")).startswith("sklearn."):
        metric = getattr(inner, "__name__", "metric")
        raise LemonError(
            f"The {name} function is a metric of scikit-learn, which takes whole columns, and a scorer takes one "
            "reply. Pass expected= alone: summary() then has the accuracy and the macro F1. For another metric, "
            f"call {metric}([row.expected for row in result.rows], [row.parsed for row in result.rows])."
        )
