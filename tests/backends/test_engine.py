"""The real embedded engine, on the starter model."""

import os
import subprocess
import sys
import threading
from typing import Literal

import pandas as pd
import psutil
import pytest
from PIL import Image

import lemon_widgets as lw
from lemon_widgets import cli
from lemon_widgets.backends.embedded import backend
from lemon_widgets.backends.embedded.engine import ENGINE
from tests.conftest import STARTER, eventually, noticed, texts, turns
from tests.fakes import FakeOpenAI, Raw, call

pytestmark = pytest.mark.engine

QUICK = lw.Preset(
    name="Quick", sampling={"temperature": 0, "max_tokens": 12}, recipe_options={"ctx_size": 1024}
)


@pytest.fixture
def real(open_session):
    return open_session(base_url="embedded", model=STARTER, preset=QUICK)


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_chat_apply_and_reload(real):
    reply = real.chat("What is the capital of France?")
    assert ("Paris" in reply.text, reply.usage.prompt_tokens > 0, reply.tokens_per_second > 0) == (
        True,
        True,
        True,
    )
    assert real.change_preset(QUICK.replace(max_tokens=2)).kind == "live"
    assert real.chat("Tell me a long story.").usage.completion_tokens == 2
    assert "8,192 tokens" in real.change_preset("Long Context").message
    real.unload_model()
    assert not real.snapshot().server.loaded


def test_an_image_is_refused_and_a_long_table_is_cut_to_fit(real):
    with pytest.raises(lw.LemonError, match="has no vision"):
        real.chat("What is this?", Image.new("RGB", (9, 9)))
    real.set_blocked_tools(["query_table"])
    assert 512 < real.chat("How many rows?", pd.DataFrame({"n": range(5000)})).usage.prompt_tokens < 1024


def test_logprobs_provenance_and_embeddings(real):
    reply = real.ask("What is the capital of France?", logprobs=True)
    assert "".join(token.token for token in reply.logprobs) == reply.text
    assert (reply.provenance.server[:17], len(reply.provenance.digest)) == ("Embedded engine 0", 64)
    cat, kitten, tax = real.embed(["A cat sleeps.", "The kitten is napping.", "Taxes are due in April."])
    near, far = (sum(a * b for a, b in zip(cat, other, strict=True)) for other in (kitten, tax))
    assert (len(cat), near > far + 0.3, real.model, noticed(real, "unloaded")) == (384, True, STARTER, False)
    assert real.snapshot().server.loaded
    with pytest.raises(lw.LemonError, match="too long"):
        real.embed(["word " * 2000])


def test_a_real_tool_call(real):
    cities = []

    @real.add_tool(enabled=True)
    def get_weather(city: str) -> str:
        """Weather for a city."""
        cities.append(city)
        return "14 C"

    examples = [
        message
        for city, weather in [("Rome", "11 C"), ("Oslo", "3 C"), ("Lima", "19 C")]
        for message in (
            {"role": "user", "content": f"Weather in {city}?"},
            {"role": "assistant", "tool_calls": [call("get_weather", {"city": city})]},
            {"role": "tool", "tool_call_id": "call_1", "content": weather},
            {"role": "assistant", "content": f"It is {weather} in {city}."},
        )
    ]
    real.set_history(examples)
    real.change_preset(QUICK.replace(max_tokens=60, ctx_size=2048))
    assert "14" in real.chat("Weather in Paris?").text
    assert cities == ["Paris"]


def test_the_default_model_falls_back_to_the_starter(open_session, monkeypatch):
    with FakeOpenAI() as registry:
        monkeypatch.setattr(backend, "DEFAULT_MODEL", f"{registry.url[7:]}/library/absent:4b")
        session = open_session(base_url=None, preset=QUICK)
        assert session.chat("Hello").model == STARTER
    assert noticed(session, f"so the starter {STARTER} answers")


