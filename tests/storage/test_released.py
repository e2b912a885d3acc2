"""Session files as earlier releases recorded them. Never regenerate these."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import docx
import nbformat
import openpyxl
import pandas as pd
import pptx
import pytest

import lemon_widgets as lw
from lemon_widgets.storage.lines import to_line
from lemon_widgets.storage.logfile import read_session
from tests.kernel import Kernel

DATA = Path(__file__).parents[1] / "data"
FORMAT_5 = DATA / "format-5"
NOTEBOOKS_OF_FORMAT_5 = sorted({path.stem for path in FORMAT_5.glob("*.ipynb")} - {"tune"})


def assert_prints_what_it_printed(path, env, without=None):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.id != without]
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
    tree = session._state.journal.tree
    assert {key: node.record.messages for key, node in tree.nodes.items() if node.is_turn} == {
        line["id"]: line["messages"] for line in stored if line["type"] == "turn"
    }
    of_format_5 = {line["id"] for line in stored if line["type"] == "answer"}
    migrated = [a for each in tree.answers.values() for a in each if a.record.id not in of_format_5]
    assert {a.record.id: (a.prompt, a.record.text) for a in migrated} == {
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


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def folder(tmp_path):
    """A copy of the folder of format 5."""
    return shutil.copytree(FORMAT_5, tmp_path / "copy")


@pytest.mark.parametrize("file", sorted(FORMAT_5.glob("*.lemon.jsonl")), ids=lambda file: file.name)
def test_every_field_of_every_record_of_format_5_is_read(folder, file):
    tree, *_ = read_session(folder / file.name)
    stored = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    assert [json.loads(to_line(record)) for record in tree.records] == stored


@pytest.mark.parametrize("name", NOTEBOOKS_OF_FORMAT_5)
def test_a_notebook_of_format_5_replays_with_no_server(folder, nowhere, name):
    assert_prints_what_it_printed(folder / f"{name}.ipynb", os.environ | {"LEMON_BASE_URL": nowhere})
    assert contents(folder) == contents(FORMAT_5)


@pytest.mark.parametrize("name", NOTEBOOKS_OF_FORMAT_5)
def test_a_notebook_of_format_5_asks_a_running_server_nothing(folder, lemonade, name):
    """With no server, a record may stand in for a request that no longer matches it. Here none can."""
    assert_prints_what_it_printed(folder / f"{name}.ipynb", os.environ | {"LEMON_BASE_URL": lemonade.url})
    assert [path for method, path, _ in lemonade.requests if method == "POST"] == []
    assert contents(folder) == contents(FORMAT_5)


def test_a_file_or_frame_that_has_changed_since_format_5_is_asked_about_again(
    folder, open_session, lemonade, monkeypatch
):
    monkeypatch.setenv("LEMON_BASE_URL", lemonade.url)
    session = open_session("attachments", directory=folder, model="smol-a", base_url=None)
    files = [folder / name for name in ("stock.xlsx", "policy.docx", "plan.pptx")]
    fruit = pd.DataFrame(
        {"count": [12, None], "picked": pd.to_datetime(["2026-03-01", "2026-03-02"])}, index=["lemon", "lime"]
    )

    def replies(frame):
        rows = session.map([{"file": file} for file in files], "Describe {file}")
        return {session.ask("How many?", frame).text, *(row["reply"] for row in rows)}

    recorded = {"R24ef11cf", "Re51bca1a", "R1dcd2ac5", "Rf89b8b18"}
    assert replies(fruit) == recorded
    book, letter, deck = (
        openpyxl.load_workbook(files[0]),
        docx.Document(files[1]),
        pptx.Presentation(files[2]),
    )
    book.active["A2"] = "Quince"
    letter.element.body.remove(letter.paragraphs[-1]._p)
    deck.slides[0].shapes.title.text = "Quince"
    for made, file in zip([book, letter, deck], files, strict=True):
        made.save(file)
    assert not replies(fruit.fillna({"count": 0})) & recorded


def test_the_cells_around_a_tuning_of_format_5_replay_with_no_server(folder, nowhere):
    """Format 5 holds the replies of a search and not its result, so another search may ask again."""
    env = os.environ | {"LEMON_BASE_URL": nowhere}
    assert_prints_what_it_printed(folder / "tune.ipynb", env, without="tune-2")
    assert (folder / "tune.lemon.jsonl").read_bytes().startswith((FORMAT_5 / "tune.lemon.jsonl").read_bytes())


@pytest.mark.parametrize("name", ["labels", "clicks"])
def test_a_notebook_of_format_6_replays_with_no_server(tmp_path, nowhere, name):
    folder = shutil.copytree(DATA / "format-6", tmp_path / "copy")
    assert_prints_what_it_printed(folder / f"{name}.ipynb", os.environ | {"LEMON_BASE_URL": nowhere})
    assert contents(folder) == contents(DATA / "format-6")


def test_a_script_of_format_5_replays_with_no_server(folder, nowhere):
    env = os.environ | {"LEMON_BASE_URL": nowhere}
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=folder, env=env, text=True)
    assert printed == (FORMAT_5 / "script.txt").read_text("utf-8")
    assert contents(folder) == contents(FORMAT_5)


def test_a_preset_file_of_version_2_opens_whole_and_goes_on(open_session, folder):
    file = folder / "lemon-presets.json"
    stored = json.loads(file.read_bytes())
    session = open_session(directory=folder)
    listed = {preset.id: json.loads(preset.to_json()) for preset in session.list_presets()}
    assert [listed[preset["id"]] for preset in stored["presets"]] == stored["presets"]
    assert file.read_bytes() == (FORMAT_5 / file.name).read_bytes()
    session.save_preset(lw.Preset(name="New"))
    saved = json.loads(file.read_bytes())
    assert [preset for preset in saved["presets"] if preset["name"] != "New"] == stored["presets"]
    assert saved["links"] == stored["links"]
