"""`map`, `compare` and `tune` are called alike, and what they return is a plain value."""

import pickle
from typing import Literal

import numpy
import pandas
import pytest
from sklearn.metrics import accuracy_score

import lemon_widgets as lw
from tests.fakes import Raw
from tests.fakes.tokens import asked, token_model

TABLE = pandas.DataFrame({"n": range(20), "kind": ["even", "odd"] * 10})
TASK = lw.Preset(name="Parity", prompt="{n}", reply_schema=Literal["even", "odd"])
PARITY = token_model(lambda body: {"odd" if asked(body)[-1] in "13579" else "even": 1})


@pytest.fixture(autouse=True)
def _parity(lemonade):
    lemonade.responder = PARITY


@pytest.mark.parametrize("verb", ["map", "compare", "tune"])
@pytest.mark.parametrize("by_name", [False, True])
def test_each_takes_a_preset_a_model_and_sampling(open_session, lemonade, verb, by_name):
    session, options = open_session(model="smol-a"), {"model": "smol-b", "top_k": numpy.int64(7)}
    options |= {} if verb == "map" else {"expected": "kind"}
    getattr(session, verb)(TABLE, *[TASK] * (not by_name), **options, **{"preset": TASK} if by_name else {})
    assert {(body["model"], body["top_k"]) for body in lemonade.chats} == {("smol-b", 7)}
    assert (session.model, session.preset.name) == ("smol-a", "Default")


def test_numpy_is_taken_for_numbers_and_lists(open_session):
    one = numpy.int64(1)
    session = open_session(max_tool_rounds=one, context_window=numpy.int32(2048))
    presets = TASK.replace(ctx_size=numpy.int64(512), nearest=one).sweep(seed=numpy.arange(2))
    options = {"models": numpy.array(["smol-a"]), "repeats": one, "concurrency": one, "retries": one}
    found = session.compare(
        numpy.array(["1", "2"]), presets, expected=numpy.array(["odd", "even"]), **options
    )
    assert [(row.preset, row.mean) for row in found.summary()] == [
        (f"Parity (seed={seed})", 1) for seed in (0, 1)
    ]
    assert (found.page(one).data != "", len(session.verify(one).rows)) == (True, 1)


def test_a_metric_of_scikit_learn_is_refused_with_the_right_form(session, lemonade):
    with pytest.raises(lw.LemonError, match=r"accuracy_score\(\[row.expected"):
        session.compare(TABLE, TASK, expected="kind", score=accuracy_score)
    assert lemonade.requests == []


def test_results_can_be_pickled(session):
    compared = session.compare(
        TABLE,
        TASK,
        expected="kind",
        schema=Literal["even", "odd"],
        score=lambda parsed, expected: parsed == expected,
    )
    tuning = session.tune(TABLE, TASK, expected="kind")
    for result in (compared, tuning, session.verify(2)):
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), copy._repr_html_()) == (repr(result), result._repr_html_())
    copy = pickle.loads(pickle.dumps(compared))
    assert (copy.baseline, copy.confusion(), len(copy.to_pandas())) == (0.5, compared.confusion(), 20)


def test_expected_answers_meet_their_rows_by_index(session):
    mixed = TABLE.sample(9, random_state=0)
    for table in (mixed, mixed.n.astype(str)):
        preset = TASK if table is mixed else TASK.replace(prompt=None)
        assert session.compare(table, preset, expected=TABLE.kind).summary()[0].mean == 1
    with pytest.raises(lw.LemonError, match="index of expected"):
        session.compare(mixed, TASK, expected=mixed.kind.reset_index(drop=True))


@pytest.mark.parametrize("answered", [7, 39])
@pytest.mark.parametrize("status", [500, 502])
def test_a_comparison_stops_when_the_server_goes_down(session, lemonade, answered, status):
    presets = TASK.sweep(seed=[1, 2])
    lemonade.responder = lambda body: (
        PARITY(body) if len(lemonade.chats) <= answered else Raw({"error": "down"}, status)
    )
    with pytest.raises(lw.ServerError):
        session.compare(TABLE, presets, expected="kind")
    lemonade.responder = PARITY
    lemonade.requests.clear()
    assert [row.mean for row in session.compare(TABLE, presets, expected="kind").summary()] == [1, 1]
    assert len(lemonade.chats) == 40 - answered


def test_a_short_outage_is_neither_right_nor_wrong(open_session, lemonade, nowhere):
    lemonade.responder = lambda body: (
        Raw({"error": "down"}, 502) if asked(body) in ("3", "4") else PARITY(body)
    )
    for options in ({}, {"base_url": nowhere}):
        found = open_session(**options).compare(TABLE, TASK, expected="kind")
        assert [(row.n, row.errors, row.mean, row.macro_f1) for row in found.summary()] == [(18, 2, 1, 1)]
        assert ("server that was down" in repr(found), len(found.errors())) == (True, 0)


def test_with_no_answers_a_comparison_says_how_often_the_presets_agree(session, lemonade):
    lemonade.responder = lambda body: "Yes." if body["seed"] == 1 else "yes" if asked(body) < "d" else "No"
    found = session.compare(list("abcd"), lw.Preset().sweep(seed=[1, 2]))
    assert (found.agreement, "the same answer to 3 of 4 prompts (75%)" in repr(found)) == (0.75, True)
