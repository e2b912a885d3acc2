"""Running one round of tool calls. Whatever happens, each call gets a result."""

import asyncio
import contextlib
import contextvars
import inspect
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from lemon_widgets.context.render import signature
from lemon_widgets.errors import LemonError, NotFound, suggest
from lemon_widgets.jsontext import mended
from lemon_widgets.loop import in_thread, soon
from lemon_widgets.messages import ToolCall
from lemon_widgets.storage.lines import MAX_RECORD_BYTES, check_nesting
from lemon_widgets.storage.records import CallFacts, Damage
from lemon_widgets.tools.capture import capturing_output
from lemon_widgets.tools.results import ToolOutput
from lemon_widgets.tools.tool import ToolFailure, run
from lemon_widgets.tools.toolbox import BUILT_IN, META_TOOLS, Toolbox, ToolEntry

Answer = Literal["once", "always", "deny"]
Policy = Literal["ask", "always", "deny"] | Callable[[str, dict[str, Any]], bool | Awaitable[bool]]
AskUser = Callable[[str, dict[str, Any]], Awaitable[Answer]]
CallState = Literal["waiting", "running", "done", "denied", "failed", "stopped"]

# The toolbox whose tool is running in this context. Its session is busy until that tool returns.
calling: contextvars.ContextVar[Toolbox | None] = contextvars.ContextVar("calling", default=None)

UNFINISHED_CALL = "Error: the call was stopped before it finished."
_DENIED = "The user denied this call. Do not try it again unless they ask."
_MAX_PRINTED = 4000  # characters, from the end
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\n])", re.MULTILINE)
_MAX_RESULT = MAX_RECORD_BYTES // 8


def state_of(result: str) -> CallState:
    """How a call ended, as read from the text of its result."""
    known: dict[str, CallState] = {UNFINISHED_CALL: "stopped", f"Error: {_DENIED}": "denied"}
    return known.get(result, "failed" if result.startswith(("Error: ", '{"status": "error"')) else "done")


class Approval(NamedTuple):
    """A tool call that waits for the user."""

    id: str
    tool: str
    arguments: dict[str, Any]
    call: int  # its index among the turn's calls


class CallWatch:
    """The progress of one tool call: its state, how long it ran, and what it printed. `ask` gets its approval."""

    def __init__(self, ask: AskUser, changed: Callable[[], None], *, prints: bool) -> None:
        """Without `prints`, what the tool prints or draws is only collected."""
        self.ask, self._changed, self.prints = ask, changed, prints
        self.state: CallState = "waiting"
        self.facts = CallFacts()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        started, self.state = time.perf_counter(), "running"
        self._changed()
        try:
            with capturing_output(self._hear, passes_on=self.prints):
                yield
        finally:
            self.facts = replace(self.facts, seconds=round(time.perf_counter() - started, 3))

    def _hear(self, text: str) -> None:
        # A progress bar goes back to the start of its line, and only its last state is worth keeping.
        printed = self.facts.printed + text
        printed = _OVERWRITTEN.sub("", printed) if "\r" in printed else printed
        self.facts = replace(self.facts, printed=printed[-_MAX_PRINTED:])
        soon(self._changed)


@dataclass
class ToolLimits:
    approve: Policy = "ask"
    timeout: float | None = 120
    max_rounds: int = 10

    def __post_init__(self) -> None:
        if not callable(self.approve) and self.approve not in ("ask", "always", "deny"):
            raise LemonError(f'approve is "ask", "always", "deny" or a function, not {self.approve!r}.')
        if self.max_rounds < 1 or (self.timeout is not None and self.timeout <= 0):
            raise LemonError("max_tool_rounds and tool_timeout must be above zero.")


