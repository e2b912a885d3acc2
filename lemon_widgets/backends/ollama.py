"""Ollama, through its native API: its `/v1` has no context size and half of the samplers."""

import asyncio
import contextlib
import hashlib
import itertools
import re
import sys
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lemon_widgets.backends import thinking
from lemon_widgets.backends.adding import name_is_taken, pieces_of
from lemon_widgets.backends.address import is_loopback
from lemon_widgets.backends.events import (
    Event,
    Finish,
    LogprobsPiece,
    ReasoningPiece,
    SpeedReport,
    TextPiece,
    UsageReport,
)
from lemon_widgets.backends.failures import is_failure, server_error
from lemon_widgets.backends.gguf import ModelFiles
from lemon_widgets.backends.http import PATIENT, Http, expecting
from lemon_widgets.backends.ollama_templates import template_for
from lemon_widgets.backends.openai import call_piece
from lemon_widgets.backends.protocol import Backend, Loaded, Machine, Model, Payload, Shape
from lemon_widgets.backends.streams import amount, json_lines
from lemon_widgets.errors import LemonError, ServerError
from lemon_widgets.logprobs import tokens_in
from lemon_widgets.messages import Audio, Image, Message, ToolResult, Usage
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model, short_name
from lemon_widgets.provenance import weights_in
from lemon_widgets.schemas.wire import inlined
from lemon_widgets.status import Progress, Report

_LOAD_OPTIONS = {
    "ctx_size",
    "num_batch",
    "num_gpu",
    "main_gpu",
    "use_mmap",
    "num_thread",
    "draft_num_predict",
}
_BESIDE_OPTIONS = {"think", "keep_alive", "format", "logprobs", "top_logprobs"}
_EXTRA_SAMPLING = {"typical_p", "num_keep", "repeat_last_n", "num_predict", *_BESIDE_OPTIONS}
_RENAMED = {"ctx_size": "num_ctx", "max_tokens": "num_predict"}
_CAPABILITIES = {"completion": "chat", "vision": "vision", "embedding": "embedding", "image": "image"}
# Left to itself, Ollama drops the start of a long prompt and says nothing. A load carries these too,
# because Ollama restarts a model whose `shift` differs from that of the request before.
_NO_CUTTING = {"truncate": False, "shift": False}
_UNLOAD_POLLS = 100
_RUNS_LLAMA_SERVER = (0, 30)


