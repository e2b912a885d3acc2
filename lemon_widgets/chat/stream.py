"""What `Session.stream` returns: a reply's text in pieces, for the user's own code."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

from lemon_widgets import loop
from lemon_widgets.calls.state import State
from lemon_widgets.display.batch import BatchOutput
from lemon_widgets.display.reply import Reply
from lemon_widgets.errors import LemonError

Ask = Callable[[Callable[[str], None]], Coroutine[Any, Any, Reply]]


class Stream:
    """Loop over it with `for` or `async for`, and then read `reply`.

    The request begins with the first piece that is wanted. Leaving the loop stops it, and keeps what has arrived.
    """

    def __init__(self, state: State, ask: Ask) -> None:
        """`ask` makes the work, given the function that takes each piece."""
        self._state, self._ask = state, ask
        self._pieces: asyncio.Queue[str | None] = asyncio.Queue()
        self._running: tuple[BatchOutput, loop.Job[Reply]] | None = None
        self._has_spoken = self._is_over = False

    @property
    def reply(self) -> Reply:
        """The whole reply, for which this waits. After a loop that was left, it is the part that had arrived."""
        while not self._is_over:
            next(self, None)
        return self._start()[1].wait()

    def __iter__(self) -> "_Loop":
        return _Loop(self)

    __aiter__ = __iter__

    def __next__(self) -> str:
        if not self._is_over:
            try:
                if (piece := loop.Job(self._pieces.get()).wait(self._start()[0].tick)) is not None:
                    return piece
            except BaseException:
                self.close()
                raise
            self._end()
        raise StopIteration

    async def __anext__(self) -> str:
        if not self._is_over:
            try:
                if (piece := await loop.Job(self._pieces.get()).finish(self._start()[0].tick)) is not None:
                    return piece
            except BaseException:
                self.close()
                raise
            self._end()
        raise StopAsyncIteration

    def close(self) -> None:
        """Stop the request. What has arrived is kept in the conversation."""
        if self._running and not self._is_over:
            self._running[1].cancel()
            with contextlib.suppress(LemonError):  # `reply` raises it for whoever wants to know
                self._end()

    def _start(self) -> tuple[BatchOutput, loop.Job[Reply]]:
        if not self._running:
            output, work = self._state.progress_bar(), self._ask(self._put)
            self._running = output, output.start(self._feed(work))
        return self._running

    def _put(self, piece: str) -> None:
        self._has_spoken = True
        self._pieces.put_nowait(piece)

    async def _feed(self, work: Coroutine[Any, Any, Reply]) -> Reply:
        try:
            reply = await work
            if reply.text and not self._has_spoken:  # a replay comes whole
                self._put(reply.text)
            return reply
        finally:
            self._pieces.put_nowait(None)

    def _end(self) -> None:
        output, job = self._start()
        self._is_over = True
        try:
            job.wait()
        finally:
            output.finish()


class _Loop:
    """One loop's iterator. Python drops it as the loop is left, which is the only sign of a `break`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        weakref.finalize(self, stream.close).atexit = False

    def __iter__(self) -> "_Loop":
        return self

    __aiter__ = __iter__

    def __next__(self) -> str:
        return next(self._stream)

    async def __anext__(self) -> str:
        return await anext(self._stream)
