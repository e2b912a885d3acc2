"""A recorded answer belongs to the request, the model, the weights and the server that made it."""

import json
from pathlib import Path

import pytest

import lemon_widgets as lw
from tests.conftest import noticed
from tests.fakes import FakeLemonade, FakeOpenAI, Raw, Say
from tests.fakes.base import said

COLD = lw.Preset(name="Cold", sampling={"temperature": 0})
DOWN = Raw({"error": "crashed"}, 500)


def replies(session, words, **options):
    return [row["reply"] for row in session.map(list(words), "Say {text}", **options)]


def with_weights(server, checkpoint):
    """The server shows these weights, and answers with their name."""
    server.models["smol-a"]["checkpoint"] = f"org/{checkpoint}"
    server.responder = lambda body: checkpoint
    return server


def test_map_and_ask_reuse_a_comparison_but_a_comparison_needs_timed_rows(session, lemonade):
    compared = session.compare(["a", "b"], COLD, prompt="Say {text}").rows
    assert replies(session, "abc", preset=COLD)[:2] == [row.text for row in compared]
    assert (session.ask("Say c", preset=COLD).replayed, len(lemonade.chats)) == (True, 3)
    assert [row.replayed for row in session.compare(["Say a", "Say c"], COLD).rows] == [True, False]


def test_a_result_never_mixes_two_sets_of_weights(open_session, lemonade, nowhere):
    with_weights(lemonade, "one")
    assert replies(open_session(), "ab") == ["one"] * 2
    with_weights(lemonade, "two")
    assert replies(open_session(), "bc") == ["two"] * 2
    whole = open_session()
    assert (replies(whole, "ab"), len(lemonade.chats)) == (["one"] * 2, 4)
    whole.list_models()
    assert noticed(whole, "org/one → org/two")
    assert (replies(open_session(), "abc"), len(lemonade.chats)) == (["two"] * 3, 5)


@pytest.mark.parametrize(("weights", "asks"), [("one", False), ("two", True), (None, True)])
def test_another_address_asks_again_unless_it_shows_the_same_weights(
    open_session, lemonade, nowhere, weights, asks
):
    def replayed(**options):
        session = open_session(**options)
        return [
            session.chat("Hi").replayed,
            session.ask("Hi").replayed,
            session.compare("Ho", COLD).rows[0].replayed,
        ]

    with_weights(lemonade, "one")
    replayed()
    assert replayed(base_url=nowhere) == [True] * 3
    with FakeLemonade() as other:
        url = (with_weights(other, weights) if weights else other).url
        assert replayed(base_url=url) == [not asks, not asks, False]
        assert replayed(base_url=url) == [True] * 3
        assert url.rpartition(":")[2] + '"' not in open_session().path.read_text()


def test_an_address_from_the_environment_is_each_users_own(open_session, lemonade, monkeypatch):
    with FakeLemonade() as other:
        for server in (lemonade, other):
            monkeypatch.setenv("LEMON_BASE_URL", server.url)
            open_session(base_url=None).ask("Hi")
        assert other.requests == []


def test_no_model_stands_in_for_a_table_or_for_one_that_the_user_named(open_session, lemonade):
    lemonade.responder = lambda body: body["model"]
    open_session().chat("First")
    replies(open_session(), "a")
    missing = lemonade.models.pop("smol-a")
    lemonade.loaded.clear()
    with pytest.raises(lw.NotFound, match=r"smol-a.*It has: smol-b, smol-c"):
        replies(open_session(), "ab")
    (session := open_session()).chat("First")
    assert (session.chat("Second").model, session.model) == ("smol-b", "smol-b")
    lemonade.models["smol-a"] = missing
    (session := open_session(model="smol-a")).chat("First")
    assert session.chat("Second").text == "smol-a"


def test_two_checkpoints_with_one_name_are_two_models(open_session, lemonade):
    models = ["/home/ann/one/final", "/home/ann/two/final"]
    for model in models:
        lemonade.add(model, ["chat"])
    lemonade.responder = lambda body: body["model"][10:13]
    assert [open_session(model=model).ask("Who?").text for model in models] == ["one", "two"]
    for _ in range(2):
        rows = open_session().compare("Who?", COLD, models=models).rows
        assert [(row.model, row.text) for row in rows] == [("~/one/final", "one"), ("~/two/final", "two")]
    assert [file.name for file in Path().glob("*.json*") if "ann" in file.read_text()] == []


