"""Choosing a session's preset, model and tools. Cells and widgets both come here."""

import contextlib
from dataclasses import replace

from lemon_widgets.calls.call import Call, begin_call
from lemon_widgets.calls.state import State
from lemon_widgets.errors import LemonError, NotFound, ServerError, Unreachable
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, preset_digest, same_model
from lemon_widgets.replay.position import Choice, position_after, position_before
from lemon_widgets.replay.site import Site
from lemon_widgets.storage import records
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.records import OffRecord, Step


async def diff(state: State, site: Site | None, preset: Preset) -> Diff:
    runtime, notes = state.runtime, []
    try:
        await runtime.observe()
        await runtime.server.read_memory(runtime.name)
        await runtime.server.read_engines()
    except (ServerError, NotFound) as error:
        notes.append(f"The server was not checked. {error}")
    seen = state.player.seen_from(state.selection, site).settings
    running = state.selection.whole(seen) if seen else runtime.settings
    if (model := runtime.server.known(runtime.name_for(running.model))) and not model.suits(preset):
        notes.append(f"{preset.name} does not apply to {model.name}, and would be refused.")
    found = runtime.diff(preset, running)
    return replace(found, notes=(*found.notes, *notes))


async def change_preset(
    state: State, site: Site | None, preset: Preset | None, model: str | None, *, load: bool
) -> Diff:
    """With no preset: the one that the model last ran with, or the running one."""
    async with begin_call(
        state, site, key_of("settings", preset and preset_digest(preset), model, load)
    ) as call:
        # An explicit load is real, unless it stands before turns that are about to be replayed.
        step = _recorded(state, call) if not load or state.player.has_turns_ahead else None
        if step or call.may_only_replay:
            outcome = _replay(state, call, preset, model, step)
        else:
            outcome = await _apply_or_replay(state, call, preset, model, load=load)
        state.status.say(outcome.message)
        return outcome


async def _apply_or_replay(
    state: State, call: Call, preset: Preset | None, model: str | None, *, load: bool
) -> Diff:
    runtime = state.runtime
    try:
        was = await _before_choosing(state, call, model)
        outcome = await runtime.change_preset(preset, model, load=load)
    except Unreachable:
        # A notebook whose cells have moved must still run where there is no server.
        if not (step := call.recorded()):
            raise
        return _replay(state, call, preset, model, step)
    if not model:
        call.settle_defaults(runtime.settings)
    await _record(state, call, preset, model, outcome, was)
    return outcome


async def rename_preset(state: State, site: Site | None, preset: Preset) -> None:
    """A click that gives the running settings another name. The server hears nothing of it."""
    async with begin_call(state, site, "") as call:
        if preset_digest(preset) == preset_digest(state.runtime.preset):
            choice = Choice(preset=Settings(None, preset))
            call.lead_to(choice.applied(call.before), "preset", is_new=True, choice=choice)
            if model := state.runtime.name:
                state.runtime.links.save(model, preset)


async def select_model(state: State, site: Site | None, model: str) -> None:
    async with begin_call(state, site, key_of("settings", model)) as call:
        if (step := _recorded(state, call)) or call.may_only_replay:
            _replay(state, call, None, model, step)
            return
        was = await _before_choosing(state, call, model)
        await state.runtime.select(model)
        await _record(state, call, None, model, None, was)


async def _before_choosing(state: State, call: Call, model: str | None) -> str:
    """Note what would have run without this choice, in case its cell is deleted. Returns its digest."""
    runtime = state.runtime
    if model and not runtime.model:
        with contextlib.suppress(LemonError):  # choosing the model reports it
            await runtime.server.refresh()
    call.settle_defaults(Settings(runtime.name, runtime.preset))
    return _digest_now(state)


def _digest_now(state: State) -> str:
    return state.runtime.settings.digest[:8]


def _recorded(state: State, call: Call) -> Step | None:
    """Until the run is placed, the same call in another cell is a new one."""
    site, was, placed = call.site, _digest_now(state), state.player.is_placed

    def suits(step: Step) -> bool:
        is_own = site and (
            None in (site.cell, step.cell) or site.cell == step.cell or site.source == step.source
        )
        return bool(placed or is_own) and step.was in (None, was)

    return call.recorded(suits)


