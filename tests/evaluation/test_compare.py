import csv
import threading

import pytest

import lemon_widgets as lw
from tests.conftest import eventually, noticed, texts
from tests.fakes import Raw, Say

BASE = lw.Preset(name="Base", recipe_options={"ctx_size": 1024})
GRID = BASE.sweep(temperature=[0, 1], ctx_size=[512, 1024, 2048])


@pytest.fixture
def running(open_session):
    session = open_session(preset=BASE)
    session.chat("Before")
    return session


def as_it_was(session, lemonade):
    loaded = {name: entry["recipe_options"]["ctx_size"] for name, entry in lemonade.loaded.items()}
    return (session.model, session.preset, len(session.get_history()), loaded, session.diff(BASE).kind) == (
        "smol-a",
        BASE,
        2,
        {"smol-a": 1024},
        "none",
    )


def test_runs_are_ordered_for_the_fewest_reloads(running, lemonade, tmp_path):
    lemonade.responder = lambda body: (
        f"{lemonade.options()['ctx_size']} {body['temperature']:.0f} {texts(body['messages'])}"
    )
    rows = running.compare(["p", "q"], GRID, repeats=2, score=len).rows
    assert [load["ctx_size"] for load in lemonade.loads] == [1024, 512, 2048, 1024]
    assert (len(rows), noticed(running, "need 2 reloads"), as_it_was(running, lemonade)) == (24, True, True)
    for row in rows:
        assert row.text == f"{row.settings['ctx_size']} {row.settings['temperature']:.0f} {[row.prompt]}"
        assert (row.score, row.tokens_per_second, row.first_token_seconds > 0) == (len(row.text), 50, True)
    assert sum(row.load_seconds > 0 for row in rows) == 2
    assert not (tmp_path / "lemon-presets.json").exists()


def test_several_models_and_the_current_history(running, lemonade):
    rows = running.compare("p", BASE, models=["smol-b", "smol-a"], history=True).rows
    assert [row.model for row in rows] == ["smol-b", "smol-a"]
    assert [(body["model"], len(body["messages"])) for body in lemonade.chats[1:]] == [
        ("smol-a", 3),
        ("smol-b", 3),
    ]
    assert as_it_was(running, lemonade)
    with pytest.raises(lw.LemonError, match="no model 'nope'"):
        running.compare("q", BASE, models=["smol-a", "nope"])
    assert len(lemonade.chats) == 3


def test_failures_are_rows_and_only_they_run_again(running, lemonade):
    presets = [BASE, BASE.replace(top_k=1), BASE.replace(llamacpp_args="--no-such-flag"), "Turbo"]
    lemonade.say("Good", Raw({"error": "boom"}, 500))
    errors = [row.error for row in running.compare(["p"], presets).rows]
    assert [errors[0], "boom" in errors[1], "did not load" in errors[2], "applies to" in errors[3]] == [
        None,
        True,
        True,
        True,
    ]
    assert as_it_was(running, lemonade)
    assert [row.replayed for row in running.compare("p", presets[:2]).rows] == [True, False]


def test_a_stopped_comparison_restores_resumes_and_replays(running, open_session, lemonade, nowhere):
    lemonade.say("1", "2", "3", Say("4", hold=threading.Event()))
    threading.Thread(target=lambda: eventually(lambda: len(lemonade.chats) == 5) and running.stop()).start()
    with pytest.raises(lw.LemonError, match="Stopped"):
        running.compare("p", GRID)
    assert as_it_was(running, lemonade)
    first = running.compare("p", GRID).rows
    saved = running.path.read_bytes()
    again = open_session(base_url=nowhere).compare("p", GRID, score=lambda prompt, text: prompt == "p").rows
    assert sum(row.replayed for row in first) == 3
    assert [(row.text, row.replayed, row.score) for row in again] == [(row.text, True, 1) for row in first]
    assert running.path.read_bytes() == saved


def test_concurrency_and_backing_off(open_session, openai):
    together = threading.Barrier(3, timeout=20)
    openai.say(Raw({"error": "slow down"}, 429, headers={"Retry-After": "0.01"}), Raw({"error": "busy"}, 503))
    openai.responder = lambda body: f"{together.wait()}"
    rows = open_session(base_url=openai.url).compare(list("abcdef"), GRID[0], concurrency=3).rows
    assert (sorted(row.text for row in rows), len(openai.chats)) == (list("001122"), 8)


def test_exports_and_display_keep_text_as_text(session, lemonade, tmp_path):
    replies = ["=1+1", '<img src=x>,\n"世界"']
    lemonade.say(*replies)
    comparison = session.compare("@p", BASE.sweep(temperature=[0, 1]), score=lambda text: -1)
    comparison.to_csv("out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        found = [(row["prompt"], row["text"], row["score"]) for row in csv.DictReader(file)]
    assert found == [("'@p", "'=1+1", "-1.0"), ("'@p", replies[1], "-1.0")]
    assert comparison.to_pandas()["text"].tolist() == replies
    html = comparison._repr_html_()
    assert ("<img" in html, "temperature: 1.0" in html, "ctx_size" in html) == (False, True, False)


def test_a_failing_score_keeps_the_reply(session):
    (row,) = session.compare("p", BASE, score=lambda text: 1 / 0).rows
    assert (row.text, "ZeroDivisionError" in row.error) == ("reply 1", True)


@pytest.mark.parametrize("arguments", [{"prompts": []}, {"presets": []}, {"repeats": 0}, {"prompts": [BASE]}])
def test_bad_arguments(session, arguments):
    with pytest.raises(lw.LemonError, match=next(iter(arguments))):
        session.compare(**{"prompts": "p", "presets": BASE} | arguments)
