"""Tool calls as small models really make them, and as Ollama needs them."""

import enum
import functools
import json
from typing import NotRequired, TypedDict, Unpack

import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.schemas.wire import inlined
from tests.conftest import noticed
from tests.fakes import Say, call
from tests.tools.test_tools import add, results, use

WRITTEN = '{"name": "add", "arguments": {"a": 2}}'
TAGGED = "<function=add>\n<parameter=a>\n2\n</parameter>\n</function>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (WRITTEN, ["3"]),
        (f"<tool_call>\n{WRITTEN}\n</tool_call>\n<tool_call>{WRITTEN}", ["3", "3"]),
        (f"<think>Hm.</think>```json\n{WRITTEN}\n```", ["3"]),
        (f"[TOOL_CALLS][{WRITTEN}, {WRITTEN}]", ["3", "3"]),
        ('<|python_tag|>{"name": "add", "parameters": {"a": 4}}', ["5"]),
        (json.dumps({"type": "function", "function": {"name": "add", "arguments": '{"a": 4}'}}), ["5"]),
        (f"<tool_call>\n{TAGGED}\n</tool_call>\n{TAGGED}\n</tool_call>", ["3", "3"]),
        (TAGGED.replace("\n", ""), ["3"]),
        (TAGGED.replace("\n", "\r\n"), ["3"]),
        ("<function=add>\n<parameter=a>\n2\n<parameter=b>\n5\n</function>", ["7"]),
        ('<function=add>{"a": 4}</function>', ["5"]),
    ],
)
def test_a_reply_that_is_only_calls_runs_them(session, lemonade, text, expected):
    session.add_tool(add, enabled=True)
    lemonade.say(text, "Done")
    assert (session.chat("Add").text, results(session)) == ("Done", expected)


@pytest.mark.parametrize(
    ("text", "has_notice"),
    [
        (f"For example: {WRITTEN}", True),
        (WRITTEN.replace("add", "other"), True),
        ("<tool_call><function=add><parameter=a>2", True),
        (TAGGED.removesuffix("</function>"), True),
        (f"For example: {TAGGED}", True),
        (TAGGED.replace("add", "other"), True),
        ('{"name": "add", "description": "Adds.", "parameters": {}}', False),
        ('{"name": "add"}', False),
    ],
)
def test_any_other_reply_stays_text(session, lemonade, text, has_notice):
    session.add_tool(add, enabled=True)
    lemonade.say(text)
    assert (session.chat("Add").text, results(session), noticed(session, "not run")) == (text, [], has_notice)


def tagged(name, **values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def test_values_in_tags_take_the_types_of_the_schema(session, lemonade):
    code = "    if a < b & c:\n        print('</parameter>', '</function>')\n"
    values = {"zip": "1234", "code": code, "empty": "", "n": 7, "dry": True, "ids": ["a"], "to": {"x": None}}
    kinds = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
    schema = {"properties": {key: {"type": kinds[type(value)]} for key, value in values.items()}}
    session.add_tool(lw.Tool(name="echo", parameters=schema, function=dict))
    lemonade.say(tagged("enable_tool", tools=["echo"]), tagged("echo", **values), tagged("echo"), "Done")
    session.chat("Echo")
    assert [json.loads(result) for result in results(session)[1:]] == [values, {}]


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Crate(pydantic.BaseModel):
    size: Size
    labels: list[str] = []
    inside: "list[Crate]" = []


def pack(crate: Crate | None = None, fruits: tuple[str, ...] = ("pear",), note: str = "") -> list:
    return [crate and crate.labels, fruits, note]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"fruits": '["fig"]', "note": '["text"]'}, [None, ["fig"], '["text"]']),
        ({"fruits": None, "note": None, "crate": "null"}, [None, ["pear"], ""]),
        ({"crate": json.dumps({"size": "s", "labels": '["a"]', "inside": None})}, [["a"], ["pear"], ""]),
        (json.dumps(json.dumps({"note": "twice"})), [None, ["pear"], "twice"]),
    ],
)
def test_json_as_text_and_null_are_mended(session, lemonade, arguments, expected):
    session.add_tool(pack, enabled=True)
    assert json.loads(use(session, lemonade, call("pack", arguments))[0]) == expected


