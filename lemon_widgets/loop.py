"""The one event loop, on its own thread, that owns all session state.

A kernel's own loop is frozen while a cell blocks, and widget callbacks arrive on any thread.
Everything is handed to this loop instead, so the core needs no thread locks.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from lemon_widgets.errors import LemonError, Stopped

T = TypeVar("T")

_NAME = "lemon-widgets"
_TICK = 0.05
_UNWIND_SECONDS = 5
_starting = threading.Lock()


@functools.cache
def _start(_pid: int) -> asyncio.AbstractEventLoop:
    # ipykernel selects a Windows loop that cannot start programs, which MCP servers need.
    if sys.platform == "win32":
        loop = asyncio.ProactorEventLoop()
    else:
        loop = asyncio.SelectorEventLoop()
    threading.Thread(target=loop.run_forever, name=_NAME, daemon=True).start()
    return loop


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _start(os.getpid())  # a forked child has no copy of the thread


def on_loop() -> bool:
    return threading.current_thread().name == _NAME


def soon(function: Callable[[], object]) -> None:
    _loop().call_soon_threadsafe(function)


def call(function: Callable[[], T]) -> T:
    """Run a quick function on the loop, and return its result."""

    async def run() -> T:
        return function()

    return function() if on_loop() else Job(run()).wait()


class Job(Generic[T]):
    """A coroutine that runs on the loop. An interrupted wait cancels it and lets it clean up."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._outcome.set_running_or_notify_cancel()
        soon(functools.partial(self._begin, work))

    def _begin(self, work: Coroutine[Any, Any, T]) -> None:
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(self._end)

    def _end(self, task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            self._outcome.set_exception(Stopped("Stopped."))
        elif error := task.exception():
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(task.result())

    def cancel(self) -> None:
        soon(lambda: self._task.cancel())  # noqa: PLW0108 (the task may not exist until then)

    def wait(self, tick: Callable[[], None] = lambda: None) -> T:
        """Block until the job ends, calling `tick` on this thread meanwhile."""
        if on_loop():
            self.cancel()
            raise LemonError("An async tool cannot call the session's blocking methods.")
        try:
            while not concurrent.futures.wait([self._outcome], _TICK).done:
                tick()
        except BaseException:
            self._abandon()
            raise
        return self._outcome.result()

    async def finish(self, tick: Callable[[], None]) -> T:
        """`wait`, from another event loop."""
        outcome = asyncio.wrap_future(self._outcome)
        try:
            while not (await asyncio.wait([outcome], timeout=_TICK))[0]:
                tick()
        except BaseException:
            outcome.cancel()
            self._abandon()
            raise
        return outcome.result()

    def _abandon(self) -> None:
        self.cancel()
        concurrent.futures.wait([self._outcome], _UNWIND_SECONDS)


async def in_thread(function: Callable[[], T]) -> T:
    """Run a user's function off the loop. The thread is a daemon, so one that hangs never blocks exit."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                outcome.set_result(function())
            except Exception as error:
                # A future cannot carry StopIteration.
                outcome.set_exception(
                    RuntimeError(repr(error)) if isinstance(error, StopIteration) else error
                )
            except BaseException as error:
                outcome.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
