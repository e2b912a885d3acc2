"""The running model and preset, and the one workflow by which a button, a cell or a tool changes them."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from lemon_widgets.backends.protocol import Model
from lemon_widgets.backends.server import Server
from lemon_widgets.errors import IncompatiblePreset, LemonError, NotFound, PresetError, Unreachable
from lemon_widgets.models.links import Links
from lemon_widgets.models.loading import Loader
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.diff import Diff, classify_preset_change
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, effect_of, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.status import Status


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
        self._loader = Loader(self, status)
        self._refuse_tools: set[str | None] = set()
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
        sizes = (self.server.window(self.name), self._stated_window, self._loader.learnt_window)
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
        self._loader.learnt_window = window

    def note_chosen(self, model: str) -> None:
        self._named_by_user.add(model)

    def assume(self, model: str | None, preset: Preset | None) -> None:
        """Take settings without a word to the server. The next request loads what they need."""
        if not same_model(model, self._model):
            self._loader.learnt_window = None
        self._model, self._preset = model, preset

    def note_restored(self) -> None:
        """The preset now is the one that the last run ended with, so the server may still have its options."""
        self._loader.restored = self._preset

    def insist_on_own_options(self) -> None:
        """Have the next request undo another client's options, as a replayed Reload would have."""
        if self.diff(self.preset).kind == "reload":
            self._loader.baseline = None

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
        loaded, baseline = self.server.loaded, self._loader.baseline
        try:
            with self.trying(keep=False):
                yield
        finally:
            with self._status.working("Restoring the model"):
                if problem := await self.server.restore(loaded):
                    self._status.notice(problem)
            self._loader.baseline = baseline

    async def use_server(self, url: str | None, api_key: str | None) -> None:
        """Go to another address, where the model may be missing."""
        old, self._server = self._server, self._server.elsewhere(url, api_key)
        self._loader.baseline = self._loader.learnt_window = None
        self._named_by_user, self._refuse_tools = set(), set()
        await old.close()

    def start_afresh(self) -> None:
        """Forget the settings, and go by the folder's links as they are now."""
        self._model = self._preset = self._loader.baseline = None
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
        return self._loader.unsupported(preset)

    def options(self, preset: Preset) -> dict[str, Any]:
        return self._loader.options(preset)

    def diff(self, preset: Preset) -> Diff:
        return self._loader.diff(preset)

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
                await self._loader.load(await self._resolve(preset), preset)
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
        if self._loader.baseline and self._loader.baseline.model == model.name:
            self._loader.baseline = None
        await self.server.read_loaded()
        return f"{model.name} unloaded."

    def needs_load(self, preset: Preset) -> bool:
        return self._loader.needs_load(preset)

    async def ready(self, *, exactly: bool = False) -> Target:
        """Have the model loaded for a request, and wait for a server that is busy.

        Options that another client has set since are left to stand, unless `exactly` is set.
        """
        await with_retries(lambda: self._get_ready(exactly), self._status)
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
            self._loader.learnt_window = None
        if exactly and self.needs_load(preset):
            await self._loader.load(model, preset)
        elif backend.loads_models:
            await self._loader.load_if_needed(model, insist=backend.options_travel)
        await self.server.measure_window(model.name)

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
