"""The promises of replay, held against an oracle: the same notebook, run once in an empty folder.

There, a click is made again only if the oracle's own reading of the rule says that it holds.
LEMON_TEST_NOTEBOOKS=2000 tries that many random notebooks.
"""

import contextlib
import itertools
import os
import random
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.conftest import texts
from tests.kernel import Kernel
from tests.replay.notebooks.folder import DigestServer, Folder
from tests.replay.notebooks.stand_in_kernel import StandInKernel

COUNT = int(os.environ.get("LEMON_TEST_NOTEBOOKS", "30"))
QUICK_COUNT = 12
ONCE_FAILED = [218, 229, 1770]
SETUP = """
import os
import lemon_widgets as lw
s = lw.Session(ARGUMENTS)
for name in "fg":
    s.add_tool(lw.Tool(name=name, function=str))
cold = lw.Preset(name="Cold", sampling={"temperature": 0})
wide = lw.Preset(name="Wide", recipe_options={"ctx_size": 8192}, system_prompt="Be wide.")
def state():
    return repr([s.get_history(), s.model, s.preset, s.get_enabled_tools()])
def basis(kind):
    return repr({
        "conversation": [s.get_history(), s.snapshot(message="").context.summary],
        "preset": [s.model or "smol-a", s.preset.sampling, s.preset.recipe_options, s.preset.system_prompt],
        "tools": s.get_enabled_tools(),
    }[kind])
"""
# The weights that each server shows, and those that it answers with. The first is the environment's.
SERVERS = {
    "URL_FIRST": ("one", "one"),
    "URL_TWIN": ("one", "one"),
    "URL_OTHER": ("two", "two"),
    "URL_SILENT": (None, "three"),
}
MESSAGES = [
    *["print(s.chat('{word}').text)"] * 6,
    "print(s.chat('Enable g').text)",
    "print(s.chat('{word}', preset=cold).text)",
    "print(s.chat('{word}').text, s.chat(s.get_history()[-1]['content']).text)",
    "print([s.chat('{word}').text for _ in range(2)], len(s.get_history()))",
]
CALLS = [
    *MESSAGES,
    "print(s.change_preset({preset}).kind)",
    "print(s.change_preset({preset}, model='smol-{model}').kind)",
    "s.change_preset(s.preset.replace(top_k={number}))",
    "s.set_enabled_tools({tools})",
    "print(s.compare(['{word}', '{word}'], s.preset).rows[1].text)",
    "print(s.compare('{word}', cold, history=True).rows[0].text)",
    "s.set_history([dict(role='user', content='{word}'), dict(role='assistant', content='Yes')])",
    "s.new_conversation()",
    "s.chat('{word}'); s.undo()",
    "s.chat('{word}'); print(s.edit(-1, 'Edited').text)",
    "s.chat('{word}'); s.edit(-1, 'Edited {number}'); s.switch_branch(-1, -1)",
    "s.compact()",
    "print(s.map(['{word}', 'a'], '{{text}}'), s.ask('{word}').text)",
]
READ = "print(s.preset.name, s.preset.sampling.top_k, s.get_enabled_tools())"
CLICKS = [
    *["s.chat('Typed {word}')"] * 3,
    "s.change_preset({preset})",
    "s.set_enabled_tools({{*s.get_enabled_tools()}} ^ {{'f'}})",
    "s.chat('Typed {word}'); s.retry()",
    "s.chat('Typed {word}'); s.edit(-1, 'Edited')",
    "s.chat('Typed {word}'); s.undo()",
    "s.new_conversation()",
]


@dataclass(eq=False)
class Click:
    code: str
    kind: str
    made_on: str
    replies: list


@dataclass(eq=False)
class Cell:
    id: str
    lines: list
    clicks: list = field(default_factory=list)  # what the user did in the panel after it

    @property
    def makes_calls(self):
        return any(not line.startswith(READ) for line in self.lines)


