"""The one way from a request to its completion, with the retries and repairs that every caller needs."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from lemon_widgets import logprobs
from lemon_widgets.backends.protocol import Backend, Model, Payload
from lemon_widgets.errors import CacheFull, InvalidReply, Overflow, ServerError, ToolsRefused
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.gate import Gate
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.loading import Loader, Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.schemas.structure import Structure, correction
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs

_OVERFLOW_TRIES = 4
_SQUEEZE = 0.8


class PromptLimits(NamedTuple):
    """What a prompt has to fit: the window, and whether the model takes tools."""

    window: int | None
    tools: bool
    # After an overflow: the window to plan for, which may be smaller than the real one.
    squeeze: int | None = None
    # The prompt that overflowed, and its size as the server counted it.
    refused: Prompt | None = None
    refused_tokens: int | None = None

    @classmethod
    def of(cls, target: Target) -> "PromptLimits":
        return cls(target.window, target.calls_tools is not False)


class Request(NamedTuple):
    """Everything that one call to a model needs.

    A schema constrains every token, which would rule out tool calls. So `structure` is sent only with a
    prompt that offers no tools.
    """

    target: Target
    prompt: Prompt
    structure: Structure | None = None
    # How often a reply that misses the schema is asked again.
    retries: int = 0
    may_think: bool = True
    # The reply is wanted in one piece, not as a stream.
    whole: bool = False
    # Nobody waits for it, so a busy server is not waited for.
    is_optional: bool = False


Fit = Callable[[PromptLimits], Awaitable[Prompt]]


class Generate(Protocol):
    async def __call__(
        self,
        request: Request,
        refit: Fit | None = None,
        *,
        into: Completion | None = None,
        gate: Gate | None = None,
    ) -> Completion: ...


class Generator:
    def __init__(self, runtime: Runtime, status: Status, blobs: Blobs) -> None:
        self._runtime, self._status, self._blobs = runtime, status, blobs

    async def __call__(
        self,
        request: Request,
        refit: Fit | None = None,
        *,
        into: Completion | None = None,
        gate: Gate | None = None,
    ) -> Completion:
        """A model's reply. `refit` makes the prompt again, for a server that refuses its size or its tools.

        `into` is filled as the reply arrives, and keeps what has arrived after a failure.
        """
        completion, limits, loader = (
            into or Completion(),
            PromptLimits.of(request.target),
            self._runtime.loader,
        )
        overflows, retries, corrections = _OVERFLOW_TRIES, request.retries, list[Message]()
        while True:
            send = functools.partial(self._send, request, limits, completion, gate or Gate())
            try:
                await (send() if request.is_optional else with_retries(send, self._status))
                if request.may_think and not request.structure and _ends_in_thought(request, completion):
                    completion.note_rejected()
                    request = request._replace(may_think=False)
                    continue
                completion.parsed = _parsed(request, completion)
                return completion
            except ToolsRefused:
                if not (refit and request.prompt.tools):
                    raise
                loader.note_tools_refused(request.target.model)
                limits = limits._replace(tools=False, refused=None)
            except Overflow as overflow:
                if not refit:
                    raise
                limits = _smaller(request, limits, overflow, loader)
                if not (overflows := overflows - 1):
                    raise
            except InvalidReply as invalid:
                # An answer that could have called a tool was not constrained, so it costs no retry.
                retries -= not request.prompt.tools
                if retries < 0 or not refit:
                    raise
                completion.note_rejected()
                limits, corrections = limits._replace(tools=False, refused=None), correction(invalid)
            prompt = await refit(limits)
            request = request._replace(prompt=prompt._replace(messages=[*prompt.messages, *corrections]))

    async def _send(self, request: Request, limits: PromptLimits, completion: Completion, gate: Gate) -> None:
        """Send the request, and read its reply into `completion`.

        A prompt that overflows only because of other requests in flight is not cut. It waits, and is sent
        again whole.
        """
        server, prompt = self._runtime.server, request.prompt
        payload = _payload(
            request, limits, backend := await server.connect(), server.known(request.target.model)
        )
        if prompt.has_media:
            from lemon_widgets.generation.modalities import for_the_wire

            model, notice = server.known(payload.model), functools.partial(self._status.notice, once=True)
            payload = payload._replace(messages=for_the_wire(prompt.messages, model, self._blobs, notice))
        while True:
            async with gate.admit(prompt.tokens) as admission:
                try:
                    completion.begin(prompt)
                    await completion.read(backend.chat(payload))
                    if request.target.preset.sampling.thinking is False and completion.message().reasoning:
                        self._status.notice(f"{payload.model} thinks even with thinking off.", once=True)
                    return
                except ServerError as error:
                    if completion.has_streamed or (error.is_busy and not completion.is_empty):
                        raise ServerError(str(error)) from None  # what has been shown cannot be taken back
                    if not isinstance(error, Overflow) or error.prompt_tokens:
                        raise
                    if gate.narrow(admission, limits.window):
                        continue
                    if error.is_shared and prompt.tokens < (limits.window or 0):
                        raise CacheFull(f"Other requests fill the server's cache. {error}") from None
                    raise


def _ends_in_thought(request: Request, completion: Completion) -> bool:
    """Whether the model has thought about a tool's result, and then stopped with neither an answer nor a call."""
    if request.prompt.messages[-1].role != "tool" or completion.finish_reason != "stop" or completion.calls:
        return False
    return bool((message := completion.message()).reasoning) and not message.text.strip()


