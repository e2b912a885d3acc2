"""The buttons under a comparison, which offer one of its presets to apply."""

import functools
from typing import Any

from lemon_widgets.batch.row import Row
from lemon_widgets.batch.table import columns
from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.applying import Applying
from lemon_widgets.widgets.panel import Panel, row
from lemon_widgets.widgets.views import Buttons, button


class PresetChooser(Panel):
    def __init__(self, session: Session, rows: list[Row]) -> None:
        self._rows = [column[0] for column in columns(rows)]
        super().__init__(session)

    def _build(self) -> list[Any]:
        choices = {str(index): functools.partial(self._choose, run) for index, run in enumerate(self._rows)}
        self._choices = Buttons(**choices).add_class("lw-columns")
        self._applying = Applying(self._session, self._desk, self._act)
        self._chosen: Row | None = None
        self._box = row(*self._applying.widgets, style="lw-stack")
        return [self._choices, self._box]

    def _choose(self, run: Row) -> None:
        self._act(lambda: self._offer(run), self._desk.say)

    def _offer(self, run: Row) -> str:
        if run.model and run.model != self._session.model:
            self._session.select_model(run.model)
        self._chosen, self._desk.draft = run, run.preset
        return f"{run.preset.name}: {self._session.diff(run.preset).message}"

    def _draw(self) -> None:
        several = len({run.model for run in self._rows}) > 1
        self._choices.offer(
            *(
                button(str(index), "Use this preset", name=name, hint=name, pressed=run is self._chosen)
                for index, run in enumerate(self._rows)
                for name in [f"Use this preset: {run.preset.name}{f' on {run.model}' * several}"]
            )
        )
        self._box.layout.display = None if self._chosen else "none"
        self._applying.draw()