class Author:
    """Writes and edits a notebook at random, and knows after which cell each click belongs."""

    def __init__(self, seed):
        self.chance, self._numbers = random.Random(seed), itertools.count()
        self.cells = [self._cell() for _ in range(self.chance.randint(2, 5))]
        self.first_clicks, self.server, self.model = [], None, None
        self.front_end = ["lab", "lab", "vs code", "nbconvert"][seed // 3 % 4]
        self._keep_a_message()

    def _fill(self, templates):
        pick = self.chance.choice
        return pick(templates).format(
            word=pick("abc"),
            number=pick([1, 2]),
            model=pick("ab"),
            preset=pick(["cold", "wide", "'Default'"]),
            tools=pick([[], ["f"], ["f", "g"]]),
        )

    def _line(self, templates=CALLS):
        return f"{self._fill(templates)}  # {next(self._numbers)}"

    def _cell(self, lines=None):
        if not lines:
            lines = (
                [self._line([READ])]
                if self.chance.random() < 0.1
                else [self._line() for _ in range(self.chance.choice([1, 1, 2, 3]))]
            )
        return Cell(f"c{next(self._numbers)}", lines)

    def _keep_a_message(self):
        if not any("s.chat" in line for cell in self.cells for line in cell.lines):
            self.cells.append(self._cell([self._line(MESSAGES)]))

    @property
    def code(self):
        address = [f"base_url=os.environ[{self.server!r}]"] if self.server else []
        arguments = ", ".join([*address, *([f"model={self.model!r}"] if self.model else [])])
        return {"setup": SETUP.replace("ARGUMENTS", arguments)} | {
            cell.id: "\n".join(cell.lines) for cell in self.cells
        }

    def execute(self, kernel, key):
        """Run a cell, with the id that the front end would send for it."""
        ids = {"lab": key, "vs code": f"vscode-notebook-cell:/notes.ipynb#{list(self.code).index(key)}"}
        return kernel.run(self.code[key], ids.get(self.front_end)).printed

    def edit(self):
        if self.chance.random() < 0.25:
            self.server = self.chance.choice([None, *SERVERS])
        if self.chance.random() < 0.2:
            self.model = self.chance.choice(["smol-a", "smol-b"])
        before = list(self.cells)
        for cell in self.chance.sample(before, self.chance.randint(1, min(3, len(before)))):
            self.chance.choice(
                [self._insert, self._delete, self._move, self._split, self._paste, self._change]
            )(cell)
        heir = self.first_clicks
        for cell in before:
            if cell not in self.cells:
                heir += cell.clicks
            elif cell.makes_calls:
                heir = cell.clicks
        self._keep_a_message()

    def _insert(self, cell):
        index = self.cells.index(cell)
        self.cells.insert(index + self.chance.randint(0, 1), self._cell())

    def _delete(self, cell):
        self.cells.remove(cell)

    def _move(self, cell):
        self.cells.remove(cell)
        self.cells.insert(self.chance.randint(0, len(self.cells)), cell)

    def _paste(self, cell):
        self._move(cell)
        cell.id = f"c{next(self._numbers)}"

    def _split(self, cell):
        if len(cell.lines) > 1:
            cut, index = self.chance.randint(1, len(cell.lines) - 1), self.cells.index(cell)
            self.cells.insert(index, top := self._cell(cell.lines[:cut]))
            cell.lines = cell.lines[cut:]
            if self.chance.random() < 0.5:  # either half may keep the id
                top.id, cell.id = cell.id, top.id

    def _change(self, cell):
        if cell.makes_calls:
            cell.lines[self.chance.randrange(len(cell.lines))] = self._line()

    def click(self, kernel, after, server):
        """Do something in the panel once the cell `after` has run. What changes nothing is no click."""
        code, before = self._fill(CLICKS), state_of(kernel)
        if "{'f'}" in code:
            sign = "-" if "'f'" in before.rpartition("[")[2] else "|"
            code = code.replace("^", sign)
        kind = "preset" if "change_preset" in code else "tools" if "tools" in code else "conversation"
        made_on, count = basis_of(kernel, kind), len(server.replies)
        kernel.click(code)
        if state_of(kernel) != before or kind != "preset":
            after.clicks.append(Click(code, kind, made_on, server.replies[count:]))


def state_of(kernel):
    return kernel.click("print(state())").printed


def basis_of(kernel, kind):
    return kernel.click(f"print(basis({kind!r}))").printed


def play(kernel, clicks, server):
    """Rule 6. A click that holds gives what it gave, and one that does not is gone for good."""
    lapsed = set()
    for click in list(clicks):
        if click.kind in lapsed or basis_of(kernel, click.kind) != click.made_on:
            clicks.remove(click)
            lapsed |= {click.kind} - {"conversation"}
        else:
            server.say(*click.replies)
            kernel.click(click.code)


@contextlib.contextmanager
def place(path, kind):
    """A folder, and the servers that its notebook can name."""
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(DigestServer(*weights)) for name, weights in SERVERS.items()}
        folder = Folder(
            path, servers["URL_FIRST"].url, kind, {name: each.url for name, each in servers.items()}
        )
        yield folder, servers


