"""What the user did in the panels lasts through a restart and Run All."""

import json
import shutil
from pathlib import Path

import pytest

from tests.replay.notebooks.conftest import ASKED, SETUP, ask, notebook, run

STATE = f"print([{ASKED}, s.get_history()[-1:], s.model, s.preset, s.get_enabled_tools()])"
QUICKSTART = notebook("a", terse="s.change_preset('Code')\ns.set_enabled_tools(['f'])", b=ask("b"))


@pytest.mark.parametrize(
    "click",
    [
        "s.change_preset('Quick Chat')",
        "s.select_model('smol-b')",
        "s.set_enabled_tools([])",
        "s.change_preset(s.preset.replace(mcp_server_ids=['lemonade']))",
        "s.edit(0, 'Edited')",
        "s.retry(); s.edit(-1, 'Edited'); s.switch_branch(-1, -2)",
        "s.new_conversation()",
        "s.new_conversation(); s.chat('x'); s.open_conversation(s.list_conversations()[1].id); s.undo()",
        "s.compact(); s.correct_summary('Mine'); s.chat('x')",
    ],
)
def test_run_all_ends_as_the_user_left_it(folder, server, nowhere, click):
    folder.save(QUICKSTART)
    with folder.kernel() as kernel:
        first = run(kernel, QUICKSTART)
        kernel.click(click)
        left = kernel.click(STATE).printed
    saved = folder.file.read_bytes()
    with folder.kernel(nowhere) as kernel:
        again = run(kernel, QUICKSTART)
        assert kernel.click(STATE).printed == left
    assert [ran.printed for ran in again.values()] == [ran.printed for ran in first.values()]
    assert ("Played again from the panel" in again["b"].markdown, folder.file.read_bytes()) == (True, saved)


def test_a_notebook_with_no_message_keeps_its_panel(folder, nowhere):
    cells = notebook(preset="s.change_preset('Code')", shown=STATE)
    folder.save(cells)
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.chat('x'); s.change_preset(hot); s.chat('y')")
        left = kernel.click(STATE).printed
    saved = folder.file.read_bytes()
    assert (folder.run_all(cells, url=nowhere)["shown"].printed, folder.file.read_bytes()) == (left, saved)


def test_a_ticked_tool_asks_the_cell_again_and_stays_before_it(folder, server, nowhere):
    cells = notebook("a", "b", setup=SETUP + "\ns.add_tool(lw.Tool(name='f', function=str))")
    folder.save(cells)
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.set_enabled_tools(['f'])")
        ticked = run(kernel, cells, "b")["b"].printed
    assert server.asked[ticked.strip()]["tools"][-1]["function"]["name"] == "f"
    assert (folder.run_all(cells, url=nowhere)["b"].printed, len(server.chats)) == (ticked, 3)


