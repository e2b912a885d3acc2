"""The server, the model picker and the meter."""

from typing import Any

import ipywidgets

from lemon_widgets.backends.protocol import Model
from lemon_widgets.session import changing
from lemon_widgets.session.core import Core
from lemon_widgets.widgets.panel import Panel, row, set_choices
from lemon_widgets.widgets.views import Buttons, View, button


class ModelPanel(Panel):
    """The model picker, with Load, Unload and Download, and a meter of the window."""

    def _build(self) -> list[Any]:
        core = self._core
        self._server, self._mark, self._problem = View("badge"), View("badge"), View("text")
        self._meter = View("meter").add_class("lw-meter-box")
        self._picker = ipywidgets.Dropdown(description="Model").add_class("lw-model")
        self._on_edit(
            self._picker, lambda name: self._act(changing.select_model(core, name)) if name else None
        )
        self._buttons = Buttons(
            main=self._load_or_download, unload=lambda: self._act(changing.unload_model(core))
        )
        return [row(self._server, self._picker, self._buttons, self._mark, self._meter), self._problem]

    def _load_or_download(self) -> None:
        core, model = self._core, self._core.runtime.info
        if model and not model.downloaded:
            self._act(changing.download_model(core, model.name))
        else:
            self._act(changing.change_preset(core, None, load=True))

    def _draw(self) -> None:
        core, runtime = self._core, self._core.runtime
        server, model = runtime.server, runtime.info
        label = server.backend.label if server.backend else "Connecting…"
        offline = server.problem is not None
        self._server.show(
            text="No server" if offline else label,
            tone="bad" if offline else "good" if server.backend else "",
        )
        self._problem.show(text=server.problem if server.problem != core.events.status else "", tone="bad")
        options = [(self._label(listed), listed.name) for listed in server.models]
        if not model:
            options.insert(0, (runtime.model or "No model", ""))
        set_choices(self._picker, options, model.name if model else "")
        loaded, missing = bool(server.in_memory(runtime.name)), bool(model and not model.downloaded)
        usable = bool(model and server.backend and server.backend.loads_models) and not offline
        self._buttons.offer(
            button("main", "Download" if missing else "Load", disabled=loaded or not usable or core.busy),
            None if self._nested else unload_button(core),
        )
        stale = runtime.diff(core.draft or runtime.preset).kind == "reload"
        self._mark.show(text="needs reload" if stale else "", tone="warn")
        self._draw_meter()

    def _label(self, model: Model) -> str:
        if self._core.runtime.server.in_memory(model.name):
            return f"{model.name} (loaded)"
        size = f", {model.size / 1e9:.1f} GB" if model.size else ""
        return model.name if model.downloaded else f"{model.name} (to download{size})"

    def _draw_meter(self) -> None:
        core = self._core
        frame = core.frame([{"role": "user", "content": ""}])
        prompt = core.last_prompt if core.turn and core.last_prompt else core.context.preview(frame)[0]
        parts = dict(prompt.parts)
        if core.last_prompt and core.context.view(frame.window).summarised:
            parts["recalled"] = core.last_prompt.parts["recalled"]
        reserve = core.context.budget(frame).reserve if frame.window else 0
        self._meter.show(parts=parts, reserve=reserve, window=frame.window)


def unload_button(core: Core) -> dict[str, Any]:
    server = core.runtime.server
    usable = server.backend and server.backend.loads_models and server.in_memory(core.runtime.name)
    return button("unload", "Unload", disabled=not usable)
