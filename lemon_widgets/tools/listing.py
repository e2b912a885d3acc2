"""Telling the model which tools exist, within a budget of tokens.

Sizes are plain estimates, which never drift, so the listing stays the same from request to request.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from lemon_widgets.context.tokens.estimate import estimate_tokens

_DESCRIPTION = 90  # characters
_HEADING_TOKENS = 16


def listing(
    descriptions: Mapping[str, str], parameters: Mapping[str, Iterable[str]], budget: int
) -> str | None:
    """Every tool with its parameters' names and its description, else with less, or None if not even the names fit."""
    lines = {name: _line(name, text) for name, text in descriptions.items()}
    # A model would take "name(a, b)" for the tool's name.
    forms = (
        "\n".join(
            f"{line} Takes: {', '.join(parameters[name]) or 'nothing'}" for name, line in lines.items()
        ),
        "\n".join(lines.values()),
        ", ".join(descriptions),
    )
    return next((text for text in forms if estimate_tokens(text) <= budget), None)


def best_matches(descriptions: Mapping[str, str], request: str, budget: int) -> list[str]:
    """A line for each of the tools that share the rarest words with `request`."""
    from lemon_widgets.context.recall.terms import keywords  # most catalogues fit their listing

    if not keywords(request):
        return []
    names = {name: _words(name) for name in descriptions}
    words = {name: names[name] | _words(text) for name, text in descriptions.items()}
    frequency = Counter(word for bag in words.values() for word in bag)
    wanted = _words(request)

    def score(name: str) -> float:
        return sum(
            math.log(len(words) / frequency[w]) * (3 if w in names[name] else 1) for w in wanted & words[name]
        )

    lines: list[str] = []
    free = budget - _HEADING_TOKENS
    for name in sorted(descriptions, key=score, reverse=True):
        line = _line(name, descriptions[name])
        if estimate_tokens("\n".join([*lines, line])) > free or (score(name) <= 0 and len(lines) >= 3):
            break
        lines.append(line)
    return lines


def _line(name: str, description: str) -> str:
    sentence = re.split(r"(?<=\.)\s|\n", description.strip(), maxsplit=1)[0]
    return f"{name}: {sentence[:_DESCRIPTION]}" if sentence else name


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return {re.sub(r"(ing|ed|es|e|s)$", "", word) or word for word in re.findall(r"[^\W_]+", spaced)}
