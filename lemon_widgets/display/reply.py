"""What `chat` returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lemon_widgets.context import table_tool
from lemon_widgets.display.answer import (
    AnswerPart,
    ShownAttachment,
    answer_parts,
    as_markdown,
    attachments_in,
    attachments_markdown,
)
from lemon_widgets.logprobs import Token, shaded
from lemon_widgets.markdown import plain
from lemon_widgets.messages import Message, Reasoning, Text, Usage
from lemon_widgets.nbval_plugin import lasting_from
from lemon_widgets.presets.settings import short_name
from lemon_widgets.provenance import Provenance
from lemon_widgets.redaction import without_home
from lemon_widgets.replay.site import current_execution
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Logprobs
from lemon_widgets.storage.tree import Tree

_ENDINGS = {
    "length": "cut off by max_tokens or the end of the window",
    "stopped": "stopped",
    "error": "failed",
    "incomplete": "incomplete: the stream ended early",
    "max_tool_rounds": "reached the limit on tool rounds",
}


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A model's answer to one message.

    `finish_reason` is "stop", "length", "stopped", "incomplete" or "max_tool_rounds". `usage` adds up
    the rounds of a turn that called tools. `parsed` is set by `chat(..., schema=...)`. `stale` marks a
    recorded reply that is shown, for want of a model, although what comes before it has changed.
    """

    text: str
    reasoning: str
    finish_reason: str
    usage: Usage
    replayed: bool
    model: str
    preset_name: str
    tokens_per_second: float | None
    parsed: Any = None
    stale: bool = False
    provenance: Provenance | None = field(default=None, repr=False, compare=False)
    logprobs: tuple[Token, ...] | None = field(default=None, repr=False, compare=False)
    _parts: tuple[AnswerPart, ...] = field(default=(), repr=False, compare=False)
    _attachments: tuple[ShownAttachment, ...] = field(default=(), repr=False, compare=False)
    _footer: str = field(default="", repr=False, compare=False)
    _streamed_in: str | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def _markdown(self) -> str:
        attached, made = (
            attachments_markdown(self._attachments, generated=generated) for generated in (False, True)
        )
        answer = shaded(self.text, self.logprobs) if self.logprobs else as_markdown(self._parts)
        return "\n\n".join(filter(None, [attached, answer, made, f"<sub>{plain(self._footer)}</sub>"]))

    def _ipython_display_(self) -> None:
        # The cell that streamed the reply has shown it already.
        if self._streamed_in is None or self._streamed_in != current_execution():
            from IPython.display import display

            display(
                {"text/markdown": self._markdown, "text/plain": self.text}, raw=True, metadata=lasting_from()
            )


class Answered(NamedTuple):
    """A turn, and whether it was replayed. A `stale` one was recorded for a request that has since changed."""

    node: Node
    replayed: bool = False
    stale: bool = False


def reply_of(answered: Answered, tree: Tree, blobs: Blobs, parsed: Any = None) -> Reply:
    node = answered.node
    if not (facts := node.reply):
        raise ValueError("a turn that was given has no reply")
    settings = tree.settings[facts.answered_under or facts.settings]
    answers = [message for message in node.messages if message.role == "assistant"]
    footer = " · ".join(caption(answered, tree))
    return Reply(
        text=next((message.text for message in reversed(answers) if message.text), ""),
        reasoning="\n\n".join(message.reasoning for message in answers if message.reasoning),
        finish_reason=facts.finish_reason,
        usage=Usage(facts.prompt_tokens, facts.completion_tokens),
        replayed=answered.replayed,
        model=without_home(settings.model or ""),
        preset_name=settings.preset.name,
        tokens_per_second=facts.tokens_per_second,
        parsed=parsed,
        stale=answered.stale,
        provenance=Provenance.of(facts.provenance, settings.model, facts.time),
        logprobs=_tokens(facts.logprobs),
        _parts=parts_of(node),
        _attachments=attachments_in(node.messages, blobs),
        _footer=footer,
    )


def reply_of_answer(
    answer: Answer, model: str, preset_name: str, parsed: Any, blobs: Blobs, *, replayed: bool, stale: bool
) -> Reply:
    """A reply that was made outside the conversation."""
    record = answer.record
    speed, message = (
        record.tokens_per_second,
        Message("assistant", (Reasoning(record.reasoning), Text(record.text))),
    )
    parts = [
        "↻ replayed" if replayed else "",
        "stale: made for an earlier version of this call" if stale else "",
        preset_name,
        _label(model),
        f"{speed:,.0f} tok/s" if speed else "",
        _ENDINGS.get(record.finish_reason),
    ]
    return Reply(
        text=record.text,
        reasoning=record.reasoning,
        finish_reason=record.finish_reason,
        usage=Usage(record.prompt_tokens, record.completion_tokens),
        replayed=replayed,
        stale=stale,
        model=without_home(model),
        preset_name=preset_name,
        tokens_per_second=speed,
        parsed=parsed,
        provenance=Provenance.of(answer.batch.provenance, model, answer.time),
        logprobs=_tokens(record.logprobs),
        _parts=tuple(answer_parts([*table_tool.as_messages(record.queries), message])),
        _attachments=attachments_in([Message("user", tuple(answer.attachments))], blobs),
        _footer=" · ".join(filter(None, parts)),
    )


def _label(model: str | None) -> str:
    return short_name(model or "").rpartition("/")[2].partition("#")[0]


def _tokens(logprobs: Logprobs | None) -> tuple[Token, ...] | None:
    return tuple(Token(*token) for token in logprobs) if logprobs else None


def caption(answered: Answered, tree: Tree) -> list[str]:
    """The phrases under a reply: its preset, model and times, and any warnings."""
    if not (facts := answered.node.reply):
        return []
    settings, speed = tree.settings[facts.settings], facts.tokens_per_second
    last = tree.settings[facts.answered_under or facts.settings]
    parts = [
        "↻ replayed" if answered.replayed else "",
        "stale: made for an earlier version of this conversation" if answered.stale else "",
        _then(settings.preset.name, last.preset.name),
        _then(_label(settings.model), _label(last.model)),
        f"first token {wait:.{1 if wait >= 0.95 else 2}f} s" if (wait := facts.first_token_seconds) else "",
        "" if facts.cached_share is None else f"{facts.cached_share:.0%} cached",
        f"{speed:,.0f} tok/s" if speed else "",
        ending_of(answered.node),
    ]
    return [part for part in parts if part]


def _then(first: str, last: str) -> str:
    return first if first == last else f"{last} (begun under {first})"


def ending_of(node: Node) -> str:
    """Why a reply ended, if that needs saying."""
    if node.reply and node.reply.finish_reason == "length" and not node.messages[-1].text:
        return "no answer: the tokens ran out first; raise max_tokens or ctx_size"
    if node.reply:
        return _ENDINGS.get(node.reply.finish_reason, "")
    return "unanswered" if node.lacks_answer else ""


def parts_of(node: Node) -> tuple[AnswerPart, ...]:
    return tuple(answer_parts(node.messages, node.reply.calls if node.reply else ()))
