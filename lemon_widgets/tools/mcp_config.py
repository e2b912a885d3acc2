"""How an MCP server is reached, and the usual `mcpServers` file."""

import json
import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lemon_widgets.errors import LemonError
from lemon_widgets.files import filled
from lemon_widgets.tools.toolbox import BUILT_IN


class McpConfig(BaseModel):
    # Each client adds keys of its own to these files.
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True, coerce_numbers_to_str=True)

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    type: str | None = None
    disabled: bool = False

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if self.type == "sse":
            raise ValueError("the old SSE transport is not supported; use the server's streamable HTTP url")
        return self


def mcp_config(server_id: str, fields: Any) -> McpConfig:
    if not isinstance(server_id, str) or server_id in ("", BUILT_IN):
        raise LemonError(f"{server_id!r} cannot be an MCP server's id; {BUILT_IN!r} is the built-in server.")
    try:
        return McpConfig.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise LemonError(
            f"MCP server {server_id!r}: {where}{first['msg'].removeprefix('Value error, ')}."
        ) from None


def read_mcp_servers(path: Path) -> dict[str, McpConfig]:
    """The servers in a file that are not marked `disabled`, with `${NAME}` taken from the environment."""
    try:
        match json.loads(filled(path.read_bytes())):
            case {"mcpServers": dict(servers)} | {"servers": dict(servers)}:
                wanted = {k: v for k, v in servers.items() if not (isinstance(v, dict) and v.get("disabled"))}
                return {key: mcp_config(key, _expanded(fields)) for key, fields in wanted.items()}
        raise ValueError('it has no object "mcpServers"')
    except (OSError, ValueError, RecursionError, LemonError) as error:
        raise LemonError(f"{path.name} cannot be loaded: {str(error).rstrip('.')}.") from None


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expanded, value))
    return (
        re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", _variable, value) if isinstance(value, str) else value
    )


def _variable(found: re.Match[str]) -> str:
    value = os.environ.get(found[1], found[2])
    if value is None:
        raise ValueError(f"the environment variable {found[1]} is not set")
    return value
