"""A stand-in model that counts with a real tokenizer, plays back recorded replies, and keeps score."""

import functools
import json
import re
from dataclasses import dataclass
from typing import Any

from benchmarks.conversations import Message
from benchmarks.loopback import Handler, Json

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SUMMARY_REQUEST = "Summarise this conversation in at most {words} words.\n\n{text}\n\nSummary:"
# For a question, and for a turn whose recording ends without an answer.
PLAIN_REPLY = {"role": "assistant", "content": "All right."}

_SUMMARY = re.compile(r"Summarise [^\n]* at most (\d+) words[^\n]*\n\n(.*)\n\nSummary:", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_SENTENCE_WORDS = 20


class OverflowedError(Exception):
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens


@functools.cache
def _tokenizer() -> Any:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@functools.lru_cache(20_000)
def encode(text: str) -> list[int]:
    return list(_tokenizer().encode(text).ids)


def written(message: Message) -> str:
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return (message.get("content") or "") + "".join(
        f'\n<tool_call>\n{{"name": "{call["name"]}", "arguments": {call["arguments"]}}}\n</tool_call>'
        for call in calls
    )


def prompt_ids(messages: list[Message], tools: list[Json]) -> list[int]:
    """ChatML, with the tools' schemas after the system message, where templates commonly put them."""
    pieces = [f"<|im_start|>{message['role']}\n{written(message)}<|im_end|>\n" for message in messages]
    if tools:
        pieces.insert(
            messages[0]["role"] == "system", "\n".join(["<tools>", *map(json.dumps, tools), "</tools>"])
        )
    return [token for piece in (*pieces, "<|im_start|>assistant\n") for token in encode(piece)]


def summarise(text: str, words: int, tokens: int) -> str:
    """The starts of evenly spaced sentences. It knows nothing of the facts or the questions."""
    sentences = [found[:_SENTENCE_WORDS] for s in _SENTENCE_END.split(text) if (found := s.split())]
    step = max(-(-sum(map(len, sentences)) // max(words, 1)), 2)
    kept = [word for sentence in sentences[::step] for word in sentence][:words]
    while len(encode(" ".join(kept))) > tokens:
        kept.pop()
    return " ".join(kept)


@dataclass
class Tally:
    turns: int = 0
    failed: int = 0
    refused: int = 0
    cramped: int = 0
    summaries: int = 0
    largest_summary: int = 0
    sent: int = 0
    repeated: int = 0
    questions: int = 0
    found: int = 0


class Model:
    def __init__(self, window: int) -> None:
        self.window, self.tally = window, Tally()
        self.script: list[Message] = []
        self.last_prompt = ""
        self._previous: list[int] = []

    def complete(
        self, messages: list[Message], tools: list[Json], limit: int | None = None
    ) -> tuple[Message, int]:
        """The reply and the prompt's size. Raises `OverflowedError` for a prompt that fills the window."""
        ids, tally = prompt_ids(messages, tools), self.tally
        if len(ids) >= self.window:
            tally.refused += 1
            raise OverflowedError(len(ids))
        if limit and (request := _SUMMARY.fullmatch(messages[-1]["content"])):
            tally.summaries += 1
            tally.largest_summary = max(tally.largest_summary, len(ids) + limit)
            return {"role": "assistant", "content": summarise(request[2], int(request[1]), limit)}, len(ids)
        reply = self.script.pop(0) if self.script else PLAIN_REPLY
        tally.cramped += len(ids) + len(encode(written(reply))) > self.window
        tally.sent += len(ids)
        tally.repeated += _common_start(ids, self._previous)
        self._previous, self.last_prompt = ids, "\n".join(map(written, messages))
        return reply, len(ids)


def _common_start(first: list[int], second: list[int]) -> int:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class ModelHandler(Handler):
    def __init__(self, model: Model, *arguments: Any) -> None:
        self._model = model
        super().__init__(*arguments)

    def window(self) -> int:
        return self._model.window

    def count(self, text: str) -> int:
        return len(encode(text))

    def chat(self, request: Json) -> None:
        try:
            reply, size = self._model.complete(
                request["messages"], request.get("tools", []), request.get("max_tokens")
            )
        except OverflowedError as overflow:
            self.refuse(overflow.tokens)
            return
        calls = [call | {"index": index} for index, call in enumerate(reply.get("tool_calls") or ())]
        delta = {"content": reply.get("content")} | ({"tool_calls": calls} if calls else {})
        self.stream([delta], size, self.count(written(reply)), "tool_calls" if calls else "stop")
