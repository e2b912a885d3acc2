"""The diff between the draft and what is running, with the one button that applies it."""

from collections.abc import Callable, Coroutine
from typing import Any

from lemon_widgets.session import changing
from lemon_widgets.session.core import Core
from lemon_widgets.widgets.model import unload_button
from lemon_widgets.widgets.views import Buttons, View, button


class Applying:
    def __init__(self, core: Core, act: Callable[[Coroutine[Any, Any, object]], None]) -> None:
        self._core = core
        self._table = View("diff")
        self._buttons = Buttons(
            apply=lambda: act(self._apply()), unload=lambda: act(changing.unload_model(core))
        )
        self._applying = False
        self.widgets = [self._table, self._buttons]

    async def _apply(self) -> None:
        if not self._applying:  # a double click
            self._applying = True
            try:
                await changing.change_preset(self._core, self._core.draft or self._core.runtime.preset)
            finally:
                self._applying = False
                self._core.events.changed()

    def draw(self, *, valid: bool = True) -> None:
        runtime = self._core.runtime
        diff, name = runtime.diff(self._core.draft or runtime.preset), runtime.name or "the model"
        rows = [
            {"field": change.field, "effect": change.effect, "note": change.note, "sides": change._sides()}
            for change in diff.changes
        ]
        self._table.show(rows=rows, notes=list(diff.notes) if rows else [diff.message, *diff.notes])
        label, spoken = "Apply preset", f"Apply preset for {name}"
        if diff.kind == "reload":
            label, spoken = "Reload to apply preset", f"Reload {name} to apply preset"
        action = button("apply", label, name=spoken, primary=True, disabled=self._applying or not valid)
        self._buttons.offer(None if diff.kind == "none" else action, unload_button(self._core))
