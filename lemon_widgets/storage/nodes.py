"""The turns of a conversation tree, and a path through them."""

from collections.abc import Iterator

from lemon_widgets.message_dicts import from_dict
from lemon_widgets.messages import Message
from lemon_widgets.storage.records import UNFINISHED, Facts, HistoryRecord, TurnRecord


class Node:
    """A turn, or a point where the history was replaced. The root is such a point, with no record."""

    __slots__ = ("_messages", "children", "depth", "id", "parent", "record", "start")

    def __init__(self, record: TurnRecord | HistoryRecord | None, parent: "Node | None") -> None:
        self.record = record
        self.id: str | None = record.id if record else None
        self.parent: Node = parent or self
        self.children: list[Node] = []
        self.depth: int = parent.depth + 1 if parent else 0
        # Where this node's history begins.
        self.start: Node = parent.start if parent and type(record) is TurnRecord else self
        self._messages: tuple[Message, ...] | None = None

    @property
    def is_turn(self) -> bool:
        return self.start is not self

    @property
    def number(self) -> int:
        """How many turns the history has, up to and including this one."""
        return self.depth - self.start.depth

    @property
    def messages(self) -> tuple[Message, ...]:
        """The turn's messages. They are parsed when first needed, since most in a long file never are."""
        if self._messages is None:
            self._messages = self.read_messages()
        return self._messages

    def read_messages(self) -> tuple[Message, ...]:
        """`messages`, for a pass over a whole history that should not keep them all."""
        return tuple(map(from_dict, self.record.messages if isinstance(self.record, TurnRecord) else ()))

    @property
    def reply(self) -> Facts | None:
        """The settings and measures of the reply. None for a turn that was given, not asked."""
        return self.record.reply if isinstance(self.record, TurnRecord) else None

    @property
    def is_answered(self) -> bool:
        return self.reply is not None and self.reply.finish_reason not in UNFINISHED

    @property
    def lacks_answer(self) -> bool:
        """Whether the reply is unfinished, or the turn is a question alone."""
        return not self.is_answered if self.reply else [message.role for message in self.messages] == ["user"]

    @property
    def next_turns(self) -> list["Node"]:
        return [child for child in self.children if child.is_turn]

    def descendants(self) -> Iterator["Node"]:
        """This node, and every turn of its history that follows it."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.next_turns

    def follows(self, other: "Node") -> bool:
        """Whether `other` is this node or lies on the way to it."""
        node = self
        while node.depth > other.depth:
            node = node.parent
        return node is other


class Branch:
    """The path from the root to a node. A move costs only as much as the path changes."""

    def __init__(self, head: Node) -> None:
        self.path: list[Node] = []
        self.move(head)

    @property
    def head(self) -> Node:
        return self.path[-1]

    def __contains__(self, node: Node | None) -> bool:
        return node is not None and node.depth < len(self.path) and self.path[node.depth] is node

    def move(self, head: Node) -> None:
        missing, node = [], head
        # A node that is deeper than the path cannot be on it, which spares a long history the lookups.
        end = len(self.path)
        while node.depth and (node.depth >= end or node not in self):
            missing.append(node)
            node = node.parent
        self.path[node.depth :] = [node, *reversed(missing)]

    def copy(self) -> "Branch":
        twin = Branch(self.path[0])
        twin.path = self.path.copy()
        return twin

    def turns(self) -> list[Node]:
        """The turns since the history was last replaced."""
        return self.path[self.head.start.depth + 1 :]