def test_a_preset_cell_run_again_overrules_a_click(folder):
    folder.save(cells := notebook(preset="s.change_preset('Code')", a=ask("a"), name="print(s.preset.name)"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "preset")
    assert folder.run_all(cells)["name"].printed == "Code\n"


def test_a_new_argument_beats_what_was_clicked_before_the_first_call(folder):
    with folder.kernel() as kernel:
        kernel.run(SETUP, "setup")
        kernel.click("s.change_preset(hot); s.chat('x')")
    setup = SETUP.replace("Session()", "Session(preset='Code')")
    for _ in range(2):
        assert (
            folder.run_all(notebook(a="print(s.chat('a').preset_name)", setup=setup))["a"].printed == "Code\n"
        )


def test_editing_a_cell_by_hand_leaves_the_typed_messages_on_the_old_branch(folder, server):
    with folder.kernel() as kernel:
        run(kernel, notebook("a"))
        kernel.click("s.chat('Typed')")
        assert "2 turns have left" in kernel.run(ask("A"), "a").markdown
    ran = folder.run_all(
        notebook(a=ask("A"), shown=f"print({ASKED}, [c.turns for c in s.list_conversations()])")
    )
    assert (ran["shown"].printed, len(server.chats)) == ("['A'] [1, 2]\n", 3)


def test_a_ticked_server_gives_way_to_an_edited_preset(folder):
    def cells(temperature):
        return notebook(
            preset=f"s.change_preset(hot.replace(temperature={temperature}))",
            a=ask("a"),
            shown="print(s.preset)",
        )

    folder.save(cells(0))
    with folder.kernel() as kernel:
        run(kernel, cells(0))
        kernel.click("s.change_preset(s.preset.replace(mcp_server_ids=['lemonade']))")
    ran = folder.run_all(cells(1))
    assert "'temperature': 1.0})" in ran["shown"].printed
    assert "gives way: lemonade on" in ran["a"].markdown


@pytest.mark.parametrize(
    ("click", "edited", "asked"),
    [
        ("s.undo()", notebook("a"), ["a"]),
        ("s.edit(-1, 'B')", notebook("a"), ["a"]),
        ("s.edit(0, 'A')", notebook("a", "x", "b"), ["a", "x", "b"]),
        ("s.edit(-1, 'B')", notebook("a", b=ask("Edited in the cell")), ["a", "Edited in the cell"]),
        ("s.retry()", notebook("x", "a", "b"), ["x", "a", "b"]),
    ],
)
def test_a_click_on_a_turn_never_hits_another(folder, click, edited, asked):
    folder.save(cells := notebook("a", "b"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click(click)
    assert folder.run_all(edited | {"shown": f"print({ASKED})"})["shown"].printed == f"{asked}\n"


def test_a_choice_outlasts_its_cell_and_a_message_does_not_whichever_was_saved_last(folder):
    folder.save(cells := notebook("a", "b"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.chat('Typed')")
        folder.save(cells := notebook("a", shown=f"print({ASKED}, s.preset.name)"))
        kernel.click("s.change_preset(hot)")
    assert folder.run_all(cells, save=False)["shown"].printed == "['a'] Hot\n"


def test_clicks_follow_a_cell_that_fails_after_its_calls(folder):
    folder.save(cells := notebook(a="s.chat('a'); s.open_conversation('nope')"))
    for clicks in ("s.chat('Typed')", "pass"):
        with folder.kernel() as kernel:
            assert [bool(kernel.execute(code, key).error) for key, code in cells.items()] == [False, True]
            assert kernel.click(f"print({ASKED}); {clicks}").printed == (
                "['a', 'Typed']\n" if clicks == "pass" else "['a']\n"
            )


@pytest.mark.parametrize(("later", "in_force"), [("click", "Hot"), ("cell", "Code")])
def test_the_panel_after_only_the_setup_cells(folder, server, later, in_force):
    cells = notebook(
        preset="s.change_preset('Code')",
        a=ask("a"),
        last="s.change_preset(hot)" * (later == "cell") or "pass",
    )
    folder.save(cells)
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset(hot)")
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "preset")
        assert kernel.click("print(s.chat('Typed').preset_name)").printed == f"{in_force}\n"
    assert (folder.run_all(cells | {"shown": f"print({ASKED})"})["shown"].printed, len(server.chats)) == (
        "['a', 'Typed']\n",
        2,
    )


@pytest.mark.parametrize("gap", ["\n", "\n\n"], ids=["no blank line", "blank line"])
@pytest.mark.parametrize("order", [("a", "b", "half"), ("half", "b", "a")], ids=["below", "above"])
def test_a_cell_and_its_halves_keep_their_clicks_wherever_they_stand(folder, server, gap, order):
    folder.save(cells := notebook(a=ask("a") + gap + ask("half"), b=ask("b")))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "b")
    ran = folder.run_all(notebook(*order))
    is_hot = ["temperature" in server.asked[ran[name].printed.strip()] for name in order]
    assert is_hot == [name == "b" for name in order]


def test_a_click_stays_with_its_edited_cell_when_a_new_cell_ends_as_that_did(folder):
    folder.save(cells := notebook(a="r = s.chat('a')\nprint(r.text)", b=ask("b")))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.click("s.chat('Typed')")
        run(kernel, cells, "b")
    cells |= {"a": cells["a"] + "\nprint(r.usage)", "new": "r = s.chat('new')\nprint(r.text)"}
    ran = folder.run_all(cells | {"shown": f"print({ASKED})"})
    assert ran["shown"].printed == "['a', 'Typed', 'b', 'new']\n"


def test_a_click_follows_the_second_of_two_halves_that_end_alike(folder):
    halves = {name: f"r = s.chat({name!r})\nprint(r.text)" for name in ("a", "half")}
    folder.save(cells := notebook(a="\n".join(halves.values())))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.chat('Typed')")
    ran = folder.run_all(notebook(**halves, shown=f"print({ASKED})"))
    assert ran["shown"].printed == "['a', 'half', 'Typed']\n"


def test_edited_code_beats_a_clicked_preset_and_a_result_names_one(folder, server):
    def cells(temperature):
        choose = f"s.change_preset(lw.Preset(name='Mine', sampling={{'temperature': {temperature}}}))"
        return notebook(choose=choose, label="s.map(['a'], '{text}')")

    folder.save(cells(0))
    with folder.kernel() as kernel:
        run(kernel, cells(0), "setup", "choose")
        kernel.click("s.change_preset(hot)")
        run(kernel, cells(0), "label")
    assert "Hot, which was chosen in the workbench" in folder.run_all(cells(0))["label"].markdown
    ran = folder.run_all(cells(0.5))
    assert ("gives way: the preset Hot" in ran["label"].markdown, "runs under" in ran["label"].markdown) == (
        True,
        False,
    )
    assert folder.run_all(cells(0.5))["label"].markdown == ""
    assert [chat["temperature"] for chat in server.chats] == [2, 0.5]


def test_a_typed_message_holds_in_a_conversation_that_an_edit_does_not_reach(folder, server):
    folder.save(cells := notebook("a", new="s.new_conversation()"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.chat('Typed')")
    ran = folder.run_all(cells | {"a": ask("Edited"), "shown": f"print({ASKED})"})
    assert (ran["shown"].printed, len(server.chats)) == ("['Typed']\n", 3)


LABEL = "print(s.map(['a'], '{text}')[0]['reply'])"


def is_hot(server, ran):
    return server.asked[ran.printed.strip()].get("temperature") == 2


def in_force(kernel):
    return kernel.click("print(s.preset.name)").printed.strip()


@pytest.mark.parametrize("is_saved", [True, False], ids=["saved", "never saved"])
def test_the_labels_after_apply_on_a_tuning_are_those_of_run_all(folder, server, nowhere, is_saved):
    server.responder = lambda body: body["messages"][-1]["content"][0] if "Careful" in str(body) else "a"
    rows = "rows = [dict(text=f'{kind} {n}', kind=kind) for n in range(12) for kind in 'ab']"
    starts = "preset=['Default', lw.Preset(name='Mine', system_prompt='Careful')]"
    tune = f"tuning = s.tune(rows, '{{text}}', expected='kind', schema=Literal['a', 'b'], {starts})"
    cells = notebook(
        tune=f"from typing import Literal\n{rows}\n{tune}",
        label="print([row['reply'] for row in s.map(['a new', 'b new'], '{text}', schema=Literal['a', 'b'])])",
    )
    folder.save(cells if is_saved else {})
    with folder.kernel() as kernel:
        before = run(kernel, cells)["label"].printed
        kernel.click("s.change_preset(tuning.preset)")
        shown, name = run(kernel, cells, "label")["label"].printed, in_force(kernel)
    assert (before, shown) == ("['a', 'a']\n", "['a', 'b']\n")
    saved, asked = folder.file.read_bytes(), len(server.chats)
    for url in (None, nowhere):
        with folder.kernel(url) as kernel:
            kernel.queue_cells()
            assert (run(kernel, cells)["label"].printed, in_force(kernel)) == (shown, name)
    assert (folder.file.read_bytes(), len(server.chats)) == (saved, asked)


def test_a_cell_keeps_its_click_above_code_that_chooses_otherwise(folder, server):
    folder.save(cells := notebook(label=LABEL, choose="s.change_preset('Code')", a=ask("a")))
    with folder.kernel() as kernel:
        first = run(kernel, cells)
        kernel.click("s.change_preset(hot)")
        first |= run(kernel, cells, "label")
    with folder.kernel() as kernel:
        ran = run(kernel, cells)
        assert (is_hot(server, ran["label"]), ran["a"].printed) == (True, first["a"].printed)
        assert (in_force(kernel), len(server.chats)) == ("Hot", 3)


@pytest.mark.parametrize("is_saved", [True, False], ids=["saved", "not saved"])
def test_a_new_cell_takes_the_clicks_above_it_and_the_end_the_latest(folder, server, is_saved):
    folder.save(cells := notebook("a", "b", "c"))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "b", "c")
        kernel.click("s.change_preset('Code')")
    cells = notebook("a", "x", "b", "y", "c")
    if is_saved:
        folder.save(cells)
    with folder.kernel() as kernel:
        kernel.queue_cells()
        ran = run(kernel, cells)
        assert [name for name in "axbyc" if is_hot(server, ran[name])] == list("byc")
        assert kernel.run("print(s.chat('z').preset_name)", "z").printed == "Code\n"


@pytest.mark.parametrize(
    "click", ["s.change_preset(hot)", "s.change_preset(hot); s.new_conversation(); s.chat('x')"]
)
def test_the_last_clicks_hold_when_the_last_cell_is_deleted_and_nothing_is_saved(folder, click):
    folder.save(cells := notebook("a", "b"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click(click)
    with folder.kernel() as kernel:
        kernel.queue_cells()
        run(kernel, cells, "setup", "a")
        asked = ["x" if "new" in click else "a", "y"]
        assert kernel.click(f"print(s.chat('y').preset_name, {ASKED})").printed == f"Hot {asked}\n"


def test_after_a_restart_a_click_holds_for_the_next_cell_that_is_run(folder, server):
    folder.run_all(cells := notebook(choose="s.change_preset('Code')", label=LABEL))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup")
        kernel.click("s.change_preset(hot)")
        assert is_hot(server, run(kernel, cells, "label")["label"])
    with folder.kernel() as kernel:
        assert is_hot(server, run(kernel, cells, "setup", "label")["label"])
    assert (is_hot(server, folder.run_all(cells)["label"]), len(server.chats)) == (True, 2)


def test_a_cell_that_only_reads_shows_what_it_showed(folder):
    folder.save(cells := notebook("a", shown="print(s.preset.name)", b=ask("b")))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "shown", "b")
        kernel.click("s.change_preset('Code')")
    assert folder.run_all(cells)["shown"].printed == "Hot\n"


def test_a_click_outlasts_the_cells_that_leave_the_run(folder, server):
    folder.save(cells := notebook("a", choose="s.change_preset('Code')", b=ask("b")))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "a")
    with folder.kernel() as kernel:
        ran = run(kernel, cells)
        assert (is_hot(server, ran["a"]), is_hot(server, ran["b"]), in_force(kernel)) == (True, False, "Hot")


@pytest.mark.parametrize("by_hand", [False, True], ids=["Run All", "run first"])
def test_a_conversation_that_was_begun_with_new_depends_on_no_cell(folder, server, by_hand):
    folder.save(cells := notebook("a", "b", "c"))
    edited = cells | {"a": ask("A"), "shown": f"print({ASKED})"}
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a", "b")
        kernel.click("s.new_conversation(); s.chat('Typed')")
        run(kernel, cells, "c")
        if by_hand:
            run(kernel, edited, "a")
    ran = folder.run_all(edited)
    assert (server.context(ran["b"].printed), ran["shown"].printed) == (["A", "b"], "['Typed', 'c']\n")
    assert len(server.chats) == 6


def test_the_way_back_from_another_conversation_leads_to_the_cells_as_they_now_are(folder, server):
    folder.save(cells := notebook("a", "b"))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.click("s.new_conversation(); s.chat('x'); s.open_conversation(s.list_conversations()[1].id)")
        run(kernel, cells, "b")
    assert server.context(folder.run_all(cells | {"a": ask("A")})["b"].printed) == ["A", "b"]


def test_typed_messages_are_back_when_their_cell_is(folder, server):
    folder.save(cells := notebook("a", "b"))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.click("s.chat('Typed')")
        run(kernel, cells, "b")
    assert server.context(folder.run_all(cells | {"a": ask("A")})["b"].printed) == ["A", "b"]
    assert (server.context(folder.run_all(cells)["b"].printed), len(server.chats)) == (["a", "Typed", "b"], 5)


def test_a_clicked_correction_holds_when_a_later_cell_is_edited(folder, server, nowhere):
    folder.save(cells := notebook(*"abcdef"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.compact(); s.correct_summary('Mine')")
    edited = folder.run_all(cells | {"f": ask("F")})["f"].printed
    assert server.asked[edited.strip()]["messages"][0]["content"].endswith("Mine")
    assert folder.run_all(cells | {"f": ask("F")}, url=nowhere)["f"].printed == edited


def test_a_correction_goes_with_the_cell_that_made_it(folder, server):
    cells = notebook(*"abcdef", correct="s.compact(); s.correct_summary('Mine')", g=ask("g"))
    folder.run_all(cells)
    del cells["correct"]
    assert server.context(folder.run_all(cells)["g"].printed) == list("abcdefg")


def test_run_all_with_no_restart_keeps_each_cells_clicks(folder, server):
    folder.save(cells := notebook("a", label=LABEL, b=ask("b")))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "label")
        ran = run(kernel, cells)
        assert [is_hot(server, ran[n]) for n in ("a", "label", "b")] == [False, True, False]
        assert (in_force(kernel), len(server.chats)) == ("Hot", 4)


def test_a_new_first_cell_takes_what_was_clicked_before_any_call(folder, server):
    folder.save(cells := notebook("a", "b"))
    with folder.kernel() as kernel:
        run(kernel, cells, "setup")
        kernel.click("s.change_preset(hot); s.select_model('smol-b'); s.change_preset(hot)")
        run(kernel, cells, "a", "b")
    saved = folder.file.read_bytes()
    ran = folder.run_all(cells)
    assert folder.file.read_bytes() == saved
    ran = folder.run_all(notebook("x", "a", "b"))
    assert all(is_hot(server, ran[n]) for n in "xab") and server.chats[-1]["model"] == "smol-b"


def test_a_click_wins_over_code_that_was_edited_before_it(folder, server):
    folder.save(cells := notebook(choose="s.change_preset('Code')", label=LABEL))
    with folder.kernel() as kernel:
        run(kernel, cells)
        cells["choose"] = "s.change_preset('Creative')"
        run(kernel, cells, "choose")
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "label")
    for _ in range(2):
        assert is_hot(server, folder.run_all(cells)["label"])
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset('Code')")
        last = run(kernel, cells, "label")["label"].printed
    assert folder.run_all(cells)["label"].printed == last


def test_code_may_choose_what_was_clicked(folder, server):
    folder.save(cells := notebook("a"))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset(hot)")
        cells |= {"c": "s.change_preset(hot)", "label": LABEL}
        run(kernel, cells, "c", "label")
    ran = folder.run_all(cells)
    assert is_hot(server, ran["label"]) and "gives way" not in "".join(r.markdown for r in ran.values())
    with folder.kernel() as kernel:
        assert is_hot(server, run(kernel, cells, "setup", "label")["label"])


def test_a_copy_keeps_each_cells_clicks(folder, server, nowhere):
    folder.save(cells := notebook("a", label=LABEL))
    with folder.kernel() as kernel:
        run(kernel, cells)
        kernel.click("s.change_preset(hot)")
        run(kernel, cells, "label")
        kernel.click("s.change_preset('Code'); s.save_copy('copy')")
    shutil.move(folder.path / "copy.lemon.jsonl", folder.file)
    with folder.kernel(nowhere) as kernel:
        assert is_hot(server, run(kernel, cells)["label"]) and in_force(kernel) == "Code"


def test_migrated_clicks_are_saved_with_the_first_change(folder, server, nowhere):
    data = Path(__file__).parents[2] / "data" / "format-5"
    shutil.copy(data / "clicks.lemon.jsonl", folder.file)
    cells = {c["id"]: "".join(c["source"]) for c in json.loads((data / "clicks.ipynb").read_text())["cells"]}
    first = folder.run_all(cells | {"new": "s.chat('New one')"})
    asked = len(server.chats)
    saved = folder.file.read_bytes()
    again = folder.run_all(cells | {"new": "s.chat('New one')"}, url=nowhere)
    assert (
        asked == 1
        and [r.printed for r in first.values()] == [r.printed for r in again.values()]
        and saved == folder.file.read_bytes()
    )
    assert b'"type": "off"' in saved
