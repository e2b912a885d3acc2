"""The reply in progress, and the approvals that it waits for."""

import asyncio
from typing import Any

from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import LiveTurn, Snapshot
from lemon_widgets.tools.calling import Answer
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.transcript import attachment_values, part_values
from lemon_widgets.widgets.view import View

_BATCH_SECONDS = 0.06
_NOTHING = ("", "", "")


class StreamPart(Part):
    """Text travels as numbered deltas, in batches. A browser that finds a gap asks for all of it."""

    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._batch: asyncio.TimerHandle | None = None
        # The key, text and reasoning that the browser has, and the number of the last delta.
        self._sent, self._number = _NOTHING, 0

    def draw(self, now: Snapshot) -> dict[str, Any]:
        if not (live := now.live):
            return {"live": None}
        self._batch = self._batch or asyncio.get_running_loop().call_later(0, self._send_batch)
        value = {
            "key": _key(live),
            "depth": now.conversation.length,
            "question": live.question,
            "attachments": attachment_values(live.attachments),
            "parts": part_values(live.parts),
            "inCell": live.in_cell,
        }
        return {"live": value}

    @action(waits=False)
    def resend(self) -> None:
        self._sent = _NOTHING

    @action(waits=False)
    def approve(self, approval: str, answer: Answer) -> None:
        self._session.answer_approval(approval, answer)

    def _send_batch(self) -> None:
        live, self._batch = self._session.snapshot().live, None
        if not live or self._view.comm is None:
            return
        self._batch = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._send_batch)
        if not live.arriving:
            return
        now, (key, *had) = (live.arriving.text, live.arriving.reasoning), self._sent
        whole = key != _key(live) or not all(map(str.startswith, now, had))
        text, reasoning = now if whole else (new[len(old) :] for new, old in zip(now, had, strict=True))
        if whole or text or reasoning:
            self._sent, self._number = (_key(live), *now), self._number + 1
            start = {"key": _key(live)} if whole else {}
            self._view.tell(type="delta", n=self._number, text=text, reasoning=reasoning, **start)


def _key(live: LiveTurn) -> str:
    return f"{live.id}:{len(live.parts)}"
