"""What a blocking call shows in its cell: progress, notices, the reply as it arrives, and approval prompts."""

import json
import logging
import sys
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from lemon_widgets import loop
from lemon_widgets.errors import LemonError
from lemon_widgets.events import audience
from lemon_widgets.markdown import plain
from lemon_widgets.session.asking import Question
from lemon_widgets.session.core import Core
from lemon_widgets.session.notebook import shell
from lemon_widgets.session.reply import Reply, answer_markdown, reply_of
from lemon_widgets.session.turn import Approval
from lemon_widgets.tools.calling import Answer, calling

T = TypeVar("T")

# Markdown output is sent whole each time, so a long reply is redrawn less often. That keeps the
# bytes to the browser proportional to the time, where they would grow with its square.
_BYTES_PER_SECOND = 14_000
_MESSAGE_BYTES = 900
_QUIET_SECONDS = 0.2

_log = logging.getLogger("lemon_widgets")


class CellOutput:
    """One output, updated in place. Outside a kernel, notices and progress go to standard error."""

    def __init__(self, core: Core | None = None, question: Question | None = None) -> None:
        self.notices: list[str] = []
        self._core, self._question = core, question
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

    def _start(self, work: Coroutine[Any, Any, T]) -> loop.Job[T]:
        if self._core and calling.get() is self._core.toolbox:
            work.close()
            raise LemonError("A tool cannot wait for its own session, which is waiting for the tool.")
        token = audience.set(self.notices)  # the job starts in a copy of this context
        try:
            return loop.Job(work)
        finally:
            audience.reset(token)

    def _tick(self) -> None:
        turn = self._question and self._question.turn
        if turn and (approval := turn.approval) and approval is not self._answered:
            self._answered, answer = approval, _ask(approval)
            loop.soon(lambda: approval.give(answer))
        if time.monotonic() >= self._due and self._core:
            progress = self._core.events.progress
            if self._in_kernel:
                body = answer_markdown(turn.so_far()) if turn else ""
                self._draw(body, f"*{plain(str(progress))}*" if progress else "" if body or not turn else "…")
            elif sys.stderr.isatty():
                self._draw_line(str(progress or ""))

    def finish(self, result: object = None) -> None:
        if not self._in_kernel:
            self._draw_line("")
            for notice in self.notices:
                _log.warning(notice)
            return
        if not isinstance(result, Reply) and self._core and self._question and self._question.node:
            result = reply_of(self._question.node, self._core.journal.tree, replayed=False)
        self._draw(result._markdown if isinstance(result, Reply) else "", text=str(result or ""))

    def _draw(self, *blocks: str, text: str = "") -> None:
        from IPython.display import display

        markdown = "\n\n".join(filter(None, [*(f"> {plain(notice)}" for notice in self.notices), *blocks]))
        if markdown == self._shown:
            return
        bundle = {
            "text/markdown": markdown,
            "text/plain": "\n".join([*self.notices, text if self._question else ""]).strip(),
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
