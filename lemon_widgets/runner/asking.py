"""`ask`: one question outside the conversation. Also the first step of every batch, from prompts to requests."""

from collections.abc import Sequence

from lemon_widgets.calls.call import Call, begin_batch, is_first_batch
from lemon_widgets.calls.options import Options
from lemon_widgets.calls.state import State
from lemon_widgets.display.reply import Reply, reply_of_answer
from lemon_widgets.errors import LemonError
from lemon_widgets.generation.completion import only_reasoning
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.site import Site
from lemon_widgets.runner.batch import Batch, Item, items_of
from lemon_widgets.runner.runner import answer_batch
from lemon_widgets.runner.task import Asked, Task


async def ask(state: State, site: Site | None, asked: Asked, options: Options) -> Reply:
    """Where sampling is random, the nth equal question of a cell or a script is the nth sample."""
    async with begin_batch(state, site) as call:
        task = Task(preset_for(call, options), options.structure, is_table=False)
        [first] = await task.requests(call, [asked], fresh=options.fresh)
        question = site and site.execution, first.key
        item = Item(task.sample(first, number) if (number := state.samples[question]) else first)
        await answer_batch(call, Batch([item], None, 1, options.retries, options.fresh, speed="shown"))
        state.samples[question] += first.preset.sampling.is_random and item.is_good
    outcome = item.result
    if not outcome or outcome.error or not outcome.answer:
        raise (outcome and outcome.error) or LemonError("Stopped.")
    if options.logprobs and not outcome.answer.record.logprobs:
        state.status.notice("The server gave no logprobs for this reply.")
    if (record := outcome.answer.record).reasoning and not record.text.strip():
        state.status.notice(f"The reply {only_reasoning(record.finish_reason)}.")
    facts = outcome.answer, outcome.model, first.preset.name, outcome.parsed, state.journal.blobs
    return reply_of_answer(*facts, replayed=outcome.replayed, stale=outcome.stale)


async def ask_prompts(
    state: State,
    site: Site | None,
    task: Task,
    prompts: Sequence[Asked],
    batch: Batch,
    model: str,
) -> list[Item]:
    """Add an item to an empty batch for each prompt, and answer them."""
    async with begin_batch(state, site) as call:
        batch.items += items_of(await task.requests(call, prompts, model, is_scored=batch.is_scored))
        await answer_batch(call, batch)
        return batch.items


def preset_for(call: Call, options: Options) -> Preset:
    """The preset that a call runs under. A cell is told once if a click has chosen that one."""
    state, running = call.state, call.state.runtime.preset
    is_first = call.site and is_first_batch(state, call.site)
    if is_first and not options.preset and state.player.clicks.in_force.preset:
        state.status.notice(f"This runs under the preset {running.name}, which was chosen in the workbench.")
    return options.over(running)
