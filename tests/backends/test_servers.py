"""Finding servers, their differences, and their failures."""

import asyncio
import json

import pytest

import lemon_widgets as lw
from tests.conftest import noticed, texts
from tests.fakes import Raw, recording

TUNED = lw.Preset(
    name="Tuned",
    sampling={
        "temperature": 0,
        "top_k": 5,
        "min_p": 0.1,
        "repeat_penalty": 1.2,
        "max_tokens": 50,
        "stop": "END",
    },
    recipe_options={"ctx_size": 512},
)


@pytest.mark.parametrize(
    "typed", ["{}", "http://{}/", " {}/v1 ", "http://{}/api/v1/", "HTTP://{}/v1/chat/completions"]
)
def test_addresses_as_people_type_them(open_session, lemonade, ollama, openai, typed):
    for fake, model in [(lemonade, "smol-a"), (ollama, "smol"), (openai, "plain")]:
        assert open_session(model, base_url=typed.format(fake.url[7:])).chat("Hi").model == model


@pytest.mark.parametrize("typed", ["ftp://localhost", "http://", "localhost:port", "two words"])
def test_what_is_no_address(typed):
    with pytest.raises(lw.LemonError, match="not a server address"):
        lw.Session(base_url=typed)


def test_with_no_address_lemonade_comes_before_ollama(open_session, lemonade, ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    assert open_session("a", base_url=None).chat("Hi").model == "smol"
    monkeypatch.setenv("LEMONADE_PORT", lemonade.url.rpartition(":")[2])
    assert open_session("b", base_url=None).chat("Hi").model == "smol-a"


def test_defaults_come_from_the_environment_and_loopback_skips_the_proxy(lemonade, monkeypatch, nowhere):
    lemonade.api_key = "sesame"
    values = {"LEMON_BASE_URL": lemonade.url, "LEMON_API_KEY": "sesame\n", "LEMON_MODEL": "SMOL-B"}
    for name, value in (values | {"HTTP_PROXY": f"http://{nowhere}", "NO_PROXY": "", "no_proxy": ""}).items():
        monkeypatch.setenv(name, value)
    with lw.Session() as session:
        assert session.chat("Hi").model == "smol-b"
        assert "sesame" not in session.path.read_text()


def test_a_wrong_key(open_session, lemonade):
    lemonade.api_key = "sesame"
    with pytest.raises(lw.LemonError, match=r"refused the API key.*LEMON_API_KEY"):
        open_session(api_key="wrong").chat("Hi")
    with pytest.raises(lw.LemonError, match="line break"):
        open_session(api_key="a\r\nX-Other: b").chat("Hi")


def test_an_unreachable_server_loses_nothing(session, lemonade, nowhere):
    session.chat("Hi")
    session.set_enabled_tools(["a_tool"])
    saved = session.path.read_bytes()
    session.set_base_url(nowhere)
    with pytest.raises(lw.LemonError, match=r"No server answers.*set_base_url"):
        session.chat("Anyone?")
    assert "not checked" in repr(session.diff("Code"))
    assert session.path.read_bytes() == saved
    session.set_base_url(lemonade.url)
    session.chat("Back")
    assert (texts(session.get_history())[::2], session.get_enabled_tools()) == (["Hi", "Back"], ["a_tool"])


def test_a_key_does_not_follow_to_another_host(open_session, ollama):
    session = open_session(api_key="sesame")
    session.set_base_url(ollama.url.replace("127.0.0.1", "localhost"))
    session.chat("Hi")
    assert "Authorization" not in ollama.headers


def test_another_server_without_the_model_says_which_one_answers(session, ollama):
    session.chat("Hi")
    session.set_base_url(ollama.url)
    assert session.chat("And you?").model == "smol"
    assert noticed(session, "does not have smol-a, so smol answers")


def test_an_unknown_model_gets_near_names(open_session):
    with pytest.raises(lw.LemonError, match=r"no model 'smol-aa'\. Did you mean 'smol-a'"):
        open_session(model="smol-aa").chat("Hi")


def test_a_download_is_never_started_unasked(open_session, lemonade):
    session = open_session(model="Qwen3-0.6B-GGUF")
    with pytest.raises(lw.LemonError, match=r"0\.4 GB.*not downloaded"):
        session.chat("Hi")
    assert lemonade.loads == []
    seen = []
    session.watch(lambda: seen.append(str(session.snapshot().progress)))
    session.download_model("Qwen3-0.6B-GGUF")
    assert "Downloading Qwen3-0.6B-GGUF: 0 of 380 MB" in seen
    assert session.chat("Hi").model in session.list_models()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Raw.recorded("lemonade/pull-offline"), "offline mode"),
        (
            Raw('event: error\ndata: {"error": "disk full"}\n\n', content_type="text/event-stream"),
            "disk full",
        ),
        (Raw("event: progress\ndata: {}\n\n", content_type="text/event-stream"), "broke off"),
    ],
)
def test_a_failed_download(session, lemonade, answer, cause):
    lemonade.overrides["/api/v1/pull"] = answer
    with pytest.raises(lw.LemonError, match=cause):
        session.download_model("Qwen3-0.6B-GGUF")


