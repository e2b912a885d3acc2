"""A schema of labels: the likeliest is read from the logprobs."""

import enum
import json
import math
import random
import re
from typing import Literal

import pydantic
import pytest

import lemon_widgets as lw
from tests.conftest import noticed
from tests.fakes import Raw
from tests.fakes.tokens import token_model

MOOD = Literal["glad", "sad", "calm"]


class Team(enum.Enum):
    BILLING = "billing"
    SALES = "sales"


class Ticket(pydantic.BaseModel):
    team: Team = pydantic.Field(description="Who should answer.")


class Review(pydantic.BaseModel):
    why: str
    mood: MOOD
    is_spam: bool = pydantic.Field(alias="spam")


@pytest.fixture
def label(session, lemonade):
    def ask(replies, schema=None, preset=None, **model):
        lemonade.responder = token_model(replies, **model)
        schema = schema or Literal[tuple(replies)]
        [row] = session.map(
            [str(len(lemonade.chats))], "{text}", schema=schema, confidence=True, preset=preset
        )
        assert row["error"] is None
        return tuple(row.values())[1:3]

    return ask


def test_one_short_request_in_plain_words(label, lemonade):
    assert label({"The mood is hard to say": 0.6, "Sad": 0.2, "sad": 0.1, "glad": 0.1}, MOOD) == ("sad", 0.75)
    [body] = lemonade.chats
    assert (body["temperature"], body["max_tokens"] < 4, "response_format" in body) == (0, True, False)
    assert [word in body["messages"][0]["content"] for word in ("glad", "sad", "calm", "JSON")] == [
        True
    ] * 3 + [False]


def test_long_instructions_are_not_repeated_for_each_label(session, lemonade):
    lemonade.responder = token_model({"sad": 1})
    session.map(["a"], "Think hard. " * 50 + "\nMood of {text}?\nThanks.", schema=MOOD)
    system = lemonade.chats[0]["messages"][0]["content"]
    assert ("Mood of calm?" in system, "Think" in system) == (True, False)


@pytest.mark.parametrize(
    ("replies", "wanted"),
    [
        ({"card lost": 0.35, "card arrival": 0.25, "refund": 0.4}, ("refund", 0.4)),
        ({"card lost": 0.5, "card arrival": 0.2, "refund": 0.3}, ("card lost", 0.5)),
        ({"card": 0.5, "card lost": 0.3, "cash": 0.2}, ("card", 0.5)),
        ({"card": 0.3, "card lost": 0.5, "cash": 0.2}, ("card lost", 0.5)),
        ({"1": 0.3, "10": 0.6, "2": 0.1}, ("10", 0.6)),
        ({"жалоба": 0.3, "жаргон": 0.6, "вопрос": 0.1}, ("жаргон", 0.6)),
        ({"正面": 0.3, "正常": 0.6, "负面": 0.1}, ("正常", 0.6)),
        ({"A": 0.3, "a": 0.7}, ("a", 0.7)),
        ({"*": 0.3, "**": 0.7}, ("**", 0.7)),
    ],
)
@pytest.mark.parametrize("size", [1, 4])
def test_labels_that_begin_alike(label, replies, wanted, size):
    assert label(replies, size=size) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_label_is_the_likeliest_of_a_random_model(label, seed):
    draw = random.Random(seed)
    names = [
        f"{first} {second}" for first in ("card", "cash", "top up") for second in ("lost", "late", "fee")
    ]
    weights = [draw.random() ** 4 for _ in names]
    replies = {name: weight / sum(weights) for name, weight in zip(names, weights, strict=True)}
    bias = {name: draw.uniform(-0.5, 0.5) for name in names} if seed % 2 else {}
    given, confidence = label(replies, preset=lw.Preset(label_bias=bias))
    biased = {name: p * math.exp(bias.get(name, 0)) for name, p in replies.items()}
    assert given == max(biased, key=biased.get)
    assert confidence == pytest.approx(biased[given] / sum(biased.values()), abs=0.08 if bias else 1e-3)


def test_a_word_that_only_begins_like_a_label(label):
    replies = {"The answer is": 0.7, "fraud": 0.2, "theft": 0.1}
    assert label(replies, Literal["theft", "fraud"], size=3)[0] == "fraud"


def test_a_garbled_token_counts_against_the_confidence(label):
    replies = {"正面": 0.6, "\ufffd": 0.39, "x": 0.01}
    assert label(replies, Literal["正面", "负面"]) == ("正面", pytest.approx(0.6, abs=0.01))


