"""Real MCP servers over both transports, and `lemon-widgets mcp` under the SDK's client."""

import asyncio
import base64
import contextlib
import functools
import json
import socket
import subprocess
import sys
from pathlib import Path

import mcp
import psutil
import pytest
from mcp import Client, StdioServerParameters, stdio_client

import lemon_widgets as lw
from lemon_widgets.tools.mcp_config import read_mcp_servers
from lemon_widgets.tools.mcp_content import result_from
from tests.conftest import eventually, free_port, noticed
from tests.fakes import call
from tests.fakes.media import pdf, png, wav
from tests.tools.test_tools import sent, use

SERVER = str(Path(__file__).parents[1] / "fakes" / "mcp_server.py")


def with_servers(open_session, *ids, **options):
    session = open_session(preset=lw.Preset(name="Served", mcp_server_ids=ids), **options)
    for name in ids:
        session.add_mcp_server(name, command=sys.executable, args=[SERVER, name])
    return session


def test_stdio_starts_on_first_use_and_stops_with_the_session(session, lemonade, tmp_path, monkeypatch):
    monkeypatch.setenv("CHOSEN", "lemon")
    config = {"command": sys.executable, "args": [SERVER, "one"], "env": {"FLAVOUR": "${CHOSEN}"}}
    document = {"mcpServers": {"one": config, "off": {"command": "x", "disabled": True}}}
    (tmp_path / "mcp.json").write_text(json.dumps(document), encoding="utf-8-sig")
    assert session.load_mcp_servers("mcp.json") == ["one"]
    session.chat("The preset does not name it yet")
    assert session.snapshot(tools=True).tools.servers["one"] == "not started"
    assert session.change_preset(session.preset.replace(mcp_server_ids=["one"])).kind == "live"
    session.set_enabled_tools(["whoami", "write"])
    who, written = use(session, lemonade, call("whoami"), call("write", {"text": "x"}, "2"))
    assert (who.split()[::2], "denied" in written) == (["one", "lemon"], True)
    session.close()
    assert not psutil.pid_exists(int(who.split()[1]))


def test_a_file_in_the_folder_starts_nothing(open_session, tmp_path):
    config = {"mcpServers": {"one": {"command": sys.executable, "args": ["-c", "open('ran', 'w')"]}}}
    for name in ("mcp.json", ".mcp.json"):
        (tmp_path / name).write_text(json.dumps(config))
    (session := open_session(preset=lw.Preset(mcp_server_ids=["one"]))).chat("Hi")
    assert (noticed(session, "add_mcp_server"), (tmp_path / "ran").exists()) == (True, False)


def test_http_with_a_policy_and_a_server_that_goes_away(open_session, lemonade):
    with over_http("web", free_port()) as url:
        preset = lw.Preset(mcp_server_ids=["web"])
        session = open_session(preset=preset, approve=lambda name, arguments: arguments["text"] == "fine")
        session.add_mcp_server("web", url=url, headers={"X-Test": "1"})
        session.set_enabled_tools(["write"])
        allowed, denied = use(
            session, lemonade, call("write", {"text": "fine"}), call("write", {"text": "no"}, "2")
        )
        assert (allowed, "denied" in denied) == ("wrote fine", True)
    assert use(session, lemonade, call("write", {"text": "fine"}))[0].startswith("Error")
    assert (noticed(session, "'web' is not running"), session.get_enabled_tools()) == (True, ["write"])


def test_clashing_names_stay_distinct_when_a_server_is_dead(open_session, lemonade):
    session = with_servers(open_session, "one", "two")
    session.set_enabled_tools(["one__whoami", "two__whoami", "one__crash"])
    found = use(session, lemonade, call("one__whoami"), call("two__whoami", id="2"))
    assert [who.split()[0] for who in found] == ["one", "two"]
    assert "last words" in use(session, lemonade, call("one__crash"))[0]
    session.add_mcp_server("one", command=sys.executable, args=["-c", "raise SystemExit('no such module')"])
    assert use(session, lemonade, call("two__whoami")) == found[1:]
    assert (noticed(session, "no such module"), len(session.get_enabled_tools())) == (True, 3)
    assert sent(lemonade.chats[-1])[3:] == ["two__whoami"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"mcpServers": {"a": {}}}', "command or a url"),
        ("{\n,", "line 2"),
        ("[]", "mcpServers"),
        ("", "is empty"),
        ('{"servers": {"a": {"url": "${UNSET_X}"}}}', "UNSET_X"),
    ],
)
def test_a_bad_server_file(session, tmp_path, content, cause):
    (tmp_path / "mcp.json").write_text(content)
    with pytest.raises(lw.LemonError, match=f"mcp.json.*{cause}"):
        session.load_mcp_servers("mcp.json")


