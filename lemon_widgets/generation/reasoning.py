"""Telling reasoning from the answer, where a server leaves the model's own marks in the text."""

import re

_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}


def split_reasoning(text: str, *, is_whole: bool, is_parsed: bool) -> tuple[str, str]:
    """The reasoning in a reply's text, and the answer. `is_parsed` says that the server has sent reasoning apart."""
    start = text.lstrip()
    for opening, closing in _MARKS.items():
        if start.startswith(opening):
            thought, _, answer = start.removeprefix(opening).partition(closing)
            return thought.strip(), answer.lstrip()
        if start and not is_whole and opening.startswith(start):
            return "", ""
        # Some chat templates write the opening mark themselves, so that only the closing one arrives.
        if closing in start and (found := _closing(start, opening, closing)):
            thought = start[: found.start()]
            if not (is_parsed and thought):
                return thought.strip(), start[found.end() :].lstrip()
    return "", text


def _closing(text: str, opening: str, closing: str) -> re.Match[str] | None:
    """The mark that ends reasoning. One in code, in quotes or between words is the answer's own text."""
    mark = re.escape(closing)
    for found in re.finditer(rf"""(?<![ "']){mark}|{mark}(?=\n)""", text):
        before = text[: found.start()]
        if opening not in before and before.count("`") % 2 == 0:
            return found
    return None
