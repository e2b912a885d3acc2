"""Replaying the clicks that moved the conversation: messages, retries, edits, undos and changes of branch.

Such a click is replayed where the conversation reads as it did when the user made it. If the cells have led
elsewhere, it stays on its branch. A click that opens another conversation depends on no cell.

A *run* is the list of calls and clicks (*steps*) that a kernel has made. A *site* is the cell or the script's
line that makes a call, and a *position* is a turn of the conversation with the settings and tools there.
"""

import itertools
from collections.abc import Iterator

from lemon_widgets.replay.layout import Start
from lemon_widgets.replay.position import Position, position_after, position_before
from lemon_widgets.replay.run import Act, Run
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.keys import is_call, is_move
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import CompactionRecord, Step

# Clicks with no call between them, and the cells that had run before them, the latest first.
_Row = tuple[list[Step], list[str | None]]


class PendingMoves:
    """The recorded clicks that a run from `start` has not made again. `last` are the steps of the run before it."""

    def __init__(self, run: Run, last: list[Step], start: Start) -> None:
        self._run, self._tree, self._start = run, run.tree, start
        self._last_cell = next((step.cell for step in reversed(last) if is_call(step)), None)
        seen = {*run.tree.withdrawn, *(step.call for step in run.steps[: run.done] if step.click)}
        passed = {None, *(step.head for step in last)} if run.tree.clicks else set()
        self._rows = [*self._rows_in(last, seen)][::-1]
        for clicks, cells in [*self._rows_in(run.tree.clicks, seen)][::-1]:
            # Older clicks no longer follow their turn if the last run went by it without them.
            if position_before(clicks[0], run.tree).head not in passed or any(
                map(self._opens_another, clicks)
            ):
                self._rows.append((clicks, cells))

    def _rows_in(self, steps: list[Step], seen: set[str]) -> Iterator[_Row]:
        for last in (step for step in reversed(steps) if is_move(step) and step.call not in seen):
            earlier = self._tree.run_to(last)[::-1]
            row = list(itertools.takewhile(lambda step: not is_call(step), earlier))
            clicks = [step for step in reversed(row) if is_move(step) and step.call not in seen]
            seen.update(step.call for step in row)
            yield clicks, [step.cell for step in earlier if is_call(step)]

    def __bool__(self) -> bool:
        return bool(self._rows)

    def before(self, site: Site | None) -> Iterator[tuple[Step, Position]]:
        """The clicks that come before a call at `site`, each with where it leads. A new click comes after them all."""
        run, here, layout = self._run, self._run.position, self._run.layout(site) if site else None
        cell = site and layout and layout.origin_of(site)
        is_last = not (site and layout and layout.is_above_others(site, self._start))
        for clicks, cells in self._rows:
            if site and not site.cell:  # a script's clicks are those that came next last time
                ahead = (step for step in run.steps[run.done :] if is_call(step) or is_move(step))
                is_due = clicks[0] is next(ahead, None)
            elif cell:
                is_due = cell not in cells
            else:
                is_above = not cells or cells[0] in run.executed or (is_last and cells[0] == self._last_cell)
                is_due = is_above or self._reads_alike(position_before(clicks[0], self._tree), here)
            for click in clicks if is_due else ():
                if self._opens_another(click):
                    yield click, (here := here.at(*self._as_it_is_now(click)))
                elif self._reads_alike(position_before(click, self._tree), here):
                    yield click, (here := here.at(click.head, click.edits))

    def seen_from(self, site: Site | None) -> Position:
        """Where those clicks would leave the conversation."""
        return [self._run.position, *(after for _, after in self.before(site))][-1]

    def play(self, site: Site | None) -> list[Step]:
        """Add the clicks `before` a site to the run, and return them. That asks no model, and runs no tool."""
        run, played = self._run, list(self.before(site))
        for click, after in played:
            run.pass_choices()
            is_next = run.steps[run.done : run.done + 1] == [click]
            here = position_after(click, self._tree) if is_next else run.position
            run.advance(Act(click.call, None, run.position, here.at(after.head, after.edits), click.click))
        made = {click.call for click, _ in played}
        self._rows = [row for row in self._rows if made.isdisjoint(click.call for click in row[0])]
        return [click for click, _ in played]

    def _opens_another(self, click: Step) -> bool:
        nodes = self._tree.nodes
        return nodes[click.head].start is not nodes[position_before(click, self._tree).head].start

    def _as_it_is_now(self, click: Step) -> tuple[str | None, tuple[str, ...]]:
        """Where a click into another conversation leads: to this run's end of it, if the cells have changed that."""
        nodes, start = self._tree.nodes, self._tree.nodes[click.head].start
        then, now = (
            [step for step in steps if is_call(step) and nodes[step.head].start is start]
            for steps in (self._tree.run_to(click), self._run.steps[: self._run.done])
        )
        step = now[-1] if now and then and now[-1].head != then[-1].head else click
        return step.head, step.edits

    def _reads_alike(self, then: Position, here: Position) -> bool:
        """Whether the conversation has the same messages and edited summaries at both positions."""
        one, other = self._tree.nodes[then.head], self._tree.nodes[here.head]
        if self._summaries(then.edits) != self._summaries(here.edits) or one.number != other.number:
            return False
        while one is not other and one.is_turn and self._content(one) == self._content(other):
            one, other = one.parent, other.parent
        return one is other or not one.is_turn

    def _content(self, turn: Node) -> object:
        return turn.messages, self._summaries(turn.reply.edits if turn.reply else ())

    def _summaries(self, edits: tuple[str, ...]) -> list[list[str]]:
        made = (each for each in map(self._tree.by_id.get, edits) if isinstance(each, CompactionRecord))
        return [[self._tree.summaries[key].text for key in each.summaries] for each in made]
