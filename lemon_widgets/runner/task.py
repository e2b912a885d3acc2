"""How one preset asks the prompts of a call: its wording, its examples, and the keys of its requests."""

from collections.abc import Sequence
from typing import Any

from lemon_widgets.context.examples import examples_of
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.errors import LemonError, PresetError, suggest
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.preset import TASK_FIELDS, Preset
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.presets.template import Template
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.storage.records import AskedFor


class Task:
    """Making one checks that the preset suits the schema.

    A request is known by its content alone. Session files hold the keys, so they must never change.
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
        sampling = preset.sampling
        shown = None  # the prompt in which the labels are shown
        if (
            structure
            and structure.is_label
            and (is_table or not (sampling.is_random or sampling.extra.get("logprobs")))
        ):
            shown = None if preset.examples else template.text if template else preset.prompt or "{text}"
            structure = in_plain_words(structure, shown)
        labels = structure and structure.asked_for
        if confidence and not (structure and structure.labels):
            raise LemonError(
                "confidence=True needs a schema with labels: a Literal, an enum or a boolean, or a field of one."
            )
        self.structure, self._given = structure, preset
        self._asked_for: AskedFor = "label" if labels else "confidence" if confidence else "reply"
        self._examples = examples_of(
            preset.replace(prompt=template.text) if template and preset.examples else preset, structure
        )
        is_cooled = bool(structure and (is_table or labels)) and sampling.temperature is None
        self._is_reworded = is_cooled or self._asked_for != "reply"
        # Whether a file of an earlier format can hold answers to it.
        self.has_migrated = not (self._examples or preset.label_bias or confidence)

        plain = _changed(preset, **dict.fromkeys(TASK_FIELDS))
        self.migrated_effect = preset_digest(plain)
        self._preset = _changed(
            plain, prompt=shown, label_bias=self._bias(), **({"temperature": 0} if is_cooled else {})
        )
        digest = structure and structure.digest
        # No tools are sent, so the choice of MCP servers cannot change a reply.
        self._migrated = ["ask", preset_digest(_changed(plain, mcp_server_ids=None)), digest]
        verb = "ask" if self._asked_for == "reply" else self._asked_for
        self._shared = [verb, preset_digest(_changed(self._preset, mcp_server_ids=None)), digest]

    def _bias(self) -> dict[str, float] | None:
        """The preset's bias by the labels' own names, where it applies."""
        if not (self.structure and (labels := self.structure.asked_for)):
            return None
        bias = {}
        for name, number in self._given.label_bias.items():
            found = labels.names.index(name) if name in labels.names else labels.find(name)
            if found is None:
                raise PresetError(
                    f"The preset {self._given.name} has a label_bias for {name!r:.60}, which is none of the labels. "
                    f"{suggest(name, labels.names)}"
                )
            bias[labels.names[found]] = number
        return bias or None

    async def items(
        self, prompts: Sequence[Asked], embed: Embed | None, *, model: str = "", is_scored: bool = False
    ) -> list[Item]:
        """A prompt that `is_scored` is not shown itself as an example."""
        shown = await self._shown([p if isinstance(p, str) else p.text for p in prompts], embed, is_scored)
        # The file gets the examples that are sent, and of a row only what the prompt makes of it.
        sent = sorted(
            {i for each in set(shown) for i in (range(len(self._examples)) if each is None else each)}
        )
        pairs = [(self._examples[index].question, self._given.examples[index][1]) for index in sent]
        preset, places = _changed(self._preset, examples=pairs or None), {i: n for n, i in enumerate(sent)}
        items = []
        for asked, own in zip(prompts, shown, strict=True):
            item = Item(asked, preset, self.structure, model, asked_for=self._asked_for)
            item.examples = self._examples if own is None else [self._examples[index] for index in own]
            item.shown = own and tuple(places[index] for index in own)
            item.key, item.is_reworded = self.key(item), self._is_reworded
            if self._is_reworded and self.has_migrated:
                item.migrated_key = fingerprint([*self._migrated, _identity(asked)])
            items.append(item)
        return items

    def key(self, item: Item, repeat: int = 0, copy: int = 0, history: Sequence[Any] = ()) -> str:
        """`repeat` and `copy` tell the samples of one request apart. `history` is what comes before it."""
        sample = [repeat, copy, *history] if repeat or copy or history else []
        examples = [item.examples] if item.examples else []
        return fingerprint([*self._shared, _identity(item.asked), *sample, *examples])

    async def _shown(
        self, questions: list[str], embed: Embed | None, is_scored: bool
    ) -> Sequence[tuple[int, ...] | None]:
        texts = [example.question for example in self._examples]
        if texts and self._given.nearest:
            from lemon_widgets.context.nearest import Nearest

            return await Nearest(texts).find(questions, self._given.nearest, embed, others=is_scored)
        own = set(texts) if is_scored else ()
        return [
            tuple(index for index, text in enumerate(texts) if text != question) if question in own else None
            for question in questions
        ]


def in_plain_words(structure: Structure, prompt: str | None) -> Structure:
    return structure.in_plain_words(Template(prompt).parts if prompt else ())


def _identity(asked: Asked) -> Any:
    return asked if isinstance(asked, str) else asked.identity


def _changed(preset: Preset, **changes: Any) -> Preset:
    """`replace`, which is too slow for a loop of `ask` when there is nothing to unset."""
    real = {key: value for key, value in changes.items() if value is not None or getattr(preset, key)}
    return preset.replace(**real) if real else preset
