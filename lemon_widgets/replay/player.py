"""Matches each call of a notebook or a script with the run that the session file has recorded.

A *run* is the list of calls and clicks that a kernel has made, and the *saved run* is the last one in the
file. Each entry is a *step*. A *position* is the session's state after a step: a turn of the conversation
(its *head*), the settings and the tools. A *site* is the cell or the line that makes a call, and a click in a
panel has none. A *choice* is a step that leaves the conversation as it is, such as a change of preset. A
*stale* reply is a recorded one that is shown although its request has changed, because no model can be
asked.

A call goes through `arrive`, `recorded`, `record` and `save`. `end_cell` and `after_cell` follow its cell.
"""

from collections.abc import Callable, Iterable, Set

from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model
from lemon_widgets.replay import stale
from lemon_widgets.replay.clicks import ClickedChoices
from lemon_widgets.replay.dropped import DroppedTurns
from lemon_widgets.replay.layout import Executed, Start
from lemon_widgets.replay.moves import PendingMoves
from lemon_widgets.replay.opening import Opening
from lemon_widgets.replay.position import Choice, Position
from lemon_widgets.replay.rerun import Rerun
from lemon_widgets.replay.run import Act, RemainingSteps, Run
from lemon_widgets.replay.selection import RepeatedMessages, Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.replay.uses import RecordedResult, UsedResults
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.keys import is_call, is_choice, makes_a_turn
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Step


