"""Provenance, `verify` and `embed`."""

import dataclasses
import datetime
import re

import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.provenance import ModelIdentity, weights_in
from tests.conftest import noticed, turns
from tests.fakes import Raw, Say, call, recording

COLD = lw.Preset(name="Cold", sampling={"temperature": 0})


class Count(pydantic.BaseModel):
    n: int


@pytest.mark.parametrize(
    ("entry", "weights"),
    [
        (
            {"checkpoint": "unsloth/Qwen3-0.6B-GGUF:Q4_0"},
            ModelIdentity(digest="unsloth/Qwen3-0.6B-GGUF:Q4_0", quantization="Q4_0"),
        ),
        (
            {"model_path": r"C:\Users\me\smol-q4_k_m.gguf"},
            ModelIdentity(digest="smol-q4_k_m.gguf", quantization="Q4_K_M"),
        ),
        ({"model_path": "private/smol.gguf"}, ModelIdentity(digest="smol.gguf")),
        ({"root": "s3://bucket/smol?key=secret"}, ModelIdentity(digest="smol")),
        (
            {"digest": "ab", "details": {"quantization_level": "F16"}},
            ModelIdentity(digest="ab", quantization="F16"),
        ),
        ({"digest": 5, "details": [], "meta": {"size": 7}}, ModelIdentity(size=7)),
    ],
)
def test_weights_are_read_without_folders_or_addresses(entry, weights):
    assert dataclasses.replace(weights_in(entry), folder=None) == weights


@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_other_weights_under_the_same_name_get_a_notice(open_session, lemonade, verb):
    lemonade.models["smol-a"]["checkpoint"] = "/home/me/smol-Q8_0.gguf"
    session = open_session()
    made = getattr(session, verb)("Hi").provenance
    assert (made.server, made.model, made.digest, made.quantization) == (
        "Lemonade 11.7.0",
        "smol-a",
        "smol-Q8_0.gguf",
        "Q8_0",
    )
    assert (made.time.tzinfo, "/home" in session.path.read_text()) == (datetime.UTC, False)
    for checkpoint, differs in [("/elsewhere/smol-Q8_0.gguf", False), ("/home/me/smol-Q4_0.gguf", True)]:
        lemonade.models["smol-a"]["checkpoint"] = checkpoint
        early, late = open_session(), open_session()
        early.list_models()
        assert [getattr(each, verb)("Hi").provenance for each in (early, late)] == [made, made]
        late.refresh()
        assert [noticed(each, "quantization Q8_0 → Q4_0") for each in (early, late)] == [differs, differs]


def test_ollamas_digest(open_session, ollama):
    ollama.overrides["/api/tags"] = tags = recording("ollama/tags")["body"]
    made = open_session(base_url=ollama.url, model="smol").ask("Hi").provenance
    assert (made.server, made.digest, made.quantization) == (
        "Ollama 0.24.0",
        tags["models"][2]["digest"],
        "F16",
    )


def test_verify_sends_the_same_requests_runs_no_tool_and_writes_nothing(open_session, lemonade):
    session, ran = open_session(preset=COLD), []
    lemonade.models["smol-a"]["checkpoint"] = "a.gguf"

    @session.add_tool(enabled=True)
    def stock() -> int:
        """How many there are."""
        ran.append(1)
        return 3

    script = [Say(calls=[call("stock")]), "There are <three> left", "Bye", '{"n": 3}', "Warm"]
    lemonade.say(*script)
    session.chat("How many?")
    session.chat("Thanks")
    session.ask("Count", schema=Count)
    session.ask("Dream", temperature=1)
    saved, asked = session.path.read_bytes(), lemonade.chats
    lemonade.models["smol-a"]["checkpoint"] = "b.gguf"
    lemonade.say(script[0], "There are <four> left", Raw({"error": "boom"}, 500), script[3], "Hot")
    result = session.verify()
    assert [(row.same, row.random) for row in result.rows] == [
        (True, False),
        (False, False),
        (None, False),
        (True, False),
        (False, True),
    ]
    assert (lemonade.chats[5:], ran, session.path.read_bytes()) == (asked, [1], saved)
    shown = result._repr_html_()
    assert [
        words in shown for words in ("a.gguf → b.gguf", "random for 1", "&lt;four&gt;</span></ins>", "boom")
    ] == [True] * 4
    assert [row.prompt for row in session.verify(2).rows] == [
        row.prompt for row in session.verify(sample=2).rows
    ]
    assert len(session.verify(2).rows) == 2


