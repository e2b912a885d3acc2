"""`lemon-widgets diff`: what has changed between two session files, in words."""

import contextlib
import difflib
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.presets.diff import changes_between, show, shown_next
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.replay.position import position_after
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.logfile import read_session
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.tree import Tree

_EXAMPLES = 5
_SHOWN = 100  # characters


class _Table(NamedTuple):
    """The replies outside the conversation that share their settings and their prompt, by their rows' values."""

    settings: Settings
    template: tuple[str, ...]
    schema: str | None
    answers: dict[tuple[str, ...], Answer]

    @property
    def prompt(self) -> str:
        return "{…}".join(self.template)

    @property
    def name(self) -> str:
        return _quoted(self.prompt) if any(self.template) else "single questions"


def differences(old_file: Path, new_file: Path) -> list[str]:
    old, new = _read(old_file), _read(new_file)
    was, now = (position_after(tree.last_step, tree) for tree in (old, new))
    settings = list(_settings(was.settings, now.settings))
    for label, before, after in [
        ("enabled tools", was.tools, now.tools),
        ("blocked tools", was.blocked, now.blocked),
        ("tools that are Off", tuple(sorted(old.off)), tuple(sorted(new.off))),
    ]:
        settings += [f"{label}: {', '.join(before) or 'none'} → {', '.join(after) or 'none'}"] * (
            before != after
        )
    sections = [
        ("Settings", settings),
        ("Conversation", list(_turns(old.nodes[was.head], new.nodes[now.head]))),
        *_all_tables(old, new),
        ("Other records", list(_others(old, new))),
    ]
    lines = [line for title, own in sections if own for line in (title, *(f"  {each}" for each in own))]
    return lines or ["The settings, the conversation and the replies are the same."]


def _read(path: Path) -> Tree:
    if str(path) in ("/dev/null", os.devnull):  # git's name for a file that one side lacks
        return Tree()
    if not path.is_file():
        raise LemonError(f"There is no file {str(path)!r}.")
    return read_session(path)[0]


