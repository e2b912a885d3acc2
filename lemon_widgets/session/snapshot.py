"""All that a widget draws, as one immutable value."""

from typing import NamedTuple

from lemon_widgets.backends.protocol import Model
from lemon_widgets.calls.state import State
from lemon_widgets.chat.forks import Fork, forks
from lemon_widgets.context.prompt import schema_cost
from lemon_widgets.display.answer import AnswerPart, ShownAttachment, attachments_in, question_in
from lemon_widgets.display.reply import Answered, caption, ending_of, parts_of
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.presets.diff import Diff
from lemon_widgets.presets.preset import Preset
from lemon_widgets.redaction import without_login
from lemon_widgets.status import Progress
from lemon_widgets.storage.conversations import title_of
from lemon_widgets.storage.nodes import Node
from lemon_widgets.tools.calling import Approval
from lemon_widgets.tools.tool import schema_of


class ServerState(NamedTuple):
    """The server as it was last read. `label` is None until it has answered."""

    url: str | None
    label: str | None
    problem: str | None
    loads_models: bool
    # It tries to fetch a model that it does not list.
    fetches_models: bool
    is_listed: bool
    models: tuple[Model, ...]
    loaded: frozenset[str]
    loading: str | None
    # For each recipe, its backends and whether each is installed.
    engines: dict[str, dict[str, bool]]


class TurnState(NamedTuple):
    id: str
    number: int  # its index in the conversation
    question: str | None
    parts: tuple[AnswerPart, ...]
    caption: tuple[str, ...]
    # The part of the caption that says why the reply ended, if it has one.
    ending: str
    branch: int
    branches: int
    attachments: tuple[ShownAttachment, ...]


class LiveTurn(NamedTuple):
    id: str
    question: str
    parts: tuple[AnswerPart, ...]
    arriving: Message | None
    in_cell: bool
    approval: Approval | None
    attachments: tuple[ShownAttachment, ...]


class ConversationState(NamedTuple):
    title: str
    # The ids of its first and its last turn.
    first: str | None
    head: str | None
    length: int
    turns: tuple[TurnState, ...]
    summarised: int
    # Saved turns that come back as their cells run.
    ahead: int
    forks: tuple[Fork, ...]


class ContextState(NamedTuple):
    prompt: Prompt
    must_shrink: bool
    reserve: int
    summary: str
    has_extracts: bool
    can_undo: bool
    works_ahead: bool
    # How many turns the next request sends as a summary. It is more than now if a new summary is ready.
    summarised: int


class ToolState(NamedTuple):
    name: str
    description: str
    server: str | None
    enabled: bool
    in_catalogue: bool
    asks_first: bool = False
    always_allowed: bool = False
    evicted: bool = False
    # The blocked names that hold for it.
    blocked_as: tuple[str, ...] = ()
    tokens: int = 0


class ToolsState(NamedTuple):
    tools: tuple[ToolState, ...]
    servers: dict[str, str]
    # Why each server that failed did, with the end of its log.
    failures: dict[str, str]
    is_listed: bool


class Snapshot(NamedTuple):
    server: ServerState
    model_name: str | None
    model: Model | None
    window: int | None
    preset: Preset
    # A preset that was linked to the model elsewhere.
    offered: Preset | None
    linked: Preset | None
    line: str
    failed: bool
    progress: Progress | None
    busy: bool
    # A long conversation is being prepared for its next message. No call has to wait for that.
    working_ahead: bool
    cell_is_working: bool
    closed: bool
    save_problem: str | None
    conversation: ConversationState
    live: LiveTurn | None
    # These cost time, and are None unless they were asked for.
    diff: Diff | None
    context: ContextState | None
    tools: ToolsState | None


def take_snapshot(
    state: State, preset: Preset | None, message: str | None, turns: int, *, tools: bool
) -> Snapshot:
    runtime, status, turn = state.runtime, state.status, state.turn
    problem = state.journal.problem
    return Snapshot(
        server=_server(state),
        model_name=runtime.name,
        model=runtime.server.known(runtime.name),
        window=runtime.window,
        preset=runtime.preset,
        offered=runtime.offered,
        linked=runtime.links.of(runtime.name),
        line=status.line,
        failed=status.failed,
        progress=status.progress,
        busy=state.work.is_busy,
        working_ahead=state.prefetcher.is_working,
        cell_is_working=state.work.is_for_cell,
        closed=state.work.is_closed,
        save_problem=str(problem) if problem else None,
        conversation=_conversation(state, turns),
        live=LiveTurn(
            turn.id,
            turn.messages[0].text,
            tuple(turn.parts()),
            turn.arriving,
            turn.in_cell,
            turn.approval,
            attachments_in(turn.messages, state.journal.blobs),
        )
        if turn
        else None,
        diff=runtime.diff(preset) if preset else None,
        context=None if message is None else _context(state, message),
        tools=_tools(state) if tools else None,
    )


