"""The promises of replay, held against an oracle: the same notebook, run once in an empty folder.

There, code chooses what `oracle.py` says that each cell runs under, and a message is typed again only where
the conversation reads as it did.
LEMON_TEST_NOTEBOOKS=2000 tries that many random notebooks.
"""

import contextlib
import itertools
import os
import random
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conftest import texts
from tests.kernel import Kernel
from tests.replay.notebooks.folder import DigestServer, Folder
from tests.replay.notebooks.oracle import Choices, as_code, builds_on_the_state, chosen_by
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
default = s.list_presets()[0]
def shown():
    name, enabled = s.preset.name, s.get_enabled_tools()
    preset = repr(name) if name == "Default" else name.lower(), s.preset.sampling.top_k
    return {"model": s.model or "smol-a", "preset": preset, "f": "f" in enabled, "g": "g" in enabled}
def conversation():
    return repr([s.get_history(), s.snapshot(message="").context.summary])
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
CHOICES = [
    *["s.change_preset({preset})"] * 2,
    "s.change_preset({preset}, model='smol-{model}')",
    "s.set_enabled_tools({tools})",
]
CLICKS = [
    *CHOICES,
    *["s.chat('Typed {word}')"] * 3,
    "s.chat('Typed {word}'); s.retry()",
    "s.chat('Typed {word}'); s.edit(-1, 'Edited')",
    "s.chat('Typed {word}'); s.undo()",
    "s.new_conversation()",
]


@dataclass(eq=False)
class Click:
    code: str
    made_on: str
    replies: list


@dataclass(eq=False)
class Typed:
    """What the user did to the conversation between two cells, and the names of the cells that had run by then."""

    clicks: list
    after: list


@dataclass(eq=False)
class Cell:
    id: str
    lines: list
    name: str  # it lasts when the cell is pasted, and the halves of a split cell share it
    has_run: bool = False
    ran_under: tuple | None = None

    @property
    def makes_calls(self):
        return any(not line.startswith(READ) for line in self.lines)


class Author:
    """Writes and edits a notebook at random, and knows after which cell each click belongs."""

    def __init__(self, seed):
        self.chance, self._numbers = random.Random(seed), itertools.count()
        self.cells = [self._cell() for _ in range(self.chance.randint(2, 5))]
        self.typed, self.server, self.model = [], None, None
        self.choices = Choices()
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
        return Cell(name := f"c{next(self._numbers)}", lines, name)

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
            cell.lines, top.has_run, top.ran_under = cell.lines[cut:], cell.has_run, cell.ran_under
            top.name = cell.name
            if self.chance.random() < 0.5:  # either half may keep the id
                top.id, cell.id = cell.id, top.id

    def _change(self, cell):
        if cell.makes_calls:
            cell.lines[self.chance.randrange(len(cell.lines))] = self._line()

    def click(self, kernel, after, server, templates=CLICKS):
        """Do something in the panel once the cell `after` has run."""
        code, made_on, count = self._fill(templates), conversation_of(kernel), len(server.replies)
        shown = eval(kernel.click("print(shown())").printed)
        kernel.click(code)
        if chosen := chosen_by(code, shown):
            self.choices.click(chosen, shown)
        else:
            names = [cell.name for cell in self.cells[: self.cells.index(after) + 1] if cell.makes_calls]
            if not (self.typed and self.typed[-1].after == names):
                self.typed.append(Typed([], names))
            self.typed[-1].clicks.append(Click(code, made_on, server.replies[count:]))


def state_of(kernel):
    return kernel.click("print(state())").printed


def conversation_of(kernel):
    return kernel.click("print(conversation())").printed


def play(kernel, waiting, server, ran, cell, is_new):
    """Type again, before `cell`, what came before it or reads as it did. New holds whatever the cells have said."""
    for typed in list(waiting):
        if cell and not is_new:
            is_due = cell.name not in typed.after
        else:
            is_due = (
                not cell
                or {*typed.after[-1:]} <= {*ran}
                or conversation_of(kernel) == typed.clicks[0].made_on
            )
        for click in typed.clicks if is_due else ():
            if "new_conversation" in click.code or conversation_of(kernel) == click.made_on:
                server.say(*click.replies)
                kernel.click(click.code)
                waiting[:], typed.after = [other for other in waiting if other is not typed], list(ran)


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


