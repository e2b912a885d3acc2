"""`tune`, against models whose skill is known."""

import random
import re
from typing import Literal

import pandas
import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.evaluation.cases import Variant
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.combining import Prediction
from lemon_widgets.runner.batch import Item, Outcome
from lemon_widgets.runner.task import BatchRequest
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.records import BatchRecord
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.result import tuning_of
from lemon_widgets.tuning.search import search
from lemon_widgets.tuning.trials import Trials
from lemon_widgets.widgets.results import Results
from tests.conftest import noticed
from tests.fakes import Raw
from tests.fakes.tokens import asked, examples_in, token_model

LABELS = ("fruit", "tool", "bird")
OPTIONS = {"prompt": "Sort: {text}", "expected": "label", "schema": Literal[LABELS]}
TABLE = pandas.DataFrame(
    {"text": [f"thing {n}" for n in range(90)], "label": LABELS * 30, "secret": "hidden"}
)


def truth(body):
    return LABELS[int(asked(body).split()[-1]) % 3]


def rows_shown(body):
    return [question for question, _ in examples_in(body) if "thing" in question]


def learner(body):
    """It is right only once it has been shown some rows."""
    best = truth(body) if len(rows_shown(body)) >= 6 else "fruit"
    return dict.fromkeys(LABELS, 0.1) | {best: 0.8}


def test_it_finds_examples_proves_them_and_replays(open_session, lemonade, nowhere):
    lemonade.responder, session = token_model(learner), open_session()
    tuning = session.tune(TABLE, **OPTIONS)
    assert re.match(r"Sort, tuned for label is better: 100% against \d+", repr(tuning))
    assert (tuning.preset.max_examples, tuning.preset.nearest, session.preset.name) == (16, None, "Default")
    assert len(lemonade.chats) == tuning.requests <= 350
    assert sum(trial.chosen for trial in tuning.trials) == 1

    held_out = {row.prompt for row in tuning.comparison.rows}
    assert (len(held_out), [asked(body) in held_out for body in lemonade.chats].index(True)) == (
        27,
        tuning.requests - 54,
    )
    assert not any({*held_out, asked(body)} & set(rows_shown(body)) for body in lemonade.chats)
    saved = session.path.read_bytes()
    assert b"hidden" not in saved

    session.close()
    again = open_session(base_url=nowhere).tune(TABLE.sample(frac=1, random_state=1), **OPTIONS)
    assert (again.preset, again.trials, again.vote) == (tuning.preset, tuning.trials, tuning.vote)
    assert again.options == tuning.options
    assert session.path.read_bytes() == saved
    assert [row["reply"] for row in open_session().map(["thing 301"], preset=tuning.preset)] == ["tool"]


def test_the_held_out_answers_do_not_change_the_preset(session, lemonade):
    lemonade.responder = token_model(learner)
    first, table = session.tune(TABLE, **OPTIONS), TABLE.copy()
    # Each label keeps one held-out row, since another row would else be held out for it.
    rows = {row.case: row.expected for row in first.comparison.rows}
    table.loc[list(rows.keys() - {label: case for case, label in rows.items()}.values()), "label"] = "fruit"
    second = session.tune(table, **OPTIONS)
    assert (second.preset, repr(second).startswith("Default is better")) == (first.preset, True)


def test_it_undoes_a_leaning(session, lemonade):
    lemonade.responder = token_model(
        lambda body: dict.fromkeys(LABELS, 0.02) | {truth(body): 0.2} | {"bird": 0.7}
    )
    tuning = session.tune(TABLE, **OPTIONS)
    assert (tuning.preset.max_examples, min(tuning.preset.label_bias, key=tuning.preset.label_bias.get)) == (
        0,
        "bird",
    )
    assert tuning.comparison.summary()[0].mean == 1


def test_nothing_better_returns_the_start(session, lemonade):
    lemonade.responder = token_model(lambda body: {truth(body): 1})
    start = lw.Preset(name="Mine", prompt="Sort: {text}", reply_schema=Literal[LABELS])
    tuning = session.tune(pandas.concat([TABLE, TABLE]), expected="label", preset=start)
    assert (tuning.preset, "nothing better than Mine" in repr(tuning)) == (start, True)
    assert (len(tuning.comparison.rows), noticed(session, "repeat another row")) == (27, True)


@pytest.mark.parametrize("most", [20, 57, 200])
def test_max_requests_holds_when_rows_take_two(session, lemonade, most):
    lemonade.responder = token_model(lambda body: learner(body) | {"Hmm": 9}, listed=1)
    tuning = session.tune(TABLE, max_requests=most, **OPTIONS)
    assert most / 2 < len(lemonade.chats) == tuning.requests <= most


