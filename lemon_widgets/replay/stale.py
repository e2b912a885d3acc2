"""Stale replies: a cell's own recorded reply, shown when earlier turns have changed and no model can be asked."""

from collections.abc import Container
from dataclasses import replace

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.settings import same_model
from lemon_widgets.replay.run import Run
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import TurnRecord


def own_turn(
    run: Run, selection: Selection, site: Site, key: str, used: Container[str | None]
) -> Node | None:
    """The turn that this cell got for the call with `key`, unless it is in `used` or the settings have changed."""
    tree = run.tree
    steps = [step for step in (*run.saved, *reversed(tree.steps.values())) if step.call == key]
    own = [step for step in steps if step.cell and site.cell in (step.cell, None)]
    layout = run.layout(site)
    is_new = not layout.has_record(site.cell)  # so it may have been pasted, or split off another
    same_code = [
        step
        for step in steps
        if step.cell and (step.source == site.source or (is_new and layout.has_lost(step)))
    ]
    nodes = (tree.nodes[step.head] for step in own or same_code)
    return next((node for node in nodes if node.id not in used and _suits(node, selection, run)), None)


def _suits(node: Node, selection: Selection, run: Run) -> bool:
    """Whether the turn is complete, and was made with any newly chosen model, preset and tools."""
    if not (node.reply and node.is_answered):
        return False
    recorded, now = run.tree.settings[node.reply.settings], selection.settings
    # Choices that the file already had are ignored: after a merge, they may differ from the turn's own.
    chosen = [made.choice for made in selection.chosen if made.key not in run.keys_at_start]
    if now and any(choice.model for choice in chosen) and not same_model(now.model, recorded.model):
        return False
    if (
        now
        and any(choice.preset or choice.servers for choice in chosen)
        and now.digest != recorded.digest
        and not node.reply.one_off
    ):
        return False
    return node.reply.enabled == selection.tools or not any(choice.tools or choice.only for choice in chosen)


def attached_to(journal: Journal, node: Node, head: str | None) -> Node:
    """The turn as a child of `head`. If that takes a copy, it is marked so that it never replays."""
    record = node.record
    if node.parent.id == head or not (isinstance(record, TurnRecord) and record.reply):
        return node
    copy_id = fingerprint([head, record.messages, record.reply.time])[:12]
    if copy_id not in journal.tree.nodes:
        journal.add(replace(record, id=copy_id, parent=head, reply=replace(record.reply, moved=True)))
    return journal.tree.nodes[copy_id]
