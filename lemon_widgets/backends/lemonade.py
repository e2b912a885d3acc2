"""AMD's Lemonade Server."""

import contextlib
import json
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lemon_widgets.backends import gguf, thinking
from lemon_widgets.backends import lemonade_host as host
from lemon_widgets.backends.adding import name_is_taken
from lemon_widgets.backends.address import is_loopback
from lemon_widgets.backends.events import Event
from lemon_widgets.backends.http import PATIENT, Http, expecting
from lemon_widgets.backends.media import MediaRoutes
from lemon_widgets.backends.openai import embeddings, stream_chat, tokenize
from lemon_widgets.backends.protocol import CHATTING, Backend, Loaded, Machine, Model, Payload, Shape
from lemon_widgets.backends.streams import amount, sent_events
from lemon_widgets.errors import LemonError, PresetError, ServerError
from lemon_widgets.loop import in_thread
from lemon_widgets.presets.arguments import flags_in
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import weights_in
from lemon_widgets.schemas.wire import with_order_kept
from lemon_widgets.status import Progress, Report

API = "/api/v1"
_OMNI = "collection.omni"
_SHORT_REPLY_TOKENS = 16

_CAPABILITIES = {
    **dict.fromkeys(["chat", "reasoning", "tool-calling", "llm"], "chat"),
    **dict.fromkeys(["audio", "transcription", "whispercpp", "moonshine"], "transcription"),
    **dict.fromkeys(["embeddings", "embedding"], "embedding"),
    **dict.fromkeys(["image", "sd-cpp"], "image"),
    **dict.fromkeys(["tts", "kokoro"], "tts"),
    "coding": "code",
    "vision": "vision",
    **dict.fromkeys(["omni", _OMNI], "omni"),
    **{mode: mode for mode in ("reranking", "audio-generation", "classification", "3d")},
}
_RECIPE_OPTIONS = {
    "llamacpp": {"ctx_size", "llamacpp_backend", "llamacpp_device", "llamacpp_args"},
    "flm": {"ctx_size", "flm_args"},
    "ryzenai-llm": {"ctx_size"},
    "vllm": {"ctx_size", "vllm_backend", "vllm_args"},
    "sd-cpp": {
        *("steps", "cfg_scale", "width", "height", "sampling_method", "flow_shift"),
        *("sdcpp_args", "sd-cpp_backend"),
    },
    "whispercpp": {"whispercpp_backend", "whispercpp_args"},
    "kokoro": {"voice", "speed"},
}
_RECIPE_BOUND = set().union(*_RECIPE_OPTIONS.values())
_OLLAMA_ONLY = {"num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread", "draft_num_predict"}
_RESERVED_FLAGS = {
    *(
        "-c",
        "--ctx-size",
        "-dev",
        "--device",
        "-m",
        "--model",
        "--port",
        "--jinja",
        "--no-jinja",
        "--metrics",
    ),
    *("--embedding", "--embeddings", "--rerank", "--reranking", "-md", "--model-draft", "--spec-draft-model"),
    *("-mm", "-mmu", "--mmproj", "--mmproj-auto", "--mmproj-url", "--no-mmproj", "--no-mmproj-auto"),
}


