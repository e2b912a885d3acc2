"""The panels without a browser: what they send, what they say, and what they leave behind."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import ipywidgets
import pytest

import lemon_widgets as lw
from lemon_widgets import loop
from tests.conftest import eventually, texts, turns
from tests.fakes import Raw, Say, call
from tests.panels import Refused

PANELS = {
    lw.Workbench: {"model", "presets", "tools", "context", "conversations", "chat"},
    lw.ModelPanel: {"model"},
    lw.PresetPanel: {"presets"},
    lw.ToolsPanel: {"tools"},
    lw.ContextPanel: {"context"},
    lw.SessionPanel: {"conversations"},
    lw.ChatPanel: {"chat"},
}
FAILURE = Raw({"error": "Out of memory"}, 500)
PULL = Say(calls=[call("pull_model", {"model_name": "Qwen3-0.6B-GGUF"})])


def calls(turn):
    return [part for part in turn["parts"] if part["kind"] == "call"] if turn else []


def tool(browser, name):
    return next(tool for group in browser.tools["groups"] for tool in group["tools"] if tool["name"] == name)


def test_each_panel_shows_its_parts_and_leaves_nothing_behind(session):
    def census():
        tasks = loop.call(lambda: len(asyncio.all_tasks()))
        threads = [thread for thread in threading.enumerate() if "process_request" not in thread.name]
        return tasks, len(threads), len(session._state.status._listeners), len(ipywidgets.widget._instances)

    session.chat("Hi")
    before = census()
    panels = [kind(session) for kind in PANELS]
    assert census() > before
    for panel, parts in zip(panels, PANELS.values(), strict=True):
        assert isinstance(panel, ipywidgets.Box)
        assert {name for name in PANELS[lw.Workbench] if getattr(panel.children[0], name)} == parts
        panel.close()
    eventually(lambda: census() == before)


def test_no_server_is_said_and_a_message_is_refused(open_session, show, nowhere):
    browser = show(open_session(base_url=nowhere))
    eventually(lambda: "No server answers" in browser.model["problem"])
    assert (browser.model["server"]["state"], browser.model["offer"]) == ("down", None)
    with pytest.raises(Refused, match="No server answers"):
        browser.do("send", text="Precious")


def test_a_missing_or_unloaded_model_is_not_called_running(open_session, show):
    browser = show(open_session(model="smol-z")).connected()
    assert "has no model 'smol-z'. Did you mean" in browser.model["problem"]
    assert "once a model answers" in browser.presets["verdict"]["notes"][0]
    browser.do("select_model", name="smol-b")
    assert (browser.model["problem"], browser.model["offer"]) == ("", "load")
    assert "not loaded" in browser.presets["verdict"]["notes"][0]
    browser.do("load", name="smol-b")
    assert browser.presets["verdict"]["notes"] == ["Nothing to apply: this is what is running."]


def test_a_server_that_hangs_and_comes_back(session, show, lemonade, monkeypatch):
    monkeypatch.setattr("lemon_widgets.backends.server._LOOK_SECONDS", 0.3)
    monkeypatch.setattr("lemon_widgets.widgets.actions._WATCH_SECONDS", 0.05)
    browser, awake, route = show(session).connected(), threading.Event(), lemonade.route
    lemonade.route = lambda *request: awake.wait(60) and route(*request)
    eventually(lambda: "has not answered" in browser.model["problem"])
    monkeypatch.setattr("lemon_widgets.backends.server._LOOK_SECONDS", 60)
    awake.set()
    eventually(lambda: (browser.model["server"]["state"], browser.model["problem"]) == ("up", ""))


def test_a_closed_session_is_said(session, show):
    browser = show(session)
    session.close()
    eventually(lambda: "closed" in browser.model["problem"])


def test_clicks_that_arrive_together_keep_their_order(session, show):
    browser = show(session)
    for result in [
        browser.start("set_tool", name=f"t{n // 2}", state="on" if n % 2 == 0 or n > 9 else "demand")
        for n in range(14)
    ]:
        result()
    assert session.get_enabled_tools() == ["t5", "t6"]


def test_a_reply_travels_once_in_batches_and_again_on_request(session, show, lemonade):
    browser = show(session, lw.ChatPanel)
    lemonade.say(Say(text := "word " * 500, delay=0.001, hold=(release := threading.Event())))
    outcome = browser.start("send", text="Go")

    def deltas():
        return [message for message in browser.messages if message["type"] == "delta"]

    eventually(lambda: "".join(delta["text"] for delta in deltas()) == text)
    assert [delta["n"] for delta in deltas()] == list(range(1, len(deltas()) + 1))
    browser.do("resend")
    eventually(lambda: (deltas()[-1]["text"], deltas()[-1].get("key")) == (text, browser.live["key"]))
    release.set()
    assert outcome() == {"recorded": True, "whole": True, "said": "The reply is complete.", "evident": True}


def test_a_long_history_sends_one_page(session, show):
    session.set_history(turns(3000))
    browser = show(session, lw.ChatPanel)
    assert (browser.chat["earlier"], len(json.dumps(browser.chat)) < 10_000) == (2980, True)
    browser.do("show_earlier")
    assert browser.chat["earlier"] == 2880


def test_a_stream_that_ends_early_is_not_called_complete(session, show, lemonade):
    lemonade.say(Say("Half", finish=None))
    browser = show(session)
    assert "the stream ended early" in browser.do("send", text="Go")["said"]
    assert "the stream ended early" in browser.chat["turns"][0]["ending"]


def test_a_click_on_a_turn_that_has_gone_does_nothing(session, show, lemonade):
    session.chat("Old")
    browser = show(session)
    [old] = browser.chat["turns"]
    session.new_conversation()
    session.chat("New")
    with pytest.raises(Refused, match="no longer in the conversation"):
        browser.do("edit", turn=old["id"], text="Edited")
    assert len(lemonade.chats) == 2


def test_try_both_asks_from_one_history_and_changes_nothing_until_a_choice(open_session, show, lemonade):
    session = open_session()
    session.chat("First")
    session.chat("Second")
    browser = show(session)
    lemonade.say("Left", Say("Right", hold=(release := threading.Event())))
    outcome = browser.start("try_both", **browser.draft("quick-chat"), stamp="s")
    eventually(lambda: browser.live and browser.trial["sides"][1]["state"] == "running")
    assert browser.model["preset"] == "Default"
    assert texts(open_session().get_history())[-1] == "reply 2"  # as after a restart at this moment
    release.set()
    assert outcome()["said"] == "Both presets answered."
    left, right = (texts(chat["messages"]) for chat in lemonade.chats[2:])
    assert left == right[1:] == ["First", "reply 1", "Second"]
    assert (session.preset.name, texts(session.get_history())[-1]) == ("Default", "reply 2")
    [window] = (
        c for c in browser.do("check", **browser.draft("quick-chat"))["changes"] if c["field"] == "ctx_size"
    )
    assert window["sides"][0] != window["sides"][1]  # although the trial has left the model loaded so
    browser.do("use_side", side=1)
    assert browser.trial is None
    for kernel in (session, open_session()):
        assert (kernel.preset.name, texts(kernel.get_history())[-1]) == ("Quick Chat", "Right")


def test_try_both_runs_a_tool_once_for_the_same_arguments(session, show, lemonade):
    sent = []
    session.chat("Hi")

    @session.add_tool(enabled=True)
    def mail(to: str) -> str:
        sent.append(to)
        return f"sent {len(sent)}"

    both = [call("mail", {"to": "ann"}, "a"), call("mail", {"to": "bo"}, "b")]
    lemonade.say(Say(calls=both[:1]), "Left", Say(calls=both), "Right")
    (browser := show(session)).do("try_both", **browser.draft(seed="1"), stamp="s")
    results = ['sent 1\n[Result of mail({"to": "ann"})]', 'sent 2\n[Result of mail({"to": "bo"})]']
    assert (sent, texts(lemonade.chats[-1]["messages"])[-2:]) == (["ann", "bo"], results)


def test_try_both_says_what_failed_and_goes_when_it_is_out_of_date(session, show, lemonade):
    session.chat("Hi")
    browser = show(session)
    lemonade.say(FAILURE, FAILURE)
    outcome = browser.do("try_both", **browser.draft(seed="1"), stamp="s")
    assert (outcome["failed"], outcome["said"].count("Out of memory")) == (True, 2)
    assert [side["turn"] for side in browser.trial["sides"]] == [None, None]
    session.chat("On we go")
    eventually(lambda: browser.trial is None)


def test_stop_ends_both_sides_of_a_trial(session, show, lemonade):
    session.chat("Hi")
    browser = show(session)
    lemonade.say(Say("Left", hold=threading.Event()))
    outcome = browser.start("try_both", **browser.draft(seed="1"), stamp="s")
    eventually(lambda: any(message.get("text") == "Left" for message in browser.messages))
    browser.do("stop")
    assert "Not asked" in outcome()["said"]
    assert (len(lemonade.chats), texts(session.get_history())) == (2, ["Hi", "reply 1"])


def test_each_call_shows_its_own_state_time_and_output(open_session, show, lemonade, capsys):
    session, release, streams = open_session(), threading.Event(), (sys.stdout, sys.stderr)

    @session.add_tool(enabled=True)
    def work(name: str) -> str:
        """Work."""
        print(f"10%\r100% of {name}")
        return {"quick": lambda: "ok", "slow": lambda: release.wait(60) and "late"}[name]()

    browser = show(session)
    lemonade.say(Say(calls=[call("work", {"name": name}, name) for name in ("slow", "quick", "bad")]))
    outcome = browser.start("send", text="Go")
    eventually(lambda: [each["state"] for each in calls(browser.live)] == ["running", "done", "failed"])
    release.set()
    outcome()
    shown = calls(show(open_session()).chat["turns"][0])
    assert [(each["printed"], each["result"], each["seconds"] >= 0) for each in shown] == [
        ("100% of slow\n", "late", True),
        ("100% of quick\n", "ok", True),
        ("100% of bad\n", "Error: KeyError: 'bad'", True),
    ]
    assert (capsys.readouterr().out, (sys.stdout, sys.stderr)) == ("", streams)


def test_always_can_be_revoked_and_stop_withdraws_a_call(open_session, show, lemonade):
    session = open_session(preset="Assistant")
    session.set_enabled_tools(["pull_model"])
    browser = show(session)

    def asked():
        return eventually(lambda: next((each["approval"] for each in calls(browser.live)), None))

    lemonade.say(PULL, "Fetched", PULL)
    outcome = browser.start("send", text="Fetch")
    browser.do("approve", approval=asked(), answer="always")
    outcome()
    assert tool(browser, "pull_model")["always"]
    browser.do("revoke", name="pull_model")
    outcome = browser.start("send", text="Again")
    approval = asked()
    browser.do("stop")
    outcome()
    browser.do("approve", approval=approval, answer="once")
    assert [each["state"] for turn in browser.chat["turns"] for each in calls(turn)] == ["done", "stopped"]
    assert len(lemonade.posted("/pull")) == 1


def test_a_failed_server_shows_its_log_and_can_be_retried(session, show):
    server = Path(__file__).parents[1] / "fakes" / "mcp_server.py"
    code = f"import os, runpy, sys; os.path.exists('token') or sys.exit('No token'); runpy.run_path({str(server)!r})"
    session.add_mcp_server("flaky", command=sys.executable, args=["-c", code, "flaky"])
    browser = show(session, lw.ToolsPanel)
    browser.do("set_server", name="flaky", on=True)
    group = browser.tools["groups"][0]
    assert (group["server"]["state"], "No token" in group["server"]["failure"]) == ("failed", True)
    Path("token").touch()
    browser.do("list_tools")
    group = browser.tools["groups"][0]
    assert (group["server"], bool(group["tools"])) == ({"on": True, "state": "running", "failure": ""}, True)


def test_the_meter_and_the_tab_agree_and_the_summary_shows_once(session, show, lemonade):
    session.set_history(turns(8, words=30))
    lemonade.say("They talked about numbers.")
    session.compact()
    session.chat("What was question 0?")
    browser = show(session).connected()
    preview = browser.do("preview", text="")
    assert browser.model["meter"] == browser.context["meter"]
    assert sum(browser.model["meter"]["parts"].values()) == preview["tokens"]
    assert json.dumps([browser.context, preview]).count("They talked about numbers.") == 1


def test_conversations_are_listed_opened_and_exported(session, show):
    session.chat("Why is df[df.a < 3] empty?")
    browser = show(session, lw.SessionPanel)
    browser.do("new_conversation")
    session.chat("Other")
    new, old = browser.do("list_conversations")["items"]
    assert [(each["title"], each["open"]) for each in (new, old)] == [
        ("Other", True),
        ("Why is df[df.a < 3] empty?", False),
    ]
    file = browser.do("export_conversation", conversation=old["id"], turns=1, title=old["title"])
    assert file["name"] == "why-is-df-df-a-3.md"
    assert "## You\n\nWhy is df[df.a < 3] empty?\n" in file["text"]
    browser.do("save_copy", name="other")
    browser.do("open_conversation", conversation=old["id"])
    assert texts(session.get_history())[1] == "reply 1"
    [file] = browser.do("list_conversations")["files"]
    assert "Loaded 1 turn" in browser.do("load_session", name=file)["said"]
    with pytest.raises(Refused, match="Type something"):
        browser.do("save_copy", name=" ")
