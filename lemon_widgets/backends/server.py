"""A session's server: the connection, made on first use, and the last that was read from it."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lemon_widgets.backends.address import clean_url, digest_of
from lemon_widgets.backends.protocol import Backend, Loaded, Machine, Model, Shape
from lemon_widgets.errors import LemonError, NotFound, ServerError, suggest
from lemon_widgets.loop import in_thread
from lemon_widgets.presets.settings import same_model
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.status import Progress, Status

_LOOK_SECONDS = 5


class Server:
    def __init__(self, url: str | None, api_key: str | None, status: Status, *, in_code: bool = True) -> None:
        self.url = clean_url(url) if url else None
        # This is stored with each reply. It is empty for an address from the environment, which is each user's own.
        self.address_digest = digest_of(self.url if in_code else None)
        self.backend: Backend | None = None
        self.models: list[Model] = []
        self.is_listed = False
        self.loaded: list[Loaded] = []
        self.problem: str | None = None
        self.engines: dict[str, dict[str, bool]] = {}
        self._has_read_engines = False
        self.machine = Machine()
        self._shapes: dict[tuple[str, ModelIdentity], Shape | None] = {}
        # The model that is being loaded. Until that ends, `loaded` is out of date.
        self.loading: str | None = None
        self._api_key = api_key.strip() if api_key else None
        self._status = status
        self._described: dict[str, Model] = {}
        self._windows: dict[str, tuple[Loaded, int | None]] = {}
        self._connecting = asyncio.Lock()

    def elsewhere(self, url: str | None, api_key: str | None) -> "Server":
        """A server at another address. The key follows only to the same host."""
        hosts = {urlsplit(clean_url(address or "127.0.0.1")).hostname for address in (url, self.url)}
        return Server(url, api_key or (self._api_key if len(hosts) == 1 else None), self._status)

    async def connect(self) -> Backend:
        from lemon_widgets.backends.discovery import connect  # httpx is slow to import

        async with self._connecting:
            self.backend = self.backend or await connect(self.url, self._api_key, self._status)
        return self.backend

    async def close(self, *, for_another: bool = False) -> None:
        if self.backend:
            await (self.backend.leave() if for_another else self.backend.close())

    async def refresh(self) -> None:
        """Read the models and what is loaded. A failure is also kept in `problem`."""
        try:
            self.models = await (await self.connect()).models()
            self.is_listed = True
            await self.read_loaded()
        except LemonError as error:
            self.problem = str(error)
            raise

    async def briefly(self, look: Awaitable[None]) -> None:
        """Await a reading of the server for a few seconds. If the server hangs, that is noted in `problem`."""
        try:
            await asyncio.wait_for(look, _LOOK_SECONDS)
        except TimeoutError:
            self.problem = (
                f"The server has not answered for {_LOOK_SECONDS} seconds. It may be busy, or stuck."
            )

    async def read_loaded(self) -> None:
        self.loaded = await (await self.connect()).loaded()
        self.problem = None

    async def read_engines(self) -> None:
        """Read which inference engines the server has: once, and again after a load that installs one."""
        if not self._has_read_engines:
            self.engines, self._has_read_engines = await (await self.connect()).engines(), True

    async def read_memory(self, name: str | None) -> None:
        """Read the free memory, and the model's size and header. What cannot be read stays unknown."""
        backend, model = await self.connect(), self.known(name)
        with contextlib.suppress(LemonError):
            self.machine = await backend.machine()
        if model and model.downloaded and (key := (model.name, model.weights)) not in self._shapes:
            try:
                if shape := await backend.shape(model):
                    self._shapes[key] = shape
            except LemonError:
                self._shapes[key] = None

    def shape(self, name: str | None) -> Shape | None:
        return self._shapes.get((model.name, model.weights)) if (model := self.known(name)) else None

    def engine_to_fetch(self, model: Model | None, options: Mapping[str, object]) -> str | None:
        """The backend that the server will download before it can load the model with these options."""
        recipe = model.recipe or "" if model else ""
        wanted = {**dict(model.defaults if model else ()), **options}.get(f"{recipe}_backend")
        return (
            f"the {wanted} backend of {recipe}"
            if self.engines.get(recipe, {}).get(str(wanted)) is False
            else None
        )

    def known(self, name: str | None) -> Model | None:
        """The model as the server last listed it. It makes no request."""
        listed = next((model for model in self.models if model.name == name), None)
        listed = listed or next((model for model in self.models if same_model(model.name, name)), None)
        return listed and self._described.get(listed.name, listed)

    def in_memory(self, name: str | None) -> Loaded | None:
        return next((loaded for loaded in self.loaded if same_model(loaded.name, name)), None)

    def model_identity(self, name: str | None) -> ModelIdentity:
        """This server, and the weights that it has under `name`, by the latest reading that tells."""
        model_identity = ModelIdentity(
            server=f"{self.backend.label} {self.backend.build}".strip() if self.backend else None
        )
        listed = next((model for model in self.models if same_model(model.name, name)), None)
        for reading in filter(None, [self.in_memory(name), listed, self.known(name)]):
            model_identity = model_identity.completed_by(reading.weights)
        return model_identity

    def forget_details(self) -> None:
        """Have each model described again when it is next used."""
        self._described.clear()

    async def find(self, name: str) -> Model:
        """The named model with its details. Raises `NotFound`, with near names."""
        backend = await self.connect()
        if not (model := self.known(name)) or not model.downloaded:
            await self.refresh()
            model = self.known(name)
        if model is None:
            hint = f" To fetch it, call download_model({name!r})." if backend.loads_models else ""
            near = suggest(name, (model.name for model in self.models))
            raise NotFound(f"{backend.label} has no model {name!r}. {near}{hint}")
        if model.downloaded and model.name not in self._described:
            described = await backend.describe(model)
            if described is not model:
                model = self._described[model.name] = described
        return model

    async def download(self, name: str) -> Model:
        backend = await self.connect()
        known = self.known(name)
        size = f" ({known.size / 1e6:,.0f} MB)" if known and known.size else ""
        with self._status.working(f"Downloading {name}{size}") as report:
            await backend.pull(known.name if known else name, report)
        self._described.clear()
        await self.refresh()
        return await self.find(name)

    async def add(self, source: str | os.PathLike[str], name: str | None) -> Model:
        from lemon_widgets.backends import gguf
        from lemon_widgets.backends.adding import checkpoint_in

        checkpoint, path = checkpoint_in(source), Path(source).expanduser()
        files = None if checkpoint else await in_thread(lambda: gguf.model_files(path))
        own = re.sub(
            r"[^A-Za-z0-9_.-]+", "-", checkpoint.partition("/")[2] if checkpoint else gguf.name_of(path)
        )
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name := name or own.strip("-_.")[:80]):
            raise LemonError(
                f"A model's name has letters, digits, dots and dashes, and {name!r:.90} cannot be one."
            )
        backend = await self.connect()
        with self._status.working(f"Adding {name}") as report:
            await (
                backend.add_file(files, name, report)
                if files
                else backend.add_from_hub(str(checkpoint), name, report)
            )
        self._described.clear()
        await self.refresh()
        if (model := await self.find(name)).chats and await backend.lacks_template(name):
            self._status.notice(
                f"{name} has no chat template, so it goes on with a text instead of answering it."
            )
        return model

    async def find_or_fetch(self, name: str) -> Model:
        """`find`, but the embedded engine, which cannot list its library, tries to download the name."""
        try:
            return await self.find(name)
        except NotFound:
            if not (await self.connect()).default_models:
                raise
        try:
            return await self.download(name)
        except LemonError as error:
            near = suggest(name, (model.name for model in self.models))
            raise NotFound(f"The model {name!r} could not be fetched. {near} {error}") from None

    async def obtain(self, model: Model, *, or_starter: bool) -> Model:
        """Download a model that a request needs. Only the embedded engine does that unasked, and others raise.

        With `or_starter`, the starter model takes the place of a default one that cannot be fetched.
        """
        if not (defaults := (await self.connect()).default_models):
            size = f" ({model.size / 1e9:.1f} GB)" if model.size else ""
            raise LemonError(
                f"{model.name}{size} is not downloaded. Press Download, or call download_model({model.name!r})."
            )
        try:
            return await self.download(model.name)
        except ServerError as error:
            if not or_starter or model.name != defaults[0]:
                raise
            cause = str(error).split(": ")[-1].rstrip(".")
        starter = await self.find(defaults[-1])
        starter = starter if starter.downloaded else await self.download(starter.name)
        self._status.notice(
            f"{model.name} could not be fetched ({cause}), so the starter {starter.name} answers instead. "
            "It is tiny: expect weak answers."
        )
        return starter

    def window(self, name: str | None) -> int | None:
        """The real window of a loaded model, as last read."""
        if not (loaded := self.in_memory(name)):
            return None
        measured, window = self._windows.get(loaded.name, (None, None))
        return window if measured == loaded else loaded.window

    async def measure_window(self, name: str) -> None:
        loaded = self.in_memory(name)
        if loaded and self._windows.get(loaded.name, (None,))[0] != loaded:
            self._windows[loaded.name] = loaded, await (await self.connect()).window(loaded)

    async def reload_model(self, model: Model, options: dict[str, object]) -> None:
        """Unload `model` if it is loaded, and load it with `options`. A failure puts back what ran.

        The caller has just read what is loaded.
        """
        backend = await self.connect()
        await backend.check(model, options)
        before, own = self.loaded, self.in_memory(model.name)
        label = f"{'Reloading' if own else 'Loading'} {model.name}"
        await self.read_engines()
        if engine := self.engine_to_fetch(model, options):
            self._status.notice(f"The server first downloads {engine}, which can take minutes.")
            label, self._has_read_engines = f"Downloading {engine}, then loading {model.name}", False
        with self._status.working(label) as report:
            try:
                self.loading = model.name
                if own:
                    await backend.unload(model.name)
                await backend.load(model.name, options, pinned=bool(own and own.pinned))
            except asyncio.CancelledError:
                report(Progress("Stopping, and putting back what ran"))
                self._status.notice(" ".join(["The load was stopped.", *await self._bring_back(before)]))
                raise
            except LemonError as error:
                outcome = " ".join([*await self._bring_back(before), "The preset is unchanged."])
                raise type(error)(f"{model.name} did not load. {str(error).rstrip('.')}. {outcome}") from None
            else:
                await self.read_loaded()
            finally:
                self.loading = None
        await self.measure_window(model.name)
        if evicted := [loaded.name for loaded in before if not self.in_memory(loaded.name)]:
            self._status.notice(f"The server unloaded {', '.join(evicted)} to make room.")

    async def restore(self, before: list[Loaded], unreported: dict[str, dict[str, Any]]) -> str | None:
        """Have just these models loaded again, some with options that the server does not report.

        Returns what went wrong, if anything did.
        """
        backend = await self.connect()
        try:
            await self.read_loaded()
            for loaded in self.loaded if backend.loads_models else ():
                if loaded not in before and not loaded.is_collection:
                    await backend.unload(loaded.name)
            for loaded in (each for each in before if each.name in unreported):
                await backend.unload(loaded.name)
                await backend.load(loaded.name, unreported[loaded.name] | loaded.options)
            await self.read_loaded()
        except LemonError as error:
            return f"The server could not be put back as it was: {error}"
        outcomes = await self._bring_back(before) if backend.loads_models else []
        return " ".join(outcomes) if any(loaded not in self.loaded for loaded in before) else None

    async def _bring_back(self, before: list[Loaded]) -> list[str]:
        outcomes = []
        for loaded in reversed(before):
            try:
                await self.read_loaded()
                if self.in_memory(loaded.name) != loaded and not loaded.is_collection:
                    await (await self.connect()).load(loaded.name, loaded.options, pinned=loaded.pinned)
                    await self.read_loaded()
                    outcomes.append(f"{loaded.name} is loaded again as it was.")
            except LemonError as error:
                outcomes.append(f"{loaded.name} could not be brought back: {error}")
        return outcomes
