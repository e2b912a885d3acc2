"""Saving and restoring the settings and the enabled tools, without a write when Run All only repeats them."""

import contextlib
from typing import Any, Literal

from lemon_widgets.errors import PresetError
from lemon_widgets.events import Events
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.records import Record
from lemon_widgets.history.tree import Node, Tree
from lemon_widgets.messages import fingerprint
from lemon_widgets.presets.settings import Settings, effect_of
from lemon_widgets.runtime import Runtime
from lemon_widgets.session.notebook import Site
from lemon_widgets.session.replay import Replay
from lemon_widgets.tools.toolbox import Toolbox

Part = Literal["settings", "tools", "head"]


def call_of(part: Part, site: Site | None, *arguments: Any) -> str | None:
    """The mark by which a call in code is known again. A click has none."""
    return f"{part}:{fingerprint(arguments)[:10]}@{site.cell or ''}" if site else None


class SavedState:
    def __init__(
        self, journal: Journal, runtime: Runtime, toolbox: Toolbox, replay: Replay, events: Events
    ) -> None:
        self._journal, self._runtime, self._toolbox, self._events = journal, runtime, toolbox, events
        self._replay = replay
        self._tools_rewound = False
        # Replayed calls, whose effect is in memory only, by the part of the state that they changed.
        self._held: dict[str, str] = {}
        self._made: dict[tuple[str, str], tuple[str | None, int]] = {}

    def restore(self, tree: Tree) -> None:
        """Take a file's enabled tools, model and preset. Opening and `load` both come here."""
        self._toolbox.set_enabled(tree.tools)
        if tree.settings_id:
            settings = self.whole(tree.settings[tree.settings_id])
            self._runtime.assume(settings.model, settings.preset)

    def whole(self, settings: Settings) -> Settings:
        """Recorded settings with the options that the file leaves out, if the preset is at hand."""
        tree = self._journal.tree
        key = next((key for key, recorded in tree.settings.items() if recorded is settings), None)
        if key is None or not tree.withheld[key]:
            return settings
        with contextlib.suppress(PresetError):
            contents = self._runtime.store.read()
            for preset in (*contents.presets.values(), *contents.links.values()):
                if preset.id == settings.preset.id and effect_of(preset) == tree.effects[key]:
                    return Settings(settings.model, preset)
        self._events.notice(
            f"{settings.preset.name} is restored without {', '.join(tree.withheld[key])}: a session file "
            "carries no paths, keys or addresses. Apply the preset again to bring them back.",
            once=True,
        )
        return settings

    def replays(self, call: str | None, site: Site | None) -> bool:
        """Whether a call repeats a recorded one: in a run that has changed nothing, or in a cell run again."""
        if not (call and site):
            return False
        self._held.pop(part := call.partition(":")[0], None)
        now = site.run, len(self._journal.tree.nodes)
        run, nodes = self._made.setdefault((site.cell, call), now) if site.cell else now
        again = run != site.run and nodes < now[1]
        if not ((again or not self._journal.has_written) and self._was_recorded(call)):
            return False
        self._held[part] = call
        self._tools_rewound |= part == "tools"
        return True

    def _was_recorded(self, call: str) -> bool:
        """The same call in another cell is a new one, unless the run is on its way through recorded turns."""
        what, _, cell = call.partition("@")
        cells = {
            there
            for that, _, there in (key.partition("@") for key in self._journal.tree.calls)
            if that == what
        }
        midway = self._replay.cursor.depth and self._replay.has_pending()
        return bool(cells and (not cell or midway or cells & {cell, ""}))

    def is_held(self, call: str | None) -> bool:
        return call in self._held.values()

    def caught_up(self, span: list[Node]) -> None:
        """After a replayed turn: take what its tools did, as they are not run again."""
        for node in span if self._tools_rewound else ():
            if (before := self._journal.tree.tools_before.get(node)) is not None:
                after = set(node.reply["tools"])
                self._toolbox.set_enabled(
                    set(self._toolbox.enabled) - (set(before) - after) | (after - set(before))
                )
        self._held.clear()

    def changes(self, call: str | None = None) -> list[Record]:
        """The state record that brings the log up to date, if it needs one."""
        journal, runtime = self._journal, self._runtime
        changes: Record = {}
        if journal.head is not journal.tree.head:
            changes["head"] = journal.head.id
        key = journal.settings_id(runtime.settings) if runtime.model or runtime.bound else None
        if key and key != journal.tree.settings_id:
            changes["settings"] = key
        if self._toolbox.enabled != journal.tree.tools:
            changes["tools"] = self._toolbox.enabled
        if call and (changes or call not in journal.tree.calls):
            changes["call"] = call
        self._held.clear()
        self._tools_rewound = False
        return [{"type": "state", **changes}] if changes else []

    def save(self, call: str | None = None) -> None:
        """Raises `SessionFileError` if the file cannot be written."""
        if not self._journal.tree.records and call and not self._is_changed():
            self._journal.add({"type": "state", "call": call})  # it waits for the first real change
            return
        with self._journal.writing():
            self._journal.add(*self.changes(call))
        self._journal.check()

    def _is_changed(self) -> bool:
        return bool(self._toolbox.enabled or self._runtime.bound or self._runtime.model)

    def settle(self) -> None:
        """On closing: a run that replayed only some of the recorded calls has changed the state after all."""
        journal = self._journal
        last = {call.partition(":")[0]: call for call in journal.tree.calls}
        partial = any(
            last[part].partition("@")[0] != call.partition("@")[0] for part, call in self._held.items()
        )
        if partial or journal.problem or journal.head is not journal.tree.head:
            journal.write(*self.changes())
        if journal.problem:
            self._events.notice(f"The session is closed with changes that are not saved. {journal.problem}")
