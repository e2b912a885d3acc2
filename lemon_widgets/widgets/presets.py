"""Picking, editing, saving and applying presets."""

import base64
import contextlib
from typing import Any

import ipywidgets

from lemon_widgets import loop
from lemon_widgets.batch.table import side_by_side
from lemon_widgets.errors import LemonError, PresetError
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.widgets.applying import Applying
from lemon_widgets.widgets.editor import Editor
from lemon_widgets.widgets.panel import Panel, row, set_choices
from lemon_widgets.widgets.views import Buttons, View, button


class PresetPanel(Panel):
    """The preset picker and editor, the diff, and Apply or Reload."""

    def _build(self) -> list[Any]:
        self._picker = ipywidgets.Dropdown(description="Preset")
        self._editor, self._applying = Editor(), Applying(self._session, self._desk, self._act)
        self._store = PresetStore(self._session.path.parent)
        self._about, self._invalid, self._code = View("text"), View("text"), View("text")
        self._trial = ipywidgets.HTML()
        self._top = Buttons(
            edit=self._toggle_editor,
            trial=lambda: self._act(self._try_both, self._desk.say),
            upload=lambda name, data: self._act(
                lambda: self._import(name, base64.b64decode(data)), self._desk.say
            ),
        )
        self._keeping = Buttons(
            save=lambda: self._act(lambda: self._save(as_new=False), self._desk.say),
            save_as=lambda: self._act(lambda: self._save(as_new=True), self._desk.say),
            delete=lambda: self._act(self._delete, self._desk.say),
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
        now = self._session.snapshot()
        return self._desk.draft or now.offered or now.preset

    def _offered(self) -> dict[str, Preset]:
        now = self._session.snapshot()
        model = now.model
        listed = list(starters())
        with contextlib.suppress(PresetError):  # the watcher reports it
            listed = self._session.list_presets()
        offered = {preset.id: preset for preset in listed if not model or model.suits(preset)}
        for preset in (now.preset, self._next):
            offered.setdefault(preset.id, preset)
        return offered

    def _draw(self) -> None:
        now = self._session.snapshot(preset=self._next)
        preset, running, offered = self._next, now.preset, self._offered()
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
        can_try = now.conversation.length and now.diff and now.diff.kind != "none"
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
        self._desk.draft = preset
        loop.soon(self._desk.changed)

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

    def _save(self, *, as_new: bool) -> str:
        preset = self._store.save_as_new(self._next) if as_new else self._store.save(self._next)
        self._set_draft(preset)
        return f"Saved {preset.name} in {self._store.path.name}."

    def _delete(self) -> str:
        self._session.delete_preset(preset := self._next)
        self._set_draft(preset)
        return f"Deleted {preset.name}. Save brings it back."

    def _import(self, name: str, data: bytes) -> str:
        presets, warnings = parse_presets(data, name)
        known = self._session.list_presets()
        saved = [preset if preset in known else self._store.save_as_new(preset) for preset in presets]
        offered = self._offered()
        self._set_draft(next((preset for preset in saved if preset.id in offered), self._next))
        lost = f" Not carried over: {' '.join(warnings)}" if warnings else ""
        return f"Imported {', '.join(preset.name for preset in saved)}.{lost}"

    def _try_both(self) -> str:
        now = self._session.snapshot(turns=1)
        if not now.conversation.turns:
            raise LemonError("Send a message first: it is the prompt that is tried.")
        rows = self._session.compare(
            now.conversation.turns[0].messages[0].text, [now.preset, self._next]
        ).rows
        self._trial.value = side_by_side(rows)
        return "Both presets answered the last prompt, with no history. Nothing was applied."
