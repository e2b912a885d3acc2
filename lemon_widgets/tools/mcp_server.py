"""Lemon-Tools for other MCP clients, over stdio."""

import asyncio
import json
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server as McpServer
from mcp.server.stdio import stdio_server

from lemon_widgets.backends.server import Server
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.status import Status
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.tools.lemon_tools import READ_ONLY, LemonTools
from lemon_widgets.tools.tool import run
from lemon_widgets.tools.toolbox import BUILT_IN


async def serve(directory: Path, base_url: str | None, api_key: str | None) -> None:
    status, store = Status(), PresetStore(directory)
    runtime = Runtime(Server(base_url, api_key, status), store, status)
    runtime.earlier_preset = runtime.links.of
    tools = {entry.tool.name: entry.tool for entry in await LemonTools(runtime, store).entries()}
    one_at_a_time = asyncio.Lock()

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=tool.parameters,
                annotations=types.ToolAnnotations(read_only_hint=name in READ_ONLY),
            )
            for name, tool in tools.items()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if not (tool := tools.get(params.name)):
                raise LemonError(f"There is no tool {params.name!r}. {suggest(params.name, tools)}")
            async with one_at_a_time:
                # With no conversation of its own, this server goes by the folder's links as they are now.
                runtime.links.read()
                runtime.loader.forget()
                runtime.restore(None)
                result = json.loads(
                    (await run(tool, tool._checked(tool._repaired(params.arguments or {})))).text
                )
        except LemonError as error:
            result = {"status": "error", "error": error.code, "message": str(error)}
        content: list[Any] = [types.TextContent(type="text", text=json.dumps(result, ensure_ascii=False))]
        return types.CallToolResult(content=content, structured_content=result, is_error="error" in result)

    server: McpServer[Any] = McpServer(BUILT_IN, on_list_tools=list_tools, on_call_tool=call_tool)
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        await runtime.server.close()
