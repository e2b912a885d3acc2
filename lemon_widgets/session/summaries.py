"""Compacting on request, and correcting or undoing a summary."""

from collections.abc import Callable

from lemon_widgets.context.history import SentHistory
from lemon_widgets.errors import Unreachable
from lemon_widgets.messages import Message
from lemon_widgets.replay.position import position_before
from lemon_widgets.session.asking import Asker
from lemon_widgets.session.call import Call
from lemon_widgets.session.turn import Services
from lemon_widgets.storage import records
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import Step


class Summaries:
    def __init__(self, services: Services, asker: Asker, journal: Journal) -> None:
        self._services, self._asker, self._journal = services, asker, journal

    def _recorded(self, call: Call, click: records.Click) -> Step | None:
        """The edit that this call made before, if it was made for the same turns.

        A compaction also depends on the model that wrote it, and on the room that the preset and tools left.
        """

        def suits(step: Step) -> bool:
            then, now = position_before(step, call.tree), call.before
            alike = then.settings and now.settings and then.settings.answers_as(now.settings)
            is_valid = click != "compact" or bool(alike and then.tools == now.tools)
            return is_valid and (then.head, then.edits) == (now.head, now.edits)

        return call.recorded(suits)

    async def _holds_here(self, call: Call, step: Step) -> bool:
        """Whether a recorded compaction holds at the present address. Its last summary is the one that it added."""
        made = call.tree.by_id.get(step.edits[-1]) if step.edits != call.before.edits else None
        if call.may_only_replay or not (isinstance(made, records.CompactionRecord) and made.summaries):
            return True
        summary, services = call.tree.summaries[made.summaries[-1]], self._services
        return await services.weights.is_reusable(services.runtime.model, summary.server, summary.provenance)

    async def compact(self, call: Call) -> None:
        if (step := self._recorded(call, "compact")) and await self._holds_here(call, step):
            call.lead_to(call.before.at(step.head, step.edits), "compact", is_new=False)
            return
        if call.may_only_replay or not call.head.is_turn:
            call.lead_to(call.before, None, is_new=False)
            return
        try:
            await self._compact(call)
        except Unreachable:
            # A notebook that shows stale replies must not stop here.
            if not (call.may_replay and any(step.call == call.key for step in call.tree.steps.values())):
                raise
            self._services.status.notice("No server answers, so nothing was compacted.")

    async def _compact(self, call: Call) -> None:
        services, history = self._services, self._asker.history()
        target = await services.ready()
        tools = services.toolbox if services.toolbox.catalogue else None
        frame = services.context.frame(history, target, [Message.of("user", "")], tools=tools)
        old, new = services.context.view(history, target.window), await services.context.compact(frame)
        made = (new.compaction.id,) if new.compaction and new.compaction is not old.compaction else ()
        call.settle_defaults(services.runtime.settings)
        call.lead_to(call.before.at(call.head.id, (*call.before.edits, *made)), "compact", is_new=True)
        more = new.summarised - old.summarised
        services.status.say(services.status.line or f"{more:,} more turns are now sent as a summary.")

    def edit(self, call: Call, change: Callable[[Journal, SentHistory], str]) -> None:
        """Make one of the changes in `context.edits`."""
        if step := self._recorded(call, "summary"):
            call.lead_to(call.before.at(step.head, step.edits), "summary", is_new=False)
        # After a stale reply there may be no summary, since no model could make one.
        elif not (call.site and call.follows_stale):
            view = self._services.context.view(self._asker.history(), self._services.runtime.window)
            edits = (*call.before.edits, change(self._journal, view))
            call.lead_to(call.before.at(call.head.id, edits), "summary", is_new=True)