class Ollama(Backend):
    loads_models = True
    options_travel = True
    tunable = frozenset({"num_thread", "num_batch"})
    # It is not known until a model has been seen in memory.
    _uses_gpu: bool | None = None

    def __init__(self, http: Http, version: str) -> None:
        self._http = http
        self.label = f"Ollama {version}"

    async def _server(self) -> Http:
        return self._http

    async def close(self) -> None:
        await self._http.close()

    async def _json(self, path: str, body: Any = None) -> Any:
        http = await self._server()
        runs_model = path in ("/api/chat", "/api/embed")
        return await (http.json(path, body, PATIENT) if runs_model else http.json(path, body))

    async def models(self) -> list[Model]:
        listing = await self._json("/api/tags")
        with expecting("/api/tags"):
            return [
                Model(
                    short_name(entry["name"]),
                    size=entry.get("size"),
                    capabilities=_capabilities(entry.get("capabilities") or []),
                    weights=weights_in(entry),
                )
                for entry in listing["models"]
            ]

    async def describe(self, model: Model) -> Model:
        shown = await self._json("/api/show", {"model": model.name})
        with expecting("/api/show"):
            info, able = shown.get("model_info") or {}, shown.get("capabilities") or []
            return replace(
                model,
                trained_window=info.get(f"{info.get('general.architecture')}.context_length"),
                capabilities=_capabilities(able),
                calls_tools="tools" in able if able else None,
                defaults=tuple(
                    ({"num_ctx": "ctx_size", "num_predict": "max_tokens"}.get(key, key), float(number))
                    for key, number in re.findall(r"(?m)^(\w+) +(\d+\.?\d*)$", shown.get("parameters") or "")
                ),
                thinks="thinking" in able if able else None,
                sees="vision" in able if able else None,
                hears="audio" in able if able else None,
            )

    async def loaded(self) -> list[Loaded]:
        listing = await self._json("/api/ps")
        with expecting("/api/ps"):
            entries = sorted(listing["models"], key=lambda entry: entry.get("expires_at", ""), reverse=True)
            if entries and not self._uses_gpu:
                self._uses_gpu = any(entry.get("size_vram") for entry in entries)
            return list(map(_loaded, entries))

    async def shape(self, model: Model) -> Shape | None:
        shown = await self._json("/api/show", {"model": model.name})
        with expecting("/api/show"):
            header = shown.get("model_info") or {}
            if any(value in (None, []) for key, value in header.items() if ".attention." in key):
                # A value for each layer comes only together with the vocabulary.
                header = (await self._json("/api/show", {"model": model.name, "verbose": True}))["model_info"]
            header = {key: value for key, value in header.items() if not key.startswith("tokenizer.")}
        size = next((each.size for each in await Ollama.models(self) if each.name == model.name), None)
        window = dict(model.defaults).get("ctx_size")
        return Shape(size, header, int(window) if window else None) if size else None

    async def machine(self) -> Machine:
        return self._this_computer() if is_loopback(self._http.root) else Machine()

    def _this_computer(self) -> Machine:
        """Its cores and main memory. Ollama itself tells neither. A Mac's graphics have no memory of their own."""
        import psutil

        cores, threads = psutil.cpu_count(logical=False), psutil.cpu_count()
        may_have_more = self._uses_gpu is not False and sys.platform != "darwin"
        return Machine(psutil.virtual_memory().available, cores, threads, may_have_more)

    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        unknown = [key for key in load_fields(preset) if key not in _LOAD_OPTIONS]
        unknown += [key for key in preset.sampling.extra if key not in _EXTRA_SAMPLING]
        cannot_think = bool(preset.sampling.thinking and model and model.thinks is False)
        refused = {"thinking": "this model does not think"} if cannot_think else {}
        return dict.fromkeys(unknown, "Ollama has no such option") | refused

    def translate(self, sampling: dict[str, Any], model: Model | None) -> dict[str, Any]:
        return thinking.for_ollama(sampling)

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        # Left to itself, Ollama embeds only the start of a long text and says nothing.
        reply = await self._json("/api/embed", {"model": model, "input": texts, "truncate": False})
        with expecting("/api/embed"):
            return list(reply["embeddings"])

    async def load(self, model: str, options: dict[str, Any], *, pinned: bool = False) -> None:
        body = {"model": model, "messages": [], "options": _options(options)}
        await self._json("/api/chat", body | _NO_CUTTING)

    async def unload(self, model: str) -> None:
        await self._json("/api/chat", {"model": model, "messages": [], "keep_alive": 0})
        for _ in range(_UNLOAD_POLLS):  # the reply comes before the model is gone
            if all(loaded.name != model for loaded in await self.loaded()):
                return
            await asyncio.sleep(0.05)

    async def pull(self, model: str, report: Report) -> None:
        await self._follow("/api/pull", {"model": model}, f"Downloading {model}", report)

    async def add_file(self, files: ModelFiles, name: str, report: Report) -> None:
        first, version = files.parts[0], str((await self._json("/api/version")).get("version"))
        if len(files.parts) > 1 and numbers_of(version) < _RUNS_LLAMA_SERVER:
            raise LemonError(
                f"Ollama {version} cannot load a model that is split into several files. Use Ollama 0.30 or later, "
                f"or join them with llama.cpp: llama-gguf-split --merge {first.name} whole.gguf"
            )
        digests = {path: await _digest(path, report) for path in files.paths}
        if any(same_model(model.name, name) for model in await Ollama.models(self)):
            shown = await self._json("/api/show", {"model": name})
            if digests[first] not in f"{shown.get('license')} {shown.get('modelfile')}":
                raise name_is_taken(name)
        else:
            await self._create(name, digests, str(files.header.get("general.license", "")), report)
        if files.embeds or not files.chat_template or not await self.lacks_template(name):
            return
        if template := template_for(files.chat_template):
            await self._follow(
                "/api/create", {"model": name, "from": name} | template, f"Adding {name}", report
            )
            return
        await (await self._server()).delete("/api/delete", {"model": name})
        raise LemonError(
            f"Ollama {version} cannot use the chat template of {first.name}, so the model would not answer. Take it "
            "from Ollama's library with download_model(name), or use Ollama 0.30 or later, Lemonade or llama-server."
        )

    async def _create(self, name: str, digests: dict[Path, str], licence: str, report: Report) -> None:
        for path, digest in digests.items():
            await (await self._server()).upload(
                f"/api/blobs/sha256:{digest}", pieces_of(path, "Copying", report)
            )
        files = {f"{path.stem}.gguf": f"sha256:{digest}" for path, digest in digests.items()}
        # Ollama may rewrite the weights. The licence is the one free text that it keeps, by which to know them again.
        origin = f"{licence}\n\nAdded from {', '.join(files.values())}".lstrip()
        await self._follow(
            "/api/create", {"model": name, "files": files, "license": origin}, f"Adding {name}", report
        )

    async def lacks_template(self, model: str) -> bool:
        shown = await self._json("/api/show", {"model": model})
        with expecting("/api/show"):
            return shown.get("template") == "{{ .Prompt }}" and "\nRENDERER " not in shown.get(
                "modelfile", ""
            )

    async def add_from_hub(self, checkpoint: str, name: str, report: Report) -> None:
        await self.pull(source := f"hf.co/{checkpoint}", report)
        models = await Ollama.models(self)
        old, new = ([each.weights for each in models if same_model(each.name, key)] for key in (name, source))
        if old and old != new:
            raise name_is_taken(name)
        async with (await self._server()).stream("/api/copy", {"source": source, "destination": name}):
            pass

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

    async def chat(self, payload: Payload) -> AsyncGenerator[Event]:
        try:
            async with contextlib.aclosing(self._chat(payload)) as events:
                async for event in events:
                    yield event
        except ServerError as error:
            # Most models that think have no levels, which only this refusal shows.
            if not (
                error.status == 400 and "think" in str(error) and type(payload.sampling.get("think")) is str
            ):
                raise
            switched_on = payload._replace(sampling=payload.sampling | {"think": True})
            async with contextlib.aclosing(self._chat(switched_on)) as events:
                async for event in events:
                    yield event

    async def _chat(self, payload: Payload) -> AsyncGenerator[Event]:
        sampling = dict(payload.sampling)
        body = {key: sampling.pop(key) for key in _BESIDE_OPTIONS & set(sampling)} | {
            "model": payload.model,
            "messages": _native(payload.messages),
            "options": _options(sampling | payload.options),
            **_NO_CUTTING,
        }
        if payload.tools:
            body["tools"] = list(map(_native_tool, payload.tools))
        if not payload.may_think:
            body["think"] = False
        if payload.schema:
            body["format"] = payload.schema
        positions = itertools.count()  # each tool call arrives whole
        async with (
            (await self._server()).stream("/api/chat", body) as response,
            contextlib.aclosing(json_lines(response)) as lines,
        ):
            async for line in lines:
                for event in _events(line, positions):
                    yield event


