"""The public names, the command, the docs' examples and the notebooks."""

import inspect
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
        "SCHEMA_VERSION Change ChatPanel Compaction Comparison ContextPanel Conversation Diff InvalidReply LemonError LemonWarning ModelPanel "
        "Preset PresetError PresetPanel PromptTooLarge ReplayMiss Reply Row ServerError Session SessionPanel Tool ToolsPanel Usage Workbench "
        "classify_preset_change read_presets"
    )
    assert lw.__all__ == names.split()
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in lw.__all__ if not getattr(lw, name) or f"`{name}" not in reference] == []


def test_the_sessions_methods_and_arguments_are_pinned():
    public = {
        name: member for name, member in vars(lw.Session).items() if name[0] != "_" or name == "__init__"
    }
    found = {
        n: " ".join(list(inspect.signature(m).parameters)[1:]) if callable(m) else None
        for n, m in public.items()
    }
    assert found == {
        "__init__": "name directory base_url api_key model preset replay context_window compaction embedding_model work_ahead approve tool_timeout max_tool_rounds",
        **dict.fromkeys(["path", "preset", "model", "notices", "work_ahead"]),
        **dict.fromkeys(
            ["chat", "achat", "ask"], "text attachments fresh preset schema retries logprobs sampling"
        ),
        "stream": "text attachments fresh preset schema logprobs sampling",
        "map": "table prompt schema into concurrency retries preset fresh saved_only sampling",
        "embed": "texts model fresh",
        "draw": "prompt model preset fresh options",
        "speak": "text model preset fresh options",
        "transcribe": "path model preset fresh language",
        "verify": "sample",
        "judge": "criterion model preset",
        **dict.fromkeys(["diff", "save_preset", "delete_preset"], "preset"),
        **dict.fromkeys(
            ["list_presets", "list_models", "get_history", "get_enabled_tools", "compact", "close"], ""
        ),
        **dict.fromkeys(["load", "save_copy", "load_mcp_servers"], "path"),
        **dict.fromkeys(["unload_model", "download_model"], "model"),
        **dict.fromkeys(["stop", "undo", "new_conversation", "list_conversations", "undo_compaction"], ""),
        **dict.fromkeys(["list_tools", "refresh"], ""),
        "retry": "turn preset",
        "revoke_approval": "tool",
        "export_markdown": "path conversation",
        "edit": "turn text",
        "switch_branch": "turn step",
        "open_conversation": "id",
        "correct_summary": "text",
        "select_model": "model",
        "answer_approval": "id answer",
        "snapshot": "preset message turns tools identify",
        "watch": "callback",
        "change_preset": "preset model",
        "load_model": "model preset",
        "set_base_url": "url api_key",
        "set_history": "messages",
        "set_enabled_tools": "names",
        "add_tool": "function_or_tool enabled",
        "add_mcp_server": "server_id command args env cwd url headers",
        "compare": "prompts presets models repeats score history concurrency fresh prompt expected schema retries",
    }


def test_a_session_imports_nothing_heavy():
    script = "import sys, lemon_widgets as lw\nlw.Session()\nprint(*{'httpx', 'ipywidgets', 'IPython', 'mcp', 'rattler', 'tenacity', 'json5', 'docstring_parser', 'markdown_it', 'narwhals'} & set(sys.modules))"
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
    assert ((tmp_path / "quickstart.ipynb").read_text(), len(list(tmp_path.iterdir()))) == ("mine", 8)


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
    Path(f"{name}.ipynb").write_text(notebook.replace("in range(1, 45)", "in range(1, 12)"), "utf-8")
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "-p", "no:cacheprovider", f"{name}.ipynb"]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    return Path(f"{name}.lemon.jsonl").read_bytes()


@pytest.mark.engine
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("notebooks/*.ipynb"))])
def test_a_notebook_runs_live(name):
    assert b'"finish_reason"' in run_notebook(name, LEMON_BASE_URL="embedded", LEMON_MODEL=STARTER)


@pytest.mark.parametrize("name", ["sessions", "tables"])
def test_a_recorded_notebook_replays_with_no_server(nowhere, tmp_path, name):
    shutil.copy(recorded := ROOT / "notebooks" / f"{name}.lemon.jsonl", tmp_path)
    assert run_notebook(name, LEMON_BASE_URL=nowhere) == recorded.read_bytes()
