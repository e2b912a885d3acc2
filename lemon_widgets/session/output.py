"""What a blocking call shows in its cell: progress, notices, the reply as it arrives, and approval prompts."""

import contextvars
import json
import logging
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from lemon_widgets import loop
from lemon_widgets.markdown import plain
from lemon_widgets.replay.site import shell
from lemon_widgets.session.asking import Waiter, waiter
from lemon_widgets.session.reply import Answered, Reply, answer_markdown
from lemon_widgets.session.turn import Approval
from lemon_widgets.status import Status, audience
from lemon_widgets.tools.calling import Answer

T = TypeVar("T")

# Markdown output is sent whole each time, so a long reply is redrawn less often. That keeps the
# bytes to the browser proportional to the time, where they would grow with its square.
_BYTES_PER_SECOND = 14_000
_MESSAGE_BYTES = 900
_QUIET_SECONDS = 0.2

_log = logging.getLogger("lemon_widgets")


class CellOutput:
    """One output, updated in place. Outside a kernel, notices and progress go to standard error."""

    def __init__(self, status: Status, reply_of: Callable[[Answered], Reply] | None = None) -> None:
        """`reply_of` is given for a call that asks, so that a reply that failed midway can be shown."""
        self.notices: list[str] = []
        self._status, self._reply_of, self._waiter = status, reply_of, Waiter()
        self._in_kernel = shell() is not None
        self._handle: Any = None
        self._shown = ""
        self._due = time.monotonic() + _QUIET_SECONDS
        self._answered: Approval | None = None

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        result = None
        try:
            result = self._start(work).wait(self._tick)
            return result
        finally:
            self.finish(result)

    async def await_(self, work: Coroutine[Any, Any, T]) -> T:
        result = None
        try:
            result = await self._start(work).finish(self._tick)
            return result
        finally:
            self.finish(result)

    def call(self, function: Callable[[], T]) -> T:
        """Run a quick function on the loop, and show its notices."""
        token = audience.set(self.notices)
        try:
            return loop.call(function)
        finally:
            audience.reset(token)
            self.finish()

    def _start(self, work: Coroutine[Any, Any, T]) -> loop.Job[T]:
        context = contextvars.copy_context()  # the job starts in a copy of the one that makes it
        context.run(audience.set, self.notices)
        context.run(waiter.set, self._waiter)
        return context.run(loop.Job, work)

    def _tick(self) -> None:
        turn = self._waiter.turn
        if turn and (approval := turn.approval) and approval is not self._answered:
            self._answered, answer = approval, _ask(approval)
            loop.soon(lambda: turn.answer_approval(approval.id, answer))
        if time.monotonic() >= self._due:
            progress = self._status.progress
            if self._in_kernel:
                body = answer_markdown([*turn.messages, *filter(None, [turn.arriving])]) if turn else ""
                self._draw(body, f"*{plain(str(progress))}*" if progress else "" if body or not turn else "…")
            elif sys.stderr.isatty():
                self._draw_line(str(progress or ""))

    def finish(self, result: object = None) -> None:
        if not self._in_kernel:
            self._draw_line("")
            for notice in self.notices:
                _log.warning(notice)
            return
        if result is None and self._reply_of and self._waiter.answered:
            result = self._reply_of(self._waiter.answered)
        reply = result if isinstance(result, Reply) else None
        self._draw(reply._markdown if reply else "", text=reply.text if reply else "")

    def _draw(self, *blocks: str, text: str = "") -> None:
        from IPython.display import display

        markdown = "\n\n".join(filter(None, [*(f"> {plain(notice)}" for notice in self.notices), *blocks]))
        if markdown == self._shown:
            return
        bundle = {
            "text/markdown": markdown,
            "text/plain": "\n".join([*self.notices, text]).strip(),
        }
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)
        self._shown = markdown
        self._due = (
            time.monotonic() + (len(markdown.encode(errors="replace")) + _MESSAGE_BYTES) / _BYTES_PER_SECOND
        )

    def _draw_line(self, line: str) -> None:
        if line != self._shown:
            print(f"\r{line:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = line


def _ask(approval: Approval) -> Answer:
    """A click cannot reach a kernel whose cell is running, so a cell asks with `input`."""
    if not (shell() or (sys.stdin and sys.stdin.isatty())):
        return "deny"
    call = f"{approval.tool}({json.dumps(approval.arguments, ensure_ascii=False)})"
    try:
        typed = input(f"Allow {call}? [y]es, [a]lways, [n]o: ").strip().casefold()
    except (EOFError, NotImplementedError):  # nbconvert and nbval have nobody to ask
        return "deny"
    return "always" if typed in ("a", "always") else "once" if typed in ("y", "yes", "o", "once") else "deny"
