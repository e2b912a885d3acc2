"""Shortening a prompt: first evict tools, then trim old tool calls and results, and then summarise old turns."""

from dataclasses import replace

from lemon_widgets.context.compaction.summariser import Summariser
from lemon_widgets.context.history import SentHistory, cost
from lemon_widgets.context.prompt import Frame, PromptParts, schema_cost
from lemon_widgets.context.tokens.budget import NOMINAL_WINDOW, Budget
from lemon_widgets.context.tokens.counter import Counter
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import CompactionRecord, SummaryRecord


class Shrinker:
    """Brings one frame's prompt down to the budget's target size.

    It only lists tools in `frame.evicted` and returns a history with a draft compaction. The caller records
    these, so it can run before the next message is known.
    """

    def __init__(self, frame: Frame, counter: Counter, budget: Budget, summariser: Summariser) -> None:
        self._frame, self._counter, self._budget, self._summariser = frame, counter, budget, summariser
        self._parts = PromptParts(frame)

    async def shrink(self, view: SentHistory, stale: list[str], fresh: list[str]) -> SentHistory:
        """The shortened history. The `fresh` tools are those that this turn asked for, and `stale` the others."""
        parts, budget = self._parts, self._budget
        excess = self._evict(stale, self._size(view) - budget.target)
        # This turn's tools may exceed the target: the model has only just asked for them.
        if excess > sum(self._schema_sizes(fresh).values()):
            view = await self._compact(view)
        if self._evict(fresh[:-1], self._size(view) - budget.turn_ceiling) > 0:
            view = await self._compact(view)
        if parts.without_turn("", view.turns(budget.window)) + parts.question > budget.turn_ceiling - 64:
            self._evict(fresh, budget.window)
        return view

    async def summarise(self, view: SentHistory, keep: int, tokens: int) -> SentHistory:
        """Summarise all but the last `keep` turns, or more if the history would exceed `tokens`."""
        recent, share = view.latest(keep), self._budget.summary
        while recent and cost(recent, self._counter) > tokens - share:
            recent.pop(0)
        nodes = view.nodes()[: view.length - len(recent)]
        summaries = await self._summariser.summarise(view.summaries, nodes, share)
        return self._drafted(view, nodes[-1] if nodes else view.through, summaries, None)

    def _size(self, view: SentHistory) -> int:
        return self._parts.without_turn(view.summary, view.turns(self._budget.window)) + self._parts.turn()

    def _schema_sizes(self, names: list[str]) -> dict[str, int]:
        schemas = self._frame.enabled
        return {name: schema_cost(schemas[name], self._counter) for name in names if name in schemas}

    def _evict(self, names: list[str], excess: int) -> int:
        """Evict tools in order until `excess` tokens are freed. Returns the excess that remains."""
        for name, size in self._schema_sizes(names).items():
            if excess > 0:
                self._frame.evicted += (name,)
                excess -= size
        return excess

    async def _compact(self, view: SentHistory) -> SentHistory:
        """Trim the old turns' tool calls and results, and summarise turns if that is not enough."""
        keep, target = self._budget.settings.keep_turns, self._budget.target
        if not view.length:
            return view
        stubs = view.nodes()[-keep - 1] if view.length > keep else None
        trimmed = self._drafted(view, view.through, view.summaries, stubs)
        if self._size(trimmed) <= target:
            return trimmed
        tokens = target - self._parts.without_turn("", []) - self._parts.turn()
        return await self.summarise(trimmed, keep, tokens)

    def _drafted(
        self, view: SentHistory, through: Node, summaries: list[SummaryRecord], stubs: Node | None
    ) -> SentHistory:
        history = self._frame.history
        draft = CompactionRecord(
            id=" ".join(history.edits),  # so that the record gets a new id after an undo
            at=history.branch.head.id,
            through=through.id,
            stubs_through=stubs.id if stubs else None,
            window=self._frame.window or NOMINAL_WINDOW,
            summaries=tuple(summary.id for summary in summaries),
            manual=False,
            scoped=True,
        )
        return view.under(draft)


def record_of(draft: CompactionRecord, turn: str | None) -> CompactionRecord:
    """The record of a draft compaction, made for `turn`, or at the user's request if that is None."""
    return named(replace(draft, manual=turn is None, turn=turn))
