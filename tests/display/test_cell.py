"""Cells in a real kernel: their output, their ids, interrupts, approvals and the magic."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import nbformat
import pytest

from tests.conftest import eventually, texts
from tests.fakes import Raw, Say, call
from tests.kernel import Kernel

SETUP = "import lemon_widgets as lw\nsession = lw.Session()\nhot = lw.Preset(name='Hot', recipe_options={'ctx_size': 512})"
ASKED = "[m['content'] for m in session.get_history()[::2]]"


@pytest.fixture
def start(lemonade, tmp_path):
    def start(notebook="My notes.ipynb"):
        (tmp_path / notebook).write_text("{}")
        return Kernel(
            tmp_path,
            os.environ | {"LEMON_BASE_URL": lemonade.url, "JPY_SESSION_NAME": str(tmp_path / notebook)},
        )

    return start


@pytest.fixture
def kernel(start):
    with start() as kernel:
        kernel.run(SETUP, "setup")
        yield kernel


def test_a_reply_shows_once_as_safe_markdown(kernel, lemonade, tmp_path):
    lemonade.say(
        Say(
            "**Hi** <img src=x> ![a](http://example.org/a.png)\n```html\n<b>\n```", reasoning="Hm", delay=0.05
        )
    )
    (shown,) = kernel.run("reply = session.chat('Hello')\nreply", "a").displays
    assert (
        "**Hi** &lt;img src=x> [image: a](http://example.org/a.png)\n\n```html\n<b>\n```"
        in shown["text/markdown"]
    )
    assert "<details><summary>Reasoning" in shown["text/markdown"]
    assert kernel.run("reply", "b").markdown == shown["text/markdown"]
    assert "replayed" in kernel.run("reply = session.chat('Hello')", "a").markdown
    assert (tmp_path / "My notes.lemon.jsonl").exists()


def test_cells_run_again_edited_and_added(kernel, start, lemonade):
    for cell in "abc":
        kernel.run(f"session.chat('{cell}')", cell)
    kernel.run("session.chat('a')", "a")
    kernel.run("session.chat('a')", "d")  # the same words in a new cell
    assert (kernel.value(ASKED), len(lemonade.chats)) == (list("abca"), 4)
    kernel.run("session.chat('B')", "b")
    kernel.run("session.chat('c')", "c")
    assert kernel.value(ASKED) == list("aBc")
    kernel.run("session.change_preset(hot)", "preset")
    kernel.run("session.chat('c')", "c")
    assert (texts(lemonade.chats[-1]["messages"])[::2], len(lemonade.chats)) == (list("aBc"), 7)
    with start() as restarted:
        restarted.run(SETUP, "setup")
        restarted.run("session.chat('a')", "a")
        restarted.run("session.chat('new')", "e")
        assert restarted.value(ASKED) == ["a", "new"]
        restarted.run("session.chat('A')", "a")
        assert (restarted.value(ASKED), lemonade.options()["ctx_size"]) == (["A"], 4096)


def test_a_cell_with_loops_and_changes_runs_again_without_a_trace(kernel, lemonade, tmp_path):
    cell = """
for preset in ["Code", hot]:
    session.set_history([])
    session.change_preset(preset)
    session.set_enabled_tools([str(preset)[:5]])
    for _ in range(2):
        session.chat("Again")
