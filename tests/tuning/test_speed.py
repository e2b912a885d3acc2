"""`tune_speed`, on servers whose reported speed depends on their options."""

import functools
import itertools
import json
import math
import threading

import pytest

import lemon_widgets as lw
from lemon_widgets.tuning import speed_result, speed_search, timer
from lemon_widgets.widgets.results import Results
from tests.conftest import eventually
from tests.fakes import Raw, Say
from tests.panels import Refused


@pytest.fixture(autouse=True)
def _only_reported_speeds_count(monkeypatch):
    """The time to the first token is this machine's, and would make the outcome a matter of chance."""
    for module in (speed_search, speed_result):
        monkeypatch.setattr(module, "wait_of", lambda timing, tokens: tokens / timing.tokens_per_second)


def writes_at(lemonade, speed_of):
    def respond(_body):
        if not isinstance(speed := speed_of(lemonade.options().get("llamacpp_args", "")), int | float):
            return speed
        delta = {"choices": [{"index": 0, "delta": {"content": "Once"}, "finish_reason": "length"}]}
        counts = {
            "usage": {"prompt_tokens": 600, "completion_tokens": 200},
            "timings": {"predicted_per_second": speed},
        }
        return Raw.events(delta, {"choices": []} | counts)

    lemonade.responder = respond


def test_the_fastest_safe_options_are_found_and_the_server_is_put_back(open_session, lemonade, show):
    start = lw.Preset(
        name="Mine", system_prompt="Be brief.", recipe_options={"llamacpp_args": "--mlock -fa on"}
    )
    (session := open_session()).load_model(preset=start)
    before = dict(lemonade.options())
    gains = {"--flash-attn off": 1.5, "f32": 1.2, "--parallel 1": 1.2, "q8_0": 9}
    writes_at(lemonade, lambda flags: 10 * math.prod(gain for flag, gain in gains.items() if flag in flags))
    tuning = session.tune_speed("Tell a story.")
    found = "--mlock --flash-attn off --cache-type-k f32 --cache-type-v f32 --parallel 1"
    assert [trial.chosen for trial in tuning.trials if "fast" in trial.preset.name] == [True]
    assert tuning.preset == start.replace(name="Mine, fast", id=tuning.preset.id, llamacpp_args=found)
    assert "2.16 times as fast" in repr(tuning) and "That can change answers, so it is not chosen" in repr(
        tuning
    )
    assert (lemonade.options(), session.preset) == (before, start)
    timed = [chat["messages"][0]["content"] for chat in lemonade.chats if len(chat["messages"]) == 2]
    assert len(set(timed)) == len(timed)

    count = len(lemonade.requests)
    again = open_session(replay="only").tune_speed("Tell a story.")
    assert (again.preset, len(lemonade.requests)) == (tuning.preset, count)
    browser = show(session, lambda own: Results(own, tuning))
    assert "reads" in json.dumps(browser.results["columns"][1]) and browser.uses[1]["action"] == "reload"


def test_a_lucky_timing_is_no_gain(session, lemonade):
    lucky = itertools.chain([90], itertools.cycle([10, 9, 10, 12, 10, 8]))
    speed_of_load = functools.cache(lambda _start: next(lucky))
    writes_at(lemonade, lambda flags: speed_of_load(lemonade.starts) if flags == "--parallel 1" else 10)
    tuning = session.tune_speed()
    assert tuning.preset == session.preset and "within the noise" in repr(tuning)
    assert lemonade.loaded == {}


def test_a_failed_load_and_a_stalled_trial_are_rows(session, lemonade, monkeypatch):
    fail = lemonade._fail
    broken = {"llamacpp_args": "--no-such-flag"}
    monkeypatch.setattr(
        lemonade, "_fail", lambda name, options: fail(name, broken if "q8_0" in str(options) else options)
    )
    monkeypatch.setattr(timer, "_SLACK", 1)
    writes_at(lemonade, lambda flags: Say("", hold=threading.Event()) if "--parallel" in flags else 10)
    errors = {trial.options: trial.error for trial in session.tune_speed().trials if trial.error}
    assert "Given up" in errors["--parallel 1"]
    assert "did not load" in errors["--flash-attn on --cache-type-k q8_0 --cache-type-v q8_0"]


def test_stop_puts_the_server_back(session, lemonade, show):
    session.load_model()
    before, stall = dict(lemonade.options()), Say("", hold=threading.Event())
    writes_at(lemonade, lambda flags: stall if flags else 10)
    done = (browser := show(session)).start("tune_speed", key="default", **browser.draft())
    eventually(lambda: "llamacpp_args" in lemonade.loaded.get("smol-a", {}).get("recipe_options", {}))
    session.stop()
    with pytest.raises(Refused, match="Stopped"):
        done()
    assert lemonade.options() == before


def test_each_server_is_tried_only_with_what_it_takes(open_session, ollama, openai):
    ollama.responder = lambda _body: "One two three"
    open_session(base_url=ollama.url).tune_speed("word " * 700)
    sent = [body.get("options", {}) for body in ollama.posted("/api/chat")]
    assert set().union(*sent) == {"num_thread", "num_batch", "num_ctx", "num_predict"}
    assert ollama.loaded == {}
    with pytest.raises(lw.LemonError, match="cannot be told how to load"):
        open_session("other", base_url=openai.url).tune_speed()
