"""The transcript and the message box."""

import asyncio
from typing import Any

from lemon_widgets.messages import text_of
from lemon_widgets.session import history
from lemon_widgets.session.asking import Question, ask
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
        core = self._core
        match action:
            case {"type": "send", "text": str(text)}:
                self._act(self._ask(Question(text, instead_of=action.get("instead"))))
            case {"type": "retry", "id": str(key)} if key in core.journal.tree.nodes:
                text = text_of(core.journal.tree.nodes[key].messages[0])
                self._act(ask(core, Question(text, instead_of=key)))
            case {"type": "show", "id": str(key)}:
                self._act(history.show(core, key))
            case {"type": "stop"}:
                core.stop()
            case {"type": "approve", "id": key, "answer": "once" | "always" | "deny" as answer}:
                if core.turn and core.turn.approval and core.turn.approval.id == key:
                    core.turn.approval.give(answer)
            case {"type": "earlier"}:
                self._page += 5 * _PAGE
                self._invalidate()
            case {"type": "snapshot"}:
                self._sent = None, "", ""
                self._invalidate()

    async def _ask(self, question: Question) -> None:
        try:
            reply = await ask(self._core, question)
            ending = "Stopped." if reply.finish_reason == "stopped" else "The reply is complete."
            self._core.events.say(self._core.events.status or ending)
        finally:
            if question.node is None:  # nothing was recorded, so the message goes back into the box
                self._view.send(sendable({"type": "restore", "text": question.text}))

    def _draw(self) -> None:
        core, turn = self._core, self._core.turn
        head, view = core.journal.head, core.context.view(core.runtime.window)
        first = max(head.start.depth, head.depth - self._page) + 1
        mark = {"depth": view.through.depth, "turns": view.summarised} if view.summarised else None
        turns = [turn_value(core, node) for node in core.journal.branch.path[first:]]
        approval = turn.approval if turn and not turn.in_cell else None
        with self._view.hold_sync():
            self._view.show(turns=turns, earlier=first - head.start.depth - 1, mark=mark)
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
        turn, self._batch = self._core.turn, None
        if not turn or self.comm is None:
            return
        self._batch = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._stream)
        if not (completion := turn.completion):
            return
        now, (source, *had) = completion.parts(), self._sent
        whole = source is not completion or not all(map(str.startswith, now, had))
        text, reasoning = now if whole else (new[len(old) :] for new, old in zip(now, had, strict=True))
        if whole or text or reasoning:
            self._sent, self._sequence = (completion, *now), self._sequence + 1
            key = {"key": f"{turn.id}:{len(turn.messages)}"} if whole else {}
            self._view.send(
                sendable({"type": "delta", "n": self._sequence, "text": text, "reasoning": reasoning} | key)
            )
