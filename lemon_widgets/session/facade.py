"""`Session`: blocking methods that hand their work to the library's loop."""

import functools
import linecache
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from lemon_widgets import loop
from lemon_widgets.backends.server import Server
from lemon_widgets.context.tokens.budget import Compaction
from lemon_widgets.display.cell import CellOutput
from lemon_widgets.display.reply import Reply, reply_of
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended
from lemon_widgets.message_dicts import MessageDict, checked_copy
from lemon_widgets.messages import Message
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay import kernel
from lemon_widgets.replay.selection import Arguments, ReplayMode
from lemon_widgets.replay.site import Site, calling_line, clicking, current_execution, current_site
from lemon_widgets.session.components import components_for, open_player, services_for
from lemon_widgets.session.options import Options, counted
from lemon_widgets.session.question import Question
from lemon_widgets.status import Status
from lemon_widgets.storage.conversations import Conversation, last_turn
from lemon_widgets.storage.migrations.format4 import ServerMarks
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.tools.calling import Answer, Policy, ToolLimits, calling
from lemon_widgets.tools.tool import Tool, tool_of
from lemon_widgets.tools.toolbox import META_TOOLS
from lemon_widgets.widget_loader import widget

if TYPE_CHECKING:
    from lemon_widgets.evaluation.checks import Verification
    from lemon_widgets.evaluation.comparison import Comparison
    from lemon_widgets.media.results import Picture, Speech, Transcript
    from lemon_widgets.session.controls import Controls
    from lemon_widgets.session.datawork import DataWork
    from lemon_widgets.session.snapshot import Snapshot, Snapshots
    from lemon_widgets.session.stream import Stream
    from lemon_widgets.tuning.result import Tuning

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any] | Tool)
PathLike = str | os.PathLike[str]

