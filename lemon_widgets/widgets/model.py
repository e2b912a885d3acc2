"""The server, the model picker and the meter."""

from typing import Any

import ipywidgets

from lemon_widgets.backends.protocol import Model
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widgets.panel import Panel, row, set_choices
from lemon_widgets.widgets.views import Buttons, View, button


class ModelPanel(Panel):
    """The model picker, with Load, Unload and Download, and a meter of the window."""

    def _build(self) -> list[Any]:
        session = self._session
        self._server, self._mark, self._problem = View("badge"), View("badge"), View("text")
        self._meter = View("meter").add_class("lw-meter-box")
        self._picker = ipywidgets.Dropdown(description="Model").add_class("lw-model")
        self._on_edit(
            self._picker,
            lambda name: self._act(lambda: session.select_model(name), self._drop_draft) if name else None,
        )
        self._buttons = Buttons(main=self._load_or_download, unload=lambda: self._act(session.unload_model))
        return [row(self._server, self._picker, self._buttons, self._mark, self._meter), self._problem]

    def _drop_draft(self, _result: object) -> None:
        self._desk.draft = None

    def _load_or_download(self) -> None:
        session, model = self._session, self._session.snapshot().model
        if model and not model.downloaded:
            self._act(lambda: session.download_model(model.name))
        else:
            self._act(session.load_model, self._drop_draft)

    def _draw(self) -> None:
        now = self._session.snapshot(preset=self._desk.draft or self._session.snapshot().preset, message="")
        server, model = now.server, now.model
        label = server.label or "Connecting…"
        offline = server.problem is not None
        self._server.show(
            text="No server" if offline else label,
            tone="bad" if offline else "good" if server.label else "",
        )
        self._problem.show(
            text=server.problem if server.problem != (self._desk.message or [now.line])[0] else "", tone="bad"
        )
        options = [(_label(listed, now), listed.name) for listed in server.models]
        if not model:
            options.insert(0, (now.model_name or "No model", ""))
        set_choices(self._picker, options, model.name if model else "")
        loaded, missing = now.model_name in server.loaded, bool(model and not model.downloaded)
        usable = bool(model and server.loads_models) and not offline
        self._buttons.offer(
            button("main", "Download" if missing else "Load", disabled=loaded or not usable or now.busy),
            None if self._nested else unload_button(now),
        )
        stale = now.diff and now.diff.kind == "reload"
        self._mark.show(text="needs reload" if stale else "", tone="warn")
        if context := now.context:
            parts = dict(context.last_sent if now.live and context.last_sent else context.prompt.parts)
            if context.last_sent and now.conversation.summarised:
                parts["recalled"] = context.last_sent["recalled"]
            self._meter.show(parts=parts, reserve=context.reserve, window=now.window)


def _label(model: Model, now: Snapshot) -> str:
    if model.name in now.server.loaded:
        return f"{model.name} (loaded)"
    size = f", {model.size / 1e9:.1f} GB" if model.size else ""
    return model.name if model.downloaded else f"{model.name} (to download{size})"


def unload_button(now: Snapshot) -> dict[str, Any]:
    return button(
        "unload", "Unload", disabled=not (now.server.loads_models and now.model_name in now.server.loaded)
    )
