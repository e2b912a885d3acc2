"""The tool loop: a model is asked, and its calls are run, until it answers."""

from collections.abc import Set
from typing import Protocol

from lemon_widgets.context.render import signature
from lemon_widgets.generation.completion import Completion
from lemon_widgets.messages import ToolCall
from lemon_widgets.tools.written import written_calls


class ToolUser(Protocol):
    """A turn of the conversation, or one request of `ask`, `map` or `compare`."""

    async def complete(self, *, with_tools: bool) -> Completion:
        """Ask the model, with the results of all calls so far."""

    def tool_names(self, reply: Completion) -> Set[str]:
        """The tools whose calls count even where this reply wrote them as text."""

    async def call_tools(self, reply: Completion, calls: list[ToolCall]) -> None: ...

    def repeat_results(self, reply: Completion, calls: list[ToolCall]) -> None:
        """Give each call its earlier result and `REPEATED`, and run nothing."""


async def answer_with_tools(user: ToolUser, most_rounds: int) -> tuple[Completion, str]:
    """The last reply, and why the loop ended.

    The model has to answer without tools after `most_rounds`, or once it only repeats the calls that it just made.
    """
    cut_rounds, last = 0, set[tuple[str, str]]()
    for _ in range(most_rounds):
        reply = await user.complete(with_tools=True)
        if not reply.finish_reason:
            return reply, "incomplete"
        names = user.tool_names(reply)
        if not (calls := reply.calls or (written_calls(reply.message().text, names) if names else [])):
            return reply, reply.finish_reason
        made = {signature(call) for call in calls}
        if made <= last and reply.finish_reason != "length":
            user.repeat_results(reply, calls)
            reply = await user.complete(with_tools=False)
            return reply, reply.finish_reason or "incomplete"
        await user.call_tools(reply, calls)
        last = {signature(call) for call in calls if call.parsed() is not None}
        cut_rounds += reply.finish_reason == "length"
        if cut_rounds == 2:  # it was told to keep its call shorter, and did not
            return reply, "length"
    return await user.complete(with_tools=False), "max_tool_rounds"
