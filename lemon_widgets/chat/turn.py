"""One turn while the model answers it: the model's calls and the rounds of tools, and the facts that are recorded of them."""

import asyncio
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

from lemon_widgets.calls.state import State
from lemon_widgets.chat.question import Question
from lemon_widgets.context import table_tool
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.prefetch import Exchange
from lemon_widgets.context.prompt import Frame
from lemon_widgets.context.render import REPEATED, signature
from lemon_widgets.display.answer import AnswerPart, ShownCall, answer_parts
from lemon_widgets.errors import LemonError, ServerError
from lemon_widgets.generation.completion import Completion, StreamedCompletion, only_reasoning
from lemon_widgets.generation.generate import PromptLimits, Request
from lemon_widgets.logprobs import Token
from lemon_widgets.messages import Message, Prompt, Reasoning, Text, ToolCall, ToolResult, Usage
from lemon_widgets.models.loading import Target
from lemon_widgets.storage.records import UNFINISHED, Facts, new_id, now
from lemon_widgets.tools.calling import UNFINISHED_CALL, Answer, Approval, CallWatch
from lemon_widgets.tools.results import ToolOutput
from lemon_widgets.tools.rounds import answer_with_tools
from lemon_widgets.tools.tool import Tool, ToolFailure
from lemon_widgets.tools.written import looks_like_a_call

_CUT_OFF = "\nYour output was cut off by the token limit. Keep the call shorter."


