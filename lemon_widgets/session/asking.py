"""Answering a message: from the record where it can be replayed, else from the model."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from lemon_widgets.context.history import History
from lemon_widgets.display.cell import waiter
from lemon_widgets.display.reply import Answered
from lemon_widgets.errors import LemonError, PromptTooLarge, ReplayMiss, Unreachable
from lemon_widgets.generation.schema import Structure
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Message
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, effect_of
from lemon_widgets.replay.keys import Wanted, chat_key
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Choice, Position, position_after
from lemon_widgets.replay.run import Act
from lemon_widgets.replay.selection import Selection
from lemon_widgets.session.call import Call
from lemon_widgets.session.options import Overrides
from lemon_widgets.session.turn import Services, Turn
from lemon_widgets.storage import lines, pending, records
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Damage, SchemaRecord, Step, TurnRecord


class Question(NamedTuple):
    message: Message
    preset: Preset | None = None
    structure: Structure | None = None
    fresh: bool = False
    # The turn that this one edits, or retries.
    instead_of: Node | None = None
    is_retry: bool = False
    overrides: Overrides | None = None
    retries: int = 0
    # It is told each piece of the reply's text.
    listener: Callable[[str], None] | None = None

    @property
    def schema(self) -> str | None:
        return self.structure.digest if self.structure else None

    @property
    def key(self) -> str:
        effects = [
            effect_of(self.preset) if self.preset else "",
            self.overrides.digest if self.overrides else "",
        ]
        return chat_key(self.message.identity, self.schema, " ".join(filter(None, effects)) or None)

    @property
    def click(self) -> records.Click:
        return "retry" if self.is_retry else "say"

    def place(self, position: Position) -> Position:
        """Where it is asked, for a session that stands at `position`."""
        turn = self.instead_of
        return position.at(turn.parent.id, turn.reply.edits if turn.reply else ()) if turn else position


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
        if echoed := self._echoed(call, question):
            return Answered(echoed, replayed=True)
        if call.may_replay and not question.fresh and (found := self._recorded(call, question)):
            return self._replay(call, question, *found)
        try:
            call.refuse_if_only_replaying(
                f"no reply to {question.message.text!r:.80} at this point and under these settings. "
                "Run it once against a model to record one."
            )
            return Answered(await self._ask_model(call, question))
        except (ReplayMiss, Unreachable):
            if not (own := self._own_turn(call, question)):
                raise
        self._services.status.notice(
            "This reply is stale: what comes before it has changed, and no model could be asked. "
            "Run All with a model brings it up to date."
        )
        node = self._player.show_stale(own, question.place(call.before).head)
        return self._replay(call, question, node, self._after(call, node), stale=True)

    def _echoed(self, call: Call, question: Question) -> Node | None:
        selection, tree = self._selection, call.tree
        if not (call.site and call.may_replay and (step := selection.echo.next_for(call.key))):
            return None
        node = tree.nodes[step.head]
        if not question.fresh and node.is_answered and node.reply:
            recorded = Position(settings=tree.settings[node.reply.settings]).filled(call.before.settings)
            wanted = selection.with_choices(recorded).settings
            if question.preset or (wanted and recorded.settings and wanted.answers_as(recorded.settings)):
                return node
        selection.echo.end()
        return None

    def _recorded(self, call: Call, question: Question) -> tuple[Node, Position] | None:
        tree = call.tree

        def is_usable(step: Step) -> bool:
            node = tree.nodes[step.head]
            # A reply that the user stopped in the panel stays as they left it.
            return (
                call.stood_here(step)
                and bool(node.is_answered or call.again)
                and not (node.reply and node.reply.moved)
            )

        if step := call.recorded(is_usable):
            return tree.nodes[step.head], position_after(step, tree)
        place = question.place(call.before)
        if question.preset:
            place = Choice(preset=Settings(None, question.preset)).applied(place)
        node = None if question.is_retry else Wanted(question.message, question.schema, place).find(tree)
        return (node, self._after(call, node)) if node else None

    def _own_turn(self, call: Call, question: Question) -> Node | None:
        if question.fresh or not call.may_replay or call.head.id != call.before.head:
            return None
        if call.again:
            return call.tree.nodes[call.again.latest.head]
        return self._player.stale_turn(self._selection, call.site, call.key) if call.site else None

    def _after(self, call: Call, node: Node) -> Position:
        """Where a recorded turn leads from here. Its tools are not run again, so what they did is taken."""
        after, reply = call.before.at(node.id), node.reply
        if not reply:
            return after
        tree, enabled = call.tree, reply.tools if reply.enabled is None else reply.enabled
        began = Position(None, tree.settings[reply.settings], enabled)
        ended = Position(None, tree.settings[reply.next_settings or reply.settings], reply.tools)
        return Choice.between(began, ended).applied(after)

    def _replay(
        self, call: Call, question: Question, node: Node, after: Position, *, stale: bool = False
    ) -> Answered:
        call.lead_to(after, question.click, is_new=False)
        if (attached := question.message.attachments) and not call.may_only_replay:
            # Where the folder of blobs did not come along with the file, the notebook has just made them again.
            recorded = {part.blob for part in node.messages[0].attachments}
            self._player.journal.blobs.keep(part for part in attached if part.blob in recorded)
        reply = node.reply
        if reply:
            self._services.weights.note_replay(call.tree.settings[reply.settings].model, reply.provenance)
        code = reply and self._services.toolbox.code_digest([*(reply.enabled or ()), *reply.tools])
        changed = bool(reply and reply.tool_code and code and code != reply.tool_code)
        self._replayed[node] = Answered(node, replayed=True, stale=stale, tools_changed=changed)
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
        turn = self._turn = Turn(
            services,
            question.message,
            question.structure,
            in_cell=waiting is not None,
            retries=question.retries,
            listener=question.listener,
        )
        asked = TurnRecord(id=turn.id, parent=place.head, messages=[to_dict(question.message)])
        step = run.step_for(Act(call.key, call.site, place, Position(turn.id), None if call.site else "say"))
        node, settings = None, None
        if waiting:
            waiting.turn = turn
        run.show(place)
        services.status.changed()
        with pending.keeping(run.journal.path, asked, step):
            try:
                with services.runtime.for_one_message(question.preset):
                    target = await services.ready()
                    settings = services.runtime.settings
                    services.toolbox.begin_turn(prune=not question.preset)
                    await turn.run(target, self.history)
            except PromptTooLarge as error:
                advice = services.runtime.advice_for(error.needed)
                raise PromptTooLarge(f"{error} {advice}", text=error.text) from None
            finally:
                self._turn = None
                if settings and len(turn.messages) > 1:
                    node = self._commit(call, question, turn, settings)
                else:
                    run.show(call.before)
                if waiting:
                    waiting.turn, waiting.answered = None, Answered(node) if node else None
        if node is None:
            raise asyncio.CancelledError
        call.save(is_new=True)
        if last := turn.last_exchange:
            services.prefetcher.begin(last, self.history())
        return node

    def _commit(self, call: Call, question: Question, turn: Turn, settings: Settings) -> Node:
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
            own = after.settings if question.preset and after.settings else settings
            unchanged = (
                call.before.settings.preset if question.preset and call.before.settings else own.preset
            )
            left = after.settings and not after.settings.answers_as(Settings(settings.model, unchanged))
            facts = replace(
                turn.facts(journal.settings_id(settings), after.tools),
                enabled=call.before.tools,
                tool_code=self._services.toolbox.code_digest([*call.before.tools, *after.tools]),
                edits=place.edits,
                schema=question.schema,
                next_settings=journal.settings_id(after.settings) if after.settings and left else None,
                one_off=question.preset is not None,
                moved=moved,
            )
            if question.structure:
                journal.add(SchemaRecord(id=question.structure.digest, schema=question.structure.schema))
            journal.add(TurnRecord(id=turn.id, parent=parent.id, messages=messages, reply=facts))
            call.settle_defaults(Settings(settings.model, unchanged))
            call.record(after, question.click, is_new=True)
        return call.tree.nodes[turn.id]
