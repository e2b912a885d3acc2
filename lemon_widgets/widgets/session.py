"""The session's file and server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets

from lemon_widgets.backends.address import without_login
from lemon_widgets.errors import LemonError
from lemon_widgets.history.records import SUFFIX
from lemon_widgets.session import changing, exporting, history
from lemon_widgets.session.core import Core
from lemon_widgets.widgets.panel import Panel, row
from lemon_widgets.widgets.views import Buttons, View, button


class SessionPanel(Panel):
    """The file in use, with New, Load and the exports, and the server's address."""

    def _build(self) -> list[Any]:
        core = self._core
        self._about, self._notices = View("text"), View("text")
        self._source = ipywidgets.Combobox(description="Other file", placeholder=f"name{SUFFIX}")
        stem = core.journal.path.name.removesuffix(SUFFIX)
        self._target = ipywidgets.Text(description="Export as", value=f"{stem}-copy")
        self._url = ipywidgets.Text(
            description="Server",
            value=without_login(core.runtime.server.url or ""),
            placeholder="found automatically",
        )
        new = Buttons(new=lambda: self._act(self._new()))
        load = Buttons(load=lambda: self._act(self._load()))
        export = Buttons(
            markdown=lambda: self._act(self._export(exporting.export_markdown, ".md")),
            copy=lambda: self._act(self._export(exporting.save_copy, SUFFIX)),
        )
        connect = Buttons(connect=lambda: self._act(self._connect()))
        new.offer(button("new", "New conversation"))
        load.offer(button("load", "Load session"))
        export.offer(
            button("markdown", "Markdown"), button("copy", "Session copy", hint="This branch alone, to share")
        )
        connect.offer(button("connect", "Connect"))
        rows = [row(self._source, load), row(self._target, export), row(self._url, connect)]
        return [self._about, new, *(line.add_class("lw-form") for line in rows), self._notices]

    def _draw(self) -> None:
        journal = self._core.journal
        turns = journal.head.depth - journal.head.start.depth
        saved = (
            "not saved"
            if journal.problem
            else "saved"
            if journal.path.exists()
            else "created at the first change"
        )
        self._about.show(text=f"{journal.path.name}: {turns:,} turn{'s' * (turns != 1)}, {saved}.")
        files = sorted(path.name for path in journal.path.parent.glob(f"*{SUFFIX}") if path != journal.path)
        self._source.options = tuple(files)
        notices = list(self._core.events.notices)[-5:]
        self._notices.show(
            text="\n".join(["Latest notices:", *(f"• {n}" for n in notices)]) if notices else "", tone="quiet"
        )

    def _path(self, box: Any) -> Path:
        if not box.value.strip():
            raise LemonError(f"Type a file name beside “{box.description}” first.")
        return self._core.directory / Path(box.value.strip()).expanduser()

    async def _new(self) -> None:
        await history.show(self._core, None)
        self._core.events.say(
            "A new conversation. The old one stays in the file, as a branch of the first turn."
        )

    async def _load(self) -> None:
        await history.load(self._core, self._path(self._source))

    async def _export(self, write: Callable[[Core, Path], Path], suffix: str) -> None:
        path = self._path(self._target)
        write(self._core, path.with_name(path.name.removesuffix(suffix) + suffix))

    async def _connect(self) -> None:
        await changing.set_base_url(self._core, self._url.value.strip() or None)
        await self._core.runtime.observe()
        self._core.events.say(f"Connected to {(await self._core.runtime.server.connect()).label}.")
