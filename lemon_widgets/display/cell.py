"""What a blocking call shows in its cell: progress, notices, the reply as it arrives, and approval prompts."""

import asyncio
import contextvars
import functools
import json
import logging
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

from lemon_widgets import loop
from lemon_widgets.display.answer import AnswerPart, answer_parts, as_markdown
from lemon_widgets.display.reply import Answered, Reply
from lemon_widgets.errors import LemonError, SessionFileError, brief_report
from lemon_widgets.markdown import plain
from lemon_widgets.messages import Message
from lemon_widgets.nbval_plugin import lasting_from
from lemon_widgets.replay.site import shell, tested_notebook
from lemon_widgets.status import Status, audience
from lemon_widgets.tools.calling import Answer, Approval

T = TypeVar("T")

# Markdown output is sent whole each time, so a long reply is redrawn less often. That keeps the
# bytes to the browser proportional to the time, where they would grow with its square.
_BYTES_PER_SECOND = 14_000
_MESSAGE_BYTES = 900
_QUIET_SECONDS = 0.2
# A page that is reloaded gets no more updates of an output, so each update must stay true if it is the last.
_UNFINISHED = "<sub>… unfinished. If this stays after the cell has ended, run it again to see the rest.</sub>"
_SAVED = "The message, and what had arrived of its reply, are saved in the conversation."
_NOT_SAVED = "Nothing was saved: the message is not in the conversation."

_log = logging.getLogger("lemon_widgets")


class RunningTurn(Protocol):
    """A turn that the model is answering."""

    id: str
    in_cell: bool

    @property
    def messages(self) -> tuple[Message, ...]: ...

    @property
    def arriving(self) -> Message | None: ...

    @property
    def approval(self) -> Approval | None: ...

    def parts(self) -> Iterator[AnswerPart]: ...

    def answer_approval(self, approval_id: str, answer: Answer) -> None: ...


@dataclass
class Waiter:
    """The state of the call that a cell waits for. The session's work fills it in, and `CellOutput` draws it."""

    turn: RunningTurn | None = None
    answered: Answered | None = None
    # The call waits behind other work, such as a reply in the panel.
    is_queued: bool = False


waiter: ContextVar[Waiter | None] = ContextVar("waiter", default=None)


