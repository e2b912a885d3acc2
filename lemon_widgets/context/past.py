"""What is recalled from a branch's summarised turns."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from lemon_widgets.context.render import said
from lemon_widgets.history.nodes import Branch, Node

if TYPE_CHECKING:
    from lemon_widgets.context.recall import RecallIndex

Embed = Callable[[list[str]], Awaitable[list[list[float]]]]


class Past:
    def __init__(self, embed, status) -> None:
        self._built: tuple[RecallIndex, Node] | None = None

    async def prepare(self, view):
        self.up_to(view.through, view.history.branch)

    async def understand(self, view, q):
        pass

    def find(self, view, blocks, q, room, count):
        return self.up_to(view.through, view.history.branch).find(q, room, count)

    def up_to(self, through: Node, branch: Branch) -> "RecallIndex":
        """The index of the turns up to `through`. It is extended where it can be, else built again."""
        from lemon_widgets.context.recall import RecallIndex  # most sessions never need it

        index, last = self._built or (None, through.start)
        if (
            index is None
            or last not in branch
            or last.start is not through.start
            or last.depth > through.depth
        ):
            self.close()
            index, last = RecallIndex(), through.start
        nodes = branch.path[last.depth + 1 : through.depth + 1]
        index.add(line for node in nodes for line in said(node.messages))
        self._built = index, through
        return index

    def close(self) -> None:
        if self._built:
            self._built[0].close()
        self._built = None