def test_a_verification_is_true_only_if_all_came_back_the_same(session, lemonade):
    assert not session.verify()
    lemonade.say("9", "9", "10")
    session.ask("a")
    assert (bool(session.verify()), bool(changed := session.verify())) == (True, False)
    assert re.search(">9<.*</td><td.*>10<", changed._repr_html_())


def test_verify_sends_the_recorded_summary_and_makes_no_new_one(open_session, lemonade):
    session = open_session(preset=COLD.replace(ctx_size=1024))
    session.set_history(turns(12, 60))
    session.chat("Go on")
    *_, original = asked = lemonade.chats
    assert (len(session.verify().rows), lemonade.chats[len(asked) :]) == (1, [original])


def test_verify_on_another_server_or_none(open_session, ollama, nowhere):
    assert "nothing to verify" in repr(open_session().verify())
    open_session().ask("Hi")
    (row,) = open_session(base_url=ollama.url).verify().rows
    assert row.differences == ("model smol-a → smol", "server Lemonade 11.7.0 → Ollama 0.24.0")
    with pytest.raises(lw.ServerError, match="No server"):
        open_session(base_url=nowhere).verify()


@pytest.fixture(params=["lemonade", "ollama", "openai"])
def embedding(request):
    fake = request.getfixturevalue(request.param)
    if request.param == "lemonade":
        fake.models["vectors"] = fake.models["smol-b"] | {"id": "vectors", "labels": ["embeddings"]}
    elif request.param == "ollama":
        fake.models["vectors:latest"] = ["embedding"]
    route = fake.route

    def answer(path, body):
        if "/embed" not in path:
            return route(path, body)
        vectors = [[len(text), 0.1] for text in body["input"]]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return {"embeddings": vectors} if path == "/api/embed" else {"data": data[::-1]}

    fake.route = answer
    return fake


def test_embeddings_are_batched_ordered_and_replayed(open_session, embedding, nowhere, tmp_path):
    def batches():
        return [len(body["input"]) for _, _, body in embedding.requests if body and "input" in body]

    session, words = open_session(base_url=embedding.url), ["x" * n for n in range(1, 101)]
    model = session.chat("Hi").model
    vectors = session.embed([*words, "x"])
    assert (vectors, batches()) == ([[len(text), pytest.approx(0.1)] for text in [*words, "x"]], [64, 36])
    assert (session.model, embedding.posted("/unload"), "0.1000" in session.path.read_text()) == (
        model,
        [],
        False,
    )
    assert open_session(base_url=nowhere).embed(words[::-1]) == vectors[99::-1]
    min((tmp_path / "test.lemon.blobs").iterdir(), key=lambda blob: blob.stat().st_size).write_bytes(b"torn")
    with pytest.raises(lw.ReplayMiss, match="36 of these"):
        open_session(replay="only").embed(words)
    assert (session.embed([*words, "new"])[:100], batches()) == (vectors[:100], [64, 36, 37])


def test_what_embed_refuses(session, lemonade):
    with pytest.raises(lw.LemonError, match="text 1 is missing"):
        session.embed(["a", None])
    with pytest.raises(lw.LemonError, match="no embedding model"):
        session.embed(["a"])
    lemonade.overrides["/api/v1/embeddings"] = {"data": [{"embedding": []}]}
    with pytest.raises(lw.ServerError, match="one whole vector for each"):
        session.embed(["a", "b"], "smol-b")
    assert (session.embed([]), session.path.exists()) == ([], False)