class Lemonade(Backend):
    loads_models = True
    has_tokenizer = True
    may_swap = True
    tunable = frozenset({"llamacpp_args", "llamacpp_backend"})

    def __init__(self, http: Http, version: str) -> None:
        self._http = http
        self.label = f"Lemonade {version}"
        self._health: dict[str, Any] = {}
        self._info: dict[str, Any] = {}
        self.media = MediaRoutes(http, API)
        # The models that each Omni collection is made of, its chat model first.
        self._components: dict[str, list[str]] = {}

    async def close(self) -> None:
        await self._http.close()

    async def models(self) -> list[Model]:
        listing = await self._http.json(f"{API}/models?show_all=true")
        with expecting("/models"):
            models = {entry["id"]: _model(entry) for entry in listing["data"]}
            self._components = {
                entry["id"]: sorted(
                    entry["components"], key=lambda name: not (name in models and models[name].chats)
                )
                for entry in listing["data"]
                if entry.get("recipe") == _OMNI and entry.get("components")
            }
        for name, (speaker, *_) in self._components.items():
            own = models.get(speaker, Model(speaker))
            models[name] = replace(models[name], sees=own.sees or None, hears=own.hears or None)
        return sorted(models.values(), key=lambda model: not model.downloaded)

    async def loaded(self) -> list[Loaded]:
        self._health = await self._http.json(f"{API}/health")
        with expecting("/health"):
            entries = sorted(self._health["all_models_loaded"], key=lambda entry: -entry.get("last_use", 0))
            running = {entry["model_name"]: _loaded(entry) for entry in entries}
        # A collection is never listed. It is loaded when all of its models are.
        collections = [
            Loaded(name, window=running[names[0]].window, is_collection=True)
            for name, names in self._components.items()
            if running.keys() >= set(names)
        ]
        return [*running.values(), *collections]

    async def describe(self, model: Model) -> Model:
        found = await self._http.probe(f"{API}/models/{quote(model.name, safe='')}/options")
        with expecting("/options"):
            options = (found.get("effective") or {}).items()
        # The server says -1 or nothing for what it decides when it loads the model.
        said = [(key, value) for key, value in options if isinstance(value, str | int | float)]
        return replace(model, defaults=tuple((key, value) for key, value in said if value not in ("", -1)))

    async def window(self, loaded: Loaded) -> int | None:
        # Health repeats what was asked for; rounding and `-np` show only in the slots.
        with contextlib.suppress(ServerError), expecting("/slots"):
            await self._make_most_recent(loaded.name)
            return int((await self._http.json(f"{API}/slots"))[0]["n_ctx"])
        return loaded.window

    async def slots(self, model: str) -> int | None:
        with contextlib.suppress(ServerError), expecting("/slots"):
            await self._make_most_recent(model)
            slots = await self._http.json(f"{API}/slots")
            return len(slots) if isinstance(slots, list) else None
        return None

    def translate(self, sampling: dict[str, Any], model: Model | None) -> dict[str, Any]:
        return thinking.for_lemonade(sampling, model.recipe if model else None)

    def translate_schema(self, schema: dict[str, Any], model: Model | None) -> dict[str, Any]:
        return with_order_kept(schema) if model and model.recipe == "llamacpp" else schema

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        self._health.pop("model_loaded", None)  # the embedding model becomes the most recent one
        return await embeddings(self._http, API, model, texts)

    async def count(self, model: str, texts: list[str]) -> list[int] | None:
        await self._make_most_recent(model)
        return await tokenize(self._http, f"{API}/tokenize", [{"content": text} for text in texts])

    async def _make_most_recent(self, model: str) -> None:
        """Make a model the most recently used, since `tokenize` and `slots` serve that one whichever is named."""
        model = self._components.get(model, [model])[0]
        if self._health.get("model_loaded") != model:
            for loaded in await self.loaded():
                if loaded.name == model:
                    await self.load(model, loaded.options, pinned=loaded.pinned)  # restarts nothing
                    self._health["model_loaded"] = model

    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        options = preset.recipe_options.flat()
        fields = dict.fromkeys(_OLLAMA_ONLY & set(options), "only Ollama has this option")
        if "repetition_penalty" in preset.sampling.extra:
            fields["repetition_penalty"] = "Lemonade ignores it; use repeat_penalty"
        if model and model.recipe in _RECIPE_OPTIONS:
            foreign = (_RECIPE_BOUND - _RECIPE_OPTIONS[model.recipe]) & set(options)
            fields |= dict.fromkeys(foreign, f"not an option of {model.recipe} models")
        if model and model.recipe == _OMNI:
            fields |= dict.fromkeys(options, "the models of a collection load with their own options")
        if model and preset.engine_hint not in ("auto", model.recipe):
            fields["engine_hint"] = f"this model runs on {model.recipe}"
        return fields

    async def check(self, model: Model, options: dict[str, Any]) -> None:
        # A load that fails unloads every model on the server, pinned ones too.
        _check_flags(options.get("llamacpp_args", ""))
        for key in (key for key in options if key.endswith("_backend") and options[key] != "auto"):
            await self._check_backend(key, options[key])
        try:
            path = f"{API}/models/{quote(model.name, safe='')}/options"
            await self._http.json(path, options | {"dry_run": True})
        except ServerError as error:
            if error.status not in (404, 405):  # an older server has no such route
                raise

    async def engines(self) -> dict[str, dict[str, bool]]:
        self._info = await self._http.probe(f"{API}/system-info")
        with expecting("/system-info"):
            return host.engines_in(self._info)

    async def machine(self) -> Machine:
        self._info = self._info or await self._http.probe(f"{API}/system-info")
        stats = await self._http.probe(f"{API}/system-stats")
        with expecting("/system-stats"):
            return host.machine_in(self._info, stats)

    async def shape(self, model: Model) -> Shape | None:
        """The model's size and header, from its file if that is here. Lemonade does not publish them."""
        if model.recipe != "llamacpp" or not is_loopback(self._http.root):
            return None
        route = f"{API}/models/{quote(model.name, safe='')}"
        found = await self._http.probe(f"{route}/files?include_paths=true")
        window = (await self._http.probe(f"{route}/options")).get("resolved_ctx_size")
        with expecting("/files"):
            files = found.get("files") or ()
            if not (main := next((Path(file["path"]) for file in files if file["role"] == "main"), None)):
                return None
            others = sum(file["size_bytes"] for file in files if file["role"] != "main")
        weights = sum(part.stat().st_size for part in gguf.parts_of(main) if part.is_file())
        return Shape(
            weights + others, await in_thread(lambda: gguf.read_header(main)), int(amount(window)) or None
        )

    async def _check_backend(self, key: str, wanted: str) -> None:
        usable = (await self.engines()).get(key.removesuffix("_backend"))
        if usable is not None and wanted not in usable:
            raise PresetError(f"This server cannot use {key} {wanted!r}. It has: {', '.join(usable)}.")

    async def load(self, model: str, options: dict[str, Any], *, pinned: bool = False) -> None:
        pin = {"pinned": True} if pinned else {}
        await self._http.json(f"{API}/load", options | pin | {"model_name": model}, PATIENT)

    async def unload(self, model: str) -> None:
        if not model:
            raise ValueError("Lemonade reads an empty name as every model")
        for name in self._components.get(model, [model]):
            try:
                await self._http.json(f"{API}/unload", {"model_name": name}, PATIENT)
            except ServerError as error:
                if error.status != 404:  # it was not loaded
                    raise

    async def pull(self, model: str, report: Report) -> None:
        await self._pull(model, {"model_name": model}, report)

    async def add_from_hub(self, checkpoint: str, name: str, report: Report) -> None:
        if any(each.name == name and each.weights.digest != checkpoint for each in await self.models()):
            raise name_is_taken(name)
        repository = quote(checkpoint.partition(":")[0], safe="")
        found = await self._http.probe(f"{API}/pull/variants?checkpoint={repository}")
        body: dict[str, Any] = {"model_name": f"user.{name}", "recipe": "llamacpp", "checkpoint": checkpoint}
        with expecting("/pull/variants"):
            body |= {"labels": found["suggested_labels"]} if found.get("suggested_labels") else {}
            body |= {"mmproj": found["mmproj_files"][0]} if found.get("mmproj_files") else {}
        await self._pull(name, body, report)

    async def add_file(self, files: gguf.ModelFiles, name: str, report: Report) -> None:
        """Copy GGUF files into the server's store and register them, as Lemonade's own app does."""
        storage = (await self._http.probe(f"{API}/system-info")).get("model_storage") or {}
        if not (storage.get("path") and is_loopback(self._http.root)):
            raise LemonError(host.BY_SETTING)
        folder = Path(storage["path"]) / f"models--{name}"
        if any(each.name == name for each in await self.models()):
            if await host.holds_copy(folder, files.parts):
                return
            raise name_is_taken(name)
        async with host.copied(files.paths, folder, name, report):
            body = {"model_name": f"user.{name}", "recipe": "llamacpp", "local_import": True}
            await self._http.json(f"{API}/pull", body | _registration(files, folder.name))
            if not any(each.name == name and each.downloaded for each in await self.models()):
                # A server in a container has a folder of that name too, but another one.
                with contextlib.suppress(ServerError):
                    await self._http.json(f"{API}/delete", {"model_name": f"user.{name}"})
                raise LemonError(host.BY_SETTING)

    async def _pull(self, model: str, body: dict[str, Any], report: Report) -> None:
        files: dict[Any, int] = {}
        async with (
            self._http.stream(f"{API}/pull", body | {"stream": True}) as response,
            contextlib.aclosing(sent_events(response)) as events,
        ):
            async for name, text in events:
                if name == "complete":
                    return
                if name == "progress":
                    data = json.loads(text)
                    files[data.get("file")] = data.get("bytes_downloaded") or 0
                    total = data.get("total_download_size") or data.get("bytes_total") or 0
                    report(Progress(f"Downloading {model}", min(sum(files.values()), total), total))
        raise ServerError(f"The download of {model} broke off. Start it again.")

    def chat(self, payload: Payload) -> AsyncGenerator[Event]:
        # When its client goes, Lemonade stops a stream, but writes any other reply to its end.
        is_short = 0 < payload.sampling.get("max_tokens", 0) <= _SHORT_REPLY_TOKENS
        return stream_chat(self._http, API, payload._replace(whole=payload.whole and is_short))