def _server(state: State) -> ServerState:
    server = state.runtime.server
    return ServerState(
        url=server.url and without_login(server.url),
        label=server.backend.label if server.backend else None,
        problem=server.problem,
        loads_models=bool(server.backend and server.backend.loads_models),
        fetches_models=bool(server.backend and server.backend.default_models),
        is_listed=server.is_listed,
        models=tuple(server.models),
        loaded=frozenset(model.name for model in server.models if server.in_memory(model.name)),
        loading=server.loading,
        engines=server.engines,
    )


def _conversation(state: State, page: int) -> ConversationState:
    run, turn = state.player.run, state.turn
    head = run.branch.head
    shown = run.branch.path[head.depth + 1 - min(page, head.number) :]
    view = state.context.view(state.history(), state.runtime.window, turn.id if turn else None)
    end = run.tree.nodes[run.steps[-1].head] if run.steps[run.done : run.done + 1] else head
    ahead = end.number - head.number if end.start is head.start and end.depth > head.depth else 0
    first = run.branch.path[head.start.depth + 1] if head.number else None
    return ConversationState(
        title=title_of(run.tree, first) if first else "",
        first=first.id if first else None,
        head=head.id,
        length=head.number,
        turns=tuple(turn_state(state, node) for node in shown),
        summarised=view.summarised,
        ahead=ahead,
        forks=tuple(forks(run)) if page and not turn else (),
    )


def turn_state(state: State, node: Node) -> TurnState:
    siblings, words = (
        node.parent.next_turns,
        caption(state.replayed.get(node) or Answered(node), state.player.run.tree),
    )
    return TurnState(
        node.id or "",
        node.number - 1,
        question_in(node.messages),
        parts_of(node),
        tuple(words),
        ending_of(node),
        siblings.index(node) + 1,
        len(siblings),
        attachments_in(node.messages, state.journal.blobs),
    )


def _context(state: State, message: str) -> ContextState:
    runtime, context, toolbox = state.runtime, state.context, state.toolbox
    history, tools = state.history(), toolbox if toolbox.catalogue else None
    frame = context.frame(history, runtime.target(), [Message.of("user", message)], tools=tools)
    view, preview = context.view(history, frame.window), context.preview(frame)
    return ContextState(
        prompt=preview.prompt,
        must_shrink=preview.must_shrink,
        reserve=context.budget(frame).reserve if frame.window else 0,
        summary=view.summary,
        has_extracts=any(summary.by == "extract" for summary in view.summaries),
        can_undo=view.compaction is not None,
        works_ahead=state.prefetcher.is_on,
        summarised=preview.view.summarised,
    )


def _tools(state: State) -> ToolsState:
    toolbox, counter = state.toolbox, state.context.counter(state.runtime.name)
    withheld = toolbox.withheld
    enabled, wanted = set(toolbox.enabled) - withheld, state.runtime.preset.mcp_server_ids
    listed = [
        ToolState(
            name=name,
            description=entry.tool.description,
            server=entry.server,
            enabled=name in enabled and name in toolbox.catalogue,
            blocked_as=tuple(each for each in sorted(withheld) if each in (name, entry.tool.name)),
            in_catalogue=True,
            asks_first=entry.needs_approval and state.caller.limits.approve == "ask",
            always_allowed=state.caller.is_trusted(entry),
            evicted=name in enabled & toolbox.evicted,
            tokens=schema_cost(schema_of(entry.tool, name), counter),
        )
        for name, entry in toolbox.listed.items()
    ]
    absent = {*enabled, *withheld} - {name for tool in listed for name in (tool.name, *tool.blocked_as)}
    missing = [
        ToolState(name, "", None, name in enabled, False, blocked_as=() if name in enabled else (name,))
        for name in sorted(absent)
    ]
    sources = [toolbox.sources[key] for key in wanted if key in toolbox.sources]
    is_listed = all(source.listed is not None or source.failure for source in sources)
    states = dict.fromkeys(wanted, "not added") | {
        key: source.state for key, source in toolbox.sources.items()
    }
    failures = {key: source.failure for key, source in toolbox.sources.items() if source.failure}
    return ToolsState((*listed, *missing), dict(sorted(states.items())), failures, is_listed)
