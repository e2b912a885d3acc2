"""The preset that each model last ran with."""

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model
from lemon_widgets.presets.store import PresetStore
from lemon_widgets.status import Status


class Links:
    """A session's own copy of the folder's links, so that another notebook never changes this one."""

    def __init__(self, store: PresetStore, status: Status) -> None:
        self._store, self._status = store, status
        self._links: dict[str, Preset] = {}
        try:
            self._links = dict(store.read().links)
        except PresetError as error:
            status.notice(str(error))

    def of(self, model: str | None) -> Preset | None:
        return _link_of(model, self._links)

    def save(self, model: str, preset: Preset) -> None:
        try:
            self._store.link(model, preset)
            self._links[model] = preset
        except PresetError as error:
            self._status.notice(f"{error} The preset is applied, but not linked to the model.")

    def take_news(self, model: str) -> Preset | None:
        """The model's link in the file, if it has changed since this session last saw it."""
        linked = _link_of(model, self._store.read().links)
        if not linked or linked == self.of(model):
            return None
        self._links[model] = linked
        return linked


def _link_of(model: str | None, links: dict[str, Preset]) -> Preset | None:
    return next((preset for name, preset in links.items() if same_model(name, model)), None)
