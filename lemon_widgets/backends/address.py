"""Server addresses as people type them."""

import ipaddress
import re
from urllib.parse import urlsplit

from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.redaction import without_login

EMBEDDED = "embedded"

_API_SUFFIX = re.compile(r"(/api)?(/v[01])?(/chat/completions)?/*$")


def clean_url(url: str) -> str:
    """The address with a scheme and no trailing slash, or "embedded"."""
    text = str(url).strip()
    if text.casefold() == EMBEDDED:
        return EMBEDDED
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", text):
        # A login may be what is malformed, so all that could be one is left out.
        shown = re.sub(r"^(\w+://)?.*@", r"\1", text, flags=re.DOTALL)
        raise LemonError(
            f'{shown!r} is not a server address. Give one like "localhost:13305", or "embedded".'
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"


def ollama_url(setting: str) -> str:
    """The address that Ollama's own client takes `OLLAMA_HOST` to mean."""
    scheme, _, rest = setting.strip().strip("\"'").strip().rpartition("://")
    place, slash, path = rest.partition("/")
    if place == "ollama.com" and not scheme:
        scheme = "https"
    host, port = place, ""
    if place.count(":") == 1 or "]:" in place:
        host, _, port = place.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) <= 65535):
        port = {"http": "80", "https": "443"}.get(scheme, "11434")
    # A server that listens on every address is reached on loopback. Windows cannot connect to 0.0.0.0.
    host = host.strip("[]")
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{scheme or 'http'}://{f'[{host}]' if ':' in host else host}:{port}{slash}{path}"


def root_of(url: str) -> str:
    """The address without `/v1` or `/api/v1`."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{_API_SUFFIX.sub('', parts.path, count=1)}"


def digest_of(url: str | None) -> str:
    """The digest under which a session file stores an address. It is empty for none."""
    if url is None:
        return ""
    place = (
        url
        if url == EMBEDDED
        else root_of(without_login(url)).casefold().replace("//localhost", "//127.0.0.1")
    )
    return fingerprint(place)[:8]


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
