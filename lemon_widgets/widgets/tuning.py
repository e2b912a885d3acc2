"""The buttons under a tuned preset: Apply and Save."""

import itertools
from typing import Any

from lemon_widgets.presets.preset import Preset, id_for
from lemon_widgets.presets.settings import effect_of
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import ComparisonView, Value, View


class Buttons(Part):
    def __init__(self, session: Session, view: View, preset: Preset) -> None:
        super().__init__(session, view)
        self._preset, self._effect = preset, effect_of(preset)

    def wants(self) -> dict[str, Any]:
        return {"preset": self._preset}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        reloads = bool(now.diff and now.diff.kind == "reload")
        return {"tuned": {"running": effect_of(now.preset) == self._effect, "reloads": reloads}}

    @action(waits=True)
    def apply_tuned(self) -> None:
        self._session.change_preset(self._preset)

    @action(waits=False)
    def save_tuned(self) -> Value:
        """It replaces no other preset, and so may get a number after its name."""
        saved, preset = self._session.list_presets(), self._preset
        names = itertools.chain([preset.name], (f"{preset.name} {number}" for number in itertools.count(2)))
        taken = {
            key
            for other in saved
            if effect_of(other) != self._effect
            for key in (other.id, id_for(other.name))
        }
        name = next(name for name in names if id_for(name) not in taken)
        self._session.save_preset(preset.replace(name=name, id=id_for(name)))
        return {"said": f"Saved as {name}."}


class TuningButtons(Panel):
    def __init__(self, session: Session, preset: Preset) -> None:
        self._preset = preset
        super().__init__(session)

    def _build(self) -> tuple[View, list[Part]]:
        view = ComparisonView()
        return view, [Buttons(self._session, view, self._preset)]
