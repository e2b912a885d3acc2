"""A preset's examples as the turns that a model is shown."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.errors import InvalidReply, LemonError, PresetError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.schemas.structure import Structure

_SHOWN_BESIDE_A_CLASSIFIER = 16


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


def most_shown(preset: Preset) -> int:
    """How many fixed examples the model is shown. Beside a classifier, which learns from all, a few are enough."""
    if preset.max_examples is None and preset.ask_share is None:
        return len(preset.examples)
    return _SHOWN_BESIDE_A_CLASSIFIER if preset.max_examples is None else preset.max_examples


def shown_places(examples: Sequence[Example], most: int) -> tuple[int, ...]:
    """The places of at most so many examples: one of each answer in turn, mixed in a way that their texts decide."""
    if most >= len(examples):
        return tuple(range(len(examples)))
    digests, by_answer = list(map(fingerprint, examples)), dict[str, list[int]]()
    for place in sorted(range(len(examples)), key=digests.__getitem__):
        by_answer.setdefault(examples[place].answer, []).append(place)
    turns = itertools.zip_longest(*by_answer.values())
    chosen = [place for turn in turns for place in turn if place is not None][:most]
    return tuple(sorted(chosen, key=lambda place: digests[place][::-1]))


def sent_examples(preset: Preset, structure: Structure | None) -> list[Example]:
    """The examples that a request has, or with `nearest` those that it picks from."""
    examples = examples_of(preset, structure)
    return examples if preset.nearest else [examples[at] for at in shown_places(examples, most_shown(preset))]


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
    text = json.dumps(answer, ensure_ascii=False)
    if not isinstance(answer, dict) or answer.keys() >= set(
        fields
    ):  # a table may have only some of the fields
        try:
            structure.parse(text)
        except InvalidReply as invalid:
            raise LemonError(f"its answer {invalid.fault}.") from None
    return text
