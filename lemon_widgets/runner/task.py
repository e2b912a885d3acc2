"""Making requests of a call's prompts under one preset: their wording, their examples, and their keys in the file."""

import functools
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.calls.call import Call
from lemon_widgets.context.examples import Example, examples_of, most_shown, shown_places
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.errors import InvalidReply, LemonError, PresetError, suggest
from lemon_widgets.generation.completion import only_reasoning
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.combining import Combination, Prediction
from lemon_widgets.labels.predicting import Predictor, TrainingSet
from lemon_widgets.labels.twins import twins
from lemon_widgets.loop import in_thread
from lemon_widgets.media.embedding import example_vectors
from lemon_widgets.messages import Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import TASK_FIELDS, Preset, with_changes
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.presets.template import Template, values_in
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.storage.records import AskedFor

# A prompt is a message only where it has attachments, which few of a table's many rows do.
Asked = str | Message


def text_of(asked: Asked) -> str:
    return asked if isinstance(asked, str) else asked.text


class BatchRequest(NamedTuple):
    """One prompt outside the conversation, with all that is sent along. `preset` is as the server gets it."""

    asked: Asked
    preset: Preset
    structure: Structure | None = None
    asked_for: AskedFor = "reply"
    # Without one, the session's model answers.
    model: str = ""
    # The examples that are sent, and their places in the preset unless they are all of its own.
    examples: Sequence[Example] = ()
    shown: tuple[int, ...] | None = None
    # Which sample of the request this is, and which of several equal rows.
    repeat: int = 0
    copy: int = 0
    key: str = ""
    # What made it. `verify` has no task, and instead makes the prompt again as it was recorded.
    task: "Task | None" = None
    recorded_prompt: Callable[[Target, PromptLimits], Awaitable[Prompt]] | None = None
    # With `ask_share`: what the classifier says of the prompt, and how that is combined with the model's reply.
    prediction: Prediction | None = None
    combination: Combination | None = None

    @property
    def needs_model(self) -> bool:
        return not self.combination or bool(self.prediction and self.combination.asks(self.prediction))

    @property
    def prompt(self) -> str:
        return text_of(self.asked)

    @property
    def message(self) -> Message:
        return Message("user", (Text(self.asked),)) if isinstance(self.asked, str) else self.asked

    @property
    def identity(self) -> Any:
        return self.asked if isinstance(self.asked, str) else self.asked.identity

    @property
    def settings(self) -> Hashable:
        """Equal for requests that differ only in their prompts. A preset's identity is far quicker to compare than its content."""
        return self.model, id(self.preset), self.asked_for, self.structure and self.structure.id

    def check_not_blank(self, text: str, finish_reason: str | None) -> None:
        """A row of a table needs an answer, and so does a label. The reply to one question may be reasoning alone."""
        if not text.strip() and self.task and (self.task.is_table or self.asked_for != "reply"):
            fault = only_reasoning(finish_reason)
            raise InvalidReply(f"The reply {fault}.", text=text, fault=fault)


