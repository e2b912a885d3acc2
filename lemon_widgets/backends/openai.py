"""Any OpenAI-compatible server: llama-server, vLLM, LM Studio, a gateway."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from httpx_sse import EventSource

from lemon_widgets.backends.completion import Completion
from lemon_widgets.backends.http import Http, expecting, server_error
from lemon_widgets.backends.protocol import Backend, Loaded, Model, Request
from lemon_widgets.errors import ServerError, Unreachable
from lemon_widgets.messages import Usage, decode
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.presets.preset import Preset

_LLAMA, _VLLM = "llama-server", "vLLM"
_PARALLEL_COUNTS = 8


class OpenAICompatible(Backend):
    label = "OpenAI-compatible server"

    def __init__(self, http: Http, prefix: str) -> None:
        self._http, self._prefix = http, prefix

    async def close(self) -> None:
        await self._http.close()

    async def _listing(self) -> list[dict[str, Any]]:
        listing = await self._http.json(f"{self._prefix}/models")
        with expecting("/models"):
            entries = [entry | {"id": "" + entry["id"]} for entry in listing["data"]]
            owner = entries[0].get("owned_by") if entries else None
            self.label = {"llamacpp": _LLAMA, "vllm": _VLLM}.get(str(owner), self.label)
        self.has_tokenizer = self.label in (_LLAMA, _VLLM)
        return entries

    async def models(self) -> list[Model]:
        with expecting("/models"):
            return [
                Model(entry["id"], trained_window=(entry.get("meta") or {}).get("n_ctx_train"))
                for entry in await self._listing()
            ]

    async def describe(self, model: Model) -> Model:
        if self.label != _LLAMA:
            return replace(model, calls_tools=True)  # until the server refuses them
        props = await self._http.probe(f"/props?model={quote(model.name, safe='')}&autoload=false")
        return replace(model, calls_tools=(props.get("chat_template_caps") or {}).get("supports_tools"))

    async def loaded(self) -> list[Loaded]:
        with expecting("/models"):
            return [
                Loaded(
                    entry["id"], window=(entry.get("meta") or {}).get("n_ctx") or entry.get("max_model_len")
                )
                for entry in await self._listing()
                if not isinstance(entry.get("status"), dict) or entry["status"].get("value") == "loaded"
            ]

    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        return dict.fromkeys(load_fields(preset), "not controllable here; set it where the server is started")

    async def count(self, model: str, texts: list[str]) -> list[int] | None:
        key, extra = ("prompt", {"add_special_tokens": False}) if self.label == _VLLM else ("content", {})
        return await tokenize(self._http, "/tokenize", [{"model": model, key: t, **extra} for t in texts])

    async def chat(self, request: Request, completion: Completion) -> None:
        if self.label == _VLLM:
            renamed = {"repeat_penalty": "repetition_penalty"}
            request = replace(request, sampling={renamed.get(k, k): v for k, v in request.sampling.items()})
        elif self.label != _LLAMA:
            request = replace(request, may_think=True)  # other servers may reject the switch
        await stream_chat(self._http, self._prefix, request, completion)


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


async def stream_chat(http: Http, prefix: str, request: Request, completion: Completion) -> None:
    body = request.sampling | {
        "model": request.model,
        "messages": request.messages,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = request.tools
    if not request.may_think:
        body["chat_template_kwargs"] = {"enable_thinking": False}
    if request.schema:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": request.schema},
        }
    async with http.stream(f"{prefix}/chat/completions", body) as response:
        if "json" in response.headers.get("content-type", ""):
            await response.aread()
            if "error" in (whole := response.json()):
                raise server_error(whole)
            raise ServerError("The server answered without streaming. Turn streaming on in the server.")
        async with contextlib.aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                if (data := event.data) and data != "[DONE]":
                    _read_chunk(decode(data), completion)


def _read_chunk(chunk: dict[str, Any], completion: Completion) -> None:
    if chunk.get("error"):
        raise server_error(chunk)
    if choices := chunk.get("choices"):
        choice = choices[0]
        if delta := choice.get("delta"):
            completion.add(delta.get("content"), delta.get("reasoning_content") or delta.get("reasoning"))
            for call in delta.get("tool_calls") or ():
                completion.add_call(call)
        if reason := choice.get("finish_reason"):
            completion.finish_reason = str(reason)
    if usage := chunk.get("usage"):
        completion.usage = Usage(
            int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
        )
    if timings := chunk.get("timings"):
        completion.tokens_per_second = float(timings.get("predicted_per_second") or 0) or None
