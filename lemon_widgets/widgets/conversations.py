"""The conversations in the session's file, and the ways to share and load one."""

import re
from dataclasses import asdict
from typing import Any

from lemon_widgets.chat.reading import markdown, search_conversations
from lemon_widgets.errors import LemonError
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.storage.conversations import Conversation
from lemon_widgets.storage.records import SUFFIX
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value
from lemon_widgets.widgets.wording import for_panel

_NOTICES = 5


class ConversationsPart(Part):
    _renamed = 0

    def draw(self, now: Snapshot) -> dict[str, Any]:
        path = self._session.path
        saved = "Saved in {}." if path.exists() else "{} is created at the first change."
        saved = saved if self._state.key.saves else "Nothing is saved. The conversation ends with the kernel."
        value = {
            "file": now.save_problem or saved.format(path.name),
            "stem": path.name.removesuffix(SUFFIX),
            "notices": list(map(for_panel, self._session.notices[-_NOTICES:])),
            # The browser fetches the list again whenever this value changes.
            "stamp": [now.conversation.head, now.conversation.title, self._renamed],
        }
        return {"conversations": value}

    @action(waits=False)
    def list_conversations(self, search: str = "") -> Value:
        """It takes time in a long file, so it is fetched only while its tab is shown."""
        items = [
            _row(each.shown) | {"open": each.is_open, "branches": list(map(_row, each.branches))}
            for each in self._state.read(search_conversations, search)
        ]
        path = self._session.path
        files = sorted(other.name for other in path.parent.glob(f"*{SUFFIX}") if other != path)
        return {"items": items, "files": files}

    @action(waits=True)
    def new_conversation(self) -> Value:
        return begin_anew(self._session)

    @action(waits=True)
    def open_conversation(self, conversation: str) -> None:
        self._session.open_conversation(conversation)

    @action(waits=True)
    def rename_conversation(self, conversation: str, title: str) -> Value:
        self._session.rename_conversation(conversation, _typed(title, "Title"))
        self._renamed += 1
        return {"said": "Renamed."}

    @action(waits=False, slow=True)
    def export_conversation(self, conversation: str, turns: int, title: str) -> Value:
        stem = "-".join(re.findall(r"\w+", title.casefold())[:6]) or "conversation"
        return {"name": f"{stem}.md", "text": self._state.read(markdown, conversation, turns)}

    @action(waits=False)
    def save_copy(self, name: str) -> Value:
        if re.search(r"^\.|[/\\:]", name := _typed(name, "Copy as")):
            raise LemonError("Type a plain file name. The copy is written beside the session's own file.")
        return {"said": f"Wrote {self._session.save_copy(self._session.path.parent / name).name}."}

    @action(waits=True)
    def load_session(self, name: str) -> None:
        self._session.load(_typed(name, "Other file"))


def begin_anew(session: Session) -> Value:
    session.new_conversation()
    return {"said": "A new conversation. The last one stays in the list of conversations."}


def _typed(name: str, box: str) -> str:
    if not name.strip():
        raise LemonError(f"Type something under “{box}” first.")
    return name.strip()


def _row(conversation: Conversation) -> Value:
    return asdict(conversation) | {"time": conversation.time and conversation.time.isoformat()}
