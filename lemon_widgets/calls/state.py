"""The parts of one session, which every verb works on, and the one way to wait for a verb."""

import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from lemon_widgets import loop
from lemon_widgets.backends.server import Server
from lemon_widgets.calls.work import Work
from lemon_widgets.context import table_tool
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.history import History
from lemon_widgets.context.prefetch import Prefetcher
from lemon_widgets.context.tokens.budget import Compaction
from lemon_widgets.display.batch import BatchOutput, Preview
from lemon_widgets.display.cell import CellOutput, RunningTurn
from lemon_widgets.display.reply import Answered
from lemon_widgets.errors import LemonError
from lemon_widgets.generation.generate import Generator
from lemon_widgets.message_dicts import from_dict
from lemon_widgets.models.loading import Target
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.models.weights import WeightsCheck
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay import kernel
from lemon_widgets.replay.naming import session_path
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.selection import Arguments, ReplayMode, Selection
from lemon_widgets.replay.site import Site, clicking, current_site
from lemon_widgets.status import Status
from lemon_widgets.storage import pending
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.migrations.format4 import AddressLines
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.tools.calling import Caller, ToolLimits, calling
from lemon_widgets.tools.lemon_tools import LemonTools
from lemon_widgets.tools.toolbox import BUILT_IN, Toolbox

if TYPE_CHECKING:
    from lemon_widgets.context.recall.meaning import Embed

T = TypeVar("T")
P = ParamSpec("P")


