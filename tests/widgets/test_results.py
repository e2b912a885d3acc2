"""The view of a result, as its browser sees it."""

import json
from typing import Literal

import pytest

import lemon_widgets as lw
from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.comparing import _Arrivals
from lemon_widgets.widgets.results import Results
from tests.conftest import eventually
from tests.fakes import Raw, Say
from tests.fakes.tokens import asked, token_model

A = lw.Preset(name="A", system_prompt="A")
B = lw.Preset(name="B", system_prompt="B", recipe_options={"ctx_size": 512}, examples=[("q", "cat")])
TABLE = [{"text": f"pet {n}", "label": ("cat", "dog")[n % 2]} for n in range(30)]


@pytest.fixture
def view(session, show):
    return lambda result: show(session, lambda session: Results(session, result))


@pytest.fixture
def pets(session, lemonade, view):
    def replies(body):
        number, is_b = int(asked(body).split()[-1]), body["messages"][0]["content"].startswith("B")
        best, other = ("dog", "cat") if is_b and number % 2 else ("cat", "dog")
        return {best: 0.99 - number / 100, other: 0.01 + number / 100}

    model = token_model(replies)
    lemonade.responder = lambda body: Raw({"error": "boom"}, 500) if asked(body) == "pet 4" else model(body)
    return view(
        session.compare(TABLE, [A, B], prompt="{text}", expected="label", schema=Literal["cat", "dog"])
    )


def prompts(browser, **query):
    return [int(line["prompt"].split()[-1]) for line in browser.do("lines", **query)["lines"]]


def test_the_heads_and_the_filters(pets):
    results = pets.results
    assert results["sentences"][0].startswith("B is better: 96.7% against 46.7%.")
    assert [(head["mark"], head["score"]["text"]) for head in results["columns"]] == [
        ("", "46.7%"),
        ("Best", "96.7%"),
    ]
    assert results["columns"][1]["differences"] == ["system_prompt: B", "ctx_size: 512", "1 example"]
    assert {each["key"]: each["count"] for each in results["filters"]} == {
        "all": 30, "wrong": 15, "disagree": 15, "failed": 1,
    }  # fmt: skip
    assert [cell[0]["outcome"] for cell in results["first"]["lines"][1]["cells"]] == ["wrong", "right"]


def test_lines_are_filtered_searched_sorted_and_paged(pets):
    assert prompts(pets, page=1) == list(range(20, 30))
    assert prompts(pets, filter="failed") == prompts(pets, search="BOOM") == [4]
    assert prompts(pets, filter="wrong", column=1) == []
    assert prompts(pets, filter="wrong", sort="confidence up", search="pet 2") == [29, 27, 25, 23, 21]
    assert prompts(pets, sort="confidence down", page=1)[-1] == 4


def test_a_cell_of_the_confusion_filters(pets):
    confusion = pets.do("confusion", column=0, field=None)["confusion"]
    assert (confusion["labels"], sorted(confusion["cells"])) == (
        ["cat", "dog", "no answer"],
        [[0, 0, 14], [0, 2, 1], [1, 0, 15]],
    )
    assert prompts(pets, cell=[0, None, 1, 0]) == list(range(1, 30, 2))


def test_a_line_opens_to_the_request_as_it_was_sent(pets, lemonade):
    request = pets.do("details", key=29)["sections"][1]["request"]
    sent = next(body for body in lemonade.chats if asked(body) == "pet 29" and len(body["messages"]) == 4)
    assert request[:4] == [[message["role"], message["content"]] for message in sent["messages"]]


def test_a_head_applies_its_preset(pets, session):
    assert [use["action"] for use in pets.uses] == ["live", "reload"]
    pets.do("use_column", column=1)
    assert (session.preset, [use["action"] for use in pets.uses]) == (B, ["reload", "none"])


def test_the_reasoning_a_cut_and_the_judge_s_reason(session, lemonade, view):
    lemonade.say(Say("Hi", reasoning="Greet.", finish="length"), '{"reason": "It is curt.", "passes": false}')
    browser = view(session.compare("p", A, score=session.judge("It is polite.")))
    parts = dict(browser.do("details", key=0)["sections"][0]["parts"])
    assert (parts["reasoning"], parts["judge (score)"]) == ("Greet.", "It is curt.")
    assert (browser.results["first"]["lines"][0]["cells"][0][0]["cut"], browser.results["confusion"]) == (
        True,
        None,
    )


