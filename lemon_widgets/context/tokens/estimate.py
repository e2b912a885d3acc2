"""An estimate of a text's tokens, for servers that offer no tokenizer.

Each byte is mapped to a class, and short patterns of classes are counted, so no loop runs per character.
The costs were fitted to SmolLM2's tokenizer, whose small English vocabulary makes it a pessimistic one.
"""

import math
import string
from collections.abc import Iterable


def _classes(members: dict[str, Iterable[int]]) -> bytes:
    """A table for `bytes.translate`. Bytes in no class become "?"."""
    names = {byte: ord(name) for name, group in members.items() for byte in group}
    return bytes(names.get(byte, ord("?")) for byte in range(256))


_LOWER, _UPPER = string.ascii_lowercase.encode(), string.ascii_uppercase.encode()
_DIGITS, _PUNCTUATION = string.digits.encode(), string.punctuation.encode()

# Tokenizers first split text into runs of letters, digits, punctuation and white space.
_RUNS = _classes({"a": _LOWER + _UPPER, "0": _DIGITS, ".": _PUNCTUATION, " ": b" ", "n": b"\n\t\r"})
_RUN_COSTS = {
    b"a": 0.07,
    b" a": 0.87,  # this and the next four start a word
    b".a": 0.85,
    b"0a": 1.53,
    b"na": 0.3,
    b"?a": 0.55,
    b"aaaaaaaa": 1.18,
    b"0": 1.0,
    b" 0": 1.0,  # a digit does not absorb the space before it
    b".": 0.98,
    b"..": -0.8,
    b"....": 0.93,
    b"n": 0.98,
    b"        ": -0.44,
    b"  a": 0.39,
    b" ?": 0.5,
}

# Spelling tells words of English, which are mostly one token, from other languages and from noise:
# rare letters, final vowels, piles of consonants and changes of case.
_SPELLING = _classes(
    {"c": _LOWER, "e": b"ey", "a": b"aiou", "k": b"jkqxz", "A": _UPPER, " ": b" \n" + _PUNCTUATION}
)
_SPELLING_COSTS = {
    b"k": 1.64,
    b"a": -0.12,
    b"a ": 0.68,
    b"aca": 0.47,
    b"cccc": 2.29,
    b"AA": 0.23,
    b"AAAAAAAAAAAA": 3.0,
    b"cA": 0.91,
    b"AAc": 2.48,
    b" A": 0.32,
}

# The first byte of a UTF-8 character tells its script.
_SCRIPTS = _classes(
    {
        "2": range(0xC0, 0xE0),
        "3": range(0xE0, 0xF0),
        "4": range(0xF0, 0x100),
        "1": set(range(0x20)) - set(b"\n\t\r") | {0x7F},
        "l": range(0xC2, 0xC6),
        "g": b"\xce\xcf",
        "c": b"\xd0\xd1",
        "s": b"\xd7\xd8\xd9",
        "p": b"\xe2",
        "k": b"\xe3",
        "h": range(0xE4, 0xEA),
        "o": range(0xEA, 0xEE),
    }
)
_SCRIPT_COSTS = {
    b"1": 1.0,  # control characters and scripts that are not listed go byte by byte
    b"2": 2.0,
    b"3": 3.0,
    b"4": 3.0,  # mostly emoji
    b"l": 1.86,  # accented Latin
    b"g": 0.99,  # Greek
    b"c": 0.9,  # Cyrillic
    b"s": 1.19,  # Hebrew and Arabic
    b"p": 2.0,  # symbols
    b"k": 1.87,  # kana
    b"h": 1.98,  # Chinese
    b"o": 2.87,  # Korean
}

# Letters typical of English, or of its closest neighbours, and punctuation that merges.
_ADJUSTMENTS = {
    b"aa": 2.69,
    b"en ": 3.56,
    b"th": -1.0,
    b"ing": -1.2,
    b"you": -0.5,
    b"wh": -0.5,
    b" and ": -0.5,
    b" of ": -0.5,
    b" to ": -0.3,
    b"y ": -0.8,
    b"ed ": -1.2,
    b"tion": -1.2,
    b'":': -0.29,
    b"----": -2.0,
    b"====": -2.0,
}
_BLOCK_ADJUSTMENTS = {
    b"\xe0\xa4": -1.88,  # Devanagari
    b"\xe0\xa5": -0.59,
    b"\xe0\xa6": -0.84,  # Bengali
    b"\xe0\xb8": -1.1,  # Thai
    b"\xe1\xbb": -0.36,  # Vietnamese
    b"\xe2\x80": -1.0,  # curly quotes and dashes
}


def estimate_tokens(text: str) -> int:
    """Estimate how many tokens `text` takes, erring on the high side, but never above its UTF-8 bytes."""
    data = text.encode("utf-8", "surrogatepass")
    # The leading space makes the first word count like any other.
    runs = (b" " + data).translate(_RUNS)
    tokens = _cost(runs, _RUN_COSTS) + _cost(data.translate(_SPELLING), _SPELLING_COSTS)
    tokens += _cost(data, _ADJUSTMENTS)
    if b"?" in runs:
        tokens += _cost(data.translate(_SCRIPTS), _SCRIPT_COSTS) + _cost(data, _BLOCK_ADJUSTMENTS)
    # Discounts must not make a repetitive text free.
    return min(len(data), math.ceil(max(tokens, runs.count(b" a") + runs.count(b"na"), len(data) / 8)))


def _cost(data: bytes, costs: dict[bytes, float]) -> float:
    return sum(data.count(pattern) * cost for pattern, cost in costs.items())
