"""The panels without a browser: what they send, and what they leave behind."""

import asyncio
import json
import threading

import ipywidgets
import pytest

import lemon_widgets as lw
from lemon_widgets import loop
from tests.conftest import eventually, turns
from tests.fakes import Say

PANELS = [
    lw.Workbench,
    lw.ModelPanel,
    lw.PresetPanel,
    lw.ToolsPanel,
    lw.ContextPanel,
    lw.SessionPanel,
    lw.ChatPanel,
]


@pytest.fixture
def show():
    shown = []
    yield lambda kind, session: shown.append(kind(session)) or shown[-1]
    for panel in shown:
        panel.close()


def act(view, **action):
    view._handle_custom_msg(action, [])


def test_closed_panels_leave_nothing_behind(session):
    def census():
        tasks = loop.call(lambda: len(asyncio.all_tasks()))
        threads = [thread for thread in threading.enumerate() if "process_request" not in thread.name]
        return tasks, len(threads), len(session._status._listeners), len(ipywidgets.widget._instances)

    session.chat("Hi")
    before = census()
    panels = [kind(session) for kind in PANELS]
    assert census() > before
    for panel in panels:
        panel.close()
    eventually(lambda: census() == before)


def test_the_workbench_opens_with_no_server(open_session, show, nowhere):
    model = show(lw.Workbench, open_session(base_url=nowhere)).children[0]
    eventually(lambda: "No server answers" in model._problem.value["text"])


def test_two_views_agree(session, show):
    first, second = show(lw.PresetPanel, session), show(lw.PresetPanel, session)
    first._picker.value = "code"
    eventually(lambda: second._picker.value == "code")
    act(second._applying._buttons, id="apply")
    eventually(lambda: session.preset.name == "Code" and not first._applying._table.value["rows"])


def test_the_picker_offers_suitable_presets(session, show):
    session.load_model("sd-turbo")
    assert [key for _, key in show(lw.PresetPanel, session)._picker.options] == [
        "default",
        "quality",
        "preview",
        "turbo",
    ]


def test_the_editor_keeps_what_it_has_no_box_for(open_session, show):
    preset = lw.Preset(
        name="Odd",
        sampling={"stop": ["a", "\n"], "presence_penalty": 1, "extra": {"x": 1}},
        system_prompt="P",
    )
    panel = show(lw.PresetPanel, session := open_session(preset=preset))
    panel._editor.boxes["top_k"].value = "many"
    eventually(lambda: "top_k" in panel._invalid.value["text"])
    panel._editor.boxes["top_k"].value = "7"
    eventually(lambda: panel._desk.draft == preset.replace(top_k=7))
    for action, names in [("save", ["Odd"]), ("save_as", ["Odd", "Odd 2"]), ("delete", ["Odd"])]:
        act(panel._keeping, id=action)
        eventually(lambda names=names: [p.name for p in session.list_presets()[11:]] == names)


def test_a_message_that_fails_returns_to_the_box(open_session, show, nowhere):
    panel, sent = show(lw.ChatPanel, open_session(base_url=nowhere)), []
    panel._view.send = sent.append
    act(panel._view, type="send", text="Precious")
    eventually(lambda: panel._status.value["failed"])
    assert sent == [{"type": "restore", "text": "Precious"}]


def test_a_reply_travels_once_in_batches(session, show, lemonade):
    panel, sent = show(lw.ChatPanel, session), []
    panel._view.send = sent.append
    lemonade.say(Say(text := "word " * 500, delay=0.001, hold=(release := threading.Event())))
    act(panel._view, type="send", text="Go")
    eventually(lambda: "".join(message["text"] for message in sent) == text)
    release.set()
    assert [message["n"] for message in sent] == list(range(1, len(sent) + 1))
    assert len(sent) < 250


def test_a_long_history_sends_one_page(session, show):
    session.set_history(turns(3000))
    value = show(lw.ChatPanel, session)._view.value
    assert (value["earlier"], len(json.dumps(value)) < 10_000) == (2980, True)
