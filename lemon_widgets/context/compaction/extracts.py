"""Extractive summaries, made without a model: the sentences that have the most names and numbers."""

import re

from lemon_widgets.context.tokens.counter import Count, clip

# A speaker and a text.
Line = tuple[str, str]

_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?:[ -][A-Z][a-z]+)*|\d[\d,.]*\d|`[^`\n]{1,40}`")
_OWN = re.compile(r"\b(?:my|our)\b", re.I)


def transcript(lines: list[Line]) -> str:
    return "\n".join(f"{speaker}: {text}" if speaker else text for speaker, text in lines)


def names_in(lines: list[Line]) -> list[str]:
    """The user's names and numbers."""
    found = (name for speaker, text in lines if speaker == "user" for name in _NAME.findall(text))
    return list(dict.fromkeys(found))


def extract(lines: list[Line], tokens: int, count: Count, earlier: str) -> str:
    """The whole sentences that seem to state the most, in their order and within `tokens`.

    The latest sentence on a subject may be a correction. So it goes before the others on that subject, and first of
    all if the `earlier` summary has that subject.
    """
    from lemon_widgets.context.recall.terms import keywords, sentences  # its patterns take long to compile

    # What the user said is what they expect to be remembered.
    asked = [line for line in lines if line[0] == "user"] or lines
    said = (
        transcript([(speaker, each.strip())])
        for speaker, text in asked
        for each in sentences(text)
        if each.strip()
    )
    candidates = dict.fromkeys(
        each if count(each) < tokens else clip(each, tokens // 2, count) for each in said
    )
    words = {each: set(keywords(each.removeprefix("user: "))) for each in (*sentences(earlier), *candidates)}
    order = list(words)

    def latest_on(sentence: str) -> list[str]:
        later = reversed(order[order.index(sentence) + 1 :])
        return [each for each in later if each in candidates and _restates(words[each], words[sentence])][:1]

    wanted = [latest_on(each) for each in sentences(earlier)]
    wanted += [[*latest_on(each), each] for each in sorted(candidates, key=_priority, reverse=True)]
    kept, free = set[str](), tokens
    for group in wanted:
        for sentence in (each for each in group if each not in kept):
            if (size := count(sentence) + 1) > free:
                break
            kept.add(sentence)
            free -= size
    return "\n".join(each for each in candidates if each in kept)


def _restates(later: set[str], earlier: set[str]) -> bool:
    shared = len(later & earlier)
    return shared >= 2 and 2 * shared >= len(earlier)


def _priority(sentence: str) -> tuple[bool, float, int]:
    """Statements come before questions, and then those densest in names, numbers and possessives."""
    facts = 2 * min(len(_NAME.findall(sentence)), 2) + bool(_OWN.search(sentence))
    return not sentence.endswith(("?", "？", "؟")), facts / len(sentence) ** 0.5, len(sentence)
