"""Recall over a branch's summarised turns. The index is built between turns, or when a message needs it."""

import asyncio
from collections.abc import Callable, Iterator

from lemon_widgets.context.history import Block, SentHistory
from lemon_widgets.context.recall.index import RecallIndex, Scope, asking, ends_of
from lemon_widgets.context.recall.meaning import Embed, Meaning
from lemon_widgets.context.recall.terms import keywords
from lemon_widgets.context.render import said
from lemon_widgets.errors import LemonError
from lemon_widgets.status import Status
from lemon_widgets.storage.nodes import Node

# So many turns are indexed before the loop gets on with its other work.
_TURNS_AT_ONCE = 500
# A remark earns too little room to wait for its vector.
_WORTH_EMBEDDING = 0.2


class Past:
    def __init__(self, embed: Embed | None, status: Status) -> None:
        self._meaning, self._status = Meaning(embed) if embed else None, status
        self._index = RecallIndex()
        # The latest turn in the index, and how many passages there are after each turn up to it.
        self._last: Node | None = None
        self._ends = [0]

    async def prepare(self, view: SentHistory) -> None:
        await self._catch_up(view)
        if self._meaning:
            await self._meaning.learn(self._index.passages, self._ends[view.summarised])

    async def understand(self, view: SentHistory, message: str) -> None:
        """Do what takes time before `find`."""
        if not keywords(ends_of(message)):
            return
        await self._catch_up(view)
        if self._meaning and asking(message) > _WORTH_EMBEDDING:
            try:
                await self.prepare(view)
                await self._meaning.hear(message, self._index.topic_of(message))
            except LemonError as error:
                self._status.notice(
                    f"Recall goes by words alone, because embedding_model failed. {error}", once=True
                )

    def find(
        self, view: SentHistory, blocks: list[Block], message: str, room: int, count: Callable[[str], int]
    ) -> list[str]:
        """Lines from the turns that `view` summarises, but none that its summary or `blocks` hold."""
        if not keywords(ends_of(message)):
            return []
        self._extend(view, view.summarised)
        end, sent = self._ends[view.summarised], (line for block in blocks for line in said(block.messages))
        held = "\n".join([view.summary, *(f"{speaker}: {text}" for speaker, text in sent)])
        likeness = self._meaning.likeness(message, self._index.passages, end) if self._meaning else None
        return self._index.recall(message, room, count, Scope(end, held, likeness))

    def close(self) -> None:
        self._index.close()

    async def _catch_up(self, view: SentHistory) -> None:
        while self._extend(view, _TURNS_AT_ONCE):
            await asyncio.sleep(0)

    def _extend(self, view: SentHistory, most: int) -> bool:
        """Index up to `most` more of the view's summarised turns. Returns whether any are left."""
        branch, start = view.history.branch, view.through.start
        if self._last and not (
            self._last.start is start and (self._last in branch or self._last.follows(view.through))
        ):
            self.close()
            self._index, self._last, self._ends = RecallIndex(), None, [0]
        first = start.depth + len(self._ends)
        if nodes := branch.path[first : min(first + most, view.through.depth + 1)]:
            self._index.add(line for node in nodes for line in self._lines_of(node))
            self._last = nodes[-1]
        return len(self._ends) <= view.summarised

    def _lines_of(self, node: Node) -> Iterator[tuple[str, str]]:
        yield from said(node.read_messages())
        self._ends.append(len(self._index.passages))
