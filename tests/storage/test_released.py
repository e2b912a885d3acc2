"""Session files as earlier releases recorded them. Never regenerate these."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.kernel import Kernel

DATA = Path(__file__).parents[1] / "data"


def assert_prints_what_it_printed(path, env):
    cells = nbformat.read(path, 4).cells
    with Kernel(path.parent, env | {"JPY_SESSION_NAME": str(path)}) as kernel:
        printed = {cell.id: kernel.run(cell.source, cell.id).printed for cell in cells}
    assert printed == {cell.id: "".join(output.text for output in cell.outputs) for cell in cells}


@pytest.mark.parametrize("name", ["notes", "media", "measures", "failures", "clicks", "paths"])
def test_a_notebook_of_format_4_replays_with_no_server(tmp_path, nowhere, name):
    shutil.copytree(recorded := DATA / "format-4", tmp_path, dirs_exist_ok=True)
    assert_prints_what_it_printed(tmp_path / f"{name}.ipynb", os.environ | {"LEMON_BASE_URL": nowhere})
    file = f"{name}.lemon.jsonl"
    assert (tmp_path / file).read_bytes() == (recorded / file).read_bytes()


@pytest.mark.parametrize(
    "file", sorted(DATA.glob("*/*.lemon.jsonl")), ids=lambda file: f"{file.parent.name}/{file.name}"
)
def test_a_stored_file_opens_whole_and_goes_on(open_session, tmp_path, file):
    shutil.copytree(file.parent, tmp_path, dirs_exist_ok=True)
    stored = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    session = open_session(file.name, replay="only")
    tree = session._player.journal.tree
    assert {key: node.record.messages for key, node in tree.nodes.items() if node.is_turn} == {
        line["id"]: line["messages"] for line in stored if line["type"] == "turn"
    }
    assert {a.record.id: (a.prompt, a.record.text) for each in tree.answers.values() for a in each} == {
        line["id"]: (line["prompt"], line["text"]) for line in stored if line["type"] == "run"
    }
    history = session.get_history()
    assert session.path.read_bytes() == file.read_bytes()
    open_session(file.name, model="smol-a", preset="Default").chat("A new message")
    assert session.path.read_bytes().startswith(file.read_bytes())
    assert open_session(file.name).get_history()[:-2] == history


def test_a_script_of_format_3_replays(lemonade, tmp_path):
    shutil.copytree(DATA / "released-programs", tmp_path, dirs_exist_ok=True)
    subprocess.run(
        [sys.executable, "script.py"], env=os.environ | {"LEMON_BASE_URL": lemonade.url}, check=True
    )
    assert lemonade.chats == []