class CellOutput:
    """One output, updated in place. Outside a kernel, notices and progress go to standard error."""

    def __init__(
        self,
        status: Status,
        reply_of: Callable[[Answered], Reply] | None = None,
        running: Callable[[], RunningTurn | None] = lambda: None,
    ) -> None:
        """`reply_of` is given for a call that asks, so that a reply that failed midway can be shown.

        `running` gives the turn that is being answered, which this call may have to wait for.
        """
        self._running = running
        self.notices: list[str] = []
        self._status, self._reply_of, self._waiter = status, reply_of, Waiter()
        self._in_kernel = shell() is not None
        self._handle: Any = None
        self._shown, self._depth = "", 0
        self._result: object = None
        self._due = time.monotonic() + _QUIET_SECONDS
        self._answered: Approval | None = None

    def __enter__(self) -> Self:
        """The output is finished when its outermost `with` block ends, so several waits can share it."""
        self._depth += 1
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._depth -= 1
        if not self._depth:
            if isinstance(error, LemonError | KeyboardInterrupt | asyncio.CancelledError):
                self._explain(error)
            self.finish()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the library's loop, and block until it ends. Meanwhile the cell shows its progress."""
        with self:
            self._result = result = self.start(work).wait(self.tick)
            return result

    async def await_(self, work: Coroutine[Any, Any, T]) -> T:
        with self:
            self._result = result = await self.start(work).finish(self.tick)
            return result

    def call(self, function: Callable[[], T]) -> T:
        """Run a quick function on the loop, and show its notices."""
        token = audience.set(self.notices)
        try:
            return loop.call(function)
        finally:
            audience.reset(token)
            self.finish()

    def start(self, work: Coroutine[Any, Any, T]) -> loop.Job[T]:
        """Begin work whose notices come here. The caller calls `tick` while it waits, and then `finish`."""
        context = contextvars.copy_context()  # the job starts in a copy of the one that makes it
        context.run(audience.set, self.notices)
        context.run(waiter.set, self._waiter)
        return context.run(loop.Job, work)

    def tick(self) -> None:
        self._ask_for_approval()
        if time.monotonic() < self._due or tested_notebook():  # nbval sees an output's first form alone
            return
        turn, progress = self._waiter.turn, self._status.progress
        doing = str(progress or ("Waiting for the work in hand to finish…" if self._waiter.is_queued else ""))
        if self._in_kernel:
            body = as_markdown(loop.call(lambda: _so_far(turn))) if turn else ""
            self._draw(body, f"*{plain(doing)}*" if doing else "", _UNFINISHED if turn else "")
        elif sys.stderr.isatty():
            self._draw_line(doing)

    def _ask_for_approval(self) -> None:
        """Ask about a waiting tool call. That includes one from the panel, whose buttons this cell holds up."""
        ahead = self._running() if self._waiter.is_queued else None
        turn = self._waiter.turn or (ahead if ahead and not ahead.in_cell else None)
        if turn and (approval := turn.approval) and approval is not self._answered:
            self._answered, answer = approval, _ask(approval)
            loop.soon(lambda: turn.answer_approval(approval.id, answer))

    def _explain(self, error: BaseException) -> None:
        """Have a notebook show an expected error without a traceback, and with a note on what was saved."""
        if not self._in_kernel:
            return
        if self._reply_of and not isinstance(error, SessionFileError):
            error.add_note(_SAVED if self._waiter.answered else _NOT_SAVED)
        if not isinstance(error, LemonError):
            error.__dict__["_render_traceback_"] = functools.partial(brief_report, error)

    def finish(self) -> None:
        if not self._in_kernel:
            self._draw_line("")
            for notice in self.notices:
                _log.warning(notice)
            return
        result = self._result
        if result is None and self._reply_of and self._waiter.answered:
            result = self._reply_of(self._waiter.answered)
        reply = result if isinstance(result, Reply) else None
        self._draw(reply._markdown if reply else "", text=reply.text if reply else "")

    def _draw(self, *blocks: str, text: str = "") -> None:
        from IPython.display import display

        markdown = "\n\n".join(filter(None, [*(f"> {plain(notice)}" for notice in self.notices), *blocks]))
        if markdown == self._shown:
            return
        notices = "".join(f"{notice}\n" for notice in self.notices)
        bundle, mark = (
            {"text/markdown": markdown, "text/plain": (notices + text).rstrip()},
            lasting_from(len(notices)),
        )
        if self._handle:
            self._handle.update(bundle, raw=True, metadata=mark)
        else:
            self._handle = display(bundle, raw=True, metadata=mark, display_id=True)
        self._shown = markdown
        self._due = (
            time.monotonic() + (len(markdown.encode(errors="replace")) + _MESSAGE_BYTES) / _BYTES_PER_SECOND
        )

    def _draw_line(self, line: str) -> None:
        if line != self._shown:
            print(f"\r{line:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = line


def _so_far(turn: RunningTurn) -> list[AnswerPart]:
    return [*turn.parts(), *answer_parts([turn.arriving] if turn.arriving else [])]


def _ask(approval: Approval) -> Answer:
    """Ask the user with `input` whether a tool may run. A click cannot reach a kernel whose cell is running."""
    if not (shell() or (sys.stdin and sys.stdin.isatty())):
        return "deny"
    call = f"{approval.tool}({json.dumps(approval.arguments, ensure_ascii=False)})"
    try:
        typed = input(f"Allow {call}? [y]es, [a]lways, [n]o: ").strip().casefold()
    except (EOFError, NotImplementedError):  # nbconvert and nbval have nobody to ask
        return "deny"
    return "always" if typed in ("a", "always") else "once" if typed in ("y", "yes", "o", "once") else "deny"
