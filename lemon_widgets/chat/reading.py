"""What a session's getters return: its history, conversations, preset and model.

Each sees the session as it stands at the calling cell, so Run All gives what the first run gave.
"""

import json
from collections.abc import Container

from lemon_widgets.calls.call import catch_up_if_idle
from lemon_widgets.calls.state import State
from lemon_widgets.message_dicts import MessageDict, from_dict, to_dict
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.conversations import Branched, Conversation, branched, conversations, last_turn
from lemon_widgets.storage.nodes import Branch
from lemon_widgets.storage.records import TurnRecord


def position(state: State, site: Site | None) -> Position:
    return state.player.seen_from(state.selection, site)


def tools(state: State, site: Site | None) -> tuple[list[str], list[str]]:
    """The names of the enabled tools and of the blocked ones. A tool that is Off in the panel counts as blocked."""
    seen = position(state, site)
    off = {name for name, record in state.journal.tree.off.items() if not (site and record.migrated)}
    return sorted(set(seen.tools) - off), sorted({*seen.blocked, *off})


def preset(state: State, site: Site | None) -> Preset:
    settings = position(state, site).settings
    return state.selection.whole(settings).preset if settings else state.runtime.preset


def model(state: State, site: Site | None) -> str | None:
    settings = position(state, site).settings
    return state.runtime.name_for(settings.model if settings else state.runtime.model)


def history(state: State, site: Site | None) -> list[MessageDict]:
    catch_up_if_idle(state)
    records = (
        node.record for node in Branch(state.player.run.tree.nodes[position(state, site).head]).turns()
    )
    stored = [message for record in records if isinstance(record, TurnRecord) for message in record.messages]
    text = json.dumps(stored)
    messages: list[MessageDict] = json.loads(text)
    return [_portable(state, each) for each in messages] if '"type": "attachment"' in text else messages


def _portable(state: State, stored: MessageDict) -> MessageDict:
    from lemon_widgets.generation.modalities import portable

    if not (message := from_dict(stored)).attachments:
        return stored
    return to_dict(portable(message, state.journal.blobs, state.status.notice))


def list_conversations(state: State, site: Site | None) -> list[Conversation]:
    catch_up_if_idle(state)
    return conversations(
        state.player.run.tree, state.player.not_reached(state.selection, site) if site else frozenset()
    )


def search_conversations(state: State, _site: Site | None, search: str) -> list[Branched]:
    catch_up_if_idle(state)
    return branched(state.player.run.tree, state.player.run.branch.head, search)


def markdown(state: State, _site: Site | None, conversation: str, turns: int) -> str:
    """The first `turns` turns of a branch, with its pictures."""
    from lemon_widgets.chat.exporting import markdown_of

    head = last_turn(state.player.run.tree, conversation)
    while head.number > turns:
        head = head.parent
    return markdown_of(state.player.run, head)


def recorded_message(state: State, site: Site | None, seen: Container[str | None]) -> Message | None:
    """What the running cell asked when it last ran.

    A cell that was cut and pasted has a new id. So a cell with the same code counts as this one, unless it is
    still there: in the saved notebook, or among the ids that are `seen`.
    """
    if not site:
        return None
    tree, saved = state.player.run.tree, site.notebook.index if site.notebook else ()
    steps = [step for step in reversed(tree.steps.values()) if step.call.startswith("chat:")]
    own = [step for step in steps if step.cell == site.cell] or [
        step for step in steps if step.source == site.source and not (step.cell in saved or step.cell in seen)
    ]
    return tree.nodes[own[0].head].messages[0] if own else None


def find_preset(state: State, site: Site | None, wanted: str) -> Preset:
    """A preset by its name or id: a saved one, a starter, or one that this session has run with."""
    recorded = [settings.preset for settings in reversed(state.player.run.tree.settings.values())]
    return state.store.find(wanted, [preset(state, site), *recorded])
