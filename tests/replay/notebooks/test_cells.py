"""Where a call stands: in Run All, in a cell that is run again by hand, and after a restart."""

import os
import re

import pytest

from tests.conftest import turns
from tests.fakes import Raw, Say, call
from tests.replay.notebooks.conftest import ASKED, SETUP, ask, notebook, run
from tests.replay.notebooks.folder import DigestServer

ONLY = SETUP.replace("Session()", "Session(replay='only')")


def test_a_deleted_cell_is_not_sent_and_a_notice_leads_back(folder, server):
    folder.run_all(notebook("a", "mistake", "c"))
    ran = folder.run_all(notebook("a", "c", titles="print([c.turns for c in s.list_conversations()])"))
    assert server.context(ran["c"].printed) == ["a", "c"]
    assert "2 turns have left the conversation, from “mistake” on" in ran["c"].markdown
    assert ran["titles"].printed == "[2, 3]\n"


def test_a_deleted_last_cell_is_not_sent_after_a_restart(folder, server):
    folder.run_all(notebook("a", "mistake"))
    assert "1 turn has left" in folder.run_all(notebook("a"))["a"].markdown
    with folder.kernel() as kernel:
        assert server.context(run(kernel, notebook("new"))["new"].printed) == ["a", "new"]


def test_a_cell_that_is_not_saved_yet_is_not_taken_for_deleted(folder, server):
    folder.save(notebook("a"))
    os.utime(folder.notebook, (1, 1))
    with folder.kernel() as kernel:
        run(kernel, notebook("a", "b"))
        kernel.click("s.change_preset(hot)")
    saved = folder.file.read_bytes()
    ran = folder.run_all(notebook("a", "b"), save=False)
    assert ("has left" in ran["a"].markdown, len(server.chats), folder.file.read_bytes()) == (False, 2, saved)


@pytest.mark.parametrize("is_saved", [True, False])
def test_after_the_setup_cells_a_new_question_continues(folder, server, is_saved):
    cells = notebook(tools="s.set_enabled_tools(['f'])", preset="s.change_preset(hot)", a=ask("a"))
    folder.run_all(cells)
    if is_saved:
        folder.save(cells | {"new": ask("new")})
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "tools", "preset")
        assert kernel.click(f"print({ASKED})").printed == "['a']\n"
        assert server.context(kernel.run(ask("new"), "new").printed) == ["a", "new"]


def test_a_cell_in_the_middle_starts_where_it_started_before(folder, server):
    cells = notebook("a", preset="s.change_preset(hot)", b=ask("b"), c=ask("c"))
    folder.run_all(cells)
    with folder.kernel() as kernel:
        assert "replayed" in run(kernel, cells, "setup", "b")["b"].markdown
        assert server.context(kernel.run(ask("C"), "c").printed) == ["a", "b", "C"]
    assert server.chats[-1]["temperature"] == 2


def test_a_second_notebook_continues_and_replays(folder, server):
    named = SETUP.replace("Session()", "Session('shared')")
    folder.run_all(notebook("a", setup=named))
    folder.notebook = folder.path / "second.ipynb"
    second = {"other setup": named, "b": ask("b")}
    for _ in range(2):
        assert server.context(folder.run_all(second)["b"].printed) == ["a", "b"]
    assert len(server.chats) == 2


def test_the_manuals_idiom_replays(folder, server, nowhere):
    cells = notebook(
        a="print(s.change_preset(s.preset.replace(ctx_size=512)).kind)\n" + ask("a"),
        b="print(s.change_preset(s.preset.replace(temperature=1.5)).kind)\n" + ask("b"),
    )
    first, again = folder.run_all(cells), folder.run_all(cells | {"setup": ONLY}, url=nowhere)
    assert [ran.printed for ran in again.values()] == [ran.printed for ran in first.values()]
    assert (again["a"].printed.split()[0], again["b"].printed.split()[0]) == ("reload", "live")


