"""Making the parts of a session, each with just the others that it needs, and closing them."""

import functools
from dataclasses import replace
from pathlib import Path

from lemon_widgets.context.budget import Compaction
from lemon_widgets.context.fitting import Context
from lemon_widgets.history import pending
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.lines import named
from lemon_widgets.message_dicts import from_dict
from lemon_widgets.models.generate import generate
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.models.witness import Witness
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.upgrade import upgraded
from lemon_widgets.session.ahead import Ahead
from lemon_widgets.session.turn import Machinery
from lemon_widgets.status import Status
from lemon_widgets.tools.calling import Caller, ToolLimits
from lemon_widgets.tools.lemon_tools import LemonTools
from lemon_widgets.tools.toolbox import BUILT_IN, Toolbox


def machinery_for(
    journal: Journal,
    runtime: Runtime,
    store: PresetStore,
    status: Status,
    compaction: Compaction,
    limits: ToolLimits,
    embedding_model: str | None,
) -> Machinery:
    toolbox = Toolbox(status, {BUILT_IN: LemonTools(runtime, store)})
    ask = functools.partial(generate, runtime=runtime, status=status, blobs=journal.blobs)
    witness = Witness(runtime, status)

    async def embed(texts: list[str]) -> list[list[float]]:
        from lemon_widgets.batch.embedding import Embedder

        return await Embedder(journal, runtime, witness, status).embed(
            texts, embedding_model, True, fresh=False
        )

    context = Context(journal, runtime, ask, status, compaction, embed if embedding_model else None)
    ahead = Ahead(runtime, context, ask, journal, status)
    return Machinery(runtime, context, ask, toolbox, Caller(toolbox, limits), status, witness, ahead)


def open_player(path: Path, cell: str | None, status: Status, *, may_write: bool) -> Player:
    journal = Journal(path, cell)
    if may_write:
        _recover_questions(journal, status)
    return Player(journal)


def _recover_questions(journal: Journal, status: Status) -> None:
    """Put a question whose kernel died before the reply ended back into the conversation."""
    tree = journal.tree
    for question, step in pending.take_orphans(journal.path):
        if question.id in tree.nodes:
            continue
        journal.add(*(() if tree.steps else upgraded(tree)))
        last = tree.last_step or replace(step, id="", head=None)
        parent = question.parent if question.parent in tree.nodes else last.head
        journal.add(replace(question, parent=parent))
        if parent == last.head:
            journal.add(named(replace(step, after=last.id or None, settings=last.settings, tools=last.tools)))
        journal.write()
        text = from_dict(question.messages[0]).text
        status.notice(
            f"The kernel ended during the reply to {text!r:.200}. The question is kept, without an answer."
        )
