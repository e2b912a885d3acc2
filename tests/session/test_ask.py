"""`ask`, `stream`, and the options of a single call."""

import asyncio
import dataclasses
import json
import subprocess
import sys
import threading
from pathlib import Path

import pydantic
import pytest

import lemon_widgets as lw
from tests.conftest import noticed, texts
from tests.fakes import Raw, Say, call


class Fruit(pydantic.BaseModel):
    name: str


@dataclasses.dataclass
class Plain:
    name: str


QUINCE = '{"name": "quince"}'


def echo(body):
    return f"{body['messages'][-1]['content']} at {body.get('temperature')}"


def test_ask_is_outside_the_conversation_and_replays_in_any_order(open_session, lemonade, nowhere):
    session, lemonade.responder = open_session(), echo
    session.add_tool(lw.Tool(name="now", function=lambda: 1, parameters={"type": "object"}), enabled=True)
    session.chat("Before")
    first = {text: session.ask(text).text for text in "abc"}
    assert [(texts(body["messages"]), "tools" in body) for body in lemonade.chats[1:]] == [
        ([t], False) for t in "abc"
    ]
    assert len(session.get_history()) == 2
    again = open_session(base_url=nowhere)
    assert {text: again.ask(text).text for text in "cab"} == first
    with pytest.raises(lw.ServerError, match="No server"):
        again.ask("a", temperature=0)
    with pytest.raises(lw.ReplayMiss):
        open_session(replay="only").ask("d")
    assert not session.ask("a", fresh=True).replayed


def test_a_reordered_loop_leaves_the_file_alone_and_stands_under_its_own_preset(lemonade):
    lemonade.responder = echo
    Path("script.py").write_text(
        "import sys, lemon_widgets as lw\n"
        f"with lw.Session('loop', base_url='{lemonade.url}') as s:\n"
        "    print(sorted(s.ask(text).text for text in sys.argv[1]))\n"
        "    s.change_preset(lw.Preset(name='Warm', sampling={'temperature': 1}))\n"
        "    print(s.chat('Hi').text)\n"
        "    print(sorted(s.ask(text).text for text in sys.argv[1]))\n"
    )

    def run(order):
        return subprocess.check_output([sys.executable, "script.py", order]), Path(
            "loop.lemon.jsonl"
        ).read_text()

    printed, saved = run("abcdefgh")
    assert (run("hgfedcba"), len(lemonade.chats)) == ((printed, saved), 17)
    assert (b"a at None" in printed, b"a at 1.0" in printed, saved.count('"batch:')) == (True, True, 2)


@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_sampling_fields_hold_for_one_call(open_session, lemonade, verb):
    def run():
        session = open_session(preset=lw.Preset(name="Base", sampling={"temperature": 1, "top_k": 3}))
        replies = [
            getattr(session, verb)("a", **options) for options in ({"temperature": 0}, {"top_k": None}, {})
        ]
        assert session.preset.sampling.temperature == 1
        return [reply.replayed for reply in replies]

    assert (run(), run()) == ([False] * 3, [True] * 3)
    assert [(body["temperature"], body.get("top_k")) for body in lemonade.chats] == [
        (0, 3),
        (1, None),
        (1, 3),
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temprature": 0}, "Did you mean 'temperature'"),
        ({"ctx_size": 512}, "nor a sampling field"),
        ({"temperature": 9}, "less than or equal to 2"),
        ({"thinking": "lots"}, '"medium"'),
        ({"retries": -1}, "retries"),
        ({"schema": {"name": "string"}}, "JSON Schema dict"),
        ({"schema": {"type": "text"}}, "not a valid JSON Schema"),
        ({"schema": threading.Thread}, "pydantic model"),
    ],
)
def test_bad_options_cost_no_request(session, lemonade, options, words):
    with pytest.raises(lw.LemonError, match=words):
        session.ask("a", **options)
    assert lemonade.requests == []


def test_thinking_is_translated_for_each_server(open_session, lemonade, ollama, openai):
    def sent(fake, value, **options):
        open_session(base_url=fake.url, replay=False, **options).ask("a", thinking=value)
        body = fake.chats[-1] | fake.chats[-1].get("options", {})
        return {
            key: body[key]
            for key in body
            if "think" in key or key in ("chat_template_kwargs", "reasoning_effort")
        }

    ollama.models["deep:latest"] = ["completion", "thinking"]
    assert sent(lemonade, "off") == {"chat_template_kwargs": {"enable_thinking": False}}
    assert sent(lemonade, "low")["chat_template_kwargs"] == {
        "enable_thinking": True,
        "reasoning_effort": "low",
    }
    assert [sent(ollama, value, model="deep") for value in (True, "high")] == [
        {"think": True},
        {"think": "high"},
    ]
    assert sent(ollama, True, model="smol") == {}  # it would be HTTP 400
    assert sent(openai, False, model="plain") == {"reasoning_effort": "none"}