"""
    kernel.run(cell, "loop")
    saved, calls = (tmp_path / "My notes.lemon.jsonl").read_bytes(), len(lemonade.requests)
    assert kernel.run(cell, "loop").markdown.count("replayed") == 4
    assert ((tmp_path / "My notes.lemon.jsonl").read_bytes(), len(lemonade.requests)) == (saved, calls)


@pytest.mark.parametrize("code", ["session.chat('Go')", "await session.achat('Go')"])
def test_an_interrupt_stops_the_model_and_keeps_the_text(kernel, lemonade, code):
    lemonade.say(Say("Once upon", hold=threading.Event()))
    request = kernel.start(code, "a")
    eventually(lambda: lemonade.chats)
    threading.Event().wait(0.5)
    kernel.manager.interrupt_kernel()
    ran = kernel.finish(request)
    assert ran.error.startswith(("KeyboardInterrupt", "CancelledError"))
    assert (len(ran.traceback), "are saved" in ran.traceback[-1]) == (3, True)
    assert ["unfinished" in shown["text/markdown"] for shown in (ran.drafts[-1], ran.displays[0])] == [
        True,
        False,
    ]
    assert ("Once upon" in ran.markdown, "stopped" in ran.markdown, lemonade.hung_up.wait(10)) == (
        True,
        True,
        True,
    )
    assert kernel.value("session.get_history()[-1]['content']") == "Once upon"
    kernel.run(code, "a")
    assert kernel.value("[m['content'] for m in session.get_history()]") == ["Go", "reply 2"]


def test_a_blocking_cell_asks_for_approval_with_input(kernel, lemonade):
    kernel.run("session.change_preset('Assistant'); session.set_enabled_tools(['pull_model'])", "tools")
    pull = Say(calls=[call("pull_model", {"model_name": "Qwen3-0.6B-GGUF"})])
    other = Say(calls=[call("pull_model", {"model_name": "smol-b"})])
    lemonade.say(pull, "Nobody", pull, "Denied", pull, other, "Done")
    kernel.run("session.chat('With no stdin')", "a")
    assert "pull_model" in kernel.run("session.chat('Ask')", "b", typed=["n"]).prompts[0]
    assert lemonade.posted("/pull") == []
    kernel.run("session.chat('Ask again')", "c", typed=["always"])
    assert len(lemonade.posted("/pull")) == 2


def test_a_cell_asks_for_the_panels_approval_that_it_waits_behind(kernel, lemonade):
    kernel.run("session.change_preset('Assistant'); session.set_enabled_tools(['pull_model'])", "tools")
    lemonade.say(Say(calls=[call("pull_model", {"model_name": "Qwen3-0.6B-GGUF"})]), "Fetched", "Second")
    send = {"id": "1", "action": "send", "details": {"text": "From the panel"}}
    kernel.run(f"lw.ChatPanel(session).children[0]._handle_custom_msg({send}, [])", "panel")
    eventually(lambda: lemonade.chats)
    assert "pull_model" in kernel.run("session.chat('From a cell')", "a", typed=["y"]).prompts[0]
    assert (kernel.value("session.get_history()[-1]['content']"), len(lemonade.posted("/pull"))) == (
        "Second",
        1,
    )


def test_run_all_ends_on_the_side_of_try_both_that_was_chosen(start, lemonade):
    clicks = """
