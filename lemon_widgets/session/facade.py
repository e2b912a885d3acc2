"""`Session`, the public face of the library. Each method checks its arguments, and waits for one function."""

import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from lemon_widgets import loop
from lemon_widgets.arguments import as_int, checked_text, one_or_more, whole_number
from lemon_widgets.backends.server import Server
from lemon_widgets.calls.call import end_cell
from lemon_widgets.calls.options import Options
from lemon_widgets.calls.state import State
from lemon_widgets.chat import conversation, reading, summaries
from lemon_widgets.chat.question import Question
from lemon_widgets.context.tokens.budget import Compaction
from lemon_widgets.display.cell import CellOutput
from lemon_widgets.display.reply import Reply, reply_of
from lemon_widgets.errors import LemonError
from lemon_widgets.message_dicts import MessageDict, checked_copy
from lemon_widgets.messages import Message
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay import kernel
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.replay.site import Site, calling_line, clicking, current_execution, current_site
from lemon_widgets.session import choosing, servers
from lemon_widgets.status import Status
from lemon_widgets.storage.conversations import Conversation
from lemon_widgets.tools.calling import Answer, Policy, ToolLimits, calling
from lemon_widgets.tools.tool import Tool, tool_of
from lemon_widgets.tools.toolbox import META_TOOLS
from lemon_widgets.widget_loader import widget

if TYPE_CHECKING:
    from lemon_widgets.chat.stream import Stream
    from lemon_widgets.evaluation.checks import Verification
    from lemon_widgets.evaluation.comparison import Comparison
    from lemon_widgets.evaluation.judge import Judge
    from lemon_widgets.media.results import Picture, Speech, Transcript
    from lemon_widgets.session.snapshot import Snapshot
    from lemon_widgets.tuning.result import Tuning

F = TypeVar("F", bound=Callable[..., Any] | Tool)
PathLike = str | os.PathLike[str]