def _registration(files: gguf.ModelFiles, folder: str) -> dict[str, Any]:
    """What Lemonade is told of a model from a file. It takes one with no label for a text chat model."""
    if files.embeds:
        return {"labels": ["embeddings"]}
    template = files.chat_template
    able = {
        "vision": files.projector,
        "tool-calling": "tool_call" in template,
        "reasoning": "enable_thinking" in template,
    }
    labels = ["chat", *(label for label, has in able.items() if has)]
    if not files.projector:
        return {"labels": labels}
    # Under the key `mmproj`, Lemonade would look for the file outside the model's folder.
    paths = {"main": files.parts[0], "mmproj": files.projector}
    return {
        "labels": labels,
        "checkpoints": {role: f"{folder}/{path.stem}.gguf" for role, path in paths.items()},
    }


def _model(entry: dict[str, Any]) -> Model:
    labels = entry.get("labels") or []
    marks = [mark for mark in [entry.get("recipe"), *labels] if mark in _CAPABILITIES]
    able = {_CAPABILITIES[mark] for mark in marks}
    # Labels such as "vision" and "reasoning" are also given to models of other modes, which cannot chat.
    # An older server has no label "chat", and puts "audio" on chat models that can hear.
    modes = {_CAPABILITIES[mark] for mark in marks if mark != "audio"} - CHATTING
    if modes and {"chat", "llm", "omni", _OMNI}.isdisjoint([entry.get("recipe"), *labels]):
        able -= CHATTING
    # The catalogue counts in GB. A file on the disk is measured in GiB, to three digits.
    downloaded = entry.get("downloaded", True)
    size = int(round(entry["size"] * (2**30 if downloaded else 1e9), -6)) if entry.get("size") else None
    return Model(
        name=entry["id"],
        downloaded=downloaded,
        size=size,
        trained_window=entry.get("max_context_window"),
        capabilities=tuple(sorted(able)) or ("chat",),
        calls_tools="tool-calling" in labels or None,  # a local file has no labels of its own
        recipe=entry.get("recipe"),
        sees="vision" in labels,
        hears="chat-transcription" in labels,
        weights=replace(weights_in(entry), size=size if downloaded else None),
    )


def _loaded(entry: dict[str, Any]) -> Loaded:
    options = {key: value for key, value in entry.get("recipe_options", {}).items() if key != "pinned"}
    limits = [
        size for size in (options.get("ctx_size"), entry.get("max_context_window")) if size and size > 0
    ]
    return Loaded(
        entry["model_name"], options, min(limits, default=None), bool(entry.get("pinned")), weights_in(entry)
    )


def _check_flags(arguments: str) -> None:
    if reserved := _RESERVED_FLAGS.intersection(flags_in(arguments)):
        raise PresetError(
            f"Lemonade sets {', '.join(sorted(reserved))} itself. Remove it from llamacpp_args; "
            "ctx_size and llamacpp_device are fields of their own."
        )
