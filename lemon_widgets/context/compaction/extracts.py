"""What a stretch of conversation comes down to, found without a model."""

import re
from collections.abc import Callable

from lemon_widgets.context.tokens.counter import clip

Line = tuple[str, str]

_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?:[ -][A-Z][a-z]+)*|\d[\d,.]*\d|`[^`\n]{1,40}`")
_OWN = re.compile(r"\b(?:my|our)\b", re.I)


def written(lines: list[Line]) -> str:
    return "\n".join(f"{speaker}: {text}" if speaker else text for speaker, text in lines)


def names_in(lines: list[Line]) -> list[str]:
    """The user's names and numbers."""
    found = (name for speaker, text in lines if speaker == "user" for name in _NAME.findall(text))
    return list(dict.fromkeys(found))


def extract(lines: list[Line], tokens: int, count: Callable[[str], int]) -> str:
    """The whole sentences that seem to state the most, in their order and within `tokens`."""
    from lemon_widgets.context.recall.terms import sentences  # its patterns take long to compile

    # What the user said is what they expect to be remembered.
    asked = [line for line in lines if line[0] == "user"] or lines
    said = (
        written([(speaker, each.strip())])
        for speaker, text in asked
        for each in sentences(text)
        if each.strip()
    )
    candidates = dict.fromkeys(
        each if count(each) < tokens else clip(each, tokens // 2, count) for each in said
    )
    kept, room = set(), tokens
    for sentence in sorted(candidates, key=_worth, reverse=True):
        if (size := count(sentence) + 1) <= room:
            kept.add(sentence)
            room -= size
    return "\n".join(each for each in candidates if each in kept)


def _worth(sentence: str) -> tuple[bool, float, int]:
    signs = 2 * min(len(_NAME.findall(sentence)), 2) + bool(_OWN.search(sentence))
    return not sentence.endswith(("?", "？", "؟")), signs / len(sentence) ** 0.5, len(sentence)
