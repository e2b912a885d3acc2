"""Answering a message: from the record where it can be replayed, else from the model."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lemon_widgets.errors import LemonError, PresetError, PromptTooLarge, ReplayMiss
from lemon_widgets.history import records
from lemon_widgets.history.records import Damage, Record
from lemon_widgets.history.tree import UNFINISHED, Node
from lemon_widgets.messages import text_of
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of
from lemon_widgets.session.core import Core
from lemon_widgets.session.notebook import Site
from lemon_widgets.session.replay import Choice, Place
from lemon_widgets.session.reply import Reply, reply_of
from lemon_widgets.session.structure import Structure
from lemon_widgets.session.turn import Turn


@dataclass
class Question:
    text: str
    site: Site | None = None
    fresh: bool = False
    preset: Preset | str | None = None
    schema: Any = None
    # The id of the turn that this one retries or edits, in the panel.
    instead_of: str | None = None
    # Set while it is answered, for the cell that waits.
    turn: Turn | None = None
    node: Node | None = None


async def ask(core: Core, question: Question) -> Reply:
    if not isinstance(question.text, str) or not question.text.strip():
        raise LemonError(f"A message is text that is not empty, not {question.text!r:.60}.")
    structure = Structure(question.schema) if question.schema is not None else None
    async with core.exclusive():
        preset = core.find_preset(question.preset) if question.preset is not None else None
        origin = core.replay.origin(question.site)
        place = _place(core, question, origin, preset, structure)
        if place.hit:
            question.node = _replay(core, place.hit, origin)
        elif core.mode == "only":
            raise ReplayMiss(
                f'replay="only" is set, and {core.journal.path.name} has no reply to {question.text!r:.80} '
                "at this point and under these settings. Run it once against a model to record one."
            )
        else:
            if origin is None and place.earlier and text_of(place.earlier.messages[0]) == question.text:
                origin = place.earlier.origin  # a Retry is what its cell replays from now on
            elif origin is not None and core.mode:
                _take_recorded_settings(core, origin, place.earlier)
            question.node = await _ask_model(core, question, origin, place.earlier, preset, structure)
        core.journal.check()
        node = question.node
        complete = structure and node.reply["finish_reason"] not in UNFINISHED
        parsed = structure.parse(text_of(node.messages[-1])) if structure and complete else None
        return reply_of(node, core.journal.tree, replayed=bool(place.hit), parsed=parsed)


def _place(
    core: Core, question: Question, origin: Record | None, preset: Preset | None, structure: Structure | None
) -> Place:
    tree, head = core.journal.tree, core.journal.head

    def same(node: Node) -> bool:
        return bool(node.reply) and node.messages[0].get("content") == question.text

    def usable(node: Node) -> bool:
        reply = node.reply
        if question.fresh or reply["finish_reason"] in UNFINISHED:
            return False
        if reply.get("schema") != (structure and structure.digest):
            return False
        if preset is None:
            return not reply.get("one_off") and core.replay.fits(node)
        key = reply["settings"]
        return Choice(core.replay.choice.model, effect_of(preset)).allows(
            tree.settings[key].model, tree.effects[key]
        )

    if question.instead_of:
        return Place(earlier=tree.nodes.get(question.instead_of))
    if origin is None or core.mode is False:
        return Place()
    place = core.replay.locate(origin, same, usable)
    if not place.earlier and same(head) and head.reply["finish_reason"] in UNFINISHED:
        return Place(earlier=head)
    return place


def _replay(core: Core, node: Node, origin: Record | None) -> Node:
    core.replay.show(node)
    if (
        core.replay.claim(node, origin, asked=False)
        and core.replay.choice.effect
        and "next_settings" in node.reply
    ):
        changed = core.state.whole(core.journal.tree.settings[node.reply["next_settings"]])
        core.runtime.assume(changed.model, changed.preset)
    core.state.caught_up(core.replay.span())
    core.replayed.add(node.id)
    if core.journal.has_written and core.journal.head is not core.journal.tree.head:
        core.state.save()
    return node


def _take_recorded_settings(core: Core, origin: Record, earlier: Node | None) -> None:
    if recorded := core.replay.recorded_settings(origin, earlier):
        choice, runtime = core.replay.choice, core.runtime
        preset = runtime.preset if choice.effect else core.state.whole(recorded).preset
        runtime.assume(runtime.model if choice.model else recorded.model, preset)


async def _ask_model(
    core: Core,
    question: Question,
    origin: Record | None,
    earlier: Node | None,
    preset: Preset | None,
    structure: Structure | None,
) -> Node:
    journal, runtime = core.journal, core.runtime
    tree, shown = journal.tree, journal.head
    parent = earlier.parent if earlier else shown
    turn = core.turn = question.turn = Turn(core, question.text, structure.schema if structure else None)
    turn.in_cell, turn.one_off = question.site is not None, preset is not None
    journal.branch.move(parent)
    own_preset = runtime.bound
    runtime.bound = preset or own_preset
    core.events.changed()
    try:
        await _run(core, turn, structure)
    finally:
        core.turn = None
        if preset and runtime.bound is preset:
            runtime.bound = own_preset
        if len(turn.messages) > 1:
            record = _record(
                core,
                turn,
                origin,
                structure,
                changed=runtime.bound not in (own_preset, turn.settings and turn.settings.preset),
            )
            question.node = _commit(core, record, lambda: journal.own(parent, tree), continues=not earlier)
        elif shown.id in journal.tree.nodes and journal.head is parent:
            journal.branch.move(journal.tree.nodes[shown.id])
    if question.node is None:
        raise asyncio.CancelledError
    return question.node


async def _run(core: Core, turn: Turn, structure: Structure | None) -> None:
    try:
        await turn.run()
        if structure and turn.finish_reason not in UNFINISHED:
            structure.parse(text_of(turn.messages[-1]))
    except asyncio.CancelledError:
        turn.finish_reason = "stopped"
    except PromptTooLarge as error:
        turn.finish_reason = "error"
        raise PromptTooLarge(f"{error} {_way_out(core, error.needed)}", text=error.text) from None
    except BaseException:
        turn.finish_reason = "error"
        raise


def _record(
    core: Core, turn: Turn, origin: Record | None, structure: Structure | None, *, changed: bool
) -> Record:
    journal, runtime = core.journal, core.runtime
    settings = turn.settings or runtime.settings
    reply = {"settings": journal.settings_id(settings), **turn.facts(), "tools": core.toolbox.enabled}
    if structure:
        reply["schema"] = structure.digest
    if turn.one_off:
        reply["one_off"] = True
    if changed or runtime.model != settings.model:
        reply["next_settings"] = journal.settings_id(runtime.settings)
    record = {"type": "turn", "id": turn.id, "parent": None, "messages": turn.messages, "reply": reply}
    try:
        records.check_size(records.to_line(record))
    except Damage as damage:
        raise LemonError(f"This turn cannot be saved: {damage}.") from None
    return record | ({} if origin is None else {"origin": origin})


def _commit(core: Core, record: Record, find_parent: Callable[[], Node], *, continues: bool) -> Node:
    journal = core.journal
    with journal.writing():
        parent = find_parent()
        # Turns that another kernel added meanwhile stay in the conversation, before this one.
        record["parent"] = (journal.head if continues and parent in journal.branch else parent).id
        journal.add(record)
        journal.branch.move(node := journal.tree.nodes[record["id"]])
        journal.add(*core.state.changes())
    core.replay.claim(node, record.get("origin"), asked=True)
    return node


def _way_out(core: Core, needed: int) -> str:
    """A preset under which a prompt of `needed` tokens would fit."""
    size = 1 << (needed * 5 // 4).bit_length()
    model = core.runtime.info
    if model and model.trained_window and needed > model.trained_window * 0.93:
        return (
            f"{model.name} holds {model.trained_window:,} at most: shorten the text, or choose another model."
        )
    fitting: list[Preset] = []
    with contextlib.suppress(PresetError):
        fitting = [p for p in core.store.presets() if (p.recipe_options.ctx_size or 0) >= needed * 1.2]
    if "ctx_size" in core.runtime.unsupported(core.runtime.preset.replace(ctx_size=size)):
        return f"Shorten it, or start the server with a window of {size:,}."
    own = f"session.preset.replace(ctx_size={size})"
    suited = [
        preset for preset in fitting if not preset.mcp_server_ids and (not model or model.suits(preset))
    ]
    if smallest := min(suited, key=lambda preset: preset.recipe_options.ctx_size or 0, default=None):
        return f"It would fit under the preset {smallest.name!r}, or under {own}."
    return f"It would fit under {own}."
