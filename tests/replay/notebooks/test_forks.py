"""Messages from the workbench stay on their branch, and the chat shows them at the fork."""

import pytest

from tests.replay.notebooks.conftest import ASKED, SETUP, ask, notebook, run

FORKS = "[(f.shared, [t.messages[0].text for t in f.typed]) for f in s.snapshot(turns=1).conversation.forks]"
TYPED = "s.chat('One'); s.chat('Two')"


def seen(kernel, expression=FORKS):
    return eval(kernel.click(f"print({expression})").printed)


def after_run_all(folder, cells):
    with folder.kernel() as kernel:
        kernel.queue_cells()
        run(kernel, cells)
        return seen(kernel)


@pytest.mark.parametrize("change", ["edited and run", "edited", "deleted", "longer"])
def test_the_fork_lasts_and_needs_no_saved_notebook(folder, server, change):
    folder.save(cells := notebook("a", "b"))
    changed = {"deleted": notebook("a"), "longer": notebook("a", b=ask("b", "c"))}.get(
        change, notebook("a", b=ask("B"))
    )
    expected = [(2 if change == "longer" else 1, ["One", "Two"])]
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click(TYPED)
        assert seen(kernel) == []
        if change == "edited and run":
            run(kernel, changed, "b")
            assert seen(kernel) == expected
    assert [after_run_all(folder, changed) for _ in range(2)] == [expected] * 2
    with folder.kernel() as kernel:
        kernel.queue_cells()
        run(kernel, changed)
        kernel.click("s.chat('Later')")
    assert (after_run_all(folder, changed), after_run_all(folder, {"setup": SETUP})) == (expected, expected)
    assert sum(body["messages"][-1]["content"] == "Two" for body in server.chats) == 1


@pytest.mark.parametrize(
    ("clicks", "left"),
    [
        ("s.retry()", []),
        ("s.edit(-1, 'Edited')", []),
        ("s.retry(); s.switch_branch(-1, -1)", []),
        ("s.new_conversation(); s.chat('One')", []),
        ("s.chat('One'); s.undo()", []),
        ("s.chat('One'); s.edit(0, 'Edited')", []),
        ("s.chat('One'); s.retry()", ["One"]),
        ("s.chat('One'); s.edit(-1, 'Edited'); s.chat('Two')", ["Edited", "Two"]),
        ("s.retry(); s.chat('One'); s.chat('One')", ["One", "One"]),
    ],
)
def test_it_holds_only_the_messages_that_the_user_had_kept(folder, clicks, left):
    folder.save(cells := notebook("a"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click(clicks)
        assert seen(kernel) == []
    assert after_run_all(folder, cells) == []
    assert after_run_all(folder, notebook(a=ask("A"))) == ([(0, left)] if left else [])


def test_a_history_from_a_cell_forks_at_its_start(folder):
    def cells(text):
        return notebook(
            a=f"s.set_history([dict(role='user', content={text!r}), dict(role='assistant', content='Yes')])"
        )

    folder.save(cells("a"))
    with folder.kernel() as kernel:
        run(kernel, cells("a"))
        kernel.click(TYPED)
    assert after_run_all(folder, cells("A")) == [(0, ["One", "Two"])]


def test_show_changes_nothing_and_send_again_sends_each_once(folder):
    folder.save(cells := notebook("a"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.chat('One', 'An attachment'); s.chat('Two')")
        kernel.run(ask("A"), "a")
        kernel.click("from tests.panels import Browser\npanel = Browser(lw.ChatPanel(s))")
        [fork] = seen(kernel, "panel.chat['forks']")
        shown = seen(kernel, f"panel.do('fork_turns', fork={fork['id']!r})")["turns"]
        assert (fork["count"], [turn["question"] for turn in shown]) == (2, ["One", "Two"])
        assert seen(kernel, ASKED) == ["A"]
        kernel.click(f"for _ in range(2): panel.do('send_again', fork={fork['id']!r})")
        turns = seen(kernel, "panel.chat['turns']")
        assert [(turn["question"], len(turn["attachments"])) for turn in turns] == [
            ("A", 0),
            ("One", 1),
            ("Two", 0),
        ]
        assert seen(kernel, "panel.chat['forks']") == []
        kernel.click("panel.panel.close()")
    assert after_run_all(folder, notebook(a=ask("A"))) == []
    assert after_run_all(folder, notebook(a=ask("Third"))) == [(0, ["One", "Two"])]