def test_what_is_sent_does_not_grow_with_the_rows(session, view):
    rows = [
        lw.Row(
            prompt="long " * 500,
            text="word " * 500,
            model="m",
            preset=preset,
            case=case,
            scores={"score": case % 3},
        )
        for case in range(5000)
        for preset in (A, B)
    ]
    browser = view(lw.Comparison(Analysis(rows, ["score"])))
    assert (len(json.dumps(browser.results)) < 40_000, browser.results["first"]["total"]) == (True, 5000)


def test_counts_and_no_verdict_while_it_runs(session, lemonade, monkeypatch):
    previews, make = [], _Arrivals.__init__
    monkeypatch.setattr(
        _Arrivals, "__init__", lambda self, *parts: (previews.append(self), make(self, *parts))[1]
    )
    lemonade.responder = lambda body: "cat"
    session.compare(TABLE, [A, B], prompt="{text}", expected="label")
    shown = previews[0].html()
    assert (shown.count("✓ 15 right · ✗ 15 wrong"), "%<" in shown, "tell" in shown) == (2, False, False)


def test_a_verification(session, lemonade, view):
    lemonade.say("same", "It is 9", "same", "It is 10")
    session.map(["a", "b"], "{text}", concurrency=1)
    browser = view(session.verify())
    [line] = browser.do("lines", filter="changed")["lines"]
    assert [cell[0]["runs"][-1] for cell in line["cells"]] == [["9", True], ["10", True]]


def test_reload_on_another_model_s_column_loads_that_model(session, lemonade, view):
    browser = view(session.compare("p", A, model=["smol-a", "smol-b"]))
    session.load_model("smol-a")
    eventually(lambda: browser.uses[1]["action"] == "reload")
    assert browser.do("use_column", column=1)["said"].startswith("smol-b now answers, with A.")
    assert "smol-b" in lemonade.loaded


def test_disagree_compares_the_answers_and_not_their_scores(session, lemonade, view):
    answers = {"A": {"same": "Cat.", "both wrong": "hen"}, "B": {"same": "cat", "both wrong": "owl"}}
    lemonade.responder = lambda body: answers[body["messages"][0]["content"]][asked(body)]
    browser = view(session.compare(["same", "both wrong"], [A, B], expected=["cat", "dog"]))
    assert [line["prompt"] for line in browser.do("lines", filter="disagree")["lines"]] == ["both wrong"]


def test_a_swapped_model_is_told_in_the_view(open_session, lemonade, show):
    lemonade.models["smol-a"]["checkpoint"] = "org/one"
    open_session().compare("a", A)
    lemonade.models["smol-a"]["checkpoint"] = "org/two"
    result = (session := open_session()).compare("a", A)
    browser = show(session, lambda session: Results(session, result))
    eventually(lambda: "were made by another" in browser.status["text"])


def test_verify_shows_a_change_late_in_a_reply(session, lemonade, view):
    lemonade.responder = lambda body: "and so on " * 200 + f"until {len(lemonade.chats)} ends it"
    session.ask("Count")
    checked = session.verify()
    [line] = view(checked).results["first"]["lines"]
    assert [[words for words, differs in cell[0]["runs"] if differs] for cell in line["cells"]] == [
        ["1"],
        ["2"],
    ]
    assert "'…1 ends it' → '…2 ends it'" in repr(checked)


def test_a_line_opens_to_its_whole_replies(session, lemonade, view):
    lemonade.responder = lambda body: "```\n" + "x = 1\n" * 100 + "```"
    browser = view(session.compare("Code", [A, B]))
    lines = browser.results["first"]["lines"][0], browser.do("details", key=0)["line"]
    assert [
        (line["cells"][1][0]["hasMore"], line["cells"][1][0]["markdown"].count("x = 1") == 100)
        for line in lines
    ] == [(True, False), (False, True)]


def test_heads_and_rows_show_where_they_differ(session, view):
    rules = "Follow each of these rules with care. " * 10
    presets = lw.Preset().sweep(system_prompt=[f"{rules}Be brief.", f"{rules}Be kind."])
    rows = [{"title": "Jam", "text": "sweet"}, {"title": "Tea", "text": "bitter"}]
    results = view(session.compare(rows, presets, prompt=f"{{title}}: {rules}{{text}}")).results
    assert [head["differences"] for head in results["columns"]] == [
        ["system_prompt: …brief."],
        ["system_prompt: …kind."],
    ]
    assert [line["prompt"] for line in results["first"]["lines"]] == ["Jam…sweet", "Tea…bitter"]
    results = view(session.compare([f"{rules}{end}" for end in ("one", "two", "one")], A)).results
    assert [line["prompt"] for line in results["first"]["lines"]] == ["…one", "…two", "…one"]
