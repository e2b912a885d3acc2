"""Waiting for a server that is busy, or is still loading its model."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from lemon_widgets.errors import ServerError
from lemon_widgets.status import Status

T = TypeVar("T")

_RETRIES = 6
_LONGEST_WAIT = 60


async def with_retries(attempt: Callable[[], Awaitable[T]], status: Status) -> T:
    """The result of `attempt`, which is made again while the server is busy. The status line says so."""
    waiting = "Waiting for the server, which is busy or still loading"

    def announce(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1:
            status.notice(f"{waiting}. {_error(state)}", once=True)

    async def sleep(seconds: float) -> None:
        with status.working(waiting):
            await asyncio.sleep(seconds)

    async for each in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ServerError) and error.is_busy),
        wait=_seconds_to_wait,
        stop=tenacity.stop_after_attempt(1 + _RETRIES),
        before_sleep=announce,
        sleep=sleep,
        reraise=True,
    ):
        with each:
            result = await attempt()
    return result


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    asked = error.retry_after if isinstance(error := _error(state), ServerError) else None
    return min(asked or 2.0**state.attempt_number / 2, _LONGEST_WAIT)
