"""Links: the preset that was last applied to each model in this folder.

A session offers it, and never applies it.
"""

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest, same_model, shareable
from lemon_widgets.presets.starters import default
from lemon_widgets.redaction import redacted
from lemon_widgets.status import Status
from lemon_widgets.storage.preset_file import PresetStore


class Links:
    """The folder's links, as last read."""

    def __init__(self, store: PresetStore, status: Status) -> None:
        self._store, self._status = store, status
        self._links: dict[str, Preset] = {}
        self._problem = ""
        self.are_saved = True
        self.read()
        self.accept()

    def read(self) -> None:
        """Read the links again. A broken file is reported once, and leaves the status line when it is mended."""
        try:
            self._links, problem = self._store.read().links, ""
        except PresetError as error:
            problem = str(error)
        if problem and problem != self._problem:
            self._status.notice(problem)
        elif not problem and self._problem and self._status.line == redacted(self._problem):
            self._status.say("")
        self._problem = problem

    def accept(self) -> None:
        """Mark the links as seen, so that only later changes are offered as new."""
        self._known = self._links

    def of(self, model: str | None) -> Preset | None:
        return _link_of(model, self._links)

    def offer(self, model: str | None, running: Preset) -> Preset | None:
        """The model's link, if it differs from what runs, and is new or the session has no preset of its own."""
        link = self.of(model)
        if not link or (link == _link_of(model, self._known) and running != default()):
            return None
        return (
            None
            if preset_digest(link) in (preset_digest(running), preset_digest(shareable(running)[0]))
            else link
        )

    def save(self, model: str, preset: Preset) -> None:
        if not self.are_saved:
            return
        try:
            self._store.link(model, preset)
            self.read()
            self.accept()
        except PresetError as error:
            self._status.notice(f"{error} The preset is applied, but not linked to the model.")


def _link_of(model: str | None, links: dict[str, Preset]) -> Preset | None:
    return next((preset for name, preset in links.items() if same_model(name, model)), None)
