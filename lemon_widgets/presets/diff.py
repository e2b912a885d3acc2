"""What differs between two presets, and what the difference costs."""

import difflib
import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from lemon_widgets.errors import PresetError
from lemon_widgets.markdown import plain
from lemon_widgets.nbval_plugin import lasting_from
from lemon_widgets.presets.preset import TASK_FIELDS, Preset, is_set
from lemon_widgets.redaction import masked
from lemon_widgets.status import size_of

Kind = Literal["none", "live", "reload"]
Effect = Literal["live", "reload", "unsupported"]
Runs = list[tuple[str, bool]]
_WORDY = ("system_prompt", "prompt", "reply_schema")


@dataclass(frozen=True)
class Change:
    """One row of a diff. `None` stands for the server's default."""

    field: str
    running: Any
    next: Any
    effect: Effect
    note: str = ""


def shown_next(change: Change) -> str:
    """The next value as text. For examples it says how many are new."""
    shown = show(change.field, change.next)
    if change.field != "examples" or not (change.running and change.next):
        return shown
    before = set(map(_whole, change.running))
    new = sum(_whole(example) not in before for example in change.next)
    same = "in another order" if len(change.next) == len(change.running) else "none new"
    return f"{shown}, {f'{new:,} new' if new else same}"


def sides_of(change: Change) -> tuple[Runs, Runs]:
    """The running and the next value as runs of text, each flagged if its words are on that side only."""
    if change.field not in _WORDY or not (change.running and change.next):
        return [(show(change.field, change.running), False)], [(shown_next(change), False)]
    return changed_words(_whole(change.running), _whole(change.next))


def changed_words(before: str, after: str) -> tuple[Runs, Runs]:
    old, new = (re.findall(r"\s+|\S+", text) for text in (before, after))
    edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return (
        [("".join(old[start:end]), tag != "equal") for tag, start, end, _, _ in edits if end > start],
        [("".join(new[start:end]), tag != "equal") for tag, _, _, start, end in edits if end > start],
    )


@dataclass(frozen=True)
class Memory:
    """The bytes that the model takes now, that it would take next, and that are free now. None is unknown."""

    running: int | None = None
    next: int | None = None
    free: int | None = None
    # The largest window that would fit, if that is less than the model's own limit.
    most_tokens: int | None = field(default=None, repr=False, compare=False)
    # Why `next` is unknown.
    cause: str = field(default="", repr=False, compare=False)
    # A graphics card may have more memory than `free`.
    may_have_more: bool = field(default=False, repr=False, compare=False)

    @property
    def fits(self) -> bool:
        """False only where it is known not to."""
        return self.may_have_more or not self._is_short

    @property
    def _is_short(self) -> bool:
        return self.next is not None and self.free is not None and self.next - (self.running or 0) > self.free

    @property
    def sentence(self) -> str:
        if self.next is None:
            return self.cause and f"Whether it fits in memory is not known: {self.cause}."
        change = " to ".join(size_of(size) for size in (self.running, self.next) if size)
        if self.free is None:
            return f"Memory: {change}. Whether it fits is not known: the server does not say what is free."
        if self._is_short and self.may_have_more:
            return (
                f"Memory: {change}, of {size_of(self.free)} free in main memory. "
                "Whether it fits is not known: the server does not say what a graphics card has free."
            )
        return (
            f"Memory: {change}, of {size_of(self.free)} free. It {'fits' if self.fits else 'does not fit'}."
        )


