"""The catalogue with its checkboxes, and the state of each server."""

from typing import Any

from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.views import Action, View


class ToolsPanel(Panel):
    """Search, a checkbox and a token cost for each tool, and the MCP servers."""

    def _build(self) -> list[Any]:
        self._view = View("tools", lambda action: self._act(lambda: self._handle(action)))
        return [self._view]

    def _handle(self, action: Action) -> None:
        session = self._session
        match action:
            case {"type": "tool", "name": str(name), "on": bool(on)}:
                session.set_enabled_tools(_toggled(session.get_enabled_tools(), name, on))
            case {"type": "server", "name": str(name), "on": bool(on)}:
                servers = sorted(_toggled(session.preset.mcp_server_ids, name, on))
                session.change_preset(session.preset.replace(mcp_server_ids=servers))
                session.list_tools()
            case {"type": "start"}:
                session.list_tools()

    def _draw(self) -> None:
        now = self._session.snapshot(tools=True)
        if not (state := now.tools):
            return
        tools = [
            {
                "name": tool.name,
                "about": tool.description[:200],
                "on": tool.enabled,
                "tokens": tool.tokens,
                "marks": [
                    *filter(None, [tool.server]),
                    *["asks first"] * tool.asks_first,
                    *["evicted"] * tool.evicted,
                    *["not in the catalogue"] * (not tool.in_catalogue),
                ],
            }
            for tool in state.tools
        ]
        wanted = now.preset.mcp_server_ids
        servers = [{"name": key, "state": text, "on": key in wanted} for key, text in state.servers.items()]
        self._view.show(tools=tools, servers=servers, window=now.window, unlisted=not state.is_listed)


def _toggled(names: Any, name: str, on: bool) -> set[str]:
    return {*names, name} if on else set(names) - {name}
