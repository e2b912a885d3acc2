"""A copy replays its notebook, an export can be made twice, and nbval passes on a fresh recording."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.replay.notebooks.conftest import ASKED, ask, notebook, run
from tests.replay.notebooks.folder import Folder
from tests.replay.notebooks.stand_in_kernel import StandInKernel


def measures(version):
    return {
        "map": f"print(s.map(['a', 'b'], 'Version {version}: {{text}}'))",
        "compare": "print(s.compare('c', hot).rows[0].text, len(s.draw('A lemon').data))",
    }


@pytest.mark.parametrize("has_run", [True, False], ids=["after Run All", "after a restart"])
def test_a_copy_replays_the_notebook_and_holds_no_earlier_edit(folder, nowhere, has_run):
    folder.run_all(notebook("a", **measures(1)))
    folder.save(cells := notebook("a", **measures(2), b=ask("b"), shown=f"print({ASKED})"))
    with folder.kernel() as kernel:
        first = run(kernel, cells, "setup", "a")
        kernel.click("s.retry()")
        first |= run(kernel, cells, "map", "compare", "b", "shown")
        copied = kernel.run("s.save_copy('copy')", "copy") if has_run else None
    if not copied:
        with folder.kernel() as kernel:
            run(kernel, cells, "setup")
            copied = kernel.run("s.save_copy('copy')", "copy")
    assert "replies outside the conversation (2)" in copied.markdown.replace("\\", "")
    other = Folder(folder.path / "colleague", nowhere, StandInKernel)
    shutil.move(folder.path / "copy.lemon.jsonl", other.file)
    shutil.move(folder.path / "copy.lemon.blobs", other.file.with_suffix(".blobs"))
    saved, again = other.file.read_bytes(), other.run_all(cells)
    assert [ran.printed for ran in again.values()] == [ran.printed for ran in first.values()]
    assert (other.file.read_bytes(), b"Version 1" in saved, "stale" in again["b"].markdown) == (
        saved,
        False,
        False,
    )


def test_an_export_replaces_only_its_own_earlier_file(folder):
    export, out = "s.export_markdown('out.md'); s.save_copy('copy')", folder.path / "out.md"
    for text in ("a", "Edited"):
        folder.run_all(cells := notebook(a=ask(text), export=export))
    saved = folder.file.read_bytes()
    folder.run_all(cells)
    assert ("Edited" in out.read_text(), folder.file.read_bytes()) == (True, saved)
    out.write_text(mine := out.read_text() + "My own note")
    with pytest.raises(AssertionError, match="exists already"):
        folder.run_all(cells)
    assert out.read_text() == mine


def test_a_notebook_that_has_just_been_recorded_passes_nbval(folder, server, nowhere):
    def tool(*arguments, url=nowhere):
        env = {key: value for key, value in os.environ.items() if key != "PYTEST_CURRENT_TEST"}
        command = [sys.executable, "-m", *arguments, folder.notebook]
        return subprocess.run(
            command, env=env | {"LEMON_BASE_URL": url}, capture_output=True, text=True, check=False
        )

    server.add("voice", ["tts"], "kokoro")
    shown = [
        "s.change_preset('Code')",
        "s.chat('a')",
        "s.ask('b')",
        "s.compare('c', hot)",
        "s.speak('d')",
        "s.draw('e')",
        "s",
    ]
    folder.save(notebook(**measures(1), **{f"c{number}": code for number, code in enumerate(shown)}))
    assert tool("nbconvert", "--execute", "--inplace", "--to", "notebook", url=server.url).returncode == 0
    page = tool("nbconvert", "--to", "html", "--stdout").stdout.rpartition('class="lw-summary"')[2]
    assert "Preset Code" in page and "You:" in page
    checked = tool("pytest", "--nbval", "-p", "no:cacheprovider")
    assert checked.returncode == 0, checked.stdout
    folder.file.write_text(folder.file.read_text().replace(server.replies[-2], "Another reply"))
    assert "1 failed" in tool("pytest", "--nbval", "-p", "no:cacheprovider").stdout