def test_they_are_mended_for_a_plain_schema_too(session, lemonade):
    properties = {"ids": {"type": "array"}, "n": {"type": "integer"}, "text": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": ["ids"]}
    session.add_tool(lw.Tool(name="echo", parameters=schema, function=dict), enabled=True)
    calls = call("echo", {"ids": "[1]", "n": None, "text": "7"}), call("echo", {"ids": None}, "2")
    mended, refused = use(session, lemonade, *calls)
    assert (json.loads(mended), "None is not of type 'array'" in refused) == ({"ids": [1], "text": "7"}, True)


class Filters(TypedDict):
    year: int
    author: NotRequired[str]


def test_functions_with_kwargs(session, lemonade):
    def tally(owner: str, **counts: int) -> dict:
        return {owner: counts}

    def find(**filters: Unpack[Filters]) -> dict:
        return filters

    session.add_tool(functools.partial(tally, owner="me"), enabled=True)
    session.add_tool(find, enabled=True)
    given = [{"figs": "2"}, {"figs": "many"}, {"owner": 1}]
    calls = [call("tally", arguments, str(n)) for n, arguments in enumerate(given)]
    good, bad, fixed, found = use(session, lemonade, *calls, call("find", {"year": "1999"}))
    assert (good, found) == ('{"me": {"figs": 2}}', '{"year": 1999}')
    assert ("figs: Input should be a valid integer" in bad, "not permitted" in fixed) == (True, True)


@pytest.mark.parametrize(("window", "count"), [(512, 8), (1024, 60), (4096, 30)])
def test_many_calls_in_one_round_fit_the_window(open_session, lemonade, window, count):
    session = open_session(preset=lw.Preset(recipe_options={"ctx_size": window}))
    session.add_tool(lw.Tool(name="read", function=lambda path: "some words " * 300), enabled=True)
    calls = [call("read", {"path": f"src/file_{n}.py"}, f"c{n}") for n in range(count)]
    lemonade.say(Say(reasoning="Let me see. " * 50, calls=calls), "Done")
    assert (session.chat("Read them all").text, len(results(session))) == ("Done", count)
    sent = [message for message in lemonade.chats[-1]["messages"] if message["role"] == "tool"]
    assert lemonade.overflows == []
    assert len(sent) == count or f"{count - len(sent)} more calls ran" in str(lemonade.chats[-1])


def test_ollama_gets_whole_schemas_and_its_own_thinking_and_ids(open_session, ollama):
    session = open_session(base_url=ollama.url, model="smolt")
    session.add_tool(pack, enabled=True)
    ollama.say(Say(reasoning="Pack it.", calls=[call("pack", id="call_x")]), "Done")
    session.chat("Pack")
    parameters = ollama.chats[0]["tools"][-1]["function"]["parameters"]
    crate = parameters["properties"]["crate"]["anyOf"][0]["properties"]
    assert (crate["size"]["enum"], crate["inside"]["items"]) == (["s", "l"], {"type": "object"})
    assert "$" not in json.dumps(parameters)
    _, asked, answered = ollama.chats[1]["messages"]
    assert (asked["thinking"], asked["tool_calls"][0]["id"], answered["tool_call_id"]) == (
        "Pack it.",
        "call_x",
        "call_x",
    )
    session.chat("Thanks")
    assert "Pack it." not in str(ollama.chats[2])


def test_references_of_other_generators_are_inlined():
    properties = {
        "old": {"allOf": [{"$ref": "#/definitions/a~1b"}], "description": "Own words"},
        "same": {"$ref": "#/properties/old"},
        "away": {"$ref": "other.json"},
        "definitions": {"type": "string"},
    }
    schema = {"properties": properties, "definitions": {"a/b": {"enum": [1], "description": "Shared"}}}
    old = {"enum": [1], "description": "Own words"}
    assert inlined(schema) == {"properties": properties | {"old": old, "same": old, "away": {}}}
