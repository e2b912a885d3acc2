"""Noticing that a replayed reply was made by other weights than the server now has under that name."""

from lemon_widgets.models.runtime import Runtime
from lemon_widgets.provenance import Maker
from lemon_widgets.status import Status


class Witness:
    """A replay asks the server nothing, so the check is made whenever the server has been read."""

    def __init__(self, runtime: Runtime, status: Status) -> None:
        self._runtime, self._status = runtime, status
        self._replayed: set[tuple[str, Maker]] = set()
        status.watch(self._check)

    def note_replay(self, model: str | None, maker: Maker | None) -> None:
        if model and maker and (model, maker) not in self._replayed:
            self._replayed.add((model, maker))
            self._check()

    def _check(self) -> None:
        for model, maker in list(self._replayed):
            changes = maker.other_weights(self._runtime.server.maker(model))
            if changes and (model, maker) in self._replayed:
                self._replayed.remove((model, maker))
                self._status.notice(
                    f"Replayed replies were made by another {model} than the server has now "
                    f"({', '.join(changes)}). verify() shows what changes, and fresh=True asks again.",
                    once=True,
                )
