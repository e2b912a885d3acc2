"""The Tools tab: every tool with its switch for On, On demand or Off, grouped by server."""

from collections.abc import Iterable
from typing import Any

from lemon_widgets.context import table_tool
from lemon_widgets.replay.position import Choice
from lemon_widgets.session.choosing import choose_tools, switch_off
from lemon_widgets.session.snapshot import Snapshot, ToolState
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value

_ABOUT = 200  # characters


class ToolsPart(Part):
    def wants(self) -> dict[str, Any]:
        return {"tools": True}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        assert now.tools, "the snapshot was taken with the tools"
        tools, wanted = now.tools.tools, now.preset.mcp_server_ids
        groups = [_group("Your functions", (tool for tool in tools if tool.in_catalogue and not tool.server))]
        for name, state in now.tools.servers.items():
            failure, on = now.tools.failures.get(name, ""), name in wanted
            about = {"on": on, "state": "failed" if failure else state, "failure": failure if on else ""}
            groups.append(_group(name, (tool for tool in tools if tool.server == name), about))
        absent = {tool.name: tool for tool in tools if not tool.in_catalogue}
        if not any(tool.in_catalogue and tool.name == table_tool.NAME for tool in tools):
            own = absent.pop(table_tool.NAME, ToolState(table_tool.NAME, "", None, False, False))
            built_in = own._replace(description=table_tool.DESCRIPTION, enabled=False)
            groups.append(_group("For attached tables", [built_in]) | {"built_in": True})
        groups.append(_group("Not in the catalogue now", absent.values()))
        shown = [group for group in groups if group["server"] or group["tools"]]
        return {"tools": {"groups": shown, "window": now.window, "unlisted": not now.tools.is_listed}}

    @action(waits=True, at_once="_switch_off")
    def set_tool(self, name: str, state: str) -> None:
        lifted = tuple((each, False) for each in self._blocked_as(name))
        self._state.run(choose_tools, "", Choice(tools=((name, state == "on"),), blocked=lifted))

    def _switch_off(self, name: str, state: str) -> bool:
        """Off, and the way back from it, hold at once. Returns whether that is all there is to do."""
        is_off = state == "off"
        switch_off(self._state, dict.fromkeys([name] if is_off else self._blocked_as(name), is_off))
        return is_off

    def _blocked_as(self, name: str) -> tuple[str, ...]:
        tools = self._session.snapshot(tools=True).tools
        return next((tool.blocked_as for tool in (tools.tools if tools else ()) if tool.name == name), ())

    @action(waits=True)
    def set_server(self, name: str, on: bool) -> None:
        preset = self._session.preset
        self._session.change_preset(preset.replace(mcp_server_ids=_toggled(preset.mcp_server_ids, name, on)))
        self._session.list_tools()

    @action(waits=True)
    def list_tools(self) -> None:
        self._session.list_tools()

    @action(waits=False)
    def revoke(self, name: str) -> Value:
        self._session.revoke_approval(name)
        return {"said": f"{name} asks first again."}


def _group(title: str, tools: Iterable[ToolState], server: Value | None = None) -> Value:
    rows = [
        {
            "name": tool.name,
            "about": tool.description[:_ABOUT] + ("…" if len(tool.description) > _ABOUT else ""),
            "state": "off" if tool.blocked_as else "on" if tool.enabled else "demand",
            "tokens": tool.tokens,
            "asks": tool.asks_first,
            "always": tool.always_allowed,
            "evicted": tool.evicted,
        }
        for tool in tools
    ]
    return {"title": title, "server": server, "tools": rows}


def _toggled(names: Iterable[str], name: str, on: bool) -> list[str]:
    return sorted({*names, name} if on else set(names) - {name})
