"""What the panels do with a session beyond its public methods. Each of these is a click, and blocks."""

from collections.abc import Sequence

from lemon_widgets import loop
from lemon_widgets.display.reply import Reply
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Choice
from lemon_widgets.session.components import Components
from lemon_widgets.session.snapshot import Snapshots, TurnState
from lemon_widgets.session.turn import Services
from lemon_widgets.storage.conversations import Branched
from lemon_widgets.storage.preset_file import PresetStore


class Controls:
    def __init__(
        self,
        components: Components,
        services: Services,
        player: Player,
        store: PresetStore,
        snapshots: Snapshots,
    ) -> None:
        self._parts, self._runtime, self._player = components, services.runtime, player
        self._store, self._snapshots = store, snapshots

    def try_again(
        self, turn: int, preset: Preset | None, after: str | None
    ) -> tuple[TurnState | None, LemonError | None]:
        """One side of Try both."""
        node, error = loop.Job(self._parts.conversation.try_again(turn, preset, after)).wait()
        return loop.call(lambda: self._snapshots.turn(node)) if node else None, error

    def edit(self, turn: int, text: str, attached: Sequence[Attachment]) -> Reply:
        return loop.Job(self._parts.conversation.ask_again(None, turn, text, attached=attached)).wait()

    def choose_tools(self, choice: Choice) -> None:
        loop.Job(self._parts.choosing.choose_tools(None, "", choice)).wait()

    def connect(self, url: str | None) -> None:
        """A server that works is left only for one that answers."""
        loop.Job(self._parts.servers.set_base_url(url, None, checks=True)).wait()

    def rename_saved(self, id: str, name: str, description: str) -> None:
        loop.call(lambda: self._runtime.edit_presets(lambda: self._store.rename(id, name, description)))

    def rename_running(self, preset: Preset) -> None:
        loop.Job(self._parts.choosing.rename_preset(preset)).wait()

    def conversations(self, search: str) -> list[Branched]:
        return loop.call(lambda: self._parts.reading.branched(search))

    def markdown(self, conversation: str, turns: int) -> str:
        return loop.call(lambda: self._parts.reading.markdown(conversation, turns))

    def preset_of(self, model: str) -> Preset | None:
        """The preset that a model last ran with here."""
        return loop.call(lambda: self._runtime.earlier_preset(model))

    def last_picture_prompt(self) -> str | None:
        media = self._player.journal.tree.media
        return next((record.prompt for record in reversed(media) if record.prompt), None)

    def dismiss(self, lapsed: str) -> None:
        loop.call(lambda: self._player.dismiss(lapsed))
