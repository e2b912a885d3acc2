"""Finding out what kind of server an address has, and finding a server when there is no address."""

import asyncio
import contextlib
import os
from typing import Any, NamedTuple

import httpx

from lemon_widgets.backends import lmstudio
from lemon_widgets.backends.address import EMBEDDED, clean_url, ollama_url, root_of
from lemon_widgets.backends.embedded.backend import Embedded
from lemon_widgets.backends.http import Http
from lemon_widgets.backends.lemonade import API, Lemonade
from lemon_widgets.backends.ollama import Ollama
from lemon_widgets.backends.openai import OpenAICompatible
from lemon_widgets.backends.protocol import Backend
from lemon_widgets.errors import KeyRefused, ServerError, Unreachable
from lemon_widgets.jsontext import decode
from lemon_widgets.status import Status

_LOCAL_SECONDS = 5
_PAUSES = (0, 0.2, 0.6)


class _Local(NamedTuple):
    """Where a kind of server usually listens."""

    address: str
    # Its own key, from the environment, and whether the address is from there too.
    key: str | None = None
    is_named: bool = False
    # A phrase by which its refusal of a key can be recognised.
    words: str = ""


def local_addresses() -> list[_Local]:
    """Where Lemonade, Ollama and LM Studio listen on this computer, unless the environment names other places."""
    env = os.environ
    host, port, studio = env.get("LEMONADE_HOST"), env.get("LEMONADE_PORT"), env.get("LMSTUDIO_HOST")
    return [
        _Local(
            f"{host or '127.0.0.1'}:{port or 13305}",
            env.get("LEMONADE_ADMIN_API_KEY") or env.get("LEMONADE_API_KEY"),
            bool(host or port),
            "Invalid or missing API key",
        ),
        _Local(ollama_url(env.get("OLLAMA_HOST", ""))),
        _Local(studio or "127.0.0.1:1234", env.get("LM_API_TOKEN"), bool(studio), "LM Studio"),
    ]


async def _discover(local: _Local, api_key: str | None, status: Status) -> Backend:
    """The backend for a usual local port.

    Any program can listen there, so it gets a key only once it has asked for one as that kind of server does.
    """
    url = clean_url(local.address)
    try:
        return await _identify(url, local.key if local.is_named else None, _LOCAL_SECONDS, status)
    except KeyRefused as refusal:
        if not (local.words and local.words in refusal.said):
            raise ServerError(
                f"A server at {url} asks for a key, and does not say what it is. If it is yours, name it: "
                f'Session(base_url="{url}", api_key=...).'
            ) from None
    return await _identify(url, api_key or local.key, _LOCAL_SECONDS, status)


async def connect(url: str | None, api_key: str | None, status: Status) -> Backend:
    if url is None:
        for local in local_addresses():
            with contextlib.suppress(Unreachable):
                return await _discover(local, api_key, status)
    if url in (None, EMBEDDED):
        return Embedded(status)
    return await _identify(url, api_key, 120, status)


async def _identify(url: str, api_key: str | None, timeout: float, status: Status) -> Backend:
    http = Http(root_of(url), api_key)
    routes = _Routes(http, timeout)
    try:
        if not (backend := await _native(http, routes) or await _compatible(http, url)):
            raise Unreachable(
                f"{url} answers, but not as Lemonade, Ollama, LM Studio or an "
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
