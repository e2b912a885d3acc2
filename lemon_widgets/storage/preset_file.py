"""`lemon-presets.json`: a folder's own presets, and the preset that was last applied to each model."""

import itertools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.errors import NotFound, PresetError, suggest
from lemon_widgets.files import filled, locked, write_whole
from lemon_widgets.jsontext import encode
from lemon_widgets.presets.preset import FILE_VERSION, TASK_FIELDS, Preset, as_data, id_for, numbered
from lemon_widgets.presets.settings import shareable, short_name
from lemon_widgets.presets.starters import starters
from lemon_widgets.storage.examples import has_private_examples
from lemon_widgets.storage.migrations.presets import migrated, with_own_names

FILE_NAME = "lemon-presets.json"
_NEW_IN_3 = {"max_examples", "embedding_model", "ask_share", "label_weights"}


@dataclass
class Contents:
    """A preset is known by its name, in any letter case. Its id only follows it, for the programs that need one."""

    # Each under `id_for` its name.
    presets: dict[str, Preset] = field(default_factory=dict)
    # The preset last applied to each model. It is stored whole, since one made in a cell is saved nowhere else.
    links: dict[str, Preset] = field(default_factory=dict)

    def listed(self) -> dict[str, Preset]:
        """The starters, then the user's own. A saved preset with a starter's name takes its place."""
        return {id_for(preset.name): preset for preset in starters()} | self.presets

    def put(self, preset: Preset) -> Preset:
        """Store a preset in place of its namesake. It gets another id if a preset of another name has that."""
        key = id_for(preset.name)
        taken = {other.id for name, other in self.listed().items() if name != key}
        ids = itertools.chain([preset.id], map(id_for, numbered(preset.name)))
        self.presets[key] = preset.replace(id=next(id for id in ids if id not in taken))
        return self.presets[key]

    def linked_to(self, name: str) -> list[str]:
        return [model for model, link in self.links.items() if id_for(link.name) == id_for(name)]

    def remove(self, name: str) -> None:
        self.presets.pop(id_for(name), None)
        for model in self.linked_to(name):
            del self.links[model]

    def beyond(self, other: "Contents") -> "Contents":
        """The presets and links that `other` does not have as they are here."""
        return Contents(
            {key: preset for key, preset in self.presets.items() if other.presets.get(key) != preset},
            {model: link for model, link in self.links.items() if other.links.get(model) != link},
        )


class Edit(NamedTuple):
    """What one change took out of the file and what it put in, which is all that undoing it takes."""

    removed: Contents
    added: Contents

    def to_json(self) -> str:
        return json.dumps(list(map(_document, self)))

    @classmethod
    def from_json(cls, text: str) -> "Edit":
        return cls(*map(_parse, json.loads(text)))


