"""The part of the history that is sent: a summary, and the turns after it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from lemon_widgets.context.render import prefaced, rounds, sendable, trimmed
from lemon_widgets.context.tokens.counter import PER_MESSAGE, Counter, pieces
from lemon_widgets.messages import Message
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import CompactionRecord, Undo
from lemon_widgets.storage.tree import Tree


class Block(NamedTuple):
    """One turn as it is sent."""

    node: Node
    messages: list[Message]
    texts: list[str]
    around: int
    hint: str


def _block(node: Node, messages: list[Message], hint: str = "") -> Block:
    return Block(node, messages, *pieces(messages), hint)


def cost(blocks: list[Block], counter: Counter) -> int:
    return counter.total([text for block in blocks for text in block.texts], sum(b.around for b in blocks))


class History(NamedTuple):
    """A branch, with the edits of its summary that were made since its last turn."""

    tree: Tree
    branch: Branch
    edits: tuple[str, ...]

    def compaction(self, window: int, turn: str | None) -> CompactionRecord | None:
        """The latest compaction that holds here. One that was made for a smaller window is passed over."""
        undone = {undo.compaction for undo in self.tree.undos if self._holds(undo)}
        for record in reversed(self.tree.compactions):
            through = self.tree.nodes[record.through]
            covers = through in self.branch and through.start is self.branch.head.start
            if covers and record.window >= window and record.id not in undone:
                made_for = record.turn and (
                    record.turn == turn or self.tree.nodes.get(record.turn) in self.branch
                )
                if made_for or self._holds(record):
                    return record
        return None

    def _holds(self, edit: CompactionRecord | Undo) -> bool:
        asked_under = self.tree.edited.get(edit.id, ())
        return not edit.scoped or edit.id in self.edits or any(node in self.branch for node in asked_under)


class SentHistory:
    """A branch, seen through one of its compactions or through none."""

    def __init__(
        self, history: History, compaction: CompactionRecord | None, cache: dict[Node, Block]
    ) -> None:
        self.history, self.compaction, self._cache = history, compaction, cache
        self.through = history.tree.nodes[compaction.through] if compaction else history.branch.head.start
        self.summaries = [history.tree.summaries[key] for key in compaction.summaries] if compaction else []

    @property
    def summary(self) -> str:
        return "\n".join(summary.text for summary in self.summaries)

    @property
    def summarised(self) -> int:
        """How many turns are no longer sent."""
        return self.through.number

    @property
    def length(self) -> int:
        """How many turns come after the summary."""
        return self.history.branch.head.depth - self.through.depth

    def under(self, compaction: CompactionRecord) -> "SentHistory":
        return SentHistory(self.history, compaction, self._cache)

    def nodes(self) -> list[Node]:
        return self.history.branch.path[self.through.depth + 1 :]

    def blocks(self, window: int | None) -> list[Block]:
        """The turns after the summary. Of a backlog, it gives no more than are sure to overfill `window`."""
        return self.latest(window // PER_MESSAGE + 1 if window else self.length)

    def latest(self, count: int) -> list[Block]:
        return list(islice(self.newest_first(), count))[::-1]

    def newest_first(self) -> Iterator[Block]:
        marks = (self.compaction.at, self.compaction.stubs_through) if self.compaction else (None, None)
        trim, stubs = map(self._depth_of, marks)
        later: set[tuple[str, str]] = set()
        node = self.history.branch.head
        while node.depth > self.through.depth:
            block = self._cache.get(node)
            if block is None:
                block = self._cache[node] = _block(node, sendable(list(rounds(node.messages))))
            if node.depth <= trim and len(block.messages) > 2:
                turn = trimmed(list(rounds(node.messages)), later, stubs=node.depth <= stubs)
                block = _block(node, sendable(turn))
            elif node.depth > trim and node.reply and (hint := node.reply.hint):
                # It stays where it was sent until a compaction, so the server need not read the turn again.
                block = _block(node, [prefaced(block.messages[0], [hint]), *block.messages[1:]], hint)
            yield block
            node = node.parent

    def _depth_of(self, key: str | None) -> int:
        node = self.history.tree.nodes[key]
        return node.depth if node in self.history.branch else 0
