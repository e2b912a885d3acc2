"""LM Studio 0.2's `*.preset.json`."""

from dataclasses import replace
from typing import Any

from lemon_widgets.presets.importers import lmstudio
from lemon_widgets.presets.importers.draft import (
    NO_MODEL_FILES,
    NO_SUCH_SETTING,
    OWN_TEMPLATE,
    SAMPLING,
    Draft,
    Findings,
)
from lemon_widgets.presets.importers.entry import Entry

_GROUPS = ("load_params", "inference_params")
_SETTINGS = {
    **{setting: setting for setting in SAMPLING},
    "temp": "temperature",
    "n_predict": "max_tokens",
    "pre_prompt": "system_prompt",
    "n_ctx": "ctx_size",
    "n_batch": "--batch-size",
    "n_gpu_layers": "--n-gpu-layers",
    "n_threads": "--threads",
    "main_gpu": "--main-gpu",
    "tensor_split": "--tensor-split",
    "use_mmap": "--mmap",
    "use_mlock": "--mlock",
    "rope_freq_base": "--rope-freq-base",
    "rope_freq_scale": "--rope-freq-scale",
}
# An export spells out every option. At these values one asks for nothing, and would only fill the diff.
_IDLE: dict[str, Any] = {
    "seed": -1,
    **dict.fromkeys(["main_gpu", "n_keep", "mirostat", "num_experts_used"], 0),
    **dict.fromkeys(["tfs_z", "typical_p"], 1),
    **dict.fromkeys(["f16_kv", "memory_f16", "penalize_nl"], True),
    **dict.fromkeys(["logits_all", "vocab_only", "multiline_input", "no_kv_offload"], False),
    "repeat_last_n": 64,
    "mirostat_tau": 5,
    "mirostat_eta": 0.1,
}
_REASONS = {
    **dict.fromkeys(["input_prefix", "input_suffix", "pre_prompt_prefix", "pre_prompt_suffix"], OWN_TEMPLATE),
    **dict.fromkeys(["lora_adapter", "lora_base"], NO_MODEL_FILES),
    "antiprompt": "it ends a turn in the file's own template, which is not used; set stop if you want it",
    "logit_bias": "its token numbers fit only one model",
}


def fits(members: dict[str, Entry]) -> bool:
    return any(key in members for key in _GROUPS)


def read(document: Entry, found: Findings) -> None:
    members = document.members()
    draft = Draft(found)
    for group in [members.pop(key) for key in _GROUPS if key in members]:
        for key, entry in group.members().items():
            if not _idle(key, entry):
                _carry(key, entry, draft, found)
    lmstudio.finish(document, members, draft, found)


def _idle(key: str, entry: Entry) -> bool:
    if entry.empty or key not in _IDLE:
        return entry.empty
    value = entry.boolean() if isinstance(_IDLE[key], bool) else entry.number()
    return bool(value == _IDLE[key])


def _carry(key: str, entry: Entry, draft: Draft, found: Findings) -> None:
    # Here -1 means every layer; to llama.cpp it now means "as many as fit".
    if key == "n_gpu_layers" and entry.whole() == -1:
        entry = replace(entry, value=lmstudio.ALL_LAYERS)
    if key in _SETTINGS:
        draft.set(_SETTINGS[key], entry)
    elif key == "no_kv_offload":
        draft.set("--kv-offload", replace(entry, value=not entry.boolean()))
    else:
        found.leave_out(entry, _REASONS.get(key, NO_SUCH_SETTING))
