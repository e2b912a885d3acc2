"""Matching the calls that a notebook makes again with those that it recorded.

A call is placed in the tree by its cell where the cell is known, and else by its order in the run.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from lemon_widgets.history.journal import Journal
from lemon_widgets.history.records import Record
from lemon_widgets.history.tree import Branch, Node
from lemon_widgets.messages import fingerprint
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.session.notebook import Site

Test = Callable[[Node], bool]


@dataclass(frozen=True)
class Choice:
    """What this kernel has chosen: a model's name and a preset's effect, each None until it is chosen."""

    model: str | None = None
    effect: str | None = None

    def allows(self, model: str | None, effect: str) -> bool:
        return self.effect in (None, effect) and (self.model is None or same_model(self.model, model))

    @property
    def digest(self) -> str:
        return fingerprint([self.model, self.effect])[:8]


@dataclass(frozen=True)
class Place:
    """`hit` can be replayed. Otherwise the call branches off beside `earlier`, or else continues."""

    hit: Node | None = None
    earlier: Node | None = None


class Replay:
    def __init__(self, journal: Journal) -> None:
        self.choice = Choice()
        self._journal = journal
        self._code_choice = Choice()
        self._choices_made = 0
        self._ordinals: Counter[str | None] = Counter()
        self.restart()

    def restart(self) -> None:
        """Begin at the top of the tree."""
        self.cursor = self._journal.tree.root
        # The nodes that this kernel has made or replayed, with the number of choices made by then.
        self._claimed: dict[Node, int] = {}
        self._aliases: dict[tuple[str, int], Node] = {}
        self._asked = False
        # Where this kernel last replaced the history, and the branch that it last left for a loaded one.
        self._replaced_at = 0
        self._before_load: Branch | None = None
        self._reads: dict[str, str | None] = {}
        # While the head stands at a replayed `set_history`: that head, and the branch that went on from it.
        self._detour: tuple[Node, Branch] | None = None

    def choose(self, *, model: str | None = None, effect: str | None = None, by_code: bool) -> None:
        given = {key: value for key, value in {"model": model, "effect": effect}.items() if value}
        self.choice = replace(self.choice, **given)
        self._choices_made += 1
        if by_code:
            self._code_choice = replace(self._code_choice, **given)

    def loaded(self, left: Node) -> None:
        """A loaded file brings its own settings, and its turns can be replayed from the top."""
        self.choice = self._code_choice = Choice()
        self._choices_made += 1
        self.cursor, self._asked = self._journal.tree.root, False
        self._before_load, self._replaced_at = Branch(left), 0

    def read(self, site: Site | None) -> Node:
        """The head that `get_history` shows. Code that is being replayed sees what it saw then.

        A read leaves no record of its own, so it is noted in the origin of the next call.
        """
        head = self._journal.head
        if site is None:
            return head
        key = fingerprint([site.source, site.line])[:8]
        upcoming = self._own({"cell": site.cell, "n": self._ordinals[site.run]}) if site.cell else None
        upcoming = upcoming or (self._following() if self.cursor.depth else None)
        reads = (upcoming.origin or {}).get("read", {}) if upcoming else {}
        head = self._journal.tree.nodes.get(reads[key], head) if key in reads else head
        self._reads[key] = head.id
        return head

    def origin(self, site: Site | None) -> Record | None:
        """How a call is recorded. Each call of this counts as one more call of the running cell."""
        if site is None:
            return None
        origin: Record = {"line": site.line} if site.line else {}
        if site.cell:
            origin |= {"cell": site.cell, "n": self._ordinals[site.run]}
            self._ordinals[site.run] += 1
        chosen = {"choice": self._code_choice.digest} if self._code_choice != Choice() else {}
        reads, self._reads = {"read": self._reads} if self._reads else {}, {}
        return origin | {"source": site.source} | chosen | reads

    def fits(self, node: Node) -> bool:
        """Whether the kernel's choices leave a turn's recorded settings standing."""
        if self._claimed.get(node) == self._choices_made:
            return True
        tree, key = self._journal.tree, node.reply["settings"]
        if self.choice.allows(tree.settings[key].model, tree.effects[key]):
            return True
        # The code has chosen what it chose then; the panel or a tool made the difference.
        recorded = (node.origin or {}).get("choice")
        return (
            node not in self._claimed and self.choice == self._code_choice and recorded == self.choice.digest
        )

    def locate(self, origin: Record, same: Test, usable: Test) -> Place:
        """Place a call. `same` knows a record of this very call, and `usable` one that may be replayed."""

        def first_usable(*nodes: Node) -> Node | None:
            return next(
                (node for node in nodes if node.origin is not None and same(node) and usable(node)), None
            )

        if own := self._own(origin) or self._pending(origin, same):
            return Place(first_usable(own, *reversed(own.parent.children)), own)
        forks = [
            child for node in self.span() for child in reversed(node.children) if child not in self._claimed
        ]
        if hit := first_usable(*forks):
            return Place(hit, hit)
        following = self._following()
        return Place(None, following if following and self._is_edit(origin, following) else None)

    def recorded_settings(self, origin: Record, earlier: Node | None) -> Settings | None:
        """The settings that this cell last ran with, on whichever branch."""
        tree = self._journal.tree
        nodes = [earlier] if earlier else tree.by_cell.get((origin.get("cell", ""), origin.get("n", 0)), [])
        reply = nodes[-1].reply if nodes else {}
        return tree.settings[reply["settings"]] if reply and not reply.get("one_off") else None

    def claim(self, node: Node, origin: Record | None, *, asked: bool) -> bool:
        """Note that a call has made or replayed `node`. Returns whether the node is new to this kernel."""
        is_new = node not in self._claimed
        self._claimed[node] = self._choices_made
        if origin is not None:
            self.cursor = node
            self._asked |= asked
            if asked and node.start is node:
                self._replaced_at = node.depth
            if "cell" in origin:
                self._aliases[origin["cell"], origin["n"]] = node
        return is_new

    def show(self, node: Node, *, stop_there: bool = False) -> None:
        """Show the branch that a replayed node is on: to its end, or only up to the node."""
        guide, tree = self._guide(), self._journal.tree
        if self._before_load and node in self._before_load and node not in guide and not stop_there:
            return
        end = guide.head if node in guide else tree.head if node in Branch(tree.head) else node.latest_leaf()
        self._detour = (node, Branch(end)) if stop_there and end is not node else None
        self._journal.branch.move(node if stop_there else end)
        if stop_there:
            self.cursor = node

    def span(self) -> list[Node]:
        """The run's position, and the nodes after it that no cell made."""
        return [self.cursor, *itertools.takewhile(lambda node: node.origin is None, self._ahead())]

    def has_pending(self) -> bool:
        return self._following() is not None

    def _guide(self) -> Branch:
        return (
            self._detour[1]
            if self._detour and self._detour[0] is self._journal.head
            else self._journal.branch
        )

    def _ahead(self) -> Iterator[Node]:
        guide, node = self._guide(), self.cursor
        while node not in guide:
            node = node.parent
        return (guide.path[depth] for depth in range(node.depth + 1, len(guide.path)))

    def _unclaimed(self, nodes: Iterator[Node]) -> Iterator[Node]:
        return (node for node in nodes if node.origin is not None and node not in self._claimed)

    def _following(self) -> Node | None:
        return next(self._unclaimed(self._ahead()), None)

    def _own(self, origin: Record) -> Node | None:
        """What this cell made before, on the branch that is shown."""
        if "cell" not in origin:
            return None
        key, guide = (origin["cell"], origin["n"]), self._guide()
        made = [self._aliases.get(key), *reversed(self._journal.tree.by_cell.get(key, ()))]
        for node in filter(None, made):
            # A `set_history` that is new in this run comes before the cells that have yet to run.
            if node in guide and (node.depth >= self._replaced_at or node in self._claimed):
                return node
        return next((node for node in made if self._before_load and node in self._before_load), None)

    def _pending(self, origin: Record, same: Test) -> Node | None:
        """For a call that its cell does not place: the record of it that the run has still to reach."""
        if (following := self._following()) and same(following):
            return following
        if "cell" in origin or self._asked:
            return None
        # Cells may have been recorded out of order. A script was not, though it may have begun mid-way.
        nodes = self._unclaimed(itertools.chain(self._ahead(), self._guide().path))
        anywhere = self.cursor.depth == 0
        return next((n for n in nodes if (anywhere or "cell" in (n.origin or ())) and same(n)), None)

    def _is_edit(self, origin: Record, following: Node) -> bool:
        """Without a cell id, a call that matches nothing is an edit if it stands where another stood."""
        recorded = following.origin or {}
        rewritten = (
            "line" in origin
            and origin["line"] == recorded.get("line")
            and origin["source"] != recorded.get("source")
        )
        return "cell" not in origin and not self._asked and (self.cursor.depth > 0 or rewritten)
