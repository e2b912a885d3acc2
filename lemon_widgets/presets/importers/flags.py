"""The llama-server flags that an import may put in `llamacpp_args`.

Only listed flags pass, with checked values: Lemonade unloads every model when a load fails on its
arguments. None of the flags that Lemonade reserves is listed.
"""

import shlex
from collections.abc import Callable
from dataclasses import replace

from lemon_widgets.presets.importers.entry import Entry

# A reader gives the flag's value, or None where the file asks for the server's default.
_Reader = Callable[[Entry], str | None]


def _count(least: int, *, unset: tuple[int, ...] = ()) -> _Reader:
    def read(entry: Entry) -> str | None:
        value = entry.whole()
        if value in unset:
            return None
        if not least <= value < 2**31:
            raise entry.must_be(f"from {least} to {2**31 - 1}")
        return str(value)

    return read


def _choice(*choices: str) -> _Reader:
    return lambda entry: entry.choice(*choices)


def _amount(entry: Entry) -> str:
    if entry.number() < 0:
        raise entry.must_be("0 or more")
    return str(abs(entry.number())).removesuffix(".0")


def _scale(entry: Entry) -> str | None:
    return _amount(entry) if entry.number() else None


def _shares(entry: Entry) -> str | None:
    if isinstance(entry.value, list):
        parts = entry.items()
    else:
        parts = [replace(entry, value=part) for part in entry.unquoted().replace("/", ",").split(",")]
    return ",".join(map(_amount, parts)) if any(part.number() for part in parts) else None


def _layers(entry: Entry) -> str | None:
    word = entry.unquoted().lower()
    return word if word in ("auto", "all") else _count(-2)(entry)


def _on_off_auto(entry: Entry) -> str:
    if entry.unquoted().lower() in ("auto", "-1"):
        return "auto"
    return "on" if entry.boolean() else "off"


def _text(entry: Entry) -> str | None:
    # Quoting would not help: Lemonade looks for flags after it has removed the quotes.
    if entry.text().startswith("-"):
        raise entry.must_be("a value, which cannot start with a dash")
    return entry.text() or None


# The kinds of speculative decoding that need no second model file.
SPECULATION = (
    "none",
    "draft-mtp",
    "ngram-simple",
    "ngram-map-k",
    "ngram-map-k4v",
    "ngram-mod",
    "ngram-cache",
)


def kinds_of_speculation(entry: Entry) -> list[str]:
    return [kind.strip() for kind in entry.unquoted().lower().split(",")]


_CACHE_TYPE = _choice("f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1")

VALUED: dict[str, _Reader] = {
    "--batch-size": _count(1),
    "--cache-ram": _count(-1),
    "--cache-reuse": _count(0),
    "--cache-type-k": _CACHE_TYPE,
    "--cache-type-v": _CACHE_TYPE,
    "--chat-template": _text,
    "--chat-template-file": _text,
    "--ctx-checkpoints": _count(0),
    "--fit": lambda entry: "on" if entry.boolean() else "off",
    "--fit-ctx": _count(0),
    "--flash-attn": _on_off_auto,
    "--main-gpu": _count(0),
    "--n-cpu-moe": _count(0),
    "--n-gpu-layers": _layers,
    "--numa": _choice("distribute", "isolate", "numactl"),
    "--override-kv": _text,
    "--override-tensor": _text,
    "--parallel": _count(1, unset=(-1,)),
    "--reasoning": _on_off_auto,
    "--reasoning-budget": _count(0, unset=(-1,)),
    "--reasoning-format": _choice("auto", "none", "deepseek", "deepseek-legacy"),
    "--rope-freq-base": _scale,
    "--rope-freq-scale": _scale,
    "--rope-scale": _scale,
    "--rope-scaling": _choice("none", "linear", "yarn"),
    "--spec-draft-n-max": _count(0),
    "--spec-type": lambda entry: ",".join(kinds_of_speculation(entry)),
    "--split-mode": _choice("none", "layer", "row", "tensor"),
    "--tensor-split": _shares,
    "--threads": _count(1, unset=(-1, 0)),
    "--threads-batch": _count(1, unset=(-1, 0)),
    "--ubatch-size": _count(1),
    "--yarn-orig-ctx": _count(1, unset=(0,)),
}

# What to write for true and for false; None where that is the default.
SWITCHES: dict[str, tuple[str | None, str | None]] = {
    "--cont-batching": (None, "--no-cont-batching"),
    "--context-shift": ("--context-shift", "--no-context-shift"),
    "--cpu-moe": ("--cpu-moe", None),
    "--kv-offload": (None, "--no-kv-offload"),
    "--kv-unified": ("--kv-unified", "--no-kv-unified"),
    "--mlock": ("--mlock", None),
    "--mmap": (None, "--no-mmap"),
    "--swa-full": ("--swa-full", None),
    "--warmup": (None, "--no-warmup"),
}


def argument(flag: str, entry: Entry) -> str | None:
    """The flag and its value as they go on a command line, or None if nothing needs saying."""
    if flag in SWITCHES:
        on, off = SWITCHES[flag]
        return on if entry.boolean() else off
    value = VALUED[flag](entry)
    return None if value is None else f"{flag} {shlex.quote(value)}"
