"""The embedded engine as a backend. Looking at it starts nothing and downloads nothing."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

from lemon_widgets.backends.embedded import starter
from lemon_widgets.backends.embedded.engine import ENGINE, models_folder
from lemon_widgets.backends.gguf import read_header
from lemon_widgets.backends.http import Http
from lemon_widgets.backends.ollama import Ollama
from lemon_widgets.backends.protocol import Loaded, Machine, Model, Shape
from lemon_widgets.loop import in_thread
from lemon_widgets.presets.settings import short_name
from lemon_widgets.status import Progress, Report, Status

DEFAULT_MODEL = "qwen3:4b-instruct"


class Embedded(Ollama):
    label = "Embedded engine"
    default_embedding_model = starter.EMBEDDER

    def __init__(self, status: Status) -> None:
        self._status = status
        self.default_models = (DEFAULT_MODEL, starter.NAME)
        ENGINE.users.add(self)

    async def _server(self) -> Http:
        return await ENGINE.server(self._status)

    async def start(self) -> None:
        http = await self._server()
        self.build = self.build or str((await http.probe("/api/version")).get("version", ""))

    async def close(self) -> None:
        ENGINE.users.discard(self)
        if not ENGINE.users:
            await ENGINE.stop()

    async def leave(self) -> None:
        ENGINE.users.discard(self)  # the engine stays up, so that the model need not be loaded again

    async def models(self) -> list[Model]:
        offered = {
            DEFAULT_MODEL: Model(DEFAULT_MODEL, downloaded=False, size=2_500_000_000, calls_tools=True),
            starter.NAME: Model(
                starter.NAME, downloaded=False, size=starter.SOURCES[starter.NAME].size, trained_window=8192
            ),
        }
        # Ollama drops an image for such a model without a word, and these two are not always described.
        offered = {name: replace(model, sees=False, hears=False) for name, model in offered.items()}
        offered[starter.EMBEDDER] = Model(
            starter.EMBEDDER,
            downloaded=False,
            size=starter.SOURCES[starter.EMBEDDER].size,
            capabilities=("embedding",),
        )
        for name in _on_disk():
            offered[name] = replace(offered.get(name, Model(name)), downloaded=True)
        return list(offered.values())

    async def describe(self, model: Model) -> Model:
        # The starter's template can carry tools, but the model rarely calls one without examples.
        if model.name == starter.NAME or not await ENGINE.is_running():
            return model
        return await super().describe(model)

    async def loaded(self) -> list[Loaded]:
        return await super().loaded() if await ENGINE.is_running() else []

    async def shape(self, model: Model) -> Shape | None:
        if await ENGINE.is_running():
            return await super().shape(model)
        manifest = _on_disk().get(model.name)
        return await in_thread(lambda: _shape_in(manifest)) if manifest else None

    async def machine(self) -> Machine:
        return self._this_computer()

    async def pull(self, model: str, report: Report) -> None:
        if model not in starter.SOURCES:
            return await super().pull(model, report)
        recipe = await starter.upload(model, await self._server(), report)
        report(Progress(f"Converting {model}"))
        return await self._follow("/api/create", recipe, f"Converting {model}", report)


def _shape_in(manifest: Path) -> Shape | None:
    """A model's shape from Ollama's store. It is None while another engine is writing or deleting the model."""
    with contextlib.suppress(OSError, ValueError, LookupError):
        layers = {
            layer["mediaType"].rpartition(".")[2]: layer
            for layer in json.loads(manifest.read_bytes())["layers"]
        }
        header = read_header(models_folder() / "blobs" / layers["model"]["digest"].replace(":", "-"))
        return Shape(sum(layer["size"] for layer in layers.values()), header)
    return None


def _on_disk() -> dict[str, Path]:
    """The manifest of each model in Ollama's store, where they lie at registry/namespace/model/tag."""
    names = {}
    for manifest in sorted(models_folder().glob("manifests/*/*/*/*")):
        *path, tag = manifest.parts[-4:]
        name = "/".join(path).removeprefix("registry.ollama.ai/").removeprefix("library/")
        names[short_name(f"{name}:{tag}")] = manifest
    return names
