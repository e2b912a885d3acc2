"""Where a server behaves otherwise than one would expect."""

import pytest

import lemon_widgets as lw
from lemon_widgets import loop
from lemon_widgets.backends.embedded import engine
from lemon_widgets.status import Status
from tests.conftest import noticed
from tests.fakes import FakeLMStudio, Raw, Say


def test_the_engine_inherits_only_what_it_needs(monkeypatch):
    needed = {"https_proxy", "CUDA_VISIBLE_DEVICES", "OLLAMA_VULKAN", "OLLAMA_IGPU_ENABLE", "VK_DRIVER_FILES"}
    for name in ("OLLAMA_ORIGINS", "LLAMA_ARG_CTX_SIZE", "MY_TOKEN", *needed):
        monkeypatch.setenv(name, "x")
    monkeypatch.setattr(engine.subprocess, "Popen", lambda _command, env, **_options: env)
    env = engine._spawn("ollama", "127.0.0.1:1", None)
    assert {name for name, value in env.items() if value == "x"} == needed
    assert env["USERPROFILE"] == env["HOME"]


@pytest.mark.parametrize(("version", "used"), [("0.12.10", ["theirs", "ours"]), ("0.12.11", ["theirs"])])
def test_an_old_ollama_on_the_path_is_passed_over(monkeypatch, ollama, version, used):
    ollama.overrides["/api/version"], started, own = {"version": version}, [], engine.Engine()

    async def start(program):
        started.append(program)
        return engine.Http(ollama.url)

    monkeypatch.setattr(engine.shutil, "which", lambda _name: "theirs")
    monkeypatch.setattr(engine, "installed_program", lambda: "ours")
    monkeypatch.setattr(own, "_start", start)
    loop.Job(own.server(Status())).wait()
    loop.Job(own.stop()).wait()
    assert started == used


def test_lm_studio_holds_one_model_of_a_comparison_at_a_time(open_session):
    with FakeLMStudio() as server:
        server.models |= {"third": "llm", "theirs": "llm"}
        server.loaded["theirs"], held = ("theirs", {"context_length": 4096}), []
        server.responder = lambda _body: held.append(set(server.loaded)) or "Hi"
        open_session(base_url=server.url).compare("Hi", "Default", models=["big", "small", "third"])
        assert sorted(map(sorted, held)) == [["big", "theirs"], ["small", "theirs"], ["theirs", "third"]]
        assert set(server.loaded) == {"theirs"}


def test_thinking_off_leaves_the_message_alone_and_is_not_taken_on_trust(session, lemonade):
    lemonade.say(Say("Four", reasoning="Hmm"))
    session.ask("2+2?", thinking=False)
    assert "enable_thinking" not in lemonade.chats[0]
    assert lemonade.chats[0]["chat_template_kwargs"] == {"enable_thinking": False}
    assert noticed(session, "thinks even with thinking off")


def test_a_level_that_ollama_refuses_becomes_on(open_session, ollama):
    ollama.models["smol:latest"].append("thinking")
    ollama.say(Raw({"error": 'think value "low" is not supported for this model'}, 400), "391")
    assert open_session(base_url=ollama.url).ask("17 times 23?", thinking="low").text == "391"
    assert [chat["think"] for chat in ollama.chats] == ["low", True]


def test_a_backend_is_not_downloaded_unannounced(session, lemonade):
    backends = {"cpu": {"state": "installable"}}
    lemonade.overrides["/api/v1/system-info"] = {"recipes": {"llamacpp": {"backends": backends}}}
    assert "first download the cpu backend" in repr(session.diff("Thorough"))
    session.chat("Hi")
    assert noticed(session, "first downloads the cpu backend")


def test_embeddings_go_in_smaller_batches_and_a_bad_text_is_named(session, lemonade, tmp_path):
    def embed(body):
        if len(body["input"]) > 5 or "Bad" in body["input"]:
            return Raw({"error": "No"}, 422)
        return {"data": [{"index": n, "embedding": [0.6, 0.8]} for n in range(len(body["input"]))]}

    lemonade.add("vectors", ["embeddings"])
    lemonade.embeddings_route = embed
    assert len(session.embed([f"Text {n}" for n in range(20)])) == 20
    with pytest.raises(lw.ServerError, match="begins 'Bad'"):
        session.embed(["Good", "Bad", "Fine"])
    sizes = []
    for hundred in range(2):
        for n in range(100):
            session.embed(f"Loop {hundred} {n}")
        sizes.append(session.path.stat().st_size)
    assert sizes[1] < 2.1 * sizes[0]
