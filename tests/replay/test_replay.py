"""Running the same script again, where there are no cell ids."""

import subprocess
import sys

import pytest

import lemon_widgets as lw
from tests.conftest import in_the_panel, texts, turns
from tests.fakes import Say, call

COLD = lw.Preset(name="Cold", sampling={"temperature": 0}, recipe_options={"ctx_size": 1024})
HOT = lw.Preset(name="Hot", sampling={"temperature": 1}, recipe_options={"ctx_size": 2048})


def type_in_panel(session, text):
    with in_the_panel():
        return session.chat(text)


def asked(session):
    return [message["content"] for message in session.get_history() if message["role"] == "user"]


def run(session, *prompts):
    return [session.chat(prompt).replayed for prompt in prompts]


def busy_script(session, ran, panel):
    @session.add_tool(enabled=True)
    def note() -> str:
        ran.append(1)
        return "noted"

    session.set_history([])
    replies = [session.chat("Use the tool")]
    panel("Typed between cells")
    for preset in (COLD, HOT):
        session.change_preset(preset)
        replies += [session.chat("Same words"), session.chat("Same words")]
    session.set_enabled_tools([])
    session.set_history(session.get_history()[:-2])
    replies.append(session.chat("After the cut"))
    session.compact()
    session.set_history(turns(2))
    session.set_enabled_tools(["note"])
    session.load_model("smol-b")
    replies.append(session.chat("Last"))
    panel("Typed at the end")
    session.change_preset("Code")
    return replies


def test_a_whole_script_replays_with_no_server_and_no_change(open_session, lemonade, nowhere, tmp_path):
    lemonade.say(Say(calls=[call("note")]))
    with open_session() as first:
        original = busy_script(first, ran := [], lambda text: type_in_panel(first, text))
    (tmp_path / "lemon-presets.json").unlink()
    saved = first.path.read_bytes()
    for _ in range(2):
        with open_session(base_url=nowhere) as again:
            replies = busy_script(again, ran, lambda text: None)
        assert [(reply.text, reply.replayed) for reply in replies] == [
            (reply.text, True) for reply in original
        ]
        assert (again.get_history(), again.get_enabled_tools(), again.preset) == (
            first.get_history(),
            ["note"],
            first.preset,
        )
    assert (first.path.read_bytes(), ran, [path.name for path in tmp_path.iterdir()]) == (
        saved,
        [1],
        [first.path.name],
    )


def test_an_edit_branches_and_the_old_branch_stays(open_session, lemonade):
    run(open_session(), "a", "b", "c")
    edited = open_session()
    assert run(edited, "a", "B", "c") == [True, False, False]
    assert texts(lemonade.chats[3]["messages"]) == ["a", "reply 1", "B"]
    assert asked(open_session()) == ["a", "B", "c"]
    with open_session() as back:
        assert run(back, "a", "b", "c") == [True] * 3
    assert asked(open_session()) == ["a", "b", "c"]


def test_an_edited_first_line_of_a_script_branches(open_session, lemonade, tmp_path):
    for first in ("a", "A"):
        script = f"import lemon_widgets as lw\ns = lw.Session('test', base_url='{lemonade.url}')\ns.chat('{first}')\ns.chat('b')"
        (tmp_path / "script.py").write_text(script)
        subprocess.run([sys.executable, "script.py"], check=True)
    assert asked(open_session()) == ["A", "b"]


def test_a_new_question_continues_and_replays_too(open_session):
    run(open_session(), "a", "yes")
    assert run(open_session(), "new", "yes") == [False, False]
    again = open_session()
    assert run(again, "new", "yes") == [True, True]
    assert asked(again) == ["a", "yes", "new", "yes"]


def test_other_settings_branch(open_session):
    run(open_session(preset=COLD), "a")
    assert run(open_session(preset=COLD.replace(name="Renamed")), "a") == [True]
    assert run(open_session(preset=HOT), "a") == run(open_session(model="smol-b"), "a") == [False]
    assert run(open_session(preset=COLD, model="smol-a"), "a") == [True]
    assert asked(open_session()) == ["a"]


