"""Turns the clicked choices of formats 3 to 5, which were only steps of a run, into today's records.

A step holds the settings and tools after a call or a click. Going through the last run tells what the code
chose and what was clicked over that, cell by cell.
"""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lemon_widgets.presets.settings import Settings
from lemon_widgets.presets.starters import default
from lemon_widgets.storage.keys import IN_FORCE, is_call
from lemon_widgets.storage.records import END, Chosen, ClickedRecord, OffRecord, Record, Step
from lemon_widgets.storage.tree import Tree, settings_record

# The model, the preset, and for each tool whether it is enabled and whether it is blocked.
_Fields = dict[tuple[str, str], Any]


def missing_clicks(tree: Tree) -> Iterator[Record]:
    """The records that a file lacks if only its steps tell of its clicks."""
    if tree.clicked or not any(_changes(tree, step) for step in tree.clicks):
        return
    code = _fields(tree, None)
    clicked: _Fields = {}
    cells: set[str | None] = {None}
    for step in tree.run_to(tree.last_step):
        if is_call(step) and step.cell not in cells and step.call != IN_FORCE:
            cells.add(step.cell)
            yield from _records(step.cell, code, clicked) if clicked else ()
        if step.click:
            clicked |= _changes(tree, step)
        elif step.call != IN_FORCE:
            code |= (chosen := _changes(tree, step))
            clicked = {key: value for key, value in clicked.items() if key not in chosen}
    yield from _records(END, code, clicked)
    # The first record of a click is the user's own, and the rest are its replays.
    firsts = {step.call: step for step in reversed(tree.clicks) if step.call not in tree.withdrawn}
    switches = {
        name: is_off
        for step in tree.clicks
        if step.click == "choose" and firsts.get(step.call) is step
        for (kind, name), is_off in _changes(tree, step).items()
        if kind == "blocked"
    }
    yield from (OffRecord(tool=name, migrated=True) for name, is_off in switches.items() if is_off)


def _fields(tree: Tree, step: Step | None) -> _Fields:
    settings = (tree.settings[step.settings] if step and step.settings else tree.defaults) or Settings(
        None, default()
    )
    model = settings.model or (tree.defaults and tree.defaults.model)
    fields: _Fields = {("model", ""): model, ("preset", ""): replace(settings, model=None)}
    for kind in ("tools", "blocked"):
        fields |= {(kind, name): True for name in getattr(step, kind, ())}
    return fields


def _changes(tree: Tree, step: Step) -> _Fields:
    earlier, state = tree.steps.get(step.after or ""), operator.attrgetter("settings", "tools", "blocked")
    if earlier and not step.kind and state(earlier) == state(step):  # as for most messages of a long chat
        return {}
    before, after = _fields(tree, earlier), _fields(tree, step)
    changed = {key for key in {*before, *after} if before.get(key) != after.get(key)}
    # Code that applies the preset which is running has chosen it too.
    named = {("preset", "")} if step.kind == "none" and not step.click else set()
    return {key: after.get(key, False) for key in sorted(changed | named)}


def _records(place: str | None, code: _Fields, clicked: _Fields) -> Iterator[Record]:
    both = []
    for fields in (code, code | clicked):
        yield (settings := settings_record(replace(fields["preset", ""], model=fields["model", ""])))
        tools, blocked = (
            tuple(sorted(name for (kind, name), is_so in fields.items() if kind == wanted and is_so))
            for wanted in ("tools", "blocked")
        )
        both.append(Chosen(settings=settings.id, tools=tools, blocked=blocked))
    yield ClickedRecord(place=place or END, code=both[0], under=both[1])
