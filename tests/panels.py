"""A panel as its browser sees it: traits, requests and messages."""

import itertools

from lemon_widgets import loop
from tests.conftest import eventually


class Refused(Exception):
    pass


class Browser:
    def __init__(self, panel):
        self.panel, self.messages, self._ids = panel, [], itertools.count()
        [self.view] = panel.children
        self.view.send = self.messages.append

    def __getattr__(self, trait):
        return loop.call(lambda: getattr(self.view, trait))

    def start(self, action, **details):
        """Make a request, and return the function that waits for its result."""
        key = next(self._ids)
        self.view._handle_custom_msg({"id": key, "action": action, "details": details}, [])

        def result():
            [done] = eventually(
                lambda: [m for m in self.messages if (m["type"], m.get("id")) == ("done", key)]
            )
            if "error" in done:
                raise Refused(done["error"])
            return done["result"]

        return result

    def do(self, action, **details):
        return self.start(action, **details)()

    def entry(self, key=None):
        presets = self.presets
        return next(entry for entry in presets["entries"] if entry["key"] == (key or presets["running"]))

    def draft(self, key=None, **texts):
        """What the form sends for a preset of the picker, or the running one, with these boxes changed."""
        entry = self.entry(key)
        return {"preset": entry["preset"], "texts": entry["texts"] | texts}

    def connected(self):
        eventually(lambda: self.model["server"]["state"] == "up" and self.model["models"])
        return self
