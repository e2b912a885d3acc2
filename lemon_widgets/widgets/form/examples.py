"""The Examples box. A question that is typed as a text is a row's value, and goes through the prompt as rows do."""

from typing import Any

from lemon_widgets.context.examples import answer_text
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.schemas.structure import structure_of

# The third item of a line whose question is sent without the prompt, as a text that code has given is.
AS_IS = "as is"


def as_typed(preset: Preset) -> list[tuple[Any, ...]]:
    """The box's lines, with a row of the prompt's one column as just its text."""
    names = Template(preset.prompt).names if preset.prompt else []

    def line(question: Any, answer: Any) -> tuple[Any, ...]:
        if isinstance(question, str):
            return (question, answer, AS_IS) if names else (question, answer)
        [text, *_] = question.values()
        is_plain = len(names) == 1 and isinstance(text, str) and text.strip()
        return text if is_plain and as_row(text, names) == question else question, answer

    return [line(*example) for example in preset.examples]


def as_row(text: str, names: list[str]) -> dict[str, str]:
    return {names[0] or "text": text}


def problems_of(preset: Preset) -> dict[str, str]:
    """A sentence for each box that does not suit the prompt, the schema and the examples."""
    template, structure = (
        Template(preset.prompt) if preset.prompt else None,
        structure_of(preset.reply_schema),
    )
    structure = structure.in_plain_words(()) if structure and structure.is_label else structure
    problems, answers = {}, set()
    for number, (question, answer) in enumerate(preset.examples, 1):
        try:
            if template and isinstance(question, dict):
                template.filled(question)
            answers.add(answer_text(answer, structure))
        except LemonError as error:
            problems["examples"] = f"Example {number:,}: {error}"
            break
    if structure and (labels := structure.asked_for):
        for name in preset.label_bias:
            if name not in labels.names and labels.find(name) is None:
                problems["label_bias"] = f"{name!r:.60} is none of the labels. {suggest(name, labels.names)}"
    elif structure and preset.label_bias:
        problems["label_bias"] = "The schema is not one of labels, so a bias would have no effect."
    can_fit = structure and structure.asked_for and (len(answers) > 1 or "examples" in problems)
    if preset.ask_share is not None and not can_fit:
        problems["ask_share"] = "A classifier needs a schema of labels, and examples of two or more."
    return problems