class PresetStore:
    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self._parsed: tuple[bytes | None, Contents] = (None, Contents())

    def read(self) -> Contents:
        """What the file holds now. Raises `PresetError` if it is broken."""
        try:
            data = self.path.read_bytes()
            if data != self._parsed[0]:
                self._parsed = data, _parse(json.loads(filled(data)))
        except FileNotFoundError:
            return Contents()
        except (OSError, ValueError, RecursionError) as error:
            raise PresetError(
                f"{self.path.name} cannot be read: {error}. It is unchanged; mend it or move it away."
            ) from None
        return self._parsed[1]

    def presets(self) -> list[Preset]:
        return list(self.read().listed().values())

    def find(self, wanted: Preset | str, also: Iterable[Preset] = ()) -> Preset:
        """A preset by its name in any letter case, or else by its id. Those in the picker come first."""
        if isinstance(wanted, Preset):
            return wanted
        if not isinstance(wanted, str):
            raise PresetError(f"Give a Preset, a name or an id, not {type(wanted).__name__}.")
        contents = self.read()
        listed, others = [*contents.listed().values()], [*also, *contents.links.values()]
        for known in (listed, others):
            named = (preset for preset in known if id_for(preset.name) == id_for(wanted))
            if found := next(itertools.chain(named, (p for p in known if p.id == wanted)), None):
                return found
        raise NotFound(f"There is no preset {wanted!r}. {suggest(wanted, (p.name for p in listed + others))}")

    def save(self, preset: Preset) -> Edit:
        """Save a preset in place of the one that has its name, whose links it takes over."""

        def change(contents: Contents) -> None:
            contents.links |= dict.fromkeys(contents.linked_to(preset.name), contents.put(preset))

        return self._edit(change)

    def rename(self, old: str, name: str, description: str) -> Edit:
        """Give a saved preset another name. A preset that has this name is deleted."""

        def change(contents: Contents) -> None:
            if not (preset := contents.presets.get(id_for(old))):
                raise PresetError(f"That preset is no longer in {self.path.name}.")
            models = contents.linked_to(old)
            contents.remove(old)
            contents.remove(name)
            contents.links |= dict.fromkeys(
                models, contents.put(preset.replace(name=name, description=description))
            )

        return self._edit(change)

    def delete(self, name: str) -> Edit:
        def change(contents: Contents) -> None:
            if id_for(name) not in contents.presets:
                raise PresetError(f"{name!r} is not in {self.path.name}; only saved presets can go.")
            contents.remove(name)

        return self._edit(change)

    def undo(self, edit: Edit) -> dict[str, Preset]:
        """Take an edit back, and return each preset that is back, under the key that it had.

        Whatever has been saved or linked since then stays. A preset whose name it has comes back with a number.
        """
        back: dict[str, Preset] = {}

        def change(contents: Contents) -> None:
            for key, preset in edit.added.presets.items():
                if contents.presets.get(key) == preset:
                    del contents.presets[key]
            for key, old in edit.removed.presets.items():
                named = (old.replace(name=name) for name in numbered(old.name))
                back[key] = contents.put(
                    next(each for each in named if contents.presets.get(id_for(each.name), each) == each)
                )
            for model in {*edit.removed.links, *edit.added.links}:
                if contents.links.get(model) == edit.added.links.get(model):
                    contents.links.pop(model, None)
                    if link := edit.removed.links.get(model):
                        contents.links[model] = link

        self._edit(change)
        return back

    def link(self, model: str, preset: Preset) -> None:
        """Record the preset last applied to `model`, without keys and paths unless the user saved it here."""
        model, contents = short_name(model), self.read()

        def unlink(contents: Contents) -> None:
            contents.links.pop(model, None)

        is_saved = preset in contents.presets.values()
        preset = preset if is_saved else shareable(preset)[0]
        if not is_saved and has_private_examples(preset):  # without them it would be another preset
            if model in contents.links:
                self._edit(unlink)
        elif contents.links.get(model) != preset:
            self._edit(lambda contents: contents.links.update({model: preset}))

    def _edit(self, change: Callable[[Contents], None]) -> Edit:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path):
                current = self.read()
                contents = Contents(dict(current.presets), dict(current.links))
                change(contents)
                write_whole(self.path, encode(_document(contents), indent=2) + b"\n")
                return Edit(current.beyond(contents), contents.beyond(current))
        except OSError as error:
            raise PresetError(f"{self.path.name} could not be saved: {error.strerror or error}.") from None


def _document(contents: Contents) -> dict[str, Any]:
    """The file's JSON. It has the lowest version that knows its fields, so that as many releases as possible read it."""
    presets = [_sorted(preset) for preset in sorted(contents.presets.values(), key=lambda preset: preset.id)]
    links = {model: _sorted(preset) for model, preset in sorted(contents.links.items())}
    fields = {key for data in [*presets, *links.values()] for key in data}
    version = FILE_VERSION if fields & _NEW_IN_3 else 2 if fields & set(TASK_FIELDS) else 1
    return {"links": links, "presets": presets, "version": version}


def _sorted(preset: Preset) -> dict[str, Any]:
    """A preset's JSON, with sorted keys for short diffs. Schemas and examples keep their order, which counts."""
    data = as_data(preset)
    ordered = {key: data[key] for key in TASK_FIELDS if key in data}
    return dict(json.loads(encode(data, sort_keys=True))) | ordered


def _parse(document: Any) -> Contents:
    match document:
        case {"version": int(version)} if version > FILE_VERSION:
            raise ValueError(f"it has version {version}, which needs a newer lemon-widgets")
        case {"version": 1 | 2 | 3, "presets": list(presets), "links": dict(links), **others} if not others:
            if not all(isinstance(entry, dict) for entry in [*presets, *links.values()]):
                raise ValueError("a preset in it is not a JSON object")
            saved = with_own_names([Preset(**migrated(entry)) for entry in presets])
            if len({preset.id for preset in saved}) < len(saved):
                raise ValueError("two of its presets have the same id")
            return Contents(
                {id_for(preset.name): preset for preset in saved},
                {model: Preset(**migrated(entry)) for model, entry in links.items()},
            )
    raise ValueError('it must hold just a "version", a list "presets" and an object "links"')
