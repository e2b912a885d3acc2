"""The INI file of llama-server's `--models-preset`.

`configparser` keeps no line numbers, and differs from llama.cpp on comments, indents and repeated sections.
"""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

from lemon_widgets.presets.importers import flags, json_entries
from lemon_widgets.presets.importers.draft import NO_MODEL_FILES, SAMPLING, Draft, Findings
from lemon_widgets.presets.importers.entry import BadLine, Entry

START = re.compile(r"\[|[\w.-]++[^\S\n]*+=")

_SHARED = "*"
_HEADER = re.compile(r"\[([^]]*)\]\s*([;#].*)?")
_PAIR = re.compile(r"([\w.-]++)\s*+=([^;#]*+)(.*)")

_ALIASES = {
    "ctx_size": "ctx-size c",
    "llamacpp_device": "device dev",
    "temperature": "temp",
    "max_tokens": "n-predict predict n",
    "seed": "s",
    "stop": "reverse-prompt r",
    "n_keep": "keep",
    "reasoning_effort": "reasoning-effort",
    "typical_p": "typical",
    "top_n_sigma": "top-nsigma",
    "mirostat_eta": "mirostat-lr",
    "mirostat_tau": "mirostat-ent",
    "dynatemp_exponent": "dynatemp-exp",
    "--batch-size": "b batch",
    "--cache-ram": "cram",
    "--cache-type-k": "ctk",
    "--cache-type-v": "ctv",
    "--cont-batching": "cb",
    "--cpu-moe": "cmoe",
    "--ctx-checkpoints": "ctxcp swa-checkpoints",
    "--fit-ctx": "fitc",
    "--flash-attn": "fa",
    "--kv-offload": "kvo",
    "--kv-unified": "kvu",
    "--main-gpu": "mg",
    "--n-cpu-moe": "ncmoe",
    "--n-gpu-layers": "gpu-layers ngl",
    "--override-tensor": "ot",
    "--parallel": "np n-parallel",
    "--reasoning": "rea",
    "--reasoning-budget": "think-budget",
    "--reasoning-format": "think",
    "--rope-scaling": "rope-scaling-type",
    "--split-mode": "sm",
    "--tensor-split": "ts",
    "--threads": "t",
    "--threads-batch": "tb",
    "--ubatch-size": "ub ubatch",
}
_SETTINGS = {
    **{setting.replace("_", "-"): setting for setting in SAMPLING},
    **{flag.removeprefix("--"): flag for flag in [*flags.VALUED, *flags.SWITCHES]},
    **{alias: setting for setting, aliases in _ALIASES.items() for alias in aliases.split()},
}
# The key that is written for each setting that is no flag.
KEYS = {setting: setting.replace("_", "-") for setting in SAMPLING if setting != "num_keep"} | {
    setting: aliases.split()[0]
    for setting, aliases in _ALIASES.items()
    if setting[0] != "-" and setting != "seed"
}
_NEGATED = {
    **{f"no-{name}": setting for name, setting in _SETTINGS.items() if setting in flags.SWITCHES},
    "nkvo": "--kv-offload",
    "nocb": "--cont-batching",
}
_REASONS = {
    "C": "a capital C is llama.cpp's CPU mask; for the context size, write c or ctx-size",
    **dict.fromkeys(["model", "m", "model-url", "mu", "hf-repo", "hf", "hfr", "hf-file"], NO_MODEL_FILES),
    **dict.fromkeys(["mmproj", "mm", "model-draft", "md", "spec-draft-model", "lora"], NO_MODEL_FILES),
    **dict.fromkeys(["host", "port", "api-key", "alias", "metrics"], "it is a setting of the server"),
    **dict.fromkeys(["load-on-startup", "stop-timeout"], "it is a setting of llama.cpp's router"),
    **dict.fromkeys(
        ["jinja", "no-jinja", "embedding", "embeddings", "rerank", "reranking"], "Lemonade reserves this flag"
    ),
}

_Section = tuple[Entry, list[Entry]]


def long_flag(flag: str) -> str:
    """The long name of a flag that is imported, and any other as it is."""
    setting = _SETTINGS.get(_name(flag), "")
    return setting if setting.startswith("--") else flag


def read(text: str, found: Findings) -> None:
    sections = _sections(text, found)
    names = {_name(entry.key) for _, entries in sections.values() for entry in entries}
    if not names & {*_SETTINGS, *_NEGATED, *_REASONS}:
        raise BadLine(None, "it looks like an INI file, but none of its keys is a known llama.cpp option.")
    shared = Draft(found)
    header, entries = sections.pop(_SHARED, (None, []))
    for entry in entries:
        _carry(entry, shared, found)
    if header and not sections:
        shared.finish(header)
    for name, (header, entries) in sections.items():
        draft = Draft(found, shared)
        for entry in entries:
            _carry(entry, draft, found)
        draft.finish(header, name)


def _sections(text: str, found: Findings) -> dict[str, _Section]:
    """The sections by name. Keys before the first header make one called "default", as in llama.cpp."""
    sections: dict[str, _Section] = {}
    name = "default"
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if (header := _HEADER.fullmatch(line)) and header[1].strip():
            name = header[1].strip()
            if name in sections:
                found.leave_out(sections[name][0], f"the section on line {number} replaces it")
            sections[name] = Entry(f"[{name}]", None, number), []
        elif line and line[0] not in ";#" and _name((entry := _pair(line, number)).key) != "version":
            sections.setdefault(name, (entry, []))[1].append(entry)
    return sections


def _pair(line: str, number: int) -> Entry:
    pair = _PAIR.fullmatch(line)
    if pair is None:
        raise BadLine(number, "expected [section], key = value or a comment.")
    key, value, comment = pair[1], pair[2].strip(), pair[3]
    if comment and value.startswith(("'", '"')) and value.count(value[0]) == 1 and _name(key) in _SETTINGS:
        raise BadLine(
            number, f"{comment[0]} ends the value of {key}, even inside quotes. Take it out of the value."
        )
    return Entry(key, value, number)


def _name(key: str) -> str:
    name = key.lstrip("-")
    # The one place where letter case matters: -C is the CPU mask and -c the context size.
    if name in ("C", "Cb"):
        return name
    return name.lower().replace("_", "-").removeprefix("llama-arg-")


def _carry(entry: Entry, draft: Draft, found: Findings) -> None:
    name = _name(entry.key)
    if name in _NEGATED:
        draft.set(_NEGATED[name], replace(entry, value=not entry.boolean()))
    elif name == "chat-template-kwargs":
        draft.set(_SETTINGS[name], json_entries.parse(entry.unquoted(), key=entry.key, first_line=entry.line))
    elif name == "chat-template-file" and not PureWindowsPath(entry.value).root:
        found.leave_out(entry, "its path is not absolute, and another server starts in another folder")
    elif name == "spec-type" and not set(flags.kinds_of_speculation(entry)) <= set(flags.SPECULATION):
        found.leave_out(entry, f"only these kinds work without a draft model: {', '.join(flags.SPECULATION)}")
    elif name in _SETTINGS:
        draft.set(_SETTINGS[name], entry)
    elif not (name == "jinja" and entry.boolean()):  # Jinja templates are on already
        found.leave_out(entry, _REASONS.get(name, "it is not among the llama.cpp options that are imported"))
