"""The part of the history that is sent: a summary, and the turns after it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from lemon_widgets.context.render import prefaced, rounds, sendable, trimmed
from lemon_widgets.context.tokens.counter import PER_MESSAGE, Counter, pieces
from lemon_widgets.messages import Message
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import CompactionRecord, Step, Undo
from lemon_widgets.storage.tree import Tree


class SentTurn(NamedTuple):
    """A past turn as it is sent to the model."""

    node: Node
    messages: list[Message]
    # The texts to count, and the tokens that the chat template adds to them.
    texts: list[str]
    overhead: int
    # The tools that were suggested before its question.
    hint: str


def _sent_turn(node: Node, messages: list[Message], hint: str = "") -> SentTurn:
    return SentTurn(node, messages, *pieces(messages), hint)


def cost(turns: list[SentTurn], counter: Counter) -> int:
    return counter.total(
        [text for sent in turns for text in sent.texts], sum(sent.overhead for sent in turns)
    )


class History(NamedTuple):
    """A branch of a conversation. `edits` are the ids of the user's changes to its summary since its last turn."""

    tree: Tree
    branch: Branch
    edits: tuple[str, ...]

    def compaction(self, window: int, turn: str | None) -> CompactionRecord | None:
        """The latest compaction that applies to this branch or to `turn`, unless it was for a smaller window."""
        undone = {undo.compaction for undo in self.tree.undos if self._applies(undo)}
        for record in reversed(self.tree.compactions):
            through = self.tree.nodes[record.through]
            is_on_branch = through in self.branch and through.start is self.branch.head.start
            if is_on_branch and record.window >= window and record.id not in undone:
                made_for = record.turn and (
                    record.turn == turn or self.tree.nodes.get(record.turn) in self.branch
                )
                if made_for or self._applies(record):
                    return record
        return None

    def corrected(self, steps: Iterable[Step]) -> "History":
        """This history with each correction that these steps made to a summary of its turns, or took back."""
        changes = (
            step.edits[-1]
            for step in steps
            if step.edits and "summary" in (step.click, step.call.partition(":")[0])
        )
        held = []
        for change in map(self.tree.by_id.get, dict.fromkeys(changes)):
            if isinstance(change, CompactionRecord | Undo) and not self._applies(change):
                correction = self.tree.corrected.get(
                    change.compaction if isinstance(change, Undo) else change.id
                )
                through = self.tree.nodes[correction.through] if correction else None
                if through and through in self.branch and through.start is self.branch.head.start:
                    held.append(change.id)
        return self._replace(edits=(*held, *self.edits))

    def _applies(self, edit: CompactionRecord | Undo) -> bool:
        """A scoped edit applies only on the branch where it was made."""
        later_turns = self.tree.edited.get(edit.id, ())
        return not edit.scoped or edit.id in self.edits or any(node in self.branch for node in later_turns)


class SentHistory:
    """A branch as the model sees it: the summaries of a compaction, if any, and the turns after `through`."""

    def __init__(
        self, history: History, compaction: CompactionRecord | None, cache: dict[Node, SentTurn]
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

    def turns(self, window: int | None) -> list[SentTurn]:
        """The turns after the summary. Of very many, only the latest, which are enough to overflow `window`."""
        return self.latest(window // PER_MESSAGE + 1 if window else self.length)

    def latest(self, count: int) -> list[SentTurn]:
        return list(islice(self.newest_first(), count))[::-1]

    def newest_first(self) -> Iterator[SentTurn]:
        """The turns after the summary. Those from before the compaction lose repeated calls and long results."""
        keys = (self.compaction.at, self.compaction.stubs_through) if self.compaction else (None, None)
        trim, stubs = map(self._depth_of, keys)
        later: set[tuple[str, str]] = set()
        node = self.history.branch.head
        while node.depth > self.through.depth:
            sent = self._cache.get(node)
            if sent is None:
                sent = self._cache[node] = _sent_turn(node, sendable(list(rounds(node.messages))))
            if node.depth <= trim and len(sent.messages) > 2:
                turn = trimmed(list(rounds(node.messages)), later, stubs=node.depth <= stubs)
                sent = _sent_turn(node, sendable(turn))
            elif node.depth > trim and node.reply and (hint := node.reply.hint):
                # The hint is kept until a compaction, so that the server's cache of this turn stays valid.
                sent = _sent_turn(node, [prefaced(sent.messages[0], [hint]), *sent.messages[1:]], hint)
            yield sent
            node = node.parent

    def _depth_of(self, key: str | None) -> int:
        node = self.history.tree.nodes[key]
        return node.depth if node in self.history.branch else 0
