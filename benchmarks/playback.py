"""A stand-in model that counts with a real tokenizer, plays back recorded replies, and has one slot's cache."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any

from benchmarks.conversations import PLAIN_REPLY, Message
from benchmarks.loopback import MODEL, Handler, Json

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_WORDS = re.compile(r"at most (\d+) words")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_SENTENCE_WORDS = 20
_OPENING = "<|im_start|>assistant\n"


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
    return [token for piece in (*pieces, _OPENING) for token in encode(piece)]


def summarise(text: str, words: int, tokens: int) -> str:
    """The starts of evenly spaced sentences. It knows nothing of the facts or the questions."""
    sentences = [found[:_SENTENCE_WORDS] for s in _SENTENCE_END.split(text) if (found := s.split())]
    step = max(-(-sum(map(len, sentences)) // max(words, 1)), 2)
    kept = [word for sentence in sentences[::step] for word in sentence][:words]
    while len(encode(" ".join(kept))) > tokens:
        kept.pop()
    return " ".join(kept)


class Model:
    def __init__(self, window: int) -> None:
        self.window = window
        self._cache: list[int] = []
        self.begin([])

    def begin(self, script: list[Message]) -> None:
        """Start a turn, which has these replies."""
        self._script, self.last_prompt = script, ""
        # The tokens that were read up to the turn's first reply, and since its latest.
        self.waited = self.read_after = 0

    def complete(self, messages: list[Message], tools: list[Json], limit: int | None = None) -> Message:
        """Raises `OverflowedError` for a prompt that fills the window. One with a `limit` is no turn's own."""
        ids = prompt_ids(messages, tools)
        if len(ids) >= self.window:
            raise OverflowedError(len(ids))
        read = len(ids) - _common_start(ids, self._cache)
        if self.last_prompt:
            self.read_after = self.read_after + read if limit else 0
        else:
            self.waited += read
        if limit:
            head, _, text = messages[-1]["content"].partition("\n\n")
            words = _WORDS.search(head)
            reply = {"role": "assistant", "content": summarise(text, int(words[1]), limit) if words else "."}
        else:
            reply = self._script.pop(0) if self._script else PLAIN_REPLY
            self.last_prompt = "\n".join(map(written, messages))
        self._cache = prompt_ids([*messages, reply], tools)[: -len(encode(_OPENING)) - 1]
        return reply


def _common_start(first: list[int], second: list[int]) -> int:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class ModelHandler(Handler):
    def __init__(
        self, model: Model, embed: Callable[[list[str]], list[list[float]]], *arguments: Any
    ) -> None:
        self._model, self._embed = model, embed
        super().__init__(*arguments)

    def window(self) -> int:
        return self._model.window

    def count(self, text: str) -> int:
        return len(encode(text))

    def models(self) -> list[str]:
        return [MODEL, EMBEDDER]

    def chat(self, request: Json) -> None:
        if self.path.endswith("/embeddings"):
            vectors = enumerate(self._embed(request["input"]))
            self.answer({"data": [{"index": index, "embedding": vector} for index, vector in vectors]})
            return
        messages, tools = request["messages"], request.get("tools", [])
        try:
            reply = self._model.complete(messages, tools, request.get("max_tokens"))
        except OverflowedError as overflow:
            self.refuse(overflow.tokens)
            return
        calls = [call | {"index": index} for index, call in enumerate(reply.get("tool_calls") or ())]
        delta = {"content": reply.get("content")} | ({"tool_calls": calls} if calls else {})
        self.stream(
            [delta],
            len(prompt_ids(messages, tools)),
            self.count(written(reply)),
            "tool_calls" if calls else "stop",
        )