def test_more_labels_than_the_server_lists(label, lemonade):
    replies = {f"{chr(0x4E00 + 64 * n)}": 0.5 if n == 30 else 0.01 for n in range(51)}
    assert label(replies, listed=5) == (chr(0x4E00 + 64 * 30), pytest.approx(0.5, abs=1e-3))
    chatter = {"Well": 0.5, "Hmm": 0.4, "sad": 0.06, "glad": 0.04}
    assert label(chatter, MOOD, listed=2) == ("sad", pytest.approx(0.6, abs=1e-3))
    assert lemonade.chats[-1]["response_format"]["json_schema"]["schema"]["enum"] == ["glad", "sad", "calm"]


def test_booleans_enums_records_and_null(label, lemonade):
    assert label({"Yes": 0.5, "true": 0.1, "No": 0.4}, bool) == (True, 0.6)
    assert label({"None": 0.9, "sad": 0.1}, MOOD | None) == (None, 0.9)
    assert label({"*sales*": 0.8, "*billing*": 0.2}, Ticket, size=20)[0] == "sales"
    assert "Who should answer." in lemonade.chats[-1]["messages"][0]["content"]


def test_a_bias_changes_the_label_and_must_name_one(label, session):
    tilted = lw.Preset(label_bias={Team.SALES: math.log(9)})
    assert label({"billing": 0.75, "sales": 0.25}, Team, tilted) == ("sales", 0.75)
    with pytest.raises(lw.PresetError, match="'sales', which is none of the labels"):
        session.map(["a"], "{text}", schema=MOOD, preset=tilted)


def test_the_reasoning_is_waited_for_and_not_read(label, lemonade):
    assert label({"glad": 0.3, "sad": 0.7}, reasoning="glad or not so glad") == ("sad", 0.7)
    assert ["max_tokens" in body for body in lemonade.chats] == [True, False]


def test_drafted_tokens_give_no_confidence(label):
    assert label({"glad": 0.3, "sad": 0.7}, drafts=True) == ("sad", 0.7)
    assert label({"card lost": 0.3, "card late": 0.7}, drafts=True) == ("card late", None)


@pytest.mark.parametrize("refuses", [False, True])
def test_a_server_without_logprobs(session, lemonade, refuses):
    def answer(body):
        if refuses and "logprobs" in body:
            return Raw({"error": "logprobs are not supported"}, 400)
        return '"sad"' if "response_format" in body else "I would say"

    lemonade.responder = answer
    rows = session.map(list("abc"), "{text}", schema=MOOD, confidence=True, concurrency=1)
    assert [(row["reply"], row["reply_confidence"], row["error"]) for row in rows] == [
        ("sad", None, None)
    ] * 3
    assert (len(lemonade.chats), noticed(session, "no usable logprobs")) == (4, True)


def test_the_confidence_of_a_record_s_fields(open_session, lemonade, nowhere):
    def reply(mood, spam):
        return json.dumps({"why": 'says "mood": "glad"', "mood": mood, "spam": spam})

    replies = {reply("sad", False): 0.56, reply("sad", True): 0.14, reply("calm", False): 0.3}
    lemonade.responder = token_model(replies)
    [row] = open_session().map(["a"], "{text}", schema=Review, confidence=True)
    assert list(row)[1:] == ["why", "mood", "is_spam", "mood_confidence", "is_spam_confidence", "error"]
    assert (row["mood_confidence"], row["is_spam_confidence"]) == (0.7, 0.8)
    assert open_session(base_url=nowhere).map(["a"], "{text}", schema=Review, confidence=True) == [row]


def test_confidence_needs_labels(session, lemonade):
    with pytest.raises(lw.LemonError, match="needs a schema with labels"):
        session.map(["a"], "{text}", schema=int, confidence=True)
    assert lemonade.requests == []


def test_ask_shares_a_table_s_labels_unless_it_samples(session, lemonade):
    lemonade.responder = token_model({"glad": 0.3, "sad": 0.7})
    session.map(["a"], "{text}", schema=MOOD)
    assert (session.ask("a", schema=MOOD).parsed, len(lemonade.chats)) == ("sad", 1)
    assert [row.same for row in session.verify().rows] == [True]
    session.ask("a", schema=MOOD, temperature=1)
    assert "response_format" in lemonade.chats[-1]


def test_a_schema_cools_a_table_unless_a_temperature_is_set(session, lemonade):
    lemonade.responder = lambda body: "1"
    session.map(["a"], "{text}", schema=int)
    session.map(["a"], "{text}", schema=int, temperature=0.5)
    session.compare("b", "Default", schema=int)
    session.map(["a"], "{text}")
    assert [body.get("temperature") for body in lemonade.chats] == [0, 0.5, 0, None]


