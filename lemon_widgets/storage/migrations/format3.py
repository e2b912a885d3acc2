"""Makes steps for a file of format 3. A step records one call or click, and the session's state after it.

Format 3 has none. Its records are read in order as one long run of a notebook, which goes back wherever a
turn branches off. What no call in the code accounts for was done in a panel, and becomes a click.
"""

from dataclasses import dataclass, replace
from typing import Any

from lemon_widgets.presets.settings import Settings
from lemon_widgets.presets.starters import default
from lemon_widgets.storage.keys import IN_FORCE, chat_key, is_choice, key_of
from lemon_widgets.storage.lines import checked, named, validated
from lemon_widgets.storage.records import (
    Click,
    CompactionRecord,
    Damage,
    Defaults,
    Facts,
    HistoryRecord,
    Record,
    Step,
    TurnRecord,
    Withdrawal,
)
from lemon_widgets.storage.tree import Tree, settings_record


@dataclass(frozen=True, kw_only=True)
class _Origin:
    """The code that made a turn or a history."""

    cell: str | None = None
    n: int = 0
    line: str | None = None
    source: str = ""


@dataclass(frozen=True, kw_only=True)
class _State:
    """A `state` record: the parts of the session's state that changed. An empty `head` means the same turn."""

    head: str | None = ""
    settings: str | None = None
    tools: tuple[str, ...] | None = None
    call: str | None = None


class Events:
    """What format 3 has in place of steps, gathered while a file is read."""

    def __init__(self) -> None:
        self._events: list[tuple[_State | Record, _Origin | None]] = []

    def take(self, value: dict[str, Any]) -> list[Record]:
        """The present records of a state, a turn, a history or a compaction."""
        if value["type"] == "state":
            self._events.append((validated(_State, value), None))
            return []
        record, origin = checked(value), value.get("origin")
        self._events.append((record, validated(_Origin, origin) if isinstance(origin, dict) else None))
        return [record]

    def steps(self, tree: Tree) -> list[Record]:
        """The records to add to a tree that has no steps. The same file always gives the same ones."""
        upgrade = _Upgrade(tree)
        for record, origin in self._events:
            if isinstance(record, _State):
                upgrade.state(record)
            elif isinstance(record, HistoryRecord) and origin and record.end in tree.nodes:
                upgrade.history(record, origin)
            elif isinstance(record, CompactionRecord) and record.manual:
                upgrade.compaction(record)
            elif isinstance(record, TurnRecord) and record.reply:
                upgrade.turn(record, record.reply, origin)
        return upgrade.finish()


class _Upgrade:
    """Builds the steps from the events of format 3, which it is given in order."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._records: list[Record] = []
        self._run: list[Step] = []
        self._now = Step(id="", call="")
        self._began_with: str | None = None
        self._chose_first = False
        self._cells: set[str | None] = set()

    def state(self, record: _State) -> None:
        if (record.head and record.head not in self._tree.nodes) or (
            record.settings and record.settings not in self._tree.settings
        ):
            raise Damage("a state refers to what no line defines")
        changes: dict[str, object] = {"head": record.head} if record.head != "" else {}
        changes |= {"settings": record.settings} if record.settings else {}
        changes |= {"tools": tuple(sorted(set(record.tools)))} if record.tools is not None else {}
        after = replace(self._now, **changes)  # type: ignore[arg-type]
        if record.call:
            key, _, cell = record.call.partition("@")
            self._chose_first |= key.startswith("settings:") and not self._began_with
            key = key_of("load", after.head) if key.startswith("head:") else key
            self._add(after, key, _Origin(cell=cell or None))
        elif after.head != self._now.head:
            self._add(after, IN_FORCE)  # a replay wrote these too, so only a turn that follows proves a click
        elif after != self._now:
            self._add(after, click="choose")

    def history(self, record: HistoryRecord, origin: _Origin) -> None:
        self._go_back(record.parent, origin)
        self._add(replace(self._now, head=record.end), key_of("history", record.digest), origin)

    def compaction(self, record: CompactionRecord) -> None:
        if record.at == self._now.head:
            self._add(self._now, key_of("compact"), _Origin())

    def turn(self, record: TurnRecord, reply: Facts, origin: _Origin | None) -> None:
        node, settings = self._tree.nodes[record.id], self._tree.settings[reply.settings]
        if origin:
            self._go_back(record.parent, origin)
        if self._run and self._run[-1].call == IN_FORCE and self._run[-1].head == record.parent:
            self._run.pop()
            self._add(self._now, click="open")
        if not reply.one_off:
            self._began_with = self._began_with or reply.settings
            self._settle_on(reply.settings)
        left_with = reply.next_settings or (self._now.settings if reply.one_off else reply.settings)
        after = replace(self._now, head=record.id, settings=left_with, tools=reply.tools)
        if origin:
            key = chat_key(node.messages[0].text, reply.schema, settings.digest if reply.one_off else None)
            self._add(after, key, origin)
        else:
            self._add(after, click="say")

    def finish(self) -> list[Record]:
        kept = {step.call for step in self._run}
        clicks = dict.fromkeys(step.call for step in self._records if isinstance(step, Step) and step.click)
        withdrawals = [Withdrawal(call=key) for key in clicks if key not in kept]
        return [*self._defaults(), *self._records, *withdrawals]

    def _defaults(self) -> list[Record]:
        """The first settings. Format 3 lacks those before a first `change_preset`, so Default is assumed."""
        first = self._tree.settings[self._began_with] if self._began_with else None
        if self._chose_first:
            record = settings_record(Settings(first.model if first else None, default()))
            return [record, Defaults(settings=record.id)]
        return [Defaults(settings=self._began_with)] if self._began_with else []

    def _settle_on(self, key: str) -> None:
        """Add a click on a preset, if a turn was asked under other settings than the steps so far give."""
        if self._now.settings and self._now.settings != key:
            running, used = self._tree.settings[self._now.settings], self._tree.settings[key]
            if not replace(running, model=running.model or used.model).answers_as(used):
                self._add(replace(self._now, settings=key), click="preset")

    def _go_back(self, parent: str | None, origin: _Origin) -> None:
        """Drop the steps that a call replaces, except changes of settings and tools, which still apply."""
        again = origin.cell is not None and origin.n == 0 and origin.cell in self._cells
        self._cells.add(origin.cell)
        if parent == self._now.head and not again:
            return
        heads = [None, *(step.head for step in self._run)]
        moves = [index for index, step in enumerate(self._run) if step.head != heads[index]]
        own = [index for index in moves if again and self._run[index].cell == origin.cell]
        cut = next(
            iter(own or [index for index in reversed(moves) if heads[index] == parent]), len(self._run)
        )
        dropped, self._run[cut:] = self._run[cut:], []
        for step in dropped:
            if (step.source is not None and is_choice(step.call)) or step.click in ("choose", "preset"):
                self._append(step, head=heads[cut])
        self._now = replace(self._now, head=parent)
        if heads[cut] != parent:
            self._add(self._now, click="open")

    def _add(
        self, after: Step, key: str | None = None, origin: _Origin | None = None, click: Click | None = None
    ) -> None:
        self._now = after
        call = key or key_of("click", len(self._records), after.head, after.settings)
        site = {"cell": origin.cell, "line": origin.line, "source": origin.source} if origin else {}
        self._append(after, call=call, click=click, **site)

    def _append(self, step: Step, **changes: Any) -> None:
        self._run.append(
            named(replace(step, id="", after=self._run[-1].id if self._run else None, **changes))
        )
        self._records.append(self._run[-1])
