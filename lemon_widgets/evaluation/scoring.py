"""Scoring a comparison's rows. Scores are not saved, so an edited function applies to replayed rows too."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.judge import Judge
from lemon_widgets.evaluation.row import Row
from lemon_widgets.generation.schema import Structure
from lemon_widgets.tables.columns import kind_of

Score = Callable[..., Any]
Outcome = float | Exception | None


class Scoring:
    """Making one checks the scorers, so that a mistake in one costs no request."""

    def __init__(self, score: Any, expected: Any, answers: list[Any], structure: Structure | None) -> None:
        """`expected` is the argument, and `answers` are the values that it stands for."""
        offered = (["expected"] if expected is not None else []) + (
            ["parsed"] if structure is not None else []
        )
        given = dict(score) if isinstance(score, Mapping) else {} if score is None else {"score": score}
        self._scorers: dict[str, Judge | Callable[[Row], Any]] = {}
        for name, function in given.items():
            if not (isinstance(name, str) and callable(function)):
                raise LemonError(
                    f"score is a function of a reply's text, or a dict of them by name, not {score!r:.60}."
                )
            self._scorers[name] = (
                function if isinstance(function, Judge) else _caller(name, function, offered)
            )
        if not given and expected is not None:
            self._scorers["score"] = _equality(expected, answers, structure)

    @property
    def names(self) -> list[str]:
        return list(self._scorers)

    def scored(self, rows: list[Row]) -> list[Row]:
        good = [row for row in rows if not row.error]
        outcomes = {name: _outcomes(scorer, good) for name, scorer in self._scorers.items()}
        return [
            row if row.error else _with(row, {name: next(each) for name, each in outcomes.items()})
            for row in rows
        ]


def _outcomes(scorer: Judge | Callable[[Row], Any], rows: list[Row]) -> Iterator[Outcome]:
    if isinstance(scorer, Judge):
        yield from scorer.verdicts([(row.prompt, row.text, row.expected) for row in rows])
        return
    for row in rows:
        try:
            value = scorer(row)
            yield float(value) if value is not None and math.isfinite(float(value)) else None
        except Exception as error:  # one odd reply must not cost the other rows
            yield error


def _with(row: Row, outcomes: dict[str, Outcome]) -> Row:
    """A scorer that failed is left out of `scores`. One that passed over the row has None there."""
    scores = {name: value for name, value in outcomes.items() if not isinstance(value, Exception)}
    errors = [
        f"The {name} function raised {type(error).__name__}: {error}"
        for name, error in outcomes.items()
        if isinstance(error, Exception)
    ]
    return replace(
        row, scores=scores, score=scores.get(next(iter(outcomes), "")), error=" ".join(errors) or None
    )


def _caller(name: str, function: Score, offered: list[str]) -> Callable[[Row], Any]:
    """Parameters named `expected` and `parsed` get those. The others get the text, or the prompt and the text."""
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
            if "expected" in named and row.expected is None
            else function(
                *(getattr(row, field) for field in layout.args),
                **{key: getattr(row, field) for key, field in layout.kwargs.items()},
            )
        )
    raise LemonError(
        f"The {name} function takes {signature}. It needs (text) or (prompt, text), and may also take `expected` "
        "and `parsed` where compare() is given expected= and schema=."
    )


def _equality(expected: Any, answers: list[Any], structure: Structure | None) -> Callable[[Row], bool | None]:
    field = _compared_field(expected, answers, structure) if structure else None

    def is_right(row: Row) -> bool | None:
        value: Any = structure.plain(row.parsed) if structure else row.text
        return None if row.expected is None else _same(value[field] if field else value, row.expected)

    return is_right


def _compared_field(expected: Any, answers: list[Any], structure: Structure) -> str | None:
    kind = kind_of(structure.plain_schema, structure.plain_schema)
    if kind.name != "object" or any(
        isinstance(answer, Mapping) or hasattr(answer, "model_dump") for answer in answers
    ):
        return None
    if isinstance(expected, str) and expected in kind.inner:
        return expected
    if len(kind.inner) > 1:
        raise LemonError(
            f"The schema has the fields {', '.join(kind.inner)}, and it is not clear which one is expected. Name the "
            "column as that field, or pass a function: score=lambda parsed, expected: ..."
        )
    return next(iter(kind.inner))


def _same(value: Any, expected: Any) -> bool:
    """Equality that ignores case and outer space. A dict of expected fields says nothing of the others."""
    expected = expected.model_dump(mode="json") if hasattr(expected, "model_dump") else expected
    expected = expected.tolist() if hasattr(expected, "tolist") else getattr(expected, "value", expected)
    if isinstance(value, dict) and isinstance(expected, Mapping):
        return all(key in value and _same(value[key], wanted) for key, wanted in expected.items())
    if isinstance(value, list) and isinstance(expected, list | tuple):
        return len(value) == len(expected) and all(map(_same, value, expected))
    if isinstance(expected, int | float) and not isinstance(expected, bool):
        try:  # pandas holds whole numbers as floats once one of them is missing
            return float(value) == expected
        except (TypeError, ValueError):
            return False
    return str(value).strip().casefold() == str(expected).strip().casefold()
