"""Matches the steps of a session file with the cells of the saved notebook.

A *step* is a recorded call or click, and the *saved run* is the file's last list of them. Cells may have been
moved, pasted, split or deleted since. A *site* is the cell or the script's line that makes a call.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from lemon_widgets.replay.notebook import Notebook
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.keys import is_call, is_choice
from lemon_widgets.storage.records import Step
from lemon_widgets.storage.tree import Tree


class Executed(set[str]):
    """The ids of the cells that this kernel has run. The first is the cell that made the session."""

    _first: tuple[float, float] | None = None

    def note(self, site: Site) -> None:
        if not self and site.sent_at:
            self._first = site.sent_at, time.time()
        self.update(filter(None, [site.cell]))

    def was_queued(self, site: Site) -> bool:
        """Whether a cell was sent along with the first, as by Run All, so that every cell between has run."""
        if not (self._first and site.sent_at):
            return False
        sent_at, ended_at = self._first
        return site.sent_at < ended_at and site.sent_at - sent_at < _TOGETHER_SECONDS


class Start(NamedTuple):
    """Where a new run begins: `after` this many steps of the saved run.

    `by` gives the reason. It is "root" when the notebook runs from the top, "record" when the call has a step
    of its own, and "end" when it continues the saved conversation.
    """

    after: int
    by: Literal["root", "record", "end"]


class Layout:
    """The steps of the saved run, and the saved notebook if there is one."""

    def __init__(self, tree: Tree, steps: list[Step], notebook: Notebook | None, executed: Executed) -> None:
        self._executed = executed
        self.notebook, self._tree, self._steps = notebook, tree, steps
        self._index = notebook.index if notebook else {}
        self._calls = {index: step for index, step in enumerate(steps) if is_call(step)}
        self._first: dict[str | None, int] = {}
        for index, step in self._calls.items():
            self._first.setdefault(step.cell, index)
        # A step of each cell that has made a call: in the saved run, or else before it.
        self._cells = tree.cells | {step.cell: step for step in self._calls.values() if step.cell}
        self._names = {step.notebook for step in tree.steps.values() if step.cell in self._index}
        if notebook and not notebook.name.startswith("Untitled"):  # every new notebook has that name
            self._names.add(notebook.name)
        self._beginners = {header.cell for header in tree.headers}
        self._began_the_file = not self._beginners.isdisjoint(self._index)

    def has_record(self, cell: str | None) -> bool:
        return cell in self._first

    def is_ours(self, step: Step) -> bool:
        """Whether this notebook made the step, and not another one or a script that shares its file."""
        if step.notebook is None:
            return step.cell is not None and (self._began_the_file or step.cell in self._index)
        return step.notebook in self._names

    def is_deleted(self, step: Step) -> bool:
        """Whether the step's cell has been deleted. One that is newer than the notebook's last save has not."""
        was_saved = self.notebook and self.notebook.cells and step.unsaved != self.notebook.stamp
        return bool(was_saved) and self.is_ours(step) and self.saved_cell_of(step) is None

    def has_lost(self, step: Step) -> bool:
        """Whether the step's cell is not in the saved notebook as it was, so its call may be in another."""
        index = self._index.get(step.cell or "")
        return bool(self.notebook and (index is None or self.notebook.cells[index].source != step.source))

    def saved_cell_of(self, step: Step) -> str | None:
        """The id of the saved cell that has the end of the step's cell, which may have been pasted or split."""
        if not self.notebook:
            return None
        if (index := self._index.get(step.cell or "")) is None:
            pasted = self.notebook.with_source(step.source)
            return next((cell.id for cell in pasted if not self.has_record(cell.id)), None)
        own = self.notebook.cells[index]
        cells = self.notebook.cells if own.source != step.source else []
        return next((cell.id for cell in cells if cell.completes(own, step.source)), own.id)

    def origin_of(self, site: Site) -> str | None:
        """The recorded cell that a site is in, or that its cell was pasted from or split off. None for a new cell."""
        if site.cell in self._tree.cells:
            return site.cell
        cells = {cell.id: cell for cell in self.notebook.cells} if self.notebook else {}
        for cell, step in reversed(self._cells.items()):
            new, half = cells.get(site.cell or ""), cells.get(cell)
            is_split = new and half and (new.completes(half, step.source) or half.completes(new, step.source))
            if is_split or (step.source == site.source and cell not in self._executed):
                return cell
        return None

    def _to_come(self, start: Start) -> Iterator[str]:
        """The recorded cells that a run from `start` has yet to run."""
        for cell, step in reversed(self._cells.items()):
            if start.by != "end" and self._first.get(cell, start.after) < start.after - 1:
                continue
            # A cell that has left the run, because an earlier one was run again, counts if the notebook has it.
            is_there = self.has_record(cell) and not (
                self.notebook and (self.is_deleted(step) or not self.is_ours(step))
            )
            if (home := self.saved_cell_of(step) or (is_there and cell)) and home not in self._executed:
                yield home

    def is_through(self, start: Start) -> bool:
        return not any(self._to_come(start))

    def is_above_others(self, site: Site, start: Start) -> bool:
        """Whether a recorded cell is still to run after this one."""
        is_run_all, own = (
            self._executed.was_queued(site) or not site.by_hand,
            self._index.get(site.cell or ""),
        )
        return any(
            is_run_all or (own is not None and self._index.get(cell, -1) > own)
            for cell in self._to_come(start)
        )

    def start_of(self, site: Site | None, key: str | None, *, must_replay: bool) -> Start:
        """Where a run begins whose first call has `key`. A read has no key, and a click no site."""
        if site and self._is_at_the_top(site):
            return Start(min(self._calls), "root")
        known = (
            (self._by_cell(site) or self._by_key(site, key, must_replay) or self._by_line(site, key))
            if site
            else []
        )
        return Start(known[0], "record") if known else Start(len(self._steps), "end")

    def _is_at_the_top(self, site: Site) -> bool:
        """Whether this notebook made the saved run, and no recorded cell above this one has been skipped."""
        if not (first := next(iter(self._calls.values()), None)):
            return False
        if self._executed.was_queued(site):  # this works even if the notebook has not been saved since
            return self.is_ours(first) or bool(
                first.cell and not self.notebook and self._beginners & self._executed
            )
        if not (site.cell in self._index and self.is_ours(first)):
            return False
        homes = {
            step.cell if step.cell in self._index else self.saved_cell_of(step)
            for step in self._one_for_each_cell()
        }
        skipped = (self._index[cell] for cell in homes - self._executed if cell)
        return all(index >= self._index[site.cell] for index in skipped)

    def _one_for_each_cell(self) -> Iterable[Step]:
        return (self._steps[index] for index in self._first.values())

    def _by_cell(self, site: Site) -> list[int]:
        """The indexes at which this cell's steps begin."""
        if site.cell is None:
            return []
        if site.cell in self._first:
            return [self._first[site.cell]]
        # Where ids do not last, the same code is the same cell.
        lost = site.cell.startswith("#")
        return [
            index
            for cell, index in self._first.items()
            if cell and self._steps[index].source == site.source
            if lost or (self._index and cell not in self._index)
        ]

    def _by_key(self, site: Site, key: str | None, must_replay: bool) -> list[int]:
        """The indexes of steps with the same call, except those of another cell that is still there."""
        if key is None or (site.cell and is_choice(key)):
            return []
        is_new_cell = site.cell in self._index and not must_replay
        return [
            index
            for index, step in self._calls.items()
            if step.call == key and not (is_new_cell and step.cell in self._index and not self.has_lost(step))
        ]

    def _by_line(self, site: Site, key: str | None) -> list[int]:
        """The indexes of steps on this line of a script: an unchanged choice, or an edited first message."""
        same_line = {
            index: step for index, step in self._calls.items() if site.line and step.line == site.line
        }
        if key is None or is_choice(key):
            return [
                index
                for index, step in same_line.items()
                if step.source == site.source and is_choice(step.call)
            ]
        opening = next((index for index, step in self._calls.items() if not is_choice(step.call)), None)
        return [index for index, step in same_line.items() if index == opening and step.source != site.source]


# Run All sends every cell at once. Nobody runs two cells that are not neighbours as fast as this.
_TOGETHER_SECONDS = 1
