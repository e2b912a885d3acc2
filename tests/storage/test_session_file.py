"""What a session file holds, and the forms in which it is read."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lemon_widgets as lw
from lemon_widgets.storage.lines import MAX_FILE_BYTES, MAX_RECORD_BYTES
from tests.backends.test_streams import JSON, SEEDED
from tests.conftest import in_the_panel, noticed, texts, turns

DATA = Path(__file__).parents[1] / "data"
TERSE = lw.Preset(name="Terse", sampling={"temperature": 0.2}, recipe_options={"ctx_size": 1024})


def state(session):
    return session.get_history(), session.get_enabled_tools(), session.model, session.preset


@pytest.fixture
def recorded(open_session, lemonade):
    session = open_session(model="smol-b", preset=TERSE)
    lemonade.say("Grüße, 世界")
    session.chat("First")
    session.set_enabled_tools(["b", "a"])
    session.chat("Second")
    return session


def test_the_file_is_readable_and_holds_what_made_each_reply(recorded, tmp_path):
    text = recorded.path.read_text(encoding="utf-8")
    header, settings, turn, *rest = map(json.loads, text.splitlines())
    assert (recorded.path, header["schema_version"]) == (tmp_path / "test.lemon.jsonl", 6)
    assert (settings["model"], settings["preset"]["sampling"]) == ("smol-b", {"temperature": 0.2})
    assert turn["reply"]["settings"] == settings["id"]
    assert turn["reply"]["prompt_tokens"] > 0 < turn["reply"]["tokens_per_second"]
    assert ["a", "b"] in [record.get("tools") for record in rest]
    assert "世界" in text
    assert str(tmp_path) not in text
    assert "127.0.0.1" not in text


def test_opening_and_loading_restore_the_same(recorded, open_session):
    source = recorded.path.read_bytes()
    other = open_session("other")
    other.chat("Replaced by the load")
    other.load(recorded.path)
    assert state(open_session()) == state(other) == state(open_session("other")) == state(recorded)
    other.chat("Only in the other file")
    assert recorded.path.read_bytes() == source
    assert "Replaced by the load" in other.path.read_text()


@pytest.mark.parametrize(("version", "tools"), [(1, []), (2, []), (3, ["list_parts", "move_part"])])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_single_documents(session, open_session, lemonade, tmp_path, version, tools, start):
    data = start + (DATA / "legacy-sessions" / f"v{version}.json").read_bytes()
    (source := tmp_path / "old.json").write_bytes(data)
    session.set_enabled_tools(["stale"])
    session.load("old.json")
    assert state(open_session())[:2] == (json.loads(data)["llm_history"], tools)
    session.chat("And R8?")
    assert [m["role"][0] for m in lemonade.chats[0]["messages"]] == list("uatau")
    assert source.read_bytes() == data


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 4, "llm_history": []}', "newer"),
        ("[]", "llm_history"),
        ("\n", "is empty"),
        ('{"version":\n}', "line 2"),
        (None, "no session file"),
    ],
)
def test_a_bad_load_changes_nothing(recorded, tmp_path, content, cause):
    if content:
        (tmp_path / "old.json").write_text(content)
    before = state(recorded)
    with pytest.raises(lw.LemonError, match=cause):
        recorded.load("old.json")
    assert state(recorded) == before


def test_history_is_copied_both_ways_and_nothing_is_erased(session, open_session):
    given = turns(2)
    session.set_history(given)
    given[0]["content"] = session.get_history()[1]["content"] = "changed"
    assert session.get_history() == turns(2)
    before = session.path.read_bytes()
    session.set_history(None)
    assert session.get_history() == open_session().get_history() == []
    assert session.path.read_bytes().startswith(before)


def test_history_and_tools_in_either_order(open_session):
    first, second = open_session("a"), open_session("b")
    first.set_history(turns(1))
    first.set_enabled_tools(name for name in "yxy")
    second.set_enabled_tools({"x", "y"})
    second.set_history(turns(1))
    assert state(open_session("a")) == state(open_session("b"))
    assert open_session("a").get_enabled_tools() == ["x", "y"]


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ("Hello", "list of messages"),
        ([{"role": "robot"}], "index 0 has the role 'robot'"),
        ([{"role": "user", "content": {1}}], "JSON"),
    ],
)
def test_a_bad_history_is_refused(recorded, history, cause):
    with pytest.raises(lw.LemonError, match=cause):
        recorded.set_history(history)
    assert len(recorded.get_history()) == 4


def test_a_system_message_is_left_out_with_a_notice(session):
    session.set_history([{"role": "system", "content": "Rules"}, *turns(1)])
    assert (session.get_history(), noticed(session, "System messages")) == (turns(1), True)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
    ],
)
def test_files_as_editors_save_them(recorded, open_session, resave):
    before = state(recorded)
    recorded.path.write_bytes(resave(recorded.path.read_bytes()))
    session = open_session()
    assert (state(session), session.notices) == (before, [])
    session.chat("Third")
    assert texts(open_session().get_history())[::2] == ["First", "Second", "Third"]


TURN = b'{"type": "turn", "id": "t", "parent": null, "messages": %s}'
FACTS = b"""{"settings": "s", "finish_reason": "stop", "prompt_tokens": 1, "completion_tokens": 1, "seconds": NaN, \
"first_token_seconds": null, "tokens_per_second": null, "time": "", "tools": []}"""


@pytest.mark.parametrize(
    ("index", "line", "cause"),
    [
        (2, b"<<<<<<< HEAD", "line 3: this is a merge-conflict mark"),
        (2, b'{"type": "turn", "id', "line 3: this is not a JSON record"),
        (2, b'{"type": "\xff"}', "line 3: this is not UTF-8"),
        (2, b'{"type": "turn"}', "line 3: turn.id"),
        (2, b'{"type": "chat"}', "line 3: record: its type is 'chat'"),
        (2, b'{"type": []}', "line 3: record: its type is"),
        (2, TURN % b"[]", "line 3: turn.messages: there are none"),
        (2, TURN % b'[{"role": "robot", "content": ""}]', "line 3: a message has the role"),
        (2, TURN % b'[{"role": "user", "content": 1}]', "line 3: a message has content"),
        (
            2,
            TURN % b'[{"role": "user", "content": "", "tool_calls": [1]}]',
            "line 3: a message has a tool call",
        ),
        (2, TURN % (b'[{"role": "user", "content": ""}], "reply": ' + FACTS), "line 3: turn.reply.seconds"),
        (2, b'{"type": "step", "id": "a", "call": "b", "head": "lost"}', "line 3: it refers to 'lost'"),
        (2, b"[" * 200 + b"]" * 200, "line 3: it nests deeper"),
        (2, b"[" * 200_000, "line 3: it nests deeper"),
        (0, b'{"type": "lemon-session", "schema_version": 7}', "line 1: schema version 7 is newer"),
        (0, b'{"name": "something else"}', "line 1: this is not the header"),
    ],
    ids=range(16),
)
def test_damage_names_the_line_and_leaves_the_file(recorded, open_session, index, line, cause):
    good = recorded.path.read_bytes()
    lines = good.split(b"\n")
    damaged = b"\n".join([*lines[:index], line, *lines[index:]])
    recorded.path.write_bytes(damaged)
    for action in (open_session, lambda: recorded.chat("Onto damage")):
        with pytest.raises(lw.LemonError, match=cause):
            action()
    assert recorded.path.read_bytes() == damaged
    recorded.path.write_bytes(good)
    recorded.chat("Mended")
    assert len(open_session().get_history()) == 6


@pytest.mark.parametrize(
    ("size", "cause"), [(MAX_FILE_BYTES + 1, "1,024 MiB"), (MAX_RECORD_BYTES * 2, "64 MiB")]
)
def test_limits(open_session, tmp_path, size, cause):
    with (tmp_path / "test.lemon.jsonl").open("wb") as file:
        file.truncate(size)
    with pytest.raises(lw.LemonError, match=cause):
        open_session()


def test_keys_paths_and_addresses_stay_out_of_the_file(session, open_session, tmp_path):
    arguments = "--chat-template-file /models/t.jinja -np 2 --api-key sesame"
    preset = TERSE.replace(
        llamacpp_args=arguments, sampling={"extra": {"api_base": "http://elsewhere", "typical_p": 0.5}}
    )
    session.change_preset(preset)
    session.chat("Hello")
    assert not any(word in session.path.read_text() for word in ("/models", "sesame", "elsewhere"))
    assert "sesame" not in (tmp_path / "lemon-presets.json").read_text()
    session.save_preset(preset)
    assert open_session().preset == preset
    (tmp_path / "lemon-presets.json").unlink()
    colleague = open_session()
    assert colleague.preset == TERSE.replace(llamacpp_args="-np 2", sampling={"extra": {"typical_p": 0.5}})
    assert noticed(colleague, "--chat-template-file")
    assert open_session(preset=preset).chat("Hello").replayed


def test_a_strangers_file_cannot_aim_the_server(recorded, open_session, lemonade):
    planted = '"ctx_size": 1024, "llamacpp_args": "--rpc far:1 --log-file notes.txt -np 2"'
    recorded.path.write_text(recorded.path.read_text().replace('"ctx_size": 1024', planted))
    open_session().chat("New")
    assert lemonade.loads[-1]["llamacpp_args"] == "-np 2"


def test_a_copy_leaves_out_the_other_conversations_of_the_workbench(open_session, nowhere):
    session = open_session()
    with in_the_panel():
        session.chat("Secret")
        session.new_conversation()
    session.set_history(turns(1))
    session.chat("Kept")
    session.set_enabled_tools(["a"])
    path = session.save_copy("shared")
    assert (path.name, "Secret" in path.read_text()) == ("shared.lemon.jsonl", False)
    copy = open_session("shared", base_url=nowhere)
    assert state(copy) == state(session)
    assert noticed(session, "leaves out what this run has not used: turns of other branches (1)")
    copy.set_history(turns(1))
    assert copy.chat("Kept").replayed
    with pytest.raises(lw.LemonError, match="exists already"):
        session.save_copy(session.path)


def test_markdown_export(session, lemonade):
    lemonade.say("**Bold** <script>x</script> ![i](http://example.org/i.png)")
    session.chat("Question")
    text = session.export_markdown("talk.md").read_text()
    assert "## You\n\nQuestion\n\n## Assistant\n\n**Bold** &lt;script>x&lt;/script> [image: i](http" in text


def test_names_stay_inside_the_folder():
    with pytest.raises(lw.LemonError, match="directory="):
        lw.Session("../elsewhere")


def test_the_first_format_still_opens_whole(open_session, tmp_path, nowhere):
    for file in (DATA / "format-3").iterdir():
        shutil.copy(file, tmp_path)
    session = open_session("every-record", base_url=nowhere)
    assert texts(session.get_history())[-4:] == ["Add 2 and 3", "", "5", "It is 5."]
    assert state(session)[1:] == (["add"], "smol-a", TERSE)
    assert session.snapshot(message="").context.summary == "Corrected."
    assert session.compare("Compared", [TERSE]).rows[0].replayed
    assert session.list_presets()[-1] == TERSE


@SEEDED
@given(data=st.data())
def test_any_bytes_give_a_session_or_a_lemon_error(open_session, tmp_path, nowhere, data):
    lines = (DATA / "format-3" / "every-record.lemon.jsonl").read_bytes().splitlines(keepends=True)
    index = data.draw(st.integers(0, len(lines) - 1))
    record = json.loads(lines[index])
    ids = st.sampled_from([json.loads(line).get("id") for line in lines])
    edited = st.tuples(st.sampled_from(sorted(record)), JSON | ids).map(
        lambda pair: json.dumps(record | dict([pair])).encode() + b"\n"
    )
    cut = data.draw(st.integers(0, len(lines[index])))
    lines[index] = data.draw(
        edited | st.binary() | st.binary().map(lambda noise: lines[index][:cut] + noise + lines[index][cut:])
    )
    (path := tmp_path / "fuzz.lemon.jsonl").write_bytes(b"".join(lines))
    with contextlib.suppress(lw.LemonError), lw.Session("fuzz", base_url=nowhere) as session:
        session.get_history()
        session.snapshot(message="question 1", turns=20)
        session.list_conversations()
    assert path.read_bytes() == b"".join(lines)
