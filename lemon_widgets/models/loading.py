"""How the server runs the model in use: what a preset would change about that, and loading it when it must."""

from dataclasses import replace
from typing import Any, Protocol

from lemon_widgets.backends.drift import Baseline, differing, unmet
from lemon_widgets.backends.protocol import Loaded, Model
from lemon_widgets.backends.server import Server
from lemon_widgets.presets.diff import Change, Diff, changes_between, kind_of
from lemon_widgets.presets.options import SENT_WITH_REQUESTS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.status import Status

_OFFERS = {
    "none": "Nothing to apply: this is what is running.",
    "live": "Applies to the next request, with no reload.",
    "reload": "Needs a reload.",
}
_GOES = "set outside this session; a reload leaves it to the server's default"


class InUse(Protocol):
    """The server, the model and the preset that a session has now."""

    @property
    def server(self) -> Server: ...
    @property
    def name(self) -> str | None: ...
    @property
    def info(self) -> Model | None: ...
    @property
    def preset(self) -> Preset: ...


class Loader:
    """It never chooses a model or a preset. It knows what this session has loaded, and compares that with the server."""

    def __init__(self, in_use: InUse, status: Status) -> None:
        self._in_use, self._status = in_use, status
        self.baseline: Baseline | None = None
        # The preset that the last run ended with, whose options the server may still have.
        self.restored: Preset | None = None
        # The window that an overflow has shown, which holds until the model is loaded again.
        self.learnt_window: int | None = None

    @property
    def _server(self) -> Server:
        return self._in_use.server

    def _running(self) -> tuple[Loaded | None, Baseline | None]:
        """The model in use as the server last reported it, and the baseline if that is for this model."""
        name, baseline = self._in_use.name, self.baseline
        return self._server.in_memory(name), baseline if baseline and baseline.model == name else None

    def unsupported(self, preset: Preset) -> dict[str, str]:
        return backend.unsupported(self._in_use.info, preset) if (backend := self._server.backend) else {}

    def options(self, preset: Preset) -> dict[str, Any]:
        """The preset's load options, as this server and model can take them."""
        skipped = {*self.unsupported(preset), *SENT_WITH_REQUESTS}
        options = {key: value for key, value in preset.recipe_options.flat().items() if key not in skipped}
        trained = info.trained_window if (info := self._in_use.info) else None
        if trained and options.get("ctx_size", 0) > trained:
            options["ctx_size"] = trained
        return options

    def diff(self, preset: Preset) -> Diff:
        """How `preset` differs from the snapshot, and from the server as it was last read."""
        rows = {change.field: change for change in changes_between(self._in_use.preset, preset)}
        # The server may hold the next value already, and then the running preset's tells the user more.
        rows |= {c.field: c for c in self._drift(preset) if c.running != c.next or c.field not in rows}
        for key in SENT_WITH_REQUESTS & rows.keys():
            rows[key] = replace(rows[key], effect="live", note="sent with each request")
        for key, reason in (self.unsupported(self._in_use.preset) | self.unsupported(preset)).items():
            if key in rows:
                rows[key] = replace(rows[key], effect="unsupported", note=reason)
        notes = [
            f"{key} has no effect: {why}." for key, why in self.unsupported(preset).items() if key not in rows
        ]
        size = self.options(preset).get("ctx_size")
        if size and size != preset.recipe_options.ctx_size:
            cap = f"capped at {size:,}, the window that the model was trained for"
            if row := rows.get("ctx_size"):
                rows["ctx_size"] = replace(row, note="; ".join(filter(None, [row.note, cap])))
            else:
                notes.append(f"ctx_size is {cap}.")
        kind = kind_of(list(rows.values()))
        if kind == "reload":
            for key, value in self._set_outside(preset).items():
                rows.setdefault(key, Change(key, value, None, "reload", _GOES))
        message = "This server cannot honour the differences." if rows and kind == "none" else _OFFERS[kind]
        return Diff(kind, tuple(rows.values()), tuple(notes), message)

    def _set_outside(self, preset: Preset) -> dict[str, Any]:
        """The running options that another client may have set, and that a load under `preset` does not repeat."""
        loaded, baseline = self._running()
        if not loaded:
            return {}
        own = baseline.reported if baseline and not baseline.adopted else {}
        named = self.options(self._in_use.preset) | self.options(preset)
        return {
            key: value for key, value in loaded.options.items() if key not in named and own.get(key) != value
        }

    def _drift(self, preset: Preset) -> list[Change]:
        """Rows for what the server runs that the snapshot does not describe."""
        (loaded, baseline), asked = self._running(), self.options(self._in_use.preset)
        if loaded is None:
            gone = Change(
                "model", "not loaded", self._in_use.name, "reload", "evicted, or unloaded by another client"
            )
            return [gone] if baseline else []
        if baseline and baseline.asked == asked:
            keys, note = differing(baseline.reported, loaded.options), "changed by another client"
        else:
            keys = differing(baseline.asked, asked) if baseline else unmet(asked, loaded)
            note = "the model was loaded with other options"
        wanted = preset.recipe_options.flat()
        return [Change(key, loaded.options.get(key), wanted.get(key), "reload", note) for key in keys]

    def needs_load(self, preset: Preset) -> bool:
        """Whether the server, as last read, runs the model otherwise than `preset` asks."""
        (loaded, baseline), asked = self._running(), self.options(preset)
        if not (self._server.backend and self._server.backend.loads_models):
            return False
        if loaded and baseline:
            return baseline != Baseline(loaded.name, asked, loaded.options)
        return loaded is None or bool(unmet(asked, loaded))

    async def load_if_needed(self, model: Model, *, insist: bool) -> None:
        loaded, asked = self._server.in_memory(model.name), self.options(self._in_use.preset)
        drift = self._drift(self._in_use.preset)
        settled = self.baseline and (self.baseline.model, self.baseline.asked) == (model.name, asked)
        left = self.options(self.restored) if self.restored and not self.baseline else {}
        is_left_over = bool(loaded and left.keys() - asked.keys() and not unmet(left, loaded))
        if loaded is None or is_left_over or (drift and (not settled or (insist and asked))):
            outside = {} if is_left_over else self._set_outside(self._in_use.preset)
            await self.load(model, self._in_use.preset)
            self._say_what_went(model, outside)
        elif drift:
            now = ", ".join(f"{change.field} {change.running or 'unset'}" for change in drift)
            self._status.notice(
                f"Another client reloaded {model.name} with {now}; Reload undoes that.", once=True
            )
        else:
            others = [
                f"{key} {loaded.options[key]!r}"
                for key in ("llamacpp_args", "llamacpp_device")
                if key in loaded.options and key not in asked
            ]
            if others and not settled:
                self._status.notice(
                    f"{model.name} was already running with {' and '.join(others)}. Unload it to start afresh."
                )
            if not settled:
                self.baseline = Baseline(model.name, asked, loaded.options, adopted=True)

    def _say_what_went(self, model: Model, outside: dict[str, Any]) -> None:
        """A reload that a message causes has shown no diff."""
        now = loaded.options if (loaded := self._server.in_memory(model.name)) else {}
        if gone := [f"{key} {value!r}" for key, value in outside.items() if now.get(key) != value]:
            self._status.notice(
                f"{model.name} no longer runs with {' and '.join(gone)}, which was set outside this session. "
                "Put it in the preset to keep it."
            )

    async def load(self, model: Model, preset: Preset) -> None:
        asked = self.options(preset)
        await self._server.reload_model(model, asked)
        self.learnt_window = None
        if not (loaded := self._server.in_memory(model.name)):
            return
        self.baseline = Baseline(model.name, asked, loaded.options)
        reported = loaded.options | {"ctx_size": self._server.window(model.name)}
        for key in unmet(asked, replace(loaded, options=reported)):
            if reported.get(key) is not None:
                self._status.notice(f"{key} was asked as {asked[key]}; the server runs {reported[key]}.")