async def _record(
    state: State, call: Call, preset: Preset | None, model: str | None, outcome: Diff | None, was: str
) -> None:
    after = state.player.position(state.selection)
    change = Choice.between(call.before.filled(call.tree.defaults), after)
    click: records.Click | None = (
        None if change == Choice() else "preset" if change.preset and preset else "choose"
    )
    choice = change._replace(model=state.runtime.model if model else None)
    if preset and (call.site or not change.servers):
        choice = choice._replace(preset=Settings(None, preset), servers=())
    call.record(after, click, is_new=True, choice=choice, kind=outcome.kind if outcome else None, was=was)
    call.save(is_new=True)
    if before := call.before.settings:
        await state.toolbox.stop({*before.preset.mcp_server_ids} - {*state.runtime.preset.mcp_server_ids})


def _replay(state: State, call: Call, preset: Preset | None, model: str | None, step: Step | None) -> Diff:
    """Change the snapshot alone. The server hears of it with the next real request."""
    runtime, was = state.runtime, _digest_now(state)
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
    if runtime.diff(runtime.preset).kind == "reload":  # as a real Reload would, it undoes another client's
        runtime.loader.forget()
    call.record(after, "preset" if preset else "choose", is_new=False, choice=choice, kind=kind, was=was)
    call.save(is_new=False)
    later = " The model is loaded with it at the next real request." if kind == "reload" else ""
    return replace(outcome, kind=kind, message=f"↻ Replayed: {wanted.name} is the preset.{later}")


async def enable_tools(state: State, site: Site | None, names: list[str], *, only: bool) -> None:
    """Enable these tools, and with `only` no others."""
    choice = Choice(tools=tuple((name, True) for name in names), only=only)
    await choose_tools(state, site, key_of("tools", names if only else names[0]), choice)
    if blocked := [name for name in names if name in state.toolbox.blocked]:
        state.status.notice(f"Blocked, and so not enabled: {', '.join(blocked)}.")
    _say_if_off(state, set(names).difference(blocked))


async def block_tools(state: State, site: Site | None, names: list[str]) -> None:
    """Block just these tools. A click switches them Off, and the others back."""
    if site is None:
        switch_off(state, dict.fromkeys(state.journal.tree.off, False) | dict.fromkeys(names, True))
        names = [name for name in names if name in state.toolbox.blocked]
    choice = Choice(blocked=tuple((name, True) for name in names), only_blocked=True)
    await choose_tools(state, site, key_of("tools", "blocked", names), choice)
    _say_if_off(state, state.journal.tree.off.keys() - names if site else set())


def _say_if_off(state: State, names: set[str]) -> None:
    if off := sorted(names & state.journal.tree.off.keys()):
        state.status.notice(
            f"Switched Off in the workbench, which alone can switch it back: {', '.join(off)}."
        )


def switch_off(state: State, switches: dict[str, bool]) -> None:
    """Switch tools Off, or back. It waits for nothing, so it holds for the reply that is running too."""
    journal, turn = state.journal, state.turn
    if state.work.is_closed:
        raise LemonError("This session is closed. Make a new Session to go on.")
    if changed := [
        OffRecord(tool=name, off=off) for name, off in switches.items() if off != (name in journal.tree.off)
    ]:
        journal.add(*changed)
        state.player.clicks.has_clicked = True
        if turn and (approval := turn.approval) and approval.tool not in state.toolbox.catalogue:
            turn.answer_approval(approval.id, "deny")
        state.player.save(state.selection, is_new=True)
        state.status.changed()
        journal.check()


async def choose_tools(state: State, site: Site | None, key: str, choice: Choice) -> None:
    async with begin_call(state, site, key) as call:
        after = choice.applied(call.before)
        changes = not after.equals(call.before)
        is_new = not _recorded(state, call) and (changes or state.journal.path.exists())
        made = choice if site else Choice.between(call.before, after)
        call.lead_to(after, "choose" if changes else None, is_new=is_new, choice=made)
