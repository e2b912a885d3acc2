"""OpenAI's routes for images, transcription and speech, which Lemonade has too."""

import base64
import json
from typing import Any

import httpx

from lemon_widgets.backends.failures import server_error
from lemon_widgets.backends.http import PATIENT, Http, expecting
from lemon_widgets.errors import ServerError


class MediaRoutes:
    def __init__(self, http: Http, prefix: str, default_voice: str | None = None) -> None:
        """`default_voice` is for a server that insists on one."""
        self._http, self._prefix, self._voice = (
            http,
            prefix,
            {"voice": default_voice} if default_voice else {},
        )

    async def draw(self, model: str, prompt: str, options: dict[str, Any]) -> bytes:
        body = {"sample_method" if key == "sampling_method" else key: value for key, value in options.items()}
        width, height = body.pop("width", None), body.pop("height", None)
        if width or height:
            body["size"] = f"{width or height}x{height or width}"
        body |= {"model": model, "prompt": prompt, "n": 1, "response_format": "b64_json"}
        reply = await self._http.json(f"{self._prefix}/images/generations", body, PATIENT)
        with expecting("/images/generations"):
            if not (encoded := reply["data"][0].get("b64_json")):
                raise ServerError(
                    "The server's reply holds no image. An address in its place is never fetched."
                )
            return base64.b64decode(encoded)

    async def speak(self, model: str, text: str, options: dict[str, Any]) -> bytes:
        body = self._voice | options | {"model": model, "input": text, "response_format": "wav"}
        async with self._http.stream(f"{self._prefix}/audio/speech", body) as response:
            data = await response.aread()
            if "json" in response.headers.get("Content-Type", ""):
                raise server_error(json.loads(data))
        return data

    async def transcribe(self, model: str, file: tuple[str, bytes, str], options: dict[str, Any]) -> str:
        """The text of a recording. `file` is a name, the bytes and their media type."""
        path = f"{self._prefix}/audio/transcriptions"
        form = httpx.Request("POST", path, data=options | {"model": model}, files={"file": file})
        reply = await self._http.json(path, form, PATIENT)
        with expecting("/audio/transcriptions"):
            return str("" + reply["text"]).strip()
