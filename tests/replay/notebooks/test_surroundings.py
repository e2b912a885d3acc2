"""Real kernels, with git, papermill and a kill."""

import os
import subprocess
import sys
import threading

import psutil
import pytest

from tests.backends.test_faults import git
from tests.conftest import eventually
from tests.fakes import Say, call
from tests.kernel import Kernel
from tests.replay.notebooks.conftest import ASKED, SETUP, ask, notebook, run
from tests.replay.notebooks.folder import Folder
from tests.tools.test_mcp import SERVER


@pytest.fixture
def real(server, tmp_path):
    return Folder(tmp_path, server.url, Kernel)


@pytest.mark.parametrize("is_shared", [True, False], ids=["one beginning", "two beginnings"])
def test_two_people_each_add_a_cell_and_merge(folder, server, nowhere, is_shared):
    (folder.path / ".gitattributes").write_text("*.lemon.jsonl merge=union\n")
    git("init", "-b", "ours")
    shared = ["a"] if is_shared else []
    folder.run_all(notebook(*shared))
    printed, added = {}, {"ours": f"s.change_preset(hot)\n{ask('ours')}", "theirs": ask("theirs")}
    for name in ("base", "theirs", "ours"):
        if name != "base":
            git("checkout", "-B", name, "base")
            printed[name] = folder.run_all(notebook(*shared, **{name: added[name]}))[name].printed
        git("add", "--all", "--", ":!*.ipynb")
        git("commit", "-m", name)
        git("tag", "--force", "base", "base" if name != "base" else "HEAD")
    git("merge", "theirs", "-m", "Merge")
    merged, only = folder.file.read_bytes(), SETUP.replace("Session()", "Session(replay='only')")
    ran = folder.run_all(notebook(*shared, setup=only, **added), url=nowhere)
    assert ({name: ran[name].printed for name in printed}, folder.file.read_bytes()) == (printed, merged)
    assert ("stale" in ran["ours"].markdown, "stale" in ran["theirs"].markdown) == (False, True)
    ran = folder.run_all(notebook(*shared, **added))
    assert server.context(ran["theirs"].printed) == [*shared, "ours", "theirs"]


@pytest.mark.parametrize("name", ["", "'named'"])
def test_papermill_keeps_customers_apart(real, server, name):
    setup = SETUP.replace("Session()", f"Session({name})")
    real.save({"setup": setup, "a": "s.chat(f'I am {customer}')", "b": ask("Who am I?")})
    for customer in "AB":
        command = [
            sys.executable,
            "-m",
            "papermill",
            "notes.ipynb",
            f"{customer}.ipynb",
            "-p",
            "customer",
            customer,
        ]
        subprocess.run(
            command, env=os.environ | {"LEMON_BASE_URL": server.url}, check=True, capture_output=True
        )
    assert [m["content"] for m in server.chats[-1]["messages"][::2]] == ["I am B", "Who am I?"]
    assert [file.name for file in real.path.glob("*.jsonl")] == [f"{name[1:-1] or 'notes'}.lemon.jsonl"]


def test_run_all_puts_a_new_first_cell_first_before_it_is_saved(real, server):
    real.run_all(notebook("a"))
    with real.kernel() as kernel:
        requests = [kernel.start(code, key) for key, code in notebook("new", "a").items()]
        printed = [kernel.finish(request).printed for request in requests]
    assert (server.context(printed[1]), server.context(printed[2])) == (["new"], ["new", "a"])


def test_the_session_cell_run_again_closes_the_old_session(real, server):
    setup = f"{SETUP}\ns.add_mcp_server('one', command={sys.executable!r}, args=[{SERVER!r}, 'one'])"
    tools = "s.change_preset(hot.replace(mcp_server_ids=['one'])); s.set_enabled_tools(['whoami'])"
    server.say(Say(calls=[call("whoami")]), "Done", Say("In fli", hold=threading.Event()))
    with real.kernel() as kernel:
        run(kernel, notebook(tools=tools, a=ask("a"), setup=setup))
        pid = int(kernel.value("s.get_history()[2]['content']").split()[1])
        kernel.click("import asyncio; task = asyncio.ensure_future(s.achat('Typed'))")
        eventually(lambda: kernel.value("'In fli' in repr(s.snapshot().live)"))
        kernel.run(setup, "setup")
        assert (server.hung_up.wait(20), psutil.pid_exists(pid)) == (True, False)
        assert kernel.value(f"({ASKED}, s.notices)") == (["a", "Typed"], [])


def test_a_restart_in_mid_reply_keeps_the_question(real, server):
    real.save(cells := notebook("a", "Precious"))
    server.say("One", Say("Tw", hold=threading.Event()))
    with real.kernel() as kernel:
        run(kernel, cells, "setup", "a")
        kernel.start(cells["Precious"], "Precious")
        eventually(lambda: len(server.chats) == 2)
        kernel.manager.provisioner.process.kill()  # a shutdown interrupts it first
    with real.kernel() as kernel:
        assert "during the reply to 'Precious'" in kernel.run(SETUP, "setup").markdown
        assert kernel.value(ASKED) == ["a", "Precious"]
        assert server.context(run(kernel, cells, "a", "Precious")["Precious"].printed) == ["a", "Precious"]
    assert sorted(file.name for file in real.path.iterdir()) == ["notes.ipynb", "notes.lemon.jsonl"]
