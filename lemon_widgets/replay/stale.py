"""A call's own recorded reply, for when what comes before it has changed and no model can be asked."""

from collections.abc import Container
from dataclasses import replace

from lemon_widgets.history.journal import Journal
from lemon_widgets.history.nodes import Node
from lemon_widgets.history.records import Facts, Step, TurnRecord
from lemon_widgets.history.tree import Tree
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.settings import same_model
from lemon_widgets.replay.position import Choice, Position
from lemon_widgets.replay.run import Run
from lemon_widgets.replay.site import Site


def own_turn(
    run: Run, site: Site, key: str, position: Position, chosen: list[Choice], used: Container[str | None]
) -> Node | None:
    """The turn that this cell got for the same call, under all that has been chosen in this run."""
    steps = [
        step for step in (*run.saved, *reversed(run.tree.steps.values())) if step.call == key and step.cell
    ]
    own = [step for step in steps if step.cell == site.cell] or [
        step for step in steps if _is_same_code(step, site)
    ]
    nodes = (run.tree.nodes[step.head] for step in own if step.head not in used)
    return next(
        (
            node
            for node in nodes
            if node.reply and node.is_answered and _suits(node.reply, position, chosen, run.tree)
        ),
        None,
    )


def _is_same_code(step: Step, site: Site) -> bool:
    return site.cell is None or step.source == site.source


def _suits(reply: Facts, position: Position, chosen: list[Choice], tree: Tree) -> bool:
    recorded, now = tree.settings[reply.settings], position.settings
    if now and any(choice.model for choice in chosen) and not same_model(now.model, recorded.model):
        return False
    if (
        now
        and any(choice.preset or choice.servers for choice in chosen)
        and now.effect != recorded.effect
        and not reply.one_off
    ):
        return False
    return reply.enabled in (None, position.tools) or not any(
        choice.tools or choice.only for choice in chosen
    )


def grafted(journal: Journal, node: Node, head: str | None) -> Node:
    """The turn as a child of `head`. A copy is marked, so that it never passes for a true replay."""
    record = node.record
    if node.parent.id == head or not (isinstance(record, TurnRecord) and record.reply):
        return node
    copy_id = fingerprint([head, record.messages, record.reply.time])[:12]
    if copy_id not in journal.tree.nodes:
        journal.add(
            replace(record, id=copy_id, parent=head, reply=replace(record.reply, moved=True), origin=None)
        )
    return journal.tree.nodes[copy_id]
