"""A preset's examples as the turns that a model is shown."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from lemon_widgets.errors import InvalidReply, LemonError, PresetError
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.schemas.structure import Structure


class Example(NamedTuple):
    question: str
    answer: str


def examples_of(preset: Preset, structure: Structure | None) -> list[Example]:
    """Raises `PresetError` for one that does not suit the prompt or the labels."""
    examples, template = [], Template(preset.prompt) if preset.prompt and preset.examples else None
    for number, (question, answer) in enumerate(preset.examples, 1):
        try:
            examples.append(Example(_question(question, template), answer_text(answer, structure)))
        except LemonError as error:
            raise PresetError(
                f"Example {number:,} of the preset {preset.name} does not suit this call: {error} "
                "Mend it, or pass another preset."
            ) from None
    return examples


def as_messages(examples: Iterable[Example]) -> list[Message]:
    pairs = ((Message.of("user", asked), Message.of("assistant", answer)) for asked, answer in examples)
    return [message for pair in pairs for message in pair]


def _question(question: str | dict[str, Any], template: Template | None) -> str:
    if isinstance(question, str):
        return question
    if template:
        return template.filled(question)
    if len(question) == 1:
        return str(*question.values())
    return "\n".join(f"{name}: {value}" for name, value in question.items() if value is not None)


def answer_text(answer: Any, structure: Structure | None) -> str:
    """An answer in the form that the model is asked for."""
    if structure is None:
        return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    if isinstance(answer, str):  # it may be JSON already
        with contextlib.suppress(InvalidReply):
            structure.parse(answer)
            if not structure.asked_for:
                return answer
            answer = json.loads(answer) if answer.startswith(("{", '"')) else answer
    if labels := structure.asked_for:
        if (index := labels.find(answer)) is None:
            raise LemonError(f"its answer {name_of(answer)!r:.60} is none of the labels.")
        return labels.words(index)[0]
    if len(fields := structure.fields) == 1 and not (isinstance(answer, dict) and fields[0] in answer):
        answer = {fields[0]: answer}
    if isinstance(answer, dict):
        answer = {name: answer[name] for name in fields if name in answer} | answer
    return json.dumps(answer, ensure_ascii=False)
