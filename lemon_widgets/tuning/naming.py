"""The name of a tuning's result."""

import re
import textwrap
from typing import Any

from lemon_widgets.presets.preset import Preset, id_for
from lemon_widgets.presets.template import Template

_MOST_OF_A_PROMPT = 30
_TUNED = re.compile(r"(.*\b[Tt]uned(?: for .*?)?)(?: \((\d+)\))?")


def result_name(start: Preset, prompt: Template, expected: Any) -> str:
    """A name that says the task, so that saving the result replaces neither `start` nor another task's result.

    The task is `start`'s name if that preset holds the prompt, and else the prompt's first words. The column
    of right answers follows: "Tickets, tuned for team".
    """
    is_own = start.prompt == prompt.text and start.name != Preset().name
    if is_own and (tuned := _TUNED.fullmatch(start.name)):
        return f"{tuned[1]} ({int(tuned[2] or 1) + 1})"
    words = " ".join(re.findall(r"\w[\w'’-]*", " ".join(prompt.parts)))
    task = start.name if is_own else next(iter(textwrap.wrap(words, _MOST_OF_A_PROMPT)), "")
    column = f" for {expected}" if isinstance(expected, str) and id_for(expected) != id_for(task) else ""
    return f"{task}, tuned{column}" if task else f"Tuned{column}"
