"""Finding out what kind of server an address has, and finding a server when there is no address."""

import asyncio
import contextlib
import os
from typing import Any

import httpx

from lemon_widgets.backends import lmstudio
from lemon_widgets.backends.address import EMBEDDED, clean_url, ollama_url, root_of, without_login
from lemon_widgets.backends.embedded.backend import Embedded
from lemon_widgets.backends.http import Http
from lemon_widgets.backends.lemonade import API, Lemonade
from lemon_widgets.backends.ollama import Ollama
from lemon_widgets.backends.openai import OpenAICompatible
from lemon_widgets.backends.protocol import Backend
from lemon_widgets.errors import ServerError, Unreachable
from lemon_widgets.jsontext import decode
from lemon_widgets.status import Status

_LOCAL_SECONDS = 5
_PAUSES = (0, 0.2, 0.6)


def local_addresses() -> list[tuple[str, str | None]]:
    """Where Lemonade, Ollama and LM Studio listen, each with its key."""
    env = os.environ
    lemonade = f"{env.get('LEMONADE_HOST') or '127.0.0.1'}:{env.get('LEMONADE_PORT') or 13305}"
    return [
        (lemonade, env.get("LEMONADE_ADMIN_API_KEY") or env.get("LEMONADE_API_KEY")),
        (ollama_url(env.get("OLLAMA_HOST", "")), None),
        (env.get("LMSTUDIO_HOST") or "127.0.0.1:1234", env.get("LM_API_TOKEN")),
    ]


async def connect(url: str | None, api_key: str | None, status: Status) -> Backend:
    if url is None:
        for address, own_key in local_addresses():
            with contextlib.suppress(Unreachable):
                return await _identify(clean_url(address), api_key or own_key, _LOCAL_SECONDS, status)
    if url in (None, EMBEDDED):
        return Embedded(status)
    return await _identify(url, api_key, 120, status)


async def _identify(url: str, api_key: str | None, timeout: float, status: Status) -> Backend:
    http = Http(root_of(url), api_key)
    routes = _Routes(http, timeout)
    try:
        if not (backend := await _native(http, routes) or await _compatible(http, url)):
            raise Unreachable(
                f"{without_login(url)} answers, but not as Lemonade, Ollama, LM Studio or an "
                "OpenAI-compatible server. Check the port and the path."
            )
    except BaseException:
        await http.close()
        raise
    if routes.failing:
        status.notice(
            f"The server keeps failing at {' and '.join(routes.failing)}, so it is used as this kind: "
            f"{backend.label}. If that is wrong, call set_base_url(...) once the server is well."
        )
    return backend


class _Routes:
    """Asks for routes that only some kinds of server have."""

    def __init__(self, http: Http, seconds: float) -> None:
        self._http, self._timeout = http, httpx.Timeout(seconds, connect=min(seconds, 10))
        self.failing: list[str] = []

    async def get(self, path: str) -> dict[str, Any]:
        """The JSON object at `path`, or an empty one if the server has no such route.

        A busy server raises, for the caller to wait. Another failure counts only once it has lasted,
        as it does on a gateway that fails for every route that it does not know.
        """
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            try:
                async with self._http.stream(path, timeout=self._timeout) as response:
                    return _object_in(await response.aread())
            except ServerError as error:
                if isinstance(error, Unreachable) or error.status in (429, 503):
                    raise
                if error.status and error.status != 408 and (error.status < 500 or error.status == 501):
                    return {}
        self.failing.append(path)
        return {}


def _object_in(data: bytes) -> dict[str, Any]:
    try:
        found = decode(data)
    except (ValueError, RecursionError):  # a gateway's web page
        return {}
    return found if isinstance(found, dict) else {}


async def _native(http: Http, routes: _Routes) -> Backend | None:
    # Lemonade goes first, because it answers Ollama's routes too.
    if isinstance((health := await routes.get(f"{API}/health")).get("all_models_loaded"), list):
        return Lemonade(http, str(health.get("version", "")))
    # Other programs have a version at the same path, so Ollama is known by its list of models.
    version = (await routes.get("/api/version")).get("version")
    if version and isinstance((await routes.get("/api/tags")).get("models"), list):
        return Ollama(http, str(version))
    if lmstudio.is_listing(await routes.get(lmstudio.MODELS)):
        return lmstudio.LMStudio(http)
    return None


async def _compatible(http: Http, url: str) -> Backend | None:
    typed = url.removeprefix(http.root).removesuffix("/chat/completions")
    for prefix in dict.fromkeys([typed or "/v1", "/v1", ""]):
        if backend := await _openai(http, prefix):
            return backend
    return None


async def _openai(http: Http, prefix: str) -> Backend | None:
    backend = OpenAICompatible(http, prefix)
    try:
        await backend.models()
    except ServerError as error:
        if error.status in (None, 400, 404, 405):
            return None
        raise
    return backend
