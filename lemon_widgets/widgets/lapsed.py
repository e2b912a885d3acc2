"""The offer to make again what the user once clicked, and what has lapsed since."""

import functools
from typing import Any

from lemon_widgets import loop
from lemon_widgets.presets.settings import Settings
from lemon_widgets.replay.position import Choice, Position
from lemon_widgets.session.choosing import choose_tools
from lemon_widgets.session.snapshot import Lapsed, Snapshot
from lemon_widgets.widgets.part import Part, action


class LapsedClicks(Part):
    def draw(self, now: Snapshot) -> dict[str, Any]:
        return {"lapsed": [{"key": click.key, "words": click.words} for click in now.lapsed]}

    @action(waits=True)
    def redo(self, key: str) -> None:
        """A second press finds it gone."""
        for click in self._session.snapshot().lapsed:
            if click.key == key:
                self._make(click)
                loop.call(functools.partial(self._state.player.dismiss, key))

    @action(waits=False)
    def dismiss(self) -> None:
        for click in self._session.snapshot().lapsed:
            loop.call(functools.partial(self._state.player.dismiss, click.key))

    def _make(self, click: Lapsed) -> None:
        session = self._session
        match click.kind:
            case "say" if click.message:
                session.chat(click.message.text, *click.message.attachments)
            case "retry":
                session.retry()
            case "undo":
                session.undo()
            case "open" if click.conversation:
                session.open_conversation(click.conversation)
            case "open":
                session.new_conversation()
            case "compact":
                session.compact()
            case "summary" if click.summary:
                session.correct_summary(click.summary)
            case "summary":
                session.undo_compaction()
            case _:
                self._choose(click.choice)

    def _choose(self, choice: Choice) -> None:
        session = self._session
        wanted = choice.applied(Position(None, Settings(session.model, session.preset)))
        if choice.changes_settings and wanted.settings:
            session.change_preset(wanted.settings.preset, model=choice.model)
        if choice.tools or choice.blocked:
            self._state.run(choose_tools, "", Choice(tools=choice.tools, blocked=choice.blocked))
