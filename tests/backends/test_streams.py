"""Replies as they arrive: recorded, odd and broken."""

import asyncio
import contextlib
import itertools
import json
import types

import httpx
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lemon_widgets as lw
from lemon_widgets.backends import streams
from lemon_widgets.backends.http import Http
from lemon_widgets.backends.openai import stream_chat
from lemon_widgets.backends.protocol import Payload
from lemon_widgets.generation.completion import Completion
from lemon_widgets.messages import Message
from tests.conftest import texts
from tests.fakes import Raw, Say, recording

SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck)
)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def test_a_recorded_stream(session, lemonade):
    lemonade.say(Raw.recorded("lemonade/chat-stream-with-usage"))
    reply = session.chat("Say hi")
    assert (reply.text, reply.finish_reason, reply.usage.completion_tokens, reply.replayed) == (
        "I'm so",
        "length",
        3,
        False,
    )
    assert reply.tokens_per_second > 0


def counted(cached, prompt=10):
    return {"usage": {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}}}


@pytest.mark.parametrize(
    ("answer", "cached"),
    [
        (Raw.recorded("lemonade/chat-stream-with-usage"), 10),
        (Raw.recorded("lemonade/chat-stream-tool-call"), 257),
        (Raw.recorded("llama-server/chat-stream-with-usage"), 0),
        (Raw.events(counted(7)), 7),
        (Raw.events(counted(7) | {"timings": {"cache_n": -1}}), 7),
        (Raw.events({"timings": {"cache_n": 7}}, {"usage": {"prompt_tokens": 10}}), 7),
        (Raw.events({"usage": {"prompt_tokens": 10, "prompt_tokens_details": "none"}}), None),
        *((Raw.events(counted(absurd)), None) for absurd in (11, -1, 2.5, True, "many", None, float("nan"))),
        (Raw.events(counted(10**400, prompt=0)), None),
    ],
)
def test_the_cached_tokens_of_a_reply(openai, answer, cached):
    async def ask():
        http = Http(openai.url)
        payload = Payload("any", [Message.of("user", "Go")], {}, {}, (), None, may_think=True)
        try:
            return await Completion().read(stream_chat(http, "/v1", payload))
        finally:
            await http.close()

    openai.overrides["/v1/chat/completions"] = answer
    assert asyncio.run(ask()).cached_tokens == cached


def read_by_a_made_up_clock(monkeypatch, times, parsing=0):
    """For chunks that a server sends at these times: how late each is handed on, and how often the socket is read."""
    clock, unread = types.SimpleNamespace(now=0, reads=0), list(times)

    async def sleep(seconds):
        await asyncio.sleep(0)
        clock.now += seconds

    async def chunks():
        while unread:
            await sleep(max(unread[0] - clock.now, 0.0003))
            clock.reads += 1
            for sent in [sent for sent in unread if sent <= clock.now + 1e-9]:
                unread.remove(sent)
                clock.now += parsing
                yield b'data: {"sent": %f}\n\n' % sent

    async def read():
        events = streams.sent_events(httpx.Response(200, content=chunks()))
        return [round(clock.now - json.loads(data)["sent"], 5) async for _, data in events]

    monkeypatch.setattr(streams, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(
        streams, "asyncio", types.SimpleNamespace(sleep=sleep, get_running_loop=asyncio.get_running_loop)
    )
    return asyncio.run(read()), clock.reads


@pytest.mark.parametrize(("parsing", "longest"), [(0, 0.021), (0.0005, 0.03)], ids=["fast", "slow machine"])
def test_fast_chunks_are_read_together_but_never_the_first_ones(monkeypatch, parsing, longest):
    delays, reads = read_by_a_made_up_clock(monkeypatch, [30 + n / 500 for n in range(1000)], parsing)
    assert (len(delays), max(delays[:20])) == (1000, parsing)
    assert max(delays) <= longest
    assert reads < 300


def test_chunks_that_can_be_seen_one_by_one_are_not_held(monkeypatch):
    assert read_by_a_made_up_clock(monkeypatch, [n / 60 for n in range(1, 301)]) == ([0] * 300, 300)


def test_a_recorded_ollama_stream(open_session, ollama):
    ollama.say(Raw.recorded("ollama/chat-stream"))
    reply = open_session(base_url=ollama.url).chat("Say hello.")
    assert (reply.text, reply.finish_reason, reply.usage) == ("Hello! How can", "length", lw.Usage(12, 4))


def test_only_reasoning_says_why_there_is_no_answer(session, lemonade):
    lemonade.say(Raw.recorded("lemonade/chat-stream-reasoning"))
    reply = session.chat("Think")
    assert (reply.text, bool(reply.reasoning)) == ("", True)
    assert "no answer" in reply._markdown
    session.chat("Go on")
    assert texts(lemonade.chats[-1]["messages"]) == ["Think", "(no answer)", "Go on"]


def test_think_tags_split_across_chunks(session, lemonade):
    lemonade.say(
        Raw.events(
            *(delta(content=p) for p in ["<th", "ink>Hm", "m.</thi", "nk>\n\nA <think> tag"]), delta("stop")
        )
    )
    reply = session.chat("Think")
    assert (reply.reasoning, reply.text) == ("Hmm.", "A <think> tag")


def test_a_stream_with_no_finish_reason_is_kept_and_marked(session, lemonade):
    lemonade.say(Say("Half a", finish=None))
    assert (session.chat("Go").finish_reason, texts(session.get_history())) == (
        "incomplete",
        ["Go", "Half a"],
    )


@pytest.mark.parametrize(
    ("answer", "cause", "kept"),
    [
        (Raw.recorded("lemonade/chat-stream-backend-dies"), "watchdog", ["Go", "Once time"]),
        (Raw.recorded("lemonade/chat-stream-error-in-200"), "to be an array", []),
        (Raw.recorded("lemonade/chat-unknown-model-stream"), "not found", []),
        (Raw.events(delta(content="So"), "{broken"), "not what its API describes", ["Go", "So"]),
        (Raw("<h1>Bad Gateway</h1>", 502, "text/html"), "Bad Gateway", []),
        (
            Raw(Raw.events(delta(content="So")).body, 200, "text/event-stream", {"Content-Length": "9999"}),
            "broke off",
            ["Go", "So"],
        ),
    ],
)
def test_a_failure_keeps_the_partial_text_and_the_next_request_is_valid(
    session, lemonade, answer, cause, kept
):
    lemonade.say(answer)
    with pytest.raises(lw.LemonError, match=cause):
        session.chat("Go")
    assert texts(session.get_history()) == kept
    session.chat("Next")
    assert texts(lemonade.chats[-1]["messages"]) == [*kept, "Next"]


def test_unusual_characters_survive_the_wire_and_the_file(open_session, ollama):
    odd = "a\u2028b\x85c\r\n😀\0"
    ollama.say(odd)
    assert open_session(base_url=ollama.url).chat("half \ud83d").text == odd
    assert texts(open_session().get_history()) == ["half \ufffd", odd]


def pieces(data, cuts):
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return iter([data[start:end] for start, end in itertools.pairwise(edges)])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                [
                    "choices",
                    "delta",
                    "content",
                    "tool_calls",
                    "function",
                    "name",
                    "arguments",
                    "index",
                    "id",
                    "usage",
                    "prompt_tokens",
                    "timings",
                    "predicted_per_second",
                    "finish_reason",
                    "error",
                    "message",
                    "done",
                    "eval_count",
                    "eval_duration",
                ]
            ),
            inner,
            max_size=4,
        )
    ),
)


