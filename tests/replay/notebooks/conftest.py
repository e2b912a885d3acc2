import pytest

from tests.replay.notebooks.folder import DigestServer, Folder
from tests.replay.notebooks.stand_in_kernel import StandInKernel

SETUP = (
    "import lemon_widgets as lw\ns = lw.Session()\nhot = lw.Preset(name='Hot', sampling={'temperature': 2})"
)
ASKED = "[m['content'] for m in s.get_history() if m['role'] == 'user']"


@pytest.fixture
def server():
    with DigestServer() as fake:
        yield fake


@pytest.fixture
def folder(server, tmp_path):
    return Folder(tmp_path, server.url, StandInKernel)


def ask(*texts):
    return "\n".join(f"print(s.chat({text!r}).text)" for text in texts)


def notebook(*names, setup=SETUP, **cells):
    """A setup cell, a cell that asks its own name for each of `names`, and then `cells`."""
    return {"setup": setup} | {name: ask(name) for name in names} | cells


def run(kernel, cells, *names):
    return {name: kernel.run(cells[name], name) for name in names or cells}