def test_it_resumes(open_session, lemonade):
    model = token_model(learner)
    lemonade.responder = lambda body: (
        model(body) if len(lemonade.chats) < 100 else Raw({"error": "down"}, 500)
    )
    with pytest.raises(lw.ServerError):
        (session := open_session()).tune(TABLE, **OPTIONS)
    assert noticed(session, "Run this again to go on")
    lemonade.responder = model
    lemonade.requests.clear()
    assert open_session().tune(TABLE, **OPTIONS).requests - 99 == len(lemonade.chats)


def test_examples_that_cannot_fit_are_passed_over(open_session, lemonade):
    lemonade.responder = token_model(learner)
    session = open_session(preset=lw.Preset(name="Small", recipe_options={"ctx_size": 256}))
    session.load_model()
    tuning = session.tune(TABLE, preset=lw.Preset(name="Any"), **OPTIONS)
    assert (tuning.comparison.summary()[0].mean, lemonade.overflows) == (1, [])


def test_prompts_free_text_and_the_vote(session, lemonade):
    table = [{"text": f"{kind} number {n}", "say": f"a {kind}"} for n in range(20) for kind in LABELS]
    lemonade.responder = lambda body: f"It is a {asked(body).split()[1]}" if "Name" in asked(body) else "Eh?"
    tuning = session.tune(
        table, ["Eh {text}", "Name {text}"], expected="say", score=lambda text, expected: expected in text
    )
    assert (tuning.preset.prompt, tuning.preset.examples, tuning.vote) == ("Name {text}", (), 1)
    assert "may not need a model" in tuning._repr_html_()


def test_extraction(session, lemonade):
    class Order(pydantic.BaseModel):
        count: int
        note: str | None

    def answer(body):
        shown = [answer for _, answer in examples_in(body)]
        return re.sub(r"\d+", asked(body), shown[0]) if shown else '{"count": 0, "note": "invented"}'

    lemonade.responder = answer
    table = pandas.DataFrame({"text": range(1, 41), "count": map(float, range(1, 41)), "note": None})
    tuning = session.tune(table, "{text}", expected=["count", "note"], schema=Order)
    assert repr(tuning).startswith(f"{tuning.preset.name} is better: 100% against 0%")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"holdout": 30}, "between 0 and 1"),
        ({"max_requests": 3}, "20 or more"),
        ({"prompt": None}, "prompt="),
        ({"schema": bool}, "none of the labels"),
        ({"table": TABLE[:3]}, "3 different rows"),
    ],
)
def test_a_mistake_costs_no_request(session, lemonade, options, words):
    with pytest.raises(lw.LemonError, match=words):
        session.tune(**{"table": TABLE} | OPTIONS | options)
    assert lemonade.requests == []


def test_the_buttons_apply_and_save_under_one_name_and_ask_before_they_replace(session, lemonade, show):
    lemonade.responder = token_model(learner)
    session.save_preset(other := lw.Preset(name="Sort, tuned for label"))
    tuning = session.tune(TABLE, **OPTIONS)
    browser = show(session, lambda session: Results(session, tuning))
    column = browser.results["tuned"]
    assert "has other settings" in browser.do("save_column", column=column)["question"]
    assert session.list_presets()[-1] == other
    browser.do("save_column", column=column, replace=True)
    assert browser.do("save_column", column=column)["said"].startswith(f"Saved {other.name} in")
    browser.do("use_column", column=column)
    assert session.preset == session.list_presets()[-1] == tuning.preset


def _guess(variant: Variant, prompts, _is_timed):
    """A model and a classifier that know nothing, and whose every preset guesses differently."""
    preset, task = variant.preset, variant.task()
    items, seed = [], fingerprint([preset.examples, preset.max_examples, preset.nearest])
    for prompt in prompts:
        share, draw = random.Random(seed + prompt).random(), random.Random(prompt).random()
        label, shares = "a" if share > 0.5 else "b", {"a": share, "b": 1 - share}
        answer = Answer.of(
            BatchRecord(id="", settings=""), "", (), id="", key="", text=f'"{label}"', shares=shares
        )
        prediction = Prediction(abs(2 * draw - 1), {0: draw, 1: 1 - draw}, (), 0, None, False)
        request = BatchRequest(
            prompt, preset, task.structure, prediction=prediction, combination=task.combination
        )
        items.append(Item(request, Outcome("", answer, label) if request.needs_model else None))
    return items


