"""HTTP to one server, with each way that it can fail turned into a `ServerError`."""

import contextlib
import functools
import json
import re
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx

from lemon_widgets.backends.address import is_loopback, without_login
from lemon_widgets.errors import LemonError, Overflow, ServerError, ToolsRefused, Unreachable
from lemon_widgets.jsontext import decode, encode

# A load, or a long prompt on a CPU, can be silent for many minutes. The user can stop those.
PATIENT = httpx.Timeout(None, connect=10)
# Lemonade's health hangs while an unload waits for a running request.
_ORDINARY = httpx.Timeout(120, connect=10)

_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|maximum model length|"
    r"exceeds? the (available )?context|context (size|length|window) (has been |was )?exceeded|"
    r"greater than the context length|ContextWindowExceeded|context length of only",
    re.IGNORECASE,
)
_WINDOW = re.compile(r'(?:"n_ctx": |(?:context|model) length (?:is|of only|of) |context size \()(\d+)')
_PROMPT = re.compile(r'(?:"n_prompt_tokens": |request \(|request has |resulted in )(\d+)')
_NO_TOOLS = re.compile(r"does not support tools|enable-auto-tool-choice|tools param requires", re.IGNORECASE)


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Http:
    def __init__(self, root: str, api_key: str | None = None) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise LemonError("The API key holds a line break or a character outside ASCII. Copy it again.")
        self.root = root
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            verify=_certificates(),
            trust_env=not is_loopback(root),
            # Lemonade closes the socket after a stream, although its headers promise to keep it.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def json(self, path: str, body: Any = None, timeout: httpx.Timeout = _ORDINARY) -> Any:
        """GET, or POST if there is a body."""
        async with self.stream(path, body, timeout) as response:
            return json.loads(await response.aread())

    async def probe(self, path: str, timeout: float = 120) -> dict[str, Any]:
        """The JSON object at a path that this kind of server may not have; empty if it has not."""
        try:
            found = await self.json(path, timeout=httpx.Timeout(timeout, connect=min(timeout, 10)))
        except Unreachable:
            raise
        except ServerError:
            return {}
        return found if isinstance(found, dict) else {}

    async def upload(self, path: str, content: AsyncIterator[bytes]) -> None:
        (await self._client.post(self.root + path, content=content, timeout=PATIENT)).raise_for_status()

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, body: Any = None, timeout: httpx.Timeout = PATIENT
    ) -> AsyncIterator[httpx.Response]:
        method, content = ("GET", None) if body is None else ("POST", _sendable(body))
        headers = {"Content-Type": "application/json"} if content else {}
        answered = False
        try:
            async with self._client.stream(
                method, self.root + path, content=content, headers=headers, timeout=timeout
            ) as response:
                answered = True
                if not response.is_success:
                    await response.aread()
                    raise self._refusal(response)
                with expecting(path):
                    yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause, where = str(error) or type(error).__name__, without_login(self.root)
            if answered:
                raise ServerError(f"The reply from {where} broke off ({cause}). Try again.") from None
            raise Unreachable(
                f"No server answers at {where} ({cause}). Start it, or choose another with "
                'set_base_url(...); "embedded" needs no server.'
            ) from None

    def _refusal(self, response: httpx.Response) -> ServerError:
        status = response.status_code
        if status in (401, 403):
            return ServerError(
                f"{without_login(self.root)} refused the API key (HTTP {status}). "
                "Pass the right one as api_key=, or set LEMON_API_KEY.",
                status=status,
            )
        try:
            error = server_error(response.json(), status)
        except (ValueError, RecursionError):
            error = server_error(response.text.strip()[:300] or response.reason_phrase, status)
        with contextlib.suppress(ValueError):
            error.retry_after = float(response.headers.get("Retry-After", ""))
        return error


def _sendable(body: Any) -> bytes:
    # Servers reject half a surrogate pair, even as an escape.
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


@contextlib.contextmanager
def expecting(what: str) -> Iterator[None]:
    """Around code that picks a server's reply apart: a reply of another shape is the server's fault."""
    try:
        yield
    except LemonError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ServerError(
            f"The server's reply to {what} is not what its API describes ({type(error).__name__}: "
            f"{error!s:.200}). Check base_url and the server's log."
        ) from None


def server_error(body: Any, status: int | None = None) -> ServerError:
    """The error for a failure's body. Overflow is known by the body alone: it comes as 200, 400 or 500."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    message = detail.get("message", detail) if isinstance(detail, dict) else detail
    text = f"The server said: {message!s:.600}"
    whole = encode(body).decode()
    if _OVERFLOW.search(whole):
        window, prompt = (
            int(m[1]) if (m := pattern.search(whole)) else None for pattern in (_WINDOW, _PROMPT)
        )
        return Overflow(text, window=window, prompt_tokens=prompt)
    return (ToolsRefused if _NO_TOOLS.search(whole) else ServerError)(text, status=status)


async def json_lines(response: httpx.Response) -> AsyncIterator[Any]:
    """Each line's JSON. `aiter_lines` would also split at U+0085 and U+2028 inside a string."""
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            if line.strip():
                yield decode(line)
    if rest.strip():
        yield decode(rest)
