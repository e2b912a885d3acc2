"""A comparison on a table: its scores, its statistics and its display."""

import html
import json
import random
import re

import numpy
import pandas
import pydantic
import pytest
from scipy import stats

import lemon_widgets as lw
from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.statistics import bootstrap, holm, paired_p, wilson
from tests.conftest import noticed
from tests.fakes import Raw

A, B, C = (lw.Preset(name=name, sampling={"seed": seed}) for seed, name in enumerate("ABC"))


class Answer(pydantic.BaseModel):
    label: str
    why: str = ""


def made(*scores, repeats=1):
    """A comparison with these scores for each preset. None is a failed run."""
    rows = [
        lw.Row(
            prompt=f"prompt {index // repeats}",
            case=index // repeats,
            model="m",
            preset=preset,
            text=f"reply {score} " * 10,
            seconds=1.0,
            error="boom" if score is None else None,
            scores={} if score is None else {"score": float(score)},
        )
        for preset, column in zip((A, B, C), scores, strict=False)
        for index, score in enumerate(column)
    ]
    return lw.Comparison(Analysis(rows, ["score"]))


def right(count, of):
    return [1] * count + [0] * (of - count)


def test_a_table_with_expected_answers(open_session, lemonade, nowhere):
    def answer(body):
        if body["seed"] == 1 and int(body["messages"][-1]["content"][2:]) < 7:
            return Raw({"error": "boom"}, 500)
        return " YES\n" if body["seed"] == 1 or body["messages"][-1]["content"] < "Q 8" else "no"

    lemonade.responder = lambda body: answer(body) if "seed" in body else "Hello"
    frame = pandas.DataFrame({"n": [*map(str, range(10)), None, "9 "], "label": ["yes"] * 11 + [None]})
    session = open_session()
    comparison = session.compare(frame, [B, A], prompt="Q {n}", expected="label")
    summary = comparison.summary()
    assert [(row.preset, row["n"], row.errors, row.mean) for row in summary] == [
        ("A", 10, 0, 0.8),
        ("B", 10, 7, 0.3),
    ]
    assert (
        " ".join(pandas.DataFrame(summary))
        == "preset model scorer n errors mean low high p_value macro_f1 seconds tokens_per_second"
    )
    assert (noticed(session, "Left out: 1 of 12 rows"), comparison.to_pandas()["expected"].iloc[0]) == (
        True,
        "yes",
    )
    assert (
        open_session(base_url=nowhere).compare(frame, [B, A], prompt="Q {n}", expected="label").summary()
        == summary
    )


def test_several_scorers_with_a_schema(session, lemonade):
    lemonade.responder = lambda body: '{"label": "Yes", "why": "so"}'
    table, options = (
        [{"text": "a", "label": "yes"}],
        {"prompt": "{text}", "expected": "label", "schema": Answer},
    )
    scorers = {
        "old": lambda prompt, text: len(prompt),
        "named": lambda expected, parsed: parsed.label == expected.title(),
        "mixed": lambda reply, *, expected: expected in reply,
        "broken": lambda text: 1 / 0,
    }
    comparison = session.compare(table, A, score=scorers, **options)
    found = [(row.scorer, row.mean, row.errors) for row in comparison.summary()]
    assert found == [("old", 1, 0), ("named", 1, 0), ("mixed", 0, 0), ("broken", None, 1)]
    assert (session.compare(table, A, **options).rows[0].score, len(lemonade.chats)) == (1, 1)
    assert not session.compare("a", A).rows[0].replayed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "prompt="),
        ({"prompt": "{text}", "expected": "glod"}, "Did you mean 'gold'"),
        ({"prompt": "{text}", "expected": [1, 2]}, "a value for each"),
        ({"prompt": "{text}", "expected": "gold", "schema": Answer}, "which one is expected"),
        ({"prompt": "{text}", "score": lambda a, b, c: 1}, "prompt, text"),
        ({"prompt": "{text}", "score": {"a": 1}}, "dict of them"),
    ],
)
def test_a_mistake_costs_no_request(session, lemonade, options, words):
    with pytest.raises(lw.LemonError, match=words):
        session.compare(pandas.DataFrame({"text": ["a"], "gold": ["b"]}), A, **options)
    assert lemonade.requests == []


def test_a_model_judges_and_is_replayed(open_session, lemonade, nowhere):
    def answer(body):
        if "response_format" not in body:
            return "Thanks" if body["seed"] else "Go away"
        return json.dumps({"reason": body["model"], "passes": "Thanks" in body["messages"][-1]["content"]})

    def scores(session):
        judge = session.judge("It is polite.", model="smol-b")
        return [row.score for row in session.compare(["p", "q"], [A, B], models="smol-a", score=judge).rows]

    lemonade.responder = answer
    assert scores(open_session()) == scores(open_session(base_url=nowhere)) == [0, 1, 0, 1]
    assert [body["model"] for body in lemonade.chats] == ["smol-a"] * 4 + ["smol-b"] * 4


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (0, 10), (8, 10), (50, 50), (400, 5000)])
def test_wilson_and_mcnemar_agree_with_scipy(hits, count):
    test = stats.binomtest(hits, count)
    assert wilson(hits / count, count) == pytest.approx(tuple(test.proportion_ci(method="wilson")))
    assert paired_p([1] * hits + [-1] * (count - hits) + [0] * 5) == pytest.approx(test.pvalue)


