"""The memory that a loaded model takes: its weights, and the cache of its window."""

import bisect
from typing import Any

from lemon_widgets.backends.protocol import Shape
from lemon_widgets.presets.arguments import flags_in

# Bytes for each value, with the scale that a block of 32 shares.
_CACHE_TYPES = {
    "f32": 4,
    "q8_0": 34 / 32,
    "q5_1": 0.75,
    "q5_0": 22 / 32,
    "q4_1": 0.625,
    "q4_0": 18 / 32,
    "iq4_nl": 18 / 32,
}
# Every nth layer sees the whole window, where the header does not say. llama.cpp slides in no other architecture.
_PERIODS = {
    "gemma2": 2,
    "gemma3": 6,
    "gemma3n": 5,
    "gpt-oss": 2,
    "gptoss": 2,
    "cohere2": 4,
    "exaone4": 4,
    "olmo2": 4,
    "olmo3": 4,
}
_CACHES = [("key", "--cache-type-k"), ("value", "--cache-type-v")]
_SLOTS, _BATCH = 4, 512  # llama-server's defaults
_STEP = 256


def estimate(shape: Shape, window: int, arguments: str | None = None) -> int | None:
    """The bytes that a model takes with llama-server's `arguments`, or None if its header does not tell."""
    try:
        return shape.weights + round(_cache(shape.header, window, flags_in(arguments)))
    except (KeyError, TypeError, ValueError, ZeroDivisionError, IndexError):
        return None


def largest_window(shape: Shape, free: int, most: int, arguments: str | None) -> int:
    """The largest window up to `most` with which the model takes no more than `free` bytes."""
    sizes = range(_STEP, most + 1, _STEP)
    fitting = bisect.bisect(sizes, free, key=lambda size: estimate(shape, size, arguments) or 0)
    return most if fitting == len(sizes) else fitting * _STEP


def _cache(header: dict[str, Any], window: int, flags: dict[str, str]) -> float:
    """The bytes of the key-value cache, from a GGUF header."""
    architecture = header["general.architecture"]
    own = {key.removeprefix(f"{architecture}."): value for key, value in header.items()}
    heads = own["attention.head_count"]
    grouped, usual = own.get("attention.head_count_kv", heads), own["embedding_length"] // max(_listed(heads))
    slots = max(int(flags.get("--parallel", _SLOTS)), 1)
    reach = own.get("attention.sliding_window") or window
    short = min(window, reach * slots + int(flags.get("--ubatch-size", _BATCH)))
    pattern = own.get("attention.sliding_window_pattern") or _PERIODS.get(architecture, 1)
    # Latent attention reads its values from the cache of keys.
    caches = _CACHES[:1] if own.get("attention.key_length_mla") else _CACHES
    total = 0.0
    for layer in range(own["block_count"] - own.get("attention.shared_kv_layers", 0)):
        if (layer + 1) % own.get("full_attention_interval", 1):
            continue  # a recurrent layer, whose state does not grow
        slides = bool(pattern[layer] if isinstance(pattern, list) else (layer + 1) % pattern)
        cells = short if slides and "--swa-full" not in flags else window
        for part, flag in caches:
            length = own.get(f"attention.{part}_length", usual)
            length = own.get(f"attention.{part}_length_swa", length) if slides else length
            count = grouped[layer] if isinstance(grouped, list) else grouped
            total += cells * count * length * _CACHE_TYPES.get(flags.get(flag, ""), 2)
    return total


def _listed(value: Any) -> list[int]:
    return value if isinstance(value, list) else [value]
