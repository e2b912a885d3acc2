"""What `chat` returns."""

from dataclasses import dataclass, field
from typing import Any

from lemon_widgets.history.tree import Node, Tree
from lemon_widgets.markdown import fenced, inert, plain
from lemon_widgets.messages import Message, Usage, calls_of, text_of
from lemon_widgets.session.notebook import current_run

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
    the rounds of a turn that called tools. `parsed` is set by `chat(..., schema=...)`.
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
    _markdown: str = field(default="", repr=False, compare=False)
    _streamed_in: str | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        # The cell that streamed the reply has shown it already.
        if self._streamed_in is None or self._streamed_in != current_run():
            from IPython.display import display

            display({"text/markdown": self._markdown, "text/plain": self.text}, raw=True)


def reply_of(node: Node, tree: Tree, *, replayed: bool, parsed: Any = None) -> Reply:
    facts, settings = node.reply, tree.settings[node.reply["settings"]]
    answers = [message for message in node.messages if message["role"] == "assistant"]
    footer = " · ".join(["↻ replayed"] * replayed + caption(node, tree))
    return Reply(
        text=next(filter(None, map(text_of, reversed(answers))), ""),
        reasoning="\n\n".join(filter(None, map(reasoning_of, answers))),
        finish_reason=facts["finish_reason"],
        usage=Usage(facts["prompt_tokens"], facts["completion_tokens"]),
        replayed=replayed,
        model=settings.model or "",
        preset_name=settings.preset.name,
        tokens_per_second=facts["tokens_per_second"],
        parsed=parsed,
        _markdown=f"{answer_markdown(node.messages)}\n\n<sub>{plain(footer)}</sub>",
    )


def reasoning_of(message: Message) -> str:
    return str(message.get("reasoning_content") or "")


def caption(node: Node, tree: Tree) -> list[str]:
    """What stands under a reply: its preset, model and speed, and why it ended if that needs saying."""
    if not (facts := node.reply):
        return []
    settings, speed = tree.settings[facts["settings"]], facts["tokens_per_second"]
    ending = _ENDINGS.get(facts["finish_reason"])
    if facts["finish_reason"] == "length" and not text_of(node.messages[-1]):
        ending = "no answer: the tokens ran out first; raise max_tokens or ctx_size"
    model = (settings.model or "").rpartition("/")[2]
    return [part for part in (settings.preset.name, model, speed and f"{speed:,.0f} tok/s", ending) if part]


def answer_markdown(messages: list[Message]) -> str:
    """All that the assistant said and did in a turn, with its reasoning and its tool calls folded."""
    blocks = []
    for message in messages:
        if message["role"] == "assistant":
            blocks += [_folded("Reasoning", reasoning)] if (reasoning := reasoning_of(message)) else []
            blocks.append(inert(text_of(message)))
            functions = [call["function"] for call in calls_of(message)]
            blocks += [_folded(f"Called {call['name']}", str(call.get("arguments"))) for call in functions]
        elif message["role"] == "tool":
            blocks.append(_folded("Result", text_of(message)))
    return "\n\n".join(filter(None, blocks))


def _folded(title: str, text: str, limit: int = 20_000) -> str:
    shown = text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters"
    return f"<details><summary>{plain(title)}</summary>\n{fenced(shown)}\n</details>"
