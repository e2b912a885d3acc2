"""The tools that a session has, those that are enabled, and the meta tools with which a model enables others.

The *catalogue* is every tool that is not blocked. Only the enabled ones are sent with their schemas, and the
rest are listed by name. An enabled tool is *evicted* when its schema is left out for lack of tokens.
"""

import asyncio
import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import BeforeValidator

from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.status import Status
from lemon_widgets.tools.listing import best_matches, listing
from lemon_widgets.tools.tool import Tool, ToolFailure, code_of, schema_of, tool_of

META_TOOLS = ("enable_tool", "disable_tool", "get_tool_schema")
BUILT_IN = "lemonade"


def _one_as_list(value: object) -> object:
    """A list written as text stays text, so that it is refused and then mended as any argument is."""
    return [value] if isinstance(value, str) and not value.lstrip().startswith("[") else value


# Small models often send one name where a list is due.
Names = Annotated[list[str], BeforeValidator(_one_as_list)]


@dataclass(frozen=True)
class ToolEntry:
    """A tool in the catalogue. `server` is the id of its MCP server, or None for the user's own function."""

    tool: Tool
    server: str | None = None
    needs_approval: bool = False


class ToolServer(Protocol):
    """An MCP server, or the built-in Lemon-Tools."""

    state: str
    # The server has said that its tools have changed since `entries` was last called.
    has_new_tools: bool
    failure: str

    @property
    def listed(self) -> list[ToolEntry] | None:
        """Its tools as it last gave them, or None if it has not yet."""

    async def entries(self) -> list[ToolEntry]:
        """Its tools, after starting it if need be. Raises `LemonError` if the server is dead."""

    async def close(self) -> None: ...


class _Named(NamedTuple):
    served: list[list[ToolEntry]]
    listed: dict[str, ToolEntry]
    allowed: dict[str, ToolEntry]
    withheld: frozenset[str]


