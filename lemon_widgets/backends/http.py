"""HTTP to one server, with each way that it can fail turned into a `ServerError`."""

import contextlib
import functools
import json
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx
from pydantic_core import to_json

from lemon_widgets.backends.address import is_loopback
from lemon_widgets.backends.failures import error_in, server_error
from lemon_widgets.errors import KeyRefused, LemonError, ServerError, Unreachable

# A load, or a long prompt on a CPU, can be silent for many minutes. The limit is on one silence.
PATIENT = httpx.Timeout(30 * 60, connect=10)
# Lemonade's health hangs while an unload waits for a running request.
_ORDINARY = httpx.Timeout(120, connect=10)


@functools.cache
def _certificates(*, needed: bool) -> ssl.SSLContext:
    """The TLS context. Certificates are slow to load, so plain HTTP gets one that trusts nobody."""
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Http:
    def __init__(self, root: str, api_key: str | None = None) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise LemonError("The API key holds a line break or a character outside ASCII. Copy it again.")
        self.root = root
        client = functools.partial(
            httpx.AsyncClient,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            verify=_certificates(needed=not root.startswith("http://")),
            trust_env=not is_loopback(root),
        )
        # Lemonade closes the socket after a stream, although its headers promise to keep it.
        self._client = client(limits=httpx.Limits(max_keepalive_connections=0))
        # The rows of a table are not streamed and follow each other closely, so they can share connections.
        self._lasting = client(limits=httpx.Limits(max_keepalive_connections=16, keepalive_expiry=1))

    async def close(self) -> None:
        await self._client.aclose()
        await self._lasting.aclose()

    async def json(self, path: str, body: Any = None, timeout: httpx.Timeout = _ORDINARY) -> Any:
        """GET, or POST if there is a body."""
        async with self.stream(path, body, timeout) as response:
            found = json.loads((await response.aread()).decode("utf-8-sig", "replace"))
        if isinstance(found, dict) and found.get("error"):  # LM Studio and some proxies fail with HTTP 200
            raise server_error(found)
        return found

    async def probe(self, path: str, timeout: float = 120) -> dict[str, Any]:
        """The JSON object at a path that this kind of server may not have; empty if it has not."""
        try:
            found = await self.json(path, timeout=httpx.Timeout(timeout, connect=min(timeout, 10)))
        except Unreachable:
            raise
        except ServerError:
            return {}
        return found if isinstance(found, dict) else {}

    async def delete(self, path: str, body: Any) -> None:
        async with self.stream(path, body, _ORDINARY, method="DELETE"):
            pass

    async def upload(self, path: str, content: AsyncIterator[bytes]) -> None:
        """Upload a blob, unless the server has it. Ollama would then answer at once, and break off the upload."""
        with contextlib.suppress(httpx.HTTPError):  # the upload reports a server that is down
            if (await self._client.head(self.root + path)).is_success:
                return
        async with self.stream(path, content):
            pass

    @contextlib.asynccontextmanager
    async def stream(
        self,
        path: str,
        body: Any = None,
        timeout: httpx.Timeout = PATIENT,
        *,
        lasting: bool = False,
        method: str = "POST",
    ) -> AsyncIterator[httpx.Response]:
        method, content = ("GET", None) if body is None else (method, _sendable(body))
        kind = body.headers["Content-Type"] if isinstance(body, httpx.Request) else "application/json"
        headers = {"Content-Type": kind} if content else {}
        answered = False
        try:
            async with (self._lasting if lasting else self._client).stream(
                method, self.root + path, content=content, headers=headers, timeout=timeout
            ) as response:
                answered = True
                if not response.is_success:
                    await response.aread()
                    raise self._refusal(response)
                with expecting(path):
                    yield response
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            seconds = timeout.read or 0
            wait = f"{seconds / 60:g} minutes" if seconds > 60 else f"{seconds:g} seconds"
            raise (ServerError if answered else Unreachable)(
                f"The server at {self.root} was silent for {wait}, so the request was given up. "
                "Look at its log, or restart it."
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause, where = str(error) or type(error).__name__, self.root
            if answered:
                raise ServerError(f"The reply from {where} broke off ({cause}). Try again.") from None
            raise Unreachable(
                f"No server answers at {where} ({cause}). Start it, or choose another with "
                'set_base_url(...); "embedded" needs no server.'
            ) from None

    def _refusal(self, response: httpx.Response) -> ServerError:
        status = response.status_code
        if status in (401, 403):
            return KeyRefused(
                f"{self.root} refused the API key (HTTP {status}). "
                "Pass the right one as api_key=, or set LEMON_API_KEY.",
                status=status,
                said=response.text,
            )
        error = error_in(response.text.strip() or response.reason_phrase, status)
        with contextlib.suppress(ValueError):
            error.retry_after = float(response.headers.get("Retry-After", ""))
        return error


def _sendable(body: Any) -> bytes | AsyncIterator[bytes]:
    if isinstance(body, AsyncIterator):
        return body
    if isinstance(body, httpx.Request):  # a form, which httpx has encoded
        return body.read()
    return to_json(body)  # several times as fast as `json` on a long history


@contextlib.contextmanager
def expecting(what: str) -> Iterator[None]:
    """Turn the errors from picking apart a reply of an unexpected shape into a `ServerError` that names `what`."""
    try:
        yield
    except LemonError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ServerError(
            f"The server's reply to {what} is not what its API describes ({type(error).__name__}: "
            f"{error!s:.200}). Check base_url and the server's log."
        ) from None