_CLOSED = "This session is closed. Make a new Session to go on."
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
        if context_window is not None and (
            not isinstance(as_int(context_window), int) or context_window < 256
        ):
            raise LemonError(f"context_window is a number of tokens, 256 or more, not {context_window!r}.")
        site, env, status = current_site(), os.environ, Status()
        address, key = base_url or env.get("LEMON_BASE_URL"), api_key or env.get("LEMON_API_KEY")
        self._state = state = State(
            name,
            Path(directory or ".").expanduser().absolute(),
            site,
            limits=ToolLimits(approve, tool_timeout, max_tool_rounds),
            server=Server(address, key, status, in_code=bool(base_url)),
            status=status,
            model=model or env.get("LEMON_MODEL"),
            preset=preset,
            replay="only" if replay == "only" else bool(replay),
            saves=bool(save),
            window=as_int(context_window),
            compaction=compaction or Compaction(),
            embedding_model=None
            if embedding_model is None
            else checked_text(embedding_model, "embedding_model"),
            embed=_conversation_vectors,
        )
        state.prefetcher.switch(on=bool(work_ahead))
        self._leave_kernel = kernel.enrol(state.key, site, self._cell_ended, lambda: self._close(_REPLACED))
        self._workbench: Any = None  # one for all the times that the session is displayed
        output = CellOutput(status)
        output.notices += status.notices
        output.finish()

    @property
    def path(self) -> Path:
        """The session file. It exists from the first change on."""
        return self._state.journal.path

    @property
    def preset(self) -> Preset:
        """The running preset."""
        return self._state.read(reading.preset)

    @property
    def model(self) -> str | None:
        """The model's name, or None until one is chosen or found."""
        return self._state.read(reading.model)

    @property
    def notices(self) -> list[str]:
        """The latest notices, oldest first."""
        return loop.call(lambda: list(self._state.status.notices))

    @property
    def work_ahead(self) -> bool:
        """Whether a long conversation is compacted, and the server's cache filled, as soon as a reply ends.

        It can be set. It changes how long a message waits, and never what is sent.
        """
        return self._state.prefetcher.is_on

    @work_ahead.setter
    def work_ahead(self, on: bool) -> None:
        loop.call(lambda: self._state.prefetcher.switch(on=bool(on)))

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
        options = self._options(
            preset, sampling, schema=schema, retries=retries, fresh=fresh, logprobs=logprobs
        )
        return self._answer(
            conversation.chat(
                self._state, current_site(), Question(_message(self._state, text, attachments), options)
            )
        )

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
        options = self._options(
            preset, sampling, schema=schema, retries=retries, fresh=fresh, logprobs=logprobs
        )
        self._state.refuse_own_tool()
        work = conversation.chat(
            self._state, current_site(), Question(_message(self._state, text, attachments), options)
        )
        return replace(await self._reply_output().await_(work), _streamed_in=current_execution())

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
        from lemon_widgets.chat.stream import Stream

        state, options = (
            self._state,
            self._options(preset, sampling, schema=schema, fresh=fresh, logprobs=logprobs),
        )
        state.refuse_own_tool()
        message = _message(self._state, text, attachments)
        return Stream(
            state,
            lambda listener: conversation.chat(
                state, current_site(), Question(message, options, listener=listener)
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
        from lemon_widgets.runner.asking import ask

        options = self._options(
            preset, sampling, schema=schema, retries=retries, fresh=fresh, logprobs=logprobs
        )
        message, state = _message(self._state, text, attachments), self._state
        return state.wait(
            ask(state, current_site(), message if attachments else message.text, options),
            state.progress_bar(),
        )

    def map(
        self,
        table: Any,
        prompt: str | Preset | None = None,
        *,
        schema: Any = None,
        into: str = "reply",
        confidence: bool = False,
        concurrency: int | None = None,
        retries: int = 1,
        preset: Preset | str | None = None,
        model: str | None = None,
        fresh: bool = False,
        saved_only: bool = False,
        **sampling: Any,
    ) -> Any:
        """Ask `prompt` for each row, and return a new table of the same kind with the replies and an `error` column.

            session.map(reviews, "Label this review: {text}", schema=Label)
            session.map(reviews, task)  # a `Preset` with a prompt

        Each row is saved as it arrives, and only new, changed or failed rows are asked. `saved_only` asks
        nothing. `concurrency` defaults to the server's slots. `prompt` and `schema` default to the preset's.
        """
        from lemon_widgets.runner.mapping import NewColumns, map_table

        text, preset = _prompt_or_preset(prompt, preset)
        given = self._maybe(preset)
        if text is None or schema is None:
            own = given or self.preset
            text, schema = (
                own.prompt if text is None else text,
                own.reply_schema if schema is None else schema,
            )
        options = Options.of(given, sampling, schema=schema, retries=retries, fresh=fresh, model=model)
        columns = NewColumns(table, text, options.structure, into, confidence=bool(confidence))
        at_once = None if concurrency is None else whole_number("concurrency", concurrency)
        return map_table(self._state, columns, options, at_once, saved_only=saved_only)

    def embed(
        self, texts: Iterable[str], model: str | None = None, *, fresh: bool = False
    ) -> list[list[float]]:
        """A vector for each text, in order. Recorded ones are replayed, and the chat model stays as it is."""
        from lemon_widgets.media.embedding import checked_texts, embed

        state = self._state
        name = state.embedding_model if model is None else checked_text(model, "A model's name")
        return state.wait(
            embed(state, current_site(), checked_texts(texts), name, fresh), state.progress_bar()
        )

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
        from lemon_widgets.media.making import MediaRequest, draw

        text = checked_text(prompt, "A prompt")
        return draw(self._state, MediaRequest("image", text, model, self._maybe(preset), options, fresh))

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
        from lemon_widgets.media.making import MediaRequest, speak

        text = checked_text(text, "What is spoken")
        return speak(self._state, MediaRequest("tts", text, model, self._maybe(preset), options, fresh))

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
        from lemon_widgets.media.making import MediaRequest, transcribe

        options = {"language": language} if language else {}
        request = MediaRequest("transcription", "", model, self._maybe(preset), options, fresh)
        return transcribe(self._state, Path(path) if isinstance(path, str) else path, request)

    def verify(self, sample: int | None = None) -> "Verification":
        """Ask the recorded requests again, or `sample` of them, and tell which replies have changed.

        They are those of the active conversation, and of `ask`, `map` and `compare`. No tool runs, and nothing is saved.
        """
        from lemon_widgets.evaluation.result import made_by
        from lemon_widgets.evaluation.verification import verify

        state, count = self._state, None if sample is None else whole_number("sample", sample)
        return made_by(self, state.wait(verify(state, current_site(), count), state.progress_bar()))

    def retry(self, turn: int = -1, *, preset: Preset | str | None = None) -> Reply:
        """Ask a turn's message again, on a new branch. Turns are counted as in a list.

        `preset` is for this reply alone.
        """
        return self._answer(
            conversation.ask_again(self._state, current_site(), as_int(turn), None, self._maybe(preset))
        )

    def edit(self, turn: int, text: str) -> Reply:
        """Ask `text` in place of a turn's message, on a new branch. Its attachments stay."""
        return self._answer(
            conversation.ask_again(self._state, current_site(), as_int(turn), checked_text(text))
        )

    def stop(self) -> None:
        """End the reply, load, download or work ahead that is running. What has arrived of a reply is kept."""
        loop.call(self._state.work.stop)

    def undo(self) -> None:
        """Take the last turn out of the conversation. `list_conversations` still has it."""
        self._state.run(conversation.undo)

    def switch_branch(self, turn: int = -1, step: int = 1) -> None:
        """Go to a later version of a turn, or with a negative `step` to an earlier one."""
        self._state.run(conversation.switch_branch, as_int(turn), as_int(step))

    def new_conversation(self) -> None:
        """Begin an empty conversation, under the same preset and tools. The old one stays in the list."""
        self._state.run(conversation.set_history, [])

    def list_conversations(self) -> list[Conversation]:
        """Every branch of every conversation in the session's file, the latest first."""
        return self._state.read(reading.list_conversations)

    def open_conversation(self, id: str) -> None:
        """Go to where a conversation from `list_conversations` was left, or from within it to its end.

        The preset and the tools stay.
        """
        self._state.run(conversation.open_conversation, id.id if isinstance(id, Conversation) else id)

    def rename_conversation(self, id: str, title: str) -> None:
        """Give a title to a conversation from `list_conversations`, with all of its branches."""
        name, text = id.id if isinstance(id, Conversation) else id, checked_text(title, "A title")
        self._state.run(conversation.rename, name, " ".join(text.split()))

    def diff(self, preset: Preset | str) -> Diff:
        """How a preset differs from what is running. Nothing changes."""
        return self._state.run(choosing.diff, self._find(preset))

    def change_preset(self, preset: Preset | str, *, model: str | None = None) -> Diff:
        """Apply a preset, given as itself, its id or its name, and reload the model only if it must."""
        return self._state.run(choosing.change_preset, self._find(preset or ""), model, load=False)

    def list_presets(self) -> list[Preset]:
        """The starters, and the presets in this folder's `lemon-presets.json`."""
        return loop.call(self._state.store.presets)

    def save_preset(self, preset: Preset) -> None:
        """Keep a preset in this folder, in place of the one that has its name."""
        found = self._find(preset)
        loop.call(lambda: self._state.runtime.edit_presets(lambda: self._state.store.save(found)))

    def delete_preset(self, preset: Preset | str) -> None:
        """Remove a saved preset."""
        found = self._find(preset)
        loop.call(lambda: self._state.runtime.edit_presets(lambda: self._state.store.delete(found.name)))

    def list_models(self) -> list[str]:
        """The names of the server's downloaded models."""
        return self._state.wait(servers.list_models(self._state))

    def select_model(self, model: str) -> None:
        """Switch to a model, under the preset that it last ran with here. It loads at the next request."""
        self._state.run(choosing.select_model, checked_text(model, "A model's name"))

    def load_model(self, model: str | None = None, *, preset: Preset | str | None = None) -> Diff:
        """Switch to a model and load it now, with `preset` or the one that it last ran with here."""
        found = None if preset is None else self._find(preset)
        return self._state.run(choosing.change_preset, found, model, load=True)

    def unload_model(self, model: str | None = None) -> None:
        """Free a model's memory. The next request loads it again."""
        self._state.wait(servers.unload_model(self._state, model))

    def download_model(self, model: str) -> None:
        """Have the server download a model. An interrupt stops it."""
        self._state.wait(servers.download_model(self._state, model))

    def add_model(self, source: PathLike, *, name: str | None = None) -> str:
        """Make a GGUF file, or a Hugging Face name such as "org/repo:Q4_K_M", a model of the server. Returns its name."""
        return self._state.wait(servers.add_model(self._state, source, name))

    def set_base_url(self, url: str | None, *, api_key: str | None = None) -> None:
        """Use another server. The history and the enabled tools stay."""
        self._state.wait(servers.set_base_url(self._state, url, api_key))
        self._state.address_lines.note(url, *calling_line())

    def get_history(self) -> list[MessageDict]:
        """A copy of the whole active conversation, without the system prompt."""
        return self._state.read(reading.history)

    def set_history(self, messages: Iterable[Mapping[str, Any]] | None) -> None:
        """Replace the conversation with a copy of `messages`. The old one stays in the file."""
        copies, systems = checked_copy(messages)
        self._state.run(conversation.set_history, copies)
        if systems:
            text = "System messages are left out of the history: the preset holds the system prompt."
            self._state.read(lambda state, _site: state.status.notice(text, once=True))

    def load(self, path: PathLike) -> None:
        """Take the history, enabled tools, model and preset of another session file, which stays as it is."""
        self._state.run(conversation.load, self._beside(path))

    def save_copy(self, path: PathLike) -> Path:
        """Write a session file that holds all that this run has used, and nothing else."""
        from lemon_widgets.chat.exporting import save_copy

        return self._state.read(save_copy, self._beside(path))

    def export_markdown(self, path: PathLike, *, conversation: str | None = None) -> Path:
        """Write the active conversation, or one from `list_conversations`, as Markdown."""
        from lemon_widgets.chat.exporting import export_markdown

        return self._state.read(export_markdown, self._beside(path), conversation)

    def compact(self) -> None:
        """Send all but the recent turns as a summary from now on. The history stays whole."""
        self._state.run(summaries.compact)

    def correct_summary(self, text: str) -> None:
        """Send `text` in place of the summary of the earlier turns."""
        self._state.run(summaries.correct_summary, checked_text(text, "A summary"))

    def undo_compaction(self) -> None:
        """Take back the last compaction, or the last correction of the summary."""
        self._state.run(summaries.undo_compaction)

    def get_enabled_tools(self) -> list[str]:
        """The names of the enabled tools, sorted."""
        return self._state.read(reading.tools)[0]

    def set_enabled_tools(self, names: Iterable[str] | None) -> None:
        """Enable just these tools."""
        self._enable(_tool_names(names, "enabled"), only=True)

    def get_blocked_tools(self) -> list[str]:
        """The names of the blocked tools, sorted."""
        return self._state.read(reading.tools)[1]

    def set_blocked_tools(self, names: Iterable[str] | None) -> None:
        """Block just these tools. The model can neither see, enable nor call them.

        A tool that is switched Off in the workbench stays off.
        """
        wanted = _tool_names(names, "blocked")
        if meta := [name for name in wanted if name in META_TOOLS]:
            raise LemonError(f"{meta[0]} only manages the other tools, and cannot be blocked. Block those.")
        self._state.run(choosing.block_tools, wanted)

    @overload
    def add_tool(self, function_or_tool: F, *, enabled: bool = False) -> F: ...
    @overload
    def add_tool(self, *, enabled: bool = False) -> Callable[[F], F]: ...
    def add_tool(self, function_or_tool: Any = None, *, enabled: bool = False) -> Any:
        """Add a typed function or a `Tool` to the catalogue. It works as a decorator too."""
        if function_or_tool is None:
            return lambda function: self.add_tool(function, enabled=enabled)
        tool = function_or_tool if isinstance(function_or_tool, Tool) else tool_of(function_or_tool)
        loop.call(lambda: self._state.toolbox.add(tool))
        if enabled:
            self._enable([tool.name], only=False)
        return function_or_tool

    def list_tools(self) -> list[str]:
        """The names in the catalogue. This starts the running preset's MCP servers, failed ones too."""
        return self._state.wait(servers.list_tools(self._state))

    def answer_approval(self, id: str, answer: Answer) -> None:
        """Answer "once", "always" or "deny" to the tool call with this id, if it is still waiting."""
        if answer not in ("once", "always", "deny"):
            raise LemonError(f'The answer is "once", "always" or "deny", not {answer!r:.40}.')
        loop.call(lambda: turn.answer_approval(id, answer) if (turn := self._state.turn) else None)

    def revoke_approval(self, tool: str) -> None:
        """Take back the answer "always", so that this tool asks first again."""
        loop.call(lambda: self._state.caller.revoke(tool))
        loop.call(self._state.status.changed)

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
        self._state.wait(servers.add_mcp_servers(self._state, {server_id: config}))

    def load_mcp_servers(self, path: PathLike) -> list[str]:
        """Declare the servers of an `mcpServers` JSON file, and return their ids."""
        from lemon_widgets.tools.mcp_config import read_mcp_servers

        configs = read_mcp_servers(self._beside(path))
        self._state.wait(servers.add_mcp_servers(self._state, configs))
        return list(configs)

    def compare(
        self,
        prompts: Any,
        presets: Preset | str | Iterable[Preset | str] | None = None,
        *,
        preset: Preset | str | Iterable[Preset | str] | None = None,
        model: str | None = None,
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
        **sampling: Any,
    ) -> "Comparison":
        """Run each prompt, or each row of a table, under each preset. Afterwards the session is as it was.

            session.compare(reviews, ["Default", terse], prompt="Label: {text}", expected="label").summary()

        `score` takes a reply's text, or the prompt and the text. Sampling fields such as `temperature=0` are laid
        over each preset. Recorded runs are replayed.
        """
        from lemon_widgets.evaluation.cases import Variant, cases_of
        from lemon_widgets.evaluation.comparing import Grid, compare
        from lemon_widgets.evaluation.result import made_by

        options = Options.of(None, sampling, schema=schema, retries=retries, fresh=fresh)
        given = self._presets(_either(presets=presets, preset=preset), options)
        cases = cases_of(prompts, [Variant.of(each, prompt, options.structure) for each in given], expected)
        named = _either(models=models, model=model)
        names = [""] if named is None else one_or_more("models", named)
        grid = Grid(cases, names, whole_number("repeats", repeats), bool(history))
        return made_by(
            self, compare(self._state, grid, options, score, whole_number("concurrency", concurrency))
        )

    def tune(
        self,
        table: Any,
        prompt: str | Preset | Iterable[str] | Iterable[Preset] | None = None,
        *,
        expected: Any,
        schema: Any = None,
        score: Callable[..., Any] | Mapping[str, Callable[..., Any]] | None = None,
        preset: Preset | str | Iterable[Preset | str] | None = None,
        model: str | None = None,
        holdout: float = 0.3,
        max_requests: int | None = None,
        **sampling: Any,
    ) -> "Tuning":
        """Search for a better preset on a table with right answers, and test it on rows that are held out.

            tuning = session.tune(tickets, "Label: {text}", expected="team", schema=Literal["billing", "sales"])

        `prompt` and `preset` may each be several to start from, of which the first is the one to beat.
        """
        from lemon_widgets.evaluation.result import made_by
        from lemon_widgets.tuning.problem import Problem
        from lemon_widgets.tuning.tuner import tune

        prompts = [None] if prompt is None else one_or_more("prompts", prompt, Preset)
        if all(isinstance(each, Preset) for each in prompts):
            prompts, preset = [None], _either(prompt=prompts, preset=preset)
        options = Options.of(None, sampling, model=model)
        problem = Problem(
            table,
            self._presets(preset, options),
            prompts,
            schema,
            expected,
            score,
            holdout,
            max_requests,
            self._state.embedding_model,
        )
        tuning = tune(self._state, problem, options.model)
        made_by(self, tuning.comparison)
        return made_by(self, tuning)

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
        from lemon_widgets.evaluation.result import made_by
        from lemon_widgets.tuning.speed import tune_speed

        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < 1e6:
            raise LemonError(f"seconds is a number above 0, not {seconds!r:.40}.")
        text = None if prompt is None else checked_text(prompt, "A prompt")
        work = tune_speed(self._state, current_site(), text, self._maybe(preset), float(seconds), fresh)
        tuning = self._state.wait(work, self._state.progress_bar())
        made_by(self, tuning.comparison)
        return made_by(self, tuning)

    def review(self, table: Any, column: str, *, sample: int | None = None) -> Any:
        """A widget for checking and correcting the labels in a column. Its `table` has the corrections.

        It begins with the least sure row. With `sample`, it has so many rows drawn at random, and gives an `estimate()`.
        """
        from lemon_widgets.labels.corrections import Corrections

        size = None if sample is None else whole_number("sample", sample)
        return widget("review.Review", self, Corrections(self._state, table, column), size)

    def judge(
        self, criterion: str, *, model: str | None = None, preset: Preset | str | None = None
    ) -> "Judge":
        """A scorer for `compare`, by which a model says whether each reply meets `criterion`. It is recorded as `ask` is."""
        from lemon_widgets.evaluation.judge import Judge

        return Judge(self._state, checked_text(criterion, "A criterion"), model or "", self._maybe(preset))

    def refresh(self) -> None:
        """Look for what others have changed: on the server, in the session file and in the folder's links."""
        self._state.wait(servers.refresh(self._state))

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
        from lemon_widgets.session.snapshot import take_snapshot

        return loop.call(lambda: take_snapshot(self._state, preset, message, turns, tools=tools))

    def watch(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call `callback` whenever a snapshot would differ. Returns the function that ends this.

        It runs on the library's thread, so it must be quick, and can call only `snapshot` and `stop`.
        """
        unwatch = loop.call(lambda: self._state.status.watch(callback))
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
        self._leave_kernel()
        self._state.wait(self._state.close(why, for_another=why is _REPLACED))

    def _cell_ended(self, site: Site, failed: bool) -> None:
        self._state.wait(end_cell(self._state, site, failed=failed))

    def _options(self, preset: Preset | str | None, sampling: dict[str, Any], **others: Any) -> Options:
        return Options.of(self._maybe(preset), sampling, **others)

    def _presets(self, given: Any, options: Options) -> list[Preset]:
        """One or several presets, by default the running one, each with the call's sampling fields."""
        presets = [self.preset] if given is None else map(self._find, one_or_more("presets", given, Preset))
        return list(map(options.over, presets))

    def _maybe(self, preset: Preset | str | None) -> Preset | None:
        return None if preset is None else self._find(preset)

    def _enable(self, names: list[str], *, only: bool) -> None:
        toolbox = self._state.toolbox
        if calling.get() is toolbox:  # what a tool enables is part of its turn
            loop.call(lambda: toolbox.set_enabled(names if only else [*toolbox.enabled, *names]))
        else:
            self._state.run(choosing.enable_tools, names, only=only)

    def _find(self, preset: Preset | str) -> Preset:
        return preset if isinstance(preset, Preset) else self._state.read(reading.find_preset, preset)

    def _beside(self, path: PathLike) -> Path:
        """A relative path is in the session's folder, unless only the working directory has it."""
        given = Path(path).expanduser()
        inside = self.path.parent / given
        return given if given.exists() and not inside.exists() else inside

    def _answer(self, work: Coroutine[Any, Any, Reply]) -> Reply:
        reply = self._state.wait(work, self._reply_output())
        return reply if clicking.get() else replace(reply, _streamed_in=current_execution())

    def _reply_output(self) -> CellOutput:
        state = self._state
        return CellOutput(
            state.status,
            lambda answered: reply_of(answered, state.player.run.tree, state.journal.blobs),
            lambda: state.turn,
        )


def state_of(session: Session) -> State:
    """A session's parts, for the widgets and magics whose actions have no public method."""
    return session._state


async def _conversation_vectors(state: State, model: str, texts: list[str]) -> list[list[float]]:
    from lemon_widgets.media.embedding import conversation_vectors  # most chats never load this

    return await conversation_vectors(state, model, texts)


def _either(**given: Any) -> Any:
    """The value of an argument that has two names."""
    values = [value for value in given.values() if value is not None]
    if len(values) > 1:
        raise LemonError(f"Both {' and '.join(given)} name what to use here. Give only one of them.")
    return next(iter(values), None)


def _prompt_or_preset(second: Any, preset: Any) -> tuple[Any, Any]:
    """The prompt and the preset of `map`, whose second argument may be either."""
    return (None, _either(prompt=second, preset=preset)) if isinstance(second, Preset) else (second, preset)


def _message(state: State, text: str, attachments: Sequence[Any]) -> Message:
    if not attachments:
        return Message.of("user", checked_text(text))
    from lemon_widgets.attachments.values import message_with
    from lemon_widgets.storage.migrations.tables import as_recorded

    text = "" if isinstance(text, str) and not text.strip() else checked_text(text)
    return as_recorded([message_with(text, attachments)], state.journal.tree)[0]


def _tool_names(names: Iterable[str] | None, verb: str) -> list[str]:
    wanted = [names] if isinstance(names, str) else list(() if names is None else names)
    if not all(isinstance(name, str) for name in wanted):
        raise LemonError(f"Tools are {verb} by name, not as {wanted!r:.80}.")
    return sorted(set(map(str, filter(None, wanted))))