@pytest.mark.parametrize("with_classifier", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_random_labels_seldom_give_a_gain(with_classifier):
    runs, claims, changes = 120, 0, 0
    for run in range(runs):
        draw = random.Random(run)
        table = [{"text": f"{run} {n}", "label": draw.choice("ab")} for n in range(100)]
        problem = Problem(table, [lw.Preset()], ["{text}"], Literal["a", "b"], "label", None, 0.3, 600)
        problem.labels = problem.labels if with_classifier else None
        found = search(problem, Trials(problem, _guess), lambda _, rows, n: [(0,)] * len(rows))
        tuning = tuning_of(problem, found)
        assert bool(tuning.options) == with_classifier
        claims += repr(tuning).startswith(f"{problem.name} is better")
        changes += tuning.preset is not tuning.start
    assert claims <= 0.05 * runs
    assert changes <= 0.08 * runs


def test_a_replay_runs_no_search(open_session, lemonade, monkeypatch):
    lemonade.responder = token_model(learner)
    first, count = open_session().tune(TABLE, max_requests=100, **OPTIONS), len(lemonade.chats)
    monkeypatch.setattr("lemon_widgets.tuning.tuner.search", None)
    again = open_session().tune(TABLE, max_requests=100, **OPTIONS)
    assert (again.preset, repr(again), len(lemonade.chats)) == (first.preset, repr(first), count)


def noise(count):
    draw = random.Random(0)
    words = [" ".join("".join(draw.choices("abcdefghijklmnop", k=7)) for _ in range(4)) for _ in range(count)]
    return [{"text": text, "label": draw.choice(LABELS)} for text in words]


@pytest.mark.parametrize(
    "twin",
    [
        lambda text: f"{text.upper()}!",
        lambda text: f"Re: {text} thanks",
        lambda text: text[:9] + "x" + text[10:],
    ],
    ids=["case", "additions", "a typo"],
)
def test_a_row_and_its_twin_are_never_both_used(twin):
    rows = noise(60)
    table = [*rows, *(row | {"text": twin(row["text"])} for row in rows)]
    problem = Problem(table, [lw.Preset()], ["{text}"], Literal[LABELS], "label", None, 0.3, None)
    assert sorted(case.number % 60 for case in [*problem.searched, *problem.held_out]) == list(range(60))


def test_rows_of_one_form_are_no_twins():
    table = [
        {
            "text": f"Dear shop, my order number {n} has still not come. Please help me.",
            "label": LABELS[n % 3],
        }
        for n in range(90)
    ]
    problem = Problem(table, [lw.Preset()], ["{text}"], Literal[LABELS], "label", None, 0.3, None)
    assert (len(problem.searched), len(problem.held_out), problem.notices) == (63, 27, [])


def test_five_twins_in_a_small_table_are_no_form():
    endings = ["please", "thanks", "now", "ok", "hi"]
    table = [row | {"text": f"{row['text']} {ending}"} for row in noise(12) for ending in endings]
    problem = Problem(table, [lw.Preset()], ["{text}"], Literal[LABELS], "label", None, 0.3, None)
    assert len(problem.searched) + len(problem.held_out) == 12


def test_the_held_out_rows_cover_each_label_that_has_enough():
    names = [f"label {n}" for n in range(12)]
    labels = [names[0]] * 60 + names[1:11] * 4 + names[11:] * 2
    table = [row | {"label": label} for row, label in zip(noise(102), labels, strict=True)]
    problem = Problem(table, [lw.Preset()], ["{text}"], Literal[tuple(names)], "label", None, 0.15, None)
    assert ({case.expected for case in problem.held_out}, len(problem.held_out)) == (set(names[:11]), 15)
    assert ({case.expected for case in problem.searched}, problem.notices[0][-9:]) == (
        set(names),
        "label 11.",
    )


def test_a_prompt_with_the_answers_is_refused_or_named(session, lemonade):
    with pytest.raises(lw.LemonError, match=r"\{label\}, which holds the expected answers"):
        session.tune(TABLE, **OPTIONS | {"prompt": ["{text}", "{text} {label}"]})
    with pytest.raises(lw.LemonError, match=r"\{label\}, which holds the expected answers"):
        session.tune(TABLE, **OPTIONS | {"prompt": "{text} {label}", "expected": TABLE.label})
    with pytest.raises(lw.LemonError, match=r"\{copy\}, which holds the expected answers"):
        session.tune(TABLE.assign(copy=TABLE.label), **OPTIONS | {"prompt": "{text} {copy}"})
    assert lemonade.requests == []
    session.compare(TABLE[:3].assign(copy=TABLE.label), "Default", prompt="{text} {copy}", expected="label")
    assert noticed(session, "{copy}, which holds the expected answers")


def test_one_row_is_not_called_rows(session, lemonade):
    lemonade.responder = token_model(learner)
    tuning = session.tune(TABLE.iloc[[0, 0, 1, 2, 3, 4]], **OPTIONS, holdout=0.2)
    said = " ".join([repr(tuning), *session.notices])
    assert ("from 1 held-out row," in said, ": 1 row." in said) == (True, True)
    assert re.findall(r"\b1 (?:[a-z-]+ )?(?:rows|prompts|replies|examples)", said) == []