def test_lemon_tools_over_stdio(session, lemonade, tmp_path):
    session.chat("Load the model")
    session.save_preset(small := lw.Preset(name="Small", recipe_options={"ctx_size": 512}))
    session.save_preset(small.replace(id="warm", name="Warm", temperature=1))
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "lemon_widgets", "mcp", "--base-url", lemonade.url]
    )

    async def drive(log):
        async with Client(stdio_client(program, errlog=log)) as client:
            listed = {
                tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools
            }
            calls = [("change_preset", {"preset": name}) for name in ("small", "small", "Turbo", "WARM")]
            calls += [
                (name, {"model_name": "smol-a"} if "info" in name else {}) for name in listed if listed[name]
            ]
            calls += [
                ("pull_model", {"model_name": "Qwen3-0.6B-GGUF"}),
                ("unload_model", {"model_name": "smol-a"}),
            ]
            return listed, [await client.call_tool(*made) for made in calls]

    with (tmp_path / "log").open("w") as log:
        listed, answers = asyncio.run(drive(log))
    assert (len(listed), listed["pull_model"], lemonade.loaded) == (9, False, {})
    assert [answer.structured_content["status"] for answer in answers[:4]] == [
        "reloaded",
        "no_change",
        "error",
        "applied_live",
    ]
    assert [index for index, answer in enumerate(answers) if answer.is_error] == [2]
    session.refresh()
    assert (session.preset.name, session.snapshot().offered.name) == ("Default", "Warm")


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("blocks", "structured", "expected"),
    [
        ([], None, "(The tool returned no content.)"),
        ([text("")], {"result": None}, "(The tool returned no content.)"),
        ([], {"result": []}, '{"result": []}'),
        ([text("One match.")], {"shelf": 7}, 'One match.\n{"shelf": 7}'),
        ([text('{"shelf":7}')], {"shelf": 7}, '{"shelf":7}'),
        ([text("a"), text("b")], {"result": ["a", "b"]}, "a\nb"),
        ([{"type": "resource_link", "uri": "x://a", "name": "A"}], None, "[Link to x://a: A]"),
        ([{"type": "resource", "resource": {"uri": "x://a", "text": "Hi"}}], None, "[x://a]\nHi"),
        ([{"type": "resource", "resource": {"uri": "x://a", "blob": "SGk="}}], None, "[x://a]\nHi"),
        (
            [{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}],
            None,
            "[image/png, 4 bytes, which cannot be shown as text]",
        ),
    ],
)
def test_every_kind_of_content(blocks, structured, expected):
    assert result_from("tool", blocks, structured).text == expected


def test_a_server_whose_tools_change(open_session, lemonade):
    session = with_servers(open_session, "growing")
    session.set_enabled_tools(["grow"])
    assert use(session, lemonade, call("grow")) == ["(The tool returned no content.)"]
    eventually(lambda: "sprout" in session.list_tools())


