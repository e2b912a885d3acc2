"""The server, the model picker and the meter."""

from typing import Any

from lemon_widgets.backends.protocol import Model
from lemon_widgets.errors import ServerError, suggest
from lemon_widgets.session.servers import set_base_url, stop_if_stuck
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.status import size_of
from lemon_widgets.widgets.context import meter
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value
from lemon_widgets.widgets.wording import for_panel


class HeaderPart(Part):
    def wants(self) -> dict[str, Any]:
        return {"message": ""}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        server = now.server
        state = "down" if server.problem else "up" if server.label else "connecting"
        label = {"down": "No server", "connecting": "Connecting…"}.get(state, server.label)
        models = [
            _choice(model, now) for model in sorted(server.models, key=lambda model: not model.downloaded)
        ]
        missing = "not on the server" if now.model_name and state == "up" else ""
        header = {
            "server": {"label": label, "state": state, "address": server.url or ""},
            "problem": for_panel(now.line if now.closed else now.save_problem or obstacle(now)),
            "models": models,
            "name": now.model_name or "",
            "state": _state(now.model, now) if now.model else missing,
            "offer": _offer(now) if state == "up" and server.loads_models else None,
            "preset": now.preset.name,
            "meter": meter(now),
        }
        return {"model": header}

    @action(waits=True)
    def select_model(self, name: str) -> None:
        self._session.select_model(name)

    @action(waits=True)
    def load(self, name: str) -> None:
        self._session.load_model(None if name == self._session.model else name)

    @action(waits=True)
    def unload(self, name: str) -> None:
        self._session.unload_model(name)

    @action(waits=True)
    def download(self, name: str) -> None:
        self._session.download_model(name)

    @action(waits=True)
    def add_model(self, source: str) -> Value:
        name = self._session.add_model(source.strip().strip('"'))
        if (model := self._state.runtime.server.known(name)) and not model.chats:
            return {"said": f"{name} is on the server, as a model for {model.capabilities[0]}."}
        self._session.select_model(name)
        return {"said": f"{name} is on the server, and is picked."}

    @action(waits=False, slow=True)
    def connect(self, address: str) -> Value:
        """It waits for work in hand, but not in line behind a click that a stuck server will never end."""
        self._state.wait(stop_if_stuck(self._state))
        # The box shows the address without its login, which connecting again must not lose.
        if address.strip() != self._session.snapshot().server.url:
            self._state.wait(set_base_url(self._state, address.strip() or None, None, checks=True))
        self._session.refresh()
        if problem := (server := self._session.snapshot().server).problem:
            raise ServerError(problem)
        return {"said": f"Connected to {server.label}." if server.label else "Connecting…"}


def obstacle(now: Snapshot) -> str:
    """Why a message could not be answered now, as far as is known."""
    server = now.server
    if server.problem or now.model or not server.is_listed or server.fetches_models:
        return server.problem or ""
    if not now.model_name:
        return f"{server.label} has no chat model yet."
    near = suggest(now.model_name, (model.name for model in server.models))
    return f"{server.label} has no model {now.model_name!r}. {near}"


def _offer(now: Snapshot) -> str | None:
    if now.server.loading:
        return None
    if not now.model:
        return "download" if now.model_name else None
    return "unload" if now.model.name in now.server.loaded else "load" if now.model.downloaded else "download"


def _state(model: Model, now: Snapshot) -> str:
    if model.name == now.server.loading:
        return "loading…"
    if model.name in now.server.loaded and not (now.server.problem or now.server.loading):
        return "loaded"
    return "" if model.downloaded else "to download"


def _choice(model: Model, now: Snapshot) -> Value:
    able = {"tools": model.calls_tools, "reasoning": model.thinks, "vision": model.sees, "audio": model.hears}
    abilities = dict.fromkeys([*model.capabilities, *(name for name, has in able.items() if has)])
    facts = [size_of(model.size) if model.size else "", model.weights.quantization, *abilities]
    return {"name": model.name, "state": _state(model, now), "about": " · ".join(filter(None, facts))}
