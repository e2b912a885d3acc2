"""Bringing one's own model."""

import httpx
import pytest

import lemon_widgets as lw
from lemon_widgets.backends.embedded.engine import ENGINE, models_folder
from tests import gguf
from tests.conftest import STARTER, noticed


@pytest.fixture
def store(lemonade, tmp_path, monkeypatch):
    folder, pull = tmp_path / "hub", lemonade.pull_route
    lemonade.overrides["/api/v1/system-info"] = {"model_storage": {"path": str(folder)}}

    def register(body):
        lemonade.add(
            name := body["model_name"].removeprefix("user."), ["chat"], checkpoint=body.get("checkpoint")
        )
        return {"status": "success"} if body.get("local_import") else pull({"model_name": name})

    monkeypatch.setattr(lemonade, "pull_route", register)
    return folder


def test_a_file_is_added_once_and_replaces_no_other(session, store, tmp_path, lemonade):
    parts = [gguf.write(tmp_path / f"My Model-0000{n}-of-00002.gguf") for n in (1, 2)]
    assert [session.add_model(parts[1]), session.add_model(str(parts[0]))] == ["My-Model"] * 2
    assert (len(list((store / "models--My-Model").iterdir())), len(lemonade.posted("/pull"))) == (2, 1)
    with pytest.raises(lw.LemonError, match="already has another model named My-Model"):
        session.add_model(gguf.write(tmp_path / "other.gguf"), name="My-Model")
    with pytest.raises(lw.LemonError, match="cannot be one"):
        session.add_model(parts[0], name="../out")


CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}{% endfor %}" + " " * 2000


def test_lemonade_is_told_what_a_file_is(session, store, tmp_path, lemonade):
    def named(name, architecture="llama", **more):
        return gguf.header(architecture, **more) | {"general.name": name}

    thinker = named("Thinker") | {"tokenizer.chat_template": f"{CHATML} enable_thinking <tool_call>"}
    gguf.write(tmp_path / "mmproj-F16.gguf", named("Seer", "clip"))
    (tmp_path / "mmproj-broken.gguf").write_text("")
    headers = {"a": named("Vectors", "bert", pooling_type=1), "b": named("Seer"), "c": thinker}
    for file in [gguf.write(tmp_path / f"{name}.gguf", header) for name, header in headers.items()]:
        session.add_model(file)
    assert [(pull["labels"], pull.get("checkpoints")) for pull in lemonade.posted("/pull")] == [
        (["embeddings"], None),
        (["chat", "vision"], {"main": "models--b/b.gguf", "mmproj": "models--b/mmproj-F16.gguf"}),
        (["chat", "tool-calling", "reasoning"], None),
    ]
    assert sorted(file.name for file in (store / "models--b").iterdir()) == ["b.gguf", "mmproj-F16.gguf"]


def test_lemonade_is_told_what_a_name_on_hugging_face_is(session, store, lemonade):
    found = {"suggested_labels": ["vision"], "mmproj_files": ["mmproj-F16.gguf"]}
    lemonade.overrides["/api/v1/pull/variants?checkpoint=org%2FSeer"] = found
    session.add_model("org/Seer:Q8_0")
    [pull] = lemonade.posted("/pull")
    assert (pull["labels"], pull["mmproj"]) == (["vision"], "mmproj-F16.gguf")


def with_template(folder, jinja):
    return gguf.write(folder / "own.gguf", gguf.header() | {"tokenizer.chat_template": jinja})


@pytest.mark.parametrize(
    ("jinja", "has"),
    [
        ("", set()),
        ("<tool_call>", {".Tools"}),
        ("enable_thinking <tool_call>", {".Tools", ".Thinking"}),
        ("<think> {% if add_generation_prompt %}", set()),
        ("{% if add_generation_prompt %}<think>", {".Thinking"}),
    ],
)
def test_ollama_gets_a_template_for_a_file_whose_own_it_cannot_use(
    open_session, ollama, tmp_path, jinja, has
):
    session, file = open_session(base_url=ollama.url), with_template(tmp_path, CHATML + jinja)
    assert [session.add_model(file), session.add_model(file)] == ["own"] * 2
    template = ollama.created["own:latest"]["template"]
    assert ("<|im_start|>" in template, {each for each in (".Tools", ".Thinking") if each in template}) == (
        True,
        has,
    )
    assert (len(ollama.posted("/api/create")), session.notices) == (2, [])
    with pytest.raises(lw.LemonError, match="already has another model"):
        session.add_model(with_template(tmp_path, "another"))


