"""Sending as many requests at once as fit a cache that the server's slots share."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass

_MARGIN = 0.9


@dataclass(eq=False)
class Admission:
    tokens: int
    # The most tokens that were in flight at once while this request ran, its own included.
    peak: int = 0


class Gate:
    """Limits the prompt tokens that are in flight at once.

    No server says whether its slots share a cache, so there is no limit until one refusal shows it.
    """

    def __init__(self) -> None:
        self._capacity = math.inf
        self._running: set[Admission] = set()
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def admit(self, tokens: int) -> AsyncIterator[Admission]:
        """Wait, in order of arrival, until a prompt fits beside those that are in flight."""
        own = Admission(max(tokens, 1))
        async with self._queue:
            while self._running and self._in_flight + own.tokens > self._capacity:
                self._freed.clear()
                await self._freed.wait()
            self._running.add(own)
        total = self._in_flight
        for admission in self._running:
            admission.peak = max(admission.peak, total)
        try:
            yield own
        finally:
            self._running.remove(own)
            self._freed.set()

    @property
    def _in_flight(self) -> int:
        return sum(admission.tokens for admission in self._running)

    def narrow(self, refused: Admission, window: int | None) -> bool:
        """Admit less from now on. Returns False, and changes nothing, if the request was refused while alone."""
        if refused.peak == refused.tokens:
            return False
        self._capacity = min(self._capacity, window or math.inf, refused.peak * _MARGIN)
        return True
