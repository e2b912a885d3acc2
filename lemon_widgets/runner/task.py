"""Making requests of a call's prompts under one preset: their wording, their examples, and their keys in the file."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.context.examples import Example, examples_of
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.errors import InvalidReply, LemonError, PresetError, suggest
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import TASK_FIELDS, Preset, with_changes
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.presets.template import Template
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
            why = "the tokens ran out first" if finish_reason == "length" else "it stopped"
            fault = f"has reasoning and no answer: {why}. Raise max_tokens, or pass thinking=False"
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
        """`template` takes the place of the preset's prompt. One question that is to be a sample keeps to JSON."""
        self.preset, self.template, self.is_table, self.confidence = preset, template, is_table, confidence
        sampling, prompt_with_labels = preset.sampling, None
        is_sample = sampling.is_random or sampling.extra.get("logprobs")
        if structure and structure.is_label and (is_table or not is_sample):
            if not preset.examples:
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
        changes: dict[str, Any] = dict.fromkeys(TASK_FIELDS) | {
            "prompt": prompt_with_labels,
            "label_bias": self._bias(),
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

    async def requests(
        self, prompts: Sequence[Asked], embed: Embed | None, *, model: str = "", is_scored: bool = False
    ) -> list[BatchRequest]:
        """A request for each prompt. One that `is_scored` is not shown itself as an example."""
        shown = await self._shown(list(map(text_of, prompts)), embed, is_scored)
        # The file gets the examples that are sent, and of a row only what the prompt makes of it.
        everything = range(len(self._examples))
        sent = sorted({index for each in set(shown) for index in (everything if each is None else each)})
        pairs = [(self._examples[index].question, self.preset.examples[index][1]) for index in sent]
        preset = with_changes(self._sent, examples=pairs or None)
        places = {index: place for place, index in enumerate(sent)}
        requests = []
        for asked, own in zip(prompts, shown, strict=True):
            examples = self._examples if own is None else [self._examples[index] for index in own]
            in_preset = own and tuple(places[index] for index in own)
            request = BatchRequest(
                asked, preset, self.structure, self.asked_for, model, examples, in_preset, task=self
            )
            requests.append(self.sample(request))
        return requests

    def sample(
        self, request: BatchRequest, repeat: int = 0, copy: int = 0, history: Sequence[Any] = ()
    ) -> BatchRequest:
        """One sample of a request, with its key. `history` tells that it follows the conversation, and which summary."""
        number = [repeat, copy, *history] if repeat or copy or history else []
        examples = [request.examples] if request.examples else []
        key = fingerprint([*self._shared, request.identity, *number, *examples])
        return request._replace(repeat=repeat, copy=copy, key=key)

    async def _shown(
        self, questions: list[str], embed: Embed | None, is_scored: bool
    ) -> Sequence[tuple[int, ...] | None]:
        """For each question, the places of the examples that it is sent with, or None for all."""
        texts = [example.question for example in self._examples]
        if texts and self.preset.nearest:
            from lemon_widgets.context.nearest import Nearest

            return await Nearest(texts).find(questions, self.preset.nearest, embed, others=is_scored)
        own = set(texts) if is_scored else ()
        return [
            tuple(index for index, text in enumerate(texts) if text != question) if question in own else None
            for question in questions
        ]


def in_plain_words(structure: Structure, prompt: str | None) -> Structure:
    return structure.in_plain_words(Template(prompt).parts if prompt else ())
