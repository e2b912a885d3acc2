"""One session's own part of a position: its model, preset and enabled tools."""

import contextlib
from dataclasses import replace
from typing import Literal, NamedTuple

from lemon_widgets.errors import PresetError
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, effect_of, same_model
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.replay.echo import Echo
from lemon_widgets.replay.keys import key_of
from lemon_widgets.replay.position import Choice, Position, same_settings
from lemon_widgets.replay.site import Site
from lemon_widgets.status import Status
from lemon_widgets.tools.toolbox import Toolbox

ReplayMode = bool | Literal["only"]


class Arguments(NamedTuple):
    """What a session was made with."""

    model: str | None
    preset: Preset | None
    mode: ReplayMode
    in_script: bool


class Chosen(NamedTuple):
    """A choice that the call with this key has made. A click has no site."""

    key: str
    site: Site | None
    choice: Choice


class Selection:
    """Reads these from their owners, and has the owners take those of a position."""

    def __init__(
        self, runtime: Runtime, toolbox: Toolbox, store: PresetStore, status: Status, arguments: Arguments
    ) -> None:
        self._runtime, self._toolbox, self._store, self.status = runtime, toolbox, store, status
        model, preset, self.mode, in_script = arguments
        self._arguments = Choice(model, Settings(None, preset) if preset else None)
        self.has_arguments = bool(model or preset)
        # A script that continues a conversation is run again for each message, and means its arguments.
        self.always_uses_arguments = in_script or self.mode is False
        self.key = key_of("session", model and model.casefold(), preset and effect_of(preset))
        self.echo, self._echo_from = Echo(), 0
        self._choices_when: dict[str | None, int] = {}
        self._choices: list[Chosen] = []
        self._settings: Settings | None = None
        if model:
            runtime.note_chosen(model)

    @property
    def settings(self) -> Settings | None:
        runtime, held = self._runtime, self._settings
        if runtime.is_undecided:
            return None
        if not (held and held.preset is runtime.preset):
            held = runtime.settings
        # The same value is given again while nothing changes, since its digests take time.
        self._settings = held if held.model == runtime.model else replace(held, model=runtime.model)
        return self._settings

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(self._toolbox.enabled)

    def take(self, position: Position) -> None:
        if position.tools != self.tools:
            self._toolbox.set_enabled(position.tools)
        wanted, current = position.settings, self.settings
        if wanted is None:
            self._runtime.assume(None, None)
        elif wanted is not current and not (wanted.withheld and same_settings(wanted, current)):
            self._settings = whole = self.whole(wanted)
            self._runtime.assume(
                current.model if current and same_model(current.model, whole.model) else whole.model,
                whole.preset,
            )
            if whole.withheld:
                self.status.notice(
                    f"{whole.preset.name} is restored without {', '.join(whole.withheld)}: a session file "
                    "carries no paths, keys or addresses. Apply the preset again to bring them back.",
                    once=True,
                )

    def take_arguments(self) -> None:
        """Begin an empty session. Its preset is left to the model's link until it is needed."""
        model, settings = self._arguments.model, self._arguments.preset
        self._runtime.assume(model, settings.preset if settings else None)
        self._toolbox.set_enabled(())

    def whole(self, settings: Settings) -> Settings:
        """Recorded settings with the options that the file leaves out, if the preset is at hand."""
        if not settings.withheld:
            return settings
        known = [made.choice.preset.preset for made in self.chosen if made.choice.preset]
        with contextlib.suppress(PresetError):
            contents = self._store.read()
            known += [*contents.presets.values(), *contents.links.values()]
        same = (p for p in known if p.id == settings.preset.id and effect_of(p) == settings.effect)
        return next((Settings(settings.model, preset) for preset in same), settings)

    def with_arguments(self, position: Position) -> Position:
        """A position under the session's own model and preset. Another model brings its linked preset."""
        choice, running = self._arguments, position.settings
        is_another = choice.model and not (running and same_model(running.model, choice.model))
        if is_another and not choice.preset and (link := self._runtime.links.of(choice.model)):
            choice = choice._replace(preset=Settings(None, link))
            self.status.notice(
                f"{choice.model} is linked to the preset {link.name}, so that is used.", once=True
            )
        return choice.applied(position)

    def with_choices(self, position: Position) -> Position:
        """A position under all that has been chosen since `start_echo`, or else in this session."""
        for made in self.chosen[self._echo_from :]:
            position = made.choice.applied(position)
        return position

    def start_echo(self, echo: Echo) -> None:
        """What was chosen so far has been replaced, by the settings of a file that was loaded."""
        self.echo, self._echo_from = echo, len(self.chosen)

    def note(self, key: str, site: Site | None, choice: Choice) -> None:
        """Remember a choice, which stays in force when another cell runs again."""
        self._choices.append(Chosen(key, site, choice))
        if choice.model:
            self._runtime.note_chosen(choice.model)

    def note_arguments(self, position: Position) -> None:
        self._choices.insert(
            0, Chosen(self.key, None, Choice.between(position, self.with_arguments(position)))
        )

    def note_cell_ran(self, cell: str | None) -> None:
        self._choices_when[cell] = len(self._choices)

    def choices_since(self, cell: str | None) -> list[Choice]:
        """What clicks and other cells have chosen since `cell` made its steps."""
        later = self._choices[self._choices_when.get(cell, 0) :]
        return [choice for _, site, choice in later if not site or site.cell != cell]

    @property
    def chosen(self) -> list[Chosen]:
        """The session's arguments, and every choice since."""
        return [Chosen(self.key, Site(""), self._arguments), *self._choices]
