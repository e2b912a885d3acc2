"""The catalogue with its checkboxes, and the state of each server."""

from typing import Any

from lemon_widgets.context.prompt import schema_cost
from lemon_widgets.session import changing
from lemon_widgets.tools.tool import schema_of
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.views import Action, View


class ToolsPanel(Panel):
    """Search, a checkbox and a token cost for each tool, and the MCP servers."""

    def _build(self) -> list[Any]:
        self._view = View("tools", lambda action: self._act(self._handle(action)))
        return [self._view]

    async def _handle(self, action: Action) -> None:
        core = self._core
        match action:
            case {"type": "tool", "name": str(name), "on": bool(on)}:
                changing.set_enabled_tools(core, _toggled(core.toolbox.enabled, name, on))
            case {"type": "server", "name": str(name), "on": bool(on)}:
                preset = core.runtime.preset
                servers = sorted(_toggled(preset.mcp_server_ids, name, on))
                await changing.change_preset(core, preset.replace(mcp_server_ids=servers))
                await changing.open_tools(core)
            case {"type": "start"}:
                await changing.open_tools(core)

    def _draw(self) -> None:
        core, toolbox = self._core, self._core.toolbox
        enabled, wanted = set(toolbox.enabled), core.runtime.preset.mcp_server_ids
        tools = [
            {
                "name": name,
                "about": entry.tool.description[:200],
                "on": name in enabled,
                "tokens": schema_cost(schema_of(entry.tool, name), core.context.counter),
                "marks": [
                    *filter(None, [entry.server]),
                    *["asks first"] * entry.needs_approval,
                    *["evicted"] * (name in enabled & toolbox.evicted),
                ],
            }
            for name, entry in toolbox.catalogue.items()
        ]
        inert = {"about": "", "on": True, "tokens": 0, "marks": ["not in the catalogue"]}
        tools += [{"name": name} | inert for name in sorted(enabled - set(toolbox.catalogue))]
        states = dict.fromkeys(wanted, "not added") | {
            key: source.state for key, source in toolbox.sources.items()
        }
        servers = [
            {"name": key, "state": state, "on": key in wanted} for key, state in sorted(states.items())
        ]
        self._view.show(
            tools=tools, servers=servers, window=core.runtime.window, unlisted=wanted != toolbox.opened
        )


def _toggled(names: Any, name: str, on: bool) -> set[str]:
    return {*names, name} if on else set(names) - {name}