def run(folder, servers, author, *, clicks=0.0, by_hand=0, between=0.0, url=None, queued=False):
    """Restart and Run All, and then run some cells again with clicks between.

    Returns what each cell printed and the state at the end of the Run All, and what each cell should run under.
    """
    code, chance, server = author.code, author.chance, servers[author.server or "URL_FIRST"]
    with folder.kernel(url) as kernel:
        if queued:
            kernel.queue_cells()
        author.execute(kernel, "setup")
        author.choices.restart(author.cells, author.model)
        printed, under, has_spoken = (
            {},
            {"new": [c for c in author.cells if not c.has_run and author.typed]},
            False,
        )
        for cell in author.cells:
            printed[cell.id], under[cell.id] = author.execute(kernel, cell.id), author.choices.run(cell)
            has_spoken |= "s.chat" in code[cell.id]
            while has_spoken and cell.makes_calls and chance.random() < clicks:
                author.click(kernel, cell, server)
        printed["state"], under["state"] = state_of(kernel), author.choices.now
        again = [cell for cell in author.cells if not (between and builds_on_the_state(cell))]
        for cell in chance.choices(again, k=by_hand) if again else ():
            while chance.random() < between:
                author.click(kernel, cell, server, CHOICES)
            author.execute(kernel, cell.id)
            author.choices.run(cell)
    return printed, under


def without_kinds(printed):
    """Whether a change needs a reload depends on what the server has loaded, which no folder decides."""
    return {key: re.sub(r"(?m)^(none|live|reload)$", "", text) for key, text in printed.items()}


def in_an_empty_folder(author, under, path, kind):
    with place(Path(tempfile.mkdtemp(dir=path)), kind) as (empty, servers), empty.kernel() as kernel:
        empty.save(author.code)
        printed, waiting, ran, server = {}, list(author.typed), [], servers[author.server or "URL_FIRST"]
        author.execute(kernel, "setup")
        for cell in author.cells:
            kernel.run(as_code(under[cell.id]), f"before {cell.id}")
            if cell.makes_calls:
                play(kernel, waiting, server, ran, cell, cell in under["new"])
                ran.append(cell.name)
            printed[cell.id] = author.execute(kernel, cell.id)
        play(kernel, waiting, server, ran, None, True)
        kernel.run(as_code(under["state"]), "at the end")
        return without_kinds(printed | {"state": state_of(kernel)})


def assert_as_in_an_empty_folder(author, ran, path, kind):
    printed, under = ran
    assert without_kinds(printed) == in_an_empty_folder(author, under, path, kind), author.cells


def check(seed, tmp_path, kind, nowhere):
    author, rounds = Author(seed), 3 if seed % 10 == 0 else 1
    with place(tmp_path / "kept", kind) as (folder, servers):
        folder.save(author.code)
        for number in range(rounds):
            by_hand = 3 * (author.front_end != "nbconvert" and seed % 3 != 1)
            clicks = 0.3 if seed % 3 and not number else 0
            left = run(folder, servers, author, clicks=clicks, by_hand=by_hand, between=0.5 * (seed % 9 > 0))
            if not by_hand:
                assert_as_in_an_empty_folder(author, left, tmp_path, kind)
            if number or seed % 7 > 1:
                author.edit()
                folder.save(author.code)
            typed = sum(text.startswith("Typed") for text in asked_of(servers))
            first = run(folder, servers, author)
            assert sum(text.startswith("Typed") for text in asked_of(servers)) == typed
            assert_as_in_an_empty_folder(author, first, tmp_path, kind)
            saved, asked = folder.file.read_bytes(), asked_of(servers)
            assert run(folder, servers, author, url=nowhere if (seed + number) % 2 else None)[0] == first[0]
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
        assert_as_in_an_empty_folder(author, first, tmp_path, StandInKernel)
        saved, asked = folder.file.read_bytes(), asked_of(servers)
        assert run(folder, servers, author, queued=True)[0] == first[0]
        assert (asked_of(servers), folder.file.read_bytes()) == (asked, saved)


@pytest.mark.parametrize("seed", [1002, 1006])
def test_random_notebooks_in_real_kernels(seed, tmp_path, nowhere):
    check(seed, tmp_path, Kernel, nowhere)
