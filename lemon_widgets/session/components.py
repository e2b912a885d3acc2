"""Making the parts of a session, each with just the others that it needs."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lemon_widgets.context import table_tool
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.tokens.budget import Compaction
from lemon_widgets.generation.generate import Generator
from lemon_widgets.message_dicts import from_dict
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.models.weights import WeightsCheck
from lemon_widgets.replay import kernel
from lemon_widgets.replay.naming import session_path
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.selection import Arguments, Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.session.asking import Asker
from lemon_widgets.session.call import Calls
from lemon_widgets.session.choosing import Choosing
from lemon_widgets.session.clicks import ClickPlayer
from lemon_widgets.session.conversation import ConversationActions
from lemon_widgets.session.prefetch import Prefetcher
from lemon_widgets.session.reading import Reading
from lemon_widgets.session.servers import Servers
from lemon_widgets.session.summaries import Summaries
from lemon_widgets.session.turn import Services
from lemon_widgets.session.work import Work
from lemon_widgets.status import Status
from lemon_widgets.storage import pending
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.tools.calling import Caller, ToolLimits
from lemon_widgets.tools.lemon_tools import LemonTools
from lemon_widgets.tools.toolbox import BUILT_IN, Toolbox


def services_for(
    journal: Journal,
    runtime: Runtime,
    store: PresetStore,
    status: Status,
    compaction: Compaction,
    limits: ToolLimits,
    embedding_model: str | None,
) -> Services:
    toolbox = Toolbox(status, {BUILT_IN: LemonTools(runtime, store)}, lambda: runtime.preset.mcp_server_ids)
    ask = Generator(runtime, status, journal.blobs)
    weights = WeightsCheck(runtime, status)

    async def embed(texts: list[str]) -> list[list[float]]:
        from lemon_widgets.media.embedding import Embedder

        return await Embedder(journal, runtime, weights, status).embed(
            texts, embedding_model, True, fresh=False
        )

    def may_query() -> bool:
        return table_tool.NAME not in (*toolbox.blocked, *toolbox.listed)

    context = Context(
        journal, runtime, ask, status, compaction, embed if embedding_model else None, may_query
    )
    prefetcher = Prefetcher(runtime, context, ask, journal, status)
    return Services(runtime, context, ask, toolbox, Caller(toolbox, limits), status, weights, prefetcher)


class Components(NamedTuple):
    """The parts that a session's methods hand their work to."""

    selection: Selection
    work: Work
    asker: Asker
    calls: Calls
    conversation: ConversationActions
    choosing: Choosing
    reading: Reading
    servers: Servers


def components_for(
    services: Services, key: kernel.Key, player: Player, store: PresetStore, arguments: Arguments
) -> Components:
    """Make them, and join the file's run."""
    runtime, status = services.runtime, services.status
    selection = Selection(runtime, services.toolbox, store, status, arguments)
    work, asker = Work(status, services.prefetcher, services.toolbox), Asker(services, player, selection)
    summaries = Summaries(services, asker, player.journal)
    calls = Calls(work, player, selection, ClickPlayer(player, selection).play)
    player.join(selection, may_repeat=not kernel.repeats_the_first(key))
    runtime.loader.restored = runtime.preset
    runtime.earlier_preset = functools.partial(player.earlier_preset, selection)
    return Components(
        selection,
        work,
        asker,
        calls,
        ConversationActions(calls, player, asker, summaries, runtime, status),
        Choosing(calls, player, selection, runtime, services.toolbox),
        Reading(calls, player, selection, runtime, store),
        Servers(services, work, calls),
    )


def open_player(
    name: str | None, directory: Path, site: Site | None, status: Status, *, may_write: bool, saves: bool
) -> tuple[kernel.Key, Player]:
    """The player of a session's file, which other sessions of this kernel may have opened already."""
    path, notice = session_path(name, directory, site)

    def read() -> Player:
        journal = Journal(path, site and site.cell, saves=saves)
        if may_write and saves:
            _recover_questions(journal, status)
        return Player(journal)

    key = kernel.Key(path, only_replays=not may_write, saves=saves)
    player = kernel.player_for(key, site, read)
    if notice and saves:
        status.notice(notice)
    if name is None and may_write and kernel.others_on(key, site):
        status.notice(
            f"Another cell has a session on {path.name} too, and the two share one conversation. "
            'For a separate one, give it a name: Session("name").'
        )
    return key, player


def _recover_questions(journal: Journal, status: Status) -> None:
    """Put a question whose kernel died before the reply ended back into the conversation."""
    tree = journal.tree
    for question, step in pending.take_orphans(journal.path):
        if question.id in tree.nodes:
            continue
        last = tree.last_step or replace(step, id="", head=None)
        parent = question.parent if question.parent in tree.nodes else last.head
        journal.add(replace(question, parent=parent))
        if parent == last.head:
            placed = replace(step, after=last.id or None, settings=last.settings)
            journal.add(named(replace(placed, tools=last.tools, blocked=last.blocked)))
        journal.write()
        text = from_dict(question.messages[0]).text
        status.notice(
            f"The kernel ended during the reply to {text!r:.200}. The question is kept, without an answer."
        )
