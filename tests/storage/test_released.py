"""Programs and their session files as earlier releases recorded them. Never regenerate these."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.kernel import Kernel

DATA = Path(__file__).parents[1] / "data"
PROGRAMS = DATA / "released-programs"


@pytest.fixture
def env(lemonade, tmp_path):
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    shutil.copy(DATA / "legacy-sessions" / "v3.json", tmp_path)
    yield os.environ | {"LEMON_BASE_URL": lemonade.url}
    assert lemonade.chats == []
    for recorded in PROGRAMS.glob("*.lemon.jsonl"):
        assert (tmp_path / recorded.name).read_bytes() == recorded.read_bytes()


def assert_prints_what_it_printed(path, env):
    cells = nbformat.read(path, 4).cells
    with Kernel(path.parent, env | {"JPY_SESSION_NAME": str(path)}) as kernel:
        printed = {cell.id: kernel.run(cell.source, cell.id).printed for cell in cells}
    assert printed == {cell.id: "".join(output.text for output in cell.outputs) for cell in cells}


@pytest.mark.parametrize(
    ("name", "replay"), [("every-call", "only"), ("every-call", None), ("out-of-order", "only")]
)
def test_a_notebook_prints_what_it_printed(env, tmp_path, name, replay):
    assert_prints_what_it_printed(tmp_path / f"{name}.ipynb", env | ({"REPLAY": replay} if replay else {}))


@pytest.mark.parametrize("name", ["notes", "media", "measures", "failures", "clicks", "paths"])
def test_a_notebook_of_format_4_replays_with_no_server(tmp_path, nowhere, name):
    shutil.copytree(recorded := DATA / "format-4", tmp_path, dirs_exist_ok=True)
    assert_prints_what_it_printed(tmp_path / f"{name}.ipynb", os.environ | {"LEMON_BASE_URL": nowhere})
    file = f"{name}.lemon.jsonl"
    assert (tmp_path / file).read_bytes() == (recorded / file).read_bytes()


@pytest.mark.parametrize("mode", [{"REPLAY": "only"}, {}])
def test_a_script_prints_what_it_printed(env, mode):
    printed = subprocess.check_output([sys.executable, "script.py"], env=env | mode, text=True)
    assert printed == (PROGRAMS / "script.txt").read_text()
