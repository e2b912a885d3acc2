"""Asking a loaded model for one item at a time, and telling a bad row from a server that is down."""

import asyncio
import functools
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lemon_widgets.context.prompt import lone_prompt, system_prompt
from lemon_widgets.errors import InvalidReply, LemonError, Overflow, ServerError, Unreachable
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.gate import Gate
from lemon_widgets.generation.generate import Generate, Request, Room
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.runner.item import Item
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.records import BatchRecord, new_id

_FAILURES_BEFORE_A_TEST = 5
_BROKEN_OFF = (None, 502, 504)


class Outcome(NamedTuple):
    answer: Answer
    parsed: Any
    error: LemonError | None


@dataclass
class Worker:
    """The way to one model under one preset. It is made once, so that each item costs a single request."""

    generate: Generate
    gate: Gate
    target: Target
    batch: BatchRecord
    retries: int
    load_seconds: float = 0.0
    whole: bool = False
    # Why the server is known to answer nothing.
    down: ServerError | None = None
    _failures: int = 0
    _testing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def ask(self, item: Item) -> Outcome:
        completion, error = Completion(), None
        try:
            try:
                await self._complete(item, completion)
            except ServerError as failure:
                if failure.status not in _BROKEN_OFF or isinstance(failure, Overflow) or failure.is_busy:
                    raise
                # Behind a gateway, another server can take over from one that died.
                await self._complete(item, completion := Completion())
            if completion.is_empty:
                raise ServerError(
                    "The server's reply was empty. Check the preset's stop strings and the server's log."
                )
            item.check_not_blank(completion.message().text, completion.finish_reason)
        except LemonError as failure:
            # A traceback would keep every frame of the request alive, for each failed row.
            error, failure.__context__ = failure.with_traceback(None), None
        item.calls = tuple(f"{call.name}({call.arguments})" for call in completion.calls)
        has_reply = error is None or isinstance(error, InvalidReply)
        return Outcome(self._answer(item, completion if has_reply else None), completion.parsed, error)

    async def _complete(self, item: Item, completion: Completion) -> None:
        async def alone(room: Room) -> Prompt:
            return lone_prompt(system_prompt(item.preset, item.structure), item.prompt, room)

        fit = functools.partial(item.fit, self.target) if item.fit else alone
        request = Request(
            self.target, await fit(Room.of(self.target)), item.structure, self.retries, whole=self.whole
        )
        _finished(await self.generate(request, fit, into=completion, gate=self.gate))

    async def note(self, error: LemonError | None) -> None:
        """Take in how an item went. Rows can fail for their own content, so only a harmless request that fails too stops the rest."""
        if not isinstance(error, ServerError):
            self._failures = 0
            return
        # A busy server has been waited for in vain by now.
        self._failures += _FAILURES_BEFORE_A_TEST if isinstance(error, Unreachable) or error.is_busy else 1
        async with self._testing:
            if self._failures < _FAILURES_BEFORE_A_TEST or self.down:
                return
            request = Request(
                self.target._replace(sampling={"max_tokens": 1}),
                Prompt([Message.of("user", "Hello")], (), {}),
            )
            try:
                _finished(await self.generate(request, gate=self.gate))
                self._failures = 0
            except ServerError as down:
                self.down = down

    def _answer(self, item: Item, reply: Completion | None) -> Answer:
        """The record of a failure holds no error, which may name an address, and no prompt, which may be huge."""
        own: dict[str, Any] = {"id": new_id(), "key": item.key, "time": int(time.time())}
        if reply is None:
            return Answer.of(self.batch, "", (), finish_reason="error", **own)
        message, batch = reply.message(), self.batch
        if any(part.part for part in item.sent):
            batch = named(replace(batch, id="", cut_to=self.target.window))
        speed, first = (None, None) if self.whole else (reply.speed(), reply.first_token_seconds)
        load_seconds, self.load_seconds = self.load_seconds, 0.0
        sent = (
            to_dict(Message("user", (Text(""), *item.sent)))["content"][-len(item.sent) :]
            if item.sent
            else ()
        )
        return Answer.of(
            batch,
            item.prompt,
            tuple(sent),
            text=message.text,
            reasoning=message.reasoning,
            finish_reason=reply.finish_reason or "error",
            prompt_tokens=reply.usage.prompt_tokens,
            completion_tokens=reply.usage.completion_tokens,
            seconds=round(reply.seconds, 3),
            first_token_seconds=first and round(first, 4),
            tokens_per_second=speed and round(speed, 1),
            load_seconds=load_seconds,
            logprobs=tuple(reply.logprobs) or None,
            **own,
        )


def _finished(completion: Completion) -> None:
    if not completion.finish_reason:
        raise ServerError("The stream ended before the reply did.")
