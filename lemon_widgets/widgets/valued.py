"""A panel with a `value`, for ipywidgets' `observe`, `link` and `interact`."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets
import traitlets

from lemon_widgets.replay.site import shell
from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.view import Value, View


class _Property(traitlets.TraitType[Any, Any]):
    """A trait that keeps no value of its own, and so none that could be out of date."""

    def __init__(self, read: Callable[[Any], Any], write: Callable[[Any, Any], None]) -> None:
        super().__init__()
        self._read, self._write = read, write

    def get(self, obj: Any, cls: Any = None) -> Any:
        return self._read(obj)

    def set(self, obj: Any, value: Any) -> None:
        self._write(obj, value)


class ValuePanel(Panel, ipywidgets.ValueWidget):  # type: ignore[misc]
    """Observers run while the kernel handles a message of the browser. Only then can an `Output` capture them."""

    def _get_value(self) -> Any:
        return self._present()

    def _set_value(self, value: Any) -> None:
        if value != self._present():
            self._choose(value)
            self._announce()

    value = _Property(_get_value, _set_value)  # the session and the form own it
    description = traitlets.Unicode()  # `interact` names its widgets

    def __init__(self, session: Session) -> None:
        self._has_browser, self._is_built = False, False
        self._announcing = threading.RLock()
        super().__init__(session)
        self._announced, self._is_built = self._present(), True
        self._view.show(reports=True)

    def _present(self) -> Any:
        raise NotImplementedError

    def _choose(self, value: Any) -> None:
        raise NotImplementedError

    def _note_shown(self, details: Value) -> None:
        """The browser tells what it shows, after each change."""

    def _announce(self) -> None:
        with self._announcing:
            old, self._announced = self._announced, self._present()
            if old != self._announced:
                self._notify_trait("value", old, self._announced)

    def _draw(self) -> None:
        super()._draw()
        if self._is_built and not self._has_browser and self._present() != self._announced:
            # Not on this thread, where an observer could not call the session.
            if kernel := shell():
                kernel.kernel.io_loop.add_callback(self._announce)
            else:
                threading.Thread(target=self._announce, daemon=True).start()

    def _receive(self, view: View, request: Value, buffers: object) -> None:
        if request["action"] != "shown":
            return super()._receive(view, request, buffers)
        self._has_browser = True
        self._view.tell(type="done", id=request["id"], result={})
        self._note_shown(request["details"])
        return self._announce()
