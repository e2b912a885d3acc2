"""`lemon-presets.json`: a folder's own presets, and the preset that was last applied to each model."""

import itertools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from lemon_widgets.errors import NotFound, PresetError, suggest
from lemon_widgets.files import filled, locked, write_whole
from lemon_widgets.jsontext import encode
from lemon_widgets.presets.preset import FILE_VERSION, TASK_FIELDS, Preset, as_data, id_for, numbered
from lemon_widgets.presets.settings import shareable, short_name
from lemon_widgets.presets.starters import starters
from lemon_widgets.storage.migrations.presets import migrated

T = TypeVar("T")

FILE_NAME = "lemon-presets.json"


@dataclass
class Contents:
    presets: dict[str, Preset] = field(default_factory=dict)
    # The preset last applied to each model. It is stored whole, since one made in a cell is saved nowhere else.
    links: dict[str, Preset] = field(default_factory=dict)

    def id_of(self, preset: Preset) -> str:
        """The id that a preset has, or would have, in the file."""
        known = {each.id: each for each in starters()} | self.presets
        if preset.id not in known or _is_same(known[preset.id], preset):
            return preset.id
        named = (each.id for each in known.values() if id_for(each.name) == id_for(preset.name))
        free = (id_for(name) for name in numbered(preset.name) if id_for(name) not in known)
        return next(itertools.chain(named, free))

    def put(self, preset: Preset, old: Preset) -> None:
        """Store `preset`, and move the links to `old` over to it."""
        self.presets[preset.id] = preset
        self.links |= {model: preset for model, link in self.links.items() if _is_same(link, old)}


def _is_same(one: Preset, other: Preset) -> bool:
    return (one.id, id_for(one.name)) == (other.id, id_for(other.name))


class PresetStore:
    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self._parsed: tuple[bytes | None, Contents] = (None, Contents())
        # Each deleted preset with the links that went with it. They return if it is saved again as it was.
        self._deleted: dict[str, tuple[Preset, dict[str, Preset]]] = {}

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
        """The starters, then the user's own. A saved preset with a starter's id takes its place."""
        return list(({preset.id: preset for preset in starters()} | self.read().presets).values())

    def find(self, wanted: Preset | str, also: Iterable[Preset] = ()) -> Preset:
        """A preset by id, else by name in any letter case."""
        if isinstance(wanted, Preset):
            return wanted
        if not isinstance(wanted, str):
            raise PresetError(f"Give a Preset, an id or a name, not {type(wanted).__name__}.")
        contents = self.read()
        known = [*contents.presets.values(), *starters(), *also, *contents.links.values()]
        matches = [preset for preset in known if preset.id == wanted] or [
            preset for preset in known if preset.name.casefold() == wanted.strip().casefold()
        ]
        if not matches:
            raise NotFound(f"There is no preset {wanted!r}. {suggest(wanted, (p.name for p in known))}")
        return matches[0]

    def save(self, preset: Preset) -> Preset:
        """Save a preset, and return it. A renamed copy gets an id of its own in place of its original's."""

        def edit(contents: Contents) -> Preset:
            kept = preset.replace(id=contents.id_of(preset))
            contents.put(kept, kept)
            deleted, links = self._deleted.pop(kept.id, (None, {}))
            if deleted == kept:
                contents.links = links | contents.links
            return kept

        return self._edit(edit)

    def rename(self, id: str, name: str, description: str) -> Preset:
        def edit(contents: Contents) -> Preset:
            if not (old := contents.presets.get(id)):
                raise PresetError(f"That preset is no longer in {self.path.name}.")
            contents.put(renamed := old.replace(name=name, description=description), old)
            return renamed

        return self._edit(edit)

    def delete(self, preset: Preset) -> None:
        def edit(contents: Contents) -> None:
            if (saved := contents.presets.pop(contents.id_of(preset), None)) is None:
                raise PresetError(f"{preset.name!r} is not in {self.path.name}; only saved presets can go.")
            linked = [model for model, old in contents.links.items() if _is_same(old, saved)]
            self._deleted[saved.id] = saved, {model: contents.links.pop(model) for model in linked}

        self._edit(edit)

    def link(self, model: str, preset: Preset) -> None:
        """Record the preset last applied to `model`, without keys and paths unless the user saved it here."""
        model, contents = short_name(model), self.read()
        preset = preset if contents.presets.get(preset.id) == preset else shareable(preset)[0]
        if contents.links.get(model) != preset:
            self._edit(lambda contents: contents.links.update({model: preset}))

    def _edit(self, edit: Callable[[Contents], T]) -> T:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path):
                current = self.read()
                contents = Contents(dict(current.presets), dict(current.links))
                result = edit(contents)
                write_whole(self.path, encode(_document(contents), indent=2) + b"\n")
                return result
        except OSError as error:
            raise PresetError(f"{self.path.name} could not be saved: {error.strerror or error}.") from None


def _document(contents: Contents) -> dict[str, Any]:
    """The file's JSON. With no fields of a task it has version 1, which any release reads."""
    presets = [_sorted(preset) for _, preset in sorted(contents.presets.items())]
    links = {model: _sorted(preset) for model, preset in sorted(contents.links.items())}
    has_tasks = any(data.keys() & TASK_FIELDS for data in [*presets, *links.values()])
    return {"links": links, "presets": presets, "version": FILE_VERSION if has_tasks else 1}


def _sorted(preset: Preset) -> dict[str, Any]:
    """A preset's JSON, with sorted keys for short diffs. Schemas and examples keep their order, which counts."""
    data = as_data(preset)
    ordered = {key: data[key] for key in TASK_FIELDS if key in data}
    return dict(json.loads(encode(data, sort_keys=True))) | ordered


def _parse(document: Any) -> Contents:
    match document:
        case {"version": int(version)} if version > FILE_VERSION:
            raise ValueError(f"it has version {version}, which needs a newer lemon-widgets")
        case {"version": 1 | 2, "presets": list(presets), "links": dict(links), **others} if not others:
            if not all(isinstance(entry, dict) for entry in [*presets, *links.values()]):
                raise ValueError("a preset in it is not a JSON object")
            by_id = {preset.id: preset for preset in (Preset(**migrated(entry)) for entry in presets)}
            if len(by_id) < len(presets):
                raise ValueError("two of its presets have the same id")
            return Contents(by_id, {model: Preset(**migrated(entry)) for model, entry in links.items()})
    raise ValueError('it must hold just a "version", a list "presets" and an object "links"')
