"""Eviction, compaction and recall, as seen on the wire."""

import itertools
import json
import random
import re
import threading

import pytest

import lemon_widgets as lw
from lemon_widgets.context.compaction.summariser import MAX_CHUNKS
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.storage import nodes
from tests.conftest import eventually, noticed, texts, turns
from tests.fakes import Raw, Say, call
from tests.samples import SAMPLES
from tests.tools.test_tools import META, sent


def window(size, **fields):
    return lw.Preset(name=f"W{size}", recipe_options={"ctx_size": size}, **fields)


def is_summary(request):
    return request["messages"][0]["content"].startswith("Summarise")


def summaries(fake):
    return list(filter(is_summary, fake.chats))


def whole(request):
    return "\n".join(texts(request["messages"]))


def tool_turn(number, arguments, result):
    return [
        {"role": "user", "content": f"look {number}"},
        {"role": "assistant", "content": None, "tool_calls": [call("look", arguments)]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
        {"role": "assistant", "content": f"seen {number}"},
    ]


@pytest.fixture
def small(open_session, lemonade):
    lemonade.responder = lambda body: f"Note {len(lemonade.chats)}." if is_summary(body) else "Fine."
    return open_session(preset=window(1024, system_prompt="Be kind."))


def test_a_thousand_turns_on_2048_tokens_still_find_the_first(open_session, ollama):
    ollama.responder = lambda body: "They chatted." if is_summary(body) else "I see, do go on."
    session = open_session(base_url=ollama.url, preset=window(2048))
    session.chat("My grandmother's ferret is named Quillon.")
    for number in range(1000):
        session.chat(f"On day {number} the weather was mild and the bus was late.")
    session.chat("What did my grandmother name her ferret?")
    assert "ferret is named Quillon" in ollama.chats[-1]["messages"][-1]["content"]
    assert (len(session.get_history()), ollama.overflows) == (2004, [])
    # Between compactions, all before the last exchange is what the previous request had.
    pairs = [pair for pair in itertools.pairwise(ollama.chats) if not any(map(is_summary, pair))]
    assert len(pairs) > 900
    assert all(new["messages"][:-3] == old["messages"][:-1] for old, new in pairs)


def test_each_turn_is_summarised_once_and_counted_once(small, lemonade, open_session):
    small.set_history(turns(40, 60))
    for number in range(12):
        small.chat(f"new {number}" + " and so on" * 20)
    mapped = "\n".join(whole(request) for request in summaries(lemonade))
    assert [mapped.count(f"question {number} ") for number in range(40)] == [1] * 40
    assert all(lemonade.size(request) + request["max_tokens"] <= 512 for request in summaries(lemonade))
    counted = [request["content"] for request in lemonade.posted("/tokenize")]
    assert len(counted) == len(set(counted)) > 0
    system = lemonade.chats[-1]["messages"][0]["content"]
    assert system.startswith("Be kind.\n\nSummary")
    assert small.get_history()[:80] == turns(40, 60)
    small.compact()
    calls = len(lemonade.chats)
    open_session().chat("After a restart")
    assert len(lemonade.chats) == calls + 1


def test_a_larger_window_brings_the_turns_back(small, lemonade):
    small.set_history(turns(20, 60))
    small.chat("One")
    assert len(lemonade.chats[-1]["messages"]) < 12
    small.change_preset(window(8192))
    small.chat("Two")
    assert lemonade.chats[-1]["messages"][:40] == turns(20, 60)


def test_tools_are_evicted_first_and_return_when_asked_for(open_session, lemonade):
    session = open_session(preset=window(2048))
    for name in "abcd":
        session.add_tool(
            lw.Tool(name=name, description="Short. " + "word " * 170, function=str), enabled=True
        )
    lemonade.say(Say(calls=[call("a")]))
    session.chat("Use a")
    assert sent(lemonade.chats[-1]) == [*META, *"abcd"]
    session.chat("word " * 200)
    assert (sent(lemonade.chats[-1]), session.get_enabled_tools()) == ([*META, "a"], list("abcd"))
    lemonade.say(Say(calls=[call("enable_tool", {"tools": ["b"]})]))
    session.chat("Bring b back")
    assert (sent(lemonade.chats[-1]), summaries(lemonade)) == ([*META, *"ab"], [])
    lemonade.say(Say(calls=[call("enable_tool", {"tools": ["b", "c", "d"]})]))
    session.chat("All that this turn asks for is sent")
    assert (sent(lemonade.chats[-1]), summaries(lemonade)) == ([*META, *"bcd"], [])
    session.set_history([])
    session.chat("A new conversation has room")
    assert sent(lemonade.chats[-1]) == [*META, *"abcd"]


def test_superseded_calls_go_and_old_results_become_stubs(small, lemonade):
    given = [
        *tool_turn(1, {"x": 1, "y": 2}, "stale " * 300),
        *tool_turn(2, {"x": 9}, "unique " * 400),
        *turns(3),
        *tool_turn(3, {"y": 2, "x": 1}, "current"),
    ]
    small.set_history(given)
    small.chat("Go on")
    (request,) = lemonade.chats
    old, new = (m["content"].rpartition("\n")[0] for m in request["messages"] if m["role"] == "tool")
    assert (old.startswith("unique"), "left out" in old, new) == (True, True, "current")
    assert small.get_history()[: len(given)] == given


def test_summaries_read_tool_arguments_and_whole_results(small, lemonade):
    small.set_history([*tool_turn(1, {"part": "R7"}, "x " * 250 + "TAIL"), *turns(12, 60)])
    small.chat("Go on")
    read = "\n".join(map(whole, summaries(lemonade)))
    assert ('"part": "R7"' in read, "TAIL" in read) == (True, True)


def test_a_summary_is_asked_to_cover_the_users_names_and_numbers(open_session, lemonade):
    session = open_session()
    told = [
        {"role": "user", "content": "We met Ada Byron in 1833."},
        {"role": "assistant", "content": "Ask Bob."},
    ]
    session.set_history([*told, *turns(4)])
    session.compact()
    assert whole(lemonade.chats[-1]).endswith("each of these: Ada Byron, 1833.\n\nSummary:")


def test_a_document_gives_way_where_tools_fill_the_window(small, lemonade, tmp_path):
    for number in range(6):
        small.add_tool(lw.Tool(name=f"t{number}", description="word " * 60, function=str), enabled=True)
    (document := tmp_path / "river.txt").write_text("The river is wide. " * 400)
    assert (small.chat("What about the river?", document).text, lemonade.overflows) == ("Fine.", [])


def test_one_huge_turn_is_split_and_absorbed(small, lemonade):
    small.set_history(turns(1, 1500))
    small.chat("Go on")
    assert len(summaries(lemonade)) > 4
    assert (len(lemonade.chats[-1]["messages"]), lemonade.overflows) == (2, [])


@pytest.mark.parametrize(
    "answer",
    [
        Say(""),
        Say("Error: out of memory"),
        Say("and then " * 900),
        Say("Cut of", finish="length"),
        Raw({"error": "down"}, 500),
    ],
)
def test_a_bad_summariser_gives_way_to_extracts(small, lemonade, answer):
    lemonade.responder = lambda body: answer if is_summary(body) else "Fine."
    small.set_history(turns(30, 60))
    assert small.chat("Go on").text == "Fine."
    assert "question" in lemonade.chats[-1]["messages"][0]["content"]
    assert (noticed(small, "extracts"), len(summaries(lemonade))) == (True, 3)


def test_extracts_are_whole_sentences_that_state_something(small, lemonade):
    facts = ["Our solicitor is Anneliese Thorogood.", "The locker code is 4817."]
    chatter = "Well, that is how it goes on a day like number {}. Is there any more to say about it?"
    said = [f"{chatter.format(chr(97 + n))} {facts[n // 3] if n in (1, 4) else ''}" for n in range(24)]
    small.set_history(
        [
            {"role": role, "content": content}
            for text in said
            for role, content in (("user", text), ("assistant", "So it is."))
        ]
    )
    lemonade.responder = lambda body: "" if is_summary(body) else "Fine."
    small.chat("Go on")
    summary = lemonade.chats[-1]["messages"][0]["content"]
    assert [fact for fact in facts if f"user: {fact}" in summary.split("\n")] == facts
    assert "…" not in summary


def test_a_huge_result_is_clipped_in_the_prompt_and_whole_in_the_log(small, lemonade, open_session):
    small.add_tool(lw.Tool(name="dump", function=lambda: "row 1, " * 20_000), enabled=True)
    lemonade.say(Say(calls=[call("dump")]))
    small.chat("Dump it")
    assert "clipped to fit" in lemonade.chats[-1]["messages"][-1]["content"]
    small.chat("And now?")
    assert (open_session().get_history()[2]["content"], lemonade.overflows) == ("row 1, " * 20_000, [])


def test_only_a_message_that_cannot_fit_alone_is_refused(small, lemonade):
    small.set_history(turns(10, 60))
    assert small.chat("word " * 850).text == "Fine."
    with pytest.raises(
        lw.PromptTooLarge, match=r"window of 1,024.*about 2,0\d\d tokens.*'Quick Chat'"
    ) as error:
        small.chat("word " * 2000)
    assert (error.value.text, len(small.get_history())) == ("word " * 2000, 22)


def test_a_system_prompt_over_the_target_is_named_and_starts_no_loop(open_session, lemonade):
    session = open_session(preset=window(1024, system_prompt="rule " * 600))
    for number in range(30):
        session.chat(f"Short question {number}")
    assert (noticed(session, "fixed overhead"), len(summaries(lemonade)) <= 6) == (True, True)


@pytest.mark.parametrize(
    "error",
    [
        Raw.recorded("lemonade/overflow"),
        Raw.recorded("lemonade/overflow-stream"),
        Raw.recorded("llama-server/overflow"),
        Raw.recorded("ollama/overflow-truncate-false"),
        Raw({"error": {"message": "The prompt is too long."}}, 500),
    ],
)
def test_an_overflow_is_known_by_its_body_and_retried_smaller(small, lemonade, error):
    small.set_history(turns(5, 45))
    lemonade.say(error)
    assert small.chat("Go on").text == "Fine."
    assert lemonade.size(lemonade.chats[-1]) < lemonade.size(lemonade.chats[0]) * 0.8


def test_retries_are_bounded(small, lemonade):
    lemonade.responder = lambda body: Raw({"error": "The prompt is too long."}, 500)
    with pytest.raises(lw.LemonError, match="too long"):
        small.chat("Hi")
    assert len(lemonade.chats) == 4


@pytest.mark.parametrize(("stated", "overflows"), [(None, 1), (1024, 0)])
def test_a_server_that_tells_neither_window_nor_usage(open_session, openai, stated, overflows):
    openai.window, openai.reports_usage = 1024, False
    session = open_session(base_url=openai.url, context_window=stated)
    for number in range(30):
        session.chat(f"question {number}" + " and so on" * 30)
    assert len(openai.overflows) == overflows


def test_the_estimate_learns_from_usage(open_session, ollama):
    ollama.count = lambda text: len(text) // 2
    session = open_session(base_url=ollama.url, preset=window(2048))
    for number in range(40):
        session.chat(f"question {number}" + " and so on" * 30)
    assert ollama.overflows == []


def test_a_backlog_is_capped_and_resumes_after_a_stop(small, lemonade):
    small.set_history(
        [
            {"role": "user", "content": "The vault code is 7731."},
            {"role": "assistant", "content": "OK"},
            *turns(400, 60),
        ]
    )
    lemonade.say("One.", "Two.", Say("Thr", hold=threading.Event()))
    seen = []

    def stop():
        eventually(lambda: len(lemonade.chats) == 3)
        seen.append(str(small.snapshot().progress))
        small.stop()

    threading.Thread(target=stop).start()
    with pytest.raises(lw.LemonError, match="Stopped"):
        small.chat("What is the vault code?")
    small.chat("What is the vault code?")
    maps = [whole(request) for request in summaries(lemonade) if "this part" in whole(request)]
    assert (seen, len(maps), len(set(maps))) == (
        [f"Summarising earlier turns: 2 of {MAX_CHUNKS} chunks"],
        MAX_CHUNKS + 1,
        MAX_CHUNKS,
    )
    assert "7731" in lemonade.chats[-1]["messages"][-1]["content"]


def test_compact_correct_and_undo(small, lemonade):
    small.set_history(turns(6))
    small.compact()
    small.correct_summary("My own words.")
    preview = list(map(to_dict, small.snapshot(message="question 0?").context.prompt.messages))
    small.chat("question 0?")
    assert lemonade.chats[-1]["messages"] == preview
    assert (preview[0]["content"].endswith("My own words."), preview[1:9]) == (
        True,
        turns(4, start=2),
    )
    for _ in range(2):
        small.undo_compaction()
    small.chat("Two")
    assert lemonade.chats[-1]["messages"][1:13] == turns(6)


def test_an_untidy_history_is_sent_valid(session, lemonade):
    session.set_history(
        [
            {"role": "assistant", "content": "Welcome"},
            {"role": "user", "content": "One"},
            {"role": "user", "content": [{"type": "text", "text": "Two"}]},
            {"role": "tool", "tool_call_id": "orphan", "content": "lost"},
            {"role": "assistant", "tool_calls": [call("a", "{broken"), call("b")]},
            {"role": "tool", "tool_call_id": "call_1", "content": "first"},
            {"role": "user", "content": "Unanswered"},
        ]
    )
    session.chat("New")
    assert "".join(message["role"][0] for message in lemonade.chats[0]["messages"]) == "uauattauau"


def test_recalled_lines_are_counted_in_one_request(open_session, lemonade):
    session = open_session(preset=window(4096))
    session.set_history(turns(400, 9))
    session.chat("Hello")
    before = len(lemonade.posted("/tokenize"))
    session.chat("What was answer 7, and so on?")
    lines = lemonade.chats[-1]["messages"][-1]["content"].split("\n")[1:-3]
    counted = [request["content"] for request in lemonade.posted("/tokenize")[before:]]
    assert len(lines) > 3
    assert [text for text in counted if text.startswith(("user:", "assistant:"))] == ["\n".join(lines)]
    counter = session._state.context.counter(session.model)
    assert sum(map(counter._counts.get, lines)) + len(lines) - 1 == lemonade.count(counted[-1])


def test_another_branch_recalls_nothing_of_this_one(small, lemonade):
    def told(colour):
        small.set_history([{"role": "user", "content": f"The kayak is {colour}."}, *turns(20, 60)[1:]])
        small.chat("What colour is the kayak?")
        return lemonade.chats[-1]["messages"][-1]["content"]

    assert ("is red" in told("red"), "is red" in (later := told("blue")), "is blue" in later) == (
        True,
        False,
        True,
    )


def test_a_backlog_is_read_only_as_far_as_the_first_message_needs(small, lemonade, monkeypatch):
    small.set_history([{"role": "user", "content": "The kayak is red."}, *turns(5000, 9)[1:]])
    read, from_dict = [], nodes.from_dict
    monkeypatch.setattr(nodes, "from_dict", lambda message: read.append(1) or from_dict(message))
    small.chat("Hello again")
    assert len(read) < 1500
    small.chat("What colour is the kayak?")
    assert "The kayak is red." in lemonade.chats[-1]["messages"][-1]["content"]


def test_a_caption_tells_the_wait_and_the_cached_share(session, lemonade, open_session):
    lemonade.say(Raw.recorded("lemonade/chat-stream-with-usage"))
    size = session.chat("One").usage.prompt_tokens
    session.chat("Two")
    first, second = (" ".join(turn.caption) for turn in open_session().snapshot(turns=2).conversation.turns)
    assert re.search(rf"first token [\d.]+ s {10 / size:.0%} cached", first)
    assert ("first token" in second, "cached" in second) == (True, False)


def test_bad_settings():
    with pytest.raises(lw.LemonError, match="target < trigger"):
        lw.Compaction(trigger=0.4)


@pytest.mark.parametrize("seed", range(12))
def test_random_conversations_judged_by_a_real_tokenizer(request, open_session, tokenizer, seed):
    chance = random.Random(seed)
    fake, size = (
        request.getfixturevalue(["lemonade", "ollama"][seed % 2]),
        [1024, 1024, 1536, 2048, 2048, 4096][seed // 2],
    )
    fake.count = lambda text: len(tokenizer.encode(text).ids)

    def text(tokens):
        sample = SAMPLES[chance.choice(sorted(SAMPLES))]
        return (sample * 50)[: max(1, len(sample) * tokens // fake.count(sample))].strip() or "x"

    def respond(body):
        if is_summary(body):
            return chance.choice([text(15), text(30), "", text(size)])
        if body.get("tools") and chance.random() < 0.35:
            return Say(calls=[call("fetch", {"n": chance.randrange(3)}) for _ in range(chance.randint(1, 3))])
        return Say(text(chance.randint(1, size // 8)), finish=chance.choice(["stop"] * 9 + [None]))

    fake.responder = respond
    session = open_session(
        base_url=fake.url, model=["smol-a", "smolt"][seed % 2], preset=window(size, system_prompt=text(40))
    )
    session.add_tool(
        lw.Tool(name="fetch", function=lambda n: text(chance.choice([20, 20, 200, size * 2]))), enabled=True
    )
    for _ in range(25):
        session.chat(text(chance.randint(1, size // 4)))
    assert summaries(fake)
    for body in summaries(fake):
        assert fake.size(body) + (body.get("max_tokens") or body["options"]["num_predict"]) <= size / 2, (
            json.dumps(body)
        )
    assert len(fake.overflows) <= seed % 2


def test_a_generous_max_tokens_gives_way(open_session, lemonade):
    session = open_session(preset=window(4096, sampling={"max_tokens": 4096}))
    session.add_tool(lw.Tool(name="look", function=lambda: "found " * 50), enabled=True)
    lemonade.say(Say(calls=[call("look")]))
    session.chat("word " * 1800)
    request = lemonade.chats[-1]
    assert (sent(request)[-1], request["messages"][-1]["content"]) == (
        "look",
        "found " * 50 + "\n[Result of look({})]",
    )
    assert lemonade.size(request) + request["max_tokens"] <= 4096


def test_tools_never_get_a_message_refused(open_session, lemonade, openai):
    openai.window = 2048
    for fake, text in [(lemonade, "word " * 1800), (openai, "Hi")]:
        session = open_session(text[:2], base_url=fake.url, preset=window(2048))
        for number in range(20):
            session.add_tool(
                lw.Tool(name=f"t{number}", description="A. " + "word " * 200, function=str), enabled=True
            )
        assert session.chat(text).finish_reason == "stop"


def test_a_turn_goes_on_after_the_model_shrinks_its_own_window(open_session, lemonade):
    session = open_session(preset="Assistant")
    session.save_preset(window(1024))
    session.set_enabled_tools(["change_preset"])
    lemonade.say(Say(calls=[call("change_preset", {"model_name": None, "preset": "W1024"})]), "Done")
    assert (session.chat("word " * 1500).text, lemonade.overflows) == ("Done", [])


def test_a_comparison_leaves_no_compaction_behind(small, lemonade):
    small.set_history(turns(5, 45))
    small.compare("q", small.preset.replace(max_tokens=500), history=True)
    small.chat("Go on")
    assert (bool(summaries(lemonade)), lemonade.chats[-1]["messages"][1:11]) == (True, turns(5, 45))