def asked_of(servers):
    return [
        text for server in servers.values() for body in server.chats for text in texts(body["messages"][-1:])
    ]


def run(folder, servers, author, *, clicks=0.0, by_hand=0, oracle=False, url=None, queued=False):
    """Restart and Run All. Returns what each cell printed, and the state at the end."""
    code, chance, server = author.code, author.chance, servers[author.server or "URL_FIRST"]
    with folder.kernel(url) as kernel:
        if queued:
            kernel.queue_cells()
        author.execute(kernel, "setup")
        printed, has_spoken = {}, False
        play(kernel, author.first_clicks if oracle else [], server)
        for cell in author.cells:
            printed[cell.id] = author.execute(kernel, cell.id)
            has_spoken |= "s.chat" in code[cell.id]
            play(kernel, cell.clicks if oracle else [], server)
            while has_spoken and cell.makes_calls and chance.random() < clicks:
                author.click(kernel, cell, server)
        printed["state"] = state_of(kernel)
        for cell in chance.choices(author.cells, k=by_hand):
            author.execute(kernel, cell.id)
    return printed


def without_kinds(printed):
    """Whether a change needs a reload depends on what the server has loaded, which no folder decides."""
    return {key: re.sub(r"(?m)^(none|live|reload)$", "", text) for key, text in printed.items()}


def in_an_empty_folder(author, path, kind):
    with place(Path(tempfile.mkdtemp(dir=path)), kind) as (empty, servers):
        empty.save(author.code)
        return without_kinds(run(empty, servers, author, oracle=True))


def check(seed, tmp_path, kind, nowhere):
    author, rounds = Author(seed), 3 if seed % 10 == 0 else 1
    with place(tmp_path / "kept", kind) as (folder, servers):
        folder.save(author.code)
        for number in range(rounds):
            # Running cells again by hand moves clicks, which the author does not follow.
            if seed % 3 == 0:
                run(folder, servers, author, by_hand=3 * (author.front_end != "nbconvert"))
            else:
                left = run(folder, servers, author, clicks=0.3)
                assert without_kinds(left) == in_an_empty_folder(author, tmp_path, kind)
            if number or seed % 7:
                author.edit()
                folder.save(author.code)
            typed = sum(text.startswith("Typed") for text in asked_of(servers))
            first = run(folder, servers, author)
            assert sum(text.startswith("Typed") for text in asked_of(servers)) == typed
            assert without_kinds(first) == in_an_empty_folder(author, tmp_path, kind), author.cells
            saved, asked = folder.file.read_bytes(), asked_of(servers)
            assert run(folder, servers, author, url=nowhere if (seed + number) % 2 else None) == first
            assert (asked_of(servers), folder.file.read_bytes()) == (asked, saved)


def marked(seeds, slow_from):
    """Seeds as parameters, with those from `slow_from` on marked as slow."""
    return [pytest.param(seed, marks=() if seed < slow_from else pytest.mark.slow) for seed in seeds]


@pytest.mark.parametrize(
    "seed", [*ONCE_FAILED, *marked((seed for seed in range(COUNT) if seed not in ONCE_FAILED), QUICK_COUNT)]
)
def test_random_notebooks(seed, tmp_path, nowhere):
    check(seed, tmp_path, StandInKernel, nowhere)


@pytest.mark.parametrize(
    "seed", marked((seed for seed in range(COUNT // 2) if seed // 3 % 4 < 2), QUICK_COUNT // 2)
)
def test_run_all_needs_no_saved_notebook(seed, tmp_path):
    author = Author(seed)
    with place(tmp_path, StandInKernel) as (folder, servers):
        if seed % 2:
            folder.save(author.code)
            os.utime(folder.notebook, (1, 1))
        run(folder, servers, author, by_hand=2)
        author.edit()
        first = run(folder, servers, author, queued=True)
        assert without_kinds(first) == in_an_empty_folder(author, tmp_path, StandInKernel), author.cells
        saved, asked = folder.file.read_bytes(), asked_of(servers)
        assert run(folder, servers, author, queued=True) == first
        assert (asked_of(servers), folder.file.read_bytes()) == (asked, saved)


@pytest.mark.parametrize("seed", [1002, 1006])
def test_random_notebooks_in_real_kernels(seed, tmp_path, nowhere):
    check(seed, tmp_path, Kernel, nowhere)