_CLOSED = "This session is closed. Make a new Session to go on."
_OWN_TOOL = "A tool cannot wait for its own session, which is waiting for the tool."
_REPLACED = "This session is closed, because its cell ran again and made a new one. Use that one."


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
        save: bool = True,
        context_window: int | None = None,
        compaction: Compaction | None = None,
        embedding_model: str | None = None,
        work_ahead: bool = True,
        approve: Policy = "ask",
        tool_timeout: float | None = 120,
        max_tool_rounds: int = 10,
    ) -> None:
        if replay not in (True, False, "only"):
            raise LemonError(f'replay is True, False or "only", not {replay!r}.')
        if replay == "only" and not save:
            raise LemonError('With save=False there is no record, so replay="only" could answer nothing.')
        if context_window is not None and (not isinstance(context_window, int) or context_window < 256):
            raise LemonError(f"context_window is a number of tokens, 256 or more, not {context_window!r}.")
        if embedding_model is not None:
            _checked_text(embedding_model, "embedding_model")
        self._embedding_model = embedding_model
        self._status = status = Status()
        site, env, limits = current_site(), os.environ, ToolLimits(approve, tool_timeout, max_tool_rounds)
        server = Server(
            base_url or env.get("LEMON_BASE_URL"),
            api_key or env.get("LEMON_API_KEY"),
            status,
            in_code=bool(base_url),
        )
        folder = Path(directory or ".").expanduser().absolute()
        self._key, self._player = open_player(
            name, folder, site, status, may_write=replay != "only", saves=bool(save)
        )
        self._store = store = PresetStore(self.path.parent)
        runtime = Runtime(server, store, status, context_window)
        runtime.links.are_saved = bool(save)
        self._services = services_for(
            self._player.journal, runtime, store, status, compaction or Compaction(), limits, embedding_model
        )
        self._services.prefetcher.switch(on=bool(work_ahead))
        recorded = (settings.preset for settings in reversed(self._player.run.tree.settings.values()))
        first = None if preset is None else store.find(preset, recorded)
        mode: ReplayMode = "only" if replay == "only" else bool(replay)
        arguments = Arguments(model or env.get("LEMON_MODEL"), first, mode, not (site and site.execution))
        self._components = components_for(self._services, self._key, self._player, store, arguments)
        self._marks = ServerMarks()
        self._leave_kernel = kernel.enrol(self._key, site, self._cell_ended, lambda: self._close(_REPLACED))
        self._workbench: Any = None  # one for all the times that the session is displayed
        output = CellOutput(status)
        output.notices += status.notices
        output.finish()

    @property
    def path(self) -> Path:
        """The session file. It exists from the first change on."""
        return self._player.journal.path

    @property
    def preset(self) -> Preset:
        """The running preset."""
        return self._read(self._components.reading.preset)

    @property
    def model(self) -> str | None:
        """The model's name, or None until one is chosen or found."""
        return self._read(self._components.reading.model)

    @property
    def notices(self) -> list[str]:
        """The latest notices, oldest first."""
        return loop.call(lambda: list(self._status.notices))

    @property
    def work_ahead(self) -> bool:
        """Whether a long conversation is compacted, and the server's cache filled, as soon as a reply ends.

        It can be set. It changes how long a message waits, and never what is sent.
        """
        return self._services.prefetcher.is_on

    @work_ahead.setter
    def work_ahead(self, on: bool) -> None:
        loop.call(lambda: self._services.prefetcher.switch(on=bool(on)))

    def chat(
        self,
        text: str,
        *attachments: Any,
        fresh: bool = False,
        preset: Preset | str | None = None,
        schema: Any = None,
        retries: int = 1,
        logprobs: bool = False,
        **sampling: Any,
    ) -> Reply:
        """Send a message, and stream the reply into the cell. A recorded reply is replayed.

        An attachment is a table, array, figure, image, `Path`, exception, function or text.
        `fresh` asks the model even so. `preset`, and sampling fields such as `temperature=0`, are for this message
        alone. `schema` gives `reply.parsed`, and a reply that misses it is asked again `retries` times.
        An interrupt stops the reply and keeps what has arrived.
        """
        options = Options.of(
            self._maybe(preset), sampling, schema=schema, retries=retries, fresh=fresh, logprobs=logprobs
        )
        question = Question(_message(text, attachments), options)
        return self._answer(self._components.conversation.chat(current_site(), question))

    async def achat(
        self,
        text: str,
        *attachments: Any,
        fresh: bool = False,
        preset: Preset | str | None = None,
        schema: Any = None,
        retries: int = 1,
        logprobs: bool = False,
        **sampling: Any,
    ) -> Reply:
        """`chat`, to await."""
        options = Options.of(
            self._maybe(preset), sampling, schema=schema, retries=retries, fresh=fresh, logprobs=logprobs
        )
        question = Question(_message(text, attachments), options)
        work = self._components.conversation.chat(current_site(), question)
        reply = await self._output_for(work, shows_reply=True).await_(work)
        return replace(reply, _streamed_in=current_execution())

    def stream(
        self,
        text: str,
        *attachments: Any,
        fresh: bool = False,
        preset: Preset | str | None = None,
        schema: Any = None,
        logprobs: bool = False,
        **sampling: Any,
    ) -> "Stream":
        """`chat`, with the text handed to your code and not shown. Leaving the loop stops the request.

        for piece in (stream := session.stream("Tell a story.")):
            print(piece, end="")
        stream.reply.usage
        """
        from lemon_widgets.session.stream import Stream

        self._refuse_own_tool()
        options = Options.of(
            self._maybe(preset), sampling, schema=schema, retries=0, fresh=fresh, logprobs=logprobs
        )
        question = Question(_message(text, attachments), options)
        return Stream(
            self._status,
            lambda listener: self._components.conversation.chat(
                current_site(), question._replace(listener=listener)
            ),
        )

    def ask(
        self,
        text: str,
        *attachments: Any,
        fresh: bool = False,
        preset: Preset | str | None = None,
        schema: Any = None,
        retries: int = 1,
        logprobs: bool = False,
        **sampling: Any,
    ) -> Reply:
        """One question outside the conversation: no history, no tools and no output.

        It is recorded by its content, so it replays in any order. Where sampling is random, asking again gives the next sample.
        The arguments are those of `chat`.
        """
        options = Options.of(
            self._maybe(preset), sampling, schema=schema, retries=retries, fresh=fresh, logprobs=logprobs
        )
        message = _message(text, attachments)
        return self._data.ask(message if attachments else message.text, options)

    def map(
        self,
        table: Any,
        prompt: str | None = None,
        *,
        schema: Any = None,
        into: str = "reply",
        confidence: bool = False,
        concurrency: int | None = None,
        retries: int = 1,
        preset: Preset | str | None = None,
        fresh: bool = False,
        saved_only: bool = False,
        **sampling: Any,
    ) -> Any:
        """Ask `prompt` for each row, and return a new table of the same kind with the replies and an `error` column.

            session.map(reviews, "Label this review: {text}", schema=Label)

        Each row is saved as it arrives, and only new, changed or failed rows are asked. `saved_only` asks
        nothing. `concurrency` defaults to the server's slots. `prompt` and `schema` default to the preset's.
        """
        from lemon_widgets.runner.mapping import Mapping

        preset = self._maybe(preset)
        if prompt is None or schema is None:
            own = preset or self.preset
            prompt, schema = (
                own.prompt if prompt is None else prompt,
                own.reply_schema if schema is None else schema,
            )
        options = Options.of(preset, sampling, schema=schema, retries=retries, fresh=fresh)
        mapping = Mapping(table, prompt, options.structure, into, confidence=bool(confidence))
        return self._data.map(
            mapping, options._replace(confidence=bool(confidence)), concurrency, saved_only=saved_only
        )

    def embed(
        self, texts: Iterable[str], model: str | None = None, *, fresh: bool = False
    ) -> list[list[float]]:
        """A vector for each text, in order. Recorded ones are replayed, and the chat model stays as it is."""
        name = self._embedding_model if model is None else _checked_text(model, "A model's name")
        return self._data.embed(texts, name, fresh=fresh)

    def draw(
        self,
        prompt: str,
        *,
        model: str | None = None,
        preset: Preset | str | None = None,
        fresh: bool = False,
        **options: Any,
    ) -> "Picture":
        """Make an image, outside the conversation. A recorded one is replayed.

            session.draw("A lemon on a blue plate", preset="Turbo", seed=1).save("lemon.png")

        With no `model`, an installed image model is picked. `options` are `steps`, `cfg_scale`, `width`,
        `height`, `sampling_method`, `flow_shift` and `seed`.
        """
        return self._data.media.draw(
            _checked_text(prompt, "A prompt"), model, self._maybe(preset), fresh, options
        )

    def speak(
        self,
        text: str,
        *,
        model: str | None = None,
        preset: Preset | str | None = None,
        fresh: bool = False,
        **options: Any,
    ) -> "Speech":
        """Turn text into speech, as `draw` makes an image. `options` are `voice` and `speed`."""
        return self._data.media.speak(
            _checked_text(text, "What is spoken"), model, self._maybe(preset), fresh, options
        )

    def transcribe(
        self,
        path: "PathLike | Speech",
        *,
        model: str | None = None,
        preset: Preset | str | None = None,
        fresh: bool = False,
        language: str | None = None,
    ) -> "Transcript":
        """Turn an audio file into text, as `draw` makes an image. It is recorded by the file's content."""
        file = Path(path) if isinstance(path, str) else path
        return self._data.media.transcribe(file, model, self._maybe(preset), fresh, language)

    def verify(self, sample: int | None = None) -> "Verification":
        """Ask the recorded requests again, or `sample` of them, and tell which replies have changed.

        They are those of the active conversation, and of `ask`, `map` and `compare`. No tool runs, and nothing is saved.
        """
        return self._data.verify(self, sample)

    def retry(self, turn: int = -1, *, preset: Preset | str | None = None) -> Reply:
        """Ask a turn's message again, on a new branch. Turns are counted as in a list.

        `preset` is for this reply alone.
        """
        once = None if preset is None else self._find(preset)
        return self._answer(self._components.conversation.ask_again(current_site(), turn, None, once))

    def edit(self, turn: int, text: str) -> Reply:
        """Ask `text` in place of a turn's message, on a new branch. Its attachments stay."""
        return self._answer(
            self._components.conversation.ask_again(current_site(), turn, _checked_text(text))
        )

    def stop(self) -> None:
        """End the reply, load, download or work ahead that is running. What has arrived of a reply is kept."""
        loop.call(self._components.work.stop)

    def undo(self) -> None:
        """Take the last turn out of the conversation. `list_conversations` still has it."""
        self._wait(self._components.conversation.undo(current_site()))

    def switch_branch(self, turn: int = -1, step: int = 1) -> None:
        """Go to a later version of a turn, or with a negative `step` to an earlier one."""
        self._wait(self._components.conversation.switch_branch(current_site(), turn, step))

    def new_conversation(self) -> None:
        """Begin an empty conversation, under the same preset and tools. The old one stays in the list."""
        self._wait(self._components.conversation.set_history(current_site(), []))

    def list_conversations(self) -> list[Conversation]:
        """Every branch of every conversation in the session's file, the latest first."""
        return self._read(self._components.reading.conversations)

    def open_conversation(self, id: str) -> None:
        """Go to where a conversation from `list_conversations` was left, or from within it to its end.

        The preset and the tools stay.
        """
        self._wait(
            self._components.conversation.open(current_site(), id.id if isinstance(id, Conversation) else id)
        )

    def rename_conversation(self, id: str, title: str) -> None:
        """Give a title to a conversation from `list_conversations`, with all of its branches."""
        name, text = id.id if isinstance(id, Conversation) else id, _checked_text(title, "A title")
        self._wait(self._components.conversation.rename(current_site(), name, " ".join(text.split())))

    def diff(self, preset: Preset | str) -> Diff:
        """How a preset differs from what is running. Nothing changes."""
        return loop.Job(self._components.choosing.diff(current_site(), self._find(preset))).wait()

    def change_preset(self, preset: Preset | str, *, model: str | None = None) -> Diff:
        """Apply a preset, given as itself, its id or its name, and reload the model only if it must."""
        return self._wait(
            self._components.choosing.change_preset(
                current_site(), self._find(preset or ""), model, load=False
            )
        )

    def list_presets(self) -> list[Preset]:
        """The starters, and the presets in this folder's `lemon-presets.json`."""
        return loop.call(self._store.presets)

    def save_preset(self, preset: Preset) -> None:
        """Keep a preset in this folder, in place of one with the same id and name."""
        found = self._find(preset)
        loop.call(lambda: self._services.runtime.edit_presets(lambda: self._store.save(found)))

    def delete_preset(self, preset: Preset | str) -> None:
        """Remove a saved preset."""
        found = self._find(preset)
        loop.call(lambda: self._services.runtime.edit_presets(lambda: self._store.delete(found)))

    def list_models(self) -> list[str]:
        """The names of the server's downloaded models."""
        return self._wait(self._components.servers.list_models())

    def select_model(self, model: str) -> None:
        """Switch to a model, under the preset that it last ran with here. It loads at the next request."""
        self._wait(
            self._components.choosing.select_model(current_site(), _checked_text(model, "A model's name"))
        )

    def load_model(self, model: str | None = None, *, preset: Preset | str | None = None) -> Diff:
        """Switch to a model and load it now, with `preset` or the one that it last ran with here."""
        found = None if preset is None else self._find(preset)
        return self._wait(self._components.choosing.change_preset(current_site(), found, model, load=True))

    def unload_model(self, model: str | None = None) -> None:
        """Free a model's memory. The next request loads it again."""
        self._wait(self._components.servers.unload_model(model))

    def download_model(self, model: str) -> None:
        """Have the server download a model. An interrupt stops it."""
        self._wait(self._components.servers.download_model(model))

    def add_model(self, source: PathLike, *, name: str | None = None) -> str:
        """Make a GGUF file, or a Hugging Face name such as "org/repo:Q4_K_M", a model of the server. Returns its name."""
        return self._wait(self._components.servers.add_model(source, name))

    def set_base_url(self, url: str | None, *, api_key: str | None = None) -> None:
        """Use another server. The history and the enabled tools stay."""
        self._wait(self._components.servers.set_base_url(url, api_key))
        self._marks.note(linecache.getline(*calling_line()).strip(), url)

    def get_history(self) -> list[MessageDict]:
        """A copy of the whole active conversation, without the system prompt."""
        return self._read(self._components.reading.history)

    def set_history(self, messages: Iterable[Mapping[str, Any]] | None) -> None:
        """Replace the conversation with a copy of `messages`. The old one stays in the file."""
        copies, systems = checked_copy(messages)
        self._wait(self._components.conversation.set_history(current_site(), copies))
        if systems:
            text = "System messages are left out of the history: the preset holds the system prompt."
            self._read(lambda _site: self._status.notice(text, once=True))

    def load(self, path: PathLike) -> None:
        """Take the history, enabled tools, model and preset of another session file, which stays as it is."""
        self._wait(self._components.conversation.load(current_site(), self._beside(path)))

    def save_copy(self, path: PathLike) -> Path:
        """Write a session file that holds all that this run has used, and nothing else."""
        from lemon_widgets.session.exporting import save_copy

        def write(site: Site | None) -> Path:
            position = self._components.reading.position(site)
            return save_copy(self._player, site, position, self._beside(path), self._status.notice)

        return self._export(write)

    def export_markdown(self, path: PathLike, *, conversation: str | None = None) -> Path:
        """Write the active conversation, or one from `list_conversations`, as Markdown."""
        from lemon_widgets.session.exporting import export_markdown

        def write(site: Site | None) -> Path:
            run = self._player.run
            active = run.tree.nodes[self._components.reading.position(site).head]
            head = active if conversation is None else last_turn(run.tree, conversation)
            return export_markdown(run, head, self._beside(path))

        return self._export(write)

    def compact(self) -> None:
        """Send all but the recent turns as a summary from now on. The history stays whole."""
        self._wait(self._components.conversation.compact(current_site()))

    def correct_summary(self, text: str) -> None:
        """Send `text` in place of the summary of the earlier turns."""
        self._wait(
            self._components.conversation.correct_summary(current_site(), _checked_text(text, "A summary"))
        )

    def undo_compaction(self) -> None:
        """Take back the last compaction, or the last correction of the summary."""
        self._wait(self._components.conversation.undo_compaction(current_site()))

    def get_enabled_tools(self) -> list[str]:
        """The names of the enabled tools, sorted."""
        return list(self._read(self._components.reading.position).tools)

    def set_enabled_tools(self, names: Iterable[str] | None) -> None:
        """Enable just these tools."""
        self._enable(_tool_names(names, "enabled"), only=True)

    def get_blocked_tools(self) -> list[str]:
        """The names of the blocked tools, sorted."""
        return list(self._read(self._components.reading.position).blocked)

    def set_blocked_tools(self, names: Iterable[str] | None) -> None:
        """Block just these tools. The model can neither see, enable nor call them."""
        wanted = _tool_names(names, "blocked")
        if meta := [name for name in wanted if name in META_TOOLS]:
            raise LemonError(f"{meta[0]} only manages the other tools, and cannot be blocked. Block those.")
        self._wait(self._components.choosing.block_tools(current_site(), wanted))

    @overload
    def add_tool(self, function_or_tool: F, *, enabled: bool = False) -> F: ...
    @overload
    def add_tool(self, *, enabled: bool = False) -> Callable[[F], F]: ...
    def add_tool(self, function_or_tool: Any = None, *, enabled: bool = False) -> Any:
        """Add a typed function or a `Tool` to the catalogue. It works as a decorator too."""
        if function_or_tool is None:
            return lambda function: self.add_tool(function, enabled=enabled)
        tool = function_or_tool if isinstance(function_or_tool, Tool) else tool_of(function_or_tool)
        loop.call(lambda: self._services.toolbox.add(tool))
        if enabled:
            self._enable([tool.name], only=False)
        return function_or_tool

    def list_tools(self) -> list[str]:
        """The names in the catalogue. This starts the running preset's MCP servers, failed ones too."""
        return self._wait(self._components.servers.list_tools())

    def answer_approval(self, id: str, answer: Answer) -> None:
        """Answer "once", "always" or "deny" to the tool call with this id, if it is still waiting."""
        if answer not in ("once", "always", "deny"):
            raise LemonError(f'The answer is "once", "always" or "deny", not {answer!r:.40}.')
        loop.call(lambda: turn.answer_approval(id, answer) if (turn := self._components.asker.turn) else None)

    def revoke_approval(self, tool: str) -> None:
        """Take back the answer "always", so that this tool asks first again."""
        loop.call(lambda: self._services.caller.revoke(tool))
        loop.call(self._status.changed)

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
        from lemon_widgets.tools.mcp_config import mcp_config

        words = args if isinstance(args, str) else list(map(str, args))
        program = {
            "command": command and str(command),
            "args": words,
            "env": env or {},
            "cwd": cwd and str(cwd),
        }
        config = mcp_config(server_id, program | {"url": url, "headers": headers or {}})
        self._wait(self._components.servers.add_mcp_servers({server_id: config}))

    def load_mcp_servers(self, path: PathLike) -> list[str]:
        """Declare the servers of an `mcpServers` JSON file, and return their ids."""
        from lemon_widgets.tools.mcp_config import read_mcp_servers

        configs = read_mcp_servers(self._beside(path))
        self._wait(self._components.servers.add_mcp_servers(configs))
        return list(configs)

    def compare(
        self,
        prompts: Any,
        presets: Preset | str | Iterable[Preset | str],
        *,
        models: str | Iterable[str] | None = None,
        repeats: int = 1,
        score: Callable[..., Any] | Mapping[str, Callable[..., Any]] | None = None,
        history: bool = False,
        concurrency: int = 1,
        fresh: bool = False,
        prompt: str | None = None,
        expected: Any = None,
        schema: Any = None,
        retries: int = 1,
    ) -> "Comparison":
        """Run each prompt, or each row of a table, under each preset. Afterwards the session is as it was.

            session.compare(reviews, ["Default", terse], prompt="Label: {text}", expected="label").summary()

        `score` takes a reply's text, or the prompt and the text. Recorded runs are replayed.
        """
        from lemon_widgets.evaluation.cases import Arm, cases_of, listed
        from lemon_widgets.evaluation.experiment import Experiment

        options = Options.of(None, {}, schema=schema, retries=retries, fresh=fresh)
        arms = [
            Arm.of(self._find(each), prompt, options.structure) for each in listed("presets", presets, Preset)
        ]
        cases = cases_of(prompts, arms, expected)
        names = [""] if models is None else listed("models", models)
        experiment = Experiment(
            arms, cases.cases, names, counted("repeats", repeats), bool(history), self._marks.mark
        )
        return self._data.compare(self, cases, experiment, options, score, concurrency)

    def tune(
        self,
        table: Any,
        prompt: str | Iterable[str] | None = None,
        *,
        expected: Any,
        schema: Any = None,
        score: Callable[..., Any] | Mapping[str, Callable[..., Any]] | None = None,
        preset: Preset | str | Iterable[Preset | str] | None = None,
        holdout: float = 0.3,
        max_requests: int = 600,
    ) -> "Tuning":
        """Search for a better preset on a table with right answers, and test it on rows that are held out.

            tuning = session.tune(tickets, "Label: {text}", expected="team", schema=Literal["billing", "sales"])

        `prompt` and `preset` may each be several to start from, of which the first is the one to beat.
        """
        from lemon_widgets.evaluation.cases import listed
        from lemon_widgets.tuning.problem import Problem

        presets = (
            [self.preset] if preset is None else list(map(self._find, listed("presets", preset, Preset)))
        )
        prompts = [None] if prompt is None else listed("prompts", prompt)
        problem = Problem(table, presets, prompts, schema, expected, score, holdout, max_requests)
        return self._data.tune(self, problem)

    def tune_speed(
        self,
        prompt: str | None = None,
        *,
        preset: Preset | str | None = None,
        seconds: float = 300,
        fresh: bool = False,
    ) -> "Tuning":
        """Time load options on the server's machine, and return the preset with the shortest wait for a reply.

        `prompt` is one of the kind that you send, and defaults to your last message. A recorded result is replayed.
        """
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < 1e6:
            raise LemonError(f"seconds is a number above 0, not {seconds!r:.40}.")
        text = None if prompt is None else _checked_text(prompt, "A prompt")
        return self._data.tune_speed(self, text, self._maybe(preset), seconds, fresh=fresh)

    def review(self, table: Any, column: str) -> Any:
        """A widget for checking and correcting the labels in a column. Its `table` has the corrections."""
        from lemon_widgets.labels.corrections import Corrections

        journal, may_write = self._player.journal, not self._key.only_replays
        corrections = Corrections(table, column, journal, self._status, may_write=may_write)
        return widget("review.Review", self, corrections)

    def judge(
        self, criterion: str, *, model: str | None = None, preset: Preset | str | None = None
    ) -> Callable[..., float]:
        """A scorer for `compare`, by which a model says whether each reply meets `criterion`. It is recorded as `ask` is."""
        return self._data.judge(_checked_text(criterion, "A criterion"), model, self._maybe(preset))

    def refresh(self) -> None:
        """Look for what others have changed: on the server, in the session file and in the folder's links."""
        self._wait(self._components.servers.refresh())

    def snapshot(
        self,
        *,
        preset: Preset | None = None,
        message: str | None = None,
        turns: int = 0,
        tools: bool = False,
    ) -> "Snapshot":
        """What a widget draws, as last read. No request is made.

        It holds the diff to `preset`, the prompt for `message`, the last `turns` turns and the catalogue
        only where they are asked for.
        """
        return loop.call(lambda: self._snapshots.take(preset, message, turns, tools=tools))

    def watch(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` whenever a snapshot would differ. Returns the function that ends this.

        It runs on the library's thread, so it must be quick, and can call only `snapshot` and `stop`.
        """
        unwatch = loop.call(lambda: self._status.watch(callback))
        return lambda: loop.call(unwatch)

    def close(self) -> None:
        """Stop the work in hand, the MCP servers and, if no other session uses it, the embedded engine."""
        self._close(_CLOSED)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session {self.path.name}>"

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if self._workbench is None or self._workbench.comm is None:
            self._workbench = widget("workbench.Workbench", self)
        display(self._workbench)

    def _close(self, why: str) -> None:
        async def close() -> None:
            if self._components.work.is_closed:
                return
            async with self._components.work.closing(why):
                self._player.settle(self._components.selection)
                await self._services.close(for_another=why is _REPLACED)

        self._leave_kernel()
        self._wait(close())

    def _cell_ended(self, site: Site, failed: bool) -> None:
        self._wait(self._components.calls.end_cell(site, failed=failed))

    @functools.cached_property
    def _data(self) -> "DataWork":
        from lemon_widgets.session.batches import Batches  # a session that only chats never loads these
        from lemon_widgets.session.datawork import DataWork

        batches = Batches(
            self._components.calls,
            self._player,
            self._components.selection,
            self._services,
            self._embedding_model,
        )
        return DataWork(batches, self._status, self._player.journal.blobs, self._refuse_own_tool)

    def _export(self, write: Callable[[Site | None], Path]) -> Path:
        path = self._read(write)
        loop.call(lambda: self._player.save_news(self._components.selection))
        return path

    @functools.cached_property
    def _controls(self) -> "Controls":
        from lemon_widgets.session.controls import Controls

        return Controls(self._components, self._services, self._player, self._store, self._snapshots)

    @property
    def _saves(self) -> bool:
        return self._key.saves

    def _recorded_message(self) -> Message | None:
        """What the running cell asked when it last ran."""
        return self._read(self._components.reading.recorded_message)

    @functools.cached_property
    def _snapshots(self) -> "Snapshots":
        from lemon_widgets.session.snapshot import Snapshots

        return Snapshots(self._services, self._player, self._components.asker, self._components.work)

    def _maybe(self, preset: Preset | str | None) -> Preset | None:
        return None if preset is None else self._find(preset)

    def _refuse_own_tool(self) -> None:
        if calling.get() is self._services.toolbox:
            raise LemonError(_OWN_TOOL)

    def _enable(self, names: list[str], *, only: bool) -> None:
        toolbox = self._services.toolbox
        if calling.get() is toolbox:  # what a tool enables is part of its turn
            loop.call(lambda: toolbox.set_enabled(names if only else [*toolbox.enabled, *names]))
        else:
            self._wait(self._components.choosing.enable_tools(current_site(), names, only=only))

    def _find(self, preset: Preset | str) -> Preset:
        return (
            preset
            if isinstance(preset, Preset)
            else self._read(lambda site: self._components.reading.find_preset(site, preset))
        )

    def _beside(self, path: PathLike) -> Path:
        """A relative path is in the session's folder, unless only the working directory has it."""
        given = Path(path).expanduser()
        inside = self.path.parent / given
        return given if given.exists() and not inside.exists() else inside

    def _read(self, function: Callable[[Site | None], T]) -> T:
        site = current_site()
        return (
            loop.call(lambda: function(site))
            if clicking.get()
            else CellOutput(self._status).call(lambda: function(site))
        )

    def _answer(self, work: Coroutine[Any, Any, Reply]) -> Reply:
        reply = self._wait(work, shows_reply=True)
        return reply if clicking.get() else replace(reply, _streamed_in=current_execution())

    def _wait(self, work: Coroutine[Any, Any, T], *, shows_reply: bool = False) -> T:
        """A widget shows its own progress and notices, so a click has no output."""
        output = self._output_for(work, shows_reply=shows_reply)
        return loop.Job(work).wait() if clicking.get() else output.wait(work)

    def _output_for(self, work: Coroutine[Any, Any, Any], *, shows_reply: bool) -> CellOutput:
        if calling.get() is self._services.toolbox:
            work.close()
            raise LemonError(_OWN_TOOL)
        return CellOutput(
            self._status,
            (lambda answered: reply_of(answered, self._player.run.tree, self._player.journal.blobs))
            if shows_reply
            else None,
            lambda: self._components.asker.turn,
        )


def _message(text: str, attachments: Sequence[Any]) -> Message:
    if not attachments:
        return Message.of("user", _checked_text(text))
    from lemon_widgets.attachments.values import message_with

    return message_with(
        "" if isinstance(text, str) and not text.strip() else _checked_text(text), attachments
    )


def _tool_names(names: Iterable[str] | None, verb: str) -> list[str]:
    wanted = [names] if isinstance(names, str) else list(names or ())
    if not all(isinstance(name, str) for name in wanted):
        raise LemonError(f"Tools are {verb} by name, not as {wanted!r:.80}.")
    return sorted(set(filter(None, wanted)))


def _checked_text(text: Any, what: str = "A message") -> str:
    if not isinstance(text, str) or not text.strip():
        raise LemonError(f"{what} is text that is not empty, not {text!r:.60}.")
    return mended(text)
