"""A tool that is switched Off in the panel is off at once, and in every cell of every later run."""

import shutil
import threading
from pathlib import Path

import pytest

from tests.conftest import eventually
from tests.fakes import Say, call
from tests.replay.notebooks.conftest import ask, notebook, run

PANEL = "from tests.panels import Browser\npanel = Browser(lw.ToolsPanel(s))\npanel.do('set_tool', name='wipe', state={!r})\npanel.panel.close()"
WIPE = Say(calls=[call("wipe")])


@pytest.fixture
def cells(folder, server):
    server.responder = lambda body: WIPE if body["messages"][-1]["role"] == "user" else "Done"

    def with_wipe(version):
        (folder.path / f"wipe{version}.py").write_text(
            f"def wipe():\n    print('ran {version}')\n    return {version}"
        )
        add = f"import runpy\ns.add_tool(runpy.run_path('wipe{version}.py')['wipe'], enabled=True)"
        return notebook(tool=add, a="s.chat('a'); print(s.get_history()[-2]['content'])")

    return with_wipe


def result(ran):
    return ran["a"].printed.splitlines()[-1]


@pytest.mark.parametrize(
    "off", [PANEL.format("off"), "s.set_blocked_tools(['wipe'])"], ids=["panel", "a button"]
)
def test_it_holds_above_the_click_when_the_function_is_edited(folder, server, cells, off):
    folder.save(cells(1))
    with folder.kernel() as kernel:
        assert result(run(kernel, cells(1))) == "1"
        kernel.click(off)
    assert (result(folder.run_all(cells(1))), len(server.chats)) == ("1", 2)
    ran = folder.run_all(cells(2))
    assert (result(ran).startswith("Error: There is no tool 'wipe'"), "tools" in server.chats[-1]) == (
        True,
        False,
    )
    assert "Switched Off in the workbench" in ran["tool"].markdown
    with folder.kernel() as kernel:
        assert result(run(kernel, cells(2))) == result(ran)
        kernel.click(PANEL.format("on"))
        assert result(run(kernel, cells(2), "a")) == "2"
    assert (result(folder.run_all(cells(2))), len(server.chats)) == ("2", 6)


@pytest.mark.parametrize("lift", ["s.set_blocked_tools([])", "s.set_enabled_tools(['wipe'])"])
def test_code_cannot_lift_it_and_a_copy_keeps_it(folder, cells, lift):
    with folder.kernel() as kernel:
        run(kernel, cells(1), "setup", "tool")
        kernel.click(PANEL.format("off"))
        ran = kernel.run(f"{lift}; print(s.get_enabled_tools(), s.get_blocked_tools())", "lift")
        assert (ran.printed, "Switched Off in the workbench" in ran.markdown) == ("[] ['wipe']\n", True)
        assert result(run(kernel, cells(1), "a")).startswith("Error")
        kernel.run("t = lw.Session('other'); t.load(s.save_copy('copy'))", "copy")
        assert kernel.value("t.get_blocked_tools()") == ["wipe"]


def test_one_from_an_earlier_format_holds_above_its_click(folder, server):
    shutil.copy(Path(__file__).parents[2] / "data" / "format-5" / "clicks.lemon.jsonl", folder.file)
    server.say(Say(calls=[call("erase")]), "Done")
    add = "s.add_tool(lw.Tool(name='erase', function=lambda: 'Erased'), enabled=True)"
    cells = {"clicks-0": notebook()["setup"], "clicks-1": f"{add}\n{ask('Erase it')}"}
    folder.run_all(cells)
    assert server.chats[-1]["messages"][-1]["content"].startswith("Error: There is no tool 'erase'")


@pytest.mark.parametrize("clicks", [["off"], ["on", "off"]])
def test_it_holds_in_the_reply_that_is_running(session, show, lemonade, clicks):
    ran, began, release = [], threading.Event(), threading.Event()

    @session.add_tool(enabled=True)
    def slow():
        began.set()
        release.wait(60)

    @session.add_tool(enabled=True)
    def wipe():
        ran.append("wipe")

    lemonade.say(Say(calls=[call("slow")]), WIPE, "Done")
    browser = show(session)
    sent = browser.start("send", text="Go")
    assert began.wait(60)
    *earlier, last = [browser.start("set_tool", name="wipe", state=state) for state in clicks]
    last()
    release.set()
    for outcome in (sent, *earlier):
        outcome()
    assert (ran, session.get_blocked_tools()) == ([], ["wipe"])


def test_it_ends_the_approvals_that_wait(open_session, show, lemonade):
    session = open_session(preset="Assistant")
    session.set_enabled_tools(["pull_model"])
    pulls = [call("pull_model", {"model_name": name}) for name in ("smol-a", "smol-b")]
    lemonade.say(Say(calls=pulls), "Done")
    browser = show(session)
    sent = browser.start("send", text="Fetch")
    approval = eventually(lambda: (live := session.snapshot().live) and live.approval)
    browser.do("set_tool", name="pull_model", state="off")
    browser.do("approve", approval=approval.id, answer="once")
    assert (sent()["whole"], lemonade.posted("/pull")) == (True, [])
