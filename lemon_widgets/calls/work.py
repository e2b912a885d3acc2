"""One piece of work at a time: a change waits for a reply, and Stop ends whichever is running."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from lemon_widgets.context.prefetch import Prefetcher
from lemon_widgets.display.cell import waiter
from lemon_widgets.errors import LemonError
from lemon_widgets.status import Status
from lemon_widgets.tools.toolbox import Toolbox


class Work:
    def __init__(self, status: Status, prefetcher: Prefetcher, toolbox: Toolbox) -> None:
        self._status, self._prefetcher, self._toolbox = status, prefetcher, toolbox
        self._lock = asyncio.Lock()
        self._task: asyncio.Task[Any] | None = None
        self._for_cell = False
        self._why_closed: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    @property
    def is_for_cell(self) -> bool:
        return self.is_busy and self._for_cell

    @property
    def is_closed(self) -> bool:
        return self._why_closed is not None

    @contextlib.asynccontextmanager
    async def alone(self, *, is_message: bool = False) -> AsyncIterator[None]:
        """Wait for the work in hand, and then be the work that Stop ends.

        What is being done ahead is dropped, except for a message, which may have a use for it.
        """
        if self.is_busy:
            self._status.say("Waiting for the work in hand to finish.")
        if cell := waiter.get():
            cell.is_queued = self.is_busy
        async with self._lock:
            if self._why_closed:
                raise LemonError(self._why_closed)
            if not is_message:
                self._prefetcher.stop()
            self._task, self._for_cell = asyncio.current_task(), cell is not None
            if cell:
                cell.is_queued = False
            try:
                self._status.say("")
                yield
            finally:
                self._task = None
                self._toolbox.follow_preset()
                self._status.changed()

    def stop(self) -> None:
        self._prefetcher.stop()
        if self._task:
            self._task.cancel()

    @contextlib.asynccontextmanager
    async def closing(self, why: str) -> AsyncIterator[None]:
        """Stop the work in hand, refuse all that comes later, and let the block clean up."""
        self._why_closed = why
        self.stop()
        async with self._lock:
            self._prefetcher.stop()  # the work in hand may have ended with a reply
            yield
        self._status.say(why)