def test_a_preset_cell_run_again_keeps_the_conversation(folder, server):
    with folder.kernel() as kernel:
        run(kernel, notebook(preset="s.change_preset('Code')", a=ask("a"), b=ask("b")))
        kernel.run("s.change_preset(hot)", "preset")
        assert server.context(kernel.run(ask("c"), "c").printed) == ["a", "b", "c"]
    assert server.chats[-1]["temperature"] == 2


def test_a_cell_whose_model_enabled_a_tool_replays_by_hand(folder, server):
    cells = notebook("Enable g", "b", setup=SETUP + "\ns.add_tool(lw.Tool(name='g', function=str))")
    with folder.kernel() as kernel:
        run(kernel, cells)
        saved = folder.file.read_bytes()
        run(kernel, cells, "Enable g", "b")
        assert (kernel.value("s.get_enabled_tools()"), len(server.chats)) == (["g"], 3)
    assert folder.file.read_bytes() == saved


def test_a_failed_cell_leaves_the_conversation_as_it_was(folder, server):
    with folder.kernel() as kernel:
        run(kernel, notebook("a", "b"))
        server.say(Raw({"error": "boom"}, 500))
        assert "boom" in kernel.execute(ask("A"), "a").error
        assert kernel.value(ASKED) == ["a", "b"]


def test_a_changed_tool_asks_again_and_is_stale_with_no_server(folder, server, nowhere):
    def cells(factor):
        (folder.path / f"tools{factor}.py").write_text(f"def scale(x: int):\n    return x * {factor}")
        return notebook(
            tool=f"import runpy\ns.add_tool(runpy.run_path('tools{factor}.py')['scale'], enabled=True)",
            a=ask("a"),
        )

    server.say(Say(calls=[call("scale", {"x": 1})]))
    folder.run_all(cells(2))
    assert "↻ replayed" in folder.run_all(cells(2))["a"].markdown
    assert "stale" in folder.run_all(cells(3), url=nowhere)["a"].markdown
    assert "↻ replayed" not in folder.run_all(cells(3))["a"].markdown
    assert len(server.chats) == 3


@pytest.mark.parametrize("setup", [SETUP, ONLY], ids=["no server", "only"])
def test_with_no_model_a_cell_shows_its_own_reply_as_stale(folder, server, nowhere, setup):
    first = folder.run_all(notebook("a", "b", "c"))
    saved, shown = folder.file.read_bytes(), "r = s.chat('c'); print(r.text, r.stale, len(s.get_history()))"
    ran = folder.run_all(notebook("a", c=shown, setup=setup), url=nowhere)
    assert ran["c"].printed == f"{first['c'].printed.strip()} True 4\n"
    assert ("stale" in ran["c"].markdown, folder.file.read_bytes()) == (True, saved)
    with folder.kernel(nowhere) as kernel:
        run(kernel, notebook("a", setup=setup))
        assert kernel.execute(ask("c edited"), "c").error
        assert kernel.execute("s.change_preset(hot); s.chat('c')", "c").error
    assert server.context(folder.run_all(notebook("a", "c"))["c"].printed) == ["a", "c"]


def test_a_helper_that_opens_a_session_for_each_message(folder, server):
    helper = "import lemon_widgets as lw\ndef say(text):\n    with lw.Session() as s:\n        print(s.chat(text).text)"
    cells = {"setup": helper, "x": "for text in 'aab': say(text)", "y": "say('c')"}
    first = folder.run_all(cells)
    saved = folder.file.read_bytes()
    assert server.context(first["y"].printed) == list("aabc")
    assert (folder.run_all(cells)["y"].printed, folder.file.read_bytes()) == (first["y"].printed, saved)
    assert server.context(folder.run_all(cells | {"x": "say('A')"})["y"].printed) == ["A", "c"]


@pytest.mark.parametrize("mode", ["True", "'only'"])
def test_a_later_session_can_replay_from_the_first_message(folder, server, mode):
    again = f"with lw.Session(replay={mode}) as t:\n    print(t.chat('a').replayed, t.chat('b').replayed)"
    ran = folder.run_all(notebook("a", "b", "c", again=again, d=ask("d")))
    assert (ran["again"].printed, server.context(ran["d"].printed)) == ("True True\n", list("abcd"))


