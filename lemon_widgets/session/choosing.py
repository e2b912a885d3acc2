"""Choosing a session's preset, model and tools. Cells and widgets both come here."""

import contextlib
from dataclasses import replace

from lemon_widgets.errors import LemonError, NotFound, ServerError, Unreachable
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, preset_digest, same_model
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Choice, position_after, position_before
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.session.call import Call, Calls
from lemon_widgets.storage import records
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.records import Step
from lemon_widgets.tools.toolbox import Toolbox


class Choosing:
    """Each method takes the `site` of the call in the code, or None for a click."""

    def __init__(
        self, calls: Calls, player: Player, selection: Selection, runtime: Runtime, toolbox: Toolbox
    ) -> None:
        self._toolbox = toolbox
        self._calls, self._player, self._selection, self._runtime = calls, player, selection, runtime

    async def diff(self, site: Site | None, preset: Preset) -> Diff:
        runtime, notes = self._runtime, []
        try:
            await runtime.observe()
            await runtime.server.read_memory(runtime.name)
            await runtime.server.read_engines()
        except (ServerError, NotFound) as error:
            notes.append(f"The server was not checked. {error}")
        seen = self._player.seen_from(self._selection, site).settings
        running = self._selection.whole(seen) if seen else runtime.settings
        if (model := runtime.server.known(runtime.name_for(running.model))) and not model.suits(preset):
            notes.append(f"{preset.name} does not apply to {model.name}, and would be refused.")
        found = runtime.diff(preset, running)
        return replace(found, notes=(*found.notes, *notes))

    async def change_preset(
        self, site: Site | None, preset: Preset | None, model: str | None, *, load: bool
    ) -> Diff:
        """With no preset: the one that the model last ran with, or the running one."""
        async with self._calls.making(
            site, key_of("settings", preset and preset_digest(preset), model, load)
        ) as call:
            # An explicit load is real, unless it stands before turns that are about to be replayed.
            step = self._recorded(call) if not load or self._player.has_turns_ahead else None
            if step or call.may_only_replay:
                outcome = self._replay(call, preset, model, step)
            else:
                outcome = await self._apply_or_replay(call, preset, model, load=load)
            self._selection.status.say(outcome.message)
            return outcome

    async def _apply_or_replay(
        self, call: Call, preset: Preset | None, model: str | None, *, load: bool
    ) -> Diff:
        runtime = self._runtime
        try:
            was = await self._before_choosing(call, model)
            outcome = await runtime.change_preset(preset, model, load=load)
        except Unreachable:
            # A notebook whose cells have moved must still run where there is no server.
            if not (step := call.recorded()):
                raise
            return self._replay(call, preset, model, step)
        if not model:
            call.settle_defaults(runtime.settings)
        await self._record(call, preset, model, outcome, was)
        return outcome

    async def rename_preset(self, preset: Preset) -> None:
        """A click that gives the running settings another name. The server hears nothing of it."""
        async with self._calls.making(None, "") as call:
            if preset_digest(preset) == preset_digest(self._runtime.preset):
                choice = Choice(preset=Settings(None, preset))
                call.lead_to(choice.applied(call.before), "preset", is_new=True, choice=choice)
                if model := self._runtime.name:
                    self._runtime.links.save(model, preset)

    async def select_model(self, site: Site | None, model: str) -> None:
        async with self._calls.making(site, key_of("settings", model)) as call:
            if (step := self._recorded(call)) or call.may_only_replay:
                self._replay(call, None, model, step)
                return
            was = await self._before_choosing(call, model)
            await self._runtime.select(model)
            await self._record(call, None, model, None, was)

    async def _before_choosing(self, call: Call, model: str | None) -> str:
        """Note what would have run without this choice, in case its cell is deleted. Returns its effect."""
        runtime = self._runtime
        if model and not runtime.model:
            with contextlib.suppress(LemonError):  # choosing the model reports it
                await runtime.server.refresh()
        call.settle_defaults(Settings(runtime.name, runtime.preset))
        return self._effect_now()

    def _effect_now(self) -> str:
        return self._runtime.settings.digest[:8]

    def _recorded(self, call: Call) -> Step | None:
        """Until the run is placed, the same call in another cell is a new one."""
        site, was, placed = call.site, self._effect_now(), self._player.is_placed

        def suits(step: Step) -> bool:
            is_own = site and (
                None in (site.cell, step.cell) or site.cell == step.cell or site.source == step.source
            )
            return bool(placed or is_own) and step.was in (None, was)

        return call.recorded(suits)

    async def _record(
        self, call: Call, preset: Preset | None, model: str | None, outcome: Diff | None, was: str
    ) -> None:
        after = self._player.position(self._selection)
        change = Choice.between(call.before.filled(call.tree.defaults), after)
        click: records.Click | None = (
            None if change == Choice() else "preset" if change.preset and preset else "choose"
        )
        choice = change._replace(model=self._runtime.model if model else None)
        if preset and (call.site or not change.servers):
            choice = choice._replace(preset=Settings(None, preset), servers=())
        call.record(after, click, is_new=True, choice=choice, kind=outcome.kind if outcome else None, was=was)
        call.save(is_new=True)
        if before := call.before.settings:
            await self._toolbox.stop({*before.preset.mcp_server_ids} - {*self._runtime.preset.mcp_server_ids})

    def _replay(self, call: Call, preset: Preset | None, model: str | None, step: Step | None) -> Diff:
        """Change the snapshot alone. The server hears of it with the next real request."""
        runtime, was = self._runtime, self._effect_now()
        call.settle_defaults(runtime.settings)
        if step:
            then = Choice.between(position_before(step, call.tree), position_after(step, call.tree))
        else:
            own = runtime.earlier_preset(model) if model and not same_model(model, runtime.model) else None
            then = Choice(preset=Settings(None, own) if own else None)
        choice = Choice(model and (then.model or model), Settings(None, preset) if preset else then.preset)
        after = choice._replace(model=then.model or model).applied(call.before)
        wanted = after.settings.preset if after.settings else runtime.preset
        outcome = runtime.diff(wanted)
        kind = step.kind if step and step.kind and step.was == was else outcome.kind
        if (
            runtime.diff(runtime.preset).kind == "reload"
        ):  # as a real Reload would, it undoes another client's
            runtime.loader.forget()
        call.record(after, "preset" if preset else "choose", is_new=False, choice=choice, kind=kind, was=was)
        call.save(is_new=False)
        later = " The model is loaded with it at the next real request." if kind == "reload" else ""
        return replace(outcome, kind=kind, message=f"↻ Replayed: {wanted.name} is the preset.{later}")

    async def enable_tools(self, site: Site | None, names: list[str], *, only: bool) -> None:
        """Enable these tools, and with `only` no others."""
        choice = Choice(tools=tuple((name, True) for name in names), only=only)
        await self.choose_tools(site, key_of("tools", names if only else names[0]), choice)
        if blocked := [name for name in names if name in self._toolbox.blocked]:
            self._selection.status.notice(f"Blocked, and so not enabled: {', '.join(blocked)}.")

    async def block_tools(self, site: Site | None, names: list[str]) -> None:
        choice = Choice(blocked=tuple((name, True) for name in names), only_blocked=True)
        await self.choose_tools(site, key_of("tools", "blocked", names), choice)

    async def choose_tools(self, site: Site | None, key: str, choice: Choice) -> None:
        async with self._calls.making(site, key) as call:
            after = choice.applied(call.before)
            changes = not after.equals(call.before)
            is_new = not self._recorded(call) and (changes or self._player.journal.path.exists())
            made = choice if site else Choice.between(call.before, after)
            call.lead_to(after, "choose" if changes else None, is_new=is_new, choice=made)
