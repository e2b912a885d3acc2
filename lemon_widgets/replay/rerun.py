"""A cell that the user runs again by hand, in a kernel that has run it before.

The session goes back to the state in which the cell began. If the cell then leads to the same turns, the
session returns to where it was. If not, the cell's new calls replace its old ones in the *run*, which is the
kernel's list of calls and clicks (*steps*). A *choice* is a step that leaves the conversation as it is.
"""

import itertools

from lemon_widgets.replay.clicks import ClickedChoices
from lemon_widgets.replay.position import Choice, Position, position_before
from lemon_widgets.replay.run import Act, RemainingSteps, Run
from lemon_widgets.replay.selection import Selection
from lemon_widgets.storage.keys import IN_FORCE, is_call, is_choice
from lemon_widgets.storage.records import Step


class Rerun:
    def __init__(self, run: Run, start: int, selection: Selection, resume: Position) -> None:
        """`start` is the index of the cell's first step, and `resume` is the session's state before the rerun."""
        self._run, self._start, self.selection, self.resume = run, start, selection, resume
        cell = run.steps[start].cell
        self._own = list(
            itertools.takewhile(lambda step: is_call(step) and step.cell == cell, run.steps[start : run.done])
        )
        # Where each of the cell's calls left the conversation last time, and how many it has made again.
        self._path = [(step.head, step.edits) for step in self._own if not is_choice(step.call)]
        self._moves = 0
        self._acts: list[Act] = []
        # A cell that only chooses is run again to make that choice now, so it is never a replay.
        self.expected = RemainingSteps(self._own if self._path else ())

    def beginning(self, clicks: ClickedChoices, clicked: Choice) -> Position:
        """The state in which the cell began, with what other cells have chosen since, under what is `clicked`."""
        first = next((step for step in self._own if step.call != IN_FORCE), self._own[0])
        began = position_before(first, self._run.tree)
        if not self._path:
            return clicks.exchanged(self.selection, self.resume, clicked).at(began.head, began.edits)
        began = clicks.unclicked(first.cell, began)
        for choice in self.selection.choices_since(first.cell):
            began = choice.applied(began)
        return clicked.applied(began)

    def add(self, act: Act) -> bool:
        """Note a call of the cell. Returns whether the cell has so far led to the same turns as before."""
        self._acts.append(act)
        if is_choice(act.key):
            return True
        self._moves += 1
        return self._path[self._moves - 1 : self._moves] == [(act.after.head, act.after.edits)]

    @property
    def heads(self) -> list[str | None]:
        """The ids of the turns that the run passed on its way to this call, without those of later cells."""
        earlier = [step.head for step in self._run.steps[: self._start]]
        return earlier + [act.after.head for act in self._acts]

    @property
    def is_complete(self) -> bool:
        """Whether the cell has changed the conversation as many times as it did before."""
        return self._moves == len(self._path)

    def branch_off(self) -> list[Step]:
        """Replace the cell's steps with its new ones. Returns the later steps, which drop off the run."""
        run = self._run
        dropped = run.steps[self._start + len(self._own) : run.done]
        run.go_to(self._start)
        for act in self._acts:
            run.advance(act)
        run.end_here()
        return dropped

    def finish(self) -> Position:
        """End a rerun that changed no turn. Returns the state from before it, with the cell's choices applied."""
        run, position = self._run, self.resume
        for act in self._acts:
            position = act.change.applied(position)
        choices = [act for act in self._acts if act.choice]
        recorded = {(step.call, step.was) for step in run.steps[self._start : run.done]}
        if not position.equals(self.resume) or any((act.key, act.was) not in recorded for act in choices):
            for act in choices:
                run.advance(act._replace(before=run.position, after=position), aside=True)
        return position
