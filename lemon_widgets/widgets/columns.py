"""The buttons in each column's head, which apply its model and preset, or save the preset."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lemon_widgets.evaluation.report import clipped
from lemon_widgets.evaluation.row import Row
from lemon_widgets.presets.diff import Change, Effect, changes_between
from lemon_widgets.presets.options import SENT_WITH_REQUESTS
from lemon_widgets.presets.settings import same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.storage.preset_file import FILE_NAME
from lemon_widgets.widgets.form.preset_list import PresetList, looks_like
from lemon_widgets.widgets.form.values import change_value
from lemon_widgets.widgets.part import action
from lemon_widgets.widgets.saving import SavingPart, question_before_saving
from lemon_widgets.widgets.view import Value, View

_LONGEST_RUN = 1000


class ColumnButtons(SavingPart):
    """`heads` has a row of each column. A picture's preset is for its own model, and leaves the session's alone."""

    def __init__(self, session: Session, view: View, heads: Sequence[Row], *, draws: bool) -> None:
        super().__init__(session, view)
        self._heads, self._draws = heads, draws
        self._drawn: tuple[object, list[Value]] | None = None

    def draw(self, now: Snapshot) -> dict[str, Any]:
        own = [self._state.runtime.earlier_preset(head.model) for head in self._heads if self._draws]
        basis = now.preset, now.model_name, now.server.loaded, own
        if not (self._drawn and self._drawn[0] == basis):
            self._drawn = basis, [self._use(head, now) for head in self._heads]
        return {"uses": self._drawn[1]}

    def _use(self, head: Row, now: Snapshot) -> Value:
        is_same_model = not head.model or same_model(head.model, now.model_name)
        if self._draws:
            running = (
                now.preset if is_same_model else self._state.runtime.earlier_preset(head.model) or default()
            )
            changes = [_as_request(change) for change in changes_between(running, head.preset)]
            is_running = looks_like(head.preset, running)
        elif is_same_model:
            diff = self._session.snapshot(preset=head.preset).diff
            changes, is_running = list(diff.changes if diff else ()), looks_like(head.preset, now.preset)
        else:
            effect: Effect = "reload" if now.server.loads_models else "live"
            changes = [Change("model", now.model_name, head.model, effect)]
            changes, is_running = changes + changes_between(now.preset, head.preset), False
        reloads = any(change.effect == "reload" for change in changes)
        action = "reload" if reloads else "none" if is_running else "live"
        return {"action": action, "changes": list(map(_value, changes))}

    @action(waits=True)
    def use_column(self, column: int) -> Value | None:
        head, before = self._heads[column], self._session.snapshot()
        if not self._draws and head.model and not same_model(head.model, before.model_name):
            self._session.load_model(head.model, preset=head.preset)
            return {"said": f"{head.model} now answers, with {head.preset.name}."}
        self._session.change_preset(head.preset, model=head.model or None)
        if not self._draws:
            return None
        if before.model_name and not same_model(before.model_name, head.model):
            self._session.change_preset(before.preset, model=before.model_name)
        return {"said": f"{head.model} now draws with {head.preset.name}."}

    @action(waits=False)
    def save_column(self, column: int, replace: bool = False) -> Value:
        """The answer may be a `question`, and then nothing has been saved."""
        preset = self._heads[column].preset
        other = PresetList(self._session.list_presets()).named(preset.name)
        if (question := question_before_saving(preset, other)) and not replace:
            return {"question": question}
        undo = self._undoable(lambda store: store.save(preset))
        return {"said": f"Saved {preset.name} in {FILE_NAME}.", "undo": undo}


def _as_request(change: Change) -> Change:
    return replace(change, effect="live") if change.field in SENT_WITH_REQUESTS else change


def _value(change: Change) -> Value:
    value = change_value(change)
    return value | {
        "sides": [[(clipped(text, _LONGEST_RUN), flag) for text, flag in runs] for runs in value["sides"]]
    }
