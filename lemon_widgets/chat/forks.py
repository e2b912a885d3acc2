"""The messages from the workbench that stayed on an earlier branch when the cells before them changed."""

from collections import Counter
from typing import NamedTuple

from lemon_widgets.replay.position import position_before
from lemon_widgets.replay.run import Run
from lemon_widgets.storage.keys import is_move
from lemon_widgets.storage.nodes import Node


class Fork(NamedTuple):
    """An earlier branch. It leaves the conversation after `shared` turns, and `typed` are the user's own on it."""

    shared: int
    typed: tuple[Node, ...]

    @property
    def id(self) -> str | None:
        """It stays the same while the messages are being sent again."""
        return self.typed[-1].id


def forks(run: Run) -> list[Fork]:
    """The latest first. A message that the conversation has been sent again since is left out."""
    if not (ends := _ends(run)):
        return []
    nodes, branch = run.tree.nodes, run.branch
    asked = [step for step in run.tree.clicks if step.click in ("say", "retry")]
    # An edit or a retry of a cell's turn is no message of the user's own.
    places = {
        nodes[step.head].parent
        for step in asked
        if nodes[step.head].parent.id == position_before(step, run.tree).head
    }
    typed = {node for step in asked if (node := nodes[step.head]).parent in places}
    found: list[Fork] = []
    for end in reversed(ends):
        node, left = end, []
        while node.is_turn and node not in branch:
            left += [node] if node in typed else []
            node = node.parent
        elsewhere = [*branch.turns()[node.number :], *(turn for fork in found for turn in fork.typed)]
        known, lacking = Counter(_said(turn) for turn in elsewhere if turn in typed), []
        for turn in reversed(left):
            known[_said(turn)] -= 1
            lacking += [turn] if known[_said(turn)] < 0 else []
        found += [Fork(node.number, tuple(lacking))] if lacking else []
    return found


def _ends(run: Run) -> list[Node]:
    """Where the clicks that this run has not made again left the conversation, oldest first."""
    nodes, start = run.tree.nodes, run.branch.head.start
    made = {step.call for step in run.steps[: run.done] if step.click} if run.tree.clicks else set()
    ends: list[Node] = []
    for step in run.tree.clicks:
        if step.call in made or not is_move(step):
            continue
        before, head = nodes[position_before(step, run.tree).head], nodes[step.head]
        # A history that a cell has given in place of another is the same conversation, changed from its start.
        is_given_instead = head.start.depth == start.depth and head.start.parent is start.parent
        if is_given_instead and before.start is head.start:
            ends = [*(end for end in ends if not before.follows(end) and end is not head), head]
    return ends


def _said(turn: Node) -> str:
    return repr(turn.messages[0].identity)
