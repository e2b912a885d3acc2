"""The session's file and server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets

from lemon_widgets.errors import LemonError
from lemon_widgets.history.records import SUFFIX
from lemon_widgets.widgets.panel import Panel, row
from lemon_widgets.widgets.views import Buttons, View, button


class SessionPanel(Panel):
    """The file in use, with New, Load and the exports, and the server's address."""

    def _build(self) -> list[Any]:
        session, say = self._session, self._desk.say
        self._about, self._notices = View("text"), View("text")
        self._source = ipywidgets.Combobox(description="Other file", placeholder=f"name{SUFFIX}")
        stem = session.path.name.removesuffix(SUFFIX)
        self._target = ipywidgets.Text(description="Export as", value=f"{stem}-copy")
        self._url = ipywidgets.Text(
            description="Server",
            value=session.snapshot().server.url or "",
            placeholder="found automatically",
        )
        new = Buttons(new=lambda: self._act(session.new_conversation))
        load = Buttons(load=lambda: self._act(lambda: session.load(self._path(self._source))))
        export = Buttons(
            markdown=lambda: self._act(lambda: self._export(session.export_markdown, ".md"), say),
            copy=lambda: self._act(lambda: self._export(session.save_copy, SUFFIX), say),
        )
        connect = Buttons(connect=lambda: self._act(self._connect, say))
        new.offer(button("new", "New conversation"))
        load.offer(button("load", "Load session"))
        export.offer(
            button("markdown", "Markdown"), button("copy", "Session copy", hint="This branch alone, to share")
        )
        connect.offer(button("connect", "Connect"))
        rows = [row(self._source, load), row(self._target, export), row(self._url, connect)]
        return [self._about, new, *(line.add_class("lw-form") for line in rows), self._notices]

    def _draw(self) -> None:
        now, file = self._session.snapshot(), self._session.path
        turns = now.conversation.length
        saved = (
            "not saved" if now.save_problem else "saved" if file.exists() else "created at the first change"
        )
        self._about.show(text=f"{file.name}: {turns:,} turn{'s' * (turns != 1)}, {saved}.")
        files = sorted(path.name for path in file.parent.glob(f"*{SUFFIX}") if path != file)
        self._source.options = tuple(files)
        notices = self._session.notices[-5:]
        self._notices.show(
            text="\n".join(["Latest notices:", *(f"• {n}" for n in notices)]) if notices else "", tone="quiet"
        )

    def _path(self, box: Any) -> Path:
        if not box.value.strip():
            raise LemonError(f"Type a file name beside “{box.description}” first.")
        return self._session.path.parent / Path(box.value.strip()).expanduser()

    def _export(self, write: Callable[[Path], Path], suffix: str) -> str:
        path = self._path(self._target)
        return f"Wrote {write(path.with_name(path.name.removesuffix(suffix) + suffix)).name}."

    def _connect(self) -> str:
        self._session.set_base_url(self._url.value.strip() or None)
        self._session.list_models()
        return f"Connected to {self._session.snapshot().server.label}."
