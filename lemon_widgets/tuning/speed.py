"""One run of `tune_speed`, after which the server is as it was. It runs on the loop."""

from lemon_widgets.errors import LemonError
from lemon_widgets.generation.generate import Generate
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import short_name
from lemon_widgets.status import Progress, Status
from lemon_widgets.storage.records import SpeedRecord, new_id, now
from lemon_widgets.tuning.load_options import candidates, changed, fields_of, is_in_force
from lemon_widgets.tuning.speed_search import SpeedSearch
from lemon_widgets.tuning.timer import Timer

USUAL_PROMPT = "Explain in two paragraphs why the sky is blue by day and red at sunset."


async def measure_speeds(
    runtime: Runtime,
    generate: Generate,
    status: Status,
    key: str,
    preset: Preset,
    prompt: str,
    seconds: float,
) -> SpeedRecord:
    server, loader = runtime.server, runtime.loader
    await with_retries(runtime.observe, status)
    if not (backend := await server.connect()).tunable:
        raise LemonError(
            "This server cannot be told how to load a model, so there is nothing to tune from here."
        )
    model = (await runtime.resolve(runtime.model, preset, may_substitute=False)).name
    timer = Timer(runtime, generate, model, preset, prompt, seconds)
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
    return SpeedRecord(
        id=new_id(),
        key=key,
        model=short_name(model),
        provenance=start.identity,
        time=now(),
        reply_tokens=timer.reply_tokens,
        timings=tuple(timer.timings),
    )
