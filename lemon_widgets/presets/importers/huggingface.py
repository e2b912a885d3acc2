"""The `generation_config.json` of a model on Hugging Face."""

from dataclasses import replace

from lemon_widgets.presets.importers.draft import NO_SUCH_SETTING, Draft, Findings
from lemon_widgets.presets.importers.entry import Entry

_SETTINGS = {
    **{key: key for key in ("temperature", "top_k", "top_p", "min_p", "typical_p")},
    **{key: key for key in ("presence_penalty", "frequency_penalty")},
    "repetition_penalty": "repeat_penalty",
    "max_new_tokens": "max_tokens",
    "stop_strings": "stop",
}
# The server takes these from the model's own files, so nothing is lost with them.
_BOOKKEEPING = {
    *("transformers_version", "_from_model_config", "use_cache", "cache_implementation"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
}
_REASONS = {"max_length": "it counts the prompt too, and max_tokens counts only the reply"}


def fits(members: dict[str, Entry]) -> bool:
    """Whether an object is a generation config, and not a `config.json` with some of the same keys."""
    telling = {"do_sample", "repetition_penalty", "max_new_tokens", *_BOOKKEEPING}
    is_model = members.keys() & {"architectures", "model_type"}
    is_plain = members.keys() <= {*_SETTINGS, *_REASONS}
    return bool(members and not is_model and (members.keys() & telling or is_plain))


def read(document: Entry, found: Findings) -> None:
    members, draft = document.members(), Draft(found)
    if not members.keys() & {"do_sample", *_SETTINGS}:
        raise document.error(
            "this generation config holds no sampling settings, so there is no preset in it."
        )
    if (sampling := members.pop("do_sample", None)) and not sampling.boolean():
        draft.set("temperature", replace(sampling, value=0))
        if unused := members.pop("temperature", None):
            found.leave_out(unused, "do_sample is false, which means a temperature of 0")
    for key, entry in members.items():
        if key in _SETTINGS:
            draft.set(_SETTINGS[key], entry)
        elif key not in _BOOKKEEPING:
            found.leave_out(entry, _REASONS.get(key, NO_SUCH_SETTING))
    draft.finish(document, description="From a Hugging Face generation config.")
