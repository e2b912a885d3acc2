"""What the chat and the tabs keep, and what they say."""

import base64
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import lemon_widgets as lw
from lemon_widgets.display.transcript import transcript
from lemon_widgets.widgets import mentions
from lemon_widgets.widgets.wording import PHRASES, for_panel
from tests.conftest import eventually, texts, turns
from tests.fakes import Say, call
from tests.fakes.base import said
from tests.panels import Refused


@pytest.fixture
def variables(monkeypatch):
    kernel = SimpleNamespace(user_ns={"reviews": "Too salty", "sales": "Up by 3"}, user_ns_hidden={})
    monkeypatch.setattr(mentions, "shell", lambda: kernel)
    return kernel.user_ns


def rows(browser):
    return {tool["name"]: tool["state"] for group in browser.tools["groups"] for tool in group["tools"]}


def last_call(browser):
    return [part for part in browser.chat["turns"][-1]["parts"] if part["kind"] == "call"][-1]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Sum up @reviews, then (@sales).", ["reviews", "sales"]),
        ("@reviews", ["reviews"]),
        ("看看@reviews", ["reviews"]),
        ("Mail me@sales.org or `@sales`", []),
        ("Why?\n@cache\n@app.route('/')\ndef f(): pass\n```\n@x\n```", []),
    ],
)
def test_what_a_text_names(text, names):
    assert mentions.names_in(text) == names


def test_what_the_text_names_is_attached_also_after_an_edit(session, show, lemonade, variables):
    browser = show(session)
    assert "no such variable: @john" in browser.do("send", text="Tell @john of @reviews")["said"]
    assert "Too salty" in said(lemonade.chats[-1]["messages"][-1])
    del variables["reviews"]
    for text, sent in [("Both @reviews and @sales", (True, True)), ("Only @sales", (False, True))]:
        browser.do("edit", turn=browser.chat["turns"][0]["id"], text=text)
        message = said(lemonade.chats[-1]["messages"][-1])
        assert ("Too salty" in message, "Up by 3" in message) == sent


def test_a_file_needs_no_text_and_a_message_is_sent_once(session, show, lemonade):
    browser = show(session)
    browser.do("upload", key="k", name="a.txt", size=4, start=0, data=base64.b64encode(b"Ripe").decode())
    message = {"key": "m", "text": "", "attached": [{"key": "k", "name": "a.txt"}]}
    assert browser.do("send", **message) == browser.do("send", **message)
    assert ["Ripe" in said(chat["messages"][-1]) for chat in lemonade.chats] == [True]
    assert browser.chat["title"] == "a.txt"


@pytest.mark.parametrize("way", ["direct", "enable_tool", "code"])
def test_a_tool_that_is_off_cannot_be_called(open_session, show, lemonade, way):
    ran = []

    def wipe() -> str:
        """Wipe the disk."""
        ran.append(1)
        return "wiped"

    def other() -> str:
        """Something else."""
        return ""

    (first := open_session()).add_tool(wipe, enabled=True)
    show(first).do("set_tool", name="wipe", state="off")
    session = open_session()
    for tool in (wipe, other):
        session.add_tool(tool)
    if way == "code":
        session.set_enabled_tools(["wipe"])
    enabling = [Say(calls=[call("enable_tool", {"tools": ["wipe"]})])] * (way == "enable_tool")
    lemonade.say(*enabling, Say(calls=[call("wipe", {})]), "Done")
    browser = show(session)
    browser.do("send", text="Wipe it")
    assert (ran, session.get_blocked_tools(), rows(browser)) == (
        [],
        ["wipe"],
        {"wipe": "off", "other": "demand", "query_table": "demand"},
    )
    assert "Wipe the disk" not in str(lemonade.chats)
    browser.do("set_tool", name="wipe", state="on")
    assert (session.get_blocked_tools(), session.get_enabled_tools()) == ([], ["wipe"])


