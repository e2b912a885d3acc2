"""Where `ask`, `map` and `compare` stand in a notebook."""

import pytest

from tests.replay.notebooks.conftest import ask, notebook, run


def cells_for(words):
    loop = f"print(sorted(s.ask(word).text for word in {words!r}))"
    table = f"print(sorted(row['reply'] for row in s.map(list({words!r}), 'Row {{text}}')))"
    return notebook(early=loop, a=ask("a"), preset="s.change_preset(hot)", table=table, b=ask("b"))


def printed(ran):
    return {name: cell.printed for name, cell in ran.items()}


def test_reordered_rows_change_nothing(folder, server, nowhere):
    first, saved = printed(folder.run_all(cells_for("xyz"))), folder.file.read_bytes()
    assert printed(folder.run_all(cells_for("zyx"), url=nowhere)) == first
    assert ([body.get("temperature") for body in server.chats], folder.file.read_bytes()) == (
        [None] * 4 + [2] * 4,
        saved,
    )


def test_new_rows_leave_the_conversation_alone(folder):
    folder.run_all(cells_for("x"))
    steps = folder.file.read_text().count('"type": "step"')
    with folder.kernel() as kernel:
        run(kernel, cells_for("xy"))
        run(kernel, cells_for("xyz"), "table")
        assert kernel.run("print(len(s.get_history()))", "peek").printed == "4\n"
    assert folder.file.read_text().count('"type": "step"') == steps


def test_after_a_restart_a_cell_alone_stands_under_the_preset_that_it_had(folder, server):
    first = folder.run_all(cells := cells_for("xy"))
    with folder.kernel() as kernel:
        assert run(kernel, cells, "setup", "table", "early")["table"].printed == first["table"].printed
    with folder.kernel() as kernel:
        assert run(kernel, cells, "setup", "early")["early"].printed == first["early"].printed
    assert len(server.chats) == 6


@pytest.mark.parametrize("models", ["None", "['smol-b']"])
def test_the_model_that_a_comparison_found_is_known_to_the_next_run(folder, nowhere, models):
    cells = notebook(a=f"s.compare('p', hot, models={models})", shown="print(s.model)")
    first, saved = folder.run_all(cells), folder.file.read_bytes()
    again = folder.run_all(cells, url=nowhere)
    assert (first["shown"].printed, again["shown"].printed) == ("smol-a\n", "smol-a\n")
    assert folder.file.read_bytes() == saved


@pytest.mark.parametrize("apart", [True, False], ids=["two cells", "one cell"])
def test_a_table_stays_as_it_was_when_a_comparison_asks_its_rows_again(folder, server, apart):
    server.responder = lambda body: f"reply {len(server.chats)}"
    table, compared = "print(s.map(['a'], '{text}', preset=hot))", "print(s.compare('a', hot).rows[0].text)"
    cells = notebook(a=table, b=compared) if apart else notebook(a=f"{table}\n{compared}")
    first, saved = folder.run_all(cells), folder.file.read_bytes()
    assert [ran.printed for ran in folder.run_all(cells).values()] == [ran.printed for ran in first.values()]
    assert (folder.file.read_bytes(), len(server.chats)) == (saved, 2)
