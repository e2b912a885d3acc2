"""Scores are true: typed values, missing ones, fields, and the figures beside the verdict."""

import enum
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Literal

import numpy
import pandas
import polars
import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.evaluation.matching import same
from tests.conftest import noticed
from tests.fakes import Raw, Say
from tests.fakes.tokens import asked

A, B = (lw.Preset(name=name, system_prompt=name) for name in "AB")
Colour = enum.Enum("Colour", {"RED": "red"})


class Film(pydantic.BaseModel):
    year: int
    director: str | None
    topics: set[str] = set()


@pytest.fixture(autouse=True)
def _echo(lemonade):
    lemonade.responder = asked


@pytest.mark.parametrize(
    ("given", "right", "wrong"),
    [
        (date(2024, 1, 5), pandas.Timestamp("2024-01-05"), pandas.Timestamp("2024-01-05 10:00")),
        ("2024-01-05", numpy.datetime64("2024-01-05T00:00:00.000000000"), date(2024, 5, 1)),
        (datetime(2024, 1, 5, 10, tzinfo=UTC), "2024-01-05 11:00+01:00", "2024-01-05 11:00"),
        (time(9, 30), "09:30", "09:31"),
        (12.5, Decimal("12.50"), Decimal("12.51")),
        (Decimal("0.10"), float(numpy.float32(0.1)), 0.1000001),
        (0.3, 0.1 + 0.2, 0.3000001),
        (12345678901234567, numpy.int64(12345678901234567), 12345678901234568),
        ("12345678901234567", 12345678901234567, 12345678901234568),
        (16777217, 16777217.0, 16777216.0),
        ("**1,234.**", 1234, 1.234),
        (7, "7.0", "7 or 8"),
        ("01234", "01234", "1234"),
        ("Yes.", True, False),
        (False, 0.0, "maybe"),
        (None, pandas.NA, "None"),
        ({"b", "a"}, ["A", "b"], ["a"]),
        (["b", "a"], {"a", "b"}, ["a", "b"]),
        (["a", "b"], "['a', 'b']", "a"),
        ("Oslo", numpy.array(["Christiania", "Oslo"]), ["Bergen"]),
        ('"_Oslo_".', "oslo", "Not Oslo"),
        ("Ze\u0301  Maria", "Zé Maria!", "Ze Maria"),
        ("C++", "c++", "C"),
        ("?", "?", "!"),
        ("**", "**", "*"),
        (Colour.RED, "Red", "blue"),
        ({"a": 1, "b": None}, {"b": float("nan")}, {"a": 1, "b": 0}),
    ],
)
def test_same(given, right, wrong):
    assert (same(given, right), same(given, wrong)) == (True, False)


FILMS = pandas.DataFrame(
    {
        "text": [
            '{"year": 1962, "director": "Varda", "topics": ["a", "b"]}',
            '{"year": 1970, "director": "Varda"}',
            '{"year": 1, "director": null}',
        ],
        "year": [1962, 1970, None],
        "director": ["Varda", None, None],
        "topics": [["b", "a"], [], ["a"]],
    },
    index=["x", "y", "z"],
)


@pytest.mark.parametrize("schema", [Film, Film.model_json_schema()])
def test_a_record_is_scored_by_field(session, schema):
    comparison = session.compare(FILMS, A, prompt="{text}", expected=["year", "director"], schema=schema)
    assert [(row.scorer, row.n, round(row.mean, 2)) for row in comparison.summary()] == [
        ("score", 3, 0.67),
        ("year", 2, 1),
        ("director", 3, 0.67),
    ]
    assert comparison.confusion(A, field="director") == {"Varda": {"Varda": 1}, None: {"Varda": 1, None: 1}}
    assert session.compare(FILMS, A, prompt="{text}", expected="topics", schema=schema).rows[0].score == 1
    table = comparison.to_pandas()
    assert (list(table.index), list(table.reply_year), table.input_text.equals(FILMS.text)) == (
        ["x", "y", "z"],
        [1962, 1970, 1],
        True,
    )
    assert list(comparison.errors(A).index) == ["y"]


@pytest.mark.parametrize(
    ("schema", "answers", "words"),
    [
        (Literal["bad", "good"], [0, 1], "0 is none of the labels"),
        (int, ["one", "two"], "'one' is no integer"),
        (date, ["5 Jan", "6 Jan"], "is no date"),
        (None, [{"a": 1}] * 2, "there is no schema"),
        (Film, [{"yaer": 1}] * 2, "no field 'yaer'"),
        (None, [None, None], "Every expected answer is missing"),
        (None, {"a": "x", "c": "y"}, "a value for each"),
    ],
)
def test_answers_that_can_never_match_cost_no_request(session, lemonade, schema, answers, words):
    with pytest.raises(lw.LemonError, match=words):
        session.compare(["a", "b"], A, expected=answers, schema=schema)
    assert lemonade.requests == []