class Toolbox:
    def __init__(
        self,
        status: Status,
        sources: dict[str, ToolServer],
        wanted: Callable[[], tuple[str, ...]] = tuple,
        off: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`wanted` gives the servers of the running preset, and `off` the tools that are Off in the panel."""
        self.functions: dict[str, ToolEntry] = {}
        self.sources = sources
        self.evicted: set[str] = set()
        # Like the meta tools, these need no enabling.
        self._attached: dict[str, Tool] = {}
        self.blocked: tuple[str, ...] = ()
        self._status, self._wanted, self._off = status, wanted, off
        # The servers of the request in hand, whose preset may not be the running one.
        self._opened: tuple[str, ...] | None = None
        self._named: _Named | None = None
        self._enabled: dict[str, None] = {}  # least recently used first
        self._this_turn: set[str] = set()
        self._complete = False
        self._listing = ""
        self._scope: object = None
        self._code: dict[str, str] = {}

    @property
    def enabled(self) -> list[str]:
        return sorted(self._enabled)

    @property
    def withheld(self) -> frozenset[str]:
        """The names that the model must not see or call: those that code has blocked, and those that are Off."""
        return frozenset({*self.blocked, *self._off()})

    def set_enabled(self, names: Iterable[str]) -> None:
        wanted = dict.fromkeys(sorted(set(names).difference(self.blocked)))
        self._enabled = {name: None for name in self._enabled if name in wanted} | wanted
        self.evicted.clear()

    def set_blocked(self, names: tuple[str, ...]) -> None:
        if names != self.blocked:
            self.blocked, self._named = names, None
            self.set_enabled(self._enabled)

    def set_attached(self, tools: dict[str, Tool]) -> None:
        """Offer the tools that this turn's attachments bring, in place of the last turn's."""
        self._attached = tools

    def offering(self, names: Iterable[str], blocked: tuple[str, ...]) -> "Toolbox":
        """The same tools with others enabled and blocked, in a box that the session does not share."""
        box = Toolbox(Status(), self.sources, lambda: self.server_ids)
        box.functions, box.blocked = self.functions, blocked
        box.set_enabled(names)
        return box

    def add(self, tool: Tool) -> None:
        if tool.name in META_TOOLS:
            raise LemonError(f"{tool.name} is the name of a built-in tool. Choose another.")
        self.functions[tool.name] = ToolEntry(tool)
        self._code.pop(tool.name, None)
        self._named = None
        self._status.changed()

    async def put_source(self, server_id: str, source: ToolServer) -> None:
        """Add a server, in place of one with the same id."""
        if old := self.sources.get(server_id):
            await old.close()
        self.sources[server_id] = source

    def code_digest(self, names: Iterable[str]) -> str | None:
        """A digest of the code of these functions, or None if none of them is the user's own."""
        own = sorted(self.functions.keys() & set(names))
        for name in own:
            if name not in self._code:
                self._code[name] = fingerprint(code_of(self.functions[name].tool))
        return fingerprint([self._code[name] for name in own])[:8] if own else None

    def schemas_digest(self, names: Iterable[str]) -> str | None:
        """A digest of what the model is told of these functions, or None if none of them is the user's own."""
        tools = [self.functions[name].tool for name in sorted(self.functions.keys() & set(names))]
        return fingerprint([[tool.description, tool.parameters] for tool in tools])[:8] if tools else None

    @property
    def server_ids(self) -> tuple[str, ...]:
        return self._wanted() if self._opened is None else self._opened

    @property
    def listed(self) -> dict[str, ToolEntry]:
        """The tools by name, the blocked ones too."""
        return self._names().listed

    @property
    def catalogue(self) -> dict[str, ToolEntry]:
        """The tools that the model may know of."""
        return self._names().allowed

    @property
    def callable_names(self) -> set[str]:
        return {*META_TOOLS, *self._attached, *self.catalogue}

    def _names(self) -> _Named:
        served = [self.sources[key].listed or [] for key in self.server_ids if key in self.sources]
        withheld = self.withheld
        if not self._named or (self._named.served, self._named.withheld) != (served, withheld):
            listed = self._by_name([entry for entries in served for entry in entries])
            # A block by the short name still applies after a clash has given the tool a longer one.
            allowed = {n: e for n, e in listed.items() if {n, e.tool.name}.isdisjoint(withheld)}
            self._named = _Named(served, listed, allowed, withheld)
        return self._named

    def _by_name(self, served: list[ToolEntry]) -> dict[str, ToolEntry]:
        """The tools under unique names. Where two clash, a server's tool gets the server's id as a prefix."""
        taken = Counter([*META_TOOLS, *self.functions, *(entry.tool.name for entry in served)])
        named, withheld = dict(self.functions), self.withheld
        for entry in served:
            name, long = entry.tool.name, safe_name(f"{entry.server}__{entry.tool.name}")
            clash = name in self.functions if entry.server == BUILT_IN else taken[name] > 1
            # A long name stays while it is enabled or blocked, even when the tool that it clashed with is away.
            name = long if clash or long in self._enabled or long in withheld else name
            named[safe_name(f"{name}.{entry.server}") if name in named else name] = entry
        return dict(sorted(named.items()))

    async def open(self, server_ids: tuple[str, ...]) -> None:
        """Learn the tools of these servers, and offer them until `follow_preset`. One that fails is reported."""
        served = await asyncio.gather(*map(self._entries, server_ids))
        self._opened, self._complete, self._named = server_ids, None not in served, None

    def follow_preset(self) -> None:
        self._opened = None

    async def follow_changes(self) -> None:
        if any(source.has_new_tools for key, source in self.sources.items() if key in self.server_ids):
            await self.open(self.server_ids)

    async def _entries(self, server_id: str) -> list[ToolEntry] | None:
        try:
            if server_id not in self.sources:
                raise LemonError(
                    f"The preset names the MCP server {server_id!r}. Add it with add_mcp_server()."
                )
            return await self.sources[server_id].entries()
        except LemonError as error:
            self._status.notice(str(error), once=True)
            return None

    async def stop(self, server_ids: Iterable[str]) -> None:
        await asyncio.gather(*(self.sources[key].close() for key in server_ids if key in self.sources))

    async def close(self) -> None:
        await self.stop(self.sources)

    def begin_turn(self, *, prune: bool) -> None:
        """Start a turn. With `prune`, disable the names that no function has, and that no server can have."""
        self._this_turn.clear()
        if not (missing := set(self._enabled) - set(self.listed)):
            return
        idle = {key: source for key, source in self.sources.items() if key not in self.server_ids}
        if others := [key for key in idle if key != BUILT_IN]:
            self._status.notice(f"The preset's mcp_server_ids leave out {', '.join(others)}.", once=True)
        missing -= {entry.tool.name for source in idle.values() for entry in source.listed or ()}
        if prune and missing and self.listed and self._complete and not others:
            self._enabled = {name: None for name in self._enabled if name not in missing}
            lacking = ", ".join(sorted(missing))
            self._status.notice(f"No longer enabled, because the catalogue lacks them: {lacking}.")

    def touch(self, name: str) -> None:
        """Enable a tool, bring it back if it was evicted, and make it the last to go."""
        self._enabled.pop(name, None)
        self._enabled[name] = None
        self._this_turn.add(name)
        self.evicted.discard(name)

    def introduce(self, request: str, scope: object, budget: int) -> list[str]:
        """Prepare the list of tools that the model is shown, within `budget` tokens.

        If not even the names fit, this returns lines on the best matches for `request`, to be sent beside it.
        Evicted tools come back when `scope`, the window and the conversation, has changed.
        """
        if scope != self._scope:
            self._scope, self.evicted = scope, set()
        descriptions = {name: entry.tool.description for name, entry in self.catalogue.items()}
        parameters = {
            name: entry.tool.parameters.get("properties") or () for name, entry in self.catalogue.items()
        }
        whole = listing(descriptions, parameters, budget)
        self._listing = f" The tools:\n{whole}" if whole else f" There are {len(descriptions)} tools."
        return [] if whole else best_matches(descriptions, request, budget)

    def meta_schemas(self) -> list[dict[str, Any]]:
        schemas = [schema_of(tool, name) for name, tool in self.meta_tools.items()]
        schemas[0]["function"]["description"] += self._listing
        return schemas

    def enabled_schemas(self) -> dict[str, dict[str, Any]]:
        sent = [name for name in self.enabled if name in self.catalogue and name not in self.evicted]
        return {name: schema_of(self.catalogue[name].tool, name) for name in sent}

    def eviction_order(self) -> tuple[list[str], list[str]]:
        """The tools that may be evicted, least recently used first: those not used in this turn, and the rest."""
        sent = [name for name in self._enabled if name in self.catalogue and name not in self.evicted]
        return [n for n in sent if n not in self._this_turn], [n for n in sent if n in self._this_turn]

    def evict(self, names: Iterable[str]) -> None:
        self.evicted.update(names)

    def entry(self, name: str) -> ToolEntry:
        if (own := self.meta_tools.get(name) or self._attached.get(name)) and name not in self.withheld:
            return ToolEntry(own)
        if name not in self.catalogue:
            raise ToolFailure(f"There is no tool {name!r}. {suggest(name, self.catalogue)}")
        return self.catalogue[name]

    @functools.cached_property
    def meta_tools(self) -> dict[str, Tool]:
        async def enable_tool(tools: Names) -> str:
            """Enable tools by name, so that you can call them."""
            return self._each(tools, self.touch, "enabled")

        async def disable_tool(tools: Names) -> str:
            """Disable tools that you no longer need."""
            return self._each(tools, lambda name: self._enabled.pop(name, None), "disabled")

        async def get_tool_schema(tool_name: str) -> str:
            """Show a tool's parameters."""
            return json.dumps(
                schema_of(self.entry(tool_name).tool, tool_name)["function"], ensure_ascii=False
            )

        return {t.name: t for t in (tool_of(enable_tool), tool_of(disable_tool), tool_of(get_tool_schema))}

    def _each(self, names: list[str], change: Callable[[str], object], outcome: str) -> str:
        lines = []
        for name in names:
            try:
                self.entry(name)
            except ToolFailure as unknown:
                lines.append(str(unknown))
                continue
            if name in self.catalogue:
                change(name)
            lines.append(f"{name} is {outcome if name in self.catalogue else 'always available'}.")
        return "\n".join(lines) or "No tool was named."


def safe_name(name: str) -> str:
    """A name that servers accept. One that had to change ends in a digest, which keeps it distinct."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name and 0 < len(name) <= 64 else f"{plain[:57]}_{fingerprint(name)[:6]}"
