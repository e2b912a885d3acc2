"""A session's model and preset, and the one workflow by which a button, a cell or a tool changes them."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from lemon_widgets.backends.protocol import Model
from lemon_widgets.backends.server import Server
from lemon_widgets.errors import IncompatiblePreset, LemonError, NotFound, PresetError, Unreachable
from lemon_widgets.models.links import Links
from lemon_widgets.models.loading import Loader, Need, Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.diff import Diff, classify_preset_change
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.presets.starters import default
from lemon_widgets.status import Status
from lemon_widgets.storage.preset_file import PresetStore

T = TypeVar("T")


class Runtime:
    """The one owner of the session's model and preset.

    A request under other settings takes them as arguments, and changes nothing here. Callers must take turns,
    since nothing here is guarded against a reply in progress.
    """

    def __init__(self, server: Server, store: PresetStore, status: Status, window: int | None = None) -> None:
        self._store, self._status = store, status
        self.loader, self.links = Loader(server, status, window), Links(store, status)
        self._chosen: Settings | None = None
        # The preset that a model last ran with in this session.
        self.earlier_preset: Callable[[str], Preset | None] = lambda _model: None
        # A model that only a file names may be missing here, and is never downloaded unasked.
        self._named_by_user: set[str] = set()
        self._link_is_due = False  # a preset was applied before any model was known, so is not linked yet

    @property
    def server(self) -> Server:
        return self.loader.server

    @property
    def chosen(self) -> Settings | None:
        """The model and preset, or None until something has settled either."""
        return self._chosen

    def restore(self, settings: Settings | None) -> None:
        """Go on under recorded settings, or under none. The server is not contacted."""
        self._chosen = settings

    @property
    def settings(self) -> Settings:
        return self._chosen or Settings(None, default())

    @property
    def model(self) -> str | None:
        """The model that was chosen or restored. `name` also tells which one would be picked."""
        return self._chosen.model if self._chosen else None

    @property
    def preset(self) -> Preset:
        return self.settings.preset

    @property
    def info(self) -> Model | None:
        return self._pick(self.model)

    @property
    def name(self) -> str | None:
        return self.name_for(self.model)

    @property
    def window(self) -> int | None:
        return self.loader.window(self.name)

    @property
    def offered(self) -> Preset | None:
        return self.links.offer(self.name, self.preset)

    def note_named(self, model: str) -> None:
        """Note that the user has named this model. It may then be downloaded, and no other answers for it."""
        self._named_by_user.add(model)

    def is_named(self, model: str | None) -> bool:
        return any(same_model(name, model) for name in self._named_by_user)

    def name_for(self, wanted: str | None) -> str | None:
        return model.name if (model := self._pick(wanted)) else wanted

    def _pick(self, wanted: str | None) -> Model | None:
        """The wanted model, or the one that a message would get in its place, as last read."""
        if (known := self.server.known(wanted)) or self.is_named(wanted):
            return known
        loaded = [self.server.known(loaded.name) for loaded in self.server.loaded]
        offered = map(self.server.known, self.server.backend.default_models if self.server.backend else ())
        downloaded = (self.server.known(model.name) for model in self.server.models if model.downloaded)
        return next((model for model in chain(loaded, offered, downloaded) if model and model.chats), None)

    def target(self) -> Target:
        return self.loader.target(self.name, self.preset)

    def diff(self, preset: Preset, running: Settings | None = None) -> Diff:
        running = running or self.settings
        return self.loader.diff(self.name_for(running.model), running.preset, preset)

    async def use_server(self, url: str | None, api_key: str | None, *, checks: bool = False) -> None:
        """Go to another address. With `checks`, a server that works is left only for one that answers."""
        old = self.server
        new = old.elsewhere(url, api_key)
        if checks and old.is_listed and not old.problem:
            async with contextlib.AsyncExitStack() as unless_it_answers:
                unless_it_answers.push_async_callback(new.close)
                with self._status.working("Connecting"):
                    await new.refresh()
                unless_it_answers.pop_all()
        self.loader = Loader(new, self._status, self.loader.stated_window)
        await old.close()

    def edit_presets(self, edit: Callable[[], T]) -> T:
        """Change the preset file. A link that changes with it is not offered to this session as new."""
        outcome = edit()
        self.links.read()
        self.links.accept()
        self._status.changed()
        return outcome

    def look_for_new_link(self) -> None:
        before = self.links.of(self.name)
        self.links.read()
        if (offered := self.offered) and offered != before:
            self._status.notice(
                f"{offered.name} was linked to {self.name} elsewhere. Apply it to use it here."
            )

    def advice_for(self, needed: int) -> str:
        """A sentence on how a prompt of `needed` tokens could be made to fit."""
        size, model = 1 << (needed * 5 // 4).bit_length(), self.info
        if model and model.trained_window and needed > model.trained_window * 0.93:
            return f"{model.name} holds {model.trained_window:,} at most: shorten the text, or choose another model."
        if "ctx_size" in self.loader.unsupported(self.name, self.preset.replace(ctx_size=size)):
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
        await self._describe_pick(self.model)

    async def _describe_pick(self, wanted: str | None) -> None:
        """Read the details of the model that is picked. If they show that it cannot chat, the next one is."""
        described = None
        while (model := self._pick(wanted)) and model.downloaded and model.name != described:
            described = model.name
            await self.server.find(described)

    async def settings_for(self, name: str) -> Settings:
        """What a switch to a model gives: the preset that it last ran with, or else the running one."""
        model = await self.server.find_or_fetch(name)
        if self._chosen and model.name == self.name:
            return replace(self.settings, model=model.name)
        kept = self.preset if model.suits(self.preset) else default()
        return Settings(model.name, self.earlier_preset(model.name) or kept)

    async def select(self, name: str) -> None:
        """Switch to a model. It loads at the next request."""
        self._chosen = await self.settings_for(name)
        self.note_named(name)

    async def change_preset(
        self, preset: Preset | None, model: str | None = None, *, load: bool = False
    ) -> Diff:
        """`apply` a preset, and make the result the session's settings. A failure changes nothing."""
        self._chosen, diff = await self.apply(preset, model, load=load)
        if model:
            self.note_named(model)
        self._link_is_due = not self.model
        return diff

    async def apply(self, preset: Preset | None, model: str | None, *, load: bool) -> tuple[Settings, Diff]:
        """Have the server run a model under `preset`, with a reload only if it needs one.

        Returns the resulting settings, which the session does not adopt here. `load` also loads a model that
        is not loaded.
        """
        self._store.read()  # a broken preset file is refused before anything changes
        running = await self.settings_for(model) if model else self.settings
        preset = preset or running.preset
        kind, may_substitute = classify_preset_change(running.preset, preset), not model
        found = None
        if kind == "reload" or load or self.diff(preset, running).kind == "reload":
            found = await self.resolve(running.model, preset, may_substitute)
            running = replace(running, model=found.name)
        elif kind == "none" or (self._pick(running.model) is None and "all" not in preset.applies_to):
            with contextlib.suppress(Unreachable):
                await self.observe()
        _refuse_unsuited(self._pick(running.model), preset)
        name, diff = self.name_for(running.model), self.diff(preset, running)
        if diff.kind == "reload" or (load and not self.server.in_memory(name)):
            verb = "reloaded" if self.server.in_memory(name) else "loaded"
            await self.loader.load(found or await self.resolve(name, preset, may_substitute), preset)
            window = f" Its window is {size:,} tokens." if (size := self.loader.window(name)) else ""
            diff = replace(diff, kind="reload", message=f"{name} {verb} with {preset.name}.{window}")
        elif diff.kind == "live":
            diff = replace(diff, message=f"{preset.name} applied with no reload.")
        elif not diff.changes:
            diff = replace(diff, message=f"No change: {preset.name}'s settings are in effect already.")
        if name:
            self.links.save(name, preset)
        # Only a message goes on under another model than the one that is missing.
        is_missing = running.model and not same_model(running.model, name)
        return Settings(running.model if is_missing else name, preset), diff

    async def unload(self, name: str | None = None) -> str:
        await self.server.refresh()
        if not (name := name or self.name):
            raise NotFound("No model is loaded.")
        return await self.loader.unload(name)

    async def ready(self, preset: Preset | None = None) -> Target:
        """Load the conversation's model, and keep it as the session's. `preset` is for this request alone."""
        target = await self.target_for(self.model, preset or self.preset, "loaded", may_substitute=True)
        if target.model != self.model:
            self._chosen = replace(self.settings, model=target.model)
        if self._link_is_due:
            self._link_is_due = False
            self.links.save(target.model, self.preset)
        return target

    async def target_for(
        self, wanted: str | None, preset: Preset, need: Need, *, may_substitute: bool = False
    ) -> Target:
        """Have a model loaded for a request, and wait for a server that is busy. With no name, one is picked."""

        async def attempt() -> Target:
            model = await self.resolve(wanted, preset, may_substitute)
            if not model.chats:
                raise LemonError(
                    f"{model.name} is a model for {model.capabilities[0]}; choose one that chats."
                )
            return await self.loader.prepare(model, preset, need)

        return await with_retries(attempt, self._status)

    async def resolve(self, wanted: str | None, preset: Preset, may_substitute: bool) -> Model:
        """The model to use, downloaded if need be and checked against the preset. It also reads what is loaded.

        With `may_substitute`, another model may take the place of a missing one that only the session file
        names.
        """
        server = self.server
        backend = await server.connect()
        await backend.start()
        if server.known(wanted):
            await self.loader.read_loaded()
        if not server.in_memory(wanted) or not server.known(wanted):
            await server.refresh()
        await self._describe_pick(wanted)
        is_free = not wanted or (may_substitute and not self.is_named(wanted))
        if not (name := self.name_for(wanted) if is_free else wanted) or (is_free and not server.known(name)):
            raise NotFound(f"{backend.label} has no chat model yet. Fetch one with download_model(name).")
        if not (server.known(name) or self.is_named(name)):
            raise self.missing(name)
        model = await server.find_or_fetch(name)
        _refuse_unsuited(model, preset)
        if not model.downloaded:
            model = await server.obtain(model, or_starter=is_free)
            await self.loader.read_loaded()
        elif wanted and not same_model(wanted, model.name):
            self._status.notice(
                f"{backend.label} does not have {wanted}, so {model.name} answers.", once=True
            )
        return model

    def missing(self, name: str) -> NotFound:
        """The error for a model that the session has from its file, and that the server lacks."""
        choices = ", ".join(model.name for model in self.server.models if model.downloaded and model.chats)
        return NotFound(
            f"This session's model is {name}, which the server does not have. "
            f"Choose one with select_model(name) or Session(model=name). It has: {choices or 'none'}."
        )


def _refuse_unsuited(model: Model | None, preset: Preset) -> None:
    if model and not model.suits(preset):
        raise IncompatiblePreset(
            f"The preset {preset.name!r} applies to {', '.join(preset.applies_to)} models, and "
            f"{model.name} is for {', '.join(model.capabilities)}. Choose another preset or model."
        )
