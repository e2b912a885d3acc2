"""Changing a session's preset, model, server and tools. Cells and widgets both come here.

`site` is where in the code the call was made. A widget gives none.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from lemon_widgets.errors import LemonError, NotFound, ServerError
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of, same_model
from lemon_widgets.session.core import Core
from lemon_widgets.session.notebook import Site
from lemon_widgets.session.state import call_of
from lemon_widgets.tools.mcp_client import McpServer
from lemon_widgets.tools.mcp_config import McpConfig
from lemon_widgets.tools.tool import Tool


async def diff(core: Core, wanted: Preset | str) -> Diff:
    preset, notes = core.find_preset(wanted), []
    try:
        await core.runtime.observe()
    except (ServerError, NotFound) as error:
        notes.append(f"The server was not checked. {error}")
    if (model := core.runtime.info) and not model.suits(preset):
        notes.append(f"{preset.name} does not apply to {model.name}, and would be refused.")
    found = core.runtime.diff(preset)
    return replace(found, notes=(*found.notes, *notes))


async def change_preset(
    core: Core,
    wanted: Preset | str | None,
    model: str | None = None,
    site: Site | None = None,
    *,
    load: bool = False,
) -> Diff:
    """With no preset: the model's linked one, or the running one."""
    async with core.exclusive():
        runtime = core.runtime
        preset = None if wanted is None else core.find_preset(wanted)
        call = call_of("settings", site, preset and effect_of(preset), model, load)
        # An explicit load is real, unless it stands before turns that are about to be replayed.
        replayable = core.mode and (not load or core.replay.has_pending())
        if core.mode == "only" or (replayable and core.state.replays(call, site)):
            outcome = _assume(core, preset, model)
        else:
            with runtime.trying():
                if model:
                    await runtime.select(model)
                outcome = await runtime.change_preset(preset or runtime.preset, load=load)
        core.replay.choose(
            model=model, effect=effect_of(preset) if preset else None, by_code=site is not None
        )
        core.drop_draft()
        core.events.say(outcome.message)
        if core.mode != "only" and not core.state.is_held(call):
            core.state.save(call)
        return outcome


def _assume(core: Core, preset: Preset | None, model: str | None) -> Diff:
    """Change the snapshot alone, for a call that is being replayed."""
    runtime = core.runtime
    if model:
        runtime.assume(
            model, runtime.bound if same_model(model, runtime.model) else runtime.link_of(model), chosen=True
        )
    outcome = runtime.diff(preset := preset or runtime.preset)
    if runtime.diff(runtime.preset).kind == "reload":
        runtime.baseline = None  # so that the next request undoes another client's options
    runtime.assume(runtime.model, preset)
    later = " The model is loaded with it at the next real request." if outcome.kind == "reload" else ""
    return replace(outcome, message=f"↻ Replayed: {preset.name} is the preset.{later}")


async def select_model(core: Core, model: str) -> None:
    async with core.exclusive():
        await core.runtime.select(model)
        core.replay.choose(model=core.runtime.model, effect=effect_of(core.runtime.preset), by_code=False)
        core.drop_draft()
        core.state.save()


async def unload_model(core: Core, model: str | None = None) -> None:
    async with core.exclusive():
        core.events.say(await core.runtime.unload(model))


async def download_model(core: Core, model: str) -> None:
    if not (isinstance(model, str) and model.strip()):
        raise LemonError(f"Name the model to download, not {model!r}.")
    async with core.exclusive():
        core.events.say(f"{(await core.runtime.server.download(model)).name} is downloaded.")


async def set_base_url(core: Core, url: str | None, api_key: str | None = None) -> None:
    async with core.exclusive():
        runtime, old = core.runtime, core.runtime.server
        runtime.server = old.elsewhere(url, api_key)
        runtime.baseline = runtime.learnt_window = None
        runtime.model_was_chosen = False  # the new server may not have it
        core.tools_refused_by.clear()
        await old.close()
        await core.toolbox.close()


def set_enabled_tools(
    core: Core, names: Iterable[str], site: Site | None = None, *, only: str | None = None
) -> None:
    """`only` names the one tool that the call is about, where it is not about the whole set."""
    core.journal.refresh()
    call = call_of("tools", site, only or sorted(names))
    core.toolbox.set_enabled(names)
    if not (core.mode and core.state.replays(call, site)) and core.mode != "only":
        core.state.save(call)
    core.events.changed()


def add_tool(core: Core, tool: Tool, site: Site | None, *, enabled: bool) -> None:
    core.toolbox.add(tool)
    if enabled:
        set_enabled_tools(core, {*core.toolbox.enabled, tool.name}, site, only=tool.name)
    core.events.changed()


async def add_mcp_servers(core: Core, configs: dict[str, McpConfig]) -> None:
    async with core.exclusive():
        for server_id, config in configs.items():
            old = core.toolbox.sources.get(server_id)
            if isinstance(old, McpServer) and (old.config, old.state) == (config, "running"):
                continue
            if old:
                await old.close()
            core.toolbox.sources[server_id] = McpServer(server_id, config, core.events)


async def open_tools(core: Core) -> None:
    """Start the running preset's servers, to learn their tools."""
    async with core.exclusive():
        await core.toolbox.open(core.runtime.preset.mcp_server_ids)


async def watch(core: Core) -> None:
    """Look for what others have changed: on the server, in the session file and in the links."""
    runtime = core.runtime
    if core.busy or core.closed:
        return
    try:
        core.journal.refresh()
        linked = next(
            (p for name, p in core.store.read().links.items() if same_model(name, runtime.name)), None
        )
        if runtime.name and linked and linked != runtime.link_of(runtime.name):
            runtime.assume(runtime.model, runtime.preset)
            runtime.links[runtime.name] = linked
            if effect_of(linked) != effect_of(runtime.preset):
                core.draft = core.draft or linked
                core.events.notice(
                    f"{linked.name} was linked to {runtime.name} elsewhere. Apply it to use it here."
                )
    except LemonError as error:
        core.events.notice(str(error), once=True)
    with contextlib.suppress(LemonError):  # the header shows it
        await runtime.observe()
    core.events.changed()