class State:
    """All that a session consists of. `wait`, `run` and `read` block the caller; the rest belongs to the loop.

    A verb that takes a `site` is told where in the user's code it was called, or None for a click in a widget.
    """

    def __init__(
        self,
        name: str | None,
        folder: Path,
        site: Site | None,
        *,
        server: Server,
        status: Status,
        model: str | None,
        preset: Preset | str | None,
        replay: ReplayMode,
        saves: bool,
        window: int | None,
        compaction: Compaction,
        limits: ToolLimits,
        embedding_model: str | None,
        embed: Callable[["State", str, list[str]], Awaitable[list[list[float]]]],
    ) -> None:
        """`embed` gives the conversation the vectors of some texts by a model."""
        self.status, self.embedding_model = status, embedding_model
        self.key, self.player = _open(name, folder, site, status, may_write=replay != "only", saves=saves)
        self.journal = journal = self.player.journal
        self.store = store = PresetStore(journal.path.parent)
        self.runtime = runtime = Runtime(server, store, status, window)
        runtime.links.are_saved = saves
        self.weights = WeightsCheck(runtime, status)
        self.generate = Generator(runtime, status, journal.blobs)
        built_in = LemonTools(runtime, store)
        self.toolbox = Toolbox(
            status, {BUILT_IN: built_in}, lambda: runtime.preset.mcp_server_ids, lambda: journal.tree.off
        )
        self.caller = Caller(self.toolbox, limits)

        def vectors(model: str | None) -> "Embed | None":
            name = model or embedding_model
            return functools.partial(embed, self, name) if name else None

        self.context = Context(journal, runtime, self.generate, status, compaction, vectors, self._may_query)
        self.prefetcher = Prefetcher(runtime, self.context, self.generate, journal, status)
        self.work = Work(status, self.prefetcher, self.toolbox)

        # chat/answering.py writes these: the turn that the model is answering, and those that were replayed.
        self.turn: RunningTurn | None = None
        self.replayed: dict[Node, Answered] = {}
        # How often each cell has had a random answer to each question of `ask`.
        self.samples = Counter[tuple[str | None, str]]()
        # The cells and script lines whose calls outside the conversation have left their step in the run.
        self.places_with_step: set[str | None] = set()
        self.address_lines = AddressLines()

        recorded = (settings.preset for settings in reversed(journal.tree.settings.values()))
        first = None if preset is None else store.find(preset, recorded)
        arguments = Arguments(model, first, replay, not (site and site.execution))
        self.selection = Selection(runtime, self.toolbox, store, status, arguments)
        self.player.join(self.selection, may_repeat=not kernel.repeats_the_first(self.key))
        runtime.loader.restored = runtime.preset
        runtime.earlier_preset = functools.partial(self.player.earlier_preset, self.selection)

    def wait(self, work: Coroutine[Any, Any, T], output: CellOutput | None = None) -> T:
        """Run `work` on the loop, and show its progress and notices in the cell. A widget shows a click's own."""
        self.refuse_own_tool(work)
        return loop.Job(work).wait() if clicking.get() else (output or self.output()).wait(work)

    def run(
        self,
        verb: Callable[Concatenate["State", Site | None, P], Coroutine[Any, Any, T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """`wait` for a verb that takes the state and the caller's site."""
        return self.wait(verb(self, current_site(), *args, **kwargs))

    def read(
        self, function: Callable[Concatenate["State", Site | None, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`run`, for a quick function that need not wait for a reply in progress."""
        quick = functools.partial(function, self, current_site(), *args, **kwargs)
        return loop.call(quick) if clicking.get() else CellOutput(self.status).call(quick)

    def output(self) -> CellOutput:
        return CellOutput(self.status, running=lambda: self.turn)

    def progress_bar(self, preview: Preview | None = None) -> BatchOutput:
        """An output for many requests. Several waits can share it in a `with` block."""
        return BatchOutput(self.status, preview, lambda: self.turn)

    def notify(self, notices: Sequence[str], output: CellOutput | None = None) -> None:
        """Give notices from the caller's thread."""

        async def notify() -> None:
            for notice in notices:
                self.status.notice(notice)

        if notices:
            self.wait(notify(), output)

    def refuse_own_tool(self, work: Coroutine[Any, Any, Any] | None = None) -> None:
        if calling.get() is self.toolbox:
            if work:
                work.close()
            raise LemonError("A tool cannot wait for its own session, which is waiting for the tool.")

    def history(self, place: Position | None = None, *, so_far: bool = False) -> History:
        """The conversation as a model is sent it. With `so_far`, it lacks corrections that the run has not reached."""
        run = self.player.run
        branch = Branch(run.tree.nodes[place.head]) if place else run.branch
        steps = (*run.steps[: run.done], *(() if so_far else run.tree.clicks)) if run.tree.corrected else ()
        return History(run.tree, branch, place.edits if place else run.edits).corrected(steps)

    async def ready(self, preset: Preset | None = None) -> Target:
        """Load the conversation's model, and list its tools. `preset` is for one message."""
        target = await self.runtime.ready(preset)
        await self.toolbox.open(target.preset.mcp_server_ids)
        if self.toolbox.catalogue:
            self.runtime.loader.say_if_tools_may_fail(target.model)
        return target

    async def close(self, why: str, *, for_another: bool) -> None:
        """`why` is the error of every later call. `for_another` leaves the embedded engine to the next session."""
        if self.work.is_closed:
            return
        async with self.work.closing(why):
            self.player.settle(self.selection)
            self.context.close()
            await self.toolbox.close()
            await self.runtime.server.close(for_another=for_another)

    def _may_query(self) -> bool:
        return table_tool.NAME not in (*self.toolbox.withheld, *self.toolbox.listed)


def _open(
    name: str | None, directory: Path, site: Site | None, status: Status, *, may_write: bool, saves: bool
) -> tuple[kernel.Key, Player]:
    """The player of a session's file, which other sessions of this kernel may have opened already."""
    path, notice = session_path(name, directory, site)

    def read() -> Player:
        journal = Journal(path, site and site.cell, saves=saves)
        if may_write and saves:
            _recover_questions(journal, status)
        return Player(journal)

    key = kernel.Key(path, only_replays=not may_write, saves=saves)
    player = kernel.player_for(key, site, read)
    if notice and saves:
        status.notice(notice)
    if name is None and may_write and kernel.others_on(key, site):
        status.notice(
            f"Another cell has a session on {path.name} too, and the two share one conversation. "
            'For a separate one, give it a name: Session("name").'
        )
    return key, player


def _recover_questions(journal: Journal, status: Status) -> None:
    """Put a question whose kernel died before the reply ended back into the conversation."""
    tree = journal.tree
    for question, step in pending.take_orphans(journal.path):
        if question.id in tree.nodes:
            continue
        last = tree.last_step or replace(step, id="", head=None)
        parent = question.parent if question.parent in tree.nodes else last.head
        journal.add(replace(question, parent=parent))
        if parent == last.head:
            placed = replace(step, after=last.id or None, settings=last.settings)
            journal.add(named(replace(placed, tools=last.tools, blocked=last.blocked)))
        journal.write()
        text = from_dict(question.messages[0]).text
        status.notice(
            f"The kernel ended during the reply to {text!r:.200}. The question is kept, without an answer."
        )
