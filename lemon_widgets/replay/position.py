"""A session's state between two calls, and changes to its settings and tools."""

from dataclasses import replace
from typing import NamedTuple

from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import Chosen, Step
from lemon_widgets.storage.tree import Tree

# Names, each with whether it is switched on.
_Switches = tuple[tuple[str, bool], ...]


class Position(NamedTuple):
    """All that decides what the next call is sent: the conversation's last turn (`head`), settings and tools."""

    head: str | None = None
    # None until something has settled the model or the preset.
    settings: Settings | None = None
    tools: tuple[str, ...] = ()
    # The ids of the user's changes to the summary since the last turn.
    edits: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()

    def equals(self, other: "Position") -> bool:
        is_alike = self._replace(settings=None) == other._replace(settings=None)
        return is_alike and same_settings(self.settings, other.settings)

    def at(self, head: str | None, edits: tuple[str, ...] = ()) -> "Position":
        return self._replace(head=head, edits=edits)

    def with_tools_of(self, other: "Position") -> "Position":
        return self._replace(tools=other.tools, blocked=other.blocked)

    def chosen(self, journal: Journal) -> Chosen:
        """Its settings and tools as a session file holds them."""
        settings = journal.settings_id(self.settings) if self.settings else None
        return Chosen(settings=settings, tools=self.tools, blocked=self.blocked)

    def filled(self, defaults: Settings | None) -> "Position":
        """This position, with a missing model or missing settings taken from `defaults`."""
        if not defaults or (self.settings and (self.settings.model or not defaults.model)):
            return self
        return self._replace(
            settings=replace(self.settings, model=defaults.model) if self.settings else defaults
        )


def same_settings(first: Settings | None, second: Settings | None) -> bool:
    """Whether both make the same requests, and their presets have the same id and name."""
    if first is second or not (first and second):
        return first is second
    names = [(settings.preset.id, settings.preset.name) for settings in (first, second)]
    return names[0] == names[1] and first.answers_as(second)


def position_after(step: Step | None, tree: Tree) -> Position:
    """The position that a recorded call or click led to. With no step, that of an empty session."""
    if step is None:
        return Position().filled(tree.defaults)
    settings = tree.settings[step.settings] if step.settings else None
    return Position(step.head, settings, step.tools, step.edits, step.blocked).filled(tree.defaults)


def position_before(step: Step, tree: Tree) -> Position:
    return position_after(tree.steps[step.after] if step.after else None, tree)


class Choice(NamedTuple):
    """A change of the model, the preset or the tools, which can be applied to any position."""

    model: str | None = None
    # Its model is ignored. It is `Settings` so as to name the options that a session file left out.
    preset: Settings | None = None
    # MCP servers and tools, each with whether it is switched on. `only` first switches all tools off.
    servers: _Switches = ()
    tools: _Switches = ()
    only: bool = False
    # Tools, each with whether it is blocked. `only_blocked` first lifts every block.
    blocked: _Switches = ()
    only_blocked: bool = False

    @classmethod
    def between(cls, before: Position, after: Position) -> "Choice":
        """The least change that leads from one position's settings and tools to the other's."""
        old, new = before.settings, after.settings
        change = cls(
            tools=_switches(before.tools, after.tools), blocked=_switches(before.blocked, after.blocked)
        )
        if new is None or same_settings(old, new):
            return change
        model = None if old and same_model(old.model, new.model) else new.model
        if old and old.preset.replace(mcp_server_ids=new.preset.mcp_server_ids) == new.preset:
            servers = _switches(old.preset.mcp_server_ids, new.preset.mcp_server_ids)
            return change._replace(model=model, servers=servers)
        return change._replace(model=model, preset=new)

    def applied(self, position: Position) -> Position:
        blocked = _switched(() if self.only_blocked else position.blocked, self.blocked)
        tools = _switched(() if self.only else position.tools, self.tools)
        position = position._replace(tools=tuple(t for t in tools if t not in blocked), blocked=blocked)
        if not self.changes_settings:
            return position
        current = position.settings or Settings(None, default())
        settings = replace(self.preset or current, model=self.model or current.model)
        if self.servers:
            servers = _switched(settings.preset.mcp_server_ids, self.servers)
            settings = Settings(settings.model, settings.preset.replace(mcp_server_ids=servers))
        return position._replace(settings=settings)

    @property
    def changes_settings(self) -> bool:
        return bool(self.model or self.preset or self.servers)

    @property
    def words(self) -> str:
        """The change as a notice names it."""
        tools = {name: "off" if blocks else "on demand" for name, blocks in self.blocked}
        tools |= {name: "on" if on else tools.get(name, "on demand") for name, on in self.tools}
        parts = [
            f"the model {self.model}" if self.model else "",
            f"the preset {self.preset.preset.name}" if self.preset else "",
            *(f"{name} {'on' if on else 'off'}" for name, on in self.servers),
            *(f"{name} {state}" for name, state in tools.items()),
        ]
        return ", ".join(filter(None, parts))

    def without(self, later: "Choice") -> "Choice":
        """What is left of this choice once `later` has been made."""
        return Choice(
            None if later.model else self.model,
            None if later.preset else self.preset,
            () if later.preset else _others(self.servers, later.servers),
            () if later.only else _others(self.tools, later.tools),
            blocked=() if later.only_blocked else _others(self.blocked, later.blocked),
        )

    def then(self, later: "Choice") -> "Choice":
        """One choice that does what this and `later` do. Neither may have `only` or `only_blocked`."""
        left = self.without(later)
        return Choice(
            later.model or left.model,
            later.preset or left.preset,
            left.servers + later.servers,
            left.tools + later.tools,
            blocked=left.blocked + later.blocked,
        )


def _others(switches: _Switches, later: _Switches) -> _Switches:
    return tuple(switch for switch in switches if switch[0] not in dict(later))


def _switches(before: tuple[str, ...], after: tuple[str, ...]) -> _Switches:
    return tuple((name, name in after) for name in sorted(set(before) ^ set(after)))


def _switched(names: tuple[str, ...], switches: _Switches) -> tuple[str, ...]:
    return tuple(sorted(name for name, on in (dict.fromkeys(names, True) | dict(switches)).items() if on))
