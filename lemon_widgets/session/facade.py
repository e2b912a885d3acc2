"""`Session`: blocking methods that hand their work to the library's loop."""

import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from lemon_widgets import loop
from lemon_widgets.backends.server import Server
from lemon_widgets.context.budget import Compaction
from lemon_widgets.errors import LemonError
from lemon_widgets.events import Events, audience
from lemon_widgets.history.journal import Journal
from lemon_widgets.messages import Message, checked_copy
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of, same_model
from lemon_widgets.session import changing, exporting, history
from lemon_widgets.session.asking import Question, ask
from lemon_widgets.session.core import Core, ReplayMode
from lemon_widgets.session.notebook import current_run, current_site, session_path
from lemon_widgets.session.output import CellOutput
from lemon_widgets.session.reply import Reply
from lemon_widgets.tools.calling import Policy, ToolLimits
from lemon_widgets.tools.mcp_config import mcp_config, read_mcp_servers
from lemon_widgets.tools.tool import Tool, tool_of

if TYPE_CHECKING:
    from lemon_widgets.experiments.comparison import Comparison

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any] | Tool)
PathLike = str | os.PathLike[str]


class Session:
    """A conversation with a model, kept in a file beside the notebook.

        session = Session()
        session.chat("Why is the sky blue?")

    Creating one needs no server and starts nothing. `base_url`, `api_key` and `model` default to
    `LEMON_BASE_URL`, `LEMON_API_KEY` and `LEMON_MODEL`. Displaying one shows the workbench.
    Every method raises `LemonError` for what goes wrong; docs/api.md describes the arguments.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        directory: PathLike | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        model: str | None = None,
        preset: Preset | str | None = None,
        replay: ReplayMode = True,
        context_window: int | None = None,
        compaction: Compaction | None = None,
        approve: Policy = "ask",
        tool_timeout: float | None = 120,
        max_tool_rounds: int = 10,
    ) -> None:
        if replay not in (True, False, "only"):
            raise LemonError(f'replay is True, False or "only", not {replay!r}.')
        if context_window is not None and (not isinstance(context_window, int) or context_window < 256):
            raise LemonError(f"context_window is a number of tokens, 256 or more, not {context_window!r}.")
        self._workbench: Any = None  # one for all the times that the session is displayed
        events, env = Events(), os.environ
        limits = ToolLimits(approve, tool_timeout, max_tool_rounds)
        server = Server(base_url or env.get("LEMON_BASE_URL"), api_key or env.get("LEMON_API_KEY"), events)
        cell = site.cell if (site := current_site()) else None
        path, notice = session_path(name, Path(directory or ".").expanduser().absolute(), cell)
        if notice:
            events.notice(notice)
        self._core = core = Core(
            Journal(path, events, cell), server, events, compaction or Compaction(), limits
        )
        core.mode, core.runtime.stated_window = replay if replay == "only" else bool(replay), context_window
        self._choose(model or env.get("LEMON_MODEL"), None if preset is None else core.find_preset(preset))
        output = CellOutput()
        output.notices += events.notices
        output.finish()

    def _choose(self, model: str | None, preset: Preset | None) -> None:
        runtime = self._core.runtime
        if model:
            own_link = runtime.link_of(model) and not same_model(model, runtime.model)
            runtime.assume(model, None if own_link else runtime.bound, chosen=True)
        runtime.assume(runtime.model, preset or runtime.bound)
        self._core.replay.choose(model=model, effect=effect_of(preset) if preset else None, by_code=True)

    @property
    def path(self) -> Path:
        """The session file. It exists from the first change on."""
        return self._core.journal.path

    @property
    def preset(self) -> Preset:
        """The running preset."""
        return loop.call(lambda: self._core.runtime.preset)

    @property
    def model(self) -> str | None:
        """The model's name, or None until one is chosen or found."""
        return loop.call(lambda: self._core.runtime.name)

    @property
    def notices(self) -> list[str]:
        """The latest notices, oldest first."""
        return loop.call(lambda: list(self._core.events.notices))

    def chat(
        self, text: str, *, fresh: bool = False, preset: Preset | str | None = None, schema: Any = None
    ) -> Reply:
        """Send a message, and stream the reply into the cell. A recorded reply is replayed.

        `fresh` asks the model even so. `preset` is for this message alone. `schema`, a pydantic model,
        gives `reply.parsed`. An interrupt stops the reply and keeps what has arrived.
        """
        question = Question(text, current_site(), fresh, preset, schema)
        reply = CellOutput(self._core, question).wait(ask(self._core, question))
        return replace(reply, _streamed_in=current_run())

    async def achat(
        self, text: str, *, fresh: bool = False, preset: Preset | str | None = None, schema: Any = None
    ) -> Reply:
        """`chat`, to await."""
        question = Question(text, current_site(), fresh, preset, schema)
        reply = await CellOutput(self._core, question).await_(ask(self._core, question))
        return replace(reply, _streamed_in=current_run())

    def diff(self, preset: Preset | str) -> Diff:
        """How a preset differs from what is running. Nothing changes."""
        return loop.Job(changing.diff(self._core, preset)).wait()

    def change_preset(self, preset: Preset | str, *, model: str | None = None) -> Diff:
        """Apply a preset, given as itself, its id or its name, and reload the model only if it must."""
        return self._wait(changing.change_preset(self._core, preset or "", model, current_site()))

    def list_presets(self) -> list[Preset]:
        """The starters, and the presets in this folder's `lemon-presets.json`."""
        return self._call(self._core.store.presets)

    def save_preset(self, preset: Preset) -> None:
        """Keep a preset in this folder, in place of one with the same id."""
        self._call(lambda: self._core.store.save(self._core.find_preset(preset)))

    def delete_preset(self, preset: Preset | str) -> None:
        """Remove a saved preset."""
        self._call(lambda: self._core.store.delete(self._core.find_preset(preset)))

    def list_models(self) -> list[str]:
        """The names of the server's downloaded models."""
        self._wait((server := self._core.runtime.server).refresh())
        return [model.name for model in server.models if model.downloaded]

    def load_model(self, model: str | None = None, *, preset: Preset | str | None = None) -> Diff:
        """Switch to a model and load it now, with `preset` or the one that is linked to it."""
        return self._wait(changing.change_preset(self._core, preset, model, current_site(), load=True))

    def unload_model(self, model: str | None = None) -> None:
        """Free a model's memory. The next request loads it again."""
        self._wait(changing.unload_model(self._core, model))

    def download_model(self, model: str) -> None:
        """Have the server download a model. An interrupt stops it."""
        self._wait(changing.download_model(self._core, model))

    def set_base_url(self, url: str | None, *, api_key: str | None = None) -> None:
        """Use another server. The history and the enabled tools stay."""
        self._wait(changing.set_base_url(self._core, url, api_key))

    def get_history(self) -> list[Message]:
        """A copy of the whole active conversation, without the system prompt."""
        site = current_site()
        return self._call(lambda: history.get_history(self._core, site))

    def set_history(self, messages: Iterable[Mapping[str, Any]] | None) -> None:
        """Replace the conversation with a copy of `messages`. The old one stays in the file."""
        copies, systems = checked_copy(messages)
        self._wait(history.set_history(self._core, copies, current_site()))
        if systems:
            text = "System messages are left out of the history: the preset holds the system prompt."
            self._call(lambda: self._core.events.notice(text, once=True))

    def load(self, path: PathLike) -> None:
        """Take the history, enabled tools, model and preset of another session file, which stays as it is."""
        self._wait(history.load(self._core, self._beside(path), current_site()))

    def save_copy(self, path: PathLike) -> Path:
        """Write a new session file that holds the active conversation alone."""
        return self._call(lambda: exporting.save_copy(self._core, self._beside(path)))

    def export_markdown(self, path: PathLike) -> Path:
        """Write the active conversation to a new Markdown file."""
        return self._call(lambda: exporting.export_markdown(self._core, self._beside(path)))

    def compact(self) -> None:
        """Send all but the recent turns as a summary from now on. The history stays whole."""
        self._wait(history.compact(self._core, current_site()))

    def get_enabled_tools(self) -> list[str]:
        """The names of the enabled tools, sorted."""
        return self._call(lambda: self._core.toolbox.enabled)

    def set_enabled_tools(self, names: Iterable[str] | None) -> None:
        """Enable just these tools."""
        wanted, site = [names] if isinstance(names, str) else list(names or ()), current_site()
        if not all(isinstance(name, str) for name in wanted):
            raise LemonError(f"Tools are enabled by name, not as {wanted!r:.80}.")
        self._call(lambda: changing.set_enabled_tools(self._core, set(filter(None, wanted)), site))

    @overload
    def add_tool(self, function_or_tool: F, *, enabled: bool = False) -> F: ...
    @overload
    def add_tool(self, *, enabled: bool = False) -> Callable[[F], F]: ...
    def add_tool(self, function_or_tool: Any = None, *, enabled: bool = False) -> Any:
        """Add a typed function or a `Tool` to the catalogue. It works as a decorator too."""
        if function_or_tool is None:
            return lambda function: self.add_tool(function, enabled=enabled)
        tool = function_or_tool if isinstance(function_or_tool, Tool) else tool_of(function_or_tool)
        site = current_site()
        self._call(lambda: changing.add_tool(self._core, tool, site, enabled=enabled))
        return function_or_tool

    def add_mcp_server(
        self,
        server_id: str,
        *,
        command: PathLike | None = None,
        args: Sequence[PathLike] = (),
        env: Mapping[str, str] | None = None,
        cwd: PathLike | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Declare an MCP server. It starts when a request runs under a preset whose `mcp_server_ids` name it."""
        words = args if isinstance(args, str) else list(map(str, args))
        program = {
            "command": command and str(command),
            "args": words,
            "env": env or {},
            "cwd": cwd and str(cwd),
        }
        config = mcp_config(server_id, program | {"url": url, "headers": headers or {}})
        self._wait(changing.add_mcp_servers(self._core, {server_id: config}))

    def load_mcp_servers(self, path: PathLike) -> list[str]:
        """Declare the servers of an `mcpServers` JSON file, and return their ids."""
        configs = read_mcp_servers(self._beside(path))
        self._wait(changing.add_mcp_servers(self._core, configs))
        return list(configs)

    def compare(
        self,
        prompts: str | Iterable[str],
        presets: Preset | str | Iterable[Preset | str],
        *,
        models: str | Iterable[str] | None = None,
        repeats: int = 1,
        score: Callable[..., float] | None = None,
        history: bool = False,
        concurrency: int = 1,
        fresh: bool = False,
    ) -> "Comparison":
        """Run each prompt under each preset. Afterwards the session is as it was.

        `score` takes a reply's text, or the prompt and the text. Recorded runs are replayed.
        """
        from lemon_widgets.experiments.compare import Experiment, compare
        from lemon_widgets.experiments.comparison import Comparison, scored

        if score is not None and not callable(score):
            raise LemonError(f"score is a function of a reply's text, not {score!r:.60}.")
        experiment = Experiment(prompts, presets, models, repeats, history, concurrency, fresh)
        return Comparison([scored(row, score) for row in self._wait(compare(self._core, experiment))], self)

    def close(self) -> None:
        """Stop the work in hand, the MCP servers and, if no other session uses it, the embedded engine."""
        self._wait(self._core.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.path.name}>"

    def _ipython_display_(self) -> None:
        from IPython.display import display

        from lemon_widgets.widgets.workbench import Workbench

        if self._workbench is None or self._workbench.comm is None:
            self._workbench = Workbench(self)
        display(self._workbench)

    def _beside(self, path: PathLike) -> Path:
        """A relative path is in the session's folder, unless only the working directory has it."""
        given = Path(path).expanduser()
        inside = self._core.directory / given
        return given if given.exists() and not inside.exists() else inside

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return CellOutput(self._core).wait(work)

    def _call(self, function: Callable[[], T]) -> T:
        output = CellOutput()
        token = audience.set(output.notices)
        try:
            return loop.call(function)
        finally:
            audience.reset(token)
            output.finish()
