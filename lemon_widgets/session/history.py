"""Reading, replacing, loading and compacting a session's conversation."""

import json
import os
from pathlib import Path

from lemon_widgets.errors import LemonError, ReplayMiss, SessionFileError, suggest
from lemon_widgets.history import records
from lemon_widgets.history.reading import given_history, read_session
from lemon_widgets.history.records import SUFFIX, Damage
from lemon_widgets.history.tree import Branch, Node
from lemon_widgets.messages import Message, fingerprint
from lemon_widgets.session.core import Core
from lemon_widgets.session.notebook import Site
from lemon_widgets.session.state import call_of


def get_history(core: Core, site: Site | None) -> list[Message]:
    core.journal.refresh()
    head = core.replay.read(site) if core.mode else core.journal.head
    branch = core.journal.branch if head is core.journal.head else Branch(head)
    messages = [message for node in branch.turns() for message in node.messages]
    return json.loads(json.dumps(messages))  # type: ignore[no-any-return]


async def set_history(core: Core, messages: list[Message], site: Site | None) -> None:
    async with core.exclusive():
        journal, origin = core.journal, core.replay.origin(site)
        digest = fingerprint(messages)

        def same(node: Node) -> bool:
            record = node.record
            return (
                record["type"] == "history"
                and record["digest"] == digest
                and record["end"] in journal.tree.nodes
            )

        place = core.replay.locate(origin, same, lambda _: True) if origin is not None and core.mode else None
        if place and place.hit:
            core.replay.claim(place.hit, origin, asked=False)
            core.replay.show(journal.tree.nodes[place.hit.record["end"]], stop_there=True)
            return
        if core.mode == "only":
            raise ReplayMiss(
                f'replay="only" is set, and {journal.path.name} has no such history at this point.'
            )
        parent = place.earlier.parent if place and place.earlier else journal.head
        try:
            start, *turns = given_history(messages, parent.id, records.new_id())
        except Damage as damage:
            raise LemonError(f"A turn of this history cannot be saved: {damage}.") from None
        blank = not (messages or journal.path.exists() or journal.branch.turns())
        journal.add(start | ({} if origin is None else {"origin": origin}), *turns)
        journal.branch.move(journal.tree.nodes[start["end"]])
        core.replay.claim(journal.tree.nodes[start["id"]], origin, asked=True)
        if blank:
            journal.add({"type": "state", "head": start["end"]})  # it waits for the first real change
        else:
            core.state.save()


async def show(core: Core, node_id: str | None) -> None:
    """Show the latest branch through a node; with None, begin a new conversation."""
    async with core.exclusive():
        node = core.journal.tree.nodes[node_id]
        core.journal.branch.move(node.latest_leaf() if node_id else node)
        core.state.save()


async def load(core: Core, path: Path, site: Site | None = None) -> None:
    """Copy another file's conversation into this session's own file."""
    async with core.exclusive():
        journal = core.journal
        if not os.path.isfile(path):  # noqa: PTH113 (this one never raises)
            near = suggest(path.name, (file.name for file in path.parent.glob(f"*{SUFFIX}")))
            raise SessionFileError(f"There is no session file {str(path)!r}. {near}")
        tree, file = read_session(path)
        if file.torn:
            core.events.notice(f"The last line of {path.name} is torn, and is left out.")
        call = call_of("head", site, tree.head.id, tree.settings_id, tree.tools)
        replayed = core.mode and core.state.replays(call, site)
        try:
            journal.merge(tree.records)
        except Damage as damage:
            raise SessionFileError(f"{path.name} conflicts with {journal.path.name}: {damage}.") from None
        head, left = journal.tree.nodes[tree.head.id], journal.head
        if replayed:
            core.replay.show(head, stop_there=True)
        journal.branch.move(head)
        core.state.restore(tree)
        core.replay.loaded(left)
        core.drop_draft()
        if not replayed:
            core.state.save(call)
        core.events.say(f"Loaded {len(Branch(head).turns()):,} turns from {path.name}.")


async def compact(core: Core, site: Site | None = None) -> None:
    async with core.exclusive():
        journal = core.journal
        here = {journal.head.id, *(node.id for node in core.replay.span() if site and core.mode)}
        done = any(record["manual"] and record["at"] in here for record in journal.tree.compactions)
        if core.mode == "only" or not journal.branch.turns() or (done and site):
            return
        await core.get_ready()
        frame = core.frame([{"role": "user", "content": ""}])
        count = await core.context.compact(frame, core.summarise)
        journal.check()
        core.events.say(core.events.status or f"{count:,} more turns are now sent as a summary.")


async def correct_summary(core: Core, text: str) -> None:
    async with core.exclusive():
        core.context.correct(core.runtime.window, text)
        core.journal.check()
        core.events.say("The summary is corrected.")


async def undo_compaction(core: Core) -> None:
    async with core.exclusive():
        core.context.undo(core.runtime.window)
        core.journal.check()
        core.events.say("The last compaction is undone.")
