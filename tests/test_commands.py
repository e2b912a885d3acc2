"""`lemon-widgets map` and `diff`, and a session that saves nothing."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import openpyxl
import pandas as pd
import pytest

import lemon_widgets as lw
from lemon_widgets.cli import main
from lemon_widgets.files import cache_folder
from tests.fakes import Raw

TASK = lw.Preset(name="Echo", prompt="Say {id} {text}")
ROWS = pd.DataFrame({"id": ["007", "NA"], "text": ["=1+1", "Café"]})
READ = {
    "csv": lambda name: pd.read_csv(name, dtype=str, keep_default_na=False),
    "xlsx": lambda name: pd.read_excel(name, engine="openpyxl", dtype=str, keep_default_na=False),
    "parquet": pd.read_parquet,
    "jsonl": lambda name: pd.read_json(name, lines=True, dtype=False),
}


@pytest.fixture
def run(session, lemonade, capsys):
    session.save_preset(TASK)
    lemonade.responder = lambda body: "=" + body["messages"][-1]["content"]
    return lambda *words: (main([*words, "--base-url", lemonade.url]), capsys.readouterr().err)


@pytest.mark.parametrize("source", READ)
@pytest.mark.parametrize("target", READ)
def test_values_stay_as_typed_and_replies_stay_text(run, source, target):
    ROWS.to_csv("in.csv", index=False)
    ROWS.to_parquet("in.parquet")
    ROWS.to_json("in.jsonl", orient="records", lines=True)
    ROWS.to_excel("in.xlsx", index=False, engine="openpyxl")
    assert run("map", "Echo", f"in.{source}", "-o", f"out.{target}")[0] == 0
    out = READ[target](f"out.{target}")
    assert out[["id", "text"]].to_numpy().tolist() == ROWS.to_numpy().tolist()
    assert list(out["reply"]) == [
        "'" * (target == "csv") + text for text in ("=Say 007 =1+1", "=Say NA Café")
    ]
    if target == "xlsx":
        assert openpyxl.load_workbook("out.xlsx").active["C2"].data_type == "s"


def test_the_model_that_was_picked_is_named(run):
    ROWS.to_csv("in.csv", index=False)
    assert (
        run("map", "Echo", "in.csv", "-o", "a.csv")[1].count(
            "Model: smol-a. To choose another, pass --model."
        )
        == 1
    )
    assert "Model:" not in run("map", "Echo", "in.csv", "-o", "b.csv", "--model", "smol-b")[1]


def test_failed_rows_fail_the_command_and_a_second_run_asks_only_those(run, lemonade):
    Path("in.jsonl").write_text('{"id": 1.10, "text": "a"}\n{"id": 2, "text": "b"}\n')
    lw.write_preset(TASK, "task.json")
    echo = lemonade.responder
    lemonade.responder = lambda body: Raw({"error": "No"}, 400) if "Say 2" in str(body) else echo(body)
    status, said = run("map", "task.json", "in.jsonl", "-o", "out.jsonl")
    assert (status, "1 of 2 rows have a result" in said) == (1, True)
    lemonade.responder, asked = echo, len(lemonade.chats)
    assert (run("map", "task.json", "in.jsonl", "-o", "out.jsonl")[0], len(lemonade.chats)) == (0, asked + 1)
    assert Path("out.jsonl").read_text().startswith('{"id": 1.10, "text": "a", "reply": "=Say 1.10 a"')


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["Default", "in.csv", "-o", "o.csv"], "has no prompt"),
        (["Ecco", "in.csv", "-o", "o.csv"], "Did you mean 'Echo'"),
        (["Echo", "in.csv", "-o", "in.csv"], "would replace the input"),
        (["Echo", "in.csv", "-o", "o.txt"], "must end in"),
        (["Echo", "in.csv", "-o", "o.csv"], "no column 'text'"),
    ],
)
def test_what_is_wrong_is_said_before_any_request(run, lemonade, words, cause):
    Path("in.csv").write_text("id,txt\n1,a\n")
    status, said = run("map", *words)
    assert (status, cause in said, lemonade.chats) == (1, True, [])


def test_a_diff_is_in_words_and_git_can_use_it(open_session, lemonade, capsys):
    def label(prompt, spam):
        lemonade.responder = lambda body: json.dumps(
            "spam" if body["messages"][-1]["content"].split()[-1] in spam else "ham"
        )
        open_session().map([f"mail-{n}" for n in range(20)], prompt, schema=Literal["ham", "spam"])

    def git(*words):
        return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout

    label("Label {text}", [])
    shutil.copy("test.lemon.jsonl", "old.lemon.jsonl")
    git("init"), git("add", "test.lemon.jsonl")
    label("Is it spam? {text}", ["mail-3", "mail-7"])
    (session := open_session()).change_preset(session.preset.replace(temperature=0.5))
    session.chat("Hello\x1b[2J")
    assert main(["diff", "old.lemon.jsonl", "test.lemon.jsonl"]) == 0
    said = capsys.readouterr().out
    wanted = ["temperature: 'default' → '0.5'", "1 turn added", "'Label {text}' → 'Is it spam? {text}'"]
    wanted += ["2 of 20 labels changed", "'mail-3': 'ham' → 'spam'"]
    assert ([text for text in wanted if text not in said], "\x1b" in said) == ([], False)
    Path(".gitattributes").write_text("*.lemon.jsonl diff=lemon\n")
    assert said in git("-c", f"diff.lemon.command={sys.executable} -m lemon_widgets diff", "diff")


def test_a_session_that_does_not_save_writes_nothing(open_session, lemonade, tmp_path, show):
    def files():
        return [file for folder in (tmp_path, cache_folder()) for file in folder.rglob("*")]

    during = []
    lemonade.responder = lambda _body: during.extend(files()) or "Noted"
    session = open_session(save=False)
    session.change_preset(lw.Preset(name="Private", system_prompt="A secret"), model="smol-a")
    session.chat("A secret", "a secret text", pd.DataFrame({"n": range(5000)}))
    session.map(["a secret"], "Read {text}")
    assert session.ask("Read a secret").text == "Noted" and len(session.get_history()) == 2
    assert show(session).scope is None
    session.close()
    assert (during, files()) == ([], [])


def test_a_cover_sheet_and_empty_margins_change_nothing(run):
    with pd.ExcelWriter("in.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Exported": ["today"]}).to_excel(book, sheet_name="Cover", index=False)
        ROWS[1:].to_excel(book, sheet_name="Rows", index=False, startrow=2, startcol=1)
    Path("in.csv").write_text("id,text,\n   \nNA,Café,\n", "utf-8")
    for source in ("in.xlsx", "in.csv"):
        assert run("map", "Echo", source, "-o", "out.jsonl")[0] == 0
        row = {"id": "NA", "text": "Café", "reply": "=Say NA Café", "error": None}
        assert json.loads(Path("out.jsonl").read_text("utf-8")) == row


def test_a_file_is_read_as_typed_and_a_format_applies_to_its_number(run, session):
    session.save_preset(lw.Preset(name="Price", prompt="{text} at {price:.2f}"))
    Path("in.csv").write_text('Text; PRICE\n"Big news; 1.200,5\nnail; 3,10\n')
    status, said = run("map", "Price", "in.csv", "-o", "out.jsonl")
    assert (status, "quotes in line 2 are read as text" in said) == (0, True)
    assert READ["jsonl"]("out.jsonl").iloc[:, :3].to_numpy().tolist() == [
        ['"Big news', "1.200,5", '="Big news at 1200.50'],
        ["nail", "3,10", "=nail at 3.10"],
    ]


def test_signed_labels_stay_and_a_run_without_a_result_keeps_the_output(run, lemonade):
    Path("in.csv").write_text("id,text\n1,a\n")
    lemonade.responder = lambda _body: "-1"
    assert run("map", "Echo", "in.csv", "-o", "out.csv")[0] == 0
    Path("in.csv").write_text("id,text\n2,b\n")
    lemonade.responder = lambda _body: Raw({"error": "No"}, 400)
    status, said = run("map", "Echo", "in.csv", "-o", "out.csv")
    assert (status, "left as it was" in said, list(READ["csv"]("out.csv")["reply"])) == (1, True, ["-1"])


def test_the_regression_test_of_the_manual_replays_and_can_fail(session, lemonade, nowhere):
    page = (Path(__file__).parents[1] / "docs" / "scripts.md").read_text("utf-8")
    Path("test_teams.py").write_text(page.split("```py\n")[1].split("```")[0])
    Path("tickets.csv").write_text("text,team\nPay,billing\nSend,billing\n")
    lemonade.responder = lambda body: "billing" if "Team" in body["messages"][-1]["content"] else "Hm"

    def passes(prompt, url):
        session.save_preset(lw.Preset(name="Teams", prompt=prompt))
        command = [sys.executable, "-m", "pytest", "test_teams.py"]
        env = os.environ | {"LEMON_BASE_URL": url}
        return subprocess.run(command, env=env, capture_output=True, check=False).returncode == 0

    runs = [("Team: {text}", lemonade.url), ("Team: {text}", nowhere), ("Guess: {text}", lemonade.url)]
    assert [passes(*each) for each in runs] == [True, True, False]
