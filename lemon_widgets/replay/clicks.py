"""What the user did in the panels, and after which cell each of those clicks is played again."""

import itertools
from collections.abc import Iterable, Set
from typing import NamedTuple

from lemon_widgets.replay.keys import is_call
from lemon_widgets.replay.layout import Layout
from lemon_widgets.replay.position import Choice, position_after, position_before
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.records import Step
from lemon_widgets.storage.tree import Tree


class Click(NamedTuple):
    """`first` is the step that the user made, and `latest` the step at which it was last played."""

    first: Step
    latest: Step

    @property
    def is_choice(self) -> bool:
        return self.first.click in ("preset", "choose")

    def choice(self, tree: Tree) -> Choice:
        """What it did to the settings and the enabled tools."""
        after = position_after(self.first, tree)
        change = Choice.between(position_before(self.first, tree), after)
        return change._replace(preset=after.settings, servers=()) if self.first.click == "preset" else change


def clicks_in(tree: Tree) -> dict[str, Click]:
    """Every click that has not been withdrawn, by its key, oldest first."""
    clicks: dict[str, Click] = {}
    for step in tree.clicks:
        if step.call not in tree.withdrawn:
            clicks[step.call] = Click(clicks[step.call].first if step.call in clicks else step, step)
    return clicks


class Waiting:
    """The clicks that a run has yet to play."""

    def __init__(self, tree: Tree, saved: list[Step]) -> None:
        self._tree = tree
        self._order = {
            step.call: index for index, step in enumerate(saved if tree.clicks else ()) if step.click
        }
        clicks = clicks_in(tree)
        self._clicks = {
            key: clicks[key] for key in sorted(clicks, key=lambda key: self._order.get(key, len(saved)))
        }
        self._anchors: dict[str, Step | None] = {}
        # What was done before the first call is how the run begins, and is not played.
        self.remove([click.first for click in self.first_of(saved)])

    def __bool__(self) -> bool:
        return bool(self._clicks)

    def remove(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._clicks.pop(step.call, None)

    def first_of(self, steps: Iterable[Step]) -> list[Click]:
        """The clicks among these steps that come before any call."""
        leading = itertools.takewhile(lambda step: not is_call(step), steps)
        return [self._clicks[step.call] for step in leading if step.call in self._clicks]

    def due(self, layout: Layout, executed: Set[str], site: Site) -> list[Click]:
        """The clicks whose cell has run, or was passed over on the way to `site`."""
        return [click for click in self._clicks.values() if self._is_due(click, layout, executed, site)]

    def _is_due(self, click: Click, layout: Layout, executed: Set[str], site: Site) -> bool:
        anchor = self._call_before(click.latest)
        while anchor and layout.is_gone(anchor):
            anchor = self._call_before(anchor)
        if anchor is None:
            return True
        if home := layout.home_of(anchor):
            return home in executed
        # The saved notebook does not say, so the run has to.
        pasted = site.cell in executed and site.source == anchor.source and not layout.has_record(site.cell)
        passed = layout.comes_after(site.cell, self._order.get(click.first.call, len(self._tree.steps)))
        return anchor.cell in executed or pasted or (passed and anchor.cell != site.cell)

    def _call_before(self, step: Step) -> Step | None:
        """The last call before a step. The answers are kept, since clicks come in long rows."""
        passed: list[str] = []
        earlier: Step | None = step
        while earlier and earlier.id not in self._anchors and not (passed and is_call(earlier)):
            passed.append(earlier.id)
            earlier = self._tree.steps[earlier.after] if earlier.after else None
        found = earlier if not earlier or (passed and is_call(earlier)) else self._anchors[earlier.id]
        self._anchors.update(dict.fromkeys(passed, found))
        return found