import sys; sys.path.insert(0, {root!r})
from tests.panels import Browser
browser = Browser(lw.Workbench(session))
browser.do("try_both", **browser.draft("quick-chat"), stamp="")
browser.do("use_side", side=1)"""
    for more in (clicks.format(root=str(Path(__file__).parents[2])), "pass"):
        with start() as kernel:
            kernel.run(SETUP, "setup")
            kernel.run("session.chat('Hi')", "a")
            kernel.run(more, "clicks")
            ended = kernel.value("(session.preset.name, session.get_history()[-1]['content'])")
        assert (ended, len(lemonade.chats)) == (("Quick Chat", "reply 3"), 3)


def test_an_expected_error_is_its_message_and_a_bug_keeps_its_traceback(kernel, lemonade):
    kernel.run("%load_ext lemon_widgets", "load")
    lemonade.responder = lambda body: Raw({"error": "Out of memory"}, 500)
    said = [
        "ServerError: The server said: Out of memory",
        "Nothing was saved: the message is not in the conversation.",
    ]
    assert kernel.finish(kernel.start("%%lemon\nHi", "a")).traceback == said
    assert kernel.finish(kernel.start("x = 1\nsession.chat('Hi')", "b")).traceback == [
        "Line 2: session.chat('Hi')",
        *said,
    ]
    assert "Traceback" in "".join(kernel.finish(kernel.start("session.chat()", "c")).traceback)


def test_an_untitled_notebook_resumes_only_its_own_file(start):
    def history(cell):
        with start("Untitled.ipynb") as kernel:
            shown, found = kernel.run(SETUP, cell).markdown, kernel.value(ASKED)
            kernel.run(f"session.chat('{cell}')", f"{cell}-chat")
            return found, "earlier notebook" in shown

    assert [history(cell) for cell in "aabb"] == [([], False), (["a"], False), ([], True), (["b"], False)]


def test_a_renamed_notebook_is_offered_its_old_file(kernel, start):
    kernel.run("session.chat('a')", "a")
    with start("Renamed.ipynb") as renamed:
        assert "session.load('My notes.lemon.jsonl')" in renamed.run(SETUP, "setup").markdown
        renamed.run("session.load('My notes.lemon.jsonl')", "adopt")
        assert "replayed" in renamed.run("session.chat('a')", "a").markdown


@pytest.mark.parametrize(
    "runner",
    [
        ["pytest", "--nbval-lax", "-p", "no:cacheprovider"],
        ["nbconvert", "--execute", "--to", "notebook", "--stdout"],
    ],
    ids=["nbval", "nbconvert"],
)
def test_a_notebook_recorded_by_hand_replays_unattended(kernel, tmp_path, nowhere, runner):
    sources = {
        "setup": SETUP,
        "late": "r = session.chat('Run last')",
        "a": "r = session.chat('Go on')",
        "b": "r = session.chat('Go on')",
    }
    for cell in ("a", "b", "late"):
        kernel.run(sources[cell], cell)
    cells = [nbformat.v4.new_code_cell(source, id=cell) for cell, source in sources.items()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "My notes.ipynb")
    (tmp_path / "Parent.ipynb").write_text("{}")
    saved = (tmp_path / "My notes.lemon.jsonl").read_bytes()
    env = os.environ | {"LEMON_BASE_URL": nowhere, "JPY_SESSION_NAME": str(tmp_path / "Parent.ipynb")}
    done = subprocess.run(
        [sys.executable, "-m", *runner, "My notes.ipynb"],
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "My notes.lemon.jsonl").read_bytes() == saved


def test_the_magic(kernel, lemonade):
    kernel.run("%load_ext lemon_widgets\ncity = 'Oslo {{city}}'", "load")
    cell = '%%lemon --preset "quick chat" -o answer\nAbout {{ city }}: {"a": {"b": 1}} \\{{city}} $city\n'
    assert len(kernel.run(cell, "magic").displays) == 1
    assert texts(lemonade.chats[0]["messages"])[1] == 'About Oslo {{city}}: {"a": {"b": 1}} {{city}} $city'
    kernel.run(cell, "magic")
    assert kernel.value("(answer.replayed, answer.preset_name, session.preset.name)") == (
        True,
        "Quick Chat",
        "Default",
    )
    assert "Did you mean 'city'" in kernel.finish(kernel.start("%%lemon\n{{ctiy}}", "typo")).error
    assert "Usage: %%lemon" in kernel.finish(kernel.start("%%lemon --what\nHi", "typo")).error


def test_an_old_call_in_a_new_cell_is_real(kernel, lemonade):
    for cell, name in [("one", "Thorough"), ("two", "Quick Chat")]:
        kernel.run(f"session.change_preset('{name}')\nsession.chat('{cell}')", cell)
    kernel.run(SETUP, "setup")
    kernel.run("session.change_preset('Thorough')", "three")
    kernel.run(SETUP, "setup")
    assert (kernel.value("session.preset.name"), lemonade.options()["ctx_size"]) == ("Thorough", 8192)


def test_a_cell_that_replaces_the_history_is_inserted(kernel, lemonade):
    cells = {
        "setup": SETUP,
        "a": "session.chat('a')",
        "clear": "session.set_history([])",
        "b": "session.chat('b')",
    }
    for cell in ["a", "b", *cells, *cells]:
        kernel.run(cells[cell], cell)
    assert (kernel.value(ASKED), len(lemonade.chats)) == (["b"], 3)
    kernel.run("session.load(session.save_copy('copy'))", "load")
    kernel.run("other = lw.Session('other'); other.chat('c'); session.load(other.path)", "load again")
    kernel.run(cells["b"], "b")
    assert (kernel.value(ASKED), len(lemonade.chats)) == (["c"], 4)
