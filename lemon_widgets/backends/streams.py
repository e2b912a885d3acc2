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
# A read that takes less than this found its bytes waiting, and one that takes more than that ends a flow.
_AT_HAND_SECONDS, _SILENCE_SECONDS = 0.0002, 0.1
_LONGEST_REST_SECONDS = 0.02
_REST_SHARE = 0.05


def _rest_after(waited: float, flowed: float) -> float:
    """How long to let chunks gather, after a read that took `waited` in a flow that has lasted `flowed`.

    Waking for a chunk costs several times as much as parsing it, and nobody sees chunks that come
    faster than a screen is drawn. A rest is a small share of the flow so far, so that it holds up
    neither a first token nor a short reply, and hardly changes the speed that is measured here.
    """
    rest = min(flowed * _REST_SHARE, _LONGEST_REST_SECONDS)
    return rest if _AT_HAND_SECONDS < waited < rest / 2 else 0


async def _lines(response: httpx.Response) -> AsyncGenerator[list[bytes]]:
    """The lines that each read completes. Unlike text, bytes do not split at U+2028 inside a string."""
    unfinished = b""
    began = asked = time.perf_counter()
    async for data in response.aiter_bytes():
        arrived = time.perf_counter()
        lines = (unfinished + data).splitlines(keepends=True)
        unfinished = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        yield lines
        if (waited := arrived - asked) > _SILENCE_SECONDS:
            began = arrived
        elif rest := _rest_after(waited, arrived - began):
            await asyncio.sleep(rest)
        asked = time.perf_counter()
    yield [unfinished, b""]


async def _let_close(reads: AsyncGenerator[list[bytes]]) -> None:
    """After the end mark, give the server a moment to close. A reader that is left midway lingers until it is collected."""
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
    """A piece of a stream. Where an object is due, anything else is the text of an error."""
    if text[0] != "{" and not text.lstrip().startswith("{"):
        raise error_in(text)
    return decode(text)


def amount(value: Any) -> float:
    """A count or a speed that a server reports. It is 0, which means unknown, where it cannot be true."""
    try:
        return number if 0 <= (number := float(value)) < _LARGEST_AMOUNT else 0
    except (TypeError, ValueError, OverflowError):
        return 0
