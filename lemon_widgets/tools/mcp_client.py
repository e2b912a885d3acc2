"""One MCP server, through the official SDK. The SDK's classes and exceptions stay in this module."""

import asyncio
import contextlib
import functools
import tempfile
from typing import TYPE_CHECKING, Any, TextIO

from lemon_widgets.backends.address import is_loopback
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.loop import in_thread
from lemon_widgets.status import Status
from lemon_widgets.tools.mcp_config import McpConfig
from lemon_widgets.tools.mcp_content import result_from
from lemon_widgets.tools.results import ToolOutput
from lemon_widgets.tools.tool import Tool, ToolFailure
from lemon_widgets.tools.toolbox import ToolEntry, safe_name

if TYPE_CHECKING:
    from mcp import Client

_START_SECONDS = 60
_LOG_TAIL = 800
_CONNECTION_CLOSED = -32000
_LARGEST_EVENT = 64 * 2**20


class McpServer:
    """A connection to an MCP server. It has its own task, since the SDK must enter and leave it in one."""

    def __init__(self, server_id: str, config: McpConfig, status: Status) -> None:
        self.id, self.config = server_id, config
        self.state = "not started"
        self.has_new_tools = False
        self._status = status
        self._task: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self.listed: list[ToolEntry] | None = None
        self._settled, self._ended = asyncio.Event(), asyncio.Event()
        self.failure = ""
        self._has_run = False
        # What the last HTTP status says, which the SDK does not pass on.
        self._refusal = ""
        self._has_lost_session = False
        self._reconnecting = asyncio.Lock()

    async def entries(self) -> list[ToolEntry]:
        # One that died while running gets a new start. One that never started would only stall each turn.
        if self._task is None or (self._task.done() and (self.listed or (self._has_run and self.config.url))):
            self.listed, self.failure, self.state = None, "", "starting"
            self._settled, self._ended = asyncio.Event(), asyncio.Event()
            self._task = asyncio.create_task(self._own())
        if not self._settled.is_set():
            with self._status.working(f"Starting the MCP server {self.id}"):
                await self._settled.wait()
        if self.failure:
            raise LemonError(self.failure)
        if self.has_new_tools and self._client:
            await self._list_again(self._client)
        return self.listed or []

    async def _list_again(self, client: "Client") -> None:
        try:
            async with asyncio.timeout(_START_SECONDS):
                self.listed = await self._list(client)
        except Exception as error:
            self._status.notice(f"The MCP server {self.id!r} did not list its new tools: {_cause(error)}")

    async def _hear(self, message: object) -> None:
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            self.has_new_tools = True

    async def close(self) -> None:
        task, self._task = self._task, None
        if task:
            self._ended.set() if self._client else task.cancel()
            await asyncio.wait([task])
        self.state, self.failure = "not started" if self.listed is None else "stopped", ""

    async def _own(self) -> None:
        """The connection's task: keep it open until `close`, and note the cause if it fails."""
        self._refusal, self._has_lost_session = "", False
        # A kernel's stderr has no file number to hand to a child.
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            cause = ""
            try:
                await self._serve(log)
            except ImportError:
                cause = str(missing_extra("mcp", "It"))
            except Exception as error:
                cause = self._refusal or _cause(error)
            finally:
                self._client = None
                if cause:
                    log.seek(0)
                    tail = log.read()[-_LOG_TAIL:].strip()
                    self.failure = f"The MCP server {self.id!r} is not running: {cause}"
                    self.failure += f"\nIts log ends:\n{tail}" if tail else ""
                    self.state = f"failed: {cause}"
                    self._status.notice(self.failure, once=True)
                self._settled.set()

    async def _serve(self, log: TextIO) -> None:
        from mcp import Client, MCPError
        from mcp.client.subscriptions import ListenNotSupportedError

        async with asyncio.timeout(_START_SECONDS) as limit, contextlib.AsyncExitStack() as stack:
            transport = await self._transport(stack, log)
            client = await stack.enter_async_context(Client(transport, message_handler=self._hear))
            if (tools := client.server_capabilities.tools) and tools.list_changed:
                # Since the protocol of 2026 a server tells only those who ask. An older one tells everyone.
                with contextlib.suppress(ListenNotSupportedError, MCPError):
                    await stack.enter_async_context(client.listen(tools_list_changed=True))
            self.listed = await self._list(client)
            limit.reschedule(None)
            self._client, self.state, self._has_run = client, "running", True
            self._settled.set()
            await self._ended.wait()
            if self._task:  # a call found it dead; `close` would have let go of the task
                raise ConnectionError("it closed the connection")

    async def _transport(self, stack: contextlib.AsyncExitStack, log: TextIO) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        config = self.config
        if config.url:
            timeout = httpx2.Timeout(None, connect=10)
            http = httpx2.AsyncClient(
                headers=config.headers,
                timeout=timeout,
                trust_env=not is_loopback(config.url),
                event_hooks={"response": [self._note_status]},
            )
            await stack.enter_async_context(http)
            return streamable_http_client(config.url, http_client=http, max_sse_event_size=_LARGEST_EVENT)
        program = StdioServerParameters(
            command=config.command or "", args=list(config.args), env=config.env, cwd=config.cwd
        )
        return stdio_client(program, errlog=log)

    async def _note_status(self, response: Any) -> None:
        if response.request.method == "POST":
            status = response.status_code
            self._refusal = (
                f"it refused the credentials (HTTP {status}). Check its headers."
                if status in (401, 403)
                else ""
            )
            self._has_lost_session |= status == 404 and "mcp-session-id" in response.request.headers

    async def _list(self, client: "Client") -> list[ToolEntry]:
        entries: list[ToolEntry] = []
        cursor, self.has_new_tools = None, False
        while True:
            page = await client.list_tools(cursor=cursor, cache_mode="bypass")
            for listed in page.tools:
                tool = Tool(
                    name=safe_name(listed.name),
                    description=listed.description or "",
                    parameters=listed.input_schema,
                    function=functools.partial(self._call, listed.name),
                )
                read_only = bool(listed.annotations and listed.annotations.read_only_hint)
                entries.append(ToolEntry(tool, self.id, needs_approval=not read_only))
            if not (cursor := page.next_cursor):
                return entries

    async def _call(self, name: str, /, **arguments: Any) -> ToolOutput:
        try:
            result = await self._ask(name, arguments)
        except ToolFailure:
            if not self._has_lost_session:
                raise
            # A server that has restarted refuses the old session before any tool runs, so asking again is safe.
            async with self._reconnecting:
                if self._has_lost_session:
                    await self.close()
                    await self.entries()
            result = await self._ask(name, arguments)
        blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        found = await in_thread(lambda: result_from(name, blocks, result.structured_content))
        if result.is_error:
            raise ToolFailure(found.text)
        return found

    async def _ask(self, name: str, arguments: dict[str, Any]) -> Any:
        from mcp import MCPError

        if not (self._client and self._task):
            raise ToolFailure(self.failure or f"The MCP server {self.id!r} is not running.")
        try:
            return await self._client.call_tool(name, arguments)
        except MCPError as error:
            if error.code == _CONNECTION_CLOSED and self._task:
                self._ended.set()
                await asyncio.wait([self._task])
            refused = self._refusal and f"The MCP server {self.id!r} did not answer: {self._refusal}"
            raise ToolFailure(self.failure or refused or str(error)) from None


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not answer within {_START_SECONDS} seconds"
    return str(error) or type(error).__name__
