"""A session's parts, wired together. Everything here runs on the library's loop."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal

from lemon_widgets.backends.completion import Completion
from lemon_widgets.backends.protocol import Backend
from lemon_widgets.backends.server import Server
from lemon_widgets.context.budget import Compaction, listing_budget
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.prompt import Frame, Prompt
from lemon_widgets.context.tokens import Counter
from lemon_widgets.errors import LemonError
from lemon_widgets.events import Events
from lemon_widgets.history.journal import Journal
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.runtime import Runtime
from lemon_widgets.session.replay import Replay
from lemon_widgets.session.state import SavedState
from lemon_widgets.session.turn import Turn
from lemon_widgets.tools.calling import Caller, ToolLimits
from lemon_widgets.tools.lemon_tools import LemonTools
from lemon_widgets.tools.toolbox import BUILT_IN, Toolbox

ReplayMode = bool | Literal["only"]


class Core:
    def __init__(
        self, journal: Journal, server: Server, events: Events, compaction: Compaction, limits: ToolLimits
    ) -> None:
        self.events, self.journal = events, journal
        self.directory: Path = journal.path.parent
        self.store = PresetStore(self.directory)
        self.runtime = Runtime(server, self.store, events)
        self.toolbox = Toolbox(events)
        self.toolbox.sources[BUILT_IN] = LemonTools(self.runtime, self.drop_draft)
        self.caller = Caller(self.toolbox, limits)
        self.context = Context(journal, events, compaction)
        self.replay = Replay(journal)
        self.state = SavedState(journal, self.runtime, self.toolbox, self.replay, events)
        self.mode: ReplayMode = True
        self.turn: Turn | None = None
        self.last_prompt: Prompt | None = None
        # The preset that the panels show as next, while it is not the running one.
        self.draft: Preset | None = None
        self.replayed: set[str | None] = set()
        self.tools_refused_by: set[str | None] = set()
        self.closed = False
        self._counters: dict[tuple[Backend, str], Counter] = {}
        self._lock = asyncio.Lock()
        self._working: asyncio.Task[Any] | None = None
        journal.on_replaced = self._reopen
        self.state.restore(journal.tree)

    @property
    def busy(self) -> bool:
        return self._working is not None

    @contextlib.asynccontextmanager
    async def exclusive(self) -> AsyncIterator[None]:
        """Wait for the work in hand, such as a reply, and then be the work that Stop ends."""
        if self._lock.locked():
            self.events.say("Waiting for the work in hand to finish.")
        async with self._lock:
            if self.closed:
                raise LemonError("This session is closed. Make a new Session to go on.")
            self._working = asyncio.current_task()
            try:
                self.events.say("")
                self.journal.refresh()
                yield
            finally:
                self._working = None
                self.events.changed()

    def stop(self) -> None:
        if self._working:
            self._working.cancel()

    async def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self.stop()
        async with self._lock:
            self.state.settle()
            self.context.close()
            await self.toolbox.close()
            await self.runtime.server.close()
        self.events.say("This session is closed.")

    def drop_draft(self) -> None:
        self.draft = None
        self.events.changed()

    def find_preset(self, wanted: Preset | str) -> Preset:
        recorded = [settings.preset for settings in reversed(self.journal.tree.settings.values())]
        return self.store.find(wanted, [self.runtime.preset, *recorded])

    def _reopen(self) -> None:
        self.context.close()
        self.replay.restart()
        self.state.restore(self.journal.tree)

    async def get_ready(self) -> None:
        """Have the model loaded, its token counter in place, and the catalogue known."""
        await self.runtime.ready()
        await self.use_counter()
        await self.toolbox.open(self.runtime.preset.mcp_server_ids)
        self.note_tool_support()

    async def use_counter(self) -> None:
        backend, model = await self.runtime.server.connect(), self.runtime.model or ""
        if (backend, model) not in self._counters:
            tokenize = functools.partial(backend.count, model) if backend.has_tokenizer else None
            self._counters[backend, model] = Counter(tokenize)
        self.context.counter = self._counters[backend, model]

    @property
    def _calls_tools(self) -> bool | None:
        info = self.runtime.info
        return False if self.runtime.model in self.tools_refused_by else info.calls_tools if info else None

    def note_tool_support(self) -> None:
        if self.toolbox.catalogue and not self._calls_tools:
            verdict = (
                "cannot call tools here, so it answers without them"
                if self._calls_tools is False
                else "is not known to support tool calls. The tools are sent, but it may not use them"
            )
            self.events.notice(f"{self.runtime.model} {verdict}.", once=True)

    def frame(self, current: list[Message], *, with_tools: bool = True) -> Frame:
        preset, window = self.runtime.preset, self.runtime.window
        frame = Frame(preset.system_prompt, current, window, preset.sampling.max_tokens)
        if with_tools and self.toolbox.catalogue and self._calls_tools is not False:
            frame.tools = self.toolbox
            scope = window, self.journal.head.start
            frame.hint = self.toolbox.introduce(frame.question, scope, listing_budget(window))
        return frame

    async def summarise(self, messages: list[Message], max_tokens: int) -> Completion:
        sampling = {"temperature": 0.2, "max_tokens": max_tokens}
        request = self.runtime.request(messages, sampling=sampling, may_think=False)
        completion = Completion()
        await (await self.runtime.server.connect()).chat(request, completion)
        return completion