def _quoted(text: str) -> str:
    """On one line, and with no control character that a terminal would obey."""
    return repr(text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…")


def _change(old: str, new: str) -> str:
    """Two long texts are shown from shortly before the place where they part."""
    alike = next(
        (place for place, (a, b) in enumerate(zip(f"{old}\0", new, strict=False)) if a != b), len(new)
    )
    start = max(alike - _SHOWN // 3, 0) * (max(len(old), len(new)) > _SHOWN)
    return " → ".join(_quoted("…" * bool(start) + text[start:]) for text in (old, new))


def _settings(old: Settings | None, new: Settings | None) -> Iterator[str]:
    if not (old and new):
        yield from [f"{_quoted(new.preset.name)} on {_quoted(new.model or 'no model')}"] if new else ()
        return
    if not same_model(old.model, new.model) and old.model != new.model:
        yield f"model: {_change(old.model or '', new.model or '')}"
    if old.preset.name != new.preset.name:
        yield f"preset: {_change(old.preset.name, new.preset.name)}"
    for change in changes_between(old.preset, new.preset):
        yield f"{change.field}: {_change(show(change.field, change.running), shown_next(change))}"


def _turns(old_head: Node, new_head: Node) -> Iterator[str]:
    old, new = (
        [(turn.messages[0].text, turn.messages[-1].text) for turn in Branch(head).turns()]
        for head in (old_head, new_head)
    )
    matcher = difflib.SequenceMatcher(
        None, [asked for asked, _ in old], [asked for asked, _ in new], autojunk=False
    )
    said: dict[str, list[str]] = {"added": [], "removed": [], "with another reply": []}
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        before, after = old[start:end], new[new_start:new_end]
        if tag == "equal":
            pairs = zip(before, after, strict=True)
            said["with another reply"] += [
                f"{_quoted(a)}: {_change(b, c)}" for (a, b), (_, c) in pairs if b != c
            ]
        else:
            said["removed"] += [_quoted(asked) for asked, _ in before]
            said["added"] += [f"{_quoted(asked)}: {_quoted(reply)}" for asked, reply in after]
    for what, lines in said.items():
        yield from _listed(f"{pluralized(len(lines), 'turn')} {what}", lines) if lines else ()


def _listed(heading: str, lines: list[str]) -> list[str]:
    rest = [f"and {len(lines) - _EXAMPLES:,} more"] * (len(lines) > _EXAMPLES)
    return [heading, *(f"  {line}" for line in [*lines[:_EXAMPLES], *rest])]


def _tables(tree: Tree) -> list[_Table]:
    """Those that the code used when it last ran, the latest first."""
    used, tables = set[str]().union(*tree.uses.values()), dict[tuple[object, ...], _Table]()
    standing = {answer.record.id: answer for answers in tree.answers.values() for answer in answers}
    for answer in (standing[key] for key in tree.by_id if key in standing):
        batch = answer.batch
        if batch.id in used or not used:
            key = batch.settings, batch.template, batch.schema, batch.after
            table = tables.pop(key, None) or _Table(
                tree.settings[batch.settings], batch.template, batch.schema, {}
            )
            tables[key] = table
            table.answers[
                (*answer.values, *(part.digest for part in answer.attachments))
                if not answer.has_failed
                else (answer.record.key,)
            ] = answer
    return list(tables.values())[::-1]


def _all_tables(old_tree: Tree, new_tree: Tree) -> Iterator[tuple[str, list[str]]]:
    """Each is set against the earlier one that has the most of its rows."""
    old, new = _tables(old_tree), _tables(new_tree)
    met = set[int]()
    for table in reversed(new):
        likeness = functools.partial(_likeness, table)
        before = max((each for each in old if likeness(each)[0]), key=likeness, default=None)
        title = f"Replies to {table.name} under {_quoted(table.settings.preset.name)}"
        met.add(id(before))
        yield (
            title,
            list(_compared(before, table)) if before else [f"{pluralized(len(table.answers), 'row')} added"],
        )
    for table in (each for each in old if id(each) not in met):
        yield f"Replies to {table.name} under {_quoted(table.settings.preset.name)}", ["no longer used"]


def _likeness(table: _Table, other: _Table) -> tuple[bool, bool, int, bool]:
    shared = len(table.answers.keys() & other.answers.keys())
    is_same = table[:3] == other[:3]
    return bool(shared) or is_same, is_same, shared, table.settings.preset.name == other.settings.preset.name


def _compared(old: _Table, new: _Table) -> Iterator[str]:
    yield from _settings(old.settings, new.settings)
    yield from [f"prompt as sent: {_change(old.prompt, new.prompt)}"] * (
        old.template != new.template and new.settings.preset.prompt == old.settings.preset.prompt
    )
    yield from ["the schema has changed"] * (old.schema != new.schema)
    before, after = (
        {row: each for row, each in table.answers.items() if not each.has_failed} for table in (old, new)
    )
    shared = [row for row in after if row in before]
    changed = [
        f"{_quoted(', '.join(after[row].values))}: {_change(*replies)}"
        for row in shared
        if len(set(replies := (_reply(before[row]), _reply(after[row])))) > 1
    ]
    noun = "labels" if any(each.batch.asked_for == "label" for each in after.values()) else "replies"
    if changed or old[:3] != new[:3]:
        yield from _listed(f"{len(changed):,} of {len(shared):,} {noun} changed", changed)
    yield from [f"{pluralized(len(after) - len(shared), 'row')} added"] * (len(after) > len(shared))
    yield from [f"{pluralized(len(before) - len(shared), 'row')} without a reply now"] * (
        len(before) > len(shared)
    )


def _reply(answer: Answer) -> str:
    """JSON is compared by its value, whatever its spacing."""
    if answer.batch.schema:
        with contextlib.suppress(ValueError):
            value = json.loads(answer.record.text)
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return answer.record.text


def _others(old: Tree, new: Tree) -> Iterator[str]:
    kinds = {
        "media": "images, sounds and transcripts",
        "vectors": "batches of vectors",
        "speeds": "runs of tune_speed",
        "corrections": "checked labels",
    }
    for kind, words in kinds.items():
        before, after = len(getattr(old, kind)), len(getattr(new, kind))
        yield from [f"{words}: {before:,} → {after:,}"] * (before != after)
