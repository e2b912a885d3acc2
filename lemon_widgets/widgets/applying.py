"""The diff between the draft and what is running, with the one button that applies it."""

from collections.abc import Callable
from typing import Any

from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.model import unload_button
from lemon_widgets.widgets.panel import Desk
from lemon_widgets.widgets.views import Buttons, View, button


class Applying:
    def __init__(self, session: Session, desk: Desk, act: Callable[[Callable[[], Any]], None]) -> None:
        self._session, self._desk, self._act = session, desk, act
        self._table = View("diff")
        self._buttons = Buttons(apply=self._start, unload=lambda: act(session.unload_model))
        self._applying = False
        self.widgets = [self._table, self._buttons]

    def _start(self) -> None:
        if not self._applying:  # a double click
            self._applying = True
            self._act(self._apply)

    def _apply(self) -> None:
        try:
            self._session.change_preset(self._desk.draft or self._session.preset)
            self._desk.draft = None
        finally:
            self._applying = False

    def draw(self, *, valid: bool = True) -> None:
        now = self._session.snapshot(preset=self._desk.draft or self._session.snapshot().preset)
        if not (diff := now.diff):
            return
        name = now.model_name or "the model"
        rows = [
            {"field": change.field, "effect": change.effect, "note": change.note, "sides": change._sides()}
            for change in diff.changes
        ]
        self._table.show(rows=rows, notes=list(diff.notes) if rows else [diff.message, *diff.notes])
        label, spoken = "Apply preset", f"Apply preset for {name}"
        if diff.kind == "reload":
            label, spoken = "Reload to apply preset", f"Reload {name} to apply preset"
        action = button("apply", label, name=spoken, primary=True, disabled=self._applying or not valid)
        self._buttons.offer(None if diff.kind == "none" else action, unload_button(now))
