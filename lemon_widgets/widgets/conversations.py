"""The conversations in the session's file, and the ways to share and load one."""

import re
from pathlib import Path
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.storage.records import SUFFIX
from lemon_widgets.widgets.form.preset_list import numbered
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value

_NOTICES = 5


class Conversations(Part):
    def draw(self, now: Snapshot) -> dict[str, Any]:
        path = self._session.path
        saved = "Saved in {}." if path.exists() else "{} is created at the first change."
        value = {
            "file": now.save_problem or saved.format(path.name),
            "stem": path.name.removesuffix(SUFFIX),
            "notices": self._session.notices[-_NOTICES:],
            # The browser fetches the list again whenever this value changes.
            "stamp": now.conversation.head,
        }
        return {"conversations": value}

    @action(waits=False)
    def list_conversations(self) -> Value:
        """It takes time in a long file, so it is fetched only while its tab is shown."""
        path, current = self._session.path, self._session.snapshot(identify=True).conversation.id
        items = [
            {
                "id": each.id,
                "title": each.title,
                "turns": each.turns,
                "time": each.time and each.time.isoformat(),
                "open": each.id == current,
            }
            for each in self._session.list_conversations()
        ]
        files = sorted(other.name for other in path.parent.glob(f"*{SUFFIX}") if other != path)
        return {"items": items, "files": files}

    @action(waits=True)
    def new_conversation(self) -> Value:
        return begin_anew(self._session)

    @action(waits=True)
    def open_conversation(self, conversation: str) -> None:
        self._session.open_conversation(conversation)

    @action(waits=False)
    def export_conversation(self, conversation: str, title: str) -> Value:
        stem = "-".join(re.findall(r"\w+", title.casefold())[:6]) or "conversation"
        paths = (self._session.path.with_name(f"{name.replace(' ', '-')}.md") for name in numbered(stem))
        free = next(path for path in paths if not path.exists())
        return _wrote(self._session.export_markdown(free, conversation=conversation))

    @action(waits=False)
    def export_markdown(self, name: str) -> Value:
        return _wrote(self._session.export_markdown(_typed(name, "Export as").removesuffix(".md") + ".md"))

    @action(waits=False)
    def save_copy(self, name: str) -> Value:
        return _wrote(self._session.save_copy(_typed(name, "Export as")))

    @action(waits=True)
    def load_session(self, name: str) -> None:
        self._session.load(_typed(name, "Other file"))


def begin_anew(session: Session) -> Value:
    session.new_conversation()
    return {"said": "A new conversation. The last one stays in the list of conversations."}


def _typed(name: str, box: str) -> str:
    if not name.strip():
        raise LemonError(f"Type a file name under “{box}” first.")
    return name.strip()


def _wrote(path: Path) -> Value:
    return {"said": f"Wrote {path.name}."}
