"""Checking, applying, saving and importing what the preset form holds.

The browser owns the drafts. Each action is given a whole one, as a preset's JSON and the boxes' texts.
"""

import base64
import contextlib
import json
import re
from typing import Any

from lemon_widgets import loop
from lemon_widgets.errors import PresetError
from lemon_widgets.evaluation.result import report_of
from lemon_widgets.media.making import last_picture_prompt
from lemon_widgets.presets.exporters import written
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset, id_for
from lemon_widgets.presets.starters import starters
from lemon_widgets.session.choosing import rename_preset
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.storage.preset_file import FILE_NAME
from lemon_widgets.widgets.form import values
from lemon_widgets.widgets.form.fields import label_of
from lemon_widgets.widgets.form.preset_list import PresetList, is_starter, looks_like
from lemon_widgets.widgets.form.texts import draft_of, merged, read, texts_of
from lemon_widgets.widgets.gallery import task_of
from lemon_widgets.widgets.model import obstacle
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value, View
from lemon_widgets.widgets.wording import for_panel

Texts = dict[str, str]


class PresetsPart(Part):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        # What the form holds, as the browser last told. It is None while the form follows the running preset.
        self.shown: Preset | None = None
        # The last preset that code has put into the form, and how many there have been.
        self._given: tuple[Preset | None, int] = None, 0

    def show(self, preset: Preset | None) -> None:
        self.shown, self._given = preset, (preset, self._given[1] + 1)

    def note_shown(self, preset: str | None, texts: Texts, given: int) -> None:
        """A box that cannot be read changes nothing, and nor does news from before the last `show`."""
        if given == self._given[1]:
            with contextlib.suppress(PresetError):
                self.shown = None if preset is None else draft_of(preset, texts)

    def draw(self, now: Snapshot) -> dict[str, Any]:
        try:
            listed, problem = self._preset_list(), ""
        except PresetError as error:
            listed, problem = PresetList(starters()), str(error)
        diffed = self._session.snapshot(preset=now.preset)
        value = values.picker(listed, now, self._given[0]) | {
            "timesGiven": self._given[1],
            "problem": problem,
            "fields": values.fields(now),
            "verdict": values.verdict(now.preset, diffed, problem or obstacle(now)),
            "model": now.model_name or "the model",
            "canTry": bool(last_picture_prompt(self._state))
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
    def save(self, preset: str, texts: Texts, was: Texts | None = None, replace: bool = False) -> Value:
        """`was` holds the boxes as they were before they were edited, if the draft began from the file.

        The answer may be a `question`, and then nothing has been saved.
        """
        draft, listed = draft_of(preset, texts), self._preset_list()
        if was is not None and (old := listed.get(draft.id)):
            seen = texts_of(Preset(**json.loads(preset)))
            draft, clashes = merged(old, seen, was, texts)
            question = clashes and f"{old.name} was saved elsewhere, with another {' and '.join(clashes)}."
        else:
            old = listed.named(draft.name)
            draft = draft.replace(id=old.id) if old else listed.as_new(draft, draft.name)
            differs = old and old not in starters() and not looks_like(old, draft)
            question = (
                f"One of your presets is named {draft.name}, and has other settings." if differs else ""
            )
        if question and not replace:
            return {"question": question}
        self._session.save_preset(draft)
        own = " It stands in for the starter, which the menu can restore." if is_starter(draft) else ""
        said = f"Saved {draft.name} in {FILE_NAME}.{own}"
        return {"key": draft.id, "said": said, "undo": _undo(old if question else None, draft)}

    @action(waits=True)
    def save_as(self, preset: str, texts: Texts, name: str, description: str, replace: bool = False) -> Value:
        draft, listed = draft_of(preset, texts), self._preset_list()
        saved = listed.as_new(draft, name).replace(description=description.strip())
        if other := listed.named(name):
            if not replace:
                return _name_is_taken(other)
            saved = saved.replace(id=other.id)
        self._session.save_preset(saved)
        if looks_like(draft, self._session.preset):  # it was running under its old name
            self._state.run(rename_preset, saved)
        return {"key": saved.id, "said": f"Saved {saved.name} in {FILE_NAME}.", "undo": _undo(other, saved)}

    @action(waits=True)
    def rename(self, key: str, name: str, description: str, replace: bool = False) -> Value:
        listed, running = self._preset_list(), self._session.preset
        old, name, about = _saved(listed, key), listed.as_new(running, name).name, description.strip()
        if (other := listed.named(name)) and other != old:
            if is_starter(other):
                raise PresetError(f"A starter is named {other.name}. Type another name.")
            if not replace:
                return _name_is_taken(other)
            self._session.delete_preset(other)
        loop.call(
            lambda: self._state.runtime.edit_presets(lambda: self._state.store.rename(key, name, about))
        )
        if (running.id, running.name) == (old.id, old.name):
            self._state.run(rename_preset, running.replace(name=name, description=about))
        return {
            "key": key,
            "said": f"{old.name} is now {name}.",
            "undo": _undo(None if other == old else other),
        }

    @action(waits=False)
    def delete(self, key: str) -> Value:
        self._session.delete_preset(preset := _saved(self._preset_list(), key))
        said = f"{preset.name} is the starter again." if is_starter(preset) else f"Deleted {preset.name}."
        return {"said": said, "undo": _undo(preset)}

    @action(waits=False)
    def undo(self, preset: str, over: str | None) -> Value:
        """Bring a preset back, in place of the one that replaced it. Anything else that has taken its place stays."""
        old, listed = Preset(**json.loads(preset)), self._preset_list()
        in_place = [each for each in (listed.get(old.id), listed.named(old.name)) if each]
        if any(each not in starters() and each.to_json() != over for each in in_place):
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
        remarks = [remark for _, remark in taken if remark] + list(map(for_panel, left_out))
        remarks += [unfit for preset, _ in taken if (unfit := values.misfit(preset, model))]
        names = ", ".join(f"“{preset.name}”" for preset in new)
        said = f"Added {names} from {name}." if new else f"{name} holds nothing new."
        return {"key": taken[0][0].id if taken else None, "said": said, "remarks": remarks}

    @action(waits=False)
    def export_preset(self, preset: str, texts: Texts, suffix: str) -> Value:
        """`suffix` picks the format, and "py" is code for a cell."""
        draft, model = draft_of(preset, texts), self._session.snapshot().model_name
        if suffix == "py":
            return {"text": draft.to_python()}
        if suffix == "Modelfile" and not model:
            raise PresetError("A Modelfile names its model. Pick one first.")
        text, notes = written(draft, name := f"{id_for(draft.name)}.{suffix}", model)
        return {"name": name, "text": text, "remarks": list(map(_with_label, notes))}

    @action(waits=True)
    def tune_speed(self, preset: str, texts: Texts) -> Value:
        """The result goes into the form, where the diff shows it and Reload applies it."""
        tuning = self._session.tune_speed(preset=draft_of(preset, texts))
        old, new = texts_of(tuning.start), texts_of(tuning.preset)
        said, *remarks = report_of(tuning).figures["sentences"]
        edits = {key: text for key, text in new.items() if old.get(key) != text}
        return {"said": said + " It is in the form." * bool(edits), "remarks": remarks, "edits": edits}

    def _preset_list(self) -> PresetList:
        return PresetList(self._session.list_presets())


def _saved(listed: PresetList, key: str) -> Preset:
    if not (preset := listed.get(key)):
        raise PresetError(f"That preset is no longer in {FILE_NAME}.")
    return preset


def _name_is_taken(other: Preset) -> Value:
    whose = "A starter is" if other in starters() else "One of your presets is"
    return {"question": f"{whose} named {other.name}. Type another name, or replace it."}


def _undo(lost: Preset | None, by: Preset | None = None) -> Value | None:
    is_lost = lost and lost not in starters()
    return {"preset": lost.to_json(), "over": by and by.to_json()} if lost and is_lost else None


def _with_label(note: str) -> str:
    return re.sub(r"^'(.+?)'", lambda found: label_of(found[1]), note)
