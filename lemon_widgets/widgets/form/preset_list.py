"""The presets that the picker lists, and the rules for naming and importing them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.diff import classify_preset_change
from lemon_widgets.presets.preset import Preset, id_for, numbered
from lemon_widgets.presets.starters import starters


def key_of(preset: Preset) -> str:
    """What the picker knows a listed preset by."""
    return id_for(preset.name)


def is_starter(preset: Preset) -> bool:
    """Whether it is a starter, or the user's own version of one."""
    return PresetList(starters()).named(preset.name) is not None


def looks_like(first: Preset, second: Preset) -> bool:
    """Whether the form would show the two alike."""
    return first.name == second.name and classify_preset_change(first, second) == "none"


@dataclass(frozen=True)
class PresetList:
    presets: Sequence[Preset]

    def named(self, name: str) -> Preset | None:
        return next((preset for preset in self.presets if id_for(preset.name) == id_for(name)), None)

    def like(self, wanted: Preset) -> Preset | None:
        return next((preset for preset in self.presets if looks_like(preset, wanted)), None)

    def as_new(self, preset: Preset, name: str) -> Preset:
        """`preset` under `name`, with an id that no preset of another name has."""
        if not (name := " ".join(name.split())):
            raise PresetError("Type a name for the preset.")
        taken = {other.id for other in self.presets if key_of(other) != id_for(name)}
        return preset.replace(name=name, id=next(id_for(n) for n in numbered(name) if id_for(n) not in taken))

    def take_in(self, imported: Iterable[Preset]) -> list[tuple[Preset, str]]:
        """Each imported preset as it is to be kept, and a remark if that needs explaining."""
        listed, taken = self, []
        for preset in imported:
            kept, remark = listed.place(preset)
            listed = PresetList([*listed.presets, kept])
            taken.append((kept, remark))
        return taken

    def place(self, preset: Preset) -> tuple[Preset, str]:
        names = numbered(preset.name)
        while other := self.named(name := next(names)):
            if classify_preset_change(other, preset) == "none":
                return (
                    other,
                    f"You already have these settings as {other.name}, so nothing was added for them.",
                )
        clash = (
            f"Another preset is named {preset.name}, so this one is {name}." if name != preset.name else ""
        )
        return self.as_new(preset, name), clash
