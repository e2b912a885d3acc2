"""Asking a loaded model for one request of a batch at a time, and telling a bad row from a server that is down."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from lemon_widgets.calls.state import State
from lemon_widgets.context import table_tool
from lemon_widgets.context.history import History
from lemon_widgets.context.prompt import Frame, lone_prompt, system_prompt
from lemon_widgets.context.render import REPEATED
from lemon_widgets.errors import InvalidReply, LemonError, Overflow, ServerError, Unreachable
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.gate import Gate
from lemon_widgets.generation.generate import PromptLimits, Request
from lemon_widgets.labels.labelling import Labelled, Labeller
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Attachment, Message, Prompt, Text, ToolCall
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.settings import Settings
from lemon_widgets.runner.batch import Batch, Outcome
from lemon_widgets.runner.task import BatchRequest
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.nodes import Branch
from lemon_widgets.storage.records import BatchRecord, new_id
from lemon_widgets.tools.rounds import answer_with_tools

_FAILURES_BEFORE_A_PROBE = 5
_NO_SERVER = (502, 503, 504)
_BROKEN_OFF = (None, 502, 504)
_MOST_QUERY_ROUNDS = 8
_THINKING_OFF = (
    "Labels are asked without thinking. To let a model think first, which is far slower, pass thinking=True."
)


class Worker:
    """Asks one loaded model under one preset. It is made once, so that a row costs no other request than its own."""

    def __init__(
        self, state: State, batch: Batch, like: BatchRequest, target: Target, gate: Gate, load_seconds: float
    ) -> None:
        """Its requests differ from `like` only in their prompts. The first answer is charged with `load_seconds`."""
        self.state, self.batch, self.target, self.gate = state, batch, target, gate
        # Why the server is known to answer nothing.
        self.down: ServerError | None = None
        self._load_seconds, self._failures, self._probing = load_seconds, 0, asyncio.Lock()
        runtime, self._labeller = state.runtime, None
        if like.structure and like.asked_for != "reply":
            model = runtime.server.known(target.model)
            may_think = like.asked_for == "label" and not (model and model.thinks is False)
            self._labeller = Labeller(like.structure, like.preset, may_think=may_think)
        self._is_thinking_off = bool(self._labeller and self._labeller.switches_thinking_off)
        record = BatchRecord(
            id="",
            settings=Settings(target.model, like.preset).id,
            after=batch.after,
            server=runtime.server.address_digest,
            schema=like.structure.id if like.structure else None,
            provenance=target.identity,
            template=batch.template.parts if batch.template else ("", ""),
            asked_for=like.asked_for,
            thinking_off=self._is_thinking_off,
            memory=runtime.loader.memory_now(target.model) if batch.loading == "experiment" else None,
        )
        self._record = named(record)

    async def ask(self, request: BatchRequest) -> Outcome:
        """What goes wrong with one request is its outcome, and is not raised."""
        attempt, labelled, parsed, error = _Attempt(self, request), Labelled(), None, None
        if self._is_thinking_off:
            self.state.status.notice(_THINKING_OFF, once=True)
        try:
            if self._labeller:
                weigh = self._labeller.label if request.asked_for == "label" else self._labeller.fields
                labelled = await weigh(attempt.send)
            elif not request.task:  # `verify` compares the calls, and runs none
                await attempt.send({}, request.structure)
            else:
                await answer_with_tools(attempt, _MOST_QUERY_ROUNDS)
            parsed = _parsed(request, attempt.replies[-1], labelled)
        except LemonError as failure:
            # A traceback would keep every frame of the request alive, for each failed row.
            error, failure.__context__ = failure.with_traceback(None), None
        calls = tuple(
            f"{call.name}({call.arguments})" for last in attempt.replies[-1:] for call in last.calls
        )
        own = {"id": new_id(), "key": request.key, "time": int(time.time()), "examples": request.shown}
        own["requests"] = sum(1 + len(reply.rejected) for reply in attempt.replies)
        if error and not isinstance(error, InvalidReply):
            # The record of a failure holds no error, which may name an address, and no prompt, which may be huge.
            answer = Answer.of(self._record, "", (), finish_reason="error", outage=_is_outage(error), **own)
        else:
            answer = self._answer(request, attempt, labelled, own)
        return Outcome(self.target.model, answer, parsed, error, calls=calls, attached=attempt.attached)

    async def note(self, error: LemonError | None) -> None:
        """Take in how a request went. Rows can fail for their own content, so only a harmless probe that fails too sets `down`."""
        if not isinstance(error, ServerError):
            self._failures = 0
            return
        # A busy server has been waited for in vain by now.
        self._failures += _FAILURES_BEFORE_A_PROBE if isinstance(error, Unreachable) or error.is_busy else 1
        await self.probe(_FAILURES_BEFORE_A_PROBE)

    async def probe(self, failures: int) -> None:
        """Test the server if its last so many answers were failures."""
        async with self._probing:
            if self._failures < failures or self.down:
                return
            hello = Prompt([Message.of("user", "Hello")], (), {})
            try:
                probe = Request(self.target._replace(sampling={"max_tokens": 1}), hello)
                _finished(await self.state.generate(probe, gate=self.gate))
                self._failures = 0
            except ServerError as down:
                self.down = down

    def _answer(
        self, request: BatchRequest, attempt: "_Attempt", labelled: Labelled, own: dict[str, Any]
    ) -> Answer:
        """The record of a reply. A label may have taken several, whose tokens add up."""
        replies, attached, record = attempt.replies, attempt.attached, self._record
        reply, is_timed = replies[-1], self.batch.speed != "unused"
        if any(part.part for part in attached):
            record = named(replace(record, id="", cut_to=self.target.window))
        speed = reply.speed() if is_timed else None
        first = (replies[0].first_token_seconds or reply.first_token_seconds) if is_timed else None
        load_seconds, self._load_seconds = self._load_seconds, 0.0
        sent = (
            to_dict(Message("user", (Text(""), *attached)))["content"][-len(attached) :] if attached else ()
        )
        message = reply.message()
        return Answer.of(
            record,
            request.prompt,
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
            logprobs=(request.asked_for == "reply" and tuple(reply.logprobs)) or None,
            confidence=labelled.confidence,
            shares=labelled.shares,
            queries=attempt.queries,
            **own,
        )


class _Attempt:
    """The model calls for one request: the tries at a label, or the rounds of SQL over its attached tables."""

    def __init__(self, worker: Worker, request: BatchRequest) -> None:
        self._worker, self._request = worker, request
        self.replies: list[Completion] = []
        # The attachments as they were cut to the window, and each query with its result.
        self.attached: tuple[Attachment, ...] = ()
        self.queries: tuple[tuple[str, str], ...] = ()
        self._frame: Frame | None = None
        self._may_query = self._writes_calls = False
        self._turn = new_id()  # no turn has it, so what is compacted for this request is used by no other

    async def send(self, sampling: dict[str, Any], structure: Structure | None) -> Completion:
        """One model call, with these sampling fields laid over the preset's."""
        worker, batch, target = self._worker, self._worker.batch, self._worker.target
        target = target._replace(sampling=target.sampling | sampling) if sampling else target
        may_repeat = True  # behind a gateway, another server can take over from one that died
        while True:
            prompt = await self._prompt(PromptLimits.of(target))
            request = Request(target, prompt, structure, batch.retries, whole=batch.speed == "unused")
            self.replies.append(reply := Completion())
            try:
                return _finished(
                    await worker.state.generate(request, self._prompt, into=reply, gate=worker.gate)
                )
            except ServerError as error:
                if (
                    not may_repeat
                    or error.status not in _BROKEN_OFF
                    or isinstance(error, Overflow)
                    or error.is_busy
                ):
                    raise
            may_repeat = False
            self.replies.pop()

    async def complete(self, *, with_tools: bool) -> Completion:
        self._may_query = with_tools
        return await self.send({}, self._request.structure)

    def tool_names(self, _reply: Completion) -> set[str]:
        return {table_tool.NAME} if self._frame and self._frame.tables else set()

    async def call_tools(self, _reply: Completion, calls: list[ToolCall]) -> None:
        """Run SQL. What goes wrong is the result, which the model reads."""
        if not (self._frame and self._frame.tables):
            raise ServerError(f"The model called {calls[0].name}, although it was offered no tool.")
        self._writes_calls = calls[0].was_written
        for call in calls:
            sql = _sql_of(call)
            try:
                result = await self._worker.state.context.query(self._frame, sql)
            except LemonError as error:
                result = f"Error: {error}"
            self.queries += ((sql, result),)

    def repeat_results(self, _reply: Completion, calls: list[ToolCall]) -> None:
        earlier = dict(self.queries)
        self.queries += tuple((sql, earlier[sql] + REPEATED) for sql in map(_sql_of, calls))

    async def _prompt(self, limits: PromptLimits) -> Prompt:
        request, state, batch = self._request, self._worker.state, self._worker.batch
        if request.recorded_prompt:
            return await request.recorded_prompt(self._worker.target, limits)
        if isinstance(request.asked, str) and not batch.history:
            system = system_prompt(request.preset, request.structure)
            return lone_prompt(system, request.examples, request.asked, limits)
        tree = state.journal.tree
        asked = Message("user", (Text(request.prompt), *self.attached)) if self.queries else request.message
        frame = state.context.frame(
            batch.history or History(tree, Branch(tree.root), ()),
            self._worker.target,
            [asked, *table_tool.as_messages(self.queries, written=self._writes_calls)],
            room=limits,
            turn=self._turn,
            structure=request.structure,
            examples=request.examples,
        )
        frame.may_query &= self._may_query
        async with batch.fitting:
            prompt = await state.context.fit(frame, limits)
        self._frame, self.attached = frame, tuple(frame.fitted[0].attachments) if frame.fitted else ()
        return prompt


def _sql_of(call: ToolCall) -> str:
    return str((call.parsed() or {}).get("sql", ""))


def _parsed(request: BatchRequest, reply: Completion, labelled: Labelled) -> Any:
    if labelled.text and request.structure:
        return request.structure.parse(labelled.text)
    if reply.is_empty:
        raise ServerError(
            "The server's reply was empty. Check the preset's stop strings and the server's log."
        )
    request.check_not_blank(reply.message().text, reply.finish_reason)
    return reply.parsed


def _is_outage(error: LemonError) -> bool:
    """Whether a failure is the server's or the network's, whatever was asked."""
    return isinstance(error, Unreachable) or (
        isinstance(error, ServerError) and (error.is_busy or error.status in _NO_SERVER)
    )


def _finished(completion: Completion) -> Completion:
    if not completion.finish_reason:
        raise ServerError("The stream ended before the reply did.")
    return completion