class Caller:
    """Runs tool calls, with the checks of arguments, the approvals and the time limit."""

    def __init__(self, toolbox: Toolbox, limits: ToolLimits) -> None:
        self.limits = limits
        self._toolbox = toolbox
        self._trusted: set[tuple[str | None, str]] = set()
        self._asking = asyncio.Lock()

    def is_trusted(self, entry: ToolEntry) -> bool:
        """Whether the user has answered "always" for this tool."""
        return (entry.server, entry.tool.name) in self._trusted

    def revoke(self, name: str) -> None:
        if not (entry := self._toolbox.listed.get(name)):
            raise NotFound(f"There is no tool {name!r}. {suggest(str(name), self._toolbox.listed)}")
        self._trusted.discard((entry.server, entry.tool.name))

    async def round(
        self,
        calls: list[ToolCall],
        watches: list[CallWatch],
        deliver: Callable[[int, ToolOutput], None],
        known: Mapping[tuple[str, str], ToolOutput],
    ) -> None:
        """Run the calls, and deliver each result with the index of its call as soon as it is there.

        A call with a `known` result is not run, unless it changes the session.
        """

        async def answer(index: int) -> None:
            result = None if index in first else known.get(signature(calls[index]))
            result = result or await self._result(calls[index], watches[index])
            deliver(index, result._replace(text=mended(result.text)))

        # Calls that change the session go first, one at a time; the rest run side by side.
        first = [
            index for index, call in enumerate(calls) if call.name in META_TOOLS or self.changes_model(call)
        ]
        for index in first:
            await answer(index)
        await asyncio.gather(*(answer(index) for index in range(len(calls)) if index not in first))
        await self._toolbox.follow_changes()

    def changes_model(self, call: ToolCall) -> bool:
        entry = self._toolbox.catalogue.get(call.name)
        return bool(entry and entry.server == BUILT_IN)

    async def _result(self, call: ToolCall, watch: CallWatch) -> ToolOutput:
        token = calling.set(self._toolbox)
        try:
            return await self._call(call, watch)
        except ToolFailure as failure:
            return ToolOutput(f"Error: {failure}")
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return ToolOutput("Error: the tool's own work was cancelled.")
        except (Exception, SystemExit) as error:  # a tool's own exception is for the model to read
            return ToolOutput(f"Error: {type(error).__name__}: {error}")
        finally:
            calling.reset(token)

    async def _call(self, call: ToolCall, watch: CallWatch) -> ToolOutput:
        entry = self._toolbox.entry(name := call.name)
        if name in self._toolbox.catalogue:  # a call enables its tool, so wrong arguments bring the schema
            self._toolbox.touch(name)
        arguments = entry.tool._repaired(_arguments(call))
        checked = entry.tool._checked(arguments)
        if entry.needs_approval and not await self._approved(name, entry, arguments, watch.ask):
            raise ToolFailure(_DENIED)
        self._toolbox.entry(name)  # it may have been switched Off while the approval waited
        # A load or a download takes as long as it takes.
        seconds = None if entry.server == BUILT_IN else self.limits.timeout
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                with watch.running():
                    result = await run(entry.tool, checked, keeps_figures=not watch.prints)
        except TimeoutError:
            if limit.expired():
                raise ToolFailure(f"{name} timed out after {seconds:g} seconds.") from None
            raise
        if len(result.text) > _MAX_RESULT:
            raise ToolFailure(
                f"The result has {len(result.text):,} characters; the limit is {_MAX_RESULT:,}."
            )
        return result

    async def _approved(self, name: str, entry: ToolEntry, arguments: dict[str, Any], ask: AskUser) -> bool:
        policy, key = self.limits.approve, (entry.server, entry.tool.name)
        async with self._asking:
            self._toolbox.entry(name)  # or while another call's did
            if callable(policy):
                verdict = await in_thread(lambda: policy(name, arguments))
                return (await verdict if inspect.isawaitable(verdict) else verdict) is True
            if policy != "ask" or key in self._trusted:
                return policy != "deny"
            answer = await ask(name, arguments)
            if answer == "always":
                self._trusted.add(key)
            return answer != "deny"


def _arguments(call: ToolCall) -> dict[str, Any]:
    if (arguments := call.parsed()) is None:
        raise ToolFailure(
            f"The arguments are not a valid JSON object, so the tool did not run: {call.arguments:.200}"
        )
    try:
        check_nesting(arguments)
    except Damage as damage:
        raise ToolFailure(f"Invalid arguments: {damage}") from None
    return arguments
