"""What code reads of a session. A read sees the position, so Run All gives what the first run gave."""

import json

from lemon_widgets.message_dicts import MessageDict, from_dict, to_dict
from lemon_widgets.messages import Message
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.session.call import Calls
from lemon_widgets.storage.conversations import Branched, Conversation, branched, conversations, last_turn
from lemon_widgets.storage.nodes import Branch
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.storage.records import TurnRecord


class Reading:
    def __init__(
        self, calls: Calls, player: Player, selection: Selection, runtime: Runtime, store: PresetStore
    ) -> None:
        self._calls, self._player, self._selection, self._runtime, self._store = (
            calls,
            player,
            selection,
            runtime,
            store,
        )

    def position(self, site: Site | None) -> Position:
        return self._player.seen_from(self._selection, site)

    def preset(self, site: Site | None) -> Preset:
        settings = self.position(site).settings
        return self._selection.whole(settings).preset if settings else self._runtime.preset

    def model(self, site: Site | None) -> str | None:
        settings = self.position(site).settings
        return self._runtime.name_for(settings.model if settings else self._runtime.model)

    def history(self, site: Site | None) -> list[MessageDict]:
        self._calls.refresh()
        records = (
            node.record for node in Branch(self._player.run.tree.nodes[self.position(site).head]).turns()
        )
        stored = [
            message for record in records if isinstance(record, TurnRecord) for message in record.messages
        ]
        text = json.dumps(stored)
        messages: list[MessageDict] = json.loads(text)
        return list(map(self._portable, messages)) if '"type": "attachment"' in text else messages

    def _portable(self, stored: MessageDict) -> MessageDict:
        from lemon_widgets.generation.modalities import portable

        if not (message := from_dict(stored)).attachments:
            return stored
        return to_dict(portable(message, self._player.journal.blobs, self._selection.status.notice))

    def conversations(self, site: Site | None) -> list[Conversation]:
        self._calls.refresh()
        return conversations(
            self._player.run.tree, self._player.not_reached(self._selection, site) if site else frozenset()
        )

    def branched(self, search: str) -> list[Branched]:
        self._calls.refresh()
        return branched(self._player.run.tree, self._player.run.branch.head, search)

    def markdown(self, conversation: str, turns: int) -> str:
        """The first `turns` turns of a branch, with its pictures."""
        from lemon_widgets.session.exporting import markdown_of

        head = last_turn(self._player.run.tree, conversation)
        while head.number > turns:
            head = head.parent
        return markdown_of(self._player.run, head)

    def recorded_message(self, site: Site | None) -> Message | None:
        tree = self._player.run.tree
        steps = (step for step in reversed(tree.steps.values()) if site and step.call.startswith("chat:"))
        own = next(
            (step for step in steps if site and (step.cell == site.cell or step.source == site.source)), None
        )
        return tree.nodes[own.head].messages[0] if own else None

    def find_preset(self, site: Site | None, wanted: Preset | str) -> Preset:
        """A preset by its id or name: a saved one, a starter, or one that this session has run with."""
        if isinstance(wanted, Preset):
            return wanted
        recorded = [settings.preset for settings in reversed(self._player.run.tree.settings.values())]
        return self._store.find(wanted, [self.preset(site), *recorded])
