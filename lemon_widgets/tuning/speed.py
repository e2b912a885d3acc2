"""`tune_speed`: timing load options, after which the server is as it was."""

import functools

from lemon_widgets.calls.call import begin_batch
from lemon_widgets.calls.lookup import Recorded, look_up
from lemon_widgets.calls.state import State
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest, same_model, short_name
from lemon_widgets.replay.site import Site
from lemon_widgets.status import Progress
from lemon_widgets.storage.records import SpeedRecord, new_id, now
from lemon_widgets.tuning.load_options import candidates, changed, fields_of, is_in_force
from lemon_widgets.tuning.result import Tuning
from lemon_widgets.tuning.speed_result import speed_tuning
from lemon_widgets.tuning.speed_search import SpeedSearch
from lemon_widgets.tuning.timer import Timer

USUAL_PROMPT = "Explain in two paragraphs why the sky is blue by day and red at sunset."


async def tune_speed(
    state: State, site: Site | None, prompt: str | None, preset: Preset | None, seconds: float, fresh: bool
) -> Tuning:
    """With no prompt it times the last message. A click in the workbench always measures."""
    async with begin_batch(state, site) as call:
        runtime, last = state.runtime, call.head.messages[0] if call.head.is_turn else None
        sent = last and "\n\n".join([*(part.sent or "" for part in last.attachments), last.text]).strip()
        text, start = prompt or sent or USUAL_PROMPT, preset or runtime.preset
        key = fingerprint([text, preset_digest(start), seconds, runtime.server.address_digest])
        known = [
            Recorded(record)
            for record in reversed(call.tree.speeds if site and not fresh else [])
            if record.key == key and same_model(record.model, runtime.model or record.model)
        ]
        measure = functools.partial(_measure, state, key, start, text, seconds)
        lacking = f"{state.journal.path.name} has no timings for this call."
        record = await look_up(state, state.selection.mode, known, measure, lacking=lambda: lacking)
        is_new = Recorded(record) not in known
        call.note_used([record], is_new=is_new)
        return speed_tuning(record, start, text, replayed=not is_new)


async def _measure(state: State, key: str, preset: Preset, prompt: str, seconds: float) -> SpeedRecord:
    runtime, status, server, loader = state.runtime, state.status, state.runtime.server, state.runtime.loader
    await with_retries(runtime.observe, status)
    if not (backend := await server.connect()).tunable:
        raise LemonError(
            "This server cannot be told how to load a model, so there is nothing to tune from here."
        )
    model = (await runtime.resolve(runtime.model, preset, may_substitute=False)).name
    timer = Timer(runtime, state.generate, model, preset, prompt, seconds)
    async with loader.restoring():
        with status.working("Timing the start") as report:
            await server.read_memory(model)
            await server.read_engines()
            start = await timer.begin()
            installed = [name for name, is_there in server.engines.get("llamacpp", {}).items() if is_there]
            groups = [
                [
                    changes
                    for changes in group
                    if fields_of(changes)
                    <= backend.tunable - loader.unsupported(model, changed(preset, changes)).keys()
                    and not is_in_force(changes, start.options)
                ]
                for group in candidates(server.machine, installed, timer.timings[0].prompt_tokens)
            ]
            if not any(groups):
                raise LemonError(f"{backend.label} has no load option to try for {model} on this prompt.")
            await SpeedSearch(
                timer, lambda label: report(Progress(label, int(timer.spent), int(seconds), "s"))
            ).run(groups)
    record = SpeedRecord(
        id=new_id(),
        key=key,
        model=short_name(model),
        provenance=start.identity,
        time=now(),
        reply_tokens=timer.reply_tokens,
        timings=tuple(timer.timings),
    )
    state.journal.write(record)
    return record