class Player:
    """The owner of a file's run. The file's sessions share it, and each brings a `Selection`: its model, preset, tools and replay mode."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._executed, self.uses = Executed(), UsedResults(journal)
        self._ended: set[str | None] = set()  # the finished executions of cells that made a call
        self._is_begun_again = False
        self._begin()

    def _begin(self) -> None:
        self.run = Run(self.journal, self._executed)
        self.clicks = ClickedChoices(self.run)
        # It collects the choices until the first message shows where in the saved run this one begins.
        self._opening: Opening | None = Opening(self.run, self.clicks)
        self._expected = RemainingSteps(self.run.saved)
        self._dropped_turns = DroppedTurns(self.run.tree, (), None)
        self._site: Site | None = None
        self._rerun: Rerun | None = None
        # The turns that the running cell has made or replayed, and the recorded ones that it has shown stale.
        self._turns_in_cell: list[str | None] = []
        self._stale_in_cell: set[str | None] = set()
        # The session's arguments become a step with the first call that succeeds.
        self._arguments: Act | None = None
        # Where in the saved run this one began. Before the first message it is the best guess so far.
        self._start = Start(len(self.run.saved), "end")
        self._moves = PendingMoves(self.run, [], self._start)
        self._latest = self.run.position
        # Whether a stale reply has been shown since the last save.
        self._is_stale = False

    def position(self, selection: Selection) -> Position:
        head = self.run.branch.head.id
        return Position(head, selection.settings, selection.tools, self.run.edits, selection.blocked)

    def move(self, selection: Selection, position: Position) -> None:
        """Put the conversation, the settings and the tools at `position`."""
        self._latest = position.filled(self.run.tree.defaults)
        self.run.show(position)
        selection.take(self._latest)

    def join(self, selection: Selection, *, may_repeat: bool = False) -> None:
        """Give a new session its position. With `may_repeat`, it may replay the run's messages so far."""
        self._report_file_changes(selection)
        if self._opening and not (self.run.steps or self._opening.acts):
            selection.take_arguments()
            return
        if self._opening:
            self.clicks.take(selection, self._latest, self.clicks.between_cells(selection, None))
            selection.take(self._opening.shown(selection))
            return
        selection.note_arguments(self._latest)
        selection.take(selection.with_arguments(self._latest))
        if may_repeat:
            selection.repeats = RepeatedMessages(self.run.steps[: self.run.done])

    def note_begun_again(self) -> None:
        """Note that the cell which made the session has run again in the same kernel."""
        self._is_begun_again = True

    def catch_up(self, selection: Selection) -> None:
        """Follow the changes that git or another kernel has made to the file, once the journal has read them."""
        if self.journal.tree is not self.run.tree:
            self._begin()
            self.join(selection)
        elif not self._rerun and self.run.follow_others():
            self._moves = PendingMoves(self.run, self.run.steps, self._start)
        self._report_file_changes(selection)

    def _report_file_changes(self, selection: Selection) -> None:
        for news in self.journal.take_news():
            selection.status.notice(news, once=True)

    def seen_from(self, selection: Selection, site: Site | None) -> Position:
        """The position that code at `site` sees when it only reads the session."""
        here = self.position(selection)
        if not site or (self._is_current_execution(site) and not self._opening):
            return here
        if opening := self._opening:
            start = opening.start(selection, site, None)
            position = opening.position(selection, start, self.clicks.for_cell(selection, site, start))
            return position.at(opening.head_seen(selection, site))
        clicked = self.clicks.for_cell(selection, site, self._start)
        if rerun := self._rerun_of(selection, site):
            return rerun.beginning(self.clicks, clicked)
        after = self._moves.seen_from(site) if self._moves else here
        return self.clicks.exchanged(selection, here.at(after.head, after.edits), clicked)

    def not_reached(self, selection: Selection, site: Site | None) -> Set[str | None]:
        """The ids of the turns that the saved run reached only after `site`."""
        run, done = self.run, self.run.done
        if self._opening:
            is_known = site and self._opening.head_seen(selection, site) != run.branch.head.id
            done = self._opening.start(selection, site, None).after if is_known else done
        return {step.head for step in run.steps[done:]} - {step.head for step in run.steps[:done]}

    def arrive(self, selection: Selection, site: Site | None, key: str) -> None:
        """Move to the position at which the call with `key` is made. A click comes after all the calls so far."""
        if self._site and not (site and self._is_current_execution(site)):
            self.end_cell(selection, self._site)
        if opening := self._opening:
            self._start = opening.start(selection, site, key)
        if site and not self._site:
            self._take(selection, self.clicks.for_cell(selection, site, self._start))
            self.clicks.record(selection, site)
        if opening and site and is_choice(key):
            position = opening.position(selection, self._start, self.clicks.in_force)
            self.move(selection, position.at(self.run.branch.head.id, self.run.edits))
        elif opening:
            self._place(opening, selection, self._start)
        elif site and not self._site and (rerun := self._rerun_of(selection, site)):
            self._rerun = rerun
            self.move(selection, rerun.beginning(self.clicks, self.clicks.in_force))
        if not (self._opening or self._rerun) and (opening or not self._site):
            self._play(selection, site)
        self._site = site

    def _take(self, selection: Selection, clicked: Choice) -> None:
        if clicked != self.clicks.in_force:
            self.move(selection, self.clicks.take(selection, self.position(selection), clicked))

    def _place(self, opening: Opening, selection: Selection, start: Start) -> None:
        """Begin this run at `start` in the saved one, and make its choices so far from there."""
        run, (position, are_new) = self.run, self.run.start_at(selection, start)
        earlier, code = run.saved[: start.after], opening.positions(selection, start)
        self._opening = None
        self._dropped_turns = DroppedTurns(run.tree, run.saved[start.after :], run.position.head)
        self._expected.remove(earlier)
        run.go_to(start.after)
        self._moves = PendingMoves(run, run.saved, start)
        if are_new and (start.after == len(run.steps) or not position.equals(run.position)):
            self._arguments = Act(selection.key, None, run.position, position)
            selection.note_arguments(run.position)
        self.move(selection, position)
        made = {(step.call, step.cell) for step in earlier}
        for index, (act, clicked) in enumerate(opening.acts):
            if act.site and (act.key, act.site.cell) not in made:
                self._play(selection, act.site)
                before = clicked.applied(code[index]).at(run.position.head, run.position.edits)
                self._advance(act._replace(before=before, after=act.change.applied(before)))
        self.move(selection, self.clicks.in_force.applied(code[-1]).at(run.position.head, run.position.edits))

    def _is_current_execution(self, site: Site) -> bool:
        """Whether the last call was made by the same execution of a cell as `site`."""
        return self._site is not None and self._site.execution == site.execution

    def _rerun_of(self, selection: Selection, site: Site) -> Rerun | None:
        """A `Rerun`, if the user is running a cell by hand that this run has been through."""
        if not (selection.mode and site.by_hand) or site.execution in self._ended:
            return None
        start = self.run.start_of(site.cell)
        return None if start is None else Rerun(self.run, start, selection, self.position(selection))

    def recorded(self, selection: Selection, key: str, suits: Callable[[Step], bool]) -> Step | None:
        """Take a step that the saved run made for the call with `key`, and that this run has not made yet."""
        return self._remaining.take(key, suits) if selection.mode else None

    @property
    def _remaining(self) -> RemainingSteps:
        return self._rerun.expected if self._rerun else self._expected

    @property
    def has_turns_ahead(self) -> bool:
        return self._remaining.has_turns

    @property
    def is_placed(self) -> bool:
        """Whether it is known where in the saved run this one began. The first message or click decides."""
        return self._opening is None

    def stale_turn(self, selection: Selection, site: Site, key: str) -> Node | None:
        return stale.own_turn(self.run, selection, site, key, {*self._turns_in_cell, *self._stale_in_cell})

    def show_stale(self, node: Node, head: str | None) -> Node:
        """Show a recorded turn after `head`, as a stale reply. That alone is never written to the file."""
        self._is_stale = True
        copy = stale.attached_to(self.journal, node, head)
        self._stale_in_cell.add(node.id)
        return copy

    def earlier_preset(self, selection: Selection, model: str) -> Preset | None:
        """The preset that a model last ran with in the run so far."""
        run, start = self.run, self._start
        opening = self._opening.positions(selection, start) if self._opening else []
        steps = run.saved[: start.after] if self._opening else run.steps[: run.done]
        used = [
            *(run.tree.settings[step.settings] for step in steps if step.settings),
            *(p.settings for p in opening),
        ]
        own = next((each for each in reversed(used) if each and same_model(each.model, model)), None)
        return selection.whole(own).preset if own else None

    def note_used(
        self, selection: Selection, site: Site | None, results: Iterable[RecordedResult], *, is_new: bool
    ) -> None:
        """Record that the cell at `site` has used these answers, media or vectors."""
        if self.uses.note(site, results):
            self.run.has_changes |= bool(site and site.cell)
            self.save(selection, is_new=is_new)

    @property
    def own_calls(self) -> list[Step]:
        """The notebook's calls so far, or those of this execution of a script."""
        steps, began = (
            self.run.steps[: self.run.done],
            self._start.after if self.is_placed else self.run.done,
        )
        return [step for index, step in enumerate(steps) if is_call(step) and (step.cell or index >= began)]

    def used_from(self, site: Site | None) -> Callable[[RecordedResult], bool]:
        return self.uses.seen_from(site, self.run.steps)

    @property
    def heads_so_far(self) -> list[str | None]:
        return self._rerun.heads if self._rerun else [step.head for step in self.run.steps[: self.run.done]]

    @property
    def has_shown_stale(self) -> bool:
        return self._is_stale

    def record(self, selection: Selection, act: Act, *, is_new: bool) -> None:
        """Add a finished call or click to the run, and move to its position. `save` writes it."""
        cell, clicked = act.site and act.site.cell, self.clicks.in_force
        if act.choice:
            selection.note(act.key, act.site, act.choice)
        self.clicks.note(selection, act)
        if act.site and makes_a_turn(act.key):
            self._turns_in_cell.append(act.after.head)
        if self._opening and act.site and is_choice(act.key):
            self._opening.add(selection, act, clicked, is_new=is_new)
        elif not self._rerun:
            self._opening = None  # the file may have been replaced during a reply
            self._advance(act)
        elif not self._rerun.add(act):
            self._branch_off(self._rerun)
        self.move(selection, act.after)
        if not (self._opening or self._rerun or self._is_stale) and (
            act.after.head != act.before.head or not act.site
        ):
            self._report_dropped_turns(selection, cell, for_good=is_new and not act.site)

    def save(self, selection: Selection, *, is_new: bool) -> None:
        """Write what the run has added. A replay alone never touches a file of an older format."""
        is_due = is_new or (self.run.has_changes and self.journal.is_current_format and not self._is_stale)
        if is_due and selection.mode != "only":
            self.run.has_changes = self._is_stale = False
            if self.journal.unsaved and not self.journal.problem:
                self.journal.write()

    def save_additions(self, selection: Selection) -> None:
        """Write what has been added that asked no model."""
        self.run.has_changes = True
        self.save(selection, is_new=False)

    def _advance(self, act: Act) -> None:
        """Add `act` as the next step, after steps for any change of settings that the run lacks."""
        if arguments := self._arguments:
            self._arguments, here = None, self.run.position
            self.run.advance(arguments._replace(before=here, after=arguments.after.at(here.head, here.edits)))
        if not act.site:
            self.run.click_to(act.before)
        self.run.advance(act)

    def _play(self, selection: Selection, site: Site | None) -> None:
        """Make again the recorded clicks on the conversation that come before `site`."""
        if not (self._moves and selection.mode):
            return
        played, run = self._moves.play(site), self.run
        self.move(selection, self.position(selection).at(run.position.head, run.position.edits))
        count = sum(click.click in ("say", "retry") for click in played)
        words = f"{count:,} message{'' if count == 1 else 's'}" if count else "a change of the conversation"
        if played:
            selection.status.notice(f"Played again from the panel: {words}.")

    def _branch_off(self, rerun: Rerun) -> None:
        """Go on from the new replies of a cell that was run again. The later cells' steps leave the run."""
        before, dropped = self.run.steps[: self.run.done], rerun.branch_off()
        self._dropped_turns = DroppedTurns(self.run.tree, before, rerun.resume.head, for_good=True)
        self._expected.add(dropped)
        self._executed.difference_update(step.cell for step in dropped if is_call(step))
        self._moves = PendingMoves(self.run, before, self._start)
        self._rerun = self._arguments = None

    def _report_dropped_turns(self, selection: Selection, cell: str | None, *, for_good: bool) -> None:
        if notice := self._dropped_turns.notice(self.run.branch.head.id, cell, for_good=for_good):
            selection.status.notice(notice)

    def end_cell(self, selection: Selection, site: Site, *, failed: bool = False) -> None:
        """Finish a cell, or one call of a script. The session gets the state of the notebook's end, since this may be the last cell to run."""
        run, made_calls, self._site = self.run, self._is_current_execution(site), None
        self.note_executed(site)
        if site.cell:
            self._turns_in_cell, self._stale_in_cell = [], set()
        if made_calls:
            self._ended.add(site.execution)
        if self._rerun:
            self._end_rerun(self._rerun, site, failed=failed)
        elif site.cell and made_calls and not self._opening:
            selection.note_cell_ran(site.cell)
        self._take(selection, self.clicks.between_cells(selection, site))
        if self._opening:
            self.move(selection, self._opening.shown(selection))
        elif (
            not site.cell and selection.mode and run.tree.clicks
        ):  # a script replays its clicks in their recorded order
            before = run.position
            self._play(selection, site)
            run.pass_choices()
            self.move(selection, Choice.between(before, run.position).applied(self.position(selection)))
        elif self._moves and not failed and run.layout(site).is_through(self._start):
            self._play(selection, None)
        elif (
            self._moves and selection.mode
        ):  # this may be the last cell, and the next call undoes the moves if not
            run.show(self._moves.seen_from(None))
        if self.clicks.is_settled and run.tree.clicked and not self._is_stale:
            run.pass_choices()
            run.click_to(self.position(selection))
        if run.tree.clicks:
            self.save(selection, is_new=False)

    def note_executed(self, site: Site) -> None:
        self._executed.note(site)

    def _end_rerun(self, rerun: Rerun, site: Site, *, failed: bool) -> None:
        selection = rerun.selection
        if failed or rerun.is_complete:
            self._rerun = None
            self.move(selection, rerun.finish())
        else:
            self._branch_off(rerun)
            selection.note_cell_ran(site.cell)
            self._report_dropped_turns(selection, None, for_good=True)
        self.save(selection, is_new=False)

    def settle(self, selection: Selection) -> None:
        """Save as the session closes. A script that sent no message has its choices saved, even replayed ones."""
        if self._opening and self._opening.acts and selection.always_uses_arguments:
            self._opening.keep(selection)
        self.save(selection, is_new=False)
        if self.journal.problem:
            self.journal.write()
        if self.journal.problem:
            selection.status.notice(
                f"The session is closed with changes that are not saved. {self.journal.problem}"
            )

    def after_cell(self, selection: Selection, site: Site) -> None:
        """Tidy the run after a cell has ended without an error, and its clicks have been replayed."""
        run, is_begun_again, self._is_begun_again = self.run, self._is_begun_again, False
        # The session's cell has only replayed its own messages. Run All may follow, or may not.
        if is_begun_again and not self._opening and run.done < len(run.steps) and run.steps == run.saved:
            self._opening = Opening(run, self.clicks, run.done)
            run.go_to(len(run.steps))
            self.move(selection, self._opening.shown(selection))
        self._end_notebook(selection, site)

    def _end_notebook(self, selection: Selection, site: Site) -> None:
        """After the notebook's last cell: drop the recorded calls that no cell has made again."""
        run, cells = self.run, site.notebook.cells if site.notebook else []
        if self._opening or not (selection.mode and run.done and cells and cells[-1].id == site.cell):
            return
        layout, rest = run.layout(site), list(filter(is_call, run.steps[run.done :]))
        if rest and all(
            layout.is_deleted(step) or layout.saved_cell_of(step) in self._executed for step in rest
        ):
            run.end_here()
            self._report_dropped_turns(selection, None, for_good=True)
            self.save(selection, is_new=False)
