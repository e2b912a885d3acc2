"""Asking a loaded model for one item at a time, and telling a bad row from a server that is down."""

import asyncio
import functools
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lemon_widgets.context import table_tool
from lemon_widgets.context.prompt import lone_prompt, system_prompt
from lemon_widgets.errors import InvalidReply, LemonError, Overflow, ServerError, Unreachable
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.gate import Gate
from lemon_widgets.generation.generate import Generate, PromptLimits, Request
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.runner.item import Item
from lemon_widgets.runner.labelling import Labelled, Labeller, Send
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.records import BatchRecord, new_id
from lemon_widgets.tools.written import written_calls

_FAILURES_BEFORE_A_TEST = 5
_BROKEN_OFF = (None, 502, 504)


class Outcome(NamedTuple):
    answer: Answer
    parsed: Any
    error: LemonError | None


@dataclass
class Worker:
    """The way to one model under one preset. It is made once, so that an item costs no other request than its own."""

    generate: Generate
    gate: Gate
    target: Target
    batch: BatchRecord
    retries: int
    load_seconds: float = 0.0
    whole: bool = False
    # Why the server is known to answer nothing.
    down: ServerError | None = None
    # Why none of its items can be sent.
    refusal: LemonError | None = None
    _labeller: Labeller | None = None
    _failures: int = 0
    _testing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def ask(self, item: Item) -> Outcome:
        replies, labelled, parsed, error = list[Completion](), Labelled(), None, None
        try:
            if self.refusal:
                raise self.refusal
            labelled = await self._reply(item, functools.partial(self._send, item, replies))
            last = replies[-1]
            if labelled.text and item.structure:
                parsed = item.structure.parse(labelled.text)
            elif last.is_empty:
                raise ServerError(
                    "The server's reply was empty. Check the preset's stop strings and the server's log."
                )
            else:
                parsed = last.parsed
                item.check_not_blank(last.message().text, last.finish_reason)
        except LemonError as failure:
            # A traceback would keep every frame of the request alive, for each failed row.
            error, failure.__context__ = failure.with_traceback(None), None
        item.calls = tuple(f"{call.name}({call.arguments})" for last in replies[-1:] for call in last.calls)
        own = {"id": new_id(), "key": item.key, "time": int(time.time()), "examples": item.shown}
        own["requests"] = sum(1 + len(reply.rejected) for reply in replies)
        if error and not isinstance(error, InvalidReply):
            # The record of a failure holds no error, which may name an address, and no prompt, which may be huge.
            return Outcome(Answer.of(self.batch, "", (), finish_reason="error", **own), None, error)
        return Outcome(self._answer(item, replies, labelled, own), parsed, error)

    async def _reply(self, item: Item, send: Send) -> Labelled:
        if item.asked_for == "reply" or not item.structure:
            item.queries = ()
            while await _has_queried(item, await send({}, item.structure)):
                pass
            return Labelled()
        self._labeller = self._labeller or Labeller(item.structure, item.preset)
        return await (self._labeller.label if item.asked_for == "label" else self._labeller.fields)(send)

    async def _send(
        self, item: Item, replies: list[Completion], sampling: dict[str, Any], structure: Structure | None
    ) -> Completion:
        async def alone(room: PromptLimits) -> Prompt:
            return lone_prompt(system_prompt(item.preset, item.structure), item.examples, item.prompt, room)

        async def send() -> Completion:
            request = Request(
                target, await fit(PromptLimits.of(target)), structure, self.retries, whole=self.whole
            )
            replies.append(Completion())
            return _finished(await self.generate(request, fit, into=replies[-1], gate=self.gate))

        fit = functools.partial(item.fit, self.target) if item.fit else alone
        target = self.target._replace(sampling=self.target.sampling | sampling) if sampling else self.target
        try:
            return await send()
        except ServerError as failure:
            if failure.status not in _BROKEN_OFF or isinstance(failure, Overflow) or failure.is_busy:
                raise
        del replies[-1:]
        return await send()  # behind a gateway, another server can take over from one that died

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

    def _answer(
        self, item: Item, replies: list[Completion], labelled: Labelled, own: dict[str, Any]
    ) -> Answer:
        """A label may have taken several replies, whose tokens and times add up."""
        reply, batch = replies[-1], self.batch
        message = reply.message()
        if any(part.part for part in item.sent):
            batch = named(replace(batch, id="", cut_to=self.target.window))
        speed, first = (
            (None, None)
            if self.whole
            else (reply.speed(), replies[0].first_token_seconds or reply.first_token_seconds)
        )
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
            text=labelled.text or message.text,
            reasoning=message.reasoning,
            finish_reason="stop" if labelled.text else reply.finish_reason or "error",
            prompt_tokens=sum(each.usage.prompt_tokens for each in replies),
            completion_tokens=sum(each.usage.completion_tokens for each in replies),
            seconds=round(replies[0].seconds, 3),
            first_token_seconds=first and round(first, 4),
            tokens_per_second=speed and round(speed, 1),
            load_seconds=load_seconds,
            logprobs=(item.asked_for == "reply" and tuple(reply.logprobs)) or None,
            confidence=labelled.confidence,
            shares=labelled.shares,
            queries=item.queries,
            **own,
        )


async def _has_queried(item: Item, reply: Completion) -> bool:
    """Run the SQL that a reply asks for. What goes wrong is the result, which the model reads."""
    if not item.query:
        return False
    calls = reply.calls or written_calls(reply.message().text, {table_tool.NAME})
    for call in calls:
        sql = str((call.parsed() or {}).get("sql", ""))
        try:
            result = await item.query(sql)
        except LemonError as error:
            result = f"Error: {error}"
        item.queries += ((sql, result),)
    return bool(calls)


def _finished(completion: Completion) -> Completion:
    if not completion.finish_reason:
        raise ServerError("The stream ended before the reply did.")
    return completion
