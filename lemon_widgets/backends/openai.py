"""Any OpenAI-compatible server: llama-server, vLLM, a gateway."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from lemon_widgets.backends import thinking
from lemon_widgets.backends.events import (
    CacheReport,
    CallPiece,
    Event,
    Finish,
    LogprobsPiece,
    ReasoningPiece,
    SpeedReport,
    TextPiece,
    UsageReport,
)
from lemon_widgets.backends.failures import is_failure, server_error
from lemon_widgets.backends.http import PATIENT, Http, expecting
from lemon_widgets.backends.media import MediaRoutes
from lemon_widgets.backends.protocol import Backend, Loaded, Model, Payload
from lemon_widgets.backends.streams import amount, json_object, sent_events
from lemon_widgets.errors import Unreachable
from lemon_widgets.logprobs import tokens_in
from lemon_widgets.message_dicts import to_dict
from lemon_widgets.messages import Usage
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.presets.options import SENT_WITH_REQUESTS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import weights_in

_LLAMA, _VLLM = "llama-server", "vLLM"
_PARALLEL_COUNTS = 8
_SAMPLERS = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "repeat_penalty",
    "presence_penalty",
    "frequency_penalty",
)


class OpenAICompatible(Backend):
    label = "OpenAI-compatible server"

    def __init__(self, http: Http, prefix: str) -> None:
        self._http, self._prefix = http, prefix
        self.media = MediaRoutes(http, prefix, default_voice="alloy")

    async def close(self) -> None:
        await self._http.close()

    async def _listing(self) -> list[dict[str, Any]]:
        listing = await self._http.json(f"{self._prefix}/models")
        with expecting("/models"):
            entries = [entry | {"id": "" + entry["id"]} for entry in listing["data"]]
            owner = entries[0].get("owned_by") if entries else None
            self.label = {"llamacpp": _LLAMA, "vllm": _VLLM}.get(str(owner), self.label)
        self.has_tokenizer = self.label in (_LLAMA, _VLLM)
        self.may_swap = self.label == _LLAMA
        return entries

    async def models(self) -> list[Model]:
        with expecting("/models"):
            return [
                Model(
                    entry["id"],
                    trained_window=(entry.get("meta") or {}).get("n_ctx_train"),
                    weights=weights_in(entry),
                )
                for entry in await self._listing()
            ]

    async def describe(self, model: Model) -> Model:
        if self.label == _VLLM:
            self.build = str((await self._http.probe("/version")).get("version", ""))
        if self.label != _LLAMA:
            return replace(model, calls_tools=True)  # until the server refuses them
        props = await self._props(model.name)
        self.build = str(props.get("build_info", ""))
        model = replace(model, weights=model.weights.completed_by(weights_in(props)))
        if isinstance(modalities := props.get("modalities"), dict):
            able = tuple(
                dict.fromkeys([*model.capabilities, *(["vision"] if modalities.get("vision") else [])])
            )
            model = replace(
                model, capabilities=able, sees=modalities.get("vision"), hears=modalities.get("audio")
            )
        params = (props.get("default_generation_settings") or {}).get("params") or {}
        return replace(
            model,
            calls_tools=(props.get("chat_template_caps") or {}).get("supports_tools"),
            # They are single-precision numbers, so 0.8 comes as 0.800000011920929.
            defaults=tuple(
                (key, round(params[key], 6)) for key in _SAMPLERS if isinstance(params.get(key), int | float)
            ),
        )

    async def _props(self, model: str) -> dict[str, Any]:
        return await self._http.probe(f"/props?model={quote(model, safe='')}&autoload=false")

    async def slots(self, model: str) -> int | None:
        slots = (await self._props(model)).get("total_slots") if self.label == _LLAMA else None
        return slots if isinstance(slots, int) and slots > 0 else None

    def translate(self, sampling: dict[str, Any], model: Model | None) -> dict[str, Any]:
        return (thinking.for_template if self.label in (_LLAMA, _VLLM) else thinking.for_openai)(sampling)

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        return await embeddings(self._http, self._prefix, model, texts)

    async def loaded(self) -> list[Loaded]:
        with expecting("/models"):
            running = [
                Loaded(entry["id"], window=_window(entry), weights=weights_in(entry))
                for entry in await self._listing()
                if not isinstance(entry.get("status"), dict) or entry["status"].get("value") == "loaded"
            ]
        if self.label != _LLAMA:
            return running
        # It may have been restarted with another file under the same alias, which the listing does not show.
        return [
            replace(loaded, weights=loaded.weights.completed_by(weights_in(await self._props(loaded.name))))
            for loaded in running
        ]

    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        fixed = [key for key in load_fields(preset) if key not in SENT_WITH_REQUESTS]
        return dict.fromkeys(fixed, "not controllable here; set it where the server is started")

    async def count(self, model: str, texts: list[str]) -> list[int] | None:
        key, extra = ("prompt", {"add_special_tokens": False}) if self.label == _VLLM else ("content", {})
        return await tokenize(self._http, "/tokenize", [{"model": model, key: t, **extra} for t in texts])

    def chat(self, payload: Payload) -> AsyncGenerator[Event]:
        if self.label == _VLLM:
            renamed = {"repeat_penalty": "repetition_penalty"}
            payload = payload._replace(sampling={renamed.get(k, k): v for k, v in payload.sampling.items()})
        elif self.label != _LLAMA:
            payload = payload._replace(may_think=True)  # other servers may reject the switch
        return stream_chat(self._http, self._prefix, payload)


def _window(entry: dict[str, Any]) -> int | None:
    return int(amount((entry.get("meta") or {}).get("n_ctx") or entry.get("max_model_len"))) or None


async def tokenize(http: Http, path: str, bodies: list[dict[str, Any]]) -> list[int] | None:
    counts: list[int] = []
    for start in range(0, len(bodies), _PARALLEL_COUNTS):
        batch = (http.json(path, body) for body in bodies[start : start + _PARALLEL_COUNTS])
        for reply in await asyncio.gather(*batch, return_exceptions=True):
            if isinstance(reply, Unreachable):
                raise reply
            if not (isinstance(reply, dict) and isinstance(reply.get("tokens"), list)):
                return None
            counts.append(len(reply["tokens"]))
    return counts


async def embeddings(http: Http, prefix: str, model: str, texts: list[str]) -> list[list[float]]:
    reply = await http.json(f"{prefix}/embeddings", {"model": model, "input": texts}, PATIENT)
    with expecting("/embeddings"):
        return [
            entry["embedding"] for entry in sorted(reply["data"], key=lambda entry: entry.get("index", 0))
        ]


async def stream_chat(http: Http, prefix: str, payload: Payload) -> AsyncGenerator[Event]:
    async with (
        http.stream(f"{prefix}/chat/completions", _body(payload), lasting=payload.whole) as response,
        contextlib.aclosing(sent_events(response)) as chunks,
    ):
        if payload.whole and "json" in response.headers.get("content-type", ""):
            await response.aread()
            for event in _events(_as_chunk(json_object(response.text or "an empty reply"))):
                yield event
            return
        async for _, data in chunks:
            for event in _events(json_object(data)):
                yield event


def _body(payload: Payload) -> dict[str, Any]:
    body = payload.sampling | {
        "model": payload.model,
        "messages": list(map(to_dict, payload.messages)),
        "stream": not payload.whole,
    }
    if not payload.whole:
        body["stream_options"] = {"include_usage": True}
    if payload.tools:
        body["tools"] = payload.tools
    if not payload.may_think:
        body["chat_template_kwargs"] = {"enable_thinking": False}
    if payload.schema:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": payload.schema},
        }
    return body


def _as_chunk(reply: dict[str, Any]) -> dict[str, Any]:
    """A whole reply, as the one chunk of a stream."""
    return reply | {
        "choices": [choice | {"delta": choice["message"]} for choice in reply.get("choices") or ()]
    }


def _events(chunk: dict[str, Any]) -> list[Event]:
    if chunk.get("error"):
        raise server_error(chunk)
    events: list[Event] = []
    if choices := chunk.get("choices"):
        choice = choices[0]
        if delta := choice.get("delta"):
            # Adding to "" raises for anything but text, which `Http.stream` reports as the server's fault.
            if thought := delta.get("reasoning_content") or delta.get("reasoning") or delta.get("thinking"):
                events.append(ReasoningPiece("" + thought))
            if text := delta.get("content"):
                events += [TextPiece(text)] if type(text) is str else map(_part, text)
            if calls := delta.get("tool_calls"):
                events += [call_piece(call, call.get("index")) for call in calls]
        if (logprobs := choice.get("logprobs")) and logprobs.get("content"):
            events.append(LogprobsPiece(tokens_in(logprobs["content"])))
        if reason := choice.get("finish_reason"):
            if choice.get("error"):
                raise server_error(choice["error"])
            events.append(Finish(str(reason)))
    elif is_failure(chunk):
        raise server_error(chunk)
    if usage := chunk.get("usage"):
        counts = (int(amount(usage.get(key))) for key in ("prompt_tokens", "completion_tokens"))
        events.append(UsageReport(Usage(*counts)))
    if timings := chunk.get("timings"):
        events.append(SpeedReport(amount(timings.get("predicted_per_second"))))
    if usage or timings:
        events += _cached(usage or {}, timings or {})
    return events


def _cached(usage: dict[str, Any], timings: dict[str, Any]) -> list[CacheReport]:
    details = usage.get("prompt_tokens_details")
    counts = (timings.get("cache_n"), details.get("cached_tokens") if isinstance(details, dict) else None)
    # Zero is a true count here, so one that cannot be true is left out instead.
    return [CacheReport(count) for count in counts if type(count) is int and count == amount(count)][:1]


def _part(part: dict[str, Any]) -> Event:
    """The event for a typed part of the content, as Mistral's API streams it. A thought has more parts inside."""
    if thought := part.get("thinking"):
        return ReasoningPiece(thought if isinstance(thought, str) else "".join(p["text"] for p in thought))
    return TextPiece("" + (part.get("text") or ""))


def call_piece(call: dict[str, Any], position: int | None) -> CallPiece:
    function = call.get("function") or {}
    arguments = function.get("arguments") or ""
    return CallPiece(
        None if position is None else int(position),
        str(call.get("id") or ""),
        "" + (function.get("name") or ""),
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False),
    )
