"""Waiting for a server that is busy, or is still loading its model."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from lemon_widgets.errors import ServerError
from lemon_widgets.status import Status

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")

_RETRIES = 6
_LONGEST_WAIT = 60


async def with_retries(attempt: Callable[[], Awaitable[T]], status: Status) -> T:
    """The result of `attempt`, which is made again after HTTP 429 or 503 while the status line says so."""
    try:
        return await attempt()
    except ServerError as error:
        if not _is_busy(error):
            raise
        first: list[ServerError] = [error]

    import tenacity  # most sessions never need it

    async def again() -> T:
        if first:  # so that the first refusal gets its wait too
            raise first.pop()
        return await attempt()

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(_is_busy),
        wait=_seconds_to_wait,
        stop=tenacity.stop_after_attempt(1 + _RETRIES),
        reraise=True,
    )
    waiting = f"Waiting for the server, which is busy or still loading (HTTP {first[0].status})"
    status.notice(f"{waiting}. {first[0]}", once=True)
    with status.working(waiting):
        return await retrying(again)


def _is_busy(error: BaseException | None) -> bool:
    return isinstance(error, ServerError) and error.status in (429, 503)


def _seconds_to_wait(state: "RetryCallState") -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, ServerError) else None
    return min(asked or 2.0**state.attempt_number / 2, _LONGEST_WAIT)
