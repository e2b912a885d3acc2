"""Answering a message: from the record where it can be replayed, else from the model."""

import asyncio
import contextlib
from dataclasses import replace

from lemon_widgets.context.history import History
from lemon_widgets.display.cell import waiter
from lemon_widgets.display.reply import Answered
from lemon_widgets.errors import LemonError, PromptTooLarge, ReplayMiss, Unreachable
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Message
from lemon_widgets.models.loading import Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.run import Act
from lemon_widgets.replay.selection import Selection
from lemon_widgets.session.call import Call
from lemon_widgets.session.question import Question
from lemon_widgets.session.recorded import RecordedTurns
from lemon_widgets.session.turn import Services, Turn
from lemon_widgets.storage import lines, pending
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Damage, SchemaRecord, TurnRecord


class Asker:
    def __init__(self, services: Services, player: Player, selection: Selection) -> None:
        self._services, self._player, self._selection = services, player, selection
        self._turn: Turn | None = None
        self._replayed: dict[Node, Answered] = {}

    @property
    def turn(self) -> Turn | None:
        """The turn that the model is answering."""
        return self._turn

    def history(self) -> History:
        run = self._player.run
        return History(run.tree, run.branch, run.edits)

    def how_answered(self, node: Node) -> Answered:
        return self._replayed.get(node) or Answered(node)

    async def answer(self, call: Call, question: Question) -> Answered:
        recorded = RecordedTurns(call, question, self._services, self._player, self._selection)
        if repeated := await recorded.repeated():
            return Answered(repeated, replayed=True)
        if found := await recorded.exact():
            return self._replay(call, question, *found)
        try:
            call.refuse_if_only_replaying(
                f"no reply to {question.message.text!r:.80} at this point and under these settings. "
                "Run it once against a model to record one."
            )
            return Answered(await self._ask_model(call, question))
        except (ReplayMiss, Unreachable):
            if not (own := recorded.nearest()):
                raise
        self._services.status.notice(
            "This reply is stale: what it was made on has changed, and no model could be asked. "
            "Run All with a model brings it up to date."
        )
        node = self._player.show_stale(own, question.place(call.before).head)
        return self._replay(call, question, node, recorded.after(node), stale=True)

    def _replay(
        self, call: Call, question: Question, node: Node, after: Position, *, stale: bool = False
    ) -> Answered:
        call.lead_to(after, question.click, is_new=False)
        if (attached := question.message.attachments) and not call.may_only_replay:
            # Where the blobs did not come along with the file, the notebook has just made them again.
            data = {part.blob: part.data for part in attached}
            self._player.journal.blobs.keep(
                replace(part, data=data.get(part.blob)) for part in node.messages[0].attachments
            )
        if reply := node.reply:
            self._services.weights.note_replay(call.tree.settings[reply.settings].model, reply.provenance)
        self._replayed[node] = Answered(node, replayed=True, stale=stale)
        return self._replayed[node]

    async def _admit(self, message: Message) -> None:
        """Refuse what the model cannot take before it is loaded, and save the rest before the kernel can die."""
        from lemon_widgets.generation.modalities import refuse_unsupported

        runtime, blobs = self._services.runtime, self._player.journal.blobs
        await with_retries(runtime.observe, self._services.status)
        await refuse_unsupported(message, runtime.server, runtime.name or "", blobs)
        blobs.keep(message.attachments)

    async def _ask_model(self, call: Call, question: Question) -> Node:
        services, run, place = self._services, self._player.run, question.place(call.before)
        if question.message.media:
            await self._admit(question.message)
        waiting = waiter.get()
        turn = self._turn = Turn(services, question, in_cell=waiting is not None)
        asked = TurnRecord(id=turn.id, parent=place.head, messages=[to_dict(question.message)])
        step = run.step_for(Act(call.key, call.site, place, Position(turn.id), None if call.site else "say"))
        node, first, running = None, None, services.runtime.preset
        preset = question.options.over(running)
        if waiting:
            waiting.turn = turn
        run.show(place)
        services.status.changed()
        is_kept = run.journal.saves and not question.is_trial
        with pending.keeping(run.journal.path, asked, step) if is_kept else contextlib.nullcontext():
            try:
                first = await services.ready(preset)
                services.toolbox.begin_turn(prune=not question.options.effect)
                await turn.run(first, self.history)
            except PromptTooLarge as error:
                advice = services.runtime.advice_for(error.needed)
                raise PromptTooLarge(f"{error} {advice}", text=error.text) from None
            finally:
                self._turn = None
                if first and len(turn.messages) > 1:
                    node = self._commit(call, question, turn, first, running)
                else:
                    run.show(call.before)
                if waiting:
                    waiting.turn, waiting.answered = None, Answered(node) if node else None
        if node is None:
            raise asyncio.CancelledError
        call.save(is_new=True)
        if (last := turn.last_exchange) and not question.is_trial:
            services.prefetcher.begin(last, self.history())
        return node

    def _commit(self, call: Call, question: Question, turn: Turn, first: Target, running: Preset) -> Node:
        """`first` is what the turn began under, and `running` the session's preset at that time."""
        player, journal, tree = self._player, self._player.journal, call.tree
        place, after = question.place(call.before), player.position(self._selection).at(turn.id)
        messages = list(map(to_dict, turn.messages))
        journal.blobs.hold_for(part for message in turn.messages for part in message.attachments)
        try:
            lines.parse(lines.to_line(TurnRecord(id=turn.id, parent=None, messages=messages)))
        except Damage as damage:
            player.run.show(call.before)
            raise LemonError(f"This turn cannot be saved: {damage}.") from None
        with journal.writing():
            player.catch_up(self._selection)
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
                edits=place.edits,
                answered_under=None if last == began else journal.settings_id(last),
                next_settings=journal.settings_id(after.settings) if after.settings and is_changed else None,
                one_off=question.options.effect is not None,
                moved=moved or bool(first.replaced),
            )
            if structure := question.options.structure:
                journal.add(SchemaRecord(id=structure.id, schema=structure.schema))
            journal.add(TurnRecord(id=turn.id, parent=parent.id, messages=messages, reply=facts))
            call.settle_defaults(Settings(first.model, running))
            if question.is_trial:
                player.move(self._selection, call.before)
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
