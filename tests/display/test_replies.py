"""Errors, reasoning and broken values, in the forms that servers send them."""

import json
import threading

import pytest

import lemon_widgets as lw
from lemon_widgets.backends import http
from lemon_widgets.backends.failures import server_error
from lemon_widgets.errors import Overflow
from lemon_widgets.generation.completion import split_reasoning
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import TurnRecord
from tests.backends.test_streams import delta
from tests.conftest import texts
from tests.fakes import Raw, Say, call

WORDS = "the backend fell over"


def stream(body):
    return Raw(body, content_type="text/event-stream")


@pytest.mark.parametrize(
    "answer",
    [
        stream(json.dumps({"error": {"message": WORDS}})),
        stream(json.dumps({"error": {"code": 500, "message": WORDS}}, indent=2) + "\n\ndata: [DONE]\n\n"),
        stream(f'error: {{"message": "{WORDS}"}}\r\n\r\ndata: [DONE]\r\n\r\n'),
        stream(f"error: {WORDS}\ndata: [DONE]\n"),
        stream(f"event: error\ndata: {WORDS}\n\n"),
        stream(f"data: {WORDS}\n\n"),
        stream(WORDS),
        Raw.events({"object": "error", "message": WORDS}),
        Raw.events({"detail": [{"msg": WORDS}]}),
        Raw.events({"choices": [{"finish_reason": "error", "error": {"message": WORDS}}]}),
        Raw({"detail": WORDS}),
        Raw({"error": "Bad Request", "message": WORDS}, 400),
    ],
)
def test_an_error_in_any_shape_has_the_servers_words(session, lemonade, answer):
    lemonade.say(answer)
    with pytest.raises(lw.ServerError, match=f"said: (Bad Request: )?{WORDS}$"):
        session.chat("Go")
    assert session.get_history() == []


@pytest.mark.parametrize("body", [WORDS, json.dumps({"message": WORDS}), json.dumps({"error": WORDS})])
def test_an_error_among_ollamas_lines(open_session, ollama, body):
    ollama.say(Raw('{"message": {"content": "So"}}\n' + body))
    with pytest.raises(lw.ServerError, match=f"said: {WORDS}$"):
        open_session(base_url=ollama.url).chat("Go")


def test_every_legal_framing_of_events(session, lemonade):
    first, last = json.dumps(delta(content="A")), json.dumps(delta("stop", content="B"), indent=1)
    lines = "".join(f"data: {line}\r" for line in last.splitlines())
    lemonade.say(
        stream(f"\ufeffdata:{first}\r\n\r\n: ping\nid: 1\nretry: 5\nping\n\ndata:\n\nevent: x\r{lines}")
    )
    reply = session.chat("Go")
    assert (reply.text, reply.finish_reason) == ("AB", "stop")


@pytest.mark.parametrize(
    ("said", "window"),
    [
        ("Prompt refused: n_keep (3000) >= n_ctx (2048)", 2048),
        ("Too many tokens to keep (n_keep: 3000 >= n_ctx: 2048)", 2048),
        ("The context overflows: the model is loaded with context length of only 2048 tokens", 2048),
        ("Reached context length of 2048 tokens", 2048),
        ("This model's maximum context length is 2048 tokens.", 2048),
        ("The input (3000 tokens) is longer than the model's context length (2048 tokens).", 2048),
        ("prompt is too long: 3000 tokens > 2048 maximum", 2048),
        ("Prompt length 3000 is greater than max_seq_len 2048", 2048),
        ("`inputs` must have less than 2048 tokens. Given: 3000", None),
        ("the input length exceeds the context length", None),
        ("Max length reached!", None),
        ({"code": "context_length_exceeded", "message": "No."}, None),
        (
            {"message": "Failed", "details": {"error": {"type": "exceed_context_size_error", "n_ctx": 2048}}},
            2048,
        ),
        ("litellm.ContextWindowExceededError", None),
    ],
)
def test_an_overflow_in_any_wording(said, window):
    error = server_error({"error": said}, 400)
    assert (type(error), error.window) == (Overflow, window)


@pytest.mark.parametrize(
    "said",
    [
        "context deadline exceeded",
        "Rate limit exceeded: too many input tokens",
        "max_tokens must be greater than 0",
        "failed to allocate the context: the size is too large",
        [{"msg": "Field required", "input": "Is my prompt too long?"}],
    ],
)
def test_what_only_sounds_like_an_overflow(said):
    assert type(server_error({"detail": said}, 400)) is lw.ServerError


@pytest.mark.parametrize(
    "deltas",
    [
        [{"reasoning": "Hm."}, {"content": "42"}],
        [{"thinking": "Hm."}, {"content": "42"}],
        [{"reasoning_content": "Hm.", "reasoning": "Hm."}, {"content": "</think>\n\n42"}],
        [{"content": [{"thinking": [{"text": "Hm."}]}, {"type": "text", "text": "42"}]}],
        [{"content": piece} for piece in ("Hm.\n</th", "ink>", "\n\n42")],
        [{"content": "Hm.</think>42"}],
        [{"content": "[THINK]Hm.[/THINK]42"}],
        [{"content": "<|channel>thought\nHm.<channel|>42"}],
    ],
)
def test_reasoning_in_any_form(session, lemonade, deltas):
    lemonade.say(Raw.events(*(delta(**fields) for fields in deltas), delta("stop")))
    reply = session.chat("Think")
    assert (reply.reasoning, reply.text) == ("Hm.", "42")


