"""The two framings of a streamed reply: server-sent events, and lines of JSON.

A library for server-sent events drops whatever is not a standard field, and that is where servers put errors.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncGenerator
from typing import Any

import httpx

from lemon_widgets.backends.failures import error_in
from lemon_widgets.jsontext import decode

_FIELD = re.compile(r"\ufeff?([\w-]*)(?:: ?(.*))?", re.DOTALL)
_LARGEST_AMOUNT = 1e15
_CLOSING_SECONDS = 0.2
_SILENCE_SECONDS = 0.1
_LONGEST_REST_SECONDS = 0.02
_REST_SHARE = 0.05


class _Pace:
    """Pauses the reading of a fast stream, so that chunks gather. Waking for one costs more than parsing it.

    A pause is a small share of the time since the last silence, so that it delays neither a first token nor a
    short reply, and hardly changes the speed that is measured here.
    """

    def __init__(self) -> None:
        self._flowing_since = time.perf_counter()
        self._has_rested = False
        self._watch()

    def _watch(self) -> None:
        """Note when the reader next waits. The callback cannot run while httpx yields buffered chunks."""
        self.waiting_since: float | None = None
        asyncio.get_running_loop().call_soon(self._note_wait)

    def _note_wait(self) -> None:
        self.waiting_since = time.perf_counter()

    async def after_wait(self, since: float) -> None:
        now = time.perf_counter()
        if now - since > _SILENCE_SECONDS:
            self._flowing_since = now
        rest = min((now - self._flowing_since) * _REST_SHARE, _LONGEST_REST_SECONDS)
        # The read after a rest brings what has gathered, which must not be held a second time.
        self._has_rested = not self._has_rested and now - since < rest / 2
        if self._has_rested:
            await asyncio.sleep(rest)
        self._watch()


async def _lines(response: httpx.Response) -> AsyncGenerator[list[bytes]]:
    """The lines that each read completes. Unlike text, bytes do not split at U+2028 inside a string."""
    rest, pace = b"", _Pace()
    async for data in response.aiter_bytes():
        lines = (rest + data).splitlines(keepends=True)
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        yield lines
        if lines and pace.waiting_since is not None:
            await pace.after_wait(pace.waiting_since)
    yield [rest, b""]


async def _let_close(reads: AsyncGenerator[list[bytes]]) -> None:
    """Let the server close after the last event. A reader that is left midway lingers until collected."""
    with contextlib.suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            async for _ in reads:
                pass


async def sent_events(response: httpx.Response) -> AsyncGenerator[tuple[str, str]]:
    """Each event's name and data, up to `[DONE]`.

    Raises `ServerError` for an error event, and for text outside any event.
    """
    name, data, reads = "", list[str](), _lines(response)
    async for lines in reads:
        for raw in lines:
            line = raw.decode("utf-8", "replace").rstrip("\r\n")
            if line.startswith("data: {"):  # nearly every line, so it is spared the pattern
                data.append(line[6:])
            elif not line.strip():
                if name == "error":
                    raise error_in("\n".join(data) or "an error with no text")
                if data:
                    yield name, "\n".join(data)
                name, data = "", []
            elif not (field := _FIELD.fullmatch(line)):
                name, data = "error", [line] if name != "error" else [*data, line]
            elif field[1].lower() == "error":
                name, data = "error", [field[2] or ""]
            elif field[1] == "event":
                name = field[2] or ""
            elif field[1] == "data" and (value := (field[2] or "").strip()):
                if value != "[DONE]":
                    data.append(value)
                elif name != "error":
                    if data:
                        yield name, "\n".join(data)
                    await _let_close(reads)
                    return


async def json_lines(response: httpx.Response) -> AsyncGenerator[Any]:
    """Each line's object, up to one that is marked as `done`."""
    reads = _lines(response)
    async for lines in reads:
        for line in lines:
            if text := line.decode("utf-8", "replace").strip():
                yield (value := json_object(text))
                if value.get("done"):
                    await _let_close(reads)
                    return


def json_object(text: str) -> Any:
    """Parse a piece of a stream. Anything but a JSON object is the text of an error, and is raised as one."""
    if text[0] != "{" and not text.lstrip().startswith("{"):
        raise error_in(text)
    return decode(text)


def amount(value: Any) -> float:
    """A count or a speed that a server reports. It is 0, which means unknown, where it cannot be true."""
    try:
        return number if 0 <= (number := float(value)) < _LARGEST_AMOUNT else 0
    except (TypeError, ValueError, OverflowError):
        return 0