def test_the_nth_equal_question_is_the_nth_sample(open_session, lemonade):
    def samples(count, **sampling):
        session = open_session()
        return [session.ask("Pick", **sampling).text for _ in range(count)]

    three = samples(3, temperature=1)
    assert (len(set(three)), samples(4, temperature=1)[:3], len(lemonade.chats)) == (3, three, 4)
    assert [len(set(samples(2, **s))) for s in ({"temperature": 1, "seed": 1}, {"temperature": 0}, {})] == [
        1
    ] * 3
    session = open_session()
    assert len(set(replies(session, "aaa", temperature=1))) == 1
    assert noticed(session, "2 of 3 share another's sample")


@pytest.mark.parametrize("verb", ["ask", "chat"])
def test_the_order_of_a_schemas_fields_counts(open_session, lemonade, verb):
    def reply(order, **options):
        schema = {"type": "object", "properties": {name: {"type": "integer"} for name in order}}
        return getattr(open_session(**options), verb)("Count", schema=schema)

    lemonade.responder = lambda body: '{"a": 1, "b": 2}'
    reply("ab")
    assert reply("ba", replay="only").stale
    assert [reply(order).replayed for order in ("ba", "ab", "ba")] == [False, True, True]


@pytest.mark.parametrize("goes_on_with", [{"fresh": True}, {}])
def test_an_interrupted_fresh_call_resumes_with_none_of_the_old_answers(open_session, lemonade, goes_on_with):
    lemonade.responder = lambda body: "old"
    replies(open_session(), words := "abcdefghijkl")
    lemonade.responder = lambda body: DOWN
    with pytest.raises(lw.ServerError):
        replies(open_session(), words, fresh=True)
    assert replies(open_session(), words) == ["old"] * 12  # nothing new has arrived, so nothing is replaced
    lemonade.say("new", "new")
    with pytest.raises(lw.ServerError):
        replies(open_session(), words, fresh=True)
    assert replies(open_session(), words, saved_only=True, **goes_on_with) == ["new"] * 2 + [None] * 10
    lemonade.responder, asked = lambda body: "newer", len(lemonade.chats)
    assert replies(open_session(), words, **goes_on_with) == ["new"] * 2 + ["newer"] * 10
    replies(open_session(), words, fresh=True)
    assert len(lemonade.chats) == asked + 10 + 12


def test_reasoning_alone_is_a_failed_row_and_a_reply_to_one_question(session, lemonade):
    lemonade.say(*[Say(reasoning="Hm", finish="length")] * 3)
    assert "tokens ran out" in session.map(["a"], "Say {text}")[0]["error"]
    assert "no answer" in session.compare("b", COLD).rows[0].error
    assert session.ask("c").reasoning == "Hm"
    assert replies(session, "a") == ["reply 4"]


def test_vectors_of_one_call_have_one_length(open_session):
    with FakeOpenAI() as server:
        for length, texts in [(2, ["a"]), (3, ["a", "b"])]:
            server.overrides["/v1/embeddings"] = {"data": [{"embedding": [0.5] * length}]}
            server.overrides["/v1/models"] = {"data": [{"id": "embed"}]}
            vectors = open_session(base_url=server.url).embed(texts)
            assert list(map(len, vectors)) == [length] * len(texts)


def test_what_rows_share_is_stored_once(open_session, lemonade):
    rows, sizes = [f"{number} " + "a review " * 24 for number in range(50)], []
    for edit in range(3):
        (session := open_session()).map(rows, f"Version {edit}. " + "Be careful. " * 40 + "{text} Label:")
        sizes.append(session.path.stat().st_size)
    assert (sizes[2] - sizes[1]) / len(rows) < 280
    assert session.path.read_text().count(json.dumps(rows[7])) == 1
    asked = sorted(said(body["messages"][-1]) for body in lemonade.chats[-50:])
    for later in (session, open_session()):
        assert sorted(row.prompt for row in later.verify().rows) == asked
