"""The transcript and the message box."""

import asyncio
from typing import Any

from lemon_widgets import loop
from lemon_widgets.errors import LemonError
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.transcript import blocks, turn_value
from lemon_widgets.widgets.views import Action, ChatView, sendable

_PAGE = 20
_BATCH_SECONDS = 0.06


class ChatPanel(Panel):
    """The conversation, with Stop, Retry, editing, branches and approvals."""

    def _build(self) -> list[Any]:
        self._view = ChatView("chat", self._handle)
        self._page = _PAGE
        self._batch: asyncio.TimerHandle | None = None
        # The reply in progress as the browser has it, and the number of the last message about it.
        self._sent: tuple[object, str, str] = (None, "", "")
        self._sequence = 0
        return [self._view]

    def _handle(self, action: Action) -> None:
        session = self._session
        numbers = {turn.id: turn.number for turn in session.snapshot(turns=self._page).conversation.turns}
        match action:
            case {"type": "send", "text": str(text)}:
                self._act(lambda: self._ask(text, numbers.get(action.get("instead") or "")), self._desk.say)
            case {"type": "retry", "id": str(key)} if key in numbers:
                self._act(lambda: session.retry(numbers[key]))
            case {"type": "show", "id": str(place)} if (key := place[1:]) in numbers:
                self._act(lambda: session.switch_branch(numbers[key], 1 if place[0] == "+" else -1))
            case {"type": "stop"}:
                session.stop()
            case {"type": "approve", "id": key, "answer": "once" | "always" | "deny" as answer}:
                session.answer_approval(key, answer)
            case {"type": "earlier"}:
                self._page += 5 * _PAGE
                self._invalidate()
            case {"type": "snapshot"}:
                self._sent = None, "", ""
                self._invalidate()

    def _ask(self, text: str, instead_of: int | None) -> str:
        session = self._session
        before = session.snapshot(turns=1).conversation.turns
        try:
            reply = session.chat(text) if instead_of is None else session.edit(instead_of, text)
        except LemonError:
            if (
                session.snapshot(turns=1).conversation.turns == before
            ):  # so the message goes back into the box
                loop.soon(lambda: self._view.send(sendable({"type": "restore", "text": text})))
            raise
        return session.snapshot().line or (
            "Stopped." if reply.finish_reason == "stopped" else "The reply is complete."
        )

    def _draw(self) -> None:
        now = self._session.snapshot(turns=self._page)
        turn, talk = now.live, now.conversation
        mark = {"depth": talk.summarised - 1, "turns": talk.summarised} if talk.summarised else None
        turns = list(map(turn_value, talk.turns))
        approval = turn.approval if turn and not turn.in_cell else None
        with self._view.hold_sync():
            self._view.show(turns=turns, earlier=talk.length - len(turns), mark=mark)
            self._view.live = turn and sendable(
                {
                    "key": f"{turn.id}:{len(turn.messages)}",
                    "blocks": blocks(turn.messages),
                    "in_cell": turn.in_cell,
                    "approval": approval
                    and {"id": approval.id, "tool": approval.tool, "arguments": approval.arguments},
                }
            )
        if turn and not self._batch:
            self._stream()

    def _stream(self) -> None:
        """Send what has arrived since the last batch. A browser that finds a gap asks for all of it."""
        turn, self._batch = self._session.snapshot().live, None
        if not turn or self.comm is None:
            return
        self._batch = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._stream)
        if not (arriving := turn.arriving):
            return
        place = f"{turn.id}:{len(turn.messages)}"
        now, (source, *had) = (arriving.text, arriving.reasoning), self._sent
        whole = source != place or not all(map(str.startswith, now, had))
        text, reasoning = now if whole else (new[len(old) :] for new, old in zip(now, had, strict=True))
        if whole or text or reasoning:
            self._sent, self._sequence = (place, *now), self._sequence + 1
            key = {"key": place} if whole else {}
            self._view.send(
                sendable({"type": "delta", "n": self._sequence, "text": text, "reasoning": reasoning} | key)
            )