@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_logprobs_are_kept_shown_and_replayed(open_session, lemonade, nowhere, verb):
    entry = {"token": "<b>\n\n$", "logprob": -0.6931, "top_logprobs": [{"token": '"x', "logprob": None}]}
    choice = {"delta": {"content": entry["token"]}, "logprobs": {"content": [entry]}, "finish_reason": "stop"}
    lemonade.say(Raw.events({"choices": [choice]}))
    reply = getattr(open_session(), verb)("a", logprobs=True)
    again = getattr(open_session(base_url=nowhere), verb)("a", logprobs=True)
    assert (lemonade.chats[0]["top_logprobs"], again.logprobs) == (5, reply.logprobs)
    assert again.logprobs[0].probability == pytest.approx(0.5, abs=1e-4)
    shown = again._markdown.partition("\n\n<sub>")[0]
    assert ("50.0%" in shown, "&quot;x" in shown, [t for t in ("<b>", "\n", "$") if t in shown]) == (
        True,
        True,
        [],
    )
    session = open_session()
    assert (getattr(session, verb)("b", logprobs=True).logprobs, noticed(session, "no logprobs")) == (
        None,
        True,
    )


@pytest.mark.parametrize(
    ("schema", "parsed"),
    [
        (Fruit, Fruit(name="quince")),
        (Plain, Plain("quince")),
        (dict[str, str], {"name": "quince"}),
        (Fruit.model_json_schema(), {"name": "quince"}),
    ],
)
@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_an_invalid_reply_is_asked_again_with_its_error(session, lemonade, verb, schema, parsed):
    lemonade.say('{"name": 5}', QUINCE)
    assert getattr(session, verb)("A fruit", schema=schema).parsed == parsed
    system, _, wrong, correction = texts(lemonade.chats[1]["messages"])
    assert json.dumps(lemonade.chats[1]["response_format"]["json_schema"]["schema"]) in system
    assert (wrong, "name" in correction and "string" in correction) == ('{"name": 5}', True)
    assert texts(session.get_history()) == (["A fruit", QUINCE] if verb == "chat" else [])


@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_the_last_error_has_the_text_and_names_max_tokens(session, lemonade, verb):
    lemonade.responder = lambda body: Say('{"name": "qui', finish="length")
    with pytest.raises(lw.InvalidReply, match="max_tokens") as caught:
        getattr(session, verb)("A fruit", schema=Fruit, retries=2)
    assert (caught.value.text, len(lemonade.chats)) == ('{"name": "qui', 3)


def test_json_is_found_in_any_fence(session, lemonade):
    forms = [
        "```json\n%s",
        "```json\r\n%s\r\n```",
        "```json %s```",
        "One:\n```\n%s\n```\nDone.",
        "~~~JSON\n%s\n~~~",
    ]
    lemonade.say(*(form % QUINCE for form in forms), '```json\n{"name": "a ``` b"}\n```')
    names = [session.ask("A fruit", schema=Fruit, retries=0, fresh=True).parsed.name for _ in range(6)]
    assert names == ["quince"] * 5 + ["a ``` b"]


def test_a_reference_in_a_schema_is_never_fetched(session, lemonade, openai):
    lemonade.say("1")
    with pytest.raises(lw.LemonError, match="does not hold"):
        session.ask("a", schema={"$ref": f"{openai.url}/schema.json"})
    assert openai.requests == []


def test_tools_run_before_the_schema_is_imposed(open_session, ollama):
    session = open_session(base_url=ollama.url, model="smolt")
    session.add_tool(
        lw.Tool(name="stock", function=lambda: "quince", parameters={"type": "object"}), enabled=True
    )
    ollama.say(Say(calls=[call("stock")]), "We have quince.", QUINCE)
    assert session.chat("Which fruit?", schema=Fruit, retries=0).parsed.name == "quince"
    assert [("tools" in body, "format" in body) for body in ollama.chats] == [
        (True, False),
        (True, False),
        (False, True),
    ]


def test_a_stream_gives_the_answer_in_pieces_and_is_recorded_as_chat_is(open_session, lemonade, nowhere):
    lemonade.say("<think>Hmm, well.</think> One two three")
    stream = open_session().stream("Count")
    assert (list(stream), stream.reply.reasoning, list(stream)) == (
        ["One", " two", " three"],
        "Hmm, well.",
        [],
    )
    assert open_session(base_url=nowhere).chat("Count").text == "One two three"
    again = open_session(base_url=nowhere).stream("Count")
    assert (next(again), again.reply.replayed) == ("One two three", True)


@pytest.mark.parametrize("is_async", [False, True])
def test_leaving_the_loop_stops_the_request(session, lemonade, is_async):
    lemonade.say(Say("One", hold=threading.Event()))
    stream = session.stream("Count")

    async def first():
        async for piece in stream:
            return piece
        return None

    assert (asyncio.run(first()) if is_async else next(piece for piece in stream)) == "One"
    assert (texts(session.get_history()), lemonade.hung_up.wait(20)) == (["Count", "One"], True)
    assert stream.reply.finish_reason == "stopped"


def test_a_stream_raises_what_went_wrong(open_session, nowhere):
    with pytest.raises(lw.ServerError, match="No server"):
        list(open_session(base_url=nowhere).stream("Count"))
