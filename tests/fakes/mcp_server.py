"""A real MCP server for the tests: `python mcp_server.py NAME [PORT]`."""

import os
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations

server = MCPServer(sys.argv[1], log_level="ERROR")
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY)
def whoami() -> str:
    """Name this server and its process."""
    return f"{sys.argv[1]} {os.getpid()} {os.environ.get('FLAVOUR')}"


@server.tool()
def write(text: str) -> str:
    """Write something down."""
    return f"wrote {text}"


@server.tool(annotations=READ_ONLY)
def crash() -> str:
    """End the process."""
    print("last words", file=sys.stderr, flush=True)
    os._exit(1)


if sys.argv[1] == "growing":

    @server.tool(annotations=READ_ONLY)
    async def grow(context: Context) -> None:
        """Add a tool."""
        server.add_tool(lambda: "fresh", name="sprout", annotations=READ_ONLY)
        await context.notify_tools_changed()


if sys.argv[1] == "large":

    @server.tool(annotations=READ_ONLY)
    async def flood(context: Context) -> str:
        """Give a long result, in a stream."""
        await context.report_progress(1)
        return "word " * 400_000


if sys.argv[2:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
