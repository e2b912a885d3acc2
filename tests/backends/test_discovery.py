"""Knowing which server an address has, and which of its models can chat."""

import pytest

import lemon_widgets as lw
from lemon_widgets.backends import discovery, http
from tests.conftest import noticed, turns
from tests.fakes import FakeLMStudio, Raw


@pytest.fixture
def lmstudio():
    with FakeLMStudio() as fake:
        yield fake


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(discovery, "_PAUSES", (0, 0, 0))


def label(session):
    return session._state.runtime.server.backend.label


@pytest.mark.parametrize(
    ("setting", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        (":11500", "http://127.0.0.1:11500"),
        ("::", "http://[::1]:11434"),
        ("[::]:11500", "http://[::1]:11500"),
        ("[::1]", "http://[::1]:11434"),
        ("fe80::2", "http://[fe80::2]:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("box/ollama", "http://box:11434/ollama"),
        ("box:81/a:b", "http://box:81/a:b"),
        (' " box:81 " ', "http://box:81"),
        ("'box'", "http://box:11434"),
        ("box:66000", "http://box:11434"),
        ("http://box", "http://box:80"),
        ("https://box/x", "https://box:443/x"),
        ("ollama.com", "https://ollama.com:443"),
    ],
)
def test_ollama_host_means_what_it_means_to_ollama(monkeypatch, setting, address):
    monkeypatch.setenv("OLLAMA_HOST", setting)
    assert discovery.local_addresses()[1][0] == address


def test_lm_studio_is_looked_for_after_ollama(open_session, ollama, lmstudio, monkeypatch):
    monkeypatch.delenv("LMSTUDIO_HOST")
    assert discovery.local_addresses()[-1][0] == "127.0.0.1:1234"
    monkeypatch.setenv("LMSTUDIO_HOST", lmstudio.url)
    assert open_session("a", base_url=None).chat("Hi").model == "big"
    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    assert open_session("b", base_url=None).chat("Hi").model == "smol"


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
@pytest.mark.parametrize(
    ("kind", "path", "name"),
    [
        ("lemonade", "/api/v1/health", "Lemonade"),
        ("ollama", "/api/tags", "Ollama"),
        ("lmstudio", "/api/v1/models", "LM Studio"),
    ],
)
def test_a_passing_error_does_not_decide_the_kind(request, open_session, kind, path, name, status):
    fake = request.getfixturevalue(kind)
    route, answers = fake.route, [Raw({"error": "busy"}, status, headers={"Retry-After": "0.01"})]
    fake.route = lambda asked, body: answers.pop() if answers and asked == path else route(asked, body)
    (session := open_session(base_url=fake.url)).list_models()
    assert (label(session).startswith(name), answers) == (True, [])


def test_a_gateway_with_look_alike_and_failing_routes(open_session, openai):
    openai.overrides |= {
        "/api/v1/health": Raw("Bad Gateway", 502, "text/html"),
        "/api/version": {"version": "0.6.0"},
        "/api/tags": Raw("<!doctype html>", content_type="text/html"),
        "/api/v1/models": {"models": [{"name": "plain"}]},
    }
    session = open_session(base_url=openai.url)
    assert (session.chat("Hi").model, noticed(session, "keeps failing at /api/v1/health")) == ("plain", True)


def test_lm_studio_is_kept_within_the_window_of_the_loaded_model(open_session, lmstudio):
    lmstudio.loaded = {"vectors": ("vectors", {}), "mine": ("small", {"context_length": 1024})}
    session = open_session(base_url=lmstudio.url + "/v1")
    session.set_history(turns(20, 60))
    reply = session.chat("Go on")
    assert (reply.model, lmstudio.chats[-1]["model"], lmstudio.posted("/load")) == ("small", "mine", [])
    assert 0 < reply.usage.prompt_tokens < 1024


def test_lm_studio_loads_reloads_rolls_back_and_unloads(open_session, lmstudio):
    session = open_session(base_url=lmstudio.url, preset=lw.Preset(recipe_options={"ctx_size": 512}))
    session.chat("Hi")
    before = len(lmstudio.requests)
    session.chat("A warm turn")
    assert [path for _, path, _ in lmstudio.requests[before:]] == ["/api/v1/models", "/v1/chat/completions"]
    options = {"ctx_size": 2048, "llamacpp_args": "-fa on", "extra": {"flash_attention": True}}
    diff = session.change_preset(lw.Preset(recipe_options=options))
    running = {"big": ("big", {"context_length": 2048, "flash_attention": True})}
    assert lmstudio.loaded == running
    assert [row.field for row in diff.changes if row.effect == "unsupported"] == ["llamacpp_args"]
    with pytest.raises(lw.ServerError, match=r"Bad batch size.*loaded again as it was"):
        session.change_preset(lw.Preset(recipe_options={"extra": {"eval_batch_size": 0}}))
    assert lmstudio.loaded == running
    session.unload_model()
    assert lmstudio.loaded == {}


def test_a_users_own_name_for_an_lm_studio_model_outlasts_a_reload(open_session, lmstudio):
    lmstudio.loaded = {"mine": ("small", {"context_length": 1024})}
    session = open_session(base_url=lmstudio.url, model="mine")
    session.change_preset(session.preset.replace(ctx_size=2048))
    assert session.chat("Hi").model == "mine"
    assert lmstudio.loaded == {"small": ("small", {"context_length": 2048})}


def test_lm_studio_downloads_a_model(open_session, lmstudio):
    session, seen = open_session(base_url=lmstudio.url), []
    session.watch(lambda: seen.append(str(session.snapshot().progress)))
    session.download_model("small")
    session.download_model("ibm/granite")
    assert "Downloading ibm/granite: 1 of 4 MB" in seen
    assert "ibm/granite" in session.list_models()


@pytest.mark.parametrize("state", ["failed", "paused"])
def test_an_lm_studio_download_that_does_not_finish(open_session, lmstudio, state):
    lmstudio.download_states = [state]
    with pytest.raises(lw.ServerError, match=f"ibm/granite as {state}"):
        open_session(base_url=lmstudio.url).download_model("ibm/granite")


def test_lm_studio_is_not_sent_a_link_to_download(open_session, lmstudio):
    with pytest.raises(lw.LemonError, match="catalogue"):
        open_session(base_url=lmstudio.url).download_model(f"{lmstudio.url}/some/model")
    assert lmstudio.posted("/download") == []


@pytest.mark.parametrize("is_loaded", [False, True])
def test_ollamas_embedders_are_passed_over(open_session, ollama, is_loaded):
    ollama.models = {"a:latest": ["embedding"], "b:latest": ["embedding", "vision"]} | ollama.models
    ollama.loaded = {"b:latest": 512} if is_loaded else {}
    assert open_session(base_url=ollama.url).chat("Hi").model == "smol"
    with pytest.raises(lw.LemonError, match="a is a model for embedding"):
        open_session("named", base_url=ollama.url, model="a").chat("Hi")


@pytest.mark.parametrize(
    "labels", [["audio-generation"], ["3d", "vision"], ["classification"], ["reranking", "reasoning"]]
)
def test_lemonades_other_modes_are_passed_over(session, lemonade, labels):
    lemonade.models["smol-a"]["labels"] = labels
    assert session.chat("Hi").model == "smol-b"


def test_an_option_that_was_set_outside_does_not_go_silently(open_session, lemonade):
    def load_outside():
        lemonade.load_route({"model_name": "smol-a", "ctx_size": 2048, "llamacpp_device": "none"})

    load_outside()
    (session := open_session()).chat("Hi")
    assert [row.field for row in session.diff(session.preset.replace(top_k=3)).changes] == ["top_k"]
    row = session.change_preset(session.preset.replace(ctx_size=1024)).changes[-1]
    assert (row.field, row.running, row.next) == ("llamacpp_device", "none", None)
    load_outside()
    (other := open_session("other", preset=session.preset)).chat("Hi")
    assert noticed(other, "no longer runs with llamacpp_device 'none'")


def test_the_servers_own_defaults_are_not_shown_as_going(session, lemonade):
    lemonade.global_options = {"llamacpp_args": "--no-warmup"}
    session.chat("Hi")
    session.chat("Again")
    assert [row.field for row in session.diff(session.preset.replace(ctx_size=1024)).changes] == ["ctx_size"]


@pytest.mark.parametrize(("scheme", "are_loaded"), [("https", True), ("http", False)])
def test_certificates_are_loaded_only_for_https(monkeypatch, nowhere, scheme, are_loaded):
    contexts = []
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(http.httpx, "AsyncClient", lambda verify, **_: contexts.append(verify))
    http._certificates.cache_clear()
    http.Http(f"{scheme}://{nowhere}")
    assert {(each.check_hostname, bool(each.get_ca_certs())) for each in contexts} == {(True, are_loaded)}