def test_the_tools_tab_shows_what_the_model_will_be_offered(session, show):
    browser = show(session)
    session.change_preset("Assistant")
    browser.do("list_tools")
    browser.do("set_tool", name="list_models", state="on")
    session.chat("Once", preset="Default")
    session.change_preset("Code")
    session.chat("Elsewhere")
    assert session.snapshot(tools=True).tools.servers["lemonade"] != "running"
    session.change_preset("Assistant")
    browser.do("list_tools")
    assert rows(browser)["list_models"] == "on"


def test_a_lemon_tool_that_fails_is_shown_as_failed(session, show, lemonade):
    session.change_preset("Assistant")
    session.set_enabled_tools(["get_model_info"])
    lemonade.say(Say(calls=[call("get_model_info", {"model_name": "nothing"})]), "Sorry")
    (browser := show(session)).do("send", text="Tell me")
    assert ("nothing" in last_call(browser)["result"], last_call(browser)["state"]) == (True, "failed")


def test_a_figure_that_a_tool_draws_is_shown_with_its_call(session, show, lemonade):
    import matplotlib as mpl

    mpl.use("agg")
    from matplotlib import pyplot as plt

    @session.add_tool(enabled=True)
    def plot() -> str:
        """Plot the sales."""
        plt.plot([1, 2])
        return "Plotted"

    lemonade.say(Say(calls=[call("plot", {})]), "There")
    (browser := show(session)).do("send", text="Plot")
    [key] = last_call(browser)["pictures"]
    assert browser.do("attachment", key=key)["url"].startswith("data:image/png")
    assert plt.get_fignums() == []


def test_a_conversation_is_one_row_and_opens_where_it_was_left(session, show):
    session.chat("Pears")
    session.retry()
    session.edit(0, "Plums")
    session.chat("More")
    session.undo()
    session.new_conversation()
    session.chat("Other")
    browser = show(session)
    [row] = browser.do("list_conversations", search="pears")["items"]
    assert (row["title"], row["turns"], len(row["branches"])) == ("Plums", 1, 3)
    browser.do("rename_conversation", conversation=row["id"], title="Fruit")
    browser.do("open_conversation", conversation=row["id"])
    assert (browser.chat["title"], texts(session.get_history())[::2]) == ("Fruit", ["Plums"])
    assert len(browser.do("list_conversations")["items"]) == 2


@pytest.mark.parametrize("name", [".", "..", "../out", "/tmp/out"])
def test_a_copy_stays_in_the_folder(session, show, name):
    session.chat("Hi")
    with pytest.raises(Refused, match="plain file name"):
        show(session).do("save_copy", name=name)


def test_a_wrong_address_leaves_the_working_one(session, show, lemonade, nowhere):
    browser = show(session).connected()
    with pytest.raises(Refused, match="the server's button"):
        browser.do("connect", address=nowhere)
    assert (browser.model["server"]["state"], browser.model["server"]["address"]) == ("up", lemonade.url)


def test_a_model_that_is_reloading_is_not_called_loaded(session, show, lemonade, monkeypatch):
    session.load_model()
    browser, release, load = show(session), threading.Event(), lemonade.load_route
    monkeypatch.setattr(lemonade, "load_route", lambda body: release.wait(20) and load(body))
    done = browser.start("apply", **browser.draft(ctx_size="512"))
    eventually(lambda: browser.model["state"] == "loading…")
    release.set()
    done()
    assert browser.model["state"] == "loaded"


def test_each_reworded_phrase_is_one_that_the_session_says():
    package = Path(lw.__file__).parent
    source = "".join(file.read_text("utf-8") for file in package.rglob("*.py") if file.name != "wording.py")
    assert [phrase for phrase in PHRASES if not re.search(phrase, source.replace("{key}", "x_backend"))] == []
    assert for_panel("Or under session.preset.replace(ctx_size=8192).") == "Or under a Context size of 8192."


def test_the_saved_transcript_is_capped_and_says_what_it_lacks(session):
    session.set_history(turns(80, 400))
    session.chat("<script>alert(1)</script>" + "x" * 5000)
    talk = session.snapshot(turns=50).conversation
    html, text = transcript("Title", "Model", talk.turns, talk.length, "a.lemon.jsonl")
    assert len(html) < 62_000 and "<script" not in html
    assert f"the first {81 - text.count('You: ')} turns" in text and "1,025 more characters" in text
