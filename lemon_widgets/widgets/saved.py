"""The output that keeps a chat panel's conversation in the saved notebook."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from lemon_widgets import loop
from lemon_widgets.display.transcript import MOST_TURNS, transcript
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.replay.site import shell, tested_notebook
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widget_loader import display_after, summary_output
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value, View, sendable


class SavedTranscript(Part):
    """A running cell may be capturing output, so an update then waits for the cell's end."""

    def __init__(self, session: Session, view: View, panel: Any, redraw: Callable[[], None]) -> None:
        super().__init__(session, view)
        self._panel, self._redraw, self._lock = panel, redraw, threading.Lock()
        self._output: Value = {}
        self._basis: object = None
        self._is_due = self._cell_runs = False
        self._listening = contextlib.ExitStack()

    def display(self) -> None:
        if not self._output and (kernel := shell()) and not tested_notebook():
            self._cell_runs = kernel.kernel.get_parent().get("msg_type") == "execute_request"
            for event, listener in {
                "pre_run_cell": self._cell_began,
                "post_run_cell": self._cell_ended,
            }.items():
                kernel.events.register(event, listener)
                self._listening.callback(kernel.events.unregister, event, listener)
        loop.call(lambda: self._render(self._session.snapshot()))
        self._is_due = False
        display_after(self._output, self._panel)

    def close(self) -> None:
        self._listening.close()

    def draw(self, now: Snapshot) -> dict[str, Any]:
        if self._output and not self._cell_runs:
            self._render(now)
            self._update()
        return {"saved": self._output.get("metadata", {}).get("lemon_widgets", {}).get("digest")}

    @action(waits=False)
    def saved_output(self) -> Value:
        """A page that was reloaded no longer hears of updates, and asks instead."""
        return {"output": self._output}

    def _render(self, now: Snapshot) -> None:
        basis = now.conversation.head, now.conversation.title, now.model_name, now.preset.name
        if basis == self._basis or (self._output and (now.closed or now.live)):
            return
        talk = self._session.snapshot(turns=MOST_TURNS).conversation
        settings = f"Model {now.model_name or 'not chosen yet'} · Preset {now.preset.name}"
        title = talk.title or "Nothing has been said yet."
        html, text = transcript(title, settings, talk.turns, talk.length, self._session.path.name)
        output = sendable(summary_output(html, f"{text}\n{self._panel!r}", self._panel, len(text)))
        output["metadata"]["lemon_widgets"] |= {"panel": self._panel.model_id, "digest": fingerprint(html)}
        self._output, self._basis, self._is_due = output, basis, True

    def _update(self) -> None:
        from IPython.display import update_display

        with self._lock:
            is_due, self._is_due = self._is_due, False
            if is_due and shell() and not tested_notebook():
                data, metadata = self._output["data"], self._output["metadata"]
                update_display(data, raw=True, metadata=metadata, display_id=self._panel.model_id)

    def _cell_began(self, _info: object) -> None:
        self._cell_runs = True

    def _cell_ended(self, _result: object) -> None:
        if self._panel.comm is not None:
            loop.call(lambda: self._render(self._session.snapshot()))
            self._update()
            self._cell_runs = False
            loop.soon(self._redraw)
