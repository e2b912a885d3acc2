"""What `chat` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lemon_widgets.history.nodes import Node
from lemon_widgets.history.tree import Tree
from lemon_widgets.markdown import fenced, inert, plain
from lemon_widgets.messages import Message, Usage
from lemon_widgets.replay.site import current_execution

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
    _markdown: str = field(default="", repr=False, compare=False)
    _streamed_in: str | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        # The cell that streamed the reply has shown it already.
        if self._streamed_in is None or self._streamed_in != current_execution():
            from IPython.display import display

            display({"text/markdown": self._markdown, "text/plain": self.text}, raw=True)


class Answered(NamedTuple):
    """A turn, and how this run came by it."""

    node: Node
    replayed: bool = False
    stale: bool = False
    tools_changed: bool = False


def reply_of(answered: Answered, tree: Tree, parsed: Any = None) -> Reply:
    node = answered.node
    if not (facts := node.reply):
        raise ValueError("a turn that was given has no reply")
    settings = tree.settings[facts.settings]
    answers = [message for message in node.messages if message.role == "assistant"]
    footer = " · ".join(caption(answered, tree))
    return Reply(
        text=next((message.text for message in reversed(answers) if message.text), ""),
        reasoning="\n\n".join(message.reasoning for message in answers if message.reasoning),
        finish_reason=facts.finish_reason,
        usage=Usage(facts.prompt_tokens, facts.completion_tokens),
        replayed=answered.replayed,
        model=settings.model or "",
        preset_name=settings.preset.name,
        tokens_per_second=facts.tokens_per_second,
        parsed=parsed,
        stale=answered.stale,
        _markdown=f"{answer_markdown(node.messages)}\n\n<sub>{plain(footer)}</sub>",
    )


def caption(answered: Answered, tree: Tree) -> list[str]:
    """What stands under a reply: its preset, model and speed, and whatever else needs saying."""
    if not (facts := answered.node.reply):
        return []
    settings, speed = tree.settings[facts.settings], facts.tokens_per_second
    ending = _ENDINGS.get(facts.finish_reason)
    if facts.finish_reason == "length" and not answered.node.messages[-1].text:
        ending = "no answer: the tokens ran out first; raise max_tokens or ctx_size"
    parts = [
        "↻ replayed" * answered.replayed,
        "stale: made for an earlier version of this conversation" * answered.stale,
        settings.preset.name,
        (settings.model or "").rpartition("/")[2],
        f"{speed:,.0f} tok/s" if speed else "",
        ending,
        "a tool's code has changed since; fresh=True asks again" * answered.tools_changed,
    ]
    return [part for part in parts if part]


def answer_markdown(messages: Sequence[Message]) -> str:
    """All that the assistant said and did in a turn, with its reasoning and its tool calls folded."""
    blocks = []
    for message in messages:
        if message.role == "assistant":
            blocks += [_folded("Reasoning", message.reasoning)] if message.reasoning else []
            blocks.append(inert(message.text))
            blocks += [_folded(f"Called {call.name}", call.arguments) for call in message.calls]
        elif message.role == "tool":
            blocks.append(_folded("Result", message.text))
    return "\n\n".join(filter(None, blocks))


def _folded(title: str, text: str, limit: int = 20_000) -> str:
    shown = text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters"
    return f"<details><summary>{plain(title)}</summary>\n{fenced(shown)}\n</details>"
