"""Checking, applying, saving and importing what the preset form holds.

The browser owns the drafts. Each action is given a whole one, as a preset's JSON and the boxes' texts.
"""

import base64
import json
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.storage.preset_file import FILE_NAME
from lemon_widgets.widgets.form import values
from lemon_widgets.widgets.form.preset_list import PresetList, is_starter, looks_like
from lemon_widgets.widgets.form.texts import draft_of, read
from lemon_widgets.widgets.gallery import task_of
from lemon_widgets.widgets.model import obstacle
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value

Texts = dict[str, str]


class Presets(Part):
    def draw(self, now: Snapshot) -> dict[str, Any]:
        try:
            listed, trouble = self._preset_list(), obstacle(now)
        except PresetError as error:
            listed, trouble = PresetList(starters()), str(error)
        value = values.picker(listed, now) | {
            "fields": values.fields(now.model),
            "verdict": values.verdict(now.preset, self._session.snapshot(preset=now.preset), trouble),
            "model": now.model_name or "the model",
            "canTry": bool(self._session._last_picture_prompt())
            if task_of(now.model) == "image"
            else now.conversation.length > 0 and (not now.model or now.model.chats),
        }
        return {"presets": value}

    @action(waits=False)
    def check(self, preset: str, texts: Texts) -> Value:
        draft, problems = read(Preset(**json.loads(preset)), texts)
        now = self._session.snapshot(preset=draft)
        return values.verdict(draft, now, obstacle(now)) | {"problems": problems}

    @action(waits=True)
    def apply(self, preset: str, texts: Texts) -> None:
        self._session.change_preset(draft_of(preset, texts))

    @action(waits=False)
    def save(self, preset: str, texts: Texts) -> Value:
        draft = draft_of(preset, texts)
        if (other := self._preset_list().named(draft.name)) and other.id != draft.id:
            raise PresetError(
                f"Another preset is named {other.name}. Choose Save as, and give this one a name."
            )
        self._session.save_preset(draft)
        own = " It stands in for the starter, which the menu can restore." if is_starter(draft) else ""
        return {"key": draft.id, "said": f"Saved {draft.name} in {FILE_NAME}.{own}"}

    @action(waits=True)
    def save_as(
        self, preset: str, texts: Texts, name: str, description: str, renames: bool, replace: bool
    ) -> Value:
        """Without `key`, the answer is a question, and nothing has been saved."""
        draft, listed, running = draft_of(preset, texts), self._preset_list(), self._session.preset
        saved = listed.as_new(draft, name).replace(description=description.strip())
        other = listed.named(name)
        if other and not (renames and other.id == draft.id):
            if not replace:
                whose = "A starter is" if other in starters() else "One of your presets is"
                return {"said": f"{whose} named {other.name}. Type another name, or replace it."}
            saved = saved.replace(id=other.id)
        elif renames:
            saved = saved.replace(id=draft.id)
        self._session.save_preset(saved)
        if renames and saved.id != draft.id and any(each.id == draft.id for each in listed.presets):
            self._session.delete_preset(draft)
        if looks_like(draft, running):  # it was running under its old name
            self._session.change_preset(saved)
        return {"key": saved.id, "said": f"Saved {saved.name} in {FILE_NAME}."}

    @action(waits=False)
    def delete(self, key: str) -> Value:
        if not (preset := next((each for each in self._preset_list().presets if each.id == key), None)):
            raise PresetError(f"That preset is no longer in {FILE_NAME}.")
        self._session.delete_preset(preset)
        said = f"{preset.name} is the starter again." if is_starter(preset) else f"Deleted {preset.name}."
        return {"said": said, "undo": {"preset": preset.to_json()}}

    @action(waits=False)
    def undelete(self, preset: str) -> Value:
        old, listed = Preset(**json.loads(preset)), self._preset_list()
        # Something else may have been saved in its place since.
        if any(
            each not in starters() for each in listed.presets if old.id == each.id or old.name == each.name
        ):
            [(old, _)] = listed.take_in([old])
        self._session.save_preset(old)
        return {"key": old.id, "said": f"{old.name} is back."}

    @action(waits=False)
    def import_file(self, name: str, data: str) -> Value:
        found, left_out = parse_presets(base64.b64decode(data), name)
        listed, model = self._preset_list(), self._session.snapshot().model
        taken = listed.take_in(found)
        new = [preset for preset, _ in taken if preset not in listed.presets]
        for preset in new:
            self._session.save_preset(preset)
        remarks = [remark for _, remark in taken if remark] + left_out
        remarks += [unfit for preset, _ in taken if (unfit := values.misfit(preset, model))]
        said = (
            f"Imported {', '.join(preset.name for preset in new)}." if new else f"{name} holds nothing new."
        )
        return {"key": taken[0][0].id if taken else None, "said": said, "remarks": remarks}

    @action(waits=False)
    def export_preset(self, preset: str, texts: Texts) -> Value:
        draft = draft_of(preset, texts)
        return {"json": draft.to_json(), "python": draft.to_python()}

    def _preset_list(self) -> PresetList:
        return PresetList(self._session.list_presets())
