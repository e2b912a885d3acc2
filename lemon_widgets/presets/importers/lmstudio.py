"""LM Studio's presets since version 0.3: two lists of `{key, value}` fields."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lemon_widgets.presets.importers.draft import (
    NO_MODEL_FILES,
    NO_SUCH_SETTING,
    OWN_TEMPLATE,
    Draft,
    Findings,
)
from lemon_widgets.presets.importers.entry import BadLine, Entry

# More than any model has, which every llama.cpp build reads as "all".
ALL_LAYERS = 999

# Load comes first, so that a prediction's seed or thread count wins.
_LISTS = ("load", "operation")
_BOOKKEEPING = {"identifier", "changed", "importedtimestamp"}
SPELLED = {
    "llm.prediction.systemPrompt": "system_prompt",
    "llm.prediction.temperature": "temperature",
    "llm.prediction.topKSampling": "top_k",
    "llm.prediction.topPSampling": "top_p",
    "llm.prediction.minPSampling": "min_p",
    "llm.prediction.repeatPenalty": "repeat_penalty",
    "llm.prediction.maxPredictedTokens": "max_tokens",
    "llm.prediction.maxTokens": "max_tokens",
    "llm.prediction.stopStrings": "stop",
    "llm.prediction.seed": "seed",
    "llm.prediction.llama.presencePenalty": "presence_penalty",
    "llm.prediction.llama.frequencyPenalty": "frequency_penalty",
    "llm.prediction.llama.locallyTypicalSampling": "typical_p",
    "llm.prediction.llama.xtcProbability": "xtc_probability",
    "llm.prediction.llama.xtcThreshold": "xtc_threshold",
    "llm.prediction.llama.cpuThreads": "--threads",
    "llm.load.contextLength": "ctx_size",
    "llm.load.seed": "seed",
    "llm.load.numParallelSessions": "--parallel",
    "llm.load.offloadKVCacheToGpu": "--kv-offload",
    "llm.load.useUnifiedKvCache": "--kv-unified",
    "llm.load.llama.cpuThreadPoolSize": "--threads",
    "llm.load.llama.evalBatchSize": "--batch-size",
    "llm.load.llama.physicalBatchSize": "--ubatch-size",
    "llm.load.llama.flashAttention": "--flash-attn",
    "llm.load.llama.kCacheQuantizationType": "--cache-type-k",
    "llm.load.llama.vCacheQuantizationType": "--cache-type-v",
    "llm.load.llama.keepModelInMemory": "--mlock",
    "llm.load.llama.tryMmap": "--mmap",
    "llm.load.llama.ropeFrequencyBase": "--rope-freq-base",
    "llm.load.llama.ropeFrequencyScale": "--rope-freq-scale",
}
# LM Studio writes these as a value with a tick.
TICKED = re.compile(
    r"(topP|minP|Typical)Sampling|Penalty|maxPredicted|seed|xtc|QuantizationType|ropeFrequency"
)
_SETTINGS = {key.lower(): setting for key, setting in SPELLED.items()}
# An unticked box turns these samplers off, whereas a server that is told nothing has them on.
_OFF = {"min_p": 0, "top_p": 1, "repeat_penalty": 1}
_MIROSTAT = {"version": "mirostat", "learningrate": "mirostat_eta", "targetentropy": "mirostat_tau"}
# Values that ask for nothing, so nothing is lost with them.
_IDLE: dict[str, Any] = {
    "llm.prediction.tools": {"type": "none"},
    "llm.load.numexperts": 0,
    "llm.load.llama.usefp16forkvcache": True,
}
_REASONS = {
    "llm.prediction.prompttemplate": OWN_TEMPLATE,
    "llm.prediction.speculativedecoding.draftmodel": NO_MODEL_FILES,
    "llm.prediction.contextoverflowpolicy": "the session decides what to do when the context is full",
}


def fits(members: dict[str, Entry]) -> bool:
    return any(key in members for key in _LISTS)


def read(document: Entry, found: Findings) -> None:
    members = document.members()
    draft = Draft(found)
    for group in [members.pop(key) for key in _LISTS if key in members]:
        for entry in _fields(group, found):
            _carry(entry, draft, found)
    finish(document, members, draft, found)


def finish(document: Entry, others: dict[str, Entry], draft: Draft, found: Findings) -> None:
    """Add the preset, given the members of its object that hold no settings."""
    labels = {key: others[key].text() for key in ("name", "description") if key in others}
    for key, entry in others.items():
        if key not in labels and key not in _BOOKKEEPING:
            found.leave_out(entry)
    draft.finish(document, **labels)


def _fields(group: Entry, found: Findings) -> Iterator[Entry]:
    """The fields that ask for something, each as an entry under its own key."""
    members = group.members()
    for field in members.pop("fields").items() if "fields" in members else ():
        parts = field.members()
        if "key" not in parts or "value" not in {child.key.lower() for child in field.children}:
            raise field.error('a field needs a "key" and a "value".')
        key = parts["key"].text()
        off = _OFF.get(_SETTINGS.get(key.strip().lower(), ""))
        if "value" in parts and not (entry := _unwrapped(parts["value"], off)).empty:
            yield replace(entry, key=key)
    for entry in members.values():
        found.leave_out(entry)


def _unwrapped(entry: Entry, off: int | None) -> Entry:
    if not isinstance(entry.value, dict) or "checked" not in (parts := entry.members()):
        return entry
    if not parts["checked"].boolean():
        return Entry(entry.key, off, entry.line)
    if "value" not in parts:
        raise entry.error('a checked field needs a "value".')
    return parts["value"]


def _carry(entry: Entry, draft: Draft, found: Findings) -> None:
    key = entry.key.strip().lower()
    if key in _SETTINGS:
        draft.set(_SETTINGS[key], entry)
    elif key.endswith(".enablethinking"):
        draft.set("enable_thinking", entry)
    elif key.endswith(".reasoningeffort"):
        draft.set("reasoning_effort", entry)
    elif key == "llm.load.llama.acceleration.offloadratio":
        _carry_offload(entry, draft, found)
    elif key == "llm.prediction.llama.mirostatsampling":
        _carry_mirostat(entry, draft, found)
    elif key == "llm.prediction.structured":
        _carry_schema(entry, draft, found)
    elif entry.value != _IDLE.get(key):
        found.leave_out(entry, _REASONS.get(key, NO_SUCH_SETTING))


def _carry_schema(entry: Entry, draft: Draft, found: Findings) -> None:
    """Take the reply's schema if it can be used. LM Studio also keeps one that is switched off or half typed."""
    members = entry.members()
    if "type" in members and members["type"].value == "none":
        return
    schema = members["jsonschema"].value if "jsonschema" in members else None
    try:
        value = json.loads(schema) if isinstance(schema, str) else schema
        draft.set("reply_schema", replace(entry, value=value if isinstance(value, dict) else {}))
    except (ValueError, RecursionError, BadLine):
        found.leave_out(entry, "it holds no valid JSON Schema")


def _carry_offload(entry: Entry, draft: Draft, found: Findings) -> None:
    word = entry.unquoted().lower()
    ratio = 1 if word == "max" else 0 if word == "off" else entry.number()
    if not 0 <= ratio <= 1:
        raise entry.must_be("from 0 to 1")
    if ratio in (0, 1):
        draft.set("--n-gpu-layers", replace(entry, value=ALL_LAYERS if ratio else 0))
    else:
        found.leave_out(entry, "it is a share of the layers, and llama.cpp needs their number")


def _carry_mirostat(entry: Entry, draft: Draft, found: Findings) -> None:
    for key, part in entry.members().items():
        if key in _MIROSTAT:
            draft.set(_MIROSTAT[key], part)
        else:
            found.leave_out(part)