OLDER_SERVER = """
import json, sys
names = ["grow"]
for asked in map(json.loads, sys.stdin):
    if asked["method"] == "tools/call":
        names.append("sprout")
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
    about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "s", "version": "1"}}
    result = {
        "initialize": about | {"capabilities": {"tools": {"listChanged": True}}},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]},
        "tools/call": {"content": [{"type": "resource_link", "uri": "x://a", "name": "A"}]},
    }.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def test_an_older_server_whose_tools_change_within_a_turn(open_session, lemonade):
    session = open_session(preset=lw.Preset(mcp_server_ids=["old"]), approve="always")
    session.add_mcp_server("old", command=sys.executable, args=["-c", OLDER_SERVER])
    session.set_enabled_tools(["grow"])
    assert use(session, lemonade, call("grow")) == ["[Link to x://a: A]"]
    assert ["sprout" in str(chat["tools"]) for chat in lemonade.chats] == [False, True]


def test_an_editors_server_file(tmp_path):
    (path := tmp_path / ".vscode" / "mcp.json").parent.mkdir()
    path.write_text("""{
        // A comment, /* and another */
        "servers": {
            "files": {"command": "run", "args": ["${workspaceFolder}${/}a", "http://b//c"],},
            "old": {"type": "sse", "url": "http://localhost/sse"},
            "asks": {"command": "run", "env": {"KEY": "${input:api-key}"}},
        },
    }""")
    with pytest.warns(lw.LemonWarning, match=r"(?s)'old'.*SSE.*'asks'.*\$\{input:api-key\}"):
        configs = read_mcp_servers(path)
    assert {key: config.args for key, config in configs.items()} == {
        "files": (str(tmp_path / "a"), "http://b//c")
    }


def test_an_image_a_sound_and_a_pdf_in_a_result_are_attached():
    image, sound, paper = (base64.b64encode(data).decode() for data in (png(), wav(), pdf(["One."])))
    blocks = [
        {"type": "image", "data": image, "mimeType": "image/png"},
        {"type": "audio", "data": sound, "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "a:b", "blob": paper, "mimeType": "application/pdf"}},
    ]
    text, attachments = result_from("shot", blocks, None)
    assert text == "[result of shot]\n[result of shot 2]\n[result of shot 3]"
    assert [part.about for part in attachments] == ["image, 64 × 48", "audio, 1.0 s", "PDF, 1 page"]


def test_the_files_of_other_clients(tmp_path):
    servers = {
        "windsurf": {"serverUrl": "http://box/mcp", "description": "Needs no ${input:key}."},
        "gemini": {"httpUrl": "http://box/mcp"},
        "loose": {"command": "run", "args": None, "env": {"DEBUG": True, "PORT": 80, "UNSET": None}},
        "socket": {"type": "ws", "url": "ws://box"},
    }
    (path := tmp_path / "settings.json").write_text(json.dumps({"mcp": {"servers": servers}}))
    with pytest.warns(lw.LemonWarning, match="'socket': the WebSocket transport"):
        configs = read_mcp_servers(path)
    assert {name: config.model_dump(exclude_defaults=True) for name, config in configs.items()} == {
        "windsurf": {"url": "http://box/mcp"},
        "gemini": {"url": "http://box/mcp"},
        "loose": {"command": "run", "env": {"DEBUG": "true", "PORT": "80"}},
    }


@contextlib.contextmanager
def over_http(name, port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, SERVER, name, str(port)]) as server:
        try:
            eventually(listening, 60)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
def test_http_outlasts_a_restart_and_a_long_result(open_session, lemonade, monkeypatch, protocol):
    monkeypatch.setattr(mcp, "Client", functools.partial(Client, mode=protocol))
    session, port = open_session(preset=lw.Preset(mcp_server_ids=["large"])), free_port()
    with over_http("large", port) as url:
        session.add_mcp_server("large", url=url)
        session.set_enabled_tools(["flood", "whoami"])
        assert use(session, lemonade, call("flood"))[0].startswith("word word")
        session.new_conversation()
    with over_http("large", port):
        assert use(session, lemonade, call("whoami"))[0].startswith("large")
    assert use(session, lemonade, call("whoami"))[0].startswith("Error")
    session.chat("It is still away")
    with over_http("large", port):
        assert use(session, lemonade, call("whoami"))[0].startswith("large")


def test_a_refused_key_is_named(open_session, openai):
    openai.api_key = "secret"
    (session := open_session(preset=lw.Preset(mcp_server_ids=["web"]))).add_mcp_server(
        "web", url=f"{openai.url}/mcp"
    )
    session.list_tools()
    assert noticed(session, "refused the credentials (HTTP 401)")