def test_until_the_kernel_chooses_an_edit_uses_the_recorded_settings(open_session, lemonade):
    session = open_session(preset=COLD)
    run(session, "a", "b")
    session.change_preset(HOT)
    run(session, "c")
    assert run(open_session(), "a", "B") == [True, False]
    assert (lemonade.chats[-1]["temperature"], lemonade.options()["ctx_size"]) == (0, 1024)


def test_an_apply_in_the_panel_between_cells(open_session, nowhere):
    session = open_session(preset=COLD)
    run(session, "a")
    with in_the_panel():
        session.change_preset(HOT)
    run(session, "b")
    assert run(open_session(preset=COLD, base_url=nowhere), "a", "b") == [True, True]


def test_a_retry_is_played_again_after_its_cell(open_session, nowhere):
    session = open_session(preset=COLD)
    first = session.chat("a")
    with in_the_panel():
        session.change_preset(HOT)
        retried = session.retry()
    again = open_session(preset=COLD, base_url=nowhere)
    assert again.chat("a").text == first.text
    assert (texts(again.get_history()), again.preset) == (["a", retried.text], HOT)


def test_an_unfinished_reply_is_not_replayed(open_session, lemonade):
    lemonade.say("One", Say("Tw", finish=None))
    run(open_session(), "a", "b")
    session = open_session()
    assert run(session, "a", "b") == [True, False]
    assert texts(session.get_history()) == ["a", "One", "b", "reply 3"]


def test_fresh_asks_again_from_the_same_point(open_session):
    run(open_session(), "a", "b")
    session = open_session()
    assert not session.chat("a", fresh=True).replayed
    assert texts(session.get_history()) == ["a", "reply 3"]


def test_replay_false_always_continues(open_session):
    run(open_session(), "a")
    assert run(session := open_session(replay=False), "a") == [False]
    assert asked(session) == ["a", "a"]


def test_replay_only_raises_on_a_miss_and_calls_nothing(open_session, lemonade):
    run(recorded := open_session(), "a", "b")
    saved, calls = recorded.path.read_bytes(), len(lemonade.requests)
    with open_session(replay="only") as session:
        assert run(session, "a") == [True]
        session.change_preset(HOT)
        with pytest.raises(lw.ReplayMiss, match="'b'"):
            session.chat("b")
    assert (recorded.path.read_bytes(), len(lemonade.requests)) == (saved, calls)


def test_a_change_that_only_looks_like_a_replay_is_kept(open_session):
    session = open_session()
    session.set_history([])
    for names in (["a"], ["b"]):
        session.set_enabled_tools(names)
    run(session, "one")
    with open_session() as second:
        second.set_enabled_tools(["a"])
        second.set_history([])
        assert second.get_history() == []
    assert (open_session().get_enabled_tools(), open_session().get_history()) == (["a"], [])


def test_a_load_in_a_script_replays(open_session, nowhere):
    run(source := open_session("source"), "old")
    with open_session() as session:
        run(session, "before")
        session.load(source.path)
        run(session, "after")
    saved = session.path.read_bytes()
    with open_session(base_url=nowhere) as again:
        assert run(again, "before") == [True]
        again.load(source.path)
        assert asked(again) == ["old"]
        assert run(again, "after") == [True]
    assert (asked(again), again.path.read_bytes()) == (["old", "after"], saved)


def test_code_that_builds_on_the_history_replays_and_can_be_edited(open_session, lemonade):
    def script(keep):
        session = open_session()
        session.chat("a")
        session.chat(f"Critique: {session.get_history()[-1]['content']}")
        session.set_history(session.get_history()[:keep])
        session.chat("b")
        return asked(session), len(lemonade.chats)

    assert [script(2), script(2), script(4)] == [
        (["a", "b"], 3),
        (["a", "b"], 3),
        (["a", "Critique: reply 1", "b"], 4),
    ]


def test_an_edited_tool_set_stays_edited(open_session):
    for name in "fgg":
        session = open_session()
        session.set_enabled_tools([name])
        session.chat("a")
        assert session.get_enabled_tools() == [name]


def test_a_preset_for_one_message_does_not_stick(open_session):
    open_session().chat("a", preset=HOT)
    reply = (session := open_session()).chat("a")
    assert (reply.replayed, reply.preset_name, session.preset.name) == (False, "Default", "Default")