def test_what_ollama_could_not_run_is_refused_and_keeps_no_name(open_session, ollama, tmp_path):
    session = open_session(base_url=ollama.url)
    with pytest.raises(lw.LemonError, match=r"cannot use the chat template of own\.gguf"):
        session.add_model(with_template(tmp_path, "<|start_header_id|>"))
    parts = [gguf.write(tmp_path / f"big-0000{n}-of-00002.gguf") for n in (1, 2)]
    with pytest.raises(lw.LemonError, match="llama-gguf-split --merge big-00001-of-00002"):
        session.add_model(parts[1])
    assert session.list_models() == ["smol", "smolt"]
    ollama.overrides["/api/version"] = {"version": "0.30.0"}
    assert [session.add_model(part) for part in parts] == ["big"] * 2


def test_a_base_model_is_added_with_a_word_on_that(open_session, ollama, tmp_path):
    (session := open_session(base_url=ollama.url)).add_model(gguf.write(tmp_path / "base.gguf"))
    assert noticed(session, "base has no chat template")


def test_a_name_on_hugging_face_is_pulled_from_the_picker(session, store, lemonade, show):
    (browser := show(session)).do("add_model", source="org/Repo-GGUF:Q4_K_M")
    assert lemonade.posted("/pull")[0]["checkpoint"] == "org/Repo-GGUF:Q4_K_M"
    assert browser.model["name"] == session.add_model("org/Repo-GGUF:Q4_K_M") == "Repo-GGUF-Q4_K_M"
    assert "Q4_K_M · chat" in browser.model["models"][-2]["about"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_text("<html>Sign in</html>"), "not a GGUF file"),
        (lambda file: file.write_bytes(file.read_bytes()[:300]), "damaged or incomplete"),
        (lambda file: file.write_bytes(file.read_bytes()[:-3000]), "damaged or incomplete"),
        (lambda file: gguf.write(file, gguf.header("clip")), "no model of its own"),
        (lambda file: file.unlink(), "cannot be read"),
    ],
)
def test_a_file_that_is_no_model_is_refused_with_its_cause(session, store, tmp_path, spoil, cause):
    spoil(file := gguf.write(tmp_path / "a.gguf"))
    with pytest.raises(lw.LemonError, match=cause):
        session.add_model(file)
    assert not store.exists()


def test_a_server_that_cannot_take_a_file_says_how(open_session, openai, lemonade, tmp_path):
    lemonade.overrides["/api/v1/system-info"] = {"devices": {}}
    for server, how in [(openai, "llama-server -m"), (lemonade, "extra_models_dir")]:
        with pytest.raises(lw.LemonError, match=how):
            open_session(base_url=server.url).add_model(gguf.write(tmp_path / "a.gguf"))


@pytest.mark.engine
def test_the_real_engine_takes_a_file(open_session, tmp_path):
    session = open_session(base_url="embedded", model=STARTER)
    session.load_model()
    blobs = (models_folder() / "blobs").iterdir()
    blob = next(file for file in blobs if 270e6 < file.stat().st_size < 272e6)
    (file := tmp_path / "own-starter.gguf").symlink_to(blob)
    assert [session.add_model(file), session.add_model(file)] == ["own-starter"] * 2
    session.select_model("own-starter")
    assert session.ask("Hello", max_tokens=8).usage.completion_tokens > 0


@pytest.mark.engine
def test_the_real_engine_takes_the_template_that_is_made_for_a_file(open_session, tmp_path):
    session = open_session(base_url="embedded")
    name = session.add_model(with_template(tmp_path, f"{CHATML} enable_thinking /no_think <tool_call>"))
    try:
        session.select_model(name)
        assert (session.snapshot().model.thinks, session.snapshot().model.calls_tools) == (True, True)
    finally:
        httpx.request("DELETE", f"{ENGINE._http.root}/api/delete", json={"model": name}, trust_env=False)
    with pytest.raises(lw.LemonError, match="cannot use the chat template"):
        session.add_model(with_template(tmp_path, "<|start_header_id|> of a kind that is not known " * 9))
    assert name not in session.list_models()
