"""The transcript, and what can be done to its turns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lemon_widgets import loop
from lemon_widgets.chat.conversation import ask_again
from lemon_widgets.chat.forks import Fork
from lemon_widgets.display.reply import Reply
from lemon_widgets.errors import LemonError
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot, TurnState, turn_state
from lemon_widgets.widgets.conversations import begin_anew
from lemon_widgets.widgets.gallery import gallery_of, task_of
from lemon_widgets.widgets.mentions import known_in, mentioned, offers
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.transcript import key_of, last_turn, turn_value
from lemon_widgets.widgets.uploads import Uploads
from lemon_widgets.widgets.view import Value, View

_PAGE = 20


class ChatPart(Part):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._page = _PAGE
        self._uploads, self._gallery = Uploads(), gallery_of(session)
        self._forks: tuple[Fork, ...] = ()
        self._last_sent: tuple[str | None, Value | LemonError] = None, {}

    def wants(self) -> dict[str, Any]:
        return {"turns": self._page}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        conversation, summarised = now.conversation, now.conversation.summarised
        self._forks = self._forks if now.live else conversation.forks
        value = {
            "conversation": conversation.first or "",
            "title": conversation.title,
            "turns": list(map(turn_value, conversation.turns)),
            "earlier": conversation.length - len(conversation.turns),
            "task": task_of(now.model),
            "results": self._gallery.values(),
            "ahead": conversation.ahead,
            "forks": [
                {"id": fork.id, "depth": fork.shared, "count": len(fork.typed)} for fork in self._forks
            ],
            "summarised": {"depth": summarised - 1, "turns": summarised} if summarised else None,
        }
        return {"chat": value}

    @action(waits=True)
    def send(self, text: str, attached: Sequence[Value] = (), key: str | None = None) -> Value:
        """A page that was reloaded sends its messages again. One whose `key` is known gets the same outcome."""
        if key is None or key != self._last_sent[0]:
            try:
                self._last_sent = key, self._send(text, list(attached))
            except LemonError as error:
                self._last_sent = key, error
        if isinstance(outcome := self._last_sent[1], LemonError):
            raise outcome
        return outcome

    def _send(self, text: str, files: list[Value]) -> Value:
        parts = self._uploads.get(files)
        if task := task_of(self._session.snapshot().model):
            self._gallery.make(self._session, task, text, parts)
            outcome = {"recorded": True, "whole": True, "said": "Done.", "evident": True}
        else:
            named, remark = mentioned(text)
            outcome = self._ask(lambda: self._session.chat(text, *parts, *named), remark)
        for file in files:
            self._uploads.forget(file["key"])
        return outcome

    @action(waits=False)
    def was_kept(self, text: str) -> Value:
        """Whether the session file has the message whose reply was running when the last kernel ended."""
        tree = self._state.journal.tree
        last = next((step for step in reversed(tree.clicks) if step.click == "say"), None)
        return {"kept": bool(last and tree.nodes[last.head].messages[0].text.strip() == text.strip())}

    @action(waits=False)
    def fork_turns(self, fork: str) -> Value:
        typed = next((each.typed for each in self._forks if each.id == fork), ())
        return {"turns": loop.call(lambda: [turn_value(turn_state(self._state, turn)) for turn in typed])}

    @action(waits=True)
    def send_again(self, fork: str) -> Value:
        """Send an earlier branch's messages in order, until a reply is stopped or fails."""
        outcome: Value = {}
        for turn in next((each.typed for each in self._shown().conversation.forks if each.id == fork), ()):
            message = turn.messages[0]
            outcome = self._ask(functools.partial(self._session.chat, message.text, *message.attachments))
            if not outcome["whole"]:
                break
        return outcome

    @action(waits=False, slow=True)
    def upload(self, key: str, name: str, size: int, start: int, data: str) -> None:
        self._uploads.receive(key, name, size, start, data)

    @action(waits=False, slow=True)
    def discard(self, key: str) -> None:
        self._uploads.forget(key)

    @action(waits=False)
    def variables(self, text: str, typed: str | None) -> Value:
        """Those that `text` attaches, and those that the name being `typed` may become."""
        return {"named": known_in(text), "offers": [] if typed is None else offers(typed)}

    @action(waits=False)
    def attachment(self, key: str) -> Value:
        """Exactly what was sent or made: a text, or the address of an image or a sound."""
        if url := self._gallery.url(key):
            return {"url": url}
        now = self._shown()
        shown = [item for turn in now.conversation.turns for item in turn.attachments]
        shown += now.live.attachments if now.live else ()
        if not (found := next((item for item in shown if key_of(item.attachment) == key), None)):
            return {"text": "This is no longer in the conversation that is shown."}
        if found.attachment.is_text:
            return {"text": found.attachment.sent or "(It has not been sent.)"}
        return {"url": url} if (url := found.url()) else {"text": found.lack}

    @action(waits=True)
    def retry(self, turn: str) -> Value:
        return self._ask(lambda: self._session.retry(self._turn(turn).number))

    @action(waits=True)
    def edit(self, turn: str, text: str) -> Value:
        old = self._turn(turn)
        had = [item.attachment for item in old.attachments if not item.is_generated]
        parts, remark = mentioned(text, had, old.question or "")
        return self._ask(lambda: self._state.run(ask_again, old.number, text, attached=parts), remark)

    @action(waits=True)
    def switch_branch(self, depth: int, step: int) -> None:
        """Quick clicks may overshoot the last branch, which is no error."""
        turn = next((turn for turn in self._shown().conversation.turns if turn.number == depth), None)
        if turn and 1 <= turn.branch + step <= turn.branches:
            self._session.switch_branch(depth, step)

    @action(waits=True)
    def new_conversation(self) -> Value:
        return begin_anew(self._session)

    @action(waits=False)
    def show_earlier(self) -> None:
        self._page += 5 * _PAGE

    def _shown(self) -> Snapshot:
        return self._session.snapshot(turns=self._page)

    def _turn(self, turn: str) -> TurnState:
        """A cell may have changed the conversation while it held the click up."""
        turns = {shown.id: shown for shown in self._shown().conversation.turns}
        if turn not in turns:
            raise LemonError("That turn is no longer in the conversation that is shown.")
        return turns[turn]

    def _ask(self, ask: Callable[[], Reply], remark: str = "") -> Value:
        """If nothing was recorded this raises, and the browser gives the text back to the user."""
        before = self._session.snapshot().conversation.head
        try:
            reply = ask()
        except LemonError as error:
            if self._session.snapshot().conversation.head == before:
                raise
            return {"recorded": True, "whole": False, "said": str(error), "failed": True}
        turn = last_turn(self._session.snapshot(turns=1))
        said = f"The reply ended: {turn.ending}." if turn and turn.ending else "The reply is complete."
        whole = reply.finish_reason in ("stop", "length")
        return {"recorded": True, "whole": whole, "said": f"{said} {remark}".strip(), "evident": not remark}
