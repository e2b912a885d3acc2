"""All the panels together."""

from typing import Any

import ipywidgets

from lemon_widgets import loop
from lemon_widgets.widgets.chat import ChatPanel
from lemon_widgets.widgets.context import ContextPanel
from lemon_widgets.widgets.model import ModelPanel
from lemon_widgets.widgets.panel import Panel, row
from lemon_widgets.widgets.presets import PresetPanel
from lemon_widgets.widgets.session import SessionPanel
from lemon_widgets.widgets.tools import ToolsPanel
from lemon_widgets.widgets.views import Styled

_TABS = {"Presets": PresetPanel, "Tools": ToolsPanel, "Context": ContextPanel, "Session": SessionPanel}


class Workbench(Panel):
    """The model picker, the four tabs and the chat. Displaying a `Session` shows one."""

    def _build(self) -> list[Any]:
        panels = [kind(self._session, _nested=True) for kind in _TABS.values()]
        self._tabs = ipywidgets.Tab(panels, titles=tuple(_TABS))
        self._tabs.observe(lambda _change: loop.soon(self._invalidate), "selected_index")
        columns = row(self._tabs, ChatPanel(self._session, _nested=True), style="lw-split")
        self.add_class("lw-workbench")
        return [ModelPanel(self._session, _nested=True), columns]

    def _arrange(self, widgets: list[Any], status: Styled | None) -> list[Any]:
        # Under the header it is in sight, however tall a tab grows.
        return [widgets[0], status, widgets[1]]

    def _draw(self) -> None:
        for index, panel in enumerate(self._tabs.children):
            if panel._visible != (index == self._tabs.selected_index):
                panel._visible = not panel._visible
                panel._invalidate()
