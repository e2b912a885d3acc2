"""The work that the next message would otherwise wait for, done when a reply has ended."""

import asyncio
import contextlib
import contextvars
import re
from dataclasses import replace
from typing import NamedTuple

from lemon_widgets.backends.protocol import Loaded
from lemon_widgets.context.compaction.summariser import SummaryModel
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.history import History
from lemon_widgets.context.prompt import Frame
from lemon_widgets.errors import LemonError, ServerError
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.generate import Fit, Generate, Request
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.loading import Target
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.status import Status
from lemon_widgets.storage.journal import Journal

# A script's next call comes sooner than this, and has no use for work that it would end at once.
_BREATH_SECONDS = 0.01
# With such a `keep_alive`, Ollama unloads the model after each reply, and lists it for a moment longer.
_NO_TIME = re.compile(r"[0.]+[a-z]*")
# Templates refuse a prompt that asks nothing.
_STAND_IN = Message.of("user", ".")


class Exchange(NamedTuple):
    """A turn's last model call. The server's cache holds its prompt and its answer."""

    frame: Frame
    target: Target
    prompt: Prompt
    answer: Message


class _Job(NamedTuple):
    task: asyncio.Task[None]
    basis: object
    summarised: asyncio.Event


class Prefetcher:
    """It compacts, has the server read the start of the next prompt, and indexes the past.

    It expects the next message under the same settings as the last. All of it may be dropped at any point.
    """

    def __init__(
        self, runtime: Runtime, context: Context, generate: Generate, journal: Journal, status: Status
    ) -> None:
        self._runtime, self._context, self._generate = runtime, context, generate
        self._journal, self._status = journal, status
        self._job: _Job | None = None
        self._is_on = True

    @property
    def is_on(self) -> bool:
        return self._is_on

    @property
    def is_working(self) -> bool:
        return self._job is not None and not self._job.task.done()

    def switch(self, *, on: bool) -> None:
        self._is_on = on
        if not on:
            self.stop()
        self._status.changed()

    def begin(self, last: Exchange, history: History) -> None:
        """Prepare for what follows `history`, which ends with the turn of `last`."""
        self.stop()
        size = last.prompt.tokens + last.frame.counter.messages([last.answer])
        is_long = last.prompt.parts["summary"] or size > self._context.budget(last.frame).target
        stays_loaded = not _NO_TIME.fullmatch(str(last.target.sampling.get("keep_alive")))
        if self._is_on and last.frame.window and is_long and stays_loaded:
            # The session's own branch moves with each call.
            frame = last.frame.without_message(history._replace(branch=history.branch.copy()))
            loaded, summarised = self._runtime.server.in_memory(last.target.model), asyncio.Event()
            # In an empty context it speaks to no cell.
            task = asyncio.create_task(
                self._work(frame, last, loaded, summarised), context=contextvars.Context()
            )
            task.add_done_callback(lambda _: summarised.set())
            task.add_done_callback(lambda _: self._status.changed())
            self._job = _Job(task, self._context.precompaction_key(frame), summarised)

    def stop(self) -> None:
        if self._job:
            self._job.task.cancel()
        self._job = None

    async def give_way_to(self, frame: Frame) -> None:
        """End the work for a message that has come, but first finish a summary that it needs."""
        try:
            if self._job and self._job.basis == self._context.precompaction_key(frame):
                await self._job.summarised.wait()
        finally:
            self.stop()

    async def _work(
        self, frame: Frame, last: Exchange, loaded: Loaded | None, summarised: asyncio.Event
    ) -> None:
        generate = _IfStillLoaded(self._generate, self._runtime, self._journal, loaded)
        await asyncio.sleep(_BREATH_SECONDS)
        with contextlib.suppress(LemonError):  # the next message meets the same fault, and reports it
            settled = await self._context.precompact(frame, SummaryModel(generate, last.target))
            summarised.set()
            self._status.changed()
            if settled.view.compaction or settled.evicted:
                await self._warm(replace(frame, current=[_STAND_IN]), last, generate)
            if settled.view.summarised:
                await self._context.past.prepare(settled.view)

    async def _warm(self, frame: Frame, last: Exchange, generate: Generate) -> None:
        prompt = self._context.preview(frame).prompt
        if (prompt.messages[:-1], prompt.tools) == ([*last.prompt.messages, last.answer], last.prompt.tools):
            return

        target = last.target._replace(sampling=last.target.sampling | {"max_tokens": 1})
        with self._status.working("Preparing for the next message"):
            await generate(Request(target, prompt))


class _IfStillLoaded(NamedTuple):
    """Generates, unless the model has gone or runs otherwise now: a request would then load it."""

    generate: Generate
    runtime: Runtime
    journal: Journal
    loaded: Loaded | None

    async def __call__(self, request: Request, refit: Fit | None = None, **_options: object) -> Completion:
        backend = await self.runtime.server.connect()
        if backend.loads_models and self.loaded not in await backend.loaded():
            raise LemonError("The model has gone.")
        try:
            completion = await self.generate(request._replace(is_optional=True))
        except ServerError as error:  # a summariser would make do with extracts, and keep them
            raise LemonError(str(error)) from None
        if self.journal.is_deleted:  # saving a summary or a vector would bring it back
            raise LemonError("The session's file has gone.")
        return completion