def _parsed(request: Request, completion: Completion) -> object:
    """The answer's value under the schema. None with no schema, for tool calls, and for an empty first reply."""
    is_silent = completion.is_empty and request.prompt.messages[-1].role == "user"
    if not (request.structure and completion.finish_reason) or completion.calls or is_silent:
        return None
    message = completion.message()
    if not message.text.strip() and completion.finish_reason == "stop":
        # A grammar keeps a model from closing its thought, so a server may take all of its JSON for reasoning.
        with contextlib.suppress(InvalidReply):
            parsed = request.structure.parse(message.reasoning)
            completion.take_reasoning_for_answer()
            return parsed
    return request.structure.parse(message.text, completion.finish_reason)


def _payload(request: Request, limits: PromptLimits, backend: Backend, model: Model | None) -> Payload:
    prompt, structure = request.prompt, request.structure
    target, sampling = request.target, backend.translate(request.target.sampling, model)
    if prompt.tools:  # llama-server refuses a stream that has both
        sampling = {key: value for key, value in sampling.items() if key not in logprobs.OPTIONS}
    # vLLM refuses a request whose prompt and `max_tokens` together pass the window.
    if limits.window and sampling.get("max_tokens", 0) > limits.window - prompt.tokens:
        sampling["max_tokens"] = max(limits.window - int(prompt.tokens * 1.05), 16)
    return Payload(
        target.model,
        prompt.messages,
        sampling,
        target.options,
        prompt.tools,
        backend.translate_schema(structure.sent, model) if structure and not prompt.tools else None,
        request.may_think,
        request.whole,
    )


def _smaller(request: Request, limits: PromptLimits, overflow: Overflow, loader: Loader) -> PromptLimits:
    """The limits for the next try, from what an overflow error says."""
    window, prompt, model = overflow.window, request.prompt, request.target.model
    if not window and not loader.server.window(model) and prompt.tokens > 512:
        window = int(prompt.tokens * _SQUEEZE)
    if window:
        loader.learn_window(model, window)
    if overflow.window and overflow.prompt_tokens and not limits.squeeze:
        squeeze = overflow.window  # the counts can be corrected, so the whole window is usable
    else:
        squeeze = int(min(prompt.tokens, limits.squeeze or prompt.tokens) * _SQUEEZE)
    return PromptLimits(window or limits.window, limits.tools, squeeze, prompt, overflow.prompt_tokens)
