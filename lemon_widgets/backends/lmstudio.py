"""LM Studio 0.4 and later: its own API for the models, and the OpenAI one for chat."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

from lemon_widgets.backends.events import Event
from lemon_widgets.backends.gguf import ModelFiles
from lemon_widgets.backends.http import PATIENT, Http, expecting
from lemon_widgets.backends.openai import OpenAICompatible
from lemon_widgets.backends.protocol import Loaded, Model, Payload
from lemon_widgets.backends.streams import amount
from lemon_widgets.errors import LemonError, ServerError
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import weights_in
from lemon_widgets.status import Progress, Report

MODELS = "/api/v1/models"
_DOWNLOAD = f"{MODELS}/download"
_POLL_SECONDS = 0.5

# Each load option by its name in a preset, with its name in LM Studio.
_OPTIONS = {"ctx_size": "context_length"} | {
    key: key for key in ("eval_batch_size", "flash_attention", "num_experts", "offload_kv_cache_to_gpu")
}


def is_listing(body: dict[str, Any]) -> bool:
    """Whether a reply to `MODELS` is LM Studio's. Gateways have a listing of another shape there."""
    entries = body.get("models")
    return (
        isinstance(entries, list)
        and "data" not in body
        and all(isinstance(entry, dict) and "key" in entry and "type" in entry for entry in entries)
    )


class LMStudio(OpenAICompatible):
    label = "LM Studio"
    loads_models = True
    may_swap = True
    makes_room = False
    tunable = frozenset({"flash_attention", "eval_batch_size"})

    def __init__(self, http: Http) -> None:
        super().__init__(http, "/v1")
        self.media = None
        self._entries: dict[str, dict[str, Any]] = {}
        # A user can load a model under a name of their own. That name goes on working after a reload.
        self._keys_by_alias: dict[str, str] = {}

    async def _read(self) -> None:
        listing = await self._http.json(MODELS)
        with expecting(MODELS):
            entries = {"" + entry["key"]: entry for entry in listing["models"]}
            for key, entry in entries.items():
                ids = ["" + instance["id"] for instance in entry.get("loaded_instances") or ()]
                self._keys_by_alias |= {alias: key for alias in ids if alias not in entries}
        aliases = {alias: entries[key] for alias, key in self._keys_by_alias.items() if key in entries}
        self._entries = entries | aliases

    def _instance(self, model: str) -> dict[str, Any] | None:
        """The copy in memory that answers to this name, as last read."""
        instances = self._entries.get(model, {}).get("loaded_instances") or ()
        return min(instances, key=lambda instance: instance["id"] != model, default=None)

    async def models(self) -> list[Model]:
        await self._read()
        with expecting(MODELS):
            return [_model(name, entry) for name, entry in self._entries.items()]

    async def describe(self, model: Model) -> Model:
        return model

    async def loaded(self) -> list[Loaded]:
        await self._read()
        with expecting(MODELS):
            return [_loaded(name, instance) for name in self._entries if (instance := self._instance(name))]

    async def slots(self, model: str) -> int | None:
        config = (self._instance(model) or {}).get("config") or {}
        return int(amount(config.get("parallel"))) or None

    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        unknown = [key for key in load_fields(preset) if key not in _OPTIONS]
        fields = dict.fromkeys(unknown, "LM Studio's API has no such option")
        levels = _levels(self._entries.get(model.name, {})) if model else []
        if preset.sampling.thinking is False and levels and "off" not in levels:
            fields["thinking"] = "this model always thinks"
        return fields

    async def load(self, model: str, options: dict[str, Any], *, pinned: bool = False) -> None:
        await self.unload(model)  # a second load would put a second copy beside the first
        body = {_OPTIONS[key]: value for key, value in options.items() if (key, value) != ("ctx_size", -1)}
        body["model"] = self._keys_by_alias.get(model, model)
        await self._http.json(f"{MODELS}/load", body, PATIENT)

    async def unload(self, model: str) -> None:
        await self._read()
        if instance := self._instance(model):
            await self._http.json(f"{MODELS}/unload", {"instance_id": instance["id"]}, PATIENT)

    async def pull(self, model: str, report: Report) -> None:
        """Download a model. The API cannot cancel that, so LM Studio goes on with it after Stop."""
        if "://" in model:  # LM Studio takes a link too, but does not say what it then calls the model
            raise LemonError(
                'Give a name from LM Studio\'s catalogue, such as "ibm/granite-4-micro". '
                "Download a model from a link in LM Studio itself."
            )
        job = await self._http.json(_DOWNLOAD, {"model": model}, PATIENT)
        with expecting(_DOWNLOAD):
            while job["status"] == "downloading":
                done, total = (int(amount(job.get(key))) for key in ("downloaded_bytes", "total_size_bytes"))
                report(Progress(f"Downloading {model}", done, total))
                await asyncio.sleep(_POLL_SECONDS)
                job = await self._http.json(f"{_DOWNLOAD}/status/{quote(job['job_id'], safe='')}")
        if job["status"] not in ("completed", "already_downloaded"):
            raise ServerError(
                f"LM Studio reports the download of {model} as {job['status']!s:.40}. "
                "Resume or retry it in LM Studio's list of downloads."
            )

    async def add_file(self, files: ModelFiles, name: str, report: Report) -> None:
        raise LemonError(f'LM Studio\'s API takes no file. In a terminal, run: lms import "{files.parts[0]}"')

    async def add_from_hub(self, checkpoint: str, name: str, report: Report) -> None:
        link = f"https://huggingface.co/{checkpoint.replace(':', '@')}"
        raise LemonError(f"LM Studio names such a model itself. In a terminal, run: lms get {link}")

    def chat(self, payload: Payload) -> AsyncGenerator[Event]:
        instance = self._instance(payload.model)
        return super().chat(payload._replace(model=instance["id"]) if instance else payload)


def _model(name: str, entry: dict[str, Any]) -> Model:
    able = entry.get("capabilities") or {}
    chatting = ("chat", "vision") if able.get("vision") else ("chat",)
    return Model(
        name,
        size=int(amount(entry.get("size_bytes"))) or None,
        trained_window=int(amount(entry.get("max_context_length"))) or None,
        capabilities=chatting if entry["type"] == "llm" else (str(entry["type"]),),
        sees=bool(able.get("vision")),
        hears=False,
        thinks=any(level != "off" for level in _levels(entry)) or None,
        # LM Studio gives other models a tool format of its own, which they may follow.
        calls_tools=bool(able.get("trained_for_tool_use")) or None,
        weights=weights_in(entry),
    )


def _levels(entry: dict[str, Any]) -> list[str]:
    return list(((entry.get("capabilities") or {}).get("reasoning") or {}).get("allowed_options") or ())


def _loaded(name: str, instance: dict[str, Any]) -> Loaded:
    config = instance.get("config") or {}
    options = {ours: config[theirs] for ours, theirs in _OPTIONS.items() if config.get(theirs) is not None}
    return Loaded(name, options, int(amount(options.get("ctx_size"))) or None)