@pytest.mark.parametrize(("count", "tolerance"), [(9, 1e-9), (60, 0.02)])
def test_the_sign_flip_test_agrees_with_scipy(count, tolerance):
    differences = numpy.random.default_rng(count).normal(0.2, 1, count)
    reference = stats.permutation_test(
        (differences,), numpy.mean, permutation_type="samples", n_resamples=20_000, random_state=0
    )
    assert paired_p(differences.tolist()) == pytest.approx(reference.pvalue, abs=tolerance)


def test_the_bootstrap_agrees_with_scipy_and_is_seeded():
    values = numpy.random.default_rng(0).exponential(1, 200)
    reference = stats.bootstrap(
        (values,), numpy.mean, method="percentile", random_state=0
    ).confidence_interval
    assert (
        bootstrap(values.tolist())
        == bootstrap(values.tolist()[::-1])
        == pytest.approx(tuple(reference), abs=0.015)
    )


def test_many_prompts_agree_with_scipy_without_resampling():
    values = numpy.random.default_rng(0).normal(0.03, 1, 5000)
    test = stats.ttest_1samp(values, 0)
    assert bootstrap(values.tolist()) == pytest.approx(tuple(test.confidence_interval()), abs=1e-4)
    assert paired_p(values.tolist()) == pytest.approx(test.pvalue, abs=1e-3)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_intervals_cover_the_truth():
    draw = random.Random(1)

    def coverage(trials, experiment, repeats=1):
        found = [
            (truth, made(scores, repeats=repeats).summary()[0])
            for truth, scores in (experiment() for _ in range(trials))
        ]
        return sum(row.low <= truth <= row.high for truth, row in found) / trials

    def right_or_wrong():
        share = draw.uniform(0.05, 0.95)
        return share, [draw.random() < share for _ in range(30)]

    def repeated():  # each prompt has a difficulty of its own, so its repeats are far from independent
        return 0.5, [draw.random() < ease for _ in range(15) for ease in [draw.betavariate(0.2, 0.2)] * 4]

    assert 0.93 <= coverage(1000, right_or_wrong) <= 0.97
    assert coverage(200, repeated, repeats=4) >= 0.93
    assert 0.92 <= coverage(200, lambda: (5, [draw.gauss(5, 2) for _ in range(12)])) <= 0.98


def test_repeats_do_not_count_as_prompts_and_p_values_are_corrected():
    once, often = made(right(8, 8), right(4, 8)), made(right(80, 80), right(40, 80), repeats=10)
    assert once.summary() == often.summary()
    three = made(right(2, 10), right(10, 10), right(5, 10)).summary()
    assert [(row.preset, row.p_value) for row in three] == [("B", None), ("C", 2 / 2**5), ("A", 2 * 2 / 2**8)]


@pytest.mark.parametrize(
    ("scores", "sentence"),
    [
        ([right(30, 50), right(40, 50)], "B is better: 80% against 60%."),
        ([right(39, 50), right(40, 50)], "50 prompts cannot tell these apart: B at 80% and A at 78%."),
        (
            [right(9, 10), right(8, 10), right(0, 10)],
            "A at 90% is better than C at 0%, but 10 prompts cannot tell it from B at 80%.",
        ),
        ([[2, None]], "A scores 2 on 1 prompt. Failed requests, which have no score: 1 of 2."),
        ([[None], [None]], "Every request failed, so there is no verdict."),
    ],
)
def test_the_display_opens_with_the_verdict(scores, sentence):
    assert (
        html.unescape(re.sub("<.*?>", "", made(*scores)._repr_html_()))
        .replace("\n", " ")
        .startswith(sentence)
    )


def test_the_display_is_bounded_and_every_prompt_can_be_reached():
    comparison = made(right(2500, 2500), right(2000, 2500))
    shown = comparison._repr_html_()
    assert (len(shown) < 30_000, len(repr(comparison)) < 5000, "<script" in shown) == (True, True, False)
    assert ("prompt 9<" in shown, "prompt 10<" in shown, "The first 10 of 2,500" in shown) == (
        True,
        False,
        True,
    )
    assert re.findall(r"prompt (\d+)", comparison.page(50, disagree=True).data) == list(
        map(str, range(2490, 2500))
    )
    with pytest.raises(lw.LemonError, match="1 to 250"):
        comparison.page(251)


def test_half_an_emoji_in_a_prompt_can_be_shown(session):
    assert "cut \ufffd" in session.compare(["cut \ud83d"], session.preset)._repr_html_()
