"""The rules for clicks in docs/sessions.md, as a model that shares no code with the library.

It works out from a cell's text what the cell chooses, and from the clicks what each cell runs under.
"""

import re

DEFAULTS = {"model": "smol-a", "preset": ("'Default'", None), "f": False, "g": False}
GROUPS = [("model", "preset"), ("f", "g")]


def chosen_by(line, now):
    """What a line of code chooses, in a session that has `now`. A preset is a name and a `top_k`."""
    if found := re.search(r"top_k=(\d)", line):
        return {"preset": (now["preset"][0], int(found[1]))}
    if found := re.search(r"change_preset\(([\w']+)(?:, model='(.*?)')?", line):
        return {"preset": (found[1], None)} | ({"model": found[2]} if found[2] else {})
    if "set_enabled_tools" in line:
        return {name: repr(name) in line for name in "fg"}
    return {"g": True} if "Enable g" in line and not now["g"] else {}


def builds_on_the_state(cell):
    """What such a cell chooses when it is run out of order is beyond this model."""
    return any("top_k=" in line or "Enable g" in line for line in cell.lines)


def holding(remembered, code):
    """A click gives way when the code chooses differently than it did under that click."""
    then, clicked = remembered
    same = [key for group in GROUPS if all(then[key] == code[key] for key in group) for key in group]
    return {key: value for key, value in clicked.items() if key in same and value != then[key]}


def as_code(state):
    """A line that gives a session this state with no click."""
    name, top_k = state["preset"]
    preset = "default" if name == "'Default'" else name
    preset += "" if top_k is None else f".replace(top_k={top_k})"
    tools = [name for name in "fg" if state[name]]
    return f"s.change_preset({preset}, model={state['model']!r}); s.set_enabled_tools({tools})"


class Choices:
    """Follows one notebook through its kernels. Each cell has `ran_under`, and `has_run` if it has made a call."""

    def __init__(self):
        self._end = DEFAULTS, {}

    def restart(self, cells, model):
        self._cells, self._chose, self.clicked = cells, {}, {}
        self._base = self._now = DEFAULTS | {"model": model or "smol-a"}
        self._to_come = [cell for cell in cells if cell.has_run]
        self._is_by_hand = False
        self._reach_the_end()

    def _code(self, above=None):
        """What the code alone chooses above a cell, in the notebook's order."""
        code = dict(self._base)
        for cell in self._cells[: self._cells.index(above)] if above else self._cells:
            code |= self._chose.get(cell, {})
        return code

    def _put_in_force(self, clicked):
        code = self._code()
        self._now, self.clicked = self._now | {key: code[key] for key in self.clicked} | clicked, clicked

    def _reach_the_end(self):
        if not self._to_come and not self._is_by_hand:
            self._is_by_hand = True
            self._put_in_force(holding(self._end, self._code()))
            self._end = self._code(), self.clicked

    def run(self, cell):
        """Returns the state that the cell begins under."""
        is_first, before = cell not in self._chose, self._now
        if is_first and (cell.ran_under or cell.has_run):
            end = self.clicked
            self._put_in_force(holding(cell.ran_under, self._code(cell)) if cell.ran_under else {})
        began = self._now
        if self.clicked or cell.ran_under:
            cell.ran_under = self._code(cell), self.clicked
        self._chose[cell] = {}
        for line in cell.lines:
            chosen = chosen_by(line, self._now)
            self._chose[cell] |= chosen
            self._now = self._now | chosen
            self.clicked = {key: value for key, value in self.clicked.items() if key not in chosen}
        if self._is_by_hand and is_first and not cell.makes_calls and cell.ran_under and began != before:
            self._put_in_force(end)
        if self._is_by_hand and self._chose[cell]:
            self._end = self._code(), self.clicked
        self._to_come = [other for other in self._to_come if other is not cell]
        cell.has_run |= cell.makes_calls
        self._reach_the_end()
        return began

    def click(self, chosen, shown):
        """`shown` is the state that the workbench showed. A click that changes nothing is none."""
        changes = {key: value for key, value in chosen.items() if shown[key] != value}
        if changes:
            clicked = chosen if "preset" in chosen else changes
            self._now, self.clicked = shown | clicked, self.clicked | clicked
            self._end = self._code(), self.clicked

    @property
    def now(self):
        return self._now
