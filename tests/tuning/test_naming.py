"""A tuning's result is named after its task."""

import pytest

from lemon_widgets import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.tuning.naming import result_name

PROMPT = "Odd or even: {text}"


@pytest.mark.parametrize(
    ("start", "prompt", "expected", "name"),
    [
        (Preset(name="Numbers", prompt=PROMPT), PROMPT, "kind", "Numbers, tuned for kind"),
        (Preset(name="Kind", prompt=PROMPT), PROMPT, "kind", "Kind, tuned"),
        (Preset(name="Default"), PROMPT, "kind", "Odd or even, tuned for kind"),
        (Preset(prompt=PROMPT), PROMPT, ["odd", "even"], "Odd or even, tuned"),
        (Preset(name="Kind, tuned", prompt=PROMPT), "Mood? {text}", "mood", "Mood, tuned"),
        (Preset(name="Kind, tuned", prompt=PROMPT), PROMPT, "kind", "Kind, tuned (2)"),
        (Preset(name="Tuned for kind (2)", prompt="{text}"), "{text}", "kind", "Tuned for kind (3)"),
        (Preset(), "{text}", "kind", "Tuned for kind"),
        (Preset(), "word " * 50 + "{text}", "kind", "word " * 5 + "word, tuned for kind"),
    ],
)
def test_the_name_says_the_task(start, prompt, expected, name):
    assert result_name(start, Template(prompt), expected) == name
