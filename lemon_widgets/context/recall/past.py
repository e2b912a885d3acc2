"""Search of a conversation's summarised turns. They are indexed between turns, or when a message needs it."""

import asyncio
from collections.abc import Iterator

from lemon_widgets.context.history import SentHistory, SentTurn
from lemon_widgets.context.recall.index import RecallIndex
from lemon_widgets.context.recall.meaning import Embed, PassageVectors
from lemon_widgets.context.recall.request import ends_of, recall_share
from lemon_widgets.context.recall.terms import keywords
from lemon_widgets.context.render import said
from lemon_widgets.context.tokens.counter import Count
from lemon_widgets.errors import LemonError
from lemon_widgets.status import Status
from lemon_widgets.storage.nodes import Node

# Indexing yields to the event loop after this many turns.
_TURNS_AT_ONCE = 500
# A message with a smaller share of the recall budget does not wait to be embedded.
_WORTH_EMBEDDING = 0.2


class Past:
    """The search index of one branch's summarised turns. It is built again when the branch changes."""

    def __init__(self, embed: Embed | None, status: Status) -> None:
        self._vectors, self._status = PassageVectors(embed) if embed else None, status
        self._index = RecallIndex()
        # The latest turn in the index, and how many passages there are after each turn up to it.
        self._last: Node | None = None
        self._ends = [0]

    async def prepare(self, view: SentHistory) -> None:
        """Index and embed the summarised turns."""
        await self._catch_up(view)
        if self._vectors:
            await self._vectors.embed_passages(self._index.passages, self._ends[view.summarised])

    async def prepare_for(self, view: SentHistory, message: str) -> None:
        """The slow part of a search, to be awaited before `find`: indexing, and embedding the message."""
        if not keywords(ends_of(message)):
            return
        await self._catch_up(view)
        if self._vectors and recall_share(message) > _WORTH_EMBEDDING:
            try:
                await self.prepare(view)
                await self._vectors.embed_message(message, self._index.topic_of(message))
            except LemonError as error:
                self._status.notice(
                    f"Recall goes by words alone, because embedding_model failed. {error}", once=True
                )

    def find(
        self, view: SentHistory, turns: list[SentTurn], message: str, budget: int, count: Count
    ) -> list[str]:
        """Relevant lines from the summarised turns, except those that are in the summary or in `turns`."""
        if not keywords(ends_of(message)):
            return []
        self._extend(view, view.summarised)
        recent = (f"{speaker}: {text}" for turn in turns for speaker, text in said(turn.messages))
        end, sent = self._ends[view.summarised], "\n".join([view.summary, *recent])
        similar = self._vectors.similarities(message, self._index.passages, end) if self._vectors else None
        return self._index.recall(message, budget, count, end=end, sent=sent, similarities=similar)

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
