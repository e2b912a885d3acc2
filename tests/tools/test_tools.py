"""The catalogue, the enabled set and the turn loop."""

import asyncio
import datetime
import functools
import json
import threading
from typing import Literal

import numpy
import pytest

import lemon_widgets as lw
from tests.backends.test_streams import delta
from tests.conftest import eventually, noticed, texts
from tests.fakes import Raw, Say, call

META = ["enable_tool", "disable_tool", "get_tool_schema"]


def sent(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def results(session):
    return [message["content"] for message in session.get_history() if message["role"] == "tool"]


def add(a: int, b: int = 1) -> int:
    """Add two numbers.

    Args:
        a: The first.
    """
    return a + b


def use(session, fake, *calls):
    fake.say(Say(calls=list(calls)), "Done")
    assert session.chat(f"Request {len(fake.chats)}").text == "Done"
    return results(session)[-len(calls) :]


def test_only_enabled_schemas_are_sent(session, lemonade):
    session.chat("No catalogue")
    assert session.add_tool(add) is add
    lemonade.say(
        Say(calls=[call("enable_tool", {"tools": ["add"]})]), Say(calls=[call("add", {"a": 2})]), "Three"
    )
    assert session.chat("Add").text == "Three"
    assert list(map(sent, lemonade.chats)) == [[], META, [*META, "add"], [*META, "add"]]
    assert "add: Add two numbers." in lemonade.chats[1]["tools"][0]["function"]["description"]
    assert lemonade.chats[2]["tools"][3]["function"] == {
        "name": "add",
        "description": "Add two numbers.",
        "parameters": {
            "type": "object",
            "properties": {
                "a": {"type": "integer", "description": "The first."},
                "b": {"type": "integer", "default": 1},
            },
            "required": ["a"],
        },
    }
    assert (results(session), session.get_enabled_tools()) == (["add is enabled.", "3"], ["add"])


def test_the_meta_tools(session, lemonade):
    session.add_tool(add, enabled=True)
    schema, unknown, disabled = use(
        session,
        lemonade,
        call("get_tool_schema", {"tool_name": "add"}, "1"),
        call("enable_tool", {"tools": "ad"}, "2"),
        call("disable_tool", {"tools": ["add"]}, "3"),
    )
    assert (json.loads(schema)["name"], disabled, session.get_enabled_tools()) == (
        "add",
        "add is disabled.",
        [],
    )
    assert "Did you mean 'add'" in unknown


def test_a_restored_set_is_sent_at_once_and_pruned_only_by_a_real_request(open_session, lemonade):
    first = open_session()
    first.set_enabled_tools(["add", "ghost"])
    first.chat("With no catalogue")
    session = open_session()
    session.add_tool(add)
    assert session.chat("With no catalogue").replayed
    session.set_base_url(lemonade.url)
    assert session.get_enabled_tools() == ["add", "ghost"]
    session.chat("New")
    assert (sent(lemonade.chats[-1]), open_session().get_enabled_tools()) == ([*META, "add"], ["add"])
    assert noticed(session, "lacks them: ghost")


@pytest.mark.parametrize(("count", "listed", "beside"), [(60, "tool_59", False), (600, "600 tools", True)])
def test_the_listing_keeps_to_its_budget(session, lemonade, count, listed, beside):
    for number in range(count):
        session.add_tool(
            lw.Tool(
                name=f"tool_{number}", description=f"Does chore {number} for the household.", function=print
            )
        )
    session.add_tool(lw.Tool(name="merge_pull_request", description="Merge a pull request.", function=print))
    session.chat("Please get my pull request merged")
    request = lemonade.chats[0]
    description = request["tools"][0]["function"]["description"]
    assert (listed.replace("600", "601") in description, "household" in description) == (True, False)
    assert ("\nmerge_pull_request: Merge" in request["messages"][-1]["content"]) == beside
    assert lemonade.size(request) < 4096 / 4


def test_calls_run_side_by_side_and_keep_their_order(session, lemonade):
    both = threading.Barrier(2, timeout=20)

    @session.add_tool(enabled=True)
    def meet(day: datetime.date, schema: Literal["a", "b"] = "a") -> dict:
        both.wait()
        return {"next": day + datetime.timedelta(1), "schema": schema}

    @session.add_tool(enabled=True)
    async def later() -> str:
        await asyncio.sleep(0)
        return "async"

    found = use(
        session,
        lemonade,
        call("meet", {"day": "2026-01-01"}, "1"),
        call("later", "", "2"),
        call("meet", {"day": "2026-01-02", "schema": "b"}, "3"),
    )
    assert found == [
        '{"next": "2026-01-02", "schema": "a"}',
        "async",
        '{"next": "2026-01-03", "schema": "b"}',
    ]


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("add", {"a": "many"}), "a: Input should be a valid integer"),
        (call("add", {"a": 1, "c": 2}), "c: Extra inputs"),
        (call("add", '{"a": 1'), "not a valid JSON object"),
        (call("add", "[1]"), "not a valid JSON object"),
        (call("echo", {"text": 3}), "$.text: 3 is not of type 'string'"),
        (call("ecko"), "Did you mean 'echo'"),
        (call("echo", {"text": "raise"}), "KeyError: 'raise'"),
        (call("echo", {"text": "exit"}), "SystemExit"),
        (call("echo", {"text": "hang"}), "timed out after 0.3 seconds"),
        (call("echo", {"text": "chat"}), "cannot wait for its own session"),
    ],
)
def test_the_model_is_told_what_went_wrong(open_session, lemonade, made, told):
    session, release = open_session(tool_timeout=0.3 if "timed" in told else 60), threading.Event()
    actions = {
        "exit": lambda: exec("raise SystemExit"),
        "hang": release.wait,
        "chat": lambda: session.chat("Inner"),
    }
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    session.add_tool(
        lw.Tool(name="echo", parameters=schema, function=lambda text: actions[text]()), enabled=True
    )
    session.add_tool(add, enabled=True)
    (result,) = use(session, lemonade, made)
    release.set()
    assert result.startswith("Error: ")
    assert told in result


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[fields | {"function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "chunks",
    [
        [
            piece('{"a": 1}', "add", index=0, id="x"),
            piece('{"a":', "add", index=0, id="y"),
            piece("2}", index=0),
        ],
        [piece('{"a"', "add"), piece(": 1}"), piece('{"a": 2}', "add")],
        [
            piece('{"a"', "add", index=0),
            piece('{"a"', "add", index=1),
            piece(": 1}", index=0),
            piece(": 2}", index=1),
        ],
        [piece('{"a"', "add", id="x"), piece('{"a": 2}', "add", id="y"), piece(": 1}", id="x")],
        [piece('{"a": 1}', "add", index=0, id="x"), piece('{"a": 2}', "add", index=1, id="x")],
    ],
    ids=["one index", "no index or id", "no id", "no index", "one id"],
)
def test_streamed_calls_are_told_apart(session, lemonade, chunks):
    session.add_tool(add, enabled=True)
    lemonade.say(Raw.events(*chunks, delta("tool_calls")))
    session.chat("Go")
    assert results(session) == ["2", "3"]
    assert len({made["id"] for made in session.get_history()[1]["tool_calls"]}) == 2


def test_recorded_calls(open_session, lemonade, ollama):
    cities = []
    for fake, name, model in [
        (lemonade, "lemonade/chat-stream-tool-call-cut-by-length", "smol-a"),
        (lemonade, "lemonade/chat-stream-tool-call", "smol-a"),
        (ollama, "ollama/chat-stream-tool-call", "smolt"),
    ]:
        session = open_session(model, base_url=fake.url, model=model, replay=False)
        session.add_tool(
            lw.Tool(name="get_weather", function=lambda **given: cities.append(given["city"])), enabled=True
        )
        fake.say(Raw.recorded(name))
        session.chat("Weather?")
    assert cities == ["Rome", "Paris"]
    assert ollama.chats[-1]["messages"][-1] == {
        "role": "tool",
        "content": 'null\n[Result of get_weather({"city": "Paris"})]',
        "tool_name": "get_weather",
        "tool_call_id": "call_23yvlgun",
    }


def test_rounds_are_capped(open_session, lemonade):
    session = open_session(max_tool_rounds=3)
    session.add_tool(add, enabled=True)
    lemonade.say(*[Say(calls=[call("add", {"a": number})]) for number in range(4)])
    assert (session.chat("Loop").finish_reason, len(results(session))) == ("max_tool_rounds", 3)
    assert session.chat("And now?").text == "reply 5"


def test_stop_during_a_tool_leaves_a_valid_history(session, lemonade):
    started = threading.Event()

    @session.add_tool(enabled=True)
    async def slow() -> None:
        started.set()
        await asyncio.sleep(60)

    threading.Thread(target=lambda: eventually(started.is_set) and session.stop()).start()
    lemonade.say(Say(calls=[call("slow")]))
    assert session.chat("Go").finish_reason == "stopped"
    session.chat("Next")
    assert "stopped before it finished" in texts(lemonade.chats[-1]["messages"])[2]


def test_a_model_that_cannot_call_tools_still_chats(open_session, ollama, openai):
    openai.say(Raw({"message": '"auto" tool choice requires --enable-auto-tool-choice'}, 400))
    for name, fake in enumerate([ollama, openai]):
        session = open_session(f"s{name}", base_url=fake.url)
        session.add_tool(add, enabled=True)
        assert session.chat("Hi").text
        assert (noticed(session, "cannot call tools"), session.get_enabled_tools()) == (True, ["add"])


def test_an_unlabelled_lemonade_model_gets_tools_with_a_notice(open_session, lemonade):
    (session := open_session(model="smol-b")).add_tool(add)
    session.chat("Hi")
    assert (sent(lemonade.chats[0]), noticed(session, "not known to support")) == (META, True)


def test_what_cannot_be_a_tool(session):
    def needs(event: threading.Event): ...
    def enable_tool(): ...

    for function, cause in [
        (needs, "JSON values"),
        (lambda: 1, "name"),
        (enable_tool, "built-in"),
        ("add", "not str"),
    ]:
        with pytest.raises(lw.LemonError, match=cause):
            session.add_tool(function)


@pytest.fixture
def assistant(open_session):
    session = open_session(preset="Assistant")
    session.set_enabled_tools(["change_preset", "load_model"])
    return session


def test_the_model_changes_its_own_preset(assistant, open_session, lemonade, nowhere):
    assistant.save_preset(assistant.preset.replace(id="warm", name="Warm One", temperature=1.5))
    assistant.save_preset(assistant.preset.replace(id="small", name="Small", ctx_size=2048))
    for arguments, status in [
        ({"preset_name": "WARM one"}, "applied_live"),
        ({"preset_id": "warm"}, "no_change"),
        ({"preset": "small", "model_name": "smol-a"}, "reloaded"),
    ]:
        result = json.loads(use(assistant, lemonade, call("change_preset", arguments))[0])
        assert (result["status"], bool(result["answer_instruction"])) == (status, True)
    assert [request["temperature"] for request in lemonade.chats] == [0.4, 1.5, 1.5, 1.5, 1.5, 0.4]
    assert (assistant.preset.id, lemonade.options()["ctx_size"], lemonade.starts) == ("small", 2048, 2)
    again = open_session(preset="Assistant", base_url=nowhere)
    assert [again.chat(f"Request {n}").replayed for n in (0, 2, 4)] == [True] * 3
    assert again.preset.id == "small"


def test_both_tools_refuse_an_unsuited_preset_alike(assistant, lemonade):
    arguments = {"model_name": "smol-a", "preset": "turbo"}
    first, second = use(
        assistant, lemonade, call("change_preset", arguments, "1"), call("load_model", arguments, "2")
    )
    assert (first, json.loads(first)["error"]) == (second, "incompatible_preset")


def test_loading_an_image_model_leaves_the_conversation_where_it_is(assistant, lemonade):
    use(assistant, lemonade, call("load_model", {"model_name": "sd-turbo", "preset": "Turbo"}))
    assert (assistant.model, assistant.preset.name, "sd-turbo" in lemonade.loaded) == (
        "smol-a",
        "Assistant",
        True,
    )


def test_a_partial_hides_what_it_binds_and_arrays_arrive_whole(session, lemonade):
    def search(count: int, key: threading.Event):
        """Search.

        Args:
            count: How many,
                at most.
            key: Not for the model.
        """
        return numpy.arange(count)

    session.add_tool(functools.partial(search, key="sesame"), enabled=True)
    assert json.loads(use(session, lemonade, call("search", {"count": 1100}))[0]) == list(range(1100))
    assert lemonade.chats[0]["tools"][3]["function"]["parameters"]["properties"] == {
        "count": {"type": "integer", "description": "How many, at most."}
    }


def test_a_call_that_is_cut_off_gets_one_more_try(session, lemonade):
    session.add_tool(add, enabled=True)
    lemonade.responder = lambda body: Say(calls=[call("add", '{"a": 1')], finish="length")
    assert (session.chat("Go").finish_reason, len(lemonade.chats)) == ("length", 2)
    assert "cut off" in results(session)[0]


def test_a_preset_for_one_message_prunes_nothing(assistant):
    assistant.add_tool(add)
    assistant.chat("Once", preset="Default")
    assert assistant.get_enabled_tools() == ["change_preset", "load_model"]


def test_a_reply_after_the_model_has_changed_preset_is_captioned_with_the_new_one(open_session, lemonade):
    def reply():
        session = open_session(preset=lw.Preset(name="Helper", mcp_server_ids=["lemonade"]))
        session.set_enabled_tools(["change_preset"])
        return session.chat("Go cold")

    lemonade.say(Say(calls=[call("change_preset", {"preset": "Code"})]))
    for each in (reply(), reply()):
        assert (each.preset_name, "Code (begun under Helper)" in each._footer) == ("Code", True)
