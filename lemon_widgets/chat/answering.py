"""Answering a message: from the record where it can be replayed, else from the model."""

import asyncio
import contextlib
from dataclasses import replace

from lemon_widgets.calls.call import Call
from lemon_widgets.calls.state import State
from lemon_widgets.chat.question import Question, edits_at
from lemon_widgets.chat.recorded import RecordedTurns
from lemon_widgets.chat.turn import Turn
from lemon_widgets.display.cell import waiter
from lemon_widgets.display.reply import Answered
from lemon_widgets.errors import LemonError, PromptTooLarge, ReplayMiss, Unreachable
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Message
from lemon_widgets.models.loading import Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.run import Act
from lemon_widgets.storage import lines, pending
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Damage, SchemaRecord, TurnRecord


async def answer(state: State, call: Call, question: Question) -> Answered:
    """A recorded turn, or else a new one, or else a stale one if no model can be asked."""
    recorded = RecordedTurns(call, question)
    if repeated := await recorded.repeated():
        return Answered(repeated, replayed=True)
    if found := await recorded.exact():
        return _replay(state, call, question, *found)
    try:
        call.refuse_if_only_replaying(
            f"no reply to {question.message.text!r:.80} at this point and under these settings. "
            "Run it once against a model to record one."
        )
        return Answered(await _ask_model(state, call, question))
    except (ReplayMiss, Unreachable):
        if not (own := recorded.nearest()):
            raise
    state.status.notice(
        "This reply is stale: what it was made on has changed, and no model could be asked. "
        "Run All with a model brings it up to date."
    )
    node = state.player.show_stale(own, question.place(call.before).head)
    return _replay(state, call, question, node, recorded.after(node), stale=True)


def _replay(
    state: State, call: Call, question: Question, node: Node, after: Position, *, stale: bool = False
) -> Answered:
    call.lead_to(after, question.click, is_new=False)
    if (attached := question.message.attachments) and not call.may_only_replay:
        # Where the blobs did not come along with the file, the notebook has just made them again.
        state.journal.blobs.restore(node.messages[0].attachments, attached)
    if reply := node.reply:
        state.weights.note_replay(call.tree.settings[reply.settings].model, reply.provenance)
    state.replayed[node] = Answered(node, replayed=True, stale=stale)
    return state.replayed[node]


async def _admit(state: State, message: Message) -> None:
    """Refuse what the model cannot take before it is loaded, and save the rest before the kernel can die."""
    from lemon_widgets.generation.modalities import refuse_unsupported

    runtime, blobs = state.runtime, state.journal.blobs
    await with_retries(runtime.observe, state.status)
    await refuse_unsupported(message, runtime.server, runtime.name or "", blobs)
    blobs.keep(message.attachments)


async def _ask_model(state: State, call: Call, question: Question) -> Node:
    run, place = state.player.run, question.place(call.before)
    if question.message.media:
        await _admit(state, question.message)
    waiting = waiter.get()
    turn = state.turn = Turn(state, question, in_cell=waiting is not None)
    asked = TurnRecord(id=turn.id, parent=place.head, messages=[to_dict(question.message)])
    step = run.step_for(Act(call.key, call.site, place, Position(turn.id), None if call.site else "say"))
    node, first, running = None, None, state.runtime.preset
    preset = question.options.over(running)
    if waiting:
        waiting.turn = turn
    run.show(place)
    state.status.changed()
    is_kept = run.journal.saves and not question.is_aside
    with pending.keeping(run.journal.path, asked, step) if is_kept else contextlib.nullcontext():
        try:
            first = await state.ready(preset)
            state.toolbox.begin_turn(prune=not question.options.digest)
            await turn.run(first)
        except PromptTooLarge as error:
            advice = state.runtime.advice_for(error.needed)
            raise PromptTooLarge(f"{error} {advice}", text=error.text) from None
        finally:
            state.turn = None
            if first and len(turn.messages) > 1:
                node = _commit(state, call, question, turn, first, running)
            else:
                run.show(call.before)
            if waiting:
                waiting.turn, waiting.answered = None, Answered(node) if node else None
    if node is None:
        raise asyncio.CancelledError
    call.save(is_new=True)
    if (last := turn.last_exchange) and not question.is_aside:
        state.prefetcher.begin(last, state.history())
    return node


def _commit(state: State, call: Call, question: Question, turn: Turn, first: Target, running: Preset) -> Node:
    """Save a turn. `first` is what the turn began under, and `running` the session's preset at that time."""
    player, journal, tree = state.player, state.journal, call.tree
    place, after = question.place(call.before), player.position(state.selection).at(turn.id)
    messages = list(map(to_dict, turn.messages))
    journal.blobs.hold_for(part for message in turn.messages for part in message.attachments)
    try:
        lines.parse(lines.to_line(TurnRecord(id=turn.id, parent=None, messages=messages)))
    except Damage as damage:
        player.run.show(call.before)
        raise LemonError(f"This turn cannot be saved: {damage}.") from None
    with journal.writing():
        player.catch_up(state.selection)
        journal.own(tree.nodes[call.before.head], tree)
        parent = journal.own(tree.nodes[place.head], tree)
        # Turns that another kernel added meanwhile stay in the conversation, before this one.
        moved = not question.instead_of and call.head is not parent and call.head.follows(parent)
        if moved:
            parent, call.before = call.head, call.before.at(call.head.id)
        began, last = _as_it_ran(first), _as_it_ran(turn.target or first)
        is_changed = after.settings and not (
            after.settings.preset is running and same_model(after.settings.model, first.model)
        )
        facts = replace(
            turn.facts(journal.settings_id(began), call.before.tools, after.tools),
            edits=edits_at(state, place._replace(head=parent.id)),
            answered_under=None if last == began else journal.settings_id(last),
            next_settings=journal.settings_id(after.settings) if after.settings and is_changed else None,
            one_off=question.options.digest is not None,
            moved=moved or bool(first.replaced),
        )
        if structure := question.options.structure:
            journal.add(SchemaRecord(id=structure.id, schema=structure.schema))
        journal.add(TurnRecord(id=turn.id, parent=parent.id, messages=messages, reply=facts))
        call.settle_defaults(Settings(first.model, running))
        if question.is_aside:
            player.move(state.selection, call.before)
        else:
            call.record(after, question.click, is_new=True)
    return call.tree.nodes[turn.id]


def _as_it_ran(target: Target) -> Settings:
    """The settings of a model call, with the load options that another client has put in place of the preset's."""
    preset = target.preset
    if target.replaced:
        options = {
            key: value
            for key, value in (preset.recipe_options.flat() | target.replaced).items()
            if value is not None
        }
        preset = preset.replace(name=f"{preset.name} (with another client's options)", recipe_options=options)
    return Settings(target.model, preset)
