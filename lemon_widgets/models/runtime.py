"""The running model and preset, and the one workflow by which a button, a cell or a tool changes them."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from lemon_widgets.backends.drift import Baseline, differing, unmet
from lemon_widgets.backends.protocol import Model
from lemon_widgets.backends.server import Server
from lemon_widgets.errors import IncompatiblePreset, LemonError, NotFound, PresetError, Unreachable
from lemon_widgets.models.links import Links
from lemon_widgets.models.patience import patiently
from lemon_widgets.presets.diff import Change, Diff, changes_between, classify_preset_change, kind_of
from lemon_widgets.presets.options import SENT_WITH_REQUESTS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, effect_of, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.status import Status

_OFFERS = {
    "none": "Nothing to apply: this is what is running.",
    "live": "Applies to the next request, with no reload.",
    "reload": "Needs a reload.",
}
_GOES = "set outside this session; a reload leaves it to the server's default"


class Target(NamedTuple):
    """What a request goes to: a loaded model, with the settings that this server can take."""

    model: str
    sampling: dict[str, Any]
    options: dict[str, Any]
    window: int | None
    calls_tools: bool | None


class Runtime:
    """Callers take turns: nothing here is guarded against a reply in progress."""

    def __init__(self, server: Server, store: PresetStore, status: Status, window: int | None = None) -> None:
        self._server, self._store, self._status = server, store, status
        self._links = Links(store, status)
        self._model: str | None = None
        self._preset: Preset | None = None
        # A model that only a file names may be missing here, and is never downloaded unasked.
        self._named_by_user: set[str] = set()
        self._stated_window = window
        self._learnt_window: int | None = None
        self._baseline: Baseline | None = None
        self._refuse_tools: set[str | None] = set()
        self._restored: Preset | None = None
        self._offered: tuple[str, Preset] | None = None
        # The preset that is in force for one message, and the one that comes back after it.
        self._lent: tuple[Preset, Preset | None] | None = None
        self._link_is_due = False  # a live change was made before any model was known

    @property
    def server(self) -> Server:
        return self._server

    @property
    def links(self) -> Links:
        return self._links

    @property
    def model(self) -> str | None:
        """The model that was chosen or restored. `name` also tells which one would be picked."""
        return self._model

    @property
    def model_was_chosen(self) -> bool:
        return any(same_model(name, self._model) for name in self._named_by_user)

    @property
    def is_undecided(self) -> bool:
        """Whether both the model and the preset are still left to the server and the links."""
        return not (self._model or self._preset)

    @property
    def info(self) -> Model | None:
        """The model in use, or the one that the next request would pick, as last read."""
        if (named := self.server.known(self.model)) or self.model_was_chosen:
            return named
        loaded = [self.server.known(loaded.name) for loaded in self.server.loaded]
        offered = map(self.server.known, self.server.backend.default_models if self.server.backend else ())
        downloaded = (self.server.known(model.name) for model in self.server.models if model.downloaded)
        return next((model for model in chain(loaded, offered, downloaded) if model and model.chats), None)

    @property
    def name(self) -> str | None:
        return info.name if (info := self.info) else self.model

    @property
    def preset(self) -> Preset:
        return self._preset or self._links.of(self.name) or default()

    @property
    def settings(self) -> Settings:
        return Settings(self.model, self.preset)

    @property
    def window(self) -> int | None:
        sizes = (self.server.window(self.name), self._stated_window, self._learnt_window)
        return min(filter(None, sizes), default=None)

    @property
    def calls_tools(self) -> bool | None:
        """Whether the model can call tools, or None if nobody says."""
        return (
            False if self._model in self._refuse_tools else info.calls_tools if (info := self.info) else None
        )

    def note_tools_refused(self) -> None:
        self._refuse_tools.add(self._model)
        self.say_if_tools_may_fail()

    def say_if_tools_may_fail(self) -> None:
        if self.calls_tools is False:
            self._status.notice(
                f"{self._model} cannot call tools here, so it answers without them.", once=True
            )
        elif self.calls_tools is None:
            doubt = "is not known to support tool calls. The tools are sent, but it may not use them"
            self._status.notice(f"{self._model} {doubt}.", once=True)

    def learn_window(self, window: int) -> None:
        self._learnt_window = window

    def note_chosen(self, model: str) -> None:
        self._named_by_user.add(model)

    def assume(self, model: str | None, preset: Preset | None) -> None:
        """Take settings without a word to the server. The next request loads what they need."""
        if not same_model(model, self._model):
            self._learnt_window = None
        self._model, self._preset = model, preset

    def note_restored(self) -> None:
        """The preset now is the one that the last run ended with, so the server may still have its options."""
        self._restored = self._preset

    def insist_on_own_options(self) -> None:
        """Have the next request undo another client's options, as a replayed Reload would have."""
        if self.diff(self.preset).kind == "reload":
            self._baseline = None

    @contextlib.contextmanager
    def for_one_message(self, preset: Preset | None) -> Iterator[None]:
        """Run the block under `preset`. A preset that the model itself applies meanwhile stays."""
        own = self._preset
        self._preset, self._lent = preset or own, (preset, own) if preset else None
        try:
            yield
        finally:
            self._take_back()
            self._lent = None

    @contextlib.contextmanager
    def as_it_will_stay(self) -> Iterator[None]:
        """Let the block see the session's own preset, and not one that is in force for one message."""
        with self.trying(keep=False):
            self._take_back()
            yield

    def _take_back(self) -> None:
        if self._lent and self._preset is self._lent[0]:
            self._preset = self._lent[1]

    @contextlib.contextmanager
    def trying(self, *, keep: bool = True) -> Iterator[None]:
        """Put the settings back if the block fails, or in any case unless `keep` is set."""
        before = self._model, self._preset, set(self._named_by_user)
        try:
            yield
        except BaseException:
            keep = False
            raise
        finally:
            if not keep:
                self._model, self._preset, self._named_by_user = before

    @contextlib.asynccontextmanager
    async def borrowing(self) -> AsyncIterator[None]:
        """Let the block load what it likes, and then have the server and the settings as they were."""
        loaded, baseline = self.server.loaded, self._baseline
        try:
            with self.trying(keep=False):
                yield
        finally:
            with self._status.working("Restoring the model"):
                if problem := await self.server.restore(loaded):
                    self._status.notice(problem)
            self._baseline = baseline

    async def use_server(self, url: str | None, api_key: str | None) -> None:
        """Go to another address, where the model may be missing."""
        old, self._server = self._server, self._server.elsewhere(url, api_key)
        self._baseline = self._learnt_window = None
        self._named_by_user, self._refuse_tools = set(), set()
        await old.close()

    def start_afresh(self) -> None:
        """Forget the settings, and go by the folder's links as they are now."""
        self._model = self._preset = self._baseline = None
        self._links = Links(self._store, self._status)

    @property
    def offered(self) -> Preset | None:
        """The preset that was last linked to this model elsewhere, unless it is running."""
        model, preset = self._offered or (None, None)
        is_news = preset and same_model(model, self.name) and effect_of(preset) != effect_of(self.preset)
        return preset if is_news else None

    def edit_presets(self, edit: Callable[[], object]) -> None:
        """Change the preset file. The link may change with it, and that is no news to this session."""
        self.look_for_new_link()
        running = self.preset
        edit()
        if self.name and self._links.take_news(self.name):
            self._preset = running
        self._status.changed()

    def look_for_new_link(self) -> None:
        running = self.preset
        if self.name and (linked := self._links.take_news(self.name)):
            # Another notebook's Apply is offered here, and never imposed.
            self._preset, self._offered = running, (self.name, linked)
            if self.offered:
                self._status.notice(
                    f"{linked.name} was linked to {self.name} elsewhere. Apply it to use it here."
                )

    def advice_for(self, needed: int) -> str:
        """A sentence on how a prompt of `needed` tokens could be made to fit."""
        size, model = 1 << (needed * 5 // 4).bit_length(), self.info
        if model and model.trained_window and needed > model.trained_window * 0.93:
            return f"{model.name} holds {model.trained_window:,} at most: shorten the text, or choose another model."
        if "ctx_size" in self.unsupported(self.preset.replace(ctx_size=size)):
            return f"Shorten it, or start the server with a window of {size:,}."
        suited: list[Preset] = []
        with contextlib.suppress(PresetError):
            suited = [
                p for p in self._store.presets() if not p.mcp_server_ids and (not model or model.suits(p))
            ]
        sizes = {p.recipe_options.ctx_size or 0: p for p in reversed(suited)}
        own = f"session.preset.replace(ctx_size={size})"
        if fitting := [known for known in sizes if known >= needed * 1.2]:
            return f"It would fit under the preset {sizes[min(fitting)].name!r}, or under {own}."
        return f"It would fit under {own}."

    async def observe(self) -> None:
        """Read the server's state. It starts and downloads nothing."""
        await self.server.refresh()
        await self._describe_pick()

    async def _describe_pick(self) -> None:
        """Read the details of the model in `info`. If they show that it cannot chat, the next one is picked."""
        described = None
        while (info := self.info) and info.downloaded and info.name != described:
            described = info.name
            await self.server.find(described)

    def unsupported(self, preset: Preset) -> dict[str, str]:
        return self.server.backend.unsupported(self.info, preset) if self.server.backend else {}

    def options(self, preset: Preset) -> dict[str, Any]:
        """The preset's load options, as this server and model can take them."""
        skipped = {*self.unsupported(preset), *SENT_WITH_REQUESTS}
        options = {key: value for key, value in preset.recipe_options.flat().items() if key not in skipped}
        trained = info.trained_window if (info := self.info) else None
        if trained and options.get("ctx_size", 0) > trained:
            options["ctx_size"] = trained
        return options

    def diff(self, preset: Preset) -> Diff:
        """How `preset` differs from the snapshot, and from the server as it was last read."""
        rows = {change.field: change for change in changes_between(self.preset, preset)}
        # The server may hold the next value already, and then the running preset's tells the user more.
        rows |= {c.field: c for c in self._drift(preset) if c.running != c.next or c.field not in rows}
        for key in SENT_WITH_REQUESTS & rows.keys():
            rows[key] = replace(rows[key], effect="live", note="sent with each request")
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
        if kind == "reload":
            for key, value in self._set_outside(preset).items():
                rows.setdefault(key, Change(key, value, None, "reload", _GOES))
        message = "This server cannot honour the differences." if rows and kind == "none" else _OFFERS[kind]
        return Diff(kind, tuple(rows.values()), tuple(notes), message)

    def _set_outside(self, preset: Preset) -> dict[str, Any]:
        """The running options that another client may have set, and that a load under `preset` does not repeat."""
        loaded, baseline = self.server.in_memory(self.name), self._baseline
        if not loaded:
            return {}
        own = baseline.reported if baseline and baseline.model == self.name and not baseline.adopted else {}
        named = self.options(self.preset) | self.options(preset)
        return {
            key: value for key, value in loaded.options.items() if key not in named and own.get(key) != value
        }

    def _drift(self, preset: Preset) -> list[Change]:
        """Rows for what the server runs that the snapshot does not describe."""
        loaded, asked = self.server.in_memory(self.name), self.options(self.preset)
        baseline = self._baseline if self._baseline and self._baseline.model == self.name else None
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
            kept = self._preset if self._preset and model.suits(self._preset) else None
            self.assume(model.name, self._links.of(model.name) or kept)
        self.assume(model.name, self._preset)
        self.note_chosen(model.name)

    async def change_preset(
        self, preset: Preset | None, model: str | None = None, *, load: bool = False
    ) -> Diff:
        """Apply `preset`, with a reload only if it needs one. `load` also loads a model that is not loaded."""
        self._store.read()  # a broken preset file is refused before anything changes
        with self.trying():
            if model:
                await self.select(model)
            preset = preset or self.preset
            kind = classify_preset_change(self.preset, preset)
            if kind == "reload" or load or self.diff(preset).kind == "reload":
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
        with self._status.working(f"Unloading {model.name}"):
            await (await self.server.connect()).unload(model.name)
        if self._baseline and self._baseline.model == model.name:
            self._baseline = None
        await self.server.read_loaded()
        return f"{model.name} unloaded."

    def needs_load(self, preset: Preset) -> bool:
        """Whether the server, as last read, runs the model otherwise than `preset` asks."""
        loaded, asked = self.server.in_memory(self.name), self.options(preset)
        if not (self.server.backend and self.server.backend.loads_models):
            return False
        if loaded and self._baseline and self._baseline.model == self.name:
            return self._baseline != Baseline(loaded.name, asked, loaded.options)
        return loaded is None or bool(unmet(asked, loaded))

    async def ready(self, *, exactly: bool = False) -> Target:
        """Have the model loaded for a request, and wait for a server that is busy.

        Options that another client has set since are left to stand, unless `exactly` is set.
        """
        await patiently(lambda: self._get_ready(exactly), self._status)
        for key, reason in self.unsupported(self.preset).items():
            self._status.notice(f"{key} in {self.preset.name} has no effect: {reason}.", once=True)
        return self.target()

    def target(self) -> Target:
        skipped, loaded = self.unsupported(self.preset), self.server.in_memory(self._model)
        sampling = {key: value for key, value in self.preset.sampling.flat().items() if key not in skipped}
        options = self.options(self.preset) | (loaded.options if loaded else {})
        return Target(self._model or "", sampling, options, self.window, self.calls_tools)

    async def _get_ready(self, exactly: bool) -> None:
        model = await self._resolve(None)
        if not model.chats:
            raise LemonError(f"{model.name} is a model for {model.capabilities[0]}; choose one that chats.")
        backend, preset = await self.server.connect(), self.preset
        if not self._preset and preset.id != default().id:
            self._status.notice(f"{model.name} is linked to the preset {preset.name}, so that is used.")
        self.assume(model.name, preset)
        if self._link_is_due and not exactly:
            self._link()
        before = self.server.in_memory(model.name)
        await self.server.read_loaded()
        if before != self.server.in_memory(model.name):
            self._learnt_window = None
        if exactly and self.needs_load(preset):
            await self._load(model, preset)
        elif backend.loads_models:
            await self._load_if_needed(model, insist=backend.options_travel)
        await self.server.measure_window(model.name)

    async def _load_if_needed(self, model: Model, *, insist: bool) -> None:
        loaded, asked = self.server.in_memory(model.name), self.options(self.preset)
        drift = self._drift(self.preset)
        settled = self._baseline and (self._baseline.model, self._baseline.asked) == (model.name, asked)
        left = self.options(self._restored) if self._restored and not self._baseline else {}
        is_left_over = bool(loaded and left.keys() - asked.keys() and not unmet(left, loaded))
        if loaded is None or is_left_over or (drift and (not settled or (insist and asked))):
            outside = {} if is_left_over else self._set_outside(self.preset)
            await self._load(model, self.preset)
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
                self._baseline = Baseline(model.name, asked, loaded.options, adopted=True)

    def _say_what_went(self, model: Model, outside: dict[str, Any]) -> None:
        """A reload that a message causes has shown no diff."""
        now = loaded.options if (loaded := self.server.in_memory(model.name)) else {}
        if gone := [f"{key} {value!r}" for key, value in outside.items() if now.get(key) != value]:
            self._status.notice(
                f"{model.name} no longer runs with {' and '.join(gone)}, which was set outside this session. "
                "Put it in the preset to keep it."
            )

    async def _load(self, model: Model, preset: Preset) -> None:
        asked = self.options(preset)
        await self.server.reload_model(model, asked)
        self._learnt_window = None
        if not (loaded := self.server.in_memory(model.name)):
            return
        self._baseline = Baseline(model.name, asked, loaded.options)
        reported = loaded.options | {"ctx_size": self.server.window(model.name)}
        for key in unmet(asked, replace(loaded, options=reported)):
            if reported.get(key) is not None:
                self._status.notice(f"{key} was asked as {asked[key]}; the server runs {reported[key]}.")

    async def _resolve(self, preset: Preset | None) -> Model:
        """Settle on a model that is on the server's disk, and that the preset suits."""
        backend = await self.server.connect()
        if not self.server.known(self.model):
            await self.server.refresh()
        await backend.start()
        await self._describe_pick()
        if not (name := self.name if self.model_was_chosen else self.info and self.info.name):
            raise NotFound(f"{backend.label} has no chat model yet. Fetch one with download_model(name).")
        model = await self.server.find_or_fetch(name)
        self._refuse_unsuited(model, preset or self.preset)
        if not model.downloaded:
            model = await self.server.obtain(model, or_starter=not self.model_was_chosen)
        elif self.model and not same_model(self.model, model.name):
            self._status.notice(
                f"{backend.label} does not have {self.model}, so {model.name} answers.", once=True
            )
        self.assume(model.name, self._preset)
        return model

    def _refuse_unsuited(self, model: Model | None, preset: Preset) -> None:
        if model and not model.suits(preset):
            raise IncompatiblePreset(
                f"The preset {preset.name!r} applies to {', '.join(preset.applies_to)} models, and "
                f"{model.name} is for {', '.join(model.capabilities)}. Choose another preset or model."
            )

    def _link(self) -> None:
        self._link_is_due, self._offered = not self._model, None
        if self._model and self._preset:
            self._links.save(self._model, self._preset)
