"""A real llama-server, on the weights that the embedded engine converts for the starter model."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Literal

import httpx
import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets import cli
from lemon_widgets.backends.embedded.engine import models_folder
from tests.conftest import STARTER, eventually, free_port, turns
from tests.fakes import call

pytestmark = pytest.mark.engine

KEY, WINDOW = "a-key", 1024
QUICK = lw.Preset(name="Quick", sampling={"temperature": 0, "max_tokens": 12})


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with serving(tmp_path_factory, "--parallel 1") as address:
        yield address


@contextlib.contextmanager
def serving(tmp_path_factory, slots):
    if not (program := shutil.which(os.environ.get("LEMON_TEST_LLAMA_SERVER", "llama-server"))):
        pytest.skip("No llama-server on PATH: install llama.cpp, or name one in LEMON_TEST_LLAMA_SERVER")
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    with lw.Session("fetch", directory=folder, base_url="embedded") as engine:
        engine.load_model(STARTER)
    store = models_folder()
    manifest = json.loads(next(store.glob(f"manifests/*/{STARTER}/*")).read_bytes())
    digest = next(layer["digest"] for layer in manifest["layers"] if layer["mediaType"].endswith(".model"))
    options = f"--host 127.0.0.1 --port {port} --ctx-size {WINDOW} {slots} --alias smol --api-key {KEY}"
    command = [program, "--model", store / "blobs" / digest.replace(":", "-"), *options.split()]
    command += ["--jinja", "--chat-template-file", Path(__file__).parents[1] / "data" / "tools.jinja"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            eventually(lambda: server.poll() is not None or _is_ready(port), 120)
            assert server.poll() is None, (folder / "log").read_text()
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def _is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
def real(open_session, llama):
    return open_session(base_url=llama, api_key=KEY, preset=QUICK)


def test_check_finds_the_model_and_the_window(llama, capsys, monkeypatch):
    monkeypatch.setenv("LEMON_API_KEY", KEY)
    assert cli.main(["check", "--base-url", llama]) == 0
    assert capsys.readouterr().out.startswith("server  llama-server\nmodel   smol\nwindow  1,024 tokens\n")


def test_apply_is_live_and_load_options_are_marked(real):
    assert "Paris" in real.chat("What is the capital of France?").text
    short = QUICK.replace(max_tokens=2, ctx_size=4096)
    assert "not controllable" in repr(real.diff(short))
    real.change_preset(short)
    assert real.chat("Tell me a long story.").usage.completion_tokens == 2


def test_a_wrong_key(open_session, llama):
    with pytest.raises(lw.LemonError, match="refused the API key"):
        open_session(base_url=llama, api_key="another").chat("Hello")


def test_structured_output(real):
    class Verdict(pydantic.BaseModel):
        capital: bool

    reply = real.chat("Is Paris a capital?", schema=Verdict, preset=QUICK.replace(max_tokens=60))
    assert isinstance(reply.parsed.capital, bool)


def test_a_table_with_provenance_and_logprobs(real):
    rows = real.map(["Paris"], "Is {city} a capital?", schema=bool)
    assert [(type(row["reply"]), row["error"]) for row in rows] == [(bool, None)]
    reply = real.ask("Say hello.", logprobs=True, max_tokens=3, thinking=False)
    assert "".join(token.token for token in reply.logprobs) == reply.text
    assert (reply.provenance.server[:14], reply.provenance.digest[:7]) == ("llama-server b", "sha256-")


def test_a_long_history_is_compacted_and_counted_closely(real):
    real.set_history(turns(8, 60))
    real.compact()
    context = real.snapshot(message="Go on.").context
    sent = real.chat("Go on.").usage.prompt_tokens
    assert context.summary
    assert sent <= context.prompt.tokens <= min(sent * 1.15, WINDOW)


def test_an_overflow_corrects_a_wrong_window(open_session, llama):
    session = open_session(base_url=llama, api_key=KEY, preset=QUICK, context_window=8192)
    session.set_history(turns(8, 60))
    assert 0 < session.chat("Go on.").usage.prompt_tokens < WINDOW


def test_a_forced_call_runs_and_its_result_goes_back(open_session, llama):
    asked = []

    def weather(city: Literal["Oslo", "Rome"]) -> str:
        """The weather in a city."""
        asked.append(city)
        return "Rain"

    # The starter does not call tools by itself. The server's grammar, and an example, leave it no choice.
    forced = lw.Preset(sampling={"temperature": 0, "max_tokens": 60, "extra": {"tool_choice": "required"}})
    session = open_session(base_url=llama, api_key=KEY, preset=forced, max_tool_rounds=1)
    session.add_tool(weather, enabled=True)
    example = {"role": "assistant", "content": "", "tool_calls": [call("weather", {"city": "Rome"})]}
    session.set_history(
        [
            {"role": "user", "content": "Weather in Rome?"},
            example,
            {"role": "tool", "tool_call_id": "call_1", "content": "Sun"},
            {"role": "assistant", "content": "Sun."},
        ]
    )
    reply = session.chat("Weather in Oslo?")
    assert (asked[:1], reply.finish_reason) == (["Oslo"], "max_tool_rounds"), session.get_history()
    assert session.get_history()[6]["content"] == "Rain"


def test_rows_that_fit_alone_are_answered_whole_by_slots_that_share_a_cache(open_session, tmp_path_factory):
    texts = [f"Note {number}. " + f"The crate {number} holds lemons. " * 55 for number in range(6)]
    files = [Path(f"{number}.txt") for number in range(6)]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    with serving(tmp_path_factory, "--parallel 4 --kv-unified") as address:
        session = open_session(base_url=address, api_key=KEY, preset=QUICK)
        rows = [row for table in (texts, files) for row in session.map(table, "{text} What is in it?")]
    log = max(tmp_path_factory.getbasetemp().glob("llama*/log"), key=lambda file: file.stat().st_mtime)
    assert "Context size has been exceeded" in log.read_text()
    assert [row["error"] for row in rows] == [None] * 12
    assert [notice for notice in session.notices if "fit" in notice] == []


def test_labels_that_begin_alike_and_a_pattern(real):
    labels = ("card lost", "card arrived", "cash", "正面")
    texts = ("My card is gone.", "My card came today.", "I need coins.", "Lovely!")
    task = lw.Preset(prompt="{text}", examples=list(zip(texts, labels, strict=True))[::-1] * 2)
    [row] = real.map(["I have lost my card."], task, schema=Literal[labels], confidence=True)
    assert (row["reply"] in labels, 0 < row["reply_confidence"] <= 1) == (True, True)
    code = {"type": "string", "pattern": r"^\d{5}$"}
    assert real.ask("The postcode is 12345. What is it?", schema=code, retries=0).parsed.isdigit()
