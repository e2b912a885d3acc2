"""Picking, editing, saving and applying presets."""

import base64
import contextlib
from typing import Any

import ipywidgets

from lemon_widgets.errors import LemonError, PresetError
from lemon_widgets.experiments.compare import Experiment, compare
from lemon_widgets.experiments.table import side_by_side
from lemon_widgets.messages import text_of
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.widgets.applying import Applying
from lemon_widgets.widgets.editor import Editor
from lemon_widgets.widgets.panel import Panel, row, set_choices
from lemon_widgets.widgets.views import Buttons, View, button


class PresetPanel(Panel):
    """The preset picker and editor, the diff, and Apply or Reload."""

    def _build(self) -> list[Any]:
        self._picker = ipywidgets.Dropdown(description="Preset")
        self._editor, self._applying = Editor(), Applying(self._core, self._act)
        self._about, self._invalid, self._code = View("text"), View("text"), View("text")
        self._trial = ipywidgets.HTML()
        self._top = Buttons(
            edit=self._toggle_editor,
            trial=lambda: self._act(self._try_both()),
            upload=lambda name, data: self._act(self._import(name, base64.b64decode(data))),
        )
        self._keeping = Buttons(
            save=lambda: self._act(self._save(as_new=False)),
            save_as=lambda: self._act(self._save(as_new=True)),
            delete=lambda: self._act(self._delete()),
            python=lambda: self._code.show(text=self._next.to_python(), tone="code"),
            export=lambda: None,  # the browser saves the file
        )
        self._editing, self._fault = False, ""
        self._in_editor: Preset | None = None
        self._on_edit(self._picker, self._pick)
        for box in self._editor.boxes.values():
            self._on_edit(box, self._edit)
        heading = row(self._picker, self._top)
        editing = [self._editor.widget, self._invalid]
        return [
            heading,
            self._about,
            *self._applying.widgets,
            *editing,
            self._keeping,
            self._code,
            self._trial,
        ]

    @property
    def _next(self) -> Preset:
        return self._core.draft or self._core.runtime.preset

    def _offered(self) -> dict[str, Preset]:
        core, model = self._core, self._core.runtime.info
        listed = list(starters())
        with contextlib.suppress(PresetError):  # the watcher reports it
            listed = core.store.presets()
        offered = {preset.id: preset for preset in listed if not model or model.suits(preset)}
        for preset in (core.runtime.preset, self._next):
            offered.setdefault(preset.id, preset)
        return offered

    def _draw(self) -> None:
        preset, running, offered = self._next, self._core.runtime.preset, self._offered()
        labels = [(f"{p.name}{' (running)' * (key == running.id)}", key) for key, p in offered.items()]
        set_choices(self._picker, labels, preset.id)
        if preset != self._in_editor:
            self._editor.fill(preset)
            self._in_editor, self._fault = preset, ""
            self._code.show()
        self._editor.widget.layout.display = None if self._editing else "none"
        edited = "Edited, not saved. " * (offered[preset.id] != preset)
        self._about.show(text=edited + preset.description, tone="quiet")
        self._invalid.show(text=self._fault, tone="bad")
        self._applying.draw(valid=not self._fault)
        can_try = self._core.journal.branch.head.messages and self._core.runtime.diff(preset).kind != "none"
        self._top.offer(
            button("edit", "Edit", expanded=self._editing),
            button("upload", "Import", hint="From Lemonade, LM Studio, Ollama or llama.cpp", upload=True),
            button(
                "trial",
                "Try both",
                hint="Ask the last prompt under the running preset and this one",
                disabled=not can_try,
            ),
        )
        self._keeping.offer(
            button("save", "Save", disabled=bool(self._fault)),
            button(
                "save_as",
                "Save as",
                hint="Save a new preset, under the name in the editor",
                disabled=bool(self._fault),
            ),
            button("delete", "Delete"),
            button(
                "export",
                "Export",
                hint="Download as Lemonade's JSON",
                text=preset.to_json(),
                file=f"{preset.id}.json",
            ),
            button("python", "Copy as Python", text=preset.to_python()),
        )

    def _set_draft(self, preset: Preset) -> None:
        self._core.draft = preset
        self._core.events.changed()

    def _pick(self, key: str) -> None:
        self._trial.value = ""
        self._set_draft(self._offered().get(key, self._next))

    def _toggle_editor(self) -> None:
        self._editing = not self._editing
        self._invalidate()

    def _edit(self, _value: str) -> None:
        try:
            self._in_editor, self._fault = self._editor.read(self._next), ""
            self._set_draft(self._in_editor)
        except PresetError as error:
            self._fault = str(error)
            self._invalidate()

    async def _save(self, *, as_new: bool) -> None:
        store = self._core.store
        preset = store.save_as_new(self._next) if as_new else store.save(self._next)
        self._set_draft(preset)
        self._core.events.say(f"Saved {preset.name} in {store.path.name}.")

    async def _delete(self) -> None:
        self._core.store.delete(preset := self._next)
        self._set_draft(preset)
        self._core.events.say(f"Deleted {preset.name}. Save brings it back.")

    async def _import(self, name: str, data: bytes) -> None:
        presets, warnings = parse_presets(data, name)
        known = self._core.store.presets()
        saved = [preset if preset in known else self._core.store.save_as_new(preset) for preset in presets]
        offered = self._offered()
        self._set_draft(next((preset for preset in saved if preset.id in offered), self._next))
        lost = f" Not carried over: {' '.join(warnings)}" if warnings else ""
        self._core.events.say(f"Imported {', '.join(preset.name for preset in saved)}.{lost}")

    async def _try_both(self) -> None:
        core = self._core
        if not (messages := core.journal.head.messages):
            raise LemonError("Send a message first: it is the prompt that is tried.")
        rows = await compare(core, Experiment(text_of(messages[0]), [core.runtime.preset, self._next]))
        self._trial.value = side_by_side(rows)
        core.events.say("Both presets answered the last prompt, with no history. Nothing was applied.")
