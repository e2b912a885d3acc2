"""The notice that turns have left the conversation, because the notebook no longer makes them."""

from collections.abc import Sequence

from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import Step
from lemon_widgets.storage.tree import Tree


class DroppedTurns:
    """Gives that notice once, when the conversation leaves the recorded `steps`, which led to the turn `end`."""

    def __init__(self, tree: Tree, steps: Sequence[Step], end: str | None, *, for_good: bool = False) -> None:
        """`for_good` says that the conversation will not reach `end`, even if it is still on the way there."""
        self._tree, self._end = tree, tree.nodes[end]
        self._cell_of = {step.head: step.cell for step in reversed(steps)}
        self._clicked = {tree.nodes[step.head].start.id for step in steps if step.click == "open"}
        self._is_over, self._for_good = not steps, for_good

    def notice(self, head: str | None, cell: str | None, *, for_good: bool = False) -> str | None:
        """The notice that is due at the turn `head`, if any. A cell's own earlier replies need none."""
        is_on_the_way = head in self._cell_of and head != self._end.id
        # A conversation that a click began is opened again, whatever the cells have done to this one.
        is_to_come = (
            self._tree.nodes[head].start is not self._end.start and self._end.start.id in self._clicked
        )
        if self._is_over or is_to_come or (is_on_the_way and not (for_good or self._for_good)):
            return None
        self._is_over = True
        left = self._left_behind(self._tree.nodes[head])
        if all(cell and self._cell_of.get(node.id) == cell for node in left):
            return None
        count = "1 turn has" if len(left) == 1 else f"{len(left):,} turns have"
        words = " ".join(left[-1].messages[0].text[:200].split())
        return (
            f"{count} left the conversation, from “{words[:40]}{'…' if len(words) > 40 else ''}” on. "
            "Nothing is deleted: list_conversations() and open_conversation() lead back."
        )

    def _left_behind(self, head: Node) -> list[Node]:
        kept, node, left = Branch(head), self._end, []
        while node not in kept:
            left += [node] if node.is_turn else []
            node = node.parent
        return left
