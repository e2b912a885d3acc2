"""The time before a kernel's first message, when it is not known which part of the recording it will repeat.

Setup cells make *choices*: they change the model, the preset or the tools. Run All may follow, or a new
question at the bottom of the notebook, and only the first call that touches the conversation shows which.
Until then the choices are collected here, so that they can be applied at any point of the *saved run*, the
file's list of calls and clicks (*steps*). A *position* is a turn of the conversation, with settings and
tools.
"""

from lemon_widgets.replay.clicks import ClickedChoices
from lemon_widgets.replay.layout import Start
from lemon_widgets.replay.position import Choice, Position
from lemon_widgets.replay.run import Act, Run
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.keys import IN_FORCE, is_call, is_choice


class Opening:
    def __init__(self, run: Run, clicks: ClickedChoices, replayed: int = 0) -> None:
        """`replayed` counts the steps that the session's own cell has made again."""
        self._run, self._clicks, self._replayed = run, clicks, replayed
        # The choices so far, in order, each with the clicks that it was made under.
        self.acts: list[tuple[Act, Choice]] = []
        self._has_changed = False

    def start(self, selection: Selection, site: Site | None, key: str | None) -> Start:
        """Where in the saved run this one would begin, if its first call were `key` at `site`."""
        saved = self._run.saved
        if selection.mode is False or site is None:
            return Start(len(saved), "end")
        start = self._run.layout(site).start_of(site, key, must_replay=selection.mode == "only")
        if start.by == "root":
            return start._replace(after=max(start.after, self._replayed))
        had_settings = start.by == "record" and saved[start.after].call == IN_FORCE
        return start._replace(after=start.after + had_settings)

    def position(self, selection: Selection, start: Start, clicked: Choice) -> Position:
        """The position after the choices so far and under what is `clicked`, if the run began at `start`."""
        return clicked.applied(self.positions(selection, start)[-1])

    def positions(self, selection: Selection, start: Start) -> list[Position]:
        """What the code alone has chosen: at `start`, and after each choice."""
        positions = [self._clicks.base(selection, start)]
        for act, _ in self.acts:
            positions.append(act.change.applied(positions[-1]))
        return positions

    def shown(self, selection: Selection) -> Position:
        """The end of the saved conversation, with the choices so far applied."""
        return self.position(selection, Start(len(self._run.saved), "end"), self._clicks.in_force)

    def head_seen(self, selection: Selection, site: Site) -> str | None:
        """The id of the last turn that a cell sees. Before any call, a new cell sees them all."""
        start, saved = self.start(selection, site, None), self._run.saved
        if not (site.cell and (self.acts or self._replayed or self._run.layout(site).has_record(site.cell))):
            return self._run.position_at(len(saved)).head
        index = start.after
        while start.by == "root" and index < len(saved):
            step = saved[index]
            if is_call(step) and not (is_choice(step.call) and step.cell in self._run.executed):
                break
            index += 1
        return self._run.position_at(index).head

    def add(self, selection: Selection, act: Act, clicked: Choice, *, is_new: bool) -> None:
        """Collect a choice. From the first new one on, each is saved too."""
        run, site = self._run, act.site
        self.acts.append((act, clicked))
        self._has_changed |= is_new
        if self._has_changed:
            aside = bool(site and site.cell and run.layout(site).has_record(site.cell))
            run.advance(act._replace(before=run.position, after=self.shown(selection)), aside=aside)

    def keep(self, selection: Selection) -> None:
        """Put the choices so far at the end of the saved run."""
        here, shown = self._run.position, self.shown(selection)
        if not shown.equals(here):
            self._run.advance(Act(IN_FORCE, None, here, shown))
