"""The part of the history that is sent: a summary, and the turns after it."""

from collections.abc import Iterator
from dataclasses import dataclass

from lemon_widgets.context.render import rounds, sendable, trimmed
from lemon_widgets.context.tokens import Counter, pieces
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.records import Record
from lemon_widgets.history.tree import Node
from lemon_widgets.messages import Message


@dataclass(frozen=True, slots=True)
class Block:
    """One turn as it is sent."""

    node: Node
    messages: list[Message]
    texts: list[str]
    around: int


def _block(node: Node, messages: list[Message]) -> Block:
    return Block(node, messages, *pieces(messages))


def cost(blocks: list[Block], counter: Counter) -> int:
    return counter.total([text for block in blocks for text in block.texts], sum(b.around for b in blocks))


class View:
    """The journal's branch, seen through one of its compactions or through none."""

    def __init__(self, journal: Journal, compaction: Record | None, cache: dict[Node, Block]) -> None:
        self._journal, self._cache = journal, cache
        self.compaction = compaction
        tree = journal.tree
        self.through = tree.nodes[compaction["through"]] if compaction else journal.head.start
        self.summaries = [tree.by_id[key] for key in compaction["summaries"]] if compaction else []

    @classmethod
    def current(cls, journal: Journal, window: int, cache: dict[Node, Block]) -> "View":
        """The view by the latest compaction of this history. One made for a smaller window is passed over."""
        for compaction in reversed(journal.tree.compactions):
            through = journal.tree.nodes[compaction["through"]]
            if (
                compaction["window"] >= window
                and through in journal.branch
                and through.start is journal.head.start
            ):
                return cls(journal, compaction, cache)
        return cls(journal, None, cache)

    @property
    def summary(self) -> str:
        return "\n".join(summary["text"] for summary in self.summaries)

    @property
    def summarised(self) -> int:
        """How many turns are no longer sent."""
        return self.through.depth - self.through.start.depth

    def blocks(self) -> list[Block]:
        return list(self.newest_first())[::-1]

    def newest_first(self) -> Iterator[Block]:
        trim, stubs = self._depth_of("at"), self._depth_of("stubs_through")
        later: set[tuple[str, str]] = set()
        node = self._journal.head
        while node.depth > self.through.depth:
            block = self._cache.get(node)
            if block is None:
                block = self._cache[node] = _block(node, sendable(list(rounds(node.messages))))
            if node.depth <= trim and len(block.messages) > 2:
                turn = trimmed(list(rounds(node.messages)), later, stubs=node.depth <= stubs)
                block = _block(node, sendable(turn))
            yield block
            node = node.parent

    def _depth_of(self, key: str) -> int:
        node = self._journal.tree.nodes[self.compaction[key]] if self.compaction else None
        return node.depth if node and node in self._journal.branch else 0