@dataclass(frozen=True)
class Diff:
    """How a preset differs from what is running. It displays as a table."""

    kind: Kind
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    message: str = ""
    memory: Memory = field(default=Memory(), compare=False)

    @property
    def _remarks(self) -> list[str]:
        return list(filter(None, [self.memory.sentence * (self.kind == "reload"), *self.notes]))

    def __repr__(self) -> str:
        rows = [
            f"  {c.field}: {show(c.field, c.running)} -> {shown_next(c)} ({_effect(c)})" for c in self.changes
        ]
        return "\n".join([self.message, *rows, *self._remarks])

    def _repr_mimebundle_(self, **_options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        """The table as text, which nbval ignores, since it depends on what the server happens to run."""
        return {"text/plain": repr(self)}, lasting_from(len(repr(self)))

    def _repr_markdown_(self) -> str:
        rows = ["| field | running | next | effect |", "|:--|:--|:--|:--|"] if self.changes else []
        for change in self.changes:
            old, new = sides_of(change)
            cells = plain(change.field), _marked(old, "del"), _marked(new, "ins"), plain(_effect(change))
            rows.append(f"| {' | '.join(cells)} |")
        return "\n\n".join(filter(None, [plain(self.message), "\n".join(rows), *map(plain, self._remarks)]))


def _effect(change: Change) -> str:
    return f"{change.effect}: {change.note}" if change.note else change.effect


def _marked(runs: Runs, tag: str) -> str:
    return " ".join(f"<{tag}>{plain(text)}</{tag}>" if differs else plain(text) for text, differs in runs)


def show(field: str, value: Any) -> str:
    if value is None:
        is_none = field in ("system_prompt", "system_prompts", "mcp_server_ids", *TASK_FIELDS)
        return "none" if is_none else "default"
    if field == "examples":
        return f"{len(value):,} example{'' if len(value) == 1 else 's'}"
    if field == "mcp_server_ids":
        return ", ".join(value)
    return _whole(value if field in TASK_FIELDS else masked(field, value))


def _whole(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def load_fields(preset: Preset) -> dict[str, Any]:
    hint = {} if preset.engine_hint == "auto" else {"engine_hint": preset.engine_hint}
    return preset.recipe_options.flat() | hint


def live_fields(preset: Preset) -> dict[str, Any]:
    others = {"system_prompt": preset.system_prompt, "mcp_server_ids": list(preset.mcp_server_ids)}
    others |= {key: getattr(preset, key) for key in TASK_FIELDS}
    return preset.sampling.flat() | {key: value for key, value in others.items() if is_set(value)}


def brief(fields: dict[str, Any]) -> dict[str, Any]:
    """Settings for an export or for a model, with the examples only counted."""
    return fields | ({"examples": len(fields["examples"])} if "examples" in fields else {})


def _prompt_list(preset: Preset) -> dict[str, Any]:
    prompts = sorted(preset.system_prompts, key=lambda entry: entry.id)
    return {
        "system_prompt_id": preset.system_prompt_id,
        "system_prompts": [entry.model_dump() for entry in prompts] or None,
    }


def differences(running: dict[str, Any], following: dict[str, Any], effect: Effect) -> list[Change]:
    return [
        Change(key, running.get(key), following.get(key), effect)
        for key in running | following
        if running.get(key) != following.get(key)
    ]


def changes_between(running: Preset, following: Preset) -> list[Change]:
    changes = differences(load_fields(running), load_fields(following), "reload")
    changes += differences(live_fields(running), live_fields(following), "live")
    if running.system_prompt == following.system_prompt:
        changes += differences(_prompt_list(running), _prompt_list(following), "live")
    return changes


def kind_of(changes: list[Change]) -> Kind:
    effects = {change.effect for change in changes}
    return "reload" if "reload" in effects else "live" if "live" in effects else "none"


def classify_preset_change(running: Preset, next: Preset) -> Kind:
    """What it takes to go from one preset to another: "none", "live" or "reload".

        classify_preset_change(preset, preset.replace(top_k=20))  # "live"

    The id, name, description and `applies_to` never matter.
    """
    if not (isinstance(running, Preset) and isinstance(next, Preset)):
        raise PresetError("classify_preset_change takes two Presets. session.diff also takes a name.")
    return kind_of(changes_between(running, next))
