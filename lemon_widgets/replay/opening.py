"""The time before a kernel's first message, when it is not known which part of the recording it will repeat.

Setup cells make *choices*: they change the model, the preset or the tools. Run All may follow, or a new
question at the bottom of the notebook, and only the first call that touches the conversation shows which.
Until then the choices are collected here, so that they can be applied at any point of the *saved run*, the
file's list of calls and clicks (*steps*). A *position* is a turn of the conversation, with settings and
tools.
"""

from lemon_widgets.replay.clicks import Click, ClickCheck, clicks_in
from lemon_widgets.replay.layout import Executed, Start
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.run import Act, Run
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.keys import IN_FORCE, is_call, is_choice


class Opening:
    def __init__(self, run: Run, replayed: int = 0) -> None:
        """`replayed` counts the steps that the session's own cell has made again."""
        self._run, self._replayed = run, replayed
        self._acts: list[Act] = []
        self._has_changed = False

    @property
    def acts(self) -> list[Act]:
        """The choices so far, in order, with the clicks that follow their cells."""
        return list(self._acts)

    def start(self, selection: Selection, site: Site | None, key: str | None, executed: Executed) -> Start:
        """Where in the saved run this one would begin, if its first call were `key` at `site`."""
        saved = self._run.saved
        if selection.mode is False or site is None:
            return Start(len(saved), "end")
        start = self._run.layout(site).start_of(site, key, executed, must_replay=selection.mode == "only")
        if start.by == "root":
            return start._replace(after=max(start.after, self._replayed))
        had_settings = start.by == "record" and saved[start.after].call == IN_FORCE
        return start._replace(after=start.after + had_settings)

    def base(self, selection: Selection, start: Start) -> tuple[Position, bool]:
        """The position at `start`, and whether the session's arguments are new there.

        Arguments that the saved run began with are left alone, so that what was chosen after them lasts.
        """
        position = self._run.position_at(start.after)
        if not selection.has_arguments:
            return position, False
        earlier = (step.call for step in reversed(self._run.saved[: start.after]))
        is_known = next((key for key in earlier if key.startswith("session:")), None) == selection.key
        if is_known and not (selection.always_uses_arguments and start.by == "end"):
            return position, False
        return selection.with_arguments(position), True

    def position(self, selection: Selection, start: Start) -> Position:
        """The position after the choices so far, if the run began at `start`."""
        return self.positions(selection, start)[-1]

    def positions(self, selection: Selection, start: Start) -> list[Position]:
        positions = [self.base(selection, start)[0]]
        for act in self.acts_at(start):
            positions.append(act.change.applied(positions[-1]))
        return positions

    def acts_at(self, start: Start) -> list[Act]:
        """The choices so far, but for those that a click had overruled by the time of `start`."""
        if self._has_changed or not (self._acts and self._run.tree.clicks):
            return self.acts
        earlier, clicks = self._run.saved[: start.after], clicks_in(self._run.tree)
        keys = [step.call for step in earlier]

        def is_overruled(act: Act) -> bool:
            later = keys[keys.index(act.key) + 1 :] if act.key in keys else []
            return any(
                clicks[key].choice(self._run.tree).overlaps(act.change) for key in later if key in clicks
            )

        return [act for act in self._acts if not is_overruled(act)]

    def shown(self, selection: Selection) -> Position:
        """The end of the saved conversation, with the choices so far applied."""
        return self.position(selection, Start(len(self._run.saved), "end"))

    def head_seen(self, selection: Selection, site: Site, executed: Executed) -> str | None:
        """The id of the last turn that a cell sees. Before any call, a new cell sees them all."""
        start, saved = self.start(selection, site, None, executed), self._run.saved
        if not (site.cell and (self._acts or self._replayed or self._run.layout(site).has_record(site.cell))):
            return self._run.position_at(len(saved)).head
        index = start.after
        while start.by == "root" and index < len(saved):
            step = saved[index]
            if is_call(step) and not (is_choice(step.call) and step.cell in executed):
                break
            index += 1
        return self._run.position_at(index).head

    def add(self, selection: Selection, act: Act, *, is_new: bool) -> bool:
        """Collect a choice. From the first new one on, each is saved too. Returns whether the run changed."""
        run, site = self._run, act.site
        self._acts.append(act)
        self._has_changed |= is_new
        if not self._has_changed:
            return False
        aside = bool(site and site.cell and run.layout(site).has_record(site.cell))
        return run.advance(act._replace(before=run.position, after=self.shown(selection)), aside=aside)

    def keep(self, selection: Selection) -> bool:
        """Put the choices so far at the end of the saved run. Returns whether they change it."""
        here, shown = self._run.position, self.shown(selection)
        return not shown.equals(here) and self._run.advance(Act(IN_FORCE, None, here, shown))

    def add_clicks(self, clicks: list[Click], selection: Selection, start: Start) -> list[Click]:
        """Collect the choices of the clicks that follow a cell. Returns those that no longer apply."""
        tree, known = self._run.tree, {act.key for act in self._acts}
        earlier, check = {step.call for step in self._run.saved[: start.after]}, ClickCheck(tree)
        for click in (click for click in clicks if click.first.call not in known):
            # A click on the conversation can be checked only once it is known where the run begins.
            is_open = not click.is_choice or click.first.call in earlier
            if is_open or check.applies(click, self.position(selection, start)):
                self._acts.append(
                    Act(click.first.call, None, Position(), Position(), click.first.click, click.choice(tree))
                )
        return check.lapsed
