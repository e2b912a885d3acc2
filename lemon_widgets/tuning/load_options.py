"""The load options that `tune_speed` tries."""

from collections.abc import Iterable, Iterator, Mapping

from lemon_widgets.backends.protocol import Machine
from lemon_widgets.presets.arguments import flags_in, with_flags
from lemon_widgets.presets.options import RecipeOptions
from lemon_widgets.presets.preset import Preset

# Load options by name. A name that begins with a dash is a flag of llama-server.
Changes = dict[str, str | int | bool]

_CACHE = ("--cache-type-k", "--cache-type-v")


def candidates(machine: Machine, backends: Iterable[str], prompt_tokens: int) -> list[list[Changes]]:
    """For every kind of server, in groups of alternatives. Those that tend to matter most come first."""
    # More threads than the processor has can stall a model for minutes.
    threads = sorted(
        {machine.cores or 0, machine.threads or 0, (machine.cores or 0) // 2} - {0}, reverse=True
    )
    batches = [size for size, least in [(128, 128), (2048, 512)] if prompt_tokens > least]
    return [
        [{"llamacpp_backend": name} for name in backends],
        list(_attention()),
        [{key: count} for key in ("--threads", "num_thread") for count in threads],
        [{key: size} for key in ("--ubatch-size", "num_batch", "eval_batch_size") for size in batches],
        [{"--parallel": 1}],
    ]


def _attention() -> Iterator[Changes]:
    """Which cache type is fast depends on flash attention, so the two are tried together."""
    for flash, cache in [("off", "f32"), ("off", ""), ("on", ""), ("on", "f32"), ("on", "q8_0")]:
        yield {"--flash-attn": flash, **dict.fromkeys(_CACHE if cache else (), cache)}
    yield {"flash_attention": True}
    yield {"flash_attention": False}


def fields_of(changes: Changes) -> set[str]:
    return {"llamacpp_args" if key.startswith("-") else key for key in changes}


def can_change_answers(changes: Changes) -> bool:
    return any(changes.get(flag) == "q8_0" for flag in _CACHE)


def is_in_force(changes: Changes, options: Mapping[str, object]) -> bool:
    running = {**options, **flags_in(str(options.get("llamacpp_args", "")))}
    return all(str(running.get(key)) == str(value) for key, value in changes.items())


def changed(preset: Preset, changes: Changes) -> Preset:
    options = preset.recipe_options.model_dump()
    if flags := {key: value for key, value in changes.items() if key.startswith("-")}:
        options["llamacpp_args"] = with_flags(options["llamacpp_args"], flags)
    for key in changes.keys() - flags.keys():
        (options if key in RecipeOptions.model_fields else options["extra"])[key] = changes[key]
    return preset.replace(recipe_options=options)


def words_for(changes: Changes) -> str:
    return " ".join(f"{key}{' ' if key.startswith('-') else '='}{value}" for key, value in changes.items())