@pytest.mark.parametrize("kind", ["lemonade", "ollama"])
@SEEDED
@given(data=st.data())
def test_any_bytes_split_anywhere_give_a_reply_or_a_lemon_error(request, open_session, kind, data):
    fake = request.getfixturevalue(kind)
    real = recording(f"{kind}/chat-stream-tool-call")["body"].encode()
    frame = "data: {}\n\n" if kind == "lemonade" else "{}\n"
    chunks = st.lists(JSON | JSON.map(lambda v: {"choices": [{"delta": v}], "message": v}), max_size=3)
    at = data.draw(st.integers(0, len(real)))
    body = data.draw(
        st.binary().map(lambda noise: real[:at] + noise + real[at + 3 :])
        | chunks.map(
            lambda values: "".join(frame.format(json.dumps(value)) for value in values).encode() + real
        )
        | st.binary()
    )
    fake.script.clear()
    fake.say(
        Raw(pieces(body, data.draw(st.lists(st.integers(0), max_size=6))), content_type="text/event-stream")
    )
    name = f"fuzz{len(fake.requests)}"
    with open_session(name, base_url=fake.url) as session, contextlib.suppress(lw.LemonError):
        session.chat("Go")
    assert open_session(name).get_history() == session.get_history()


@SEEDED
@given(text=st.text(min_size=1).filter(lambda t: "<" not in t), cuts=st.lists(st.integers(0), max_size=8))
def test_where_a_stream_is_split_does_not_matter(session, lemonade, text, cuts):
    chunks = [
        json.dumps(chunk, ensure_ascii=False) for chunk in (*(delta(content=c) for c in text), delta("stop"))
    ]
    lemonade.say(Raw(pieces(Raw.events(*chunks).body.encode(), cuts), content_type="text/event-stream"))
    session.set_history([])
    assert session.chat("Go").text == text


class City(pydantic.BaseModel):
    name: str
    people: int


def test_structured_output_is_validated_and_replayed(open_session, lemonade):
    lemonade.say('```json\n{"name": "Oslo", "people": 7}\n```')
    assert open_session().chat("A city", schema=City).parsed == City(name="Oslo", people=7)
    assert lemonade.chats[0]["response_format"]["json_schema"]["schema"] == City.model_json_schema()
    again = open_session().chat("A city", schema=City)
    assert (again.replayed, again.parsed.people) == (True, 7)
    assert not open_session().chat("A city").replayed


def test_output_that_misses_the_schema_is_an_error_and_is_asked_again(session, lemonade):
    lemonade.say('{"name": "Oslo"}', '{"name": "Oslo", "people": 7}')
    with pytest.raises(lw.LemonError, match=r"people Field required.*Oslo"):
        session.chat("A city", schema=City, retries=0)
    assert session.chat("A city", schema=City).parsed.people == 7
    assert len(session.get_history()) == 2
