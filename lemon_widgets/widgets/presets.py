"""Checking, applying, saving and importing what the preset form holds.

The browser owns the drafts. Each action is given a whole one, as a preset's JSON and the boxes' texts.
"""

import base64
import contextlib
import json
import re
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.evaluation.result import report_of
from lemon_widgets.exporters import without_keys, written
from lemon_widgets.media.making import last_picture_prompt
from lemon_widgets.presets.diff import Memory
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.storage.preset_file import FILE_NAME
from lemon_widgets.storage.records import new_id
from lemon_widgets.widgets.form import values
from lemon_widgets.widgets.form.fields import label_of
from lemon_widgets.widgets.form.preset_list import PresetList, is_starter, key_of, looks_like
from lemon_widgets.widgets.form.texts import draft_of, merged, read, texts_of
from lemon_widgets.widgets.gallery import task_of
from lemon_widgets.widgets.model import obstacle
from lemon_widgets.widgets.part import action
from lemon_widgets.widgets.saving import SavingPart, question_before_saving
from lemon_widgets.widgets.view import Value, View
from lemon_widgets.widgets.wording import for_panel

Texts = dict[str, str]


class PresetsPart(SavingPart):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        # What the form holds, as the browser last told. It is None while the form follows the running preset.
        self.shown: Preset | None = None
        # The last preset that code has put into the form, and how many there have been.
        self._given: tuple[Preset | None, int] = None, 0
        # The last result of Tune speed. It is kept here, since the page may be reloaded in the minutes that it takes.
        self._speed: Value | None = None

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
            "speed": self._speed,
            "problem": problem,
            "fields": values.fields(now),
            "verdict": values.verdict(now.preset, diffed, problem or obstacle(now)),
            "model": now.model_name or "the model",
            # The browser asks about its draft again when this changes.
            "memory": diffed.diff and _memory_stamp(diffed.diff.memory),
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
        draft = draft_of(preset, texts)
        old = self._preset_list().named(draft.name)
        if was is not None and old:
            seen = texts_of(Preset(**json.loads(preset)))
            draft, clashes = merged(old, seen, was, texts)
            question = clashes and f"{old.name} was saved elsewhere, with another {' and '.join(clashes)}."
        else:
            question = question_before_saving(draft, old)
        if question and not replace:
            return {"question": question}
        undo = self._undoable(lambda store: store.save(draft))
        own = " It stands in for the starter, which the menu can restore." if is_starter(draft) else ""
        return {"key": key_of(draft), "said": f"Saved {draft.name} in {FILE_NAME}.{own}", "undo": undo}

    @action(waits=True)
    def save_as(self, preset: str, texts: Texts, name: str, description: str, replace: bool = False) -> Value:
        draft, listed = draft_of(preset, texts), self._preset_list()
        saved = listed.as_new(draft, name).replace(description=description.strip())
        if (other := listed.named(name)) and not replace:
            return _name_is_taken(other)
        is_running = looks_like(draft, self._session.preset)
        undo = self._undoable(lambda store: store.save(saved), saved if is_running else None)
        return {"key": key_of(saved), "said": f"Saved {saved.name} in {FILE_NAME}.", "undo": undo}

    @action(waits=True)
    def rename(self, key: str, name: str, description: str, replace: bool = False) -> Value:
        listed = self._preset_list()
        old = _saved(listed, key)
        new = old.replace(name=listed.as_new(old, name).name, description=description.strip())
        if (other := listed.named(name)) and other != old:
            if is_starter(other):
                raise PresetError(f"A starter is named {other.name}. Type another name.")
            if not replace:
                return _name_is_taken(other)
        is_running = key_of(self._session.preset) == key
        undo = self._undoable(
            lambda store: store.rename(key, new.name, new.description), new if is_running else None
        )
        return {"key": key_of(new), "said": f"{old.name} is now {new.name}.", "undo": undo}

    @action(waits=False)
    def delete(self, key: str) -> Value:
        preset = _saved(self._preset_list(), key)
        said = f"{preset.name} is the starter again." if is_starter(preset) else f"Deleted {preset.name}."
        return {"said": said, "undo": self._undoable(lambda store: store.delete(key))}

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
        return {"key": key_of(taken[0][0]) if taken else None, "said": said, "remarks": remarks}

    @action(waits=False)
    def export_preset(self, preset: str, texts: Texts, suffix: str) -> Value:
        """`suffix` picks the format, and "py" is code for a cell."""
        draft, model = draft_of(preset, texts), self._session.snapshot().model_name
        if suffix == "py":
            shared, notes = without_keys(draft)
            return {"text": "\n".join([*(f"# {note}" for note in notes), shared.to_python()])}
        if suffix == "Modelfile" and not model:
            raise PresetError("A Modelfile names its model. Pick one first.")
        stem = "-".join(re.findall(r"\w+", draft.name.casefold())) or "preset"
        text, notes = written(draft, name := f"{stem}.{suffix}", model)
        return {"name": name, "text": text, "remarks": list(map(_with_label, notes))}

    @action(waits=True)
    def tune_speed(self, preset: str, texts: Texts, key: str) -> Value:
        """The result goes into the draft under `key`, where the diff shows it and Reload applies it."""
        tuning = self._session.tune_speed(preset=draft_of(preset, texts))
        old, new = texts_of(tuning.start), texts_of(tuning.preset)
        said, *remarks = report_of(tuning).figures["sentences"]
        edits = {key: text for key, text in new.items() if old.get(key) != text}
        said += " It is in the form." * bool(edits)
        self._speed = {"stamp": new_id(), "key": key, "said": said, "remarks": remarks, "edits": edits}
        return {"said": said}

    def _preset_list(self) -> PresetList:
        return PresetList(self._session.list_presets())


def _memory_stamp(memory: Memory) -> list[object]:
    """What a draft's memory line rests on. The free memory is in whole GB, since it always changes a little."""
    return [
        memory.running,
        memory.next,
        memory.cause,
        memory.may_have_more,
        memory.free and memory.free // 10**9,
    ]


def _saved(listed: PresetList, key: str) -> Preset:
    if not (preset := listed.named(key)):
        raise PresetError(f"That preset is no longer in {FILE_NAME}.")
    return preset


def _name_is_taken(other: Preset) -> Value:
    whose = "A starter is" if other in starters() else "One of your presets is"
    return {"question": f"{whose} named {other.name}. Type another name, or replace it."}


def _with_label(note: str) -> str:
    """A label may be plural, so it heads the note in place of being its subject."""
    return re.sub(r"^'(.+?)' was ", lambda found: f"{label_of(found[1])}: ", note)