def test_some_that_cannot_match_and_answers_by_prompt(session):
    session.compare(["good", "bad"], A, expected=["good", "bda"], schema=Literal["bad", "good"])
    assert noticed(session, "No reply can match 1 of the 2 expected answers: 'bda'")
    assert session.compare(["a", "b"], A, expected={"b": "b", "a": "a"}).summary()[0].mean == 1


def test_the_figures_of_labels(session, lemonade):
    table = polars.DataFrame({"text": list("aaabbcxa"), "label": list("aaaabbbc")}).with_row_index()
    lemonade.responder = lambda body: Raw({"error": "no"}, 500) if "x" in asked(body) else asked(body)[0]
    comparison = session.compare(
        table, A, prompt="{text}{index}", expected="label", schema=Literal["a", "b", "c"]
    )
    assert comparison.confusion(A) == {"a": {"a": 3, "b": 1}, "b": {"b": 1, "c": 1, None: 1}, "c": {"a": 1}}
    [row] = comparison.summary()
    assert (row.mean, row.macro_f1) == (0.5, pytest.approx((6 / 8 + 2 / 5 + 0) / 3))
    assert (comparison.best, comparison.baseline, row.seconds >= 0) == (A, 0.5, True)
    assert comparison.errors("A").select("index", "reply").rows() == [(3, "b"), (5, "c"), (6, None), (7, "a")]
    assert repr(comparison).splitlines()[1] == (
        'A scores 50% on 8 prompts. Failed requests, which count as wrong: 1 of 8. Always "a" scores 50%.'
    )


def verdict(session, lemonade, answer, score, presets=(A, B)):
    lemonade.responder = lambda body: answer(body["messages"][0]["content"], asked(body))
    comparison = session.compare([str(number) for number in range(20)], presets, score=score)
    return comparison, repr(comparison).splitlines()[1]


def test_a_verdict_rests_on_shared_prompts(session, lemonade):
    def score(prompt, text):
        return {"A": 0.8, "B": 0.9}[text] if int(prompt) < 10 else {"A": None, "B": 0.4}[text]

    comparison, sentence = verdict(session, lemonade, lambda name, _: name, score)
    assert (comparison.best, sentence) == (
        B,
        "B is better: 0.9 against 0.8, on the 10 prompts that both have a score for.",
    )


def test_failures_have_no_score_on_a_scale(session, lemonade):
    comparison, sentence = verdict(
        session,
        lemonade,
        lambda name, _: Raw({"error": "no"}, 400) if name == "A" else "41",
        lambda text: int(text) - 42,
    )
    assert (comparison.best, sentence) == (
        B,
        "B scores -1 on 20 prompts. Failed requests, which have no score: 20 of 20 under A.",
    )


def test_a_scorer_s_failure_and_a_cut_are_named(session, lemonade):
    def answer(name, number):
        return Say("many", finish="length") if name == "A" and int(number) < 12 else "1"

    _, sentence = verdict(session, lemonade, answer, lambda text: int(text) == 1)
    assert sentence.startswith("8 prompts cannot tell these apart")
    assert sentence.count("12 of 20 under A.") == 2


def test_a_scorer_that_gives_a_dict_and_presets_of_one_name(session, lemonade):
    twins = [A, B.replace(name="A")]
    comparison, _ = verdict(
        session, lemonade, lambda name, _: name, lambda text: {"b": text == "B", "size": 1}, twins
    )
    assert [(row.scorer, row.preset, row.mean) for row in comparison.summary()[:3]] == [
        ("b", "A (column 2)", 1),
        ("b", "A (column 1)", 0),
        ("size", "A (column 1)", 1),
    ]
    assert (len(comparison.errors("A (column 1)")), comparison.errors(twins[1])) == (20, [])


def test_a_judge_is_sent_the_attachment(session, lemonade):
    Path("note.txt").write_text("The code is K-17.")
    lemonade.responder = lambda body: json.dumps({"reason": "", "passes": "K-17" in asked(body)})
    comparison = session.compare(
        [{"file": Path("note.txt")}], A, prompt="{file}", score=session.judge("It is true.")
    )
    assert comparison.rows[0].score == 1