class Turn:
    """A message and all that answers it. `in_cell` is false for a message from the workbench."""

    def __init__(self, state: State, question: Question, *, in_cell: bool) -> None:
        self.id, self.in_cell, self._state = new_id(), in_cell, state
        self._structure, self._retries = question.options.structure, question.options.retries
        self._listener, message = question.listener, question.message
        self._known = _results_in(question.results_from.messages if question.results_from else ())
        self.target: Target | None = None  # of the latest model call
        self._logprobs: list[Token] = []
        self._messages = [message]
        self._completion: Completion | None = None
        self._approval: tuple[Approval, asyncio.Future[Answer]] | None = None
        self._watches: list[CallWatch] = []
        self._frame: Frame | None = None
        self._last: Exchange | None = None
        self._finish_reason = "error"
        self._usage = Usage()
        self._started = time.perf_counter()
        self._first_token: float | None = None
        self._cached_share: float | None = None
        self._speed: float | None = None

    @property
    def messages(self) -> tuple[Message, ...]:
        """The finished messages. However the turn ends, they are a valid history."""
        return tuple(self._messages)

    @property
    def arriving(self) -> Message | None:
        return completion.message() if (completion := self._completion) else None

    @property
    def approval(self) -> Approval | None:
        return waiting[0] if (waiting := self._approval) else None

    @property
    def last_exchange(self) -> Exchange | None:
        """The last model call, if the turn came to its end."""
        return None if self._finish_reason in UNFINISHED else self._last

    def parts(self) -> Iterator[AnswerPart]:
        """What the finished messages hold, with each call as it stands now."""
        calls, approval = enumerate(self._watches), self.approval
        for part in answer_parts(self.messages, (watch.facts for watch in self._watches)):
            index, watch = next(calls) if isinstance(part, ShownCall) else (None, None)
            if isinstance(part, ShownCall) and watch and part.state == "stopped":  # it has no result yet
                asked = approval.id if approval and approval.call == index else None
                yield part._replace(
                    state=watch.state,
                    result="",
                    approval=None if self.in_cell else asked,
                    asks_in_cell=bool(asked) and self.in_cell,
                )
            else:
                yield part

    def answer_approval(self, approval_id: str, answer: Answer) -> None:
        if self._approval and self._approval[0].id == approval_id and not self._approval[1].done():
            self._approval[1].set_result(answer)

    async def run(self, target: Target) -> None:
        self._next, limit = target, self._state.caller.limits.max_rounds
        try:
            reply, self._finish_reason = await answer_with_tools(self, limit)
        except asyncio.CancelledError:
            self._finish_reason = "stopped"
            return
        if (last := self._messages[-1]).reasoning and not last.text.strip():
            self._state.status.notice(f"The reply {only_reasoning(self._finish_reason)}.")
        elif self._finish_reason == "max_tool_rounds":
            self._state.status.notice(
                f"After {limit} rounds of tool calls, the model had to answer without tools."
            )
        elif self.tool_names(reply) and not reply.calls and looks_like_a_call(self._messages[-1].text):
            self._state.status.notice(
                "The model wrote what looks like a tool call into its answer. It was not run."
            )

    def facts(self, settings_id: str, enabled: tuple[str, ...], tools: tuple[str, ...]) -> Facts:
        """`enabled` are the tools that were enabled before the turn, and `tools` those after it."""
        toolbox = self._state.toolbox
        called = sorted(
            {call.name for message in self._messages for call in message.calls} & toolbox.functions.keys()
        )
        return Facts(
            settings=settings_id,
            finish_reason=self._finish_reason,
            prompt_tokens=self._usage.prompt_tokens,
            completion_tokens=self._usage.completion_tokens,
            seconds=round(time.perf_counter() - self._started, 3),
            first_token_seconds=self._first_token and round(self._first_token, 3),
            cached_share=self._cached_share,
            tokens_per_second=self._speed and round(self._speed, 1),
            time=now(),
            provenance=self.target.identity if self.target else None,
            logprobs=tuple(self._logprobs) or None,
            tools=tools,
            enabled=enabled,
            blocked=toolbox.blocked,
            off=tuple(sorted(toolbox.withheld.difference(toolbox.blocked))),
            tool_schemas=toolbox.schemas_digest(enabled),
            called=tuple(called),
            called_code=toolbox.code_digest(called),
            schema=self._structure.id if self._structure else None,
            server=self._state.runtime.server.address_digest,
            hint=self._frame.hint or None if self._frame else None,
            calls=tuple(watch.facts for watch in self._watches),
        )

    def tool_names(self, reply: Completion) -> set[str]:
        return self._state.toolbox.callable_names if reply.prompt.tools and not self._structure else set()

    async def call_tools(self, reply: Completion, calls: list[ToolCall]) -> None:
        state, target, is_cut = self._state, self._next, reply.finish_reason == "length"
        running = state.runtime.preset
        await self._run_calls(calls, self._add_calls(reply, calls), is_cut=is_cut)
        # Only the built-in tools can change the model, so the server is asked again only after those.
        if any(map(state.caller.changes_model, calls)):
            self._next = await state.ready(target.preset if state.runtime.preset is running else None)
        else:
            self._next = state.runtime.loader.target(target.model, target.preset)

    def repeat_results(self, reply: Completion, calls: list[ToolCall]) -> None:
        earlier = _results_in(self._messages)
        self._add_calls(reply, calls)
        self._messages += [
            Message("tool", (ToolResult(call.id, earlier[signature(call)].text + REPEATED),))
            for call in calls
        ]

    def _add_calls(self, reply: Completion, calls: list[ToolCall]) -> list[CallWatch]:
        """Put the calls into the reply's message."""
        if not reply.calls:  # they were written as the answer, and take the place of that text
            self._messages[-1] = Message("assistant", (*self._messages[-1].only(Reasoning), Text("")))
        # Broken JSON in a history fails every later request.
        kept = [
            call if call.arguments.strip() and call.parsed() is not None else call._replace(arguments="{}")
            for call in calls
        ]
        asks = (functools.partial(self._ask_user, len(self._watches) + index) for index in range(len(calls)))
        # A click has no output to print to.
        watches = [CallWatch(ask, self._state.status.changed, prints=self.in_cell) for ask in asks]
        self._watches += watches
        self._messages[-1] = Message("assistant", (*self._messages[-1].parts, *kept))
        return watches

    async def _run_calls(self, calls: list[ToolCall], watches: list[CallWatch], *, is_cut: bool) -> None:
        first = len(self._messages)
        self._messages += [Message("tool", (ToolResult(call.id, UNFINISHED_CALL),)) for call in calls]

        def deliver(index: int, result: ToolOutput) -> None:
            note = _CUT_OFF if is_cut and index == len(calls) - 1 else ""
            self._messages[first + index] = Message(
                "tool", (ToolResult(calls[index].id, result.text + note), *result.attachments)
            )
            self._state.status.changed()

        self._state.status.changed()
        await self._state.caller.round(calls, watches, deliver, self._known)
        if is_cut:
            self._state.status.notice(
                "A tool call was cut off by max_tokens or the end of the window.", once=True
            )

    async def complete(self, *, with_tools: bool) -> Completion:
        """One model call, whose message is added to the turn."""
        state, structure, target = self._state, self._structure, self._next
        completion = StreamedCompletion(self._listener) if self._listener else Completion()
        self.target, tools = target, state.toolbox if with_tools and state.toolbox.catalogue else None

        async def fit(room: PromptLimits) -> Prompt:
            frame = state.context.frame(
                state.history(),
                target,
                list(self._messages),
                room=room,
                turn=self.id,
                tools=tools,
                structure=structure,
            )
            frame.recalled = self._frame.recalled if self._frame else None
            frame.may_query &= with_tools
            await state.prefetcher.give_way_to(frame)
            prompt = await state.context.fit(frame, room)
            self._messages, self._frame = frame.fitted or self._messages, frame
            state.toolbox.set_attached(
                {table_tool.NAME: _query_tool(state.context, frame)} if frame.tables else {}
            )
            return prompt

        self._completion = completion
        state.status.changed()
        try:
            request = Request(target, await fit(PromptLimits.of(target)), structure, self._retries)
            await state.generate(request, fit, into=completion)
        except BaseException:
            if (partial := completion.message()).text or partial.reasoning:
                self._keep(completion)
            raise
        finally:
            self._completion = None
        if completion.is_empty and len(self._messages) == 1:
            reason = f" (finish reason: {completion.finish_reason})" if completion.finish_reason else ""
            raise ServerError(
                f"The server's reply was empty{reason}, so nothing was recorded. "
                "Try again, or check the preset's stop strings and the server's log."
            )
        self._keep(completion)
        if self._frame:
            self._last = Exchange(self._frame, target, completion.prompt, self._messages[-1])
        if completion.prompt.is_all_text and not completion.rejected:  # else its own count is no measure
            counter = state.context.counter(target.model)
            counter.observe(completion.prompt.tokens, completion.usage.prompt_tokens)
        if target.sampling.get("logprobs") and not completion.logprobs:
            why = (
                "They cannot be had together with tools"
                if completion.prompt.tools
                else "The server gave none"
            )
            state.status.notice(f"This reply has no logprobs. {why}.", once=True)
        return completion

    def _keep(self, completion: Completion) -> None:
        message = completion.message()
        if ";base64," in message.text:
            from lemon_widgets.attachments.generated import with_media_apart

            message = with_media_apart(message)
        self._messages.append(message)
        spent = [self._usage, *completion.rejected, completion.usage]
        self._usage = Usage(sum(u.prompt_tokens for u in spent), sum(u.completion_tokens for u in spent))
        if self._first_token is None:
            cached, size = completion.cached_tokens, completion.usage.prompt_tokens
            self._cached_share = round(cached / size, 2) if size and cached is not None else None
            if completion.first_token_at:
                # The user has waited for the model's load and for any summary too.
                self._first_token = completion.first_token_at - self._started
        self._speed, self._logprobs = completion.speed() or self._speed, completion.logprobs

    async def _ask_user(self, call: int, tool: str, arguments: dict[str, Any]) -> Answer:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._approval = Approval(new_id(), tool, arguments, call), answer
        self._state.status.say(f"{tool} is waiting for your approval.")
        try:
            return await answer
        finally:
            self._approval = None
            self._state.status.say("")


def _query_tool(context: Context, frame: Frame) -> Tool:
    async def query(sql: str, **_others: Any) -> str:
        try:
            return await context.query(frame, sql)
        except LemonError as error:
            raise ToolFailure(str(error)) from None

    return Tool(name=table_tool.NAME, function=query, parameters=table_tool.PARAMETERS)


def _results_in(messages: Sequence[Message]) -> dict[tuple[str, str], ToolOutput]:
    """What each finished call of a turn returned."""
    calls: dict[str, ToolCall] = {}
    results = {}
    for message in messages:
        calls |= {call.id: call for call in message.calls}
        for result in message.only(ToolResult):
            if result.text != UNFINISHED_CALL and (call := calls.get(result.call_id or "")):
                results[signature(call)] = ToolOutput(
                    result.text.removesuffix(REPEATED), tuple(message.attachments)
                )
    return results
