"""Managing the model server and the MCP servers. None of this is recorded in the session file."""

import asyncio
import contextlib
import os
from typing import TYPE_CHECKING

from lemon_widgets.calls.call import catch_up_if_idle
from lemon_widgets.calls.state import State
from lemon_widgets.errors import LemonError
from lemon_widgets.models.retry import with_retries

if TYPE_CHECKING:
    from lemon_widgets.tools.mcp_config import McpConfig

_STOPPING_SECONDS = 0.1


async def list_models(state: State) -> list[str]:
    await with_retries(state.runtime.server.refresh, state.status)
    state.status.changed()
    return [model.name for model in state.runtime.server.models if model.downloaded]


async def unload_model(state: State, model: str | None) -> None:
    async with state.work.alone():
        state.status.say(await state.runtime.unload(model))


async def download_model(state: State, model: str) -> None:
    if not (isinstance(model, str) and model.strip()):
        raise LemonError(f"Name the model to download, not {model!r}.")
    async with state.work.alone():
        state.status.say(f"{(await state.runtime.server.download(model)).name} is downloaded.")


async def add_model(state: State, source: "str | os.PathLike[str]", name: str | None) -> str:
    if not isinstance(source, str | os.PathLike):
        raise LemonError(
            f'Give the path of a GGUF file, or a name such as "org/repo:Q4_K_M", not {source!r:.60}.'
        )
    async with state.work.alone():
        model = await state.runtime.server.add(source, name)
        state.status.say(f"{model.name} is on the server.")
        return model.name


async def set_base_url(state: State, url: str | None, api_key: str | None, *, checks: bool = False) -> None:
    async with state.work.alone():
        await state.runtime.use_server(url, api_key, checks=checks)
        await state.toolbox.close()


async def stop_if_stuck(state: State) -> None:
    """Stop the clicks that wait for a server which does not answer."""
    while state.work.is_busy and not state.work.is_for_cell:
        with contextlib.suppress(LemonError):
            await state.runtime.server.briefly(state.runtime.server.read_loaded())
        if not state.runtime.server.problem:
            return
        state.work.stop()
        await asyncio.sleep(_STOPPING_SECONDS)


async def add_mcp_servers(state: State, configs: dict[str, "McpConfig"]) -> None:
    from lemon_widgets.tools.mcp_client import McpServer  # most sessions have none

    async with state.work.alone():
        for server_id, config in configs.items():
            old = state.toolbox.sources.get(server_id)
            if not (isinstance(old, McpServer) and (old.config, old.state) == (config, "running")):
                await state.toolbox.put_source(server_id, McpServer(server_id, config, state.status))


async def list_tools(state: State) -> list[str]:
    async with state.work.alone():
        for source in state.toolbox.sources.values():
            if source.failure:
                await source.close()  # so that it gets a new start
        await state.toolbox.open(state.runtime.preset.mcp_server_ids)
        return list(state.toolbox.listed)


async def refresh(state: State) -> None:
    """Look for what others have changed: on the server, in the session file and in the links."""
    if state.work.is_busy or state.work.is_closed:
        return
    try:
        catch_up_if_idle(state)
        state.runtime.look_for_new_link()
    except LemonError as error:
        state.status.notice(str(error), once=True)
    with contextlib.suppress(LemonError):  # the snapshot holds it
        server = state.runtime.server
        await server.briefly(state.runtime.observe())
        if not server.problem:
            await server.briefly(server.read_engines())
        if not server.problem:
            await server.briefly(server.read_memory(state.runtime.name))
    state.status.changed()