@pytest.mark.parametrize(
    "text",
    [
        "The tag </think> ends it.",
        "Write `</think>`.",
        "```\n</think>\n```",
        "Use <think>a</think>\nso.",
        "<th",
    ],
)
def test_an_answer_about_the_marks_stays_whole(text):
    assert split_reasoning(text, is_whole=True, is_parsed=False) == ("", text)


def test_broken_unicode_is_mended_and_replays(open_session, lemonade):
    halves = Raw.events(
        *(delta(content=piece) for piece in ["\ud83c", "\udf50 \udc00 ", "BAD"]), delta("stop")
    )
    lemonade.say(Say(calls=[call("name")]), stream(halves.body.encode().replace(b"BAD", b"\xff")))
    for replay in (True, "only"):
        session = open_session(replay=replay, preset=lw.Preset(system_prompt="\ud83d\ude00\ud83d"))
        session.add_tool(lw.Tool(name="name", function=lambda: "caf\udce9"), enabled=True)
        assert session.chat("\ud83d\ude00").text == "🍐 \ufffd \ufffd"
    assert texts(session.get_history())[::2] == ["😀", "caf\ufffd"]
    assert texts(lemonade.chats[0]["messages"]) == ["😀\ufffd", "😀"]
    with pytest.raises(lw.LemonError, match="cannot name a session"):
        open_session("\ud800")


@pytest.mark.parametrize("value", [float("inf"), float("nan"), 10**400, -1, "many", [1]])
def test_absurd_figures_count_as_unknown(open_session, lemonade, ollama, value):
    figures = {"usage": {"completion_tokens": value}, "timings": {"predicted_per_second": value}}
    lemonade.say(Raw.events(delta("stop", content="Yes") | figures))
    ollama.say(
        Raw({"message": {"content": "Yes"}, "done": True, "eval_count": value, "eval_duration": value})
    )
    for name, fake in {"a": lemonade, "b": ollama}.items():
        reply = open_session(name, base_url=fake.url).chat("Go")
        assert (reply.usage.completion_tokens, reply.tokens_per_second) == (0, None)
        assert texts(open_session(name).get_history()) == ["Go", "Yes"]


@pytest.mark.parametrize("messages", [[], [{"role": "robot"}], [{"role": "user", "content": {1, 2}}]])
def test_a_record_that_could_not_be_read_is_not_written(session, messages):
    session.chat("Hi")
    saved, journal = session.path.read_bytes(), Journal(session.path, None)
    with pytest.raises(lw.LemonError, match="cannot be saved"):
        journal.write(TurnRecord(id="bad", parent=None, messages=messages))
    assert (session.path.read_bytes(), "bad" in journal.tree.nodes) == (saved, False)


def test_a_lock_that_cannot_be_taken_in_the_cache_is_taken_beside_the_file(session, tmp_path, monkeypatch):
    import filelock

    real, taken = filelock.FileLock, []

    def refusing(path, **options):  # root may write anywhere, so permissions cannot show this
        if path.parent.name == "locks":
            raise PermissionError(13, "Permission denied")
        taken.append(path)
        return real(path, **options)

    monkeypatch.setattr(filelock, "FileLock", refusing)
    session.chat("Hi")
    assert (tmp_path / ".test.lemon.jsonl.lock" in taken, "reply 1" in session.path.read_text()) == (
        True,
        True,
    )


@pytest.fixture
def held():
    """Makes a stream that stays open, and silent, until the test is over."""
    over = threading.Event()

    def make(body):
        yield body
        over.wait()

    yield lambda body: stream(make(body))
    over.set()


def test_a_reply_ends_at_its_end_mark(open_session, lemonade, ollama, held):
    lemonade.say(held(Raw.events(delta("stop", content="All")).body[:-1] + "data: [DONE]\n"))
    ollama.say(held('{"message": {"content": "All"}, "done": true}\n'))
    assert (
        open_session("a").chat("Go").text == open_session("b", base_url=ollama.url).chat("Go").text == "All"
    )


def test_a_silent_server_is_given_up(session, lemonade, held, monkeypatch):
    session.chat("Load")
    monkeypatch.setattr(http.PATIENT, "read", 0.2)
    lemonade.say(held(": ping\n\n"))
    with pytest.raises(lw.LemonError, match=r"silent for 0\.2 seconds"):
        session.chat("Go")


@pytest.mark.parametrize("answer", [stream(""), Raw.events("[DONE]"), Say(""), Say(" \n")])
def test_an_empty_reply_is_no_turn(session, lemonade, answer):
    lemonade.say(answer)
    with pytest.raises(lw.ServerError, match="reply was empty"):
        session.chat("Go")
    assert session.get_history() == []
