"""Ollama, through its native API: its `/v1` has no context size and half of the samplers."""

import asyncio
from dataclasses import replace
from typing import Any

from lemon_widgets.backends.completion import Completion
from lemon_widgets.backends.http import PATIENT, Http, expecting, json_lines, server_error
from lemon_widgets.backends.protocol import Backend, Loaded, Model, Request
from lemon_widgets.errors import ServerError
from lemon_widgets.events import Progress, Report
from lemon_widgets.messages import Message, Usage, calls_of, parse_arguments, text_of
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import short_name

_LOAD_OPTIONS = {
    "ctx_size",
    "num_batch",
    "num_gpu",
    "main_gpu",
    "use_mmap",
    "num_thread",
    "draft_num_predict",
}
_BESIDE_OPTIONS = {"think", "keep_alive", "format"}
_EXTRA_SAMPLING = {"typical_p", "num_keep", "repeat_last_n", "num_predict", *_BESIDE_OPTIONS}
_RENAMED = {"ctx_size": "num_ctx", "max_tokens": "num_predict"}
_CAPABILITIES = {"completion": "chat", "vision": "vision", "embedding": "embedding", "image": "image"}
_UNLOAD_POLLS = 100


class Ollama(Backend):
    loads_models = True
    options_travel = True

    def __init__(self, http: Http, version: str) -> None:
        self._http = http
        self.label = f"Ollama {version}"

    async def _server(self) -> Http:
        return self._http

    async def close(self) -> None:
        await self._http.close()

    async def _json(self, path: str, body: Any = None) -> Any:
        return await (await self._server()).json(path, body, PATIENT)

    async def models(self) -> list[Model]:
        listing = await self._json("/api/tags")
        with expecting("/api/tags"):
            return [Model(short_name(entry["name"]), size=entry.get("size")) for entry in listing["models"]]

    async def describe(self, model: Model) -> Model:
        shown = await self._json("/api/show", {"model": model.name})
        with expecting("/api/show"):
            info, able = shown.get("model_info") or {}, shown.get("capabilities") or []
            return replace(
                model,
                trained_window=info.get(f"{info.get('general.architecture')}.context_length"),
                capabilities=tuple(_CAPABILITIES[name] for name in able if name in _CAPABILITIES)
                or ("chat",),
                calls_tools="tools" in able if able else None,
            )

    async def loaded(self) -> list[Loaded]:
        listing = await self._json("/api/ps")
        with expecting("/api/ps"):
            entries = sorted(listing["models"], key=lambda entry: entry.get("expires_at", ""), reverse=True)
            sizes = [(short_name(entry["name"]), entry.get("context_length")) for entry in entries]
        return [Loaded(name, {"ctx_size": size} if size else {}, size) for name, size in sizes]

    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        unknown = [key for key in load_fields(preset) if key not in _LOAD_OPTIONS]
        unknown += [key for key in preset.sampling.extra if key not in _EXTRA_SAMPLING]
        return dict.fromkeys(unknown, "Ollama has no such option")

    async def load(self, model: str, options: dict[str, Any], *, pinned: bool = False) -> None:
        await self._json("/api/chat", {"model": model, "messages": [], "options": _options(options)})

    async def unload(self, model: str) -> None:
        await self._json("/api/chat", {"model": model, "messages": [], "keep_alive": 0})
        for _ in range(_UNLOAD_POLLS):  # the reply comes before the model is gone
            if all(loaded.name != model for loaded in await self.loaded()):
                return
            await asyncio.sleep(0.05)

    async def pull(self, model: str, report: Report) -> None:
        await self._follow("/api/pull", {"model": model}, f"Downloading {model}", report)

    async def _follow(self, path: str, body: dict[str, Any], label: str, report: Report) -> None:
        layers: dict[str, tuple[int, int]] = {}
        status = None
        async with (await self._server()).stream(path, body) as response:
            async for line in json_lines(response):
                if "error" in line:
                    raise server_error(line)
                status = line.get("status")
                if line.get("total"):
                    layers[line.get("digest")] = line.get("completed", 0), line["total"]
                    done, total = map(sum, zip(*layers.values(), strict=True))
                    report(Progress(label, done, total))
        if status != "success":
            raise ServerError(f"{label} broke off. Start it again.")

    async def chat(self, request: Request, completion: Completion) -> None:
        sampling = dict(request.sampling)
        body = {key: sampling.pop(key) for key in _BESIDE_OPTIONS & set(sampling)} | {
            "model": request.model,
            "messages": _native(request.messages),
            "options": _options(sampling | request.options),
            # Left to itself, Ollama drops the start of a long prompt and says nothing.
            "truncate": False,
            "shift": False,
        }
        if request.tools:
            body["tools"] = request.tools
        if not request.may_think:
            body["think"] = False
        if request.schema:
            body["format"] = request.schema
        async with (await self._server()).stream("/api/chat", body) as response:
            async for line in json_lines(response):
                _read_line(line, completion)


def _options(options: dict[str, Any]) -> dict[str, Any]:
    return {
        _RENAMED.get(key, key): value for key, value in options.items() if (key, value) != ("ctx_size", -1)
    }


def _native(messages: list[Message]) -> list[Message]:
    converted = []
    names: dict[str, str] = {}
    for message in messages:
        native: Message = {"role": message["role"], "content": text_of(message)}
        if calls := calls_of(message):
            names = {call["id"]: call["function"]["name"] for call in calls}
            native["tool_calls"] = [
                {"function": call["function"] | {"arguments": parse_arguments(call["function"]["arguments"])}}
                for call in calls
            ]
        if message["role"] == "tool":
            native["tool_name"] = names[message["tool_call_id"]]
        if isinstance(parts := message.get("content"), list):
            urls = [
                part["image_url"].get("url", "") for part in parts if isinstance(part.get("image_url"), dict)
            ]
            native["images"] = [url.partition("base64,")[2] for url in urls if "base64," in url]
        converted.append(native)
    return converted


def _read_line(line: dict[str, Any], completion: Completion) -> None:
    if "error" in line:
        raise server_error(line)
    message = line.get("message") or {}
    completion.add(message.get("content"), message.get("thinking"))
    for call in message.get("tool_calls") or ():
        completion.add_call(call | {"index": len(completion.calls)})
    if line.get("done"):
        completion.finish_reason = str(line.get("done_reason") or "stop")
        completion.usage = Usage(int(line.get("prompt_eval_count", 0)), int(line.get("eval_count", 0)))
        if nanoseconds := line.get("eval_duration"):
            completion.tokens_per_second = completion.usage.completion_tokens / nanoseconds * 1e9