def test_logprobs_are_the_answer_s_and_the_whole_reply_shows(session, lemonade):
    lemonade.responder = token_model({"sad news": 0.7, "glad": 0.3}, reasoning="sad news or not")
    assert [token.token for token in session.ask("a", logprobs=True).logprobs] == ["sad", " ", "news", ""]
    lemonade.responder = token_model({"sad news": 0.7, "glad": 0.3}, drafts=True)
    reply = session.chat("b", logprobs=True)
    assert ([token.token for token in reply.logprobs], "</span> news" in reply._markdown) == (["sad"], True)


@pytest.mark.parametrize(
    ("replies", "schema", "wanted"),
    [
        ({"(C)": 0.97, "A": 0.02, "C": 0.01}, Literal["A", "B", "C"], "C"),
        ({"+1": 0.97, "0": 0.02, "1": 0.01}, Literal[-1, 0, 1], 1),
        (
            {"Non refundable": 0.97, "refundable": 0.03},
            Literal["refundable", "non-refundable"],
            "non-refundable",
        ),
    ],
)
def test_a_label_in_another_spelling_is_that_label(label, replies, schema, wanted):
    assert label(replies, schema, size=20) == (wanted, pytest.approx(0.97, abs=0.015))


def test_labels_with_little_of_the_probability_are_asked_for_under_the_schema(label):
    def replies(body):
        is_free = "response_format" not in body
        return {"Thinking": 0.9, "glad": 0.09, "sad": 0.01} if is_free else {"glad": 0.2, "sad": 0.8}

    assert label(replies, MOOD) == ("sad", pytest.approx(0.8, abs=1e-3))


def test_a_label_does_not_get_the_probability_of_a_longer_one(session, lemonade):
    model = token_model({"PG": 0.3, "PG-13": 0.28, "R": 0.42}, has_end=False)
    lemonade.responder = model
    [row] = session.map(["a"], "{text}", schema=Literal["PG", "PG-13", "R"], confidence=True)
    assert (row["reply"], row["reply_confidence"]) == ("R", pytest.approx(0.42, abs=1e-3))


def test_labels_with_their_meanings(session, lemonade):
    lemonade.responder = token_model({"title": 0.9, "type": 0.1})
    schema = {"type": "A question of kind", "title": "A question of name", "other": "All else"}
    assert session.map(["a"], "{text}", schema=schema)[0]["reply"] == "title"
    system = lemonade.chats[0]["messages"][0]["content"]
    assert (system.count("All else"), "All else\nassistant\nother" in system) == (1, True)
    session.map(["a"], lw.Preset(prompt="{text}", reply_schema=schema, examples=[("b", "type")]))
    assert "title: A question of name" in lemonade.chats[1]["messages"][0]["content"]
    assert lw.Preset(reply_schema=schema) == eval(lw.Preset(reply_schema=schema).to_python())
    assert lw.Preset(reply_schema=(plain := {"type": "string", "x-note": "A name"})).reply_schema == plain


def thinker(body):
    thinks = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
    return token_model({"sad": 1}, reasoning="let me see " * 9 * thinks)(body)


def test_labels_are_asked_without_thinking_unless_it_is_set(session, lemonade):
    lemonade.responder = thinker
    assert session.compare("a", "Default", schema=MOOD).rows[0].reasoning == ""
    assert (len(lemonade.chats), noticed(session, "asked without thinking")) == (1, True)
    assert "let me see" in session.compare("a", "Default", schema=MOOD, thinking=True).rows[0].reasoning


def test_labels_that_were_made_with_thinking_replay_whole_and_are_never_mixed(open_session, lemonade):
    lemonade.responder = token_model({"glad": 1}, reasoning="hm")
    (first := open_session()).map(["a"], "{text}", schema=MOOD)
    first.close()
    text = first.path.read_text()
    [batch] = set(re.findall(r'"batch": "(\w+)"', text))
    first.path.write_text(text.replace(', "thinking_off": true', "").replace(batch, "earlier"))
    lemonade.responder, session = thinker, open_session()
    assert [row["reply"] for row in session.map(["a"], "{text}", schema=MOOD)] == ["glad"]
    assert [row["reply"] for row in session.map(["a", "b"], "{text}", schema=MOOD)] == ["sad", "sad"]


def test_a_server_that_has_no_switch_for_thinking(open_session, openai):
    model = token_model({"sad": 1})
    refusal = Raw({"error": {"message": "Unknown parameter: reasoning_effort"}}, 400)
    openai.responder = lambda body: refusal if "reasoning_effort" in body else model(body)
    rows = open_session(base_url=openai.url).map(["a", "b"], "{text}", schema=MOOD, confidence=True)
    assert ([row["reply_confidence"] for row in rows], len(openai.chats)) == ([1, 1], 3)