def numbers_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _loaded(entry: dict[str, Any]) -> Loaded:
    window, memory = (int(amount(entry.get(key))) or None for key in ("context_length", "size"))
    options = {"ctx_size": window} if window else {}
    return Loaded(short_name(entry["name"]), options, window, weights=weights_in(entry), memory=memory)


async def _digest(path: Path, report: Report) -> str:
    digest = hashlib.sha256()
    async for data in pieces_of(path, "Reading", report):
        digest.update(data)
    return digest.hexdigest()


def _capabilities(able: list[str]) -> tuple[str, ...]:
    """Ollama's capabilities under the library's names.

    An older Ollama names none. Without "completion", "vision" means that a model embeds images.
    """
    if able and "completion" not in able:
        return tuple(name for name in able if name in ("embedding", "image")) or ("another task",)
    return tuple(_CAPABILITIES[name] for name in able if name in _CAPABILITIES) or ("chat",)


def _native_tool(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool["function"]
    return tool | {"function": function | {"parameters": inlined(function["parameters"])}}


def _options(options: dict[str, Any]) -> dict[str, Any]:
    return {
        _RENAMED.get(key, key): value for key, value in options.items() if (key, value) != ("ctx_size", -1)
    }


def _native(messages: Sequence[Message]) -> list[dict[str, Any]]:
    converted = []
    names: dict[str | None, str] = {}
    for message in messages:
        native: dict[str, Any] = {"role": message.role, "content": message.text}
        if calls := message.calls:
            names = {call.id: call.name for call in calls}
            native["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": call.parsed()}} for call in calls
            ]
            if message.reasoning:
                native["thinking"] = message.reasoning
        for result in message.only(ToolResult):
            native |= {"tool_name": names[result.call_id], "tool_call_id": result.call_id}
        if images := message.only(Image):
            native["images"] = [
                image.url.partition("base64,")[2] for image in images if "base64," in image.url
            ]
        if sounds := message.only(Audio):  # they travel in the same list
            native["images"] = [*native.get("images", ()), *(sound.data for sound in sounds)]
        converted.append(native)
    return converted


def _events(line: dict[str, Any], positions: Iterator[int]) -> Iterator[Event]:
    message = line.get("message") or {}
    if line.get("error") or (not (message and type(message) is dict) and is_failure(line)):
        raise server_error(line)
    # Adding to "" raises for anything but text, which `Http.stream` reports as the server's fault.
    if thought := message.get("thinking"):
        yield ReasoningPiece("" + thought)
    if text := message.get("content"):
        yield TextPiece("" + text)
    for call in message.get("tool_calls") or ():
        yield call_piece(call, next(positions))
    if logprobs := line.get("logprobs"):
        yield LogprobsPiece(tokens_in(logprobs))
    if line.get("done"):
        yield Finish(str(line.get("done_reason") or "stop"))
        counts = (int(amount(line.get(key))) for key in ("prompt_eval_count", "eval_count"))
        yield UsageReport(usage := Usage(*counts))
        if nanoseconds := amount(line.get("eval_duration")):
            yield SpeedReport(amount(usage.completion_tokens / nanoseconds * 1e9))
