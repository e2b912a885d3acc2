"""One live turn: model calls and tool rounds, until there is an answer."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from lemon_widgets.backends.completion import Completion
from lemon_widgets.context.fitting import too_large
from lemon_widgets.context.prompt import Frame, Parts, Prompt
from lemon_widgets.errors import Overflow, ToolsRefused
from lemon_widgets.history.records import Record, new_id
from lemon_widgets.messages import Message, Usage
from lemon_widgets.presets.settings import Settings
from lemon_widgets.tools.calling import Answer

if TYPE_CHECKING:
    from lemon_widgets.session.core import Core

_OVERFLOW_RETRIES = 4
_SQUEEZE = 0.8


@dataclass(frozen=True)
class Approval:
    """A tool call that waits for the user."""

    id: str
    tool: str
    arguments: dict[str, Any]
    answer: "asyncio.Future[Answer]"

    def give(self, answer: Answer) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class Turn:
    """Displays read `messages`, `completion` and `approval` while it runs."""

    def __init__(self, core: "Core", text: str, schema: dict[str, Any] | None = None) -> None:
        self.id = new_id()
        self.messages: list[Message] = [{"role": "user", "content": text}]
        self.completion: Completion | None = None
        self.approval: Approval | None = None
        self.in_cell = False
        self.one_off = False  # whether its preset is for this message alone
        self.settings: Settings | None = None
        self.finish_reason = "error"
        self._core, self._schema = core, schema
        self._usage = Usage()
        self._cut_calls = 0
        self._started = time.perf_counter()
        self._first_token: float | None = None
        self._speed: float | None = None
        self._recalled: list[str] | None = None

    @property
    def text(self) -> str:
        return str(self.messages[0]["content"])

    def so_far(self) -> list[Message]:
        """The messages, with the one that is arriving."""
        messages, completion = list(self.messages), self.completion
        return messages + ([_message(completion)] if completion else [])

    async def run(self) -> None:
        """However this ends, `messages` is a valid history."""
        core, limit = self._core, self._core.caller.limits.max_rounds
        for round_number in range(limit + 1):
            await core.get_ready()
            if not round_number:
                self.settings = core.runtime.settings
                core.toolbox.begin_turn(prune=not self.one_off)
            completion = await self._complete(with_tools=round_number < limit)
            self.finish_reason = completion.finish_reason or "incomplete"
            if round_number == limit:
                self.finish_reason = "max_tool_rounds"
                core.events.notice(
                    f"After {limit} rounds of tool calls, the model had to answer without tools."
                )
            elif completion.calls and completion.finish_reason:
                calls = self.messages[-1]["tool_calls"] = _with_unique_ids(completion.calls)
                core.events.changed()
                await core.caller.round(calls, self.messages, self._ask_user)
                if self.finish_reason != "length" or self._may_retry_cut_call():
                    continue
            return

    def _may_retry_cut_call(self) -> bool:
        self.messages[-1]["content"] += "\nYour output was cut off by the token limit. Keep the call shorter."
        self._core.events.notice("A tool call was cut off by max_tokens or the end of the window.", once=True)
        self._cut_calls += 1
        return self._cut_calls < 2

    def facts(self) -> Record:
        return {
            "finish_reason": self.finish_reason,
            "prompt_tokens": self._usage.prompt_tokens,
            "completion_tokens": self._usage.completion_tokens,
            "seconds": round(time.perf_counter() - self._started, 3),
            "first_token_seconds": self._first_token and round(self._first_token, 3),
            "tokens_per_second": self._speed and round(self._speed, 1),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    async def _complete(self, *, with_tools: bool) -> Completion:
        """One model call. An overflow is tried again with a smaller prompt."""
        core, squeeze, retries = self._core, None, _OVERFLOW_RETRIES
        while True:
            frame = core.frame(self.messages, with_tools=with_tools)
            frame.squeeze, frame.recalled = squeeze, self._recalled
            prompt = await core.context.prepare(frame, core.summarise)
            self._recalled, core.last_prompt = frame.recalled, prompt
            try:
                return await self._stream(prompt)
            except ToolsRefused:
                if not prompt.tools:
                    raise
                core.tools_refused_by.add(core.runtime.model)
                core.note_tool_support()
            except Overflow as overflow:
                bare = len(prompt.messages) <= 2 and not (prompt.parts["summary"] or prompt.tools)
                squeeze = self._after_overflow(overflow, frame, prompt)
                if bare and frame.window and prompt.tokens > frame.window / 3:
                    raise too_large(frame, Parts(frame, core.context.counter)) from None
                if not (retries := retries - 1):
                    raise

    def _after_overflow(self, overflow: Overflow, frame: Frame, prompt: Prompt) -> int:
        """Learn what the error tells, and return the window to plan the next try for."""
        runtime = self._core.runtime
        self._core.context.counter.overflowed(prompt.tokens, overflow.prompt_tokens)
        if overflow.window:
            runtime.learnt_window = frame.window = overflow.window
        elif not runtime.server.window(runtime.model) and prompt.tokens > 512:
            runtime.learnt_window = frame.window = int(prompt.tokens * _SQUEEZE)
        if overflow.window and overflow.prompt_tokens and not frame.squeeze:
            return overflow.window
        return int(min(prompt.tokens, frame.squeeze or prompt.tokens) * _SQUEEZE)

    async def _stream(self, prompt: Prompt) -> Completion:
        core = self._core
        request = core.runtime.request(prompt.messages, tools=prompt.tools, schema=self._schema)
        # vLLM refuses a request whose prompt and `max_tokens` together pass the window.
        window, limit = core.runtime.window, request.sampling.get("max_tokens", 0)
        if window and limit > window - prompt.tokens:
            request.sampling["max_tokens"] = max(window - int(prompt.tokens * 1.05), 16)
        completion = self.completion = Completion()
        core.events.changed()
        try:
            await (await core.runtime.server.connect()).chat(request, completion)
        except (Overflow, ToolsRefused):
            raise  # it is tried again, so what arrived does not count
        except BaseException:
            if completion.content or completion.thoughts:
                self._keep(completion)
            raise
        finally:
            self.completion = None
        self._keep(completion)
        core.context.counter.observe(prompt.tokens, completion.usage.prompt_tokens)
        return completion

    def _keep(self, completion: Completion) -> None:
        self.messages.append(_message(completion))
        self._usage = Usage(
            self._usage.prompt_tokens + completion.usage.prompt_tokens,
            self._usage.completion_tokens + completion.usage.completion_tokens,
        )
        if self._first_token is None and completion.first_token:
            self._first_token = completion.first_token - completion.started
        self._speed = completion.speed() or self._speed

    async def _ask_user(self, tool: str, arguments: dict[str, Any]) -> Answer:
        self.approval = Approval(new_id(), tool, arguments, asyncio.get_running_loop().create_future())
        self._core.events.say(f"{tool} is waiting for your approval.")
        try:
            return await self.approval.answer
        finally:
            self.approval = None
            self._core.events.say("")


def _message(completion: Completion) -> Message:
    text, reasoning = completion.parts()
    return {"role": "assistant", "content": text} | ({"reasoning_content": reasoning} if reasoning else {})


def _with_unique_ids(calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ids = [call["id"] for call in calls]
    return [
        call | {"id": new_id()[:9]} if call["id"] in ids[:index] else call for index, call in enumerate(calls)
    ]