def test_a_new_cell_that_repeats_the_first_message_continues(folder, server):
    folder.run_all(cells := notebook("Go on", "b"))
    folder.save(cells := cells | {"new": ask("Go on")})
    with folder.kernel() as kernel:
        assert server.context(run(kernel, cells, "setup", "new")["new"].printed) == ["Go on", "b", "Go on"]


def test_a_loaded_conversation_replays_and_stays_whole(folder, server):
    source = "t = lw.Session('source'); t.chat('a'); t.chat('b'); s.load(t.path)"
    ran = folder.run_all(notebook(load=source, a=ask("a"), c=ask("c")))
    assert ("replayed" in ran["a"].markdown, server.context(ran["c"].printed)) == (True, list("abc"))


def test_the_sessions_cell_asks_too_and_runs_again(folder, server):
    folder.save(cells := notebook("b", setup=f"{SETUP}\n{ask('a')}"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        run(kernel, cells, "setup")
        assert kernel.value(ASKED) == ["a", "b"]
        folder.save(cells := notebook("x", "b", setup=cells["setup"]))
        assert server.context(run(kernel, cells)["b"].printed) == ["a", "x", "b"]


def test_split_retried_and_summarised_cells_are_stale_too(folder, nowhere):
    last = "s.retry(); s.edit(-1, 'C'); s.compact(); s.correct_summary('Mine')"
    folder.run_all(notebook("a", b=ask("b", "c"), last=last))
    cells = notebook("b", "c", last=last, shown=f"print({ASKED})")
    assert folder.run_all(cells, url=nowhere)["shown"].printed == "['b', 'C']\n"


def test_a_second_unnamed_session_is_told_to_take_a_name(folder, server):
    cells = notebook(
        "a", second="t = lw.Session(preset=hot)", b="t.chat('b')", c=ask("c"), named="u = lw.Session('u')"
    )
    for _ in range(2):
        ran = folder.run_all(cells)
        assert ("give it a name" in ran["second"].markdown, ran["named"].markdown) == (True, "")
        assert [body.get("temperature") for body in server.chats] == [None, 2, None]


def test_a_comparison_on_a_second_server_is_asked_there(folder, server, nowhere):
    def cells(url):
        compare = "print(s.compare('p', hot).rows[0].text)"
        return notebook(one=compare, url=f"url = {url!r}", move="s.set_base_url(url)", two=compare)

    with DigestServer() as other:
        other.say("From the other")
        first = folder.run_all(cells(other.url))
    again = folder.run_all(cells(nowhere), url=nowhere)
    assert (again["one"].printed, again["two"].printed) == (first["one"].printed, "From the other\n")
    assert "127.0.0.1" not in folder.file.read_text()


def test_equal_rows_of_a_comparison_replay_one_by_one(folder, server):
    server.say(*"123")
    cells = notebook(a="print([row.text for row in s.compare(['x', 'y', 'x'], hot).rows])")
    assert [folder.run_all(cells)["a"].printed for _ in range(2)] == ["['1', '2', '3']\n"] * 2


def test_conversations_from_code_replay(folder, server):
    back = (
        "s.open_conversation(s.list_conversations()[1].id)\nprint([c.title for c in s.list_conversations()])"
    )
    cells = notebook(
        "a",
        new="s.new_conversation()",
        x=ask("x"),
        back=back,
        b=ask("b"),
        more="s.new_conversation()",
        z=ask("z"),
    )
    first = folder.run_all(cells)
    saved = folder.file.read_bytes()
    assert server.context(first["b"].printed) == ["a", "b"]
    assert [ran.printed for ran in folder.run_all(cells).values()] == [ran.printed for ran in first.values()]
    assert folder.file.read_bytes() == saved


def test_vs_code_numbers_its_cells_anew_at_each_opening(folder, server):
    def run_all(cells):
        folder.save(cells)
        with folder.kernel() as kernel:
            for number, code in enumerate(cells.values()):
                kernel.run(code, f"vscode-notebook-cell:{folder.notebook}#W{number}sZmlsZQ%3D%3D")
            kernel.run(cells["b"], f"vscode-notebook-cell:{folder.notebook}#W{number}sZmlsZQ%3D%3D")
            return kernel.value(ASKED)

    cells = notebook("a", again=ask("a"), b=ask("b"))
    assert run_all(cells) == run_all({"new": "x = 1"} | cells) == list("aab")
    assert (len(server.chats), str(folder.path) in folder.file.read_text()) == (3, False)


def test_a_notebook_that_is_renamed_under_its_kernel_keeps_its_file(folder):
    folder.save(cells := notebook("a"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        folder.notebook.rename(folder.path / "final.ipynb")
        assert "replayed" in run(kernel, cells)["a"].markdown
        assert kernel.value("s.path.name") == folder.file.name


def test_a_switch_edited_by_hand_does_not_go_on_to_the_later_cells(folder):
    cells = notebook(a="s.chat('a'); s.edit(-1, 'A'); s.switch_branch(-1, -1)", b=ask("b"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        edited = f"s.chat('a'); s.edit(-1, 'A'); s.switch_branch(0, -1); print({ASKED})"
        assert kernel.run(edited, "a").printed == "['a']\n"


def test_a_switch_goes_to_the_version_that_this_run_has_made(folder):
    def cells(word):
        return notebook(a=f"s.chat({word!r}); s.edit(-1, 'Edited'); s.switch_branch(-1, -1); print({ASKED})")

    assert [folder.run_all(cells(word))["a"].printed for word in "aba"] == ["['a']\n", "['b']\n", "['a']\n"]


def test_a_cell_that_switches_replays_by_hand(folder):
    cells = notebook(a=f"s.chat('a'); s.edit(-1, 'A'); s.switch_branch(-1, -1); print({ASKED})", b=ask("b"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        saved = folder.file.read_bytes()
        assert (run(kernel, cells, "a")["a"].printed, kernel.value(ASKED)) == ("['a']\n", ["a", "b"])
    assert folder.file.read_bytes() == saved


def test_a_compaction_is_made_again_for_another_model(folder, server):
    history = "s.set_history([dict(role='user', content='a'), dict(role='assistant', content='Yes')])"
    for model in ("smol-a", "smol-b", "smol-b"):
        folder.run_all(notebook(model=f"s.select_model({model!r})", a=history, compact="s.compact()"))
    assert [body["model"] for body in server.chats] == ["smol-a", "smol-b"]


@pytest.mark.parametrize("compact", ["s.compact()", "pass"], ids=["on request", "by itself"])
@pytest.mark.parametrize("checkpoint", ["same", "other", None])
def test_a_summary_holds_at_another_address_only_for_the_same_weights(folder, nowhere, compact, checkpoint):
    def run_at(url):
        cells = notebook(
            setup=f"import lemon_widgets as lw\ns = lw.Session(base_url={url!r}, context_window=1024)",
            history=f"s.set_history({turns(12, 60)})",
            compact=compact,
            ask=ask("a"),
            summary="print(s.snapshot(message='').context.summary)",
        )
        return set(re.findall(r"R[0-9a-f]{8}", folder.run_all(cells)["summary"].printed))

    with DigestServer("same", "one") as first, DigestServer(checkpoint, "two") as second:
        made, moved = run_at(first.url), run_at(second.url)
        assert set() < made <= set(first.replies)
        if checkpoint == "same":
            assert (moved, second.chats) == (made, [])
        else:
            assert set() < moved <= set(second.replies)
        saved, asked = folder.file.read_bytes(), (len(first.chats), len(second.chats))
        assert (run_at(second.url), run_at(nowhere), folder.file.read_bytes()) == (moved, moved, saved)
        assert (run_at(first.url), len(first.chats), len(second.chats)) == (made, *asked)
