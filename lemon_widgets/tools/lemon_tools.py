"""Lemon-Tools: the built-in server that lets a model manage presets and models."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from lemon_widgets.errors import LemonError, PresetError
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.diff import Diff, brief, live_fields, load_fields
from lemon_widgets.presets.preset import Preset
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.tools.tool import tool_of
from lemon_widgets.tools.toolbox import BUILT_IN, ToolEntry

JsonObject = dict[str, Any]

READ_ONLY = ("list_models", "get_model_info", "get_loaded_models", "get_server_health", "list_presets")
_CHANGING = ("change_preset", "load_model", "unload_model", "pull_model")
_OUTCOMES = {
    "live": ("applied_live", "Tell the user that the preset is in effect, and that no reload was needed."),
    "reload": ("reloaded", "Tell the user that the model was reloaded to apply the preset."),
    "none": ("no_change", "Tell the user that these settings were already in effect."),
}


class LemonTools:
    state = "built in"
    has_new_tools = False
    failure = ""

    def __init__(self, runtime: Runtime, store: PresetStore) -> None:
        self._runtime, self._store = runtime, store

    async def entries(self) -> list[ToolEntry]:
        return self.listed

    async def close(self) -> None:
        return

    @functools.cached_property
    def listed(self) -> list[ToolEntry]:
        tools = [tool_of(_reporting(getattr(self, name))) for name in (*_CHANGING, *READ_ONLY)]
        return [ToolEntry(tool, BUILT_IN, needs_approval=tool.name == "pull_model") for tool in tools]

    async def change_preset(
        self, model_name: str = "", preset: str = "", preset_id: str = "", preset_name: str = ""
    ) -> JsonObject:
        """Switch a model to another preset, given by id or name. The model defaults to the one in use."""
        if not (wanted := self._preset(preset_id or preset or preset_name)):
            raise PresetError("Name the preset; list_presets shows them.")
        if not (model_name or self._runtime.model):
            await self._runtime.server.refresh()
            if not self._runtime.server.loaded:
                raise LemonError("No model is loaded. Give model_name, or call load_model.")
            model_name = self._runtime.server.loaded[0].name
        diff, about = await self._apply(wanted, model_name, load=False)
        status, instruction = _OUTCOMES[diff.kind]
        return {"status": status, **about, "answer_instruction": instruction}

    async def load_model(
        self, model_name: str, preset: str = "", preset_id: str = "", preset_name: str = ""
    ) -> JsonObject:
        """Load a model, with a preset or with the one that it last ran with."""
        _, about = await self._apply(self._preset(preset_id or preset or preset_name), model_name, load=True)
        return {"status": "loaded", **about, "answer_instruction": "Tell the user that the model is loaded."}

    async def unload_model(self, model_name: str) -> JsonObject:
        """Unload a model, to free its memory."""
        return {"status": "unloaded", "message": await self._runtime.unload(model_name)}

    async def pull_model(self, model_name: str) -> JsonObject:
        """Download a model."""
        return {"status": "downloaded", "model_name": (await self._runtime.server.download(model_name)).name}

    async def list_models(self, include_downloadable: bool = False) -> JsonObject:
        """List the downloaded models."""
        await (server := self._runtime.server).refresh()
        listed: JsonObject = {"models": [model.name for model in server.models if model.downloaded]}
        if include_downloadable:
            listed["downloadable"] = [model.name for model in server.models if not model.downloaded]
        return listed

    async def get_model_info(self, model_name: str) -> JsonObject:
        """Show a model's size, trained window, capabilities and linked preset."""
        await (server := self._runtime.server).refresh()
        model = await server.find(model_name)
        link = self._runtime.links.of(model.name)
        return asdict(model) | {"loaded": bool(server.in_memory(model.name)), "preset": link and link.name}

    async def get_loaded_models(self) -> JsonObject:
        """List the models in memory with their options, the most recently used first."""
        await self._runtime.server.refresh()
        return {"models": list(map(asdict, self._runtime.server.loaded))}

    async def get_server_health(self) -> JsonObject:
        """Check that the model server answers."""
        await (server := self._runtime.server).refresh()
        label = (await server.connect()).label
        return {"status": "ok", "server": label, "loaded": [loaded.name for loaded in server.loaded]}

    async def list_presets(self) -> JsonObject:
        """List the presets."""
        fields = {"id", "name", "description"}
        return {"presets": [preset.model_dump(include=fields) for preset in self._store.presets()]}

    def _preset(self, wanted: str) -> Preset | None:
        return self._store.find(wanted, [self._runtime.preset]) if wanted else None

    async def _apply(self, preset: Preset | None, model_name: str, *, load: bool) -> tuple[Diff, JsonObject]:
        runtime = self._runtime
        # Found here, so that a name that the model made up is never downloaded without approval.
        model = await runtime.server.find(model_name) if model_name else runtime.info
        if model and not model.downloaded:
            raise LemonError(f"{model.name} is not downloaded. Call pull_model first.")
        if model and not model.chats:  # the conversation stays with a model that can chat
            applied, diff = await runtime.apply(preset, model.name, load=load)
        else:
            diff, applied = (
                await runtime.change_preset(preset, model_name or None, load=load),
                runtime.settings,
            )
        preset = applied.preset
        about = {"model_name": applied.model, "preset_id": preset.id, "preset_name": preset.name}
        settings = brief(load_fields(preset) | live_fields(preset))
        changed = {change.field: settings.get(change.field) for change in diff.changes}
        notes = [f"{change.field}: {change.note}" for change in diff.changes if change.note]
        return diff, about | {"changed": changed, "message": " ".join([diff.message, *notes, *diff.notes])}


def _reporting(tool: Callable[..., Awaitable[JsonObject]]) -> Callable[..., Awaitable[JsonObject]]:
    """Wrap a tool so that it returns a `LemonError` as a JSON result, which the model can read."""

    @functools.wraps(tool)
    async def report(**arguments: Any) -> JsonObject:
        try:
            return await tool(**arguments)
        except LemonError as error:
            instruction = "Tell the user what went wrong."
            return {
                "status": "error",
                "error": error.code,
                "message": str(error),
                "answer_instruction": instruction,
            }

    return report
