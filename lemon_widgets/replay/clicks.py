"""The preset, model and tools that the user has clicked, and which of them each cell runs under.

The code makes its own choices, and the clicked ones lie over those. The session file records both for each
cell that has run under a click, and for the end of the notebook (`END`). A `Choice` is a change to
the settings or tools, a `Position` is a turn of the conversation with those, and a `Start` says where in the
recorded notebook this kernel began. Scripts and `replay=False` have no use for any of this.
"""

from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.replay.layout import Start
from lemon_widgets.replay.position import Choice, Position, position_after, position_before
from lemon_widgets.replay.run import Act, Run
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.keys import IN_FORCE
from lemon_widgets.storage.records import END, ClickedRecord


class ClickedChoices:
    """A cell goes through `for_cell`, `take` and `record`, then `note` for each call, and `between_cells`."""

    def __init__(self, run: Run) -> None:
        self._run, self._tree = run, run.tree
        self._start, self._saved_end = Start(len(run.saved), "end"), run.tree.clicked.get(END)
        # What is clicked: in the session now, for the running cell, and after the last cell that was replayed.
        self.in_force = self._for_cell = Choice()
        self._above: Choice | None = None
        # What each cell chose when it last ran in this kernel, in the order of their first runs.
        self._made: dict[str, list[tuple[str, Choice]]] = {}
        self._execution: str | None = None
        # Whether the running cell is under its recorded clicks, and whether the latest are in force instead.
        self._is_replaying = self.is_settled = False
        # A cell runs under what the workbench shows if it is run again, or by hand after a click.
        self.has_clicked = self.is_by_hand = False

    def for_cell(self, selection: Selection, site: Site, start: Start) -> Choice:
        """The clicks that a cell runs under. Its first read or call decides that."""
        if selection.always_uses_arguments or not site.cell or site.execution == self._execution:
            return self._for_cell
        if not (self._start.by == "root" and self._run.layout(site).is_through(self._start)):
            self._start = start
        self.is_by_hand = site.cell in self._made or (
            self.has_clicked and not self._run.executed.was_queued(site)
        )
        self._execution, self._made[site.cell] = site.execution, []
        recorded = self._as_it_ran(selection, site) if self._tree.clicked and not self.is_by_hand else None
        self._is_replaying, self._for_cell = recorded is not None, recorded or self.in_force
        self.is_settled &= not self._is_replaying
        if self._is_replaying or self.has_clicked:  # even if it only reads
            self.record(selection, site)
        return self._for_cell

    def _as_it_ran(self, selection: Selection, site: Site) -> Choice | None:
        """A cell's recorded clicks, or for a new cell those above it. None for a new cell at the end."""
        run, layout = self._run, self._run.layout(site)
        above = self._above or Choice.between(
            self.base(selection, self._start), run.start_at(selection, self._start)[0]
        )
        # A console's input is no cell of the notebook.
        is_cell = run.executed.was_queued(site) or (site.notebook and site.cell in site.notebook.index)
        origin = layout.origin_of(site)
        if (place := origin or (is_cell and site.cell)) and place in self._tree.clicked:
            return self._holding(selection, self._tree.clicked[place], above)
        return Choice() if origin else above if layout.is_above_others(site, self._start) else None

    def take(self, selection: Selection, position: Position, choice: Choice) -> Position:
        """Put `choice` in force in place of the clicks that are. Returns what that makes of `position`."""
        position, self.in_force = self.exchanged(selection, position, choice), choice
        selection.note_named(choice)
        return position

    def exchanged(self, selection: Selection, position: Position, choice: Choice) -> Position:
        """What `take` would return, for a cell that only reads."""
        if choice == (old := self.in_force):
            return position
        code = self._code_for(selection, END)
        position = position._replace(settings=code.settings) if old.changes_settings else position
        return choice.applied(position.with_tools_of(code) if old.tools or old.blocked else position)

    def unclicked(self, cell: str | None, position: Position) -> Position:
        """The position at which a cell began, without what was clicked then."""
        record = self._tree.clicked.get(cell) if cell else None
        return self._positions(record)[0].at(position.head, position.edits) if record else position

    def note(self, selection: Selection, act: Act) -> None:
        """Follow a call or a click that has changed the settings or the tools."""
        change = act.choice or Choice.between(
            *(p.filled(self._tree.defaults) for p in (act.before, act.after))
        )
        if selection.always_uses_arguments or change == Choice():
            return
        if act.site:
            self._made.setdefault(act.site.cell or END, []).append((act.key, change))
            self.in_force = self._for_cell = self.in_force.without(change)
        else:
            self.in_force = self._for_cell = self.in_force.then(change)
            self.has_clicked, self.is_settled = self.has_clicked or bool(act.choice), True
        if not (act.site and self._is_replaying):
            self.record(selection, None)

    def between_cells(self, selection: Selection, site: Site | None) -> Choice:
        """The clicks to put in force between cells: the latest, since no more cells may follow."""
        if self._is_replaying and site:
            self._above, self._is_replaying = self._for_cell, False
        record = self._tree.clicked.get(END)
        if not record or self._is_replaying or self.is_settled or selection.always_uses_arguments:
            return self.in_force
        self.is_settled = bool(site) and self._run.layout(site).is_through(self._start)
        if self.is_settled:
            self._for_cell = self._holding(selection, record, self._above or Choice())
            self.record(selection, None)
            return self._for_cell
        latest = Choice.between(*self._positions(record))
        return latest if self._holding(selection, record, None) == latest else self.in_force

    def _holding(self, selection: Selection, record: ClickedRecord, above: Choice | None) -> Choice:
        """A record's clicks, without those that give way to other code. The user is told how they differ from `above`."""
        (then, under), code = self._positions(record), self._code_for(selection, END)
        clicked = choice = Choice.between(then, under)
        if not _same_preset_and_model(then.settings, code.settings):
            choice = choice._replace(model=None, preset=None, servers=())
        if then.tools != code.tools:
            choice = choice._replace(tools=())
        if above and (words := clicked.without(choice).words):
            text = f"The code now chooses differently, so this choice from the workbench gives way: {words}."
            selection.status.notice(text, once=True)
        if above not in (None, choice) and choice.words:
            selection.status.notice(f"Played again from the panel: {choice.words}.")
        return choice

    def _positions(self, record: ClickedRecord) -> tuple[Position, Position]:
        """What the code had chosen, and what the clicks made of that."""
        tree = self._tree
        code, under = (
            Position(None, tree.settings.get(each.settings or ""), each.tools, (), each.blocked)
            for each in (record.code, record.under)
        )
        return code.filled(tree.defaults), under.filled(tree.defaults)

    def record(self, selection: Selection, site: Site | None) -> None:
        """Record the clicks of the cell that is beginning, or with no site those at the end of the notebook."""
        place, choice = site.cell if site else END, self._for_cell
        is_needed = choice != Choice() or place in self._tree.clicked
        if place is None or selection.always_uses_arguments or not is_needed:
            return
        code = self._code_for(selection, place, None if self._is_replaying else site)
        now, known = (code, choice.applied(code)), self._tree.clicked.get(place)
        if not (known and all(map(Position.equals, now, self._positions(known)))):
            code_chosen, under = (position.chosen(self._run.journal) for position in now)
            self._run.add(ClickedRecord(place=place, code=code_chosen, under=under))

    def _code_for(self, selection: Selection, place: str, by_hand: Site | None = None) -> Position:
        """What the code above a cell chooses, or all the code so far. Cells that are run `by_hand` have any order."""
        earlier = self._run.saved[: self._start.after]
        skipped = [i for i, step in enumerate(earlier) if step.cell == place and step.call != IN_FORCE]
        code = self.base(selection, Start(skipped[0], "record") if skipped else self._start)
        cells, known = list(self._made), {(step.call, step.cell) for step in earlier}
        if by_hand and by_hand.notebook:
            cells = by_hand.notebook.in_order(cells)
        for cell in cells[: cells.index(place)] if place and place in cells else cells:
            for key, change in self._made[cell]:
                code = code if (key, cell) in known else change.applied(code)
        return code.filled(self._tree.defaults).at(None)

    def base(self, selection: Selection, start: Start) -> Position:
        """The position at which a run begins at `start`, without what was clicked."""
        saved, (position, are_new) = self._run.saved, self._run.start_at(selection, start)
        if selection.always_uses_arguments:
            return position
        code = position
        if start.by == "root":
            if first := next((step for step in saved[: start.after] if step.click), None):
                code, are_new = position_before(first, self._tree), True
        elif start.after < len(saved):
            code = self.unclicked(saved[start.after].cell, position)
        elif self._saved_end:
            then, under = self._positions(self._saved_end)
            last = position_after(saved[-1] if saved else None, self._tree)
            code = then if under.equals(last.at(None)) else code
        return (selection.with_arguments(code) if are_new else code).at(position.head, position.edits)


def _same_preset_and_model(first: Settings | None, second: Settings | None) -> bool:
    """A missing preset counts as Default, and a missing model matches any."""
    one, other = (settings or Settings(None, default()) for settings in (first, second))
    return one.digest == other.digest and same_model(one.model or other.model, other.model or one.model)
