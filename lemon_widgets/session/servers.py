"""A session's model server and MCP servers: the actions on them that leave no trace in the run."""

import contextlib
import os
from typing import TYPE_CHECKING

from lemon_widgets.errors import LemonError
from lemon_widgets.models.retry import with_retries
from lemon_widgets.session.call import Calls
from lemon_widgets.session.turn import Services
from lemon_widgets.session.work import Work

if TYPE_CHECKING:
    from lemon_widgets.tools.mcp_config import McpConfig


class Servers:
    def __init__(self, services: Services, work: Work, calls: Calls) -> None:
        self._runtime, self._toolbox, self._status = services.runtime, services.toolbox, services.status
        self._work, self._calls = work, calls

    async def list_models(self) -> list[str]:
        await with_retries(self._runtime.server.refresh, self._status)
        self._status.changed()
        return [model.name for model in self._runtime.server.models if model.downloaded]

    async def unload_model(self, model: str | None) -> None:
        async with self._work.alone():
            self._status.say(await self._runtime.unload(model))

    async def download_model(self, model: str) -> None:
        if not (isinstance(model, str) and model.strip()):
            raise LemonError(f"Name the model to download, not {model!r}.")
        async with self._work.alone():
            self._status.say(f"{(await self._runtime.server.download(model)).name} is downloaded.")

    async def add_model(self, source: "str | os.PathLike[str]", name: str | None) -> str:
        if not isinstance(source, str | os.PathLike):
            raise LemonError(
                f'Give the path of a GGUF file, or a name such as "org/repo:Q4_K_M", not {source!r:.60}.'
            )
        async with self._work.alone():
            model = await self._runtime.server.add(source, name)
            self._status.say(f"{model.name} is on the server.")
            return model.name

    async def set_base_url(self, url: str | None, api_key: str | None, *, checks: bool = False) -> None:
        async with self._work.alone():
            await self._runtime.use_server(url, api_key, checks=checks)
            await self._toolbox.close()

    async def add_mcp_servers(self, configs: dict[str, "McpConfig"]) -> None:
        from lemon_widgets.tools.mcp_client import McpServer  # most sessions have none

        async with self._work.alone():
            for server_id, config in configs.items():
                old = self._toolbox.sources.get(server_id)
                if not (isinstance(old, McpServer) and (old.config, old.state) == (config, "running")):
                    await self._toolbox.put_source(server_id, McpServer(server_id, config, self._status))

    async def list_tools(self) -> list[str]:
        async with self._work.alone():
            for source in self._toolbox.sources.values():
                if source.failure:
                    await source.close()  # so that it gets a new start
            await self._toolbox.open(self._runtime.preset.mcp_server_ids)
            return list(self._toolbox.listed)

    async def refresh(self) -> None:
        """Look for what others have changed: on the server, in the session file and in the links."""
        if self._work.is_busy or self._work.is_closed:
            return
        try:
            self._calls.refresh()
            self._runtime.look_for_new_link()
        except LemonError as error:
            self._status.notice(str(error), once=True)
        with contextlib.suppress(LemonError):  # the snapshot holds it
            await self._runtime.server.briefly(self._runtime.observe())
            if not self._runtime.server.problem:
                await self._runtime.server.read_engines()
                await self._runtime.server.read_memory(self._runtime.name)
        self._status.changed()