def test_lemonades_recorded_listings(session, lemonade):
    lemonade.overrides["/api/v1/models?show_all=true"] = Raw.recorded("lemonade/models")
    lemonade.overrides["/api/v1/health"] = Raw.recorded("lemonade/health-loaded")
    assert session.list_models() == ["smol-a", "smol-b", "smol-c"]
    change, *going = session.diff(lw.Preset(recipe_options={"ctx_size": 9999})).changes
    assert ("8,192" in change.note, [row.field for row in going]) == (
        True,
        ["llamacpp_args"],
    )


def test_ollama_gets_native_options_with_every_request(open_session, ollama):
    session = open_session(base_url=ollama.url, preset=TUNED, model="smol:latest")
    session.chat("Hi")
    session.compact()
    chat, summary = ollama.chats
    assert chat["options"] == {
        "temperature": 0,
        "top_k": 5,
        "min_p": 0.1,
        "repeat_penalty": 1.2,
        "num_predict": 50,
        "stop": ["END"],
        "num_ctx": 512,
    }
    assert (summary["options"]["num_ctx"], chat["truncate"], chat["shift"], ollama.starts) == (
        512,
        False,
        False,
        1,
    )


def test_ollama_keeps_the_window_that_it_was_found_with(open_session, ollama):
    ollama.loaded["smol:latest"] = 768
    open_session(base_url=ollama.url).chat("Hi")
    assert (ollama.loaded, ollama.starts) == ({"smol:latest": 768}, 0)


def test_ollama_marks_what_it_would_ignore(open_session, ollama):
    diff = open_session(base_url=ollama.url).diff(TUNED.replace(llamacpp_args="-fa on"))
    assert [change.field for change in diff.changes if change.effect == "unsupported"] == ["llamacpp_args"]


def test_load_fields_are_not_controllable_on_a_plain_server(open_session, openai):
    session = open_session(base_url=openai.url)
    outcome = session.change_preset(TUNED)
    assert (outcome.kind, outcome.changes[0].field, outcome.changes[0].effect) == (
        "live",
        "ctx_size",
        "unsupported",
    )
    session.chat("Hi")
    assert (openai.chats[0]["top_k"], "ctx_size" in openai.chats[0]) == (5, False)
    assert noticed(session, "ctx_size in Tuned has no effect")


def test_llama_servers_recorded_replies(open_session, openai):
    openai.overrides |= {
        "/v1/models": Raw.recorded("llama-server/models"),
        "/tokenize": Raw.recorded("llama-server/tokenize"),
    }
    openai.say(Raw.recorded("llama-server/chat-stream-with-usage"))
    session = open_session(base_url=openai.url)
    reply = session.chat("Hi")
    assert (
        reply.usage.prompt_tokens
        == json.loads(recording("llama-server/chat-stream-with-usage")["body"].split("data: ")[-2])["usage"][
            "prompt_tokens"
        ]
    )
    assert openai.posted("/tokenize")
    with pytest.raises(lw.PromptTooLarge, match="window of 512"):
        session._state.context.counter(session.model).tokenize = None
        session.chat("word " * 900)


def test_vllm_gets_its_own_name_for_the_penalty(open_session, openai):
    openai.overrides["/v1/models"] = {"data": [{"id": "/srv/big", "owned_by": "vllm", "max_model_len": 2048}]}
    session = open_session(base_url=openai.url, preset=TUNED)
    session.chat("Hi")
    assert (openai.chats[0]["model"], openai.chats[0]["repetition_penalty"]) == ("/srv/big", 1.2)
    assert "/srv" not in session.path.read_text()
    assert open_session(base_url=openai.url).chat("Restored").model == "/srv/big"


def test_a_server_that_is_still_loading_is_waited_for(open_session, openai):
    loading, route = Raw.recorded("llama-server/health-while-loading"), openai.route
    answers = [loading]
    openai.route = lambda path, body: answers.pop() if answers and path == "/v1/models" else route(path, body)
    session = open_session(base_url=openai.url)
    assert (session.chat("Hi").text, noticed(session, "Waiting for the server")) == ("reply 1", True)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_asked_again_and_then_given_up(session, lemonade, status):
    busy = Raw({"error": "Loading model"}, status, headers={"Retry-After": "0.01"})
    lemonade.say(busy, busy, "Here", *[busy] * 7)
    assert session.chat("Hi").text == "Here"
    with pytest.raises(lw.ServerError, match="Loading model"):
        session.chat("Again")
    assert (len(lemonade.chats), len(session.get_history())) == (10, 2)


def test_a_server_of_another_kind(open_session, openai):
    openai.overrides["/v1/models"] = Raw("<html>", content_type="text/html")
    with pytest.raises(lw.LemonError, match="Check the port"):
        open_session(base_url=openai.url).chat("Hi")


def test_achat(session, lemonade):
    async def both():
        return await asyncio.gather(session.achat("One"), session.achat("Two"))

    assert [reply.text for reply in asyncio.run(both())] == ["reply 1", "reply 2"]
    assert texts(lemonade.chats[1]["messages"]) == ["One", "reply 1", "Two"]


def test_a_closed_session_says_so(session):
    session.close()
    with pytest.raises(lw.LemonError, match="closed"):
        session.chat("Hi")