class Task:
    """A preset with a prompt template and a schema, which makes a request of each prompt.

    Making one checks that the preset suits the schema. A key is a digest of a request's content alone. Session
    files hold the keys, so they must never change.
    """

    def __init__(
        self,
        preset: Preset,
        structure: Structure | None,
        template: Template | None = None,
        *,
        is_table: bool = True,
        confidence: bool = False,
    ) -> None:
        """`template` takes the place of the preset's prompt. A label is asked for in plain words, but for one question with random sampling."""
        self.preset, self.template, self.is_table, self.confidence = preset, template, is_table, confidence
        sampling, prompt_with_labels = preset.sampling, None
        is_sample = sampling.is_random or sampling.extra.get("logprobs")
        if structure and structure.is_label and (is_table or not is_sample):
            if not (preset.examples and (preset.nearest or most_shown(preset))):
                prompt_with_labels = template.text if template else preset.prompt or "{text}"
            structure = in_plain_words(structure, prompt_with_labels)
        labels = structure and structure.asked_for
        if confidence and not (structure and structure.labels):
            raise LemonError(
                "confidence=True needs a schema with labels: a Literal, an enum or a boolean, or a field of one."
            )
        self.structure = structure
        self.asked_for: AskedFor = "label" if labels else "confidence" if confidence else "reply"
        self._examples = examples_of(
            preset.replace(prompt=template.text) if template and preset.examples else preset, structure
        )
        self.sets_temperature = bool(structure and (is_table or labels)) and sampling.temperature is None
        self.combination = self._combination()
        changes: dict[str, Any] = dict.fromkeys(TASK_FIELDS) | {
            "prompt": prompt_with_labels,
            "label_bias": None if self.combination else self._bias(),
        }
        self._sent = with_changes(preset, **changes, **({"temperature": 0} if self.sets_temperature else {}))
        # No tools are sent, so the choice of MCP servers cannot change a reply.
        digest = preset_digest(with_changes(self._sent, mcp_server_ids=None))
        verb = "ask" if self.asked_for == "reply" else self.asked_for
        self._shared = [verb, digest, structure and structure.digest]

    def _bias(self) -> dict[str, float] | None:
        """The preset's bias by the labels' own names, where it applies."""
        if not (self.structure and (labels := self.structure.asked_for)):
            return None
        bias = {}
        for name, number in self.preset.label_bias.items():
            found = labels.names.index(name) if name in labels.names else labels.find(name)
            if found is None:
                raise PresetError(
                    f"The preset {self.preset.name} has a label_bias for {name!r:.60}, which is none of the labels. "
                    f"{suggest(name, labels.names)}"
                )
            bias[labels.names[found]] = number
        return bias or None

    def _combination(self) -> Combination | None:
        """One question that asks for no label does without the classifier."""
        preset, labels = self.preset, self.structure and self.structure.asked_for
        if preset.ask_share is None or not (labels or self.is_table):
            return None
        if not (labels and len({example.answer for example in self._examples}) > 1):
            raise PresetError(
                f"The preset {preset.name} has an ask_share, which needs a schema of labels, and examples of two "
                "or more labels for the classifier to learn from. Add those with with_examples(), or unset it."
            )
        return Combination.of(preset, labels.names, self._bias() or {})

    async def requests(
        self,
        call: Call,
        prompts: Sequence[Asked],
        model: str = "",
        *,
        is_scored: bool = False,
        fresh: bool = False,
        may_ask: bool = True,
    ) -> list[BatchRequest]:
        """A request for each prompt. One that `is_scored` gets no example that is the same text, or nearly so.

        Without `may_ask`, the server is asked for no vectors, and the classifier's answers are the recorded ones.
        """
        hidden = await self._twins(prompts) if is_scored and self._examples else [()] * len(prompts)
        requests = [
            BatchRequest(
                asked,
                self._sent,
                self.structure,
                self.asked_for,
                model,
                task=self,
                prediction=prediction,
                combination=self.combination,
            )
            for asked, prediction in zip(
                prompts, await self._predictions(call, prompts, hidden, fresh, may_ask), strict=True
            )
        ]
        rows = [row for row, request in enumerate(requests) if request.needs_model]
        embed = example_vectors(call, self.preset, may_ask=may_ask)
        shown = await self._shown([requests[row] for row in rows], [hidden[row] for row in rows], embed)
        # The file gets the examples that are sent, as filled-in prompts and not as whole rows.
        sent = sorted({index for own in set(shown) for index in own})
        pairs = [(self._examples[index].question, self.preset.examples[index][1]) for index in sent]
        preset = with_changes(self._sent, examples=pairs or None)
        places = {index: place for place, index in enumerate(sent)}

        @functools.cache
        def with_examples(own: tuple[int, ...]) -> dict[str, Any]:
            in_preset = None if list(own) == sent else tuple(places[index] for index in own)
            return {
                "preset": preset,
                "examples": [self._examples[index] for index in own],
                "shown": in_preset,
            }

        for row, own in zip(rows, shown, strict=True):
            requests[row] = self.sample(requests[row]._replace(**with_examples(own)))
        return requests

    def sample(
        self, request: BatchRequest, repeat: int = 0, copy: int = 0, history: Sequence[Any] = ()
    ) -> BatchRequest:
        """One sample of a request, with its key. `history` is empty unless it follows the conversation, and then names the summary in use."""
        number = [repeat, copy, *history] if repeat or copy or history else []
        examples = [request.examples] if request.examples else []
        key = fingerprint([*self._shared, request.identity, *number, *examples])
        return request._replace(repeat=repeat, copy=copy, key=key)

    def example_answers(self, field: str) -> dict[str, Any]:
        """By each example's prompt, the value that it gives a field of the reply, or with "" the whole reply."""
        structure, found = self.structure, dict[str, Any]()
        labels = {each.field or "": each for each in structure.labels}.get(field) if structure else None
        for (question, text), (_, given) in zip(self._examples, self.preset.examples, strict=True):
            if not structure or structure.asked_for:
                answer = text
            elif not field or (isinstance(given, dict) and field in given):
                answer = given[field] if field else given
            else:
                continue
            if not labels:
                found[question] = answer
            elif (place := labels.find(answer)) is not None:
                found[question] = labels.values[place]
        return found

    def _values(self, prompt: str) -> str:
        """A prompt without the template's own words."""
        return "\n".join(values_in(prompt, self._parts) or ()).strip() or prompt

    @functools.cached_property
    def _parts(self) -> tuple[str, ...]:
        return (self.template or Template(self.preset.prompt or "{text}")).parts

    @functools.cached_property
    def _example_values(self) -> list[str]:
        return [self._values(example.question) for example in self._examples]

    async def _twins(self, prompts: Sequence[Asked]) -> Sequence[Collection[int]]:
        return await in_thread(
            lambda: twins([self._values(text_of(each)) for each in prompts], self._example_values)
        )

    async def _predictions(
        self,
        call: Call,
        prompts: Sequence[Asked],
        hidden: Sequence[Collection[int]],
        fresh: bool,
        may_ask: bool,
    ) -> Sequence[Prediction | None]:
        if not (self.combination and self.structure and (labels := self.structure.asked_for)):
            return [None] * len(prompts)
        if not all(isinstance(each, str) for each in prompts):
            raise PresetError(
                f"The classifier of {self.preset.name} reads text, and no attachment. Unset ask_share."
            )
        answers = [labels.find(example.answer) or 0 for example in self._examples]
        predictor = Predictor(call, self.preset, TrainingSet(self._example_values, answers, labels.names))
        mode = call.state.selection.mode
        mode = mode if mode == "only" or not fresh else False
        texts = [self._values(text_of(each)) for each in prompts]
        return await predictor.predictions(texts, hidden, mode if may_ask else True, partly=not may_ask)

    async def _shown(
        self, requests: list[BatchRequest], hidden: list[Collection[int]], embed: Embed | None
    ) -> list[tuple[int, ...]]:
        """For each request, the places of the examples that it is sent with."""
        if self._examples and self.preset.nearest:
            if self.combination:
                return [request.prediction.nearest for request in requests if request.prediction]
            from lemon_widgets.context.nearest import Nearest

            nearest = Nearest([example.question for example in self._examples])
            return await nearest.find([each.prompt for each in requests], self.preset.nearest, embed, hidden)
        fixed = self.fixed_examples
        return [tuple(place for place in fixed if place not in own) if own else fixed for own in hidden]

    @functools.cached_property
    def fixed_examples(self) -> tuple[int, ...]:
        """The places of the examples that every request has, unless the preset sends the nearest."""
        return shown_places(self._examples, most_shown(self.preset))


def in_plain_words(structure: Structure, prompt: str | None) -> Structure:
    return structure.in_plain_words(Template(prompt).parts if prompt else ())
