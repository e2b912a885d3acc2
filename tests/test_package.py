"""The public names, the command, the docs' examples and the notebooks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lemon_widgets as lw
from lemon_widgets import cli
from tests.conftest import STARTER

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def test_the_public_names_are_pinned():
    names = (
        "SCHEMA_VERSION Change ChatPanel Check Compaction Comparison ContextPanel Conversation Diff Estimate InvalidReply Judge LemonError LemonWarning "
        "ModelPanel NotFound Picture Preset PresetError PresetPanel PromptTooLarge Provenance ReplayMiss Reply Review Row ServerError Session "
        "SessionFileError SessionPanel Snapshot Speech Stream SummaryTable Tool ToolsPanel Transcript Tuning Usage Verification Workbench "
        "classify_preset_change read_presets write_preset"
    )
    assert lw.__all__ == names.split()
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in lw.__all__ if not getattr(lw, name) or f"`{name}" not in reference] == []


def test_every_method_of_a_session_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in vars(lw.Session) if name[0] != "_" and f"`{name}" not in reference] == []


def test_a_session_imports_nothing_heavy():
    script = "import sys, lemon_widgets as lw\nlw.Session()\nprint(*{'httpx', 'ipywidgets', 'IPython', 'mcp', 'rattler', 'json5', 'docstring_parser', 'markdown_it', 'narwhals'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_missing_extra_gives_the_command(tmp_path):
    script = "import sys, lemon_widgets as lw\nsys.modules['rattler'] = None\nlw.Session(base_url='embedded').chat('Hi')"
    env = os.environ | {"LEMON_CACHE_DIR": str(tmp_path), "PATH": ""}
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=False
    )
    assert 'pip install ".[local]"' in done.stderr.splitlines()[-1]


def test_check_reports_a_server_or_why_not(lemonade, nowhere, capsys):
    assert cli.main(["check", "--base-url", lemonade.url]) == 0
    assert capsys.readouterr().out.splitlines()[:3] == [
        "server  Lemonade 11.7.0",
        "model   smol-a",
        "window  4,096 tokens",
    ]
    assert cli.main(["check", "--base-url", nowhere]) == 1
    assert "No server answers" in capsys.readouterr().err


def test_examples_overwrite_nothing(tmp_path):
    (tmp_path / "quickstart.ipynb").write_text("mine")
    cli.copy_examples(tmp_path)
    assert ((tmp_path / "quickstart.ipynb").read_text(), len(list(tmp_path.iterdir()))) == ("mine", 10)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(page, lemonade, tmp_path):
    shutil.copytree(ROOT / "tests" / "data" / "presets", tmp_path, dirs_exist_ok=True)
    lemonade.responder = lambda body: '{"city": "Oslo"}' if "response_format" in body else "An answer."
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    env = os.environ | {"LEMON_BASE_URL": lemonade.url}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def run_notebook(name, **env):
    notebook = (ROOT / "notebooks" / f"{name}.ipynb").read_text("utf-8")
    # A quarter of the long conversation compacts several times, and the whole takes minutes.
    notebook = notebook.replace("in range(1, 45)", "in range(1, 12)")
    if env["LEMON_BASE_URL"] == "embedded":
        notebook = notebook.replace("sample(140", "sample(40").replace(
            "task, expected=", "task, max_requests=60, expected="
        )
    Path(f"{name}.ipynb").write_text(notebook, "utf-8")
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "-p", "no:cacheprovider", f"{name}.ipynb"]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    return Path(f"{name}.lemon.jsonl").read_bytes()


@pytest.mark.engine
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.stem, marks=() if path.stem in ("quickstart", "tables") else pytest.mark.slow)
        for path in sorted(ROOT.glob("notebooks/*.ipynb"))
    ],
)
def test_a_notebook_runs_live(name):
    assert b'"completion_tokens"' in run_notebook(name, LEMON_BASE_URL="embedded", LEMON_MODEL=STARTER)


@pytest.mark.parametrize("name", ["sessions", "tables", "tuning"])
def test_a_recorded_notebook_replays_with_no_server(nowhere, tmp_path, name):
    shutil.copy(recorded := ROOT / "notebooks" / f"{name}.lemon.jsonl", tmp_path)
    assert run_notebook(name, LEMON_BASE_URL=nowhere) == recorded.read_bytes()


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}

    broken = [
        (page.name, name, anchor)
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8"))
        if not (target := page.parent / name if name else page).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
