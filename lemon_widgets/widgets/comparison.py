"""The button in each column of a comparison, which applies that column's model and preset."""

from typing import Any

from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.verdict import columns
from lemon_widgets.presets.settings import same_model
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widgets.form.preset_list import looks_like
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import ComparisonView, View


class Columns(Part):
    def __init__(self, session: Session, view: View, heads: list[Row]) -> None:
        super().__init__(session, view)
        self._heads = heads

    def draw(self, now: Snapshot) -> dict[str, Any]:
        several = len({head.model for head in self._heads}) > 1
        values = [
            {
                "name": head.preset.name + (f" on {head.model}" if several else ""),
                "running": same_model(head.model, now.model_name) and looks_like(head.preset, now.preset),
            }
            for head in self._heads
        ]
        return {"columns": values}

    @action(waits=True)
    def use_column(self, column: int) -> None:
        head = self._heads[column]
        self._session.change_preset(head.preset, model=head.model or None)


class PresetChooser(Panel):
    """The table above it has an element of the class `lw-use` in each column, where the buttons go."""

    def __init__(self, session: Session, rows: list[Row]) -> None:
        self._heads = [column[0] for column in columns(rows)]
        super().__init__(session)

    def _build(self) -> tuple[View, list[Part]]:
        view = ComparisonView()
        return view, [Columns(self._session, view, self._heads)]
