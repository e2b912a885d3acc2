"""One session's model, preset and tools, as replay reads and restores them.

Sessions that share a file share a conversation, but each has its own settings. A *position* is a turn of the
conversation with settings and tools, and a *choice* is a change to those settings or tools.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from lemon_widgets.errors import PresetError
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, preset_digest, same_model
from lemon_widgets.replay.position import Choice, Position, same_settings
from lemon_widgets.replay.site import Site
from lemon_widgets.status import Status
from lemon_widgets.storage.examples import with_examples
from lemon_widgets.storage.keys import is_call, key_of
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.storage.records import Step
from lemon_widgets.tools.toolbox import Toolbox

ReplayMode = bool | Literal["only"]


class Arguments(NamedTuple):
    """The arguments of `Session` that concern replay."""

    model: str | None
    preset: Preset | None
    mode: ReplayMode
    in_script: bool


class MadeChoice(NamedTuple):
    """A choice, with the key and the cell or line of the call that made it. A click has no `site`."""

    key: str
    site: Site | None
    choice: Choice


class RepeatedMessages:
    """Messages that the conversation has already, and that a later session, or one after `load`, may send again.

    While they come in the same order, they get their recorded replies and add nothing to the conversation.
    With `from_anywhere`, they need not begin at the first.
    """

    def __init__(self, steps: Iterable[Step] = (), *, from_anywhere: bool = False) -> None:
        self._steps = [step for step in steps if is_call(step) and step.call.startswith("chat:")]
        self._from_anywhere = from_anywhere

    def next_for(self, key: str) -> Step | None:
        within = self._steps if self._from_anywhere else self._steps[:1]
        index = next((index for index, step in enumerate(within) if step.call == key), None)
        self._steps, self._from_anywhere = [] if index is None else self._steps[index:], False
        return self._steps.pop(0) if self._steps else None

    def end(self) -> None:
        self._steps = []


class Selection:
    """A session's settings and tools, which the runtime and the toolbox own, and the choices that led to them."""

    def __init__(
        self, runtime: Runtime, toolbox: Toolbox, store: PresetStore, status: Status, arguments: Arguments
    ) -> None:
        self._runtime, self._toolbox, self._store, self.status = runtime, toolbox, store, status
        model, preset, self.mode, in_script = arguments
        self._arguments = Choice(model, Settings(None, preset) if preset else None)
        self.has_arguments = bool(model or preset)
        # A script is run again for each new message, so its arguments win over choices that were recorded later.
        self.always_uses_arguments = in_script or self.mode is False
        self.key = key_of("session", model and model.casefold(), preset and preset_digest(preset))
        self.repeats, self._choices_from = RepeatedMessages(), 0
        self._choices_when: dict[str | None, int] = {}
        self._choices: list[MadeChoice] = []
        if model:
            runtime.note_named(model)

    @property
    def settings(self) -> Settings | None:
        return self._runtime.chosen

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(self._toolbox.enabled)

    @property
    def blocked(self) -> tuple[str, ...]:
        return self._toolbox.blocked

    def take(self, position: Position) -> None:
        """Give the session the settings and tools of `position`."""
        self._toolbox.set_blocked(position.blocked)
        if position.tools != self.tools:
            self._toolbox.set_enabled(position.tools)
        wanted, current = position.settings, self.settings
        if wanted is None:
            self._runtime.restore(None)
        elif wanted is not current and not (wanted.withheld and same_settings(wanted, current)):
            whole = self.whole(wanted)
            # The file has a model's name without its folder.
            is_same = current and current.model != whole.model and same_model(current.model, whole.model)
            self._runtime.restore(replace(whole, model=current.model) if current and is_same else whole)
            if whole.withheld:
                self.status.notice(
                    f"{whole.preset.name} is restored without {', '.join(whole.withheld)}: a session file "
                    "carries no paths, keys, addresses or rows of a table. Apply the preset again to bring them back, and save it to keep them.",
                    once=True,
                )

    def take_arguments(self) -> None:
        """Begin an empty session with its arguments. A model that was not given is picked when it is needed."""
        self._runtime.restore(self._arguments.applied(Position()).settings)
        self._toolbox.set_enabled(())
        self._toolbox.set_blocked(())

    def whole(self, settings: Settings) -> Settings:
        """Recorded settings with the options that the file leaves out, if the preset is at hand."""
        if not settings.withheld:
            return settings
        known = [made.choice.preset.preset for made in self.chosen if made.choice.preset]
        with contextlib.suppress(PresetError):
            contents = self._store.read()
            known += [*contents.presets.values(), *contents.links.values()]
        same = (p for p in known if p.id == settings.preset.id and preset_digest(p) == settings.digest)
        return next((Settings(settings.model, preset) for preset in same), None) or with_examples(settings)

    def with_arguments(self, position: Position) -> Position:
        """`position`, with the model and preset that the session was made with."""
        return self._arguments.applied(position)

    def with_choices(self, position: Position) -> Position:
        """`position`, with all that has been chosen since the session began or last loaded a file."""
        for made in self.chosen[self._choices_from :]:
            position = made.choice.applied(position)
        return position

    def expect_repeats(self, repeats: RepeatedMessages) -> None:
        """Expect the messages of a file that was just loaded. Its settings replace all choices so far."""
        self.repeats, self._choices_from = repeats, len(self.chosen)

    def note(self, key: str, site: Site | None, choice: Choice) -> None:
        """Remember a choice, which stays in force when another cell runs again."""
        self._choices.append(MadeChoice(key, site, choice))
        self.note_named(choice)

    def note_named(self, choice: Choice) -> None:
        if choice.model:
            self._runtime.note_named(choice.model)

    def note_arguments(self, position: Position) -> None:
        """Count what the session's arguments change at `position` as its first choice."""
        self._choices.insert(
            0, MadeChoice(self.key, None, Choice.between(position, self.with_arguments(position)))
        )

    def note_cell_ran(self, cell: str | None) -> None:
        self._choices_when[cell] = len(self._choices)

    def choices_since(self, cell: str | None) -> list[Choice]:
        """What other cells have chosen since `cell` made its steps."""
        later = self._choices[self._choices_when.get(cell, 0) :]
        return [choice for key, site, choice in later if (site.cell != cell if site else key == self.key)]

    @property
    def chosen(self) -> list[MadeChoice]:
        """The session's arguments, and every choice since."""
        return [MadeChoice(self.key, Site(""), self._arguments), *self._choices]
