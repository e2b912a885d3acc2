"""A run: the calls and clicks that a kernel or a script has made so far, in order.

Each is a *step*, which records the *position* that it led to: a turn of the conversation, settings and tools.
The session file has the last run as a chain of steps. A new run follows that chain for as long as it does the
same, and so writes nothing. Where it differs, its own steps replace the rest.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lemon_widgets.presets.diff import Kind
from lemon_widgets.presets.settings import Settings
from lemon_widgets.replay.layout import Executed, Layout, Start
from lemon_widgets.replay.position import Choice, Position, position_after
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.storage import records
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.keys import IN_FORCE, is_call, is_move
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.nodes import Branch
from lemon_widgets.storage.records import Defaults, Step, new_id


class Act(NamedTuple):
    """A finished call or click that is not yet a step. `site` is its cell or line, and None for a click."""

    key: str
    site: Site | None
    before: Position
    after: Position
    click: records.Click | None = None
    # What it chose, where that is more than `before` and `after` can tell.
    choice: Choice | None = None
    # For a change of preset: whether it needed a reload, and a digest of the preset before it.
    kind: Kind | None = None
    was: str | None = None

    @property
    def change(self) -> Choice:
        """What it did to the settings and the tools."""
        return self.choice or Choice.between(self.before, self.after)


class RemainingSteps:
    """Recorded steps that have not been made again yet."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = steps

    @functools.cached_property
    def _by_key(self) -> dict[str, dict[str, Step]]:
        """The steps by their call and id. It is lazy, since a session that is only opened never needs it."""
        by_key: dict[str, dict[str, Step]] = defaultdict(dict)
        for step in self._steps:
            by_key[step.call][step.id] = step
        return by_key

    def add(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._by_key[step.call][step.id] = step

    def remove(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._by_key[step.call].pop(step.id, None)

    def take(self, key: str, suits: Callable[[Step], bool]) -> Step | None:
        step = next(filter(suits, self._by_key[key].values()), None)
        self.remove([step] if step else [])
        return step

    @property
    def has_turns(self) -> bool:
        return any(steps for key, steps in self._by_key.items() if key.startswith("chat:"))


class Run:
    """A run's steps. `steps[:done]` are made, the rest are those that followed in the last run, and `saved` are the file's."""

    def __init__(self, journal: Journal, executed: Executed) -> None:
        self.journal, self.tree, self.executed = journal, journal.tree, executed
        self.steps = self.tree.run_to(self.tree.last_step)
        self.saved, self.done = list(self.steps), len(self.steps)
        self.branch = Branch(self.tree.nodes[self.position.head])
        self._edits = self.position.edits
        self._last_written, self._records_at_start = self.tree.last_step, len(self.tree.records)
        self._layout: Layout | None = None
        # Whether records have been added that a replay should save too.
        self.has_changes = False
        self._first_step_of: dict[str | None, int] | None = None

    @functools.cached_property
    def keys_at_start(self) -> set[str]:
        """The calls that the file knew when this run began."""
        return {step.call for step in self.tree.records[: self._records_at_start] if isinstance(step, Step)}

    @property
    def position(self) -> Position:
        """Where the run so far has left the session."""
        return self.position_at(self.done)

    def position_at(self, index: int) -> Position:
        return position_after(self.steps[index - 1] if index else None, self.tree)

    def start_at(self, selection: Selection, start: Start) -> tuple[Position, bool]:
        """The position at `start`, and whether the session's arguments are new there.

        Arguments that the saved run began with are left alone, so that what was chosen after them lasts.
        """
        earlier = self.saved[: start.after]
        position = position_after(earlier[-1] if earlier else None, self.tree)
        if not selection.has_arguments:
            return position, False
        key = next((step.call for step in reversed(earlier) if step.call.startswith("session:")), None)
        if key == selection.key and not (selection.always_uses_arguments and start.by == "end"):
            return position, False
        return selection.with_arguments(position), True

    @property
    def edits(self) -> tuple[str, ...]:
        return self._edits

    def show(self, position: Position) -> None:
        """Make the turn and the summary edits of `position` the current ones. No step is added."""
        self.branch.move(self.tree.nodes[position.head])
        self._edits = position.edits

    def layout(self, site: Site | None) -> Layout:
        notebook = site.notebook if site else None
        if self._layout is None or self._layout.notebook is not notebook:
            self._layout = Layout(self.tree, self.saved, notebook, self.executed)
        return self._layout

    def go_to(self, index: int) -> None:
        """Take the first `index` steps as made."""
        self.done, self._first_step_of = index, None

    def start_of(self, cell: str | None) -> int | None:
        """The index of a cell's first step, if the run has been through that cell."""
        if self._first_step_of is None:
            made = reversed(list(enumerate(self.steps[: self.done])))
            self._first_step_of = {step.cell: index for index, step in made if is_call(step)}
        return self._first_step_of.get(cell)

    def pass_choices(self) -> None:
        """Go past the choices that were clicked here in the recorded run. Each cell has its own record of those."""
        while self.done < len(self.steps) and (step := self.steps[self.done]).click and not is_move(step):
            self.done += 1

    def advance(self, act: Act, *, aside: bool = False) -> None:
        """Make `act` the next step."""
        if act.site:
            self.pass_choices()
        if not act.before.filled(self.tree.defaults).equals(self.position):
            self._advance(Act(IN_FORCE, act.site, self.position, act.before), aside)
        self._advance(act, aside)

    def click_to(self, position: Position) -> None:
        """Record the settings and tools of `position` as a click, unless the run has them."""
        here = self.position
        if not (wanted := position.at(here.head, here.edits)).filled(self.tree.defaults).equals(here):
            self._advance(Act(f"click:{new_id()}", None, here, wanted, "choose"), aside=False)

    def _advance(self, act: Act, aside: bool) -> None:
        if not (self.done < len(self.steps) and self._repeats(act, self.steps[self.done], aside)):
            self.steps[self.done :] = [self.step_for(act, aside=aside)]
            self._write(self.steps[-1])
        if self._first_step_of is not None and is_call(step := self.steps[self.done]):
            self._first_step_of.setdefault(step.cell, self.done)
        self.done += 1

    def _repeats(self, act: Act, step: Step, aside: bool) -> bool:
        """Whether `act` is the recorded `step` again: the same call, from the same cell, to the same position."""
        cell, source = (act.site.cell, act.site.source) if act.site else (None, None)
        # A pasted or split cell finds its clicks by the recorded digest of its code, so edited code needs a new step.
        is_same_cell = cell == step.cell and (source == step.source or cell not in self.tree.clicked)
        in_place = cell is None or is_same_cell or (cell.startswith("#") and source == step.source)
        after = act.after.filled(self.tree.defaults)
        return (
            in_place
            and (act.key, aside) == (step.call, step.aside)
            and after.equals(position_after(step, self.tree))
        )

    def step_for(self, act: Act, *, aside: bool = False) -> Step:
        site, after = act.site or Site(""), act.after
        step = Step(
            id="",
            after=self.steps[self.done - 1].id if self.done else None,
            call=act.key,
            head=after.head,
            settings=self.journal.settings_id(after.settings) if after.settings else None,
            tools=after.tools,
            blocked=after.blocked,
            edits=after.edits,
            click=act.click,
            source=site.source if act.site else None,
            cell=site.cell,
            notebook=site.notebook.name if site.notebook else None,
            unsaved=site.notebook.stamp if site.notebook and site.cell not in site.notebook.index else None,
            line=site.line,
            aside=aside,
            kind=act.kind,
            was=act.was,
        )
        return named(step)

    def end_here(self) -> None:
        """Drop the rest of the recorded run."""
        del self.steps[self.done :]
        if self.steps[-1].id != (self._last_written and self._last_written.id):
            self._write(self.steps[-1])

    def add(self, record: records.Record) -> None:
        self.journal.add(record)
        self.has_changes = True

    def _write(self, step: Step) -> None:
        self.add(step)
        self._last_written = self.tree.last_step

    def follow_others(self) -> bool:
        """Continue after the steps that another kernel has added, if this run was at the file's last step."""
        last, known = self.tree.last_step, self._last_written
        self._last_written = last
        if last is known or self.done < len(self.steps):
            return False
        self.steps = self.tree.run_to(last)
        self.saved, self._layout = list(self.steps), None
        self.go_to(len(self.steps))
        self.show(self.position)
        return True

    def settle_defaults(self, settings: Settings) -> None:
        """Record the model and preset that were picked where none was named, so that later runs get the same."""
        known = self.tree.defaults
        filled = Position(settings=known).filled(settings).settings
        if filled and filled is not known:
            self.journal.add(Defaults(settings=self.journal.settings_id(filled)))
