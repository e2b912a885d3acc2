"""Finding the turn in the session file that answers a message, so that the model need not be asked."""

from collections.abc import Iterator

from lemon_widgets.calls.call import Call
from lemon_widgets.chat.question import Question, edits_at
from lemon_widgets.presets.settings import Settings, preset_digest, same_model
from lemon_widgets.replay.position import Choice, Position, position_after
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Facts, Step


class RecordedTurns:
    """The searches for one message, from the closest match to the loosest."""

    def __init__(self, call: Call, question: Question) -> None:
        self._call, self._question, self._state = call, question, call.state
        self._player, self._selection = call.state.player, call.state.selection
        self._may_replay = call.may_replay and not question.options.fresh
        # A turn that was asked this here, but with other tools, fields or weights.
        self._near: Node | None = None

    async def repeated(self) -> Node | None:
        """The turn that the conversation holds for this message already, if a later session asks it again."""
        call, repeats = self._call, self._selection.repeats
        if not (call.may_replay and (step := repeats.next_for(call.key))):
            return None
        node = call.tree.nodes[step.head]
        if self._may_replay and node.is_answered and node.reply and await self._is_current(node.reply):
            recorded = Position(settings=call.tree.settings[node.reply.settings]).filled(call.before.settings)
            wanted = self._selection.with_choices(recorded).settings
            if node.reply.one_off or (wanted and recorded.settings and wanted.answers_as(recorded.settings)):
                return node
        repeats.end()
        return None

    async def exact(self) -> tuple[Node, Position] | None:
        """A turn that was made for just this request, and where it leads."""
        for node, after in self._asked_here() if self._may_replay else ():
            if node.reply and await self._is_current(node.reply):
                return node, after
            self._near = self._near or node
        return None

    def nearest(self) -> Node | None:
        """The call's own earlier reply, for when no model can be asked."""
        call = self._call
        if not (self._may_replay and call.site) or call.head.id != call.before.head:
            return None
        return self._near or self._player.stale_turn(self._selection, call.site, call.key)

    def after(self, node: Node) -> Position:
        """Where a recorded turn leads from here. Its tools are not run again, so what they did is taken."""
        after, reply, settings = self._call.before.at(node.id), node.reply, self._call.tree.settings
        if not reply:
            return after
        began = Position(None, settings[reply.settings], reply.enabled)
        ended = Position(None, settings[reply.next_settings or reply.settings], reply.tools)
        return Choice.between(began, ended).applied(after)

    def _asked_here(self) -> Iterator[tuple[Node, Position]]:
        """The turn of the saved run, and then the others with this message and these settings, the latest first."""
        call, question, tree, runtime = self._call, self._question, self._call.tree, self._state.runtime

        def is_usable(step: Step) -> bool:
            node = tree.nodes[step.head]
            # Another model may have answered for one that only the file named. It does not for one that the user has.
            made_by = tree.settings[node.reply.settings].model if node.reply else None
            is_allowed = same_model(runtime.model, made_by) or not runtime.is_named(runtime.model)
            return call.stood_here(step) and _is_whole(node) and is_allowed

        if step := call.recorded(is_usable):
            yield tree.nodes[step.head], position_after(step, tree)
        place = question.place(call.before)
        running = place.settings or runtime.settings
        effect = (
            preset_digest(question.options.over(running.preset))
            if question.options.digest
            else running.digest
        )
        for node in () if question.is_retry else reversed(tree.nodes[place.head].children):
            if (reply := node.reply) and _is_whole(node) and node.messages[0] == question.message:
                recorded: Settings = tree.settings[reply.settings]
                # Where no model has been settled yet, any will do.
                is_alike = recorded.digest == effect and same_model(
                    running.model or recorded.model, recorded.model
                )
                if (
                    is_alike
                    and (reply.enabled, reply.blocked, reply.edits)
                    == (place.tools, place.blocked, edits_at(self._state, place))
                    and self._has_schema(reply)
                ):
                    yield node, self.after(node)

    def _has_schema(self, reply: Facts) -> bool:
        if not (structure := self._question.options.structure):
            return reply.schema is None
        recorded = self._call.tree.schema_id(reply.schema)
        return recorded == structure.id if recorded else reply.schema == structure.digest

    async def _is_current(self, reply: Facts) -> bool:
        """Whether what a position does not hold is as it was: the schema, the tools and the server."""
        toolbox = self._state.toolbox
        model = self._call.tree.settings[reply.settings].model
        digests = (
            (reply.tool_schemas, toolbox.schemas_digest(reply.enabled)),
            (reply.called_code, toolbox.code_digest(reply.called)),
        )
        if any(then and now and then != now for then, now in digests):
            return False
        # Run All shows what was last shown. By hand, a cell is asked with the tools that are now there.
        if self._player.clicks.is_by_hand and {*reply.blocked, *reply.off} != toolbox.withheld:
            return False
        if self._question.options.structure and not self._has_schema(reply):
            return False
        return self._call.may_only_replay or await self._state.weights.is_reusable(
            model, reply.server, reply.provenance
        )


def _is_whole(node: Node) -> bool:
    return node.is_answered and not (node.reply and node.reply.moved)
