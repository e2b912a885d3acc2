"""How an MCP server is reached, and the usual `mcpServers` file."""

import json
import os
import re
import warnings
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lemon_widgets.errors import LemonError, LemonWarning
from lemon_widgets.files import filled
from lemon_widgets.tools.toolbox import BUILT_IN

_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo")
_UNSUPPORTED = {"sse": "old SSE", "ws": "WebSocket", "websocket": "WebSocket"}
# What Windsurf and Gemini CLI call the address.
_OTHER_NAMES = {"serverUrl": "url", "httpUrl": "url"}
_VARIABLE = re.compile(
    r"\$\{(?:(?:env:)?(?P<name>\w+|/)(?::-(?P<default>[^}]*))?|"
    r"(?P<editors>input|command|config|workspaceFolder):[^}]*)\}"
)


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
        if transport := _UNSUPPORTED.get(self.type or ""):
            raise ValueError(
                f"the {transport} transport is not supported; use the server's streamable HTTP url"
            )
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
    """The servers in a file that are not marked `disabled`, with their `${...}` variables filled in.

    One `LemonWarning` names the entries that cannot be used. Raises `LemonError` if none can.
    """
    configs, faults = {}, []
    for server_id, fields in _entries(path).items():
        try:
            configs[server_id] = mcp_config(server_id, _expanded(_own(fields), _editor_variables(path)))
        except LemonError as error:
            faults.append(str(error))
        except ValueError as error:
            faults.append(f"MCP server {server_id!r}: {error}.")
    if faults and not configs:
        raise LemonError(f"{path.name} cannot be loaded: {' '.join(faults)}")
    if faults:
        heading = f"Some servers in {path.name} were skipped:"
        warnings.warn("\n- ".join([heading, *faults]), LemonWarning, stacklevel=3)
    return configs


def _entries(path: Path) -> dict[str, Any]:
    import json5  # editors allow comments and trailing commas in this file

    try:
        data = filled(path.read_bytes())
        match json5.loads(data.decode(json.detect_encoding(data))):
            case (
                {"mcpServers": dict(servers)}
                | {"servers": dict(servers)}
                | {"mcp": {"servers": dict(servers)}}
            ):
                return {k: v for k, v in servers.items() if not (isinstance(v, dict) and v.get("disabled"))}
        raise ValueError('it has no object "mcpServers"')
    except (OSError, ValueError, RecursionError) as error:
        cause = re.sub(r"^<string>:(\d+)", r"line \1:", str(error)).rstrip(".")
        raise LemonError(f"{path.name} cannot be loaded: {cause}.") from None


def _own(fields: Any) -> dict[str, Any]:
    """An entry without the fields of other clients, which could otherwise have it refused."""
    if not isinstance(fields, dict):
        raise ValueError("it must be an object with a command or a url")
    named = {_OTHER_NAMES[key]: value for key, value in fields.items() if key in _OTHER_NAMES} | fields
    own = {key: value for key, value in named.items() if key in McpConfig.model_fields and value is not None}
    if isinstance(env := own.get("env"), dict):
        given = {name: value for name, value in env.items() if value is not None}
        own["env"] = {name: json.dumps(v) if isinstance(v, bool) else v for name, v in given.items()}
    return own


def _editor_variables(path: Path) -> dict[str, str]:
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in _EDITOR_FOLDERS else folder
    return {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),  # noqa: PTH111 (Path.home raises for a user who has none)
        "pathSeparator": os.sep,
        "/": os.sep,
    }


def _expanded(value: Any, known: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item, known) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, known) for item in value]
    return _VARIABLE.sub(lambda found: _variable(found, known), value) if isinstance(value, str) else value


def _variable(found: re.Match[str], known: dict[str, str]) -> str:
    if found["editors"]:
        raise ValueError(
            f"only an editor can fill in {found[0]}. Put the value in an environment variable, "
            "and write ${env:NAME}"
        )
    value = known.get(found["name"], os.environ.get(found["name"], found["default"]))
    if value is None:
        raise ValueError(f"the environment variable {found['name']} is not set")
    return value
