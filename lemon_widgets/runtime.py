"""The running model and preset, and the one workflow by which a button, a cell or a tool changes them."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lemon_widgets.backends.drift import Baseline, differing, unmet
from lemon_widgets.backends.protocol import Model, Request
from lemon_widgets.backends.server import Server
from lemon_widgets.errors import IncompatiblePreset, LemonError, NotFound, PresetError, Unreachable
from lemon_widgets.events import Events
from lemon_widgets.messages import Message
from lemon_widgets.presets.diff import Change, Diff, changes_between, classify_preset_change, kind_of
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.presets.store import PresetStore

_OFFERS = {
    "none": "Nothing to apply: this is what is running.",
    "live": "Applies to the next request, with no reload.",
    "reload": "Needs a reload.",
}


class Runtime:
    """Callers take turns: nothing here is guarded against a reply in progress."""

    def __init__(self, server: Server, store: PresetStore, events: Events) -> None:
        self.server, self.store, self._events = server, store, events
        self.model: str | None = None
        self.bound: Preset | None = None
        # A model that only a file names may be missing here, and is never downloaded unasked.
        self.model_was_chosen = False
        self.stated_window: int | None = None
        self.learnt_window: int | None = None
        self.baseline: Baseline | None = None
        self._link_is_due = False  # a live change was made before any model was known
        # A copy, so that another notebook's Apply is offered here and never imposed.
        self.links: dict[str, Preset] = {}
        try:
            self.links = dict(store.read().links)
        except PresetError as error:
            events.notice(str(error))

    @property
    def info(self) -> Model | None:
        """The model in use, or the one that the next request would pick, as last read."""
        if (named := self.server.known(self.model)) or self.model_was_chosen:
            return named
        loaded = [self.server.known(loaded.name) for loaded in self.server.loaded]
        offered = map(self.server.known, self.server.backend.default_models if self.server.backend else ())
        downloaded = [model for model in self.server.models if model.downloaded]
        return next((model for model in [*loaded, *offered, *downloaded] if model and model.chats), None)

    @property
    def name(self) -> str | None:
        return info.name if (info := self.info) else self.model

    @property
    def preset(self) -> Preset:
        return self.bound or self.link_of(self.name) or default()

    @property
    def settings(self) -> Settings:
        return Settings(self.model, self.preset)

    @property
    def window(self) -> int | None:
        sizes = (self.server.window(self.name), self.stated_window, self.learnt_window)
        return min(filter(None, sizes), default=None)

    def link_of(self, model: str | None) -> Preset | None:
        return next((preset for name, preset in self.links.items() if same_model(name, model)), None)

    def assume(self, model: str | None, preset: Preset | None, *, chosen: bool = False) -> None:
        """Take settings without a word to the server. The next request loads what they need."""
        if not same_model(model, self.model):
            self.model_was_chosen, self.learnt_window = False, None
        self.model, self.bound = model, preset
        self.model_was_chosen |= chosen

    @contextlib.contextmanager
    def trying(self, *, keep: bool = True) -> Iterator[None]:
        """Put the settings back if the block fails, or in any case unless `keep` is set."""
        before = self.model, self.bound, self.model_was_chosen
        try:
            yield
        except BaseException:
            keep = False
            raise
        finally:
            if not keep:
                self.model, self.bound, self.model_was_chosen = before

    async def observe(self) -> None:
        """Read the server's state. It starts and downloads nothing."""
        await self.server.refresh()
        if info := self.info:
            await self.server.find(info.name)

    def unsupported(self, preset: Preset) -> dict[str, str]:
        return self.server.backend.unsupported(self.info, preset) if self.server.backend else {}

    def options(self, preset: Preset) -> dict[str, Any]:
        """The preset's load options, as this server and model can take them."""
        skipped = self.unsupported(preset)
        options = {key: value for key, value in preset.recipe_options.flat().items() if key not in skipped}
        trained = info.trained_window if (info := self.info) else None
        if trained and options.get("ctx_size", 0) > trained:
            options["ctx_size"] = trained
        return options

    def diff(self, preset: Preset) -> Diff:
        """How `preset` differs from the snapshot, and from the server as it was last read."""
        rows = {change.field: change for change in changes_between(self.preset, preset)}
        rows |= {change.field: change for change in self._drift(preset)}
        for key, reason in (self.unsupported(self.preset) | self.unsupported(preset)).items():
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
        message = "This server cannot honour the differences." if rows and kind == "none" else _OFFERS[kind]
        return Diff(kind, tuple(rows.values()), tuple(notes), message)

    def _drift(self, preset: Preset) -> list[Change]:
        """Rows for what the server runs that the snapshot does not describe."""
        loaded, asked = self.server.in_memory(self.name), self.options(self.preset)
        baseline = self.baseline if self.baseline and self.baseline.model == self.name else None
        if loaded is None:
            gone = Change(
                "model", "not loaded", self.name, "reload", "evicted, or unloaded by another client"
            )
            return [gone] if baseline else []
        if baseline and baseline.asked == asked:
            keys, note = differing(baseline.reported, loaded.options), "changed by another client"
        else:
            keys = differing(baseline.asked, asked) if baseline else unmet(asked, loaded)
            note = "the model was loaded with other options"
        wanted = preset.recipe_options.flat()
        return [Change(key, loaded.options.get(key), wanted.get(key), "reload", note) for key in keys]

    async def select(self, name: str) -> None:
        """Switch to a model, under its linked preset. It loads at the next request."""
        model = await self.server.find_or_fetch(name)
        if model.name != self.name:
            kept = self.bound if self.bound and model.suits(self.bound) else None
            self.assume(model.name, self.link_of(model.name) or kept)
        self.assume(model.name, self.bound, chosen=True)

    async def change_preset(self, preset: Preset, model: str | None = None, *, load: bool = False) -> Diff:
        """Apply `preset`, with a reload only if it needs one. `load` also loads a model that is not loaded."""
        self.store.read()  # a broken preset file is refused before anything changes
        with self.trying():
            if model:
                await self.select(model)
            kind = classify_preset_change(self.preset, preset)
            if kind == "reload" or load:
                await self._resolve(preset)
                await self.server.read_loaded()
            elif kind == "none" or (self.info is None and "all" not in preset.applies_to):
                with contextlib.suppress(Unreachable):
                    await self.observe()
            self._refuse_unsuited(self.info, preset)
            diff = self.diff(preset)
            if diff.kind == "reload" or (load and not self.server.in_memory(self.name)):
                diff = replace(diff, kind="reload")
                verb = "reloaded" if self.server.in_memory(self.name) else "loaded"
                await self._load(await self._resolve(preset), preset)
                window = f" Its window is {self.window:,} tokens." if self.window else ""
                outcome = f"{self.name} {verb} with {preset.name}.{window}"
            elif diff.kind == "live":
                outcome = f"{preset.name} applied with no reload."
            else:
                outcome = (
                    diff.message
                    if diff.changes
                    else f"No change: {preset.name}'s settings are in effect already."
                )
            self.assume(self.name, preset)
        self._link()
        return replace(diff, message=outcome)

    async def unload(self, name: str | None = None) -> str:
        await self.server.refresh()
        if not (name := name or self.name):
            raise NotFound("No model is loaded.")
        model = await self.server.find(name)
        if not self.server.in_memory(model.name):
            return f"{model.name} is not loaded."
        with self._events.working(f"Unloading {model.name}"):
            await (await self.server.connect()).unload(model.name)
        if self.baseline and self.baseline.model == model.name:
            self.baseline = None
        await self.server.read_loaded()
        return f"{model.name} unloaded."

    def needs_load(self, preset: Preset) -> bool:
        """Whether the server, as last read, runs the model otherwise than `preset` asks."""
        loaded, asked = self.server.in_memory(self.name), self.options(preset)
        if not (self.server.backend and self.server.backend.loads_models):
            return False
        if loaded and self.baseline and self.baseline.model == self.name:
            return self.baseline != Baseline(loaded.name, asked, loaded.options)
        return loaded is None or bool(unmet(asked, loaded))

    async def take(self, preset: Preset) -> None:
        """Be ready for a request under exactly `preset`, and link nothing."""
        self.bound = preset
        model = await self._resolve(preset)
        await self.server.read_loaded()
        if self.needs_load(preset):
            await self._load(model, preset)
        await self.ready()

    async def ready(self) -> None:
        """Have the model loaded for a request. Options that another client has set since are left to stand."""
        model = await self._resolve(None)
        if not model.chats:
            raise LemonError(f"{model.name} is a model for {model.capabilities[0]}; choose one that chats.")
        backend, preset = await self.server.connect(), self.preset
        if not self.bound and preset.id != default().id:
            self._events.notice(f"{model.name} is linked to the preset {preset.name}, so that is used.")
        self.assume(model.name, preset)
        if self._link_is_due:
            self._link()
        before = self.server.in_memory(model.name)
        await self.server.read_loaded()
        if before != self.server.in_memory(model.name):
            self.learnt_window = None
        if backend.loads_models:
            await self._load_if_needed(model, insist=backend.options_travel)
        await self.server.measure_window(model.name)
        for key, reason in self.unsupported(preset).items():
            self._events.notice(f"{key} in {preset.name} has no effect: {reason}.", once=True)

    def request(self, messages: list[Message], **changes: Any) -> Request:
        """A request under the running settings. Call `ready` first."""
        skipped, loaded = self.unsupported(self.preset), self.server.in_memory(self.model)
        sampling = {key: value for key, value in self.preset.sampling.flat().items() if key not in skipped}
        options = self.options(self.preset) | (loaded.options if loaded else {})
        return replace(Request(self.model or "", messages, sampling, options), **changes)

    async def _load_if_needed(self, model: Model, *, insist: bool) -> None:
        loaded, asked = self.server.in_memory(model.name), self.options(self.preset)
        drift = self._drift(self.preset)
        settled = self.baseline and (self.baseline.model, self.baseline.asked) == (model.name, asked)
        if loaded is None or (drift and (not settled or (insist and asked))):
            await self._load(model, self.preset)
        elif drift:
            now = ", ".join(f"{change.field} {change.running or 'unset'}" for change in drift)
            self._events.notice(
                f"Another client reloaded {model.name} with {now}; Reload undoes that.", once=True
            )
        else:
            others = [
                f"{key} {loaded.options[key]!r}"
                for key in ("llamacpp_args", "llamacpp_device")
                if key in loaded.options and key not in asked
            ]
            if others and not settled:
                self._events.notice(
                    f"{model.name} was already running with {' and '.join(others)}. Unload it to start afresh."
                )
            self.baseline = Baseline(model.name, asked, loaded.options)

    async def _load(self, model: Model, preset: Preset) -> None:
        asked = self.options(preset)
        await self.server.reload_model(model, asked)
        self.learnt_window = None
        if not (loaded := self.server.in_memory(model.name)):
            return
        self.baseline = Baseline(model.name, asked, loaded.options)
        reported = loaded.options | {"ctx_size": self.server.window(model.name)}
        for key in unmet(asked, replace(loaded, options=reported)):
            if reported.get(key) is not None:
                self._events.notice(f"{key} was asked as {asked[key]}; the server runs {reported[key]}.")

    async def _resolve(self, preset: Preset | None) -> Model:
        """Settle on a model that is on the server's disk, and that the preset suits."""
        backend = await self.server.connect()
        if not self.server.known(self.model):
            await self.server.refresh()
        if not (name := self.name if self.model_was_chosen else self.info and self.info.name):
            raise NotFound(f"{backend.label} has no chat model yet. Fetch one with download_model(name).")
        await backend.start()
        model = await self.server.find_or_fetch(name)
        self._refuse_unsuited(model, preset or self.preset)
        if not model.downloaded:
            model = await self.server.obtain(model, or_starter=not self.model_was_chosen)
        elif self.model and not same_model(self.model, model.name):
            self._events.notice(
                f"{backend.label} does not have {self.model}, so {model.name} answers.", once=True
            )
        self.assume(model.name, self.bound)
        return model

    def _refuse_unsuited(self, model: Model | None, preset: Preset) -> None:
        if model and not model.suits(preset):
            raise IncompatiblePreset(
                f"The preset {preset.name!r} applies to {', '.join(preset.applies_to)} models, and "
                f"{model.name} is for {', '.join(model.capabilities)}. Choose another preset or model."
            )

    def _link(self) -> None:
        self._link_is_due = not self.model
        if self.model and self.bound:
            try:
                self.store.link(self.model, self.bound)
                self.links[self.model] = self.bound
            except PresetError as error:
                self._events.notice(f"{error} The preset is applied, but not linked to the model.")
