"""Loading a model with a preset's load options, and telling when the server runs it with other ones."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from lemon_widgets.backends.drift import Baseline, differing, unmet
from lemon_widgets.backends.protocol import Loaded, Model
from lemon_widgets.backends.server import Server
from lemon_widgets.errors import ServerError
from lemon_widgets.models.memory import estimate, largest_window
from lemon_widgets.presets.diff import Change, Diff, Memory, changes_between, kind_of
from lemon_widgets.presets.options import SENT_WITH_REQUESTS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.status import Status

# What a request needs of a model that another client has reloaded: nothing, the options that the
# preset names, or exactly what a load under the preset gives.
Need = Literal["loaded", "named options", "exact"]

_OFFERS = {
    "none": "Nothing to apply: this is what is running.",
    "live": "Applies to the next request, with no reload.",
    "reload": "Needs a reload.",
}
_GOES = "set outside this session; a reload leaves it to the server's default"


class Target(NamedTuple):
    """What a request goes to: a model and a preset, with the options and the window that the server gives them."""

    model: str
    preset: Preset
    sampling: dict[str, Any]
    options: dict[str, Any]
    window: int | None
    calls_tools: bool | None
    identity: ModelIdentity
    address_digest: str
    loaded: Loaded | None
    # The preset's load options that another client has replaced, with the values that run.
    replaced: dict[str, Any]


class Loader:
    """Loads the model that it is given, and compares what this session has loaded with what the server reports.

    Another client may reload or evict the model at any time. The *baseline* is what this session last asked
    for, and what the server reported then.
    """

    def __init__(self, server: Server, status: Status, window: int | None) -> None:
        self.server, self._status, self.stated_window = server, status, window
        self._baseline: Baseline | None = None
        # The preset that the last run ended with, whose options the server may still have.
        self.restored: Preset | None = None
        # The window sizes that overflow errors have revealed. Each is kept until its model is loaded again.
        self._learnt_windows: dict[str | None, int] = {}
        # The last model that this session has loaded and that was not in memory before.
        self._brought_in: str | None = None
        self._last_asked: tuple[str, dict[str, Any]] | None = None
        self._refuse_tools: set[str | None] = set()

    def forget(self) -> None:
        """Drop the baseline, so that the next request loads what its preset asks, whoever has changed that."""
        self._baseline = None

    def _running(self, name: str | None) -> tuple[Loaded | None, Baseline | None]:
        """The model as the server last reported it, and the baseline if that is for this model."""
        baseline = self._baseline
        return self.server.in_memory(name), baseline if baseline and baseline.model == name else None

    def window(self, name: str | None) -> int | None:
        sizes = (self.server.window(name), self.stated_window, self._learnt_windows.get(name))
        return min(filter(None, sizes), default=None)

    def learn_window(self, name: str, window: int) -> None:
        self._learnt_windows[name] = window

    def calls_tools(self, name: str | None) -> bool | None:
        """Whether the model can call tools, or None if nobody says."""
        model = self.server.known(name)
        return False if name in self._refuse_tools else model.calls_tools if model else None

    def note_tools_refused(self, name: str) -> None:
        self._refuse_tools.add(name)
        self.say_if_tools_may_fail(name)

    def say_if_tools_may_fail(self, name: str) -> None:
        if self.calls_tools(name) is False:
            self._status.notice(f"{name} cannot call tools here, so it answers without them.", once=True)
        elif self.calls_tools(name) is None:
            doubt = "is not known to support tool calls. The tools are sent, but it may not use them"
            self._status.notice(f"{name} {doubt}.", once=True)

    def unsupported(self, name: str | None, preset: Preset) -> dict[str, str]:
        backend = self.server.backend
        return backend.unsupported(self.server.known(name), preset) if backend else {}

    def say_what_has_no_effect(self, name: str, preset: Preset) -> None:
        for key, reason in self.unsupported(name, preset).items():
            self._status.notice(f"{key} in {preset.name} has no effect: {reason}.", once=True)

    def options(self, name: str | None, preset: Preset) -> dict[str, Any]:
        """The preset's load options, as this server and model can take them."""
        skipped = {*self.unsupported(name, preset), *SENT_WITH_REQUESTS}
        options = {key: value for key, value in preset.recipe_options.flat().items() if key not in skipped}
        trained = model.trained_window if (model := self.server.known(name)) else None
        if trained and options.get("ctx_size", 0) > trained:
            options["ctx_size"] = trained
        return options

    def target(self, name: str | None, preset: Preset) -> Target:
        """The model under the preset, by what was last read of the server."""
        skipped, loaded, asked = (
            self.unsupported(name, preset),
            self.server.in_memory(name),
            self.options(name, preset),
        )
        return Target(
            model=name or "",
            preset=preset,
            sampling={key: value for key, value in preset.sampling.flat().items() if key not in skipped},
            options=asked | (loaded.options if loaded else {}),
            window=self.window(name),
            calls_tools=self.calls_tools(name),
            identity=self.server.model_identity(name),
            address_digest=self.server.address_digest,
            loaded=loaded,
            replaced={row.field: row.running for row in self._drift(name, preset) if row.field in asked},
        )

    def diff(self, name: str | None, running: Preset, preset: Preset) -> Diff:
        """How `preset` differs from the running one, and from the server as it was last read."""
        rows = {change.field: change for change in changes_between(running, preset)}
        wanted, unsupported = preset.recipe_options.flat(), self.unsupported(name, preset)
        drift = [replace(row, next=wanted.get(row.field, row.next)) for row in self._drift(name, running)]
        # Where the server has the new value already, the row shows the running preset's, which tells more.
        rows |= {row.field: row for row in drift if row.running != row.next or row.field not in rows}
        for key in SENT_WITH_REQUESTS & rows.keys():
            rows[key] = replace(rows[key], effect="live", note="sent with each request")
        for key, reason in (self.unsupported(name, running) | unsupported).items():
            if key in rows:
                rows[key] = replace(rows[key], effect="unsupported", note=reason)
        notes = [f"{key} has no effect: {why}." for key, why in unsupported.items() if key not in rows]
        size = self.options(name, preset).get("ctx_size")
        if size and size != preset.recipe_options.ctx_size:
            cap = f"capped at {size:,}, the window that the model was trained for"
            if row := rows.get("ctx_size"):
                rows["ctx_size"] = replace(row, note="; ".join(filter(None, [row.note, cap])))
            else:
                notes.append(f"ctx_size is {cap}.")
        kind = kind_of(list(rows.values()))
        if kind == "reload":
            for key, value in self._set_outside(name, running, preset).items():
                rows.setdefault(key, Change(key, value, None, "reload", _GOES))
        message = "This server cannot honour the differences." if rows and kind == "none" else _OFFERS[kind]
        if kind == "reload" and (engine := self.server.engine_to_fetch(self.server.known(name), wanted)):
            notes.append(f"The server will first download {engine}.")
        return Diff(kind, tuple(rows.values()), tuple(notes), message, self._memory(name, running, preset))

    def memory_now(self, name: str | None) -> int | None:
        loaded = self.server.in_memory(name)
        return (loaded.memory or self._estimate(name, loaded.options)) if loaded else None

    def _estimate(self, name: str | None, options: dict[str, Any]) -> int | None:
        if not (shape := self.server.shape(name)):
            return None
        window = max(options.get("ctx_size", 0), 0) or shape.window
        return estimate(shape, window, options.get("llamacpp_args")) if window else None

    def _memory(self, name: str | None, running: Preset, preset: Preset) -> Memory:
        """The memory that the model takes now, and would under `preset`.

        What the server reports beyond the estimate, such as a GPU's buffers, is assumed to stay the same.
        """
        loaded, shape, model = self.server.in_memory(name), self.server.shape(name), self.server.known(name)
        now, free, options = self.memory_now(name), self.server.machine.free, self.options(name, preset)
        if not (shape and model):
            return Memory(now, None, free, cause=_why_no_shape(model))
        if loaded and not (shape.window or running.recipe_options.ctx_size):
            options = {"ctx_size": loaded.window or 0} | options  # the server chose it, and will again
        own = dict(model.defaults).get("llamacpp_args", "") if options.get("merge_args", True) else ""
        arguments = f"{own} {options.get('llamacpp_args', '')}"
        estimated = loaded and self._estimate(name, loaded.options)
        beyond = now - estimated if now and estimated else 0
        following = self._estimate(name, options | {"llamacpp_args": arguments})
        most, has_window = None, options.get("ctx_size", 0) > 0 or shape.window
        may_have_more = self.server.machine.may_have_more
        if free is not None and model.trained_window and not may_have_more:
            most = largest_window(shape, free + (now or 0) - beyond, model.trained_window, arguments)
        return Memory(
            now,
            following and following + beyond,
            free,
            None if most == model.trained_window else most,
            "the model's header does not give the size of its cache"
            if has_window
            else "the server chooses the window when it loads the model",
            may_have_more,
        )

    def _set_outside(self, name: str | None, *presets: Preset) -> dict[str, Any]:
        """The running options that another client may have set, and that none of the presets names."""
        loaded, baseline = self._running(name)
        model = self.server.known(name)
        own = [
            *(model.defaults if model else ()),
            *(baseline.reported.items() if baseline and not baseline.adopted else ()),
        ]
        named = {key for preset in presets for key in self.options(name, preset)}
        return {
            key: value
            for key, value in (loaded.options.items() if loaded else ())
            if key not in named and value != "" and (key, value) not in own
        }

    def _drift(self, name: str | None, preset: Preset) -> list[Change]:
        """A change for each option with which the server runs the model otherwise than the preset says."""
        (loaded, baseline), asked = self._running(name), self.options(name, preset)
        if loaded is None:
            gone = Change("model", "not loaded", name, "reload", "evicted, or unloaded by another client")
            return [gone] if baseline else []
        if baseline and baseline.asked == asked:
            keys, note = differing(baseline.reported, loaded.options), "changed by another client"
        else:
            keys = differing(baseline.asked, asked) if baseline else unmet(asked, loaded)
            note = "the model was loaded with other options"
        # Whatever loaded it, an option that runs as the preset names it has not drifted.
        keys = [key for key in keys if key not in asked or loaded.options.get(key) != asked[key]]
        return [Change(key, loaded.options.get(key), None, "reload", note) for key in keys]

    def needs_load(self, name: str | None, preset: Preset) -> bool:
        """Whether the server, as last read, runs the model otherwise than `preset` asks."""
        (loaded, baseline), asked = self._running(name), self.options(name, preset)
        if not (self.server.backend and self.server.backend.loads_models):
            return False
        if loaded and baseline:
            return baseline != Baseline(loaded.name, asked, loaded.options)
        return loaded is None or bool(unmet(asked, loaded))

    async def prepare(self, model: Model, preset: Preset, need: Need) -> Target:
        """Have the model loaded for a request. The caller has just read what is loaded."""
        backend = await self.server.connect()
        if need == "exact" and self.needs_load(model.name, preset):
            await self.load(model, preset)
        elif backend.loads_models:
            await self._load_if_needed(model, preset, insist=backend.options_travel or need != "loaded")
        await self.server.measure_window(model.name)
        self.say_what_has_no_effect(model.name, preset)
        return self.target(model.name, preset)

    async def read_loaded(self) -> None:
        before = self.server.loaded
        await self.server.read_loaded()
        for loaded in before:
            if loaded not in self.server.loaded:
                self._learnt_windows.pop(loaded.name, None)

    async def still_runs(self, target: Target) -> bool:
        """Whether the server still has the weights and options of `target`. True where that cannot be told."""
        if not (target.loaded and (await self.server.connect()).may_swap):
            return True
        try:
            await self.read_loaded()
            if not (now := self.server.in_memory(target.model)):
                await self.server.refresh()
                return self.server.known(target.model) is not None
        except ServerError:
            return True
        return now.options == target.loaded.options and not target.identity.other_weights(now.weights)

    async def _load_if_needed(self, model: Model, preset: Preset, *, insist: bool) -> None:
        (loaded, baseline), asked = self._running(model.name), self.options(model.name, preset)
        drift, outside = self._drift(model.name, preset), self._set_outside(model.name, preset)
        settled = baseline and baseline.asked == asked
        left = self.options(model.name, self.restored) if self.restored and not self._baseline else {}
        is_left_over = bool(loaded and left.keys() - asked.keys() and not unmet(left, loaded))
        if loaded is None or is_left_over or (drift and (not settled or (insist and asked))):
            await self.load(model, preset)
            self._say_what_went(model, {} if is_left_over else outside)
        elif drift:
            now = ", ".join(f"{change.field} {change.running or 'unset'}" for change in drift)
            self._status.notice(
                f"Another client reloaded {model.name} with {now}; Reload undoes that.", once=True
            )
        elif not settled:
            self._baseline = Baseline(model.name, asked, loaded.options, adopted=True)
            if others := [
                f"{key} {outside[key]!r}" for key in ("llamacpp_args", "llamacpp_device") if key in outside
            ]:
                self._status.notice(
                    f"{model.name} was already running with {' and '.join(others)}. Unload it to start afresh."
                )

    def _say_what_went(self, model: Model, outside: dict[str, Any]) -> None:
        """Name the options of another client that a reload has dropped. A message's reload shows no diff."""
        now = loaded.options if (loaded := self.server.in_memory(model.name)) else {}
        if gone := [f"{key} {value!r}" for key, value in outside.items() if now.get(key) != value]:
            self._status.notice(
                f"{model.name} no longer runs with {' and '.join(gone)}, which was set outside this session. "
                "Put it in the preset to keep it."
            )

    async def load(self, model: Model, preset: Preset) -> None:
        asked, backend = self.options(model.name, preset), await self.server.connect()
        if not self.server.in_memory(model.name):
            if self._brought_in and not backend.makes_room:
                await backend.unload(self._brought_in)
                await self.server.read_loaded()
            self._brought_in = model.name
        self._last_asked = model.name, asked
        await self.server.reload_model(model, asked)
        self._learnt_windows.pop(model.name, None)
        if not (loaded := self.server.in_memory(model.name)):
            return
        self._baseline = Baseline(model.name, asked, loaded.options)
        reported = loaded.options | {"ctx_size": self.server.window(model.name)}
        for key in unmet(asked, replace(loaded, options=reported)):
            if reported.get(key) is not None:
                self._status.notice(f"{key} was asked as {asked[key]}; the server runs {reported[key]}.")

    async def unload(self, name: str) -> str:
        model = await self.server.find(name)
        if not self.server.in_memory(model.name):
            return f"{model.name} is not loaded."
        with self._status.working(f"Unloading {model.name}"):
            await (await self.server.connect()).unload(model.name)
        if self._running(model.name)[1]:
            self.forget()
        await self.read_loaded()
        return f"{model.name} unloaded."

    def _unreported(self, baseline: Baseline | None) -> dict[str, dict[str, Any]]:
        """The options to restore that the server does not report. Ollama reports only the window."""
        if not (self._last_asked and self.server.backend and self.server.backend.options_travel):
            return {}
        model, asked = self._last_asked
        before = baseline.asked if baseline and baseline.model == model else {}
        return {model: before} if set(differing(before, asked)) - {"ctx_size"} else {}

    @contextlib.asynccontextmanager
    async def restoring(self) -> AsyncIterator[None]:
        """Let the block load what it likes, and then have the server as it was."""
        baseline, brought_in = self._baseline, self._brought_in
        loaded, self._last_asked = self.server.loaded, None
        try:
            yield
        finally:
            with self._status.working("Restoring the model"):
                if problem := await self.server.restore(loaded, self._unreported(baseline)):
                    self._status.notice(problem)
            self._baseline, self._brought_in = baseline, brought_in


def _why_no_shape(model: Model | None) -> str:
    if not model:
        return "the server has not listed the model"
    return "the server does not give the model's shape" if model.downloaded else "the model is not downloaded"