@pytest.mark.parametrize("moment", ["reply", "reload", "compaction"])
def test_the_session_outlives_a_killed_engine(real, open_session, moment):
    real.chat("Hello")
    watchdog = psutil.Process(ENGINE._process.pid)
    real.change_preset(QUICK.replace(max_tokens=400, sampling={"extra": {"repeat_last_n": 0}}, temperature=0))
    if moment == "compaction":
        real.set_history(turns(12, 60))
    before, preset = real.get_history(), real.preset
    action, underway = {
        "reply": (
            lambda: real.chat("Write a long story."),
            lambda: (live := real.snapshot().live) and live.arriving and live.arriving.text,
        ),
        "reload": (
            lambda: real.change_preset("Quick Chat"),
            lambda: "Reloading" in str(real.snapshot().progress),
        ),
        "compaction": (real.compact, lambda: "chunks" in str(real.snapshot().progress)),
    }[moment]
    doomed = watchdog.children(recursive=True)
    killer = threading.Thread(target=lambda: eventually(underway, 120) and doomed[0].kill())
    killer.start()
    try:
        action()
    except lw.LemonError:
        assert real.preset == preset
    killer.join()
    eventually(lambda: not alive(doomed))
    assert real.chat("Are you there?", preset=QUICK).text
    kept = open_session().get_history()
    assert (kept[: len(before)], "Write a long story." in texts(kept)) == (before, moment == "reply")


@pytest.mark.parametrize("action", ["chat", "load_model"])
def test_a_dead_engine_is_replaced_before_its_watchdog_has_ended(real, action):
    real.chat("Hello")
    watchdog = psutil.Process(ENGINE._process.pid)
    (engine,) = watchdog.children()
    watchdog.suspend()
    waking = threading.Timer(1, watchdog.resume)
    waking.start()
    engine.kill()
    eventually(lambda: not alive([engine]) and engine.num_threads() == 1)
    try:
        getattr(real, action)(STARTER)
    finally:
        waking.join()
    assert ENGINE._process.pid != watchdog.pid
    assert STARTER in real.snapshot().server.loaded


def test_the_engine_does_not_outlive_a_killed_kernel(real):
    real.chat("Have the model downloaded")
    script = f"import lemon_widgets as lw\nlw.Session(base_url='embedded').load_model('{STARTER}')\nprint(flush=True)\ninput()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as kernel:
        kernel.stdout.readline()
        family = psutil.Process(kernel.pid).children(recursive=True)
        kernel.kill()
    assert len(family) == 3
    eventually(lambda: not alive(family))


def test_the_workbench_downloads_nothing(open_session, tmp_path, monkeypatch):
    monkeypatch.setenv("LEMON_CACHE_DIR", str(cache := tmp_path / "cache"))
    session = open_session(base_url=None)
    workbench = lw.Workbench(session)
    eventually(lambda: session.model == "qwen3:4b-instruct")
    assert session.diff("Code").kind == "reload"
    workbench.close()
    assert (cache.exists(), ENGINE._process) == (False, None)


def test_a_first_download_shows_its_size_and_can_be_stopped(real, tmp_path, monkeypatch, openai):
    monkeypatch.setenv("LEMON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", openai.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    endless = (bytes(1 << 20) for _ in range(5000))
    openai.overrides[f"/{STARTER}/resolve/main/config.json"] = Raw(endless)
    seen = set()

    def stop_midway():
        seen.add(str(real.snapshot().progress))
        if str(real.snapshot().progress) == f"Downloading {STARTER}: 3 of 271 MB":
            real.stop()

    real.watch(stop_midway)
    with pytest.raises(lw.LemonError, match="Stopped"):
        real.chat("Hello")
    assert (openai.hung_up.wait(10), real.list_models()) == (True, [])
    installed_here = not any((p / "ollama").exists() for p in map(type(tmp_path), os.get_exec_path()))
    assert any(line.startswith("Downloading the engine (Ollama): 0 of") for line in seen) == installed_here


def test_check(capsys, tmp_path):
    assert cli.main(["check", "--base-url", "embedded", "--model", STARTER]) == 0
    assert capsys.readouterr().out.startswith(f"server  Embedded engine\nmodel   {STARTER}\nwindow  ")
    assert list(tmp_path.iterdir()) == []


def test_a_small_tune(real):
    things = {
        "animal": "dog cat horse sheep goat lion tiger wolf rabbit monkey bear mouse",
        "city": "Paris London Rome Berlin Madrid Oslo Tokyo Lima Cairo Vienna Dublin Boston",
    }
    table = [{"text": word, "kind": kind} for kind, words in things.items() for word in words.split()]
    options = {"expected": "kind", "schema": Literal[tuple(things)], "max_requests": 80}
    tuning = real.tune(table, "What is this? {text}", **options)
    assert (tuning.requests <= 80, [row.error for row in tuning.comparison.rows if row.error]) == (True, [])
    assert max(trial.mean for trial in tuning.trials) > 0.7
    assert all(
        0.5 <= row["reply_confidence"] <= 1
        for row in real.map(table[:3], preset=tuning.preset, confidence=True)
    )
