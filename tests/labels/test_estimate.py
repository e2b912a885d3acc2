"""`review(sample=)` and `estimate()`: shares that can be reported."""

import contextlib
from collections import Counter
from statistics import fmean
from typing import Literal

import numpy
import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.evaluation.estimate import estimated
from lemon_widgets.evaluation.statistics import wilson
from tests.fakes.tokens import token_model
from tests.panels import Browser

TRUTH = ["a", "a", "b", "c"] * 100
# The model takes every "c" for an "a".
ROWS = [{"text": f"row {n}", "label": label.replace("c", "a")} for n, label in enumerate(TRUTH)]


@pytest.fixture
def review(session):
    with contextlib.ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(
            contextlib.closing(session.review(*given, **options))
        )


@pytest.mark.parametrize(
    ("shares", "size"), [((0.5, 0.3, 0.2), 100), ((0.7, 0.3), 60), ((0.3, 0.3, 0.2, 0.1, 0.1), 200)]
)
def test_the_intervals_cover_the_truth_and_are_narrower_than_the_sample_s_own(shares, size):
    draw, labels = numpy.random.default_rng(0), list(range(len(shares)))
    truth = draw.choice(labels, 5000, p=shares)
    # It is 70% right, and its mistakes lean to the last label.
    wrong = numpy.where(
        (draw.random(5000) < 0.7) & (truth != labels[-1]), labels[-1], (truth + 1) % len(labels)
    )
    given = numpy.where(draw.random(5000) < 0.7, truth, wrong)
    real, answers = numpy.bincount(truth) / 5000, Counter(given.tolist())
    covered, widths, accuracy = [], [], []
    for _ in range(1500):
        rows = draw.choice(5000, size, replace=False)
        found = estimated(
            labels, answers, list(zip(given[rows].tolist(), truth[rows].tolist(), strict=True)), Counter()
        )
        assert sum(each.share for each in found) == pytest.approx(1)
        alone = [wilson(fmean(truth[rows] == label), size) for label in labels]
        covered.append([each.low <= real[each.label] <= each.high for each in found])
        widths.append(
            [(each.high - each.low) / (high - low) for each, (low, high) in zip(found, alone, strict=True)]
        )
        accuracy.append(found.accuracy.low <= fmean(given == truth) <= found.accuracy.high)
    assert all(0.93 <= share <= 0.98 for share in [*numpy.mean(covered, axis=0), fmean(accuracy)])
    assert numpy.mean(widths, axis=0).max() < 0.99


def test_a_sample_is_the_same_rows_in_any_order_and_corrects_the_shares(review):
    made = review(ROWS, "label", sample=80)
    assert [399 - row for row in review(ROWS[::-1], "label", sample=100).rows[:80]] == made.rows
    for row in made.rows:
        made.correct(row, TRUTH[row])
    found = made.estimate()
    missed = fmean(TRUTH[row] == "c" for row in made.rows if ROWS[row]["label"] == "a")
    assert {each["label"]: each["share"] for each in found} == pytest.approx(
        {"a": 0.75 * (1 - missed), "b": 0.25, "c": 0.75 * missed}
    )
    assert all(each["low"] < each["share"] < each["high"] for each in found)
    assert (round(found[1]["share"], 9), found.accuracy["share"]) == (
        0.25,
        fmean(TRUTH[row] != "c" for row in made.rows),
    )
    assert found[2]["low"] > 0.1
    assert [each["label"] for each in Browser(made).review["estimate"]["shares"]] == ["a", "b", "c"]
    assert "corrected by 80" in found._repr_html_()


def test_a_whole_table_that_is_checked_has_no_doubt(review):
    made = review(ROWS[:8], "label", sample=100)
    for row in made.rows:
        made.correct(row, TRUTH[row])
    assert [(each.low, each.share, each.high) for each in made.estimate()] == [
        (0.5,) * 3,
        (0.25,) * 3,
        (0.25,) * 3,
    ]


def test_rows_that_were_picked_give_no_estimate(review):
    with pytest.raises(lw.LemonError, match="sample=100"):
        review(ROWS, "label").estimate()
    made = review(ROWS, "label", sample=30)
    for row in made.rows[:4] + made.rows[5:20]:
        made.correct(row, TRUTH[row])
    with pytest.raises(lw.LemonError, match="row 5 of it is not"):
        made.estimate()
    made.correct(made.rows[4], "a")
    assert made.estimate().checked == 20


def test_examples_and_earlier_corrections_do_not_flatter_the_model(review, session, lemonade):
    lemonade.responder = token_model({"a": 1})
    rows = [{"text": f"row {n}", "truth": label} for n, label in enumerate(TRUTH[:40])]
    preset = lw.Preset(prompt="{text}", reply_schema=Literal["a", "b", "c"]).with_examples(rows[:8], "truth")
    first = review(session.map(rows, preset), "reply", sample=40)
    assert sorted(first.rows) == list(range(8, 40))
    for row in first.rows:
        first.correct(row, TRUTH[row])
    assert (
        first.estimate().accuracy.share
        == review(first.table, "reply", sample=40).estimate().accuracy.share
        == 0.5
    )


class Sorted(pydantic.BaseModel):
    reply: Literal["a", "b", "c"]
    is_long: bool


@pytest.mark.parametrize("is_record", [False, True])
def test_an_example_counts_under_its_own_label_and_not_the_model_s(review, session, lemonade, is_record):
    lemonade.responder = token_model({'{"reply": "a", "is_long": true}' if is_record else "a": 1})
    examples = [
        (f"row {n}", {"reply": label, "is_long": True} if is_record else label)
        for n, label in enumerate(TRUTH[:8])
    ]
    schema = Sorted if is_record else Literal["a", "b", "c"]
    preset = lw.Preset(prompt="{text}", reply_schema=schema, examples=examples)
    made = review(session.map([f"row {n}" for n in range(12)], preset), "reply", sample=4)
    for row in made.rows:
        made.correct(row, TRUTH[row])
    assert [each.share for each in made.estimate()] == [0.5, 0.25, 0.25]
