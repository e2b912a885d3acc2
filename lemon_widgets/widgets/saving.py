"""Changes to the preset file from a panel, each of which can be undone.

The browser keeps what an Undo takes, so that it outlives the panel and the kernel.
"""

import json
from collections.abc import Callable
from typing import TypeVar

from lemon_widgets import loop
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.session.choosing import rename_preset
from lemon_widgets.storage.preset_file import Edit, PresetStore
from lemon_widgets.widgets.form.preset_list import key_of, looks_like
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value

T = TypeVar("T")


class SavingPart(Part):
    @action(waits=True)
    def undo(self, edit: str, running: tuple[str, str] | None = None) -> Value:
        """`running` has the name that the change gave to the running preset, and the JSON of the names before."""
        back = self._edit(lambda store: store.undo(Edit.from_json(edit)))
        if running and self._session.preset.name == running[0]:
            self._state.run(rename_preset, self._session.preset.replace(**json.loads(running[1])))
        names = " and ".join(preset.name for preset in back.values())
        return {
            "keys": {key: key_of(preset) for key, preset in back.items()},
            "said": f"{names} {'is' if len(back) == 1 else 'are'} back." if back else "That is undone.",
        }

    def _edit(self, change: Callable[[PresetStore], T]) -> T:
        return loop.call(lambda: self._state.runtime.edit_presets(lambda: change(self._state.store)))

    def _undoable(self, change: Callable[[PresetStore], Edit], running_as: Preset | None = None) -> Value:
        """Make a change, and return the details for `undo`. The running preset takes the names of `running_as`."""
        undo: Value = {"edit": self._edit(change).to_json()}
        if running_as:
            names, running = {"id", "name", "description"}, self._session.preset
            self._state.run(rename_preset, running.replace(**running_as.model_dump(include=names)))
            undo["running"] = running_as.name, running.model_dump_json(include=names)
        return undo


def question_before_saving(preset: Preset, namesake: Preset | None) -> str:
    """What to ask before `preset` takes the place of one of the user's own, if anything."""
    if not namesake or namesake in starters() or looks_like(namesake, preset):
        return ""
    return f"One of your presets is named {namesake.name}, and has other settings."
