"""The one way to a model, with the retries and repairs that every caller needs."""

import contextlib
import functools
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, NamedTuple

from lemon_widgets import logprobs
from lemon_widgets.backends.protocol import Backend, Payload
from lemon_widgets.errors import Overflow, ToolsRefused
from lemon_widgets.events import Began, Event
from lemon_widgets.messages import Prompt
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime, Target
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs

_OVERFLOW_TRIES = 4
_SQUEEZE = 0.8


class Room(NamedTuple):
    """What a prompt has to fit."""

    window: int | None
    tools: bool
    # After an overflow: the window to plan for, which may be smaller than the real one.
    squeeze: int | None = None
    # The prompt that overflowed, and its size as the server counted it.
    refused: Prompt | None = None
    refused_tokens: int | None = None


class Request(NamedTuple):
    """`fit` makes the prompt, and is asked again with less room when the server refuses one.

    A schema constrains every token, and so would silence tools. It holds only for a prompt that offers none.
    """

    target: Target
    fit: Callable[[Room], Awaitable[Prompt]]
    schema: dict[str, Any] | None = None
    may_think: bool = True
    whole: bool = False
    # Nobody waits for it, so a refusal ends it.
    is_optional: bool = False


Generate = Callable[[Request], AsyncGenerator[Event]]


async def generate(
    request: Request, *, runtime: Runtime, status: Status, blobs: Blobs
) -> AsyncGenerator[Event]:
    """A model's reply. A busy server is waited for, and a refused prompt is made again, smaller."""
    backend, tries = await runtime.server.connect(), _OVERFLOW_TRIES
    room = Room(request.target.window, request.target.calls_tools is not False)
    while True:
        prompt = await request.fit(room)
        payload = _payload(request, prompt, room, backend)
        if prompt.has_media:
            from lemon_widgets.generation.modalities import for_the_wire

            model, notice = runtime.server.known(payload.model), functools.partial(status.notice, once=True)
            payload = payload._replace(messages=for_the_wire(prompt.messages, model, blobs, notice))
        start = functools.partial(_start, backend, payload, prompt)
        try:
            first, rest = await (start() if request.is_optional else with_retries(start, status))
            async with contextlib.aclosing(rest):
                for event in first:
                    yield event
                async for event in rest:
                    yield event
            return
        except ToolsRefused:
            if request.is_optional or not prompt.tools:
                raise
            runtime.note_tools_refused()
            room = room._replace(tools=False, refused=None)
        except Overflow as overflow:
            if request.is_optional:
                raise
            room = _smaller(room, prompt, overflow, runtime)
            if not (tries := tries - 1):
                raise


async def _start(
    backend: Backend, payload: Payload, prompt: Prompt
) -> tuple[list[Event], AsyncGenerator[Event]]:
    """Send a request and wait for its first event, before which a refusal comes."""
    first: list[Event] = [Began(prompt, time.perf_counter())]
    stream = backend.chat(payload)
    with contextlib.suppress(StopAsyncIteration):
        first.append(await anext(stream))
    return first, stream


def _payload(request: Request, prompt: Prompt, room: Room, backend: Backend) -> Payload:
    target, sampling = request.target, backend.translate(request.target.sampling)
    if prompt.tools:  # llama-server refuses a stream that has both
        sampling = {key: value for key, value in sampling.items() if key not in logprobs.OPTIONS}
    # vLLM refuses a request whose prompt and `max_tokens` together pass the window.
    if room.window and sampling.get("max_tokens", 0) > room.window - prompt.tokens:
        sampling["max_tokens"] = max(room.window - int(prompt.tokens * 1.05), 16)
    return Payload(
        target.model,
        prompt.messages,
        sampling,
        target.options,
        prompt.tools,
        None if prompt.tools else request.schema,
        request.may_think,
        request.whole,
    )


def _smaller(room: Room, prompt: Prompt, overflow: Overflow, runtime: Runtime) -> Room:
    """The room for the next try, by what the error tells."""
    window = overflow.window
    if not window and not runtime.server.window(runtime.model) and prompt.tokens > 512:
        window = int(prompt.tokens * _SQUEEZE)
    if window:
        runtime.learn_window(window)
    if overflow.window and overflow.prompt_tokens and not room.squeeze:
        squeeze = overflow.window  # the counts can be corrected, so the whole window is usable
    else:
        squeeze = int(min(prompt.tokens, room.squeeze or prompt.tokens) * _SQUEEZE)
    return Room(window or room.window, room.tools, squeeze, prompt, overflow.prompt_tokens)
