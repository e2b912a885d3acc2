"""Finding out what kind of server an address has, and finding a server when there is no address."""

import contextlib
import os

from lemon_widgets.backends.address import EMBEDDED, clean_url, root_of, without_login
from lemon_widgets.backends.embedded.backend import Embedded
from lemon_widgets.backends.http import Http
from lemon_widgets.backends.lemonade import API, Lemonade
from lemon_widgets.backends.ollama import Ollama
from lemon_widgets.backends.openai import OpenAICompatible
from lemon_widgets.backends.protocol import Backend
from lemon_widgets.errors import ServerError, Unreachable
from lemon_widgets.status import Status

_LOCAL_SECONDS = 5


def local_addresses() -> list[tuple[str, str | None]]:
    """Where Lemonade and Ollama listen, by the variables that their own clients read, each with its key."""
    env = os.environ
    lemonade = f"{env.get('LEMONADE_HOST') or '127.0.0.1'}:{env.get('LEMONADE_PORT') or 13305}"
    ollama = env.get("OLLAMA_HOST") or "127.0.0.1"
    if ":" not in ollama:
        ollama += ":11434"
    return [(lemonade, env.get("LEMONADE_ADMIN_API_KEY") or env.get("LEMONADE_API_KEY")), (ollama, None)]


async def connect(url: str | None, api_key: str | None, status: Status) -> Backend:
    if url is None:
        for address, own_key in local_addresses():
            with contextlib.suppress(Unreachable):
                return await _identify(clean_url(address), api_key or own_key, _LOCAL_SECONDS)
    if url in (None, EMBEDDED):
        return Embedded(status)
    return await _identify(url, api_key, 120)


async def _identify(url: str, api_key: str | None, timeout: float) -> Backend:
    http = Http(root_of(url), api_key)
    try:
        # Lemonade goes first, because it answers Ollama's routes too.
        if "all_models_loaded" in (health := await http.probe(f"{API}/health", timeout)):
            return Lemonade(http, str(health.get("version", "")))
        if "version" in (about := await http.probe("/api/version", timeout)):
            return Ollama(http, str(about["version"]))
        typed = url.removeprefix(http.root).removesuffix("/chat/completions")
        for prefix in dict.fromkeys([typed or "/v1", "/v1", ""]):
            if backend := await _openai(http, prefix):
                return backend
        raise Unreachable(
            f"{without_login(url)} answers, but not as Lemonade, Ollama or an OpenAI-compatible server. "
            "Check the port and the path."
        )
    except BaseException:
        await http.close()
        raise


async def _openai(http: Http, prefix: str) -> Backend | None:
    backend = OpenAICompatible(http, prefix)
    try:
        await backend.models()
    except ServerError as error:
        if error.status in (None, 400, 404, 405):
            return None
        raise
    return backend
