"""The starter model and the embedding model: small enough for any machine, and fetched from Hugging Face.

The files go straight from the hub into the engine's store. `huggingface_hub` would keep a second
copy, and its downloads cannot be stopped.
"""

import hashlib
import os
import tempfile
from collections.abc import AsyncIterator, Callable
from typing import IO, NamedTuple

import httpx

from lemon_widgets.backends.http import Http
from lemon_widgets.errors import LemonError
from lemon_widgets.status import Progress, Report

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_FILES = (
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
# ChatML, plus tools. The template that Ollama detects has none, and it would refuse every tool.
_TEMPLATE = """\
{{- if or .System .Tools }}<|im_start|>system
{{ .System }}{{ if .Tools }}
To use a tool, reply with <tool_call>{"name": ..., "arguments": ...}</tool_call>. The tools:
{{- range .Tools }}
{{ .Function }}
{{- end }}{{ end }}<|im_end|>
{{ end }}
{{- range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end -}}
</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""


class Download(NamedTuple):
    size: int
    own_files: tuple[str, ...]
    recipe: dict[str, object]


SOURCES = {
    NAME: Download(
        271_000_000,
        ("generation_config.json",),
        {"template": _TEMPLATE, "parameters": {"stop": ["<|im_start|>", "<|im_end|>"]}},
    ),
    EMBEDDER: Download(92_000_000, ("modules.json", "1_Pooling/config.json"), {}),
}


async def upload(model: str, engine: Http, report: Report) -> dict[str, object]:
    """Put the model's files into the engine, and return the request that makes a model of them."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    digests, (size, own_files, recipe) = {}, SOURCES[model]

    def arrived(count: int) -> None:
        report(Progress(f"Downloading {model}", min(count, size), size))

    try:
        async with httpx.AsyncClient(follow_redirects=True, timeout=300) as client:
            for name in (*_FILES, *own_files):
                with tempfile.TemporaryFile() as file:
                    digests[name] = await _download(
                        client, f"{hub}/{model}/resolve/main/{name}", file, arrived
                    )
                    await engine.upload(f"/api/blobs/{digests[name]}", _pieces(file))
    except (httpx.HTTPError, OSError) as error:
        raise LemonError(
            f"{model} could not be downloaded from {hub}: {str(error) or type(error).__name__}. "
            "Check the network and the free disk space, or give base_url a server that has a model."
        ) from None
    return {"model": model, "files": digests} | recipe


async def _download(
    client: httpx.AsyncClient, url: str, file: IO[bytes], arrived: Callable[[int], None]
) -> str:
    digest = hashlib.sha256()
    async with client.stream("GET", url) as response:
        response.raise_for_status()
        async for data in response.aiter_bytes(1 << 20):
            digest.update(data)
            file.write(data)
            arrived(file.tell())
    return f"sha256:{digest.hexdigest()}"


async def _pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while data := file.read(1 << 20):
        yield data
