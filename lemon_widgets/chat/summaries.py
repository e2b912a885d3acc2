"""Compacting on request, and correcting or undoing a summary."""

import functools
from collections.abc import Callable

from lemon_widgets.calls.call import Call, begin_call
from lemon_widgets.calls.state import State
from lemon_widgets.context.compaction import edits
from lemon_widgets.context.history import SentHistory
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import Unreachable
from lemon_widgets.messages import Message
from lemon_widgets.replay.position import position_before
from lemon_widgets.replay.site import Site
from lemon_widgets.storage import records
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.records import Step


async def compact(state: State, site: Site | None) -> None:
    async with begin_call(state, site, key_of("compact")) as call:
        await _compact_or_replay(state, call)


async def correct_summary(state: State, site: Site | None, text: str) -> None:
    async with begin_call(state, site, key_of("summary", text)) as call:
        _edit(state, call, functools.partial(edits.correct, text=text))
        state.status.say("The summary is corrected.")


async def undo_compaction(state: State, site: Site | None) -> None:
    async with begin_call(state, site, key_of("summary")) as call:
        _edit(state, call, edits.undo)
        state.status.say("The last compaction is undone.")


def _recorded(call: Call, click: records.Click) -> Step | None:
    """The edit that this call made before, if it was made for the same turns.

    A compaction also depends on the model that wrote it, and on the room that the preset and tools left.
    """

    def suits(step: Step) -> bool:
        then, now = position_before(step, call.tree), call.before
        alike = then.settings and now.settings and then.settings.answers_as(now.settings)
        is_valid = click != "compact" or bool(alike and then.tools == now.tools)
        return is_valid and (then.head, then.edits) == (now.head, now.edits)

    return call.recorded(suits)


async def _is_reusable(state: State, call: Call, step: Step) -> bool:
    """Whether a recorded compaction is good at the present address. Its last summary is the one that it added."""
    made = call.tree.by_id.get(step.edits[-1]) if step.edits != call.before.edits else None
    if call.may_only_replay or not (isinstance(made, records.CompactionRecord) and made.summaries):
        return True
    summary = call.tree.summaries[made.summaries[-1]]
    return await state.weights.is_reusable(state.runtime.model, summary.server, summary.provenance)


async def _compact_or_replay(state: State, call: Call) -> None:
    if (step := _recorded(call, "compact")) and await _is_reusable(state, call, step):
        call.lead_to(call.before.at(step.head, step.edits), "compact", is_new=False)
        return
    if call.may_only_replay or not call.head.is_turn:
        call.lead_to(call.before, None, is_new=False)
        return
    try:
        await _compact(state, call)
    except Unreachable:
        # A notebook that shows stale replies must not stop here.
        if not (call.may_replay and any(step.call == call.key for step in call.tree.steps.values())):
            raise
        state.status.notice("No server answers, so nothing was compacted.")


async def _compact(state: State, call: Call) -> None:
    history = state.history()
    target = await state.ready()
    tools = state.toolbox if state.toolbox.catalogue else None
    frame = state.context.frame(history, target, [Message.of("user", "")], tools=tools)
    old, new = state.context.view(history, target.window), await state.context.compact(frame)
    made = (new.compaction.id,) if new.compaction and new.compaction is not old.compaction else ()
    call.settle_defaults(state.runtime.settings)
    call.lead_to(call.before.at(call.head.id, (*call.before.edits, *made)), "compact", is_new=True)
    more = new.summarised - old.summarised
    state.status.say(state.status.line or f"The summary now covers {pluralized(more, 'more turn')}.")


def _edit(state: State, call: Call, change: Callable[[Journal, SentHistory], str]) -> None:
    """Make one of the changes in `context.edits`."""
    if step := _recorded(call, "summary"):
        call.lead_to(call.before.at(step.head, step.edits), "summary", is_new=False)
    # After a stale reply there may be no summary, since no model could make one.
    elif not (call.site and call.follows_stale):
        view = state.context.view(state.history(), state.runtime.window)
        made = (*call.before.edits, change(state.journal, view))
        call.lead_to(call.before.at(call.head.id, made), "summary", is_new=True)
