"""Replaying what the user did in the panels: when each recorded click is due, and whether it still applies.

The session file lists a notebook's calls and clicks in order, as *steps*. On Run All, a click is replayed
after the cell that it followed. If the settings or the conversation at that point have changed, it *lapses*,
and is not replayed any more.
"""

import itertools
import textwrap
from collections.abc import Iterable, Set
from typing import NamedTuple

from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.replay.layout import Layout
from lemon_widgets.replay.position import Choice, Position, position_after, position_before
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.keys import is_call
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import CompactionRecord, Step
from lemon_widgets.storage.tree import Tree

_WORDS = {
    "undo": "taking back a turn",
    "open": "a change of branch or conversation",
    "compact": "a compaction",
    "summary": "a change of the summary",
}


class Click(NamedTuple):
    """A recorded click. `first` is the step that the user made, and `latest` the step of its last replay."""

    first: Step
    latest: Step

    @property
    def is_choice(self) -> bool:
        return self.first.click in ("preset", "choose")

    @property
    def is_message(self) -> bool:
        return self.first.click in ("say", "retry")

    def words(self, tree: Tree) -> str:
        """The click as a notice names it."""
        if self.is_choice:
            return self.choice(tree).words
        if self.is_message:
            verb = "a retry of" if self.first.click == "retry" else "the message"
            return f"{verb} {textwrap.shorten(tree.nodes[self.latest.head].messages[0].text, 60, placeholder='…')!r}"
        return _WORDS[self.first.click or "open"]

    def choice(self, tree: Tree) -> Choice:
        """What it did to the settings and the enabled tools."""
        after = position_after(self.first, tree)
        change = Choice.between(position_before(self.first, tree), after)
        return change._replace(preset=after.settings, servers=()) if self.first.click == "preset" else change


class ClickCheck:
    """Checks clicks in order. One applies if the settings or turns that it was made on are unchanged."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.lapsed: list[Click] = []

    def applies(self, click: Click, here: Position) -> bool:
        applies = (
            self._has_same_settings(click, here)
            if click.is_choice
            else self._has_same_conversation(click, here)
        )
        self.lapsed += [] if applies else [click]
        return applies

    def _has_same_conversation(self, click: Click, here: Position) -> bool:
        """Whether the conversation has the same messages and edited summaries as it had before the click."""
        then = position_before(click.latest, self._tree)
        one, other = self._tree.nodes[then.head], self._tree.nodes[here.head]
        if self._summaries(then.edits) != self._summaries(here.edits) or one.number != other.number:
            return False
        while one is not other and one.is_turn:
            if self._content(one) != self._content(other):
                return False
            one, other = one.parent, other.parent
        return True

    def _content(self, turn: Node) -> object:
        return turn.messages, self._summaries(turn.reply.edits if turn.reply else ())

    def _summaries(self, edits: tuple[str, ...]) -> list[list[str]]:
        """The texts that the user's changes to the summary have put in force."""
        made = (self._tree.by_id.get(edit) for edit in edits)
        return [
            [self._tree.summaries[key].text for key in each.summaries]
            if isinstance(each, CompactionRecord)
            else []
            for each in made
        ]

    def _has_same_settings(self, click: Click, here: Position) -> bool:
        """Whether the settings or tools that the click changes are as they were before it."""
        tree, choice = self._tree, click.choice(self._tree)
        if any(blocks for _, blocks in choice.blocked):
            return True  # a tool that the user has forbidden is never allowed by an edit elsewhere
        if any(other.is_choice and other.choice(tree).overlaps(choice) for other in self.lapsed):
            return False
        # A cell that was run out of order makes its choice earlier in a Run All, so the states before it count too.
        step = click.latest
        thens = [position_before(step, tree)]
        while step.after and (step := tree.steps[step.after]).aside:
            thens.append(position_before(step, tree))
        now = here.filled(tree.defaults)
        return any(
            (not choice.changes_settings or _same_preset_and_model(then.settings, now.settings))
            and (not choice.tools or then.tools == now.tools)
            and (not choice.blocked or then.blocked == now.blocked)
            for then in thens
        )


def _same_preset_and_model(first: Settings | None, second: Settings | None) -> bool:
    """A missing preset counts as Default, and a missing model matches any."""
    one, other = (settings or Settings(None, default()) for settings in (first, second))
    return one.digest == other.digest and same_model(one.model or other.model, other.model or one.model)


def clicks_in(tree: Tree) -> dict[str, Click]:
    """Every click that has not been withdrawn, by its key, oldest first."""
    clicks: dict[str, Click] = {}
    for step in tree.clicks:
        if step.call not in tree.withdrawn:
            clicks[step.call] = Click(clicks[step.call].first if step.call in clicks else step, step)
    return clicks


class PendingClicks:
    """The recorded clicks that this kernel has yet to replay."""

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
        # Clicks before the first call are part of the state that the run begins in, and need no replay.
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
        while anchor and layout.is_deleted(anchor):
            anchor = self._call_before(anchor)
        if anchor is None:
            return True
        if home := layout.saved_cell_of(anchor):
            return home in executed
        # The saved notebook lacks the cell, so go by the cells that have run.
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
