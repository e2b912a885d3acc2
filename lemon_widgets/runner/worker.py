"""Asking a loaded model for one item at a time, and telling a bad row from a server that is down."""

import asyncio
from dataclasses import dataclass, field

from lemon_widgets.context.tokens.counter import PER_MESSAGE
from lemon_widgets.context.tokens.estimate import estimate_tokens
from lemon_widgets.errors import InvalidReply, LemonError, Overflow, PromptTooLarge, ServerError, Unreachable
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.generate import Generate, Request, Room
from lemon_widgets.generation.schema import correction
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.runtime import Target
from lemon_widgets.presets.settings import Settings
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.runner.item import Item
from lemon_widgets.storage.records import AnswerRecord, new_id, now

_FAILURES_BEFORE_A_TEST = 5
_BROKEN_OFF = (None, 502, 504)
# These come only after all the waiting for a busy server has been in vain.
_GAVE_UP = (429, 503)


@dataclass
class Worker:
    """The way to one model under one preset. It is made once, so that each item costs a single request."""

    generate: Generate
    target: Target
    settings: Settings
    model_identity: ModelIdentity
    retries: int
    load_seconds: float = 0.0
    whole: bool = False
    _failures: int = 0
    _testing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _down: ServerError | None = None

    @property
    def down(self) -> ServerError | None:
        """Why the server is known to answer nothing."""
        return self._down

    async def ask(self, item: Item) -> AnswerRecord:
        """Fill in the item, and return the record of how it went. What goes wrong is the item's `error`."""
        completion, error, corrections = None, None, list[Message]()
        try:
            for left in range(self.retries, -1, -1):
                completion = await self._complete(item, corrections)
                if completion.is_empty:
                    raise ServerError(
                        "The server's reply was empty. Check the preset's stop strings and the server's log."
                    )
                try:
                    if item.structure:
                        item.parsed = item.structure.parse(
                            completion.message().text, completion.finish_reason
                        )
                    break
                except InvalidReply as invalid:
                    if not left:
                        raise
                    corrections = correction(invalid)
        except LemonError as failure:
            # A traceback would keep every frame of the request alive, for each failed row.
            error, failure.__context__ = failure.with_traceback(None), None
            completion = completion if isinstance(failure, InvalidReply) else None
        run = self._record(item, completion)
        item.error, item.run = error, run
        return run

    async def _complete(self, item: Item, corrections: list[Message]) -> Completion:
        async def fit(room: Room) -> Prompt:
            prompt = await item.fit(room) if item.fit else _alone(item, room)
            return prompt._replace(messages=[*prompt.messages, *corrections])

        request = Request(
            self.target, fit, item.structure.schema if item.structure else None, whole=self.whole
        )
        try:
            return await self._finished(request)
        except ServerError as error:
            if error.status not in _BROKEN_OFF or isinstance(error, Overflow):
                raise
        # Behind a gateway, another server can take over from one that died.
        return await self._finished(request)

    async def _finished(self, request: Request) -> Completion:
        completion = await Completion().read(self.generate(request))
        if not completion.finish_reason:
            raise ServerError("The stream ended before the reply did.")
        return completion

    async def note(self, error: LemonError | None) -> None:
        """Take in how an item went. Rows can fail for their own content, so only a harmless request that fails too stops the rest."""
        if not isinstance(error, ServerError):
            self._failures = 0
            return
        self._failures += (
            _FAILURES_BEFORE_A_TEST if isinstance(error, Unreachable) or error.status in _GAVE_UP else 1
        )
        async with self._testing:
            if self._failures < _FAILURES_BEFORE_A_TEST or self._down:
                return

            async def fit(_room: Room) -> Prompt:
                return Prompt([Message.of("user", "Hello")], (), {})

            try:
                await self._finished(Request(self.target._replace(sampling={"max_tokens": 1}), fit))
                self._failures = 0
            except ServerError as down:
                self._down = down

    def _record(self, item: Item, completion: Completion | None) -> AnswerRecord:
        """The record of a failure holds no error, which may name an address, and no prompt, which may be huge."""
        reply = completion or Completion()
        message = reply.message()
        speed, first = (None, None) if self.whole else (reply.speed(), reply.first_token_seconds)
        load_seconds, self.load_seconds = self.load_seconds, 0.0
        return AnswerRecord(
            id=new_id(),
            key=item.key,
            after=None,
            settings=self.settings.id,
            prompt=item.prompt if completion else "",
            text=message.text,
            reasoning=message.reasoning,
            finish_reason=reply.finish_reason or "error",
            prompt_tokens=reply.usage.prompt_tokens,
            completion_tokens=reply.usage.completion_tokens,
            seconds=round(reply.seconds, 3),
            first_token_seconds=first and round(first, 4),
            tokens_per_second=speed and round(speed, 1),
            load_seconds=load_seconds,
            time=now(),
            schema=item.structure.digest if item.structure else None,
            provenance=self.model_identity,
            logprobs=tuple(reply.logprobs) or None,
            attachments=tuple(to_dict(item.message)["content"][1:])
            if item.attachments and completion
            else (),
            calls=tuple(f"{call.name}({call.arguments})" for call in reply.calls),
        )


def _alone(item: Item, room: Room) -> Prompt:
    """A prompt with no history. What all rows share comes first, where the server's cache holds it."""
    system = (
        item.structure.instruct(item.preset.system_prompt) if item.structure else item.preset.system_prompt
    )
    messages = [*([Message.of("system", system)] if system else []), Message.of("user", item.prompt)]
    tokens = room.refused_tokens or estimate_tokens(system + item.prompt) + PER_MESSAGE * (len(messages) + 1)
    # Slots can share one cache, so a small prompt may be refused for its neighbours' sake. That one goes again.
    if room.refused and (room.refused_tokens or tokens > (room.window or 0) / 2):
        window = f"the window of {room.window:,} tokens" if room.window else "the model's window"
        raise PromptTooLarge(
            f"This prompt takes about {tokens:,} tokens, and does not fit {window}. Shorten it, or raise ctx_size.",
            text=item.prompt,
            needed=tokens,
        )
    return Prompt(messages, (), {"recent turns": tokens})
