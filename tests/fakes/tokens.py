"""A model whose replies have known probabilities, which it gives token by token as a server does."""

import json
import math
import re
from collections import Counter

from tests.fakes.base import Raw, said


def _tokens(text, size):
    pieces = re.findall(r"[\w]+|[^\w]", text)
    return [data[at : at + size] for data in map(str.encode, pieces) for at in range(0, len(data), size)]


def _entry(data, probability):
    return {"token": data.decode(errors="ignore"), "bytes": list(data), "logprob": math.log(probability)}


def _allowed(body, replies):
    """Under a schema of labels, the same labels as JSON."""
    if not (schema := body.get("response_format", {}).get("json_schema", {}).get("schema")):
        return replies
    fields = list(schema.get("properties", {}).items())
    name, node = fields[0] if len(fields) == 1 else (None, schema)
    if "enum" not in node:
        return replies
    weights = {
        value: replies.get({True: "yes", False: "no"}.get(value, value), 1e-9) for value in node["enum"]
    }
    return {
        json.dumps({name: value} if name else value, ensure_ascii=False): weight / sum(weights.values())
        for value, weight in weights.items()
    }


def token_model(replies_to, *, size=4, listed=20, reasoning="", drafts=False, has_end=True):
    """A responder. `replies_to` gives each possible reply to a request with its probability.

    With `drafts`, it gives logprobs as llama-server does under speculative decoding. Without `has_end`, the end of
    a reply has no entry, as on Ollama.
    """

    def respond(body):
        replies = replies_to(body) if callable(replies_to) else replies_to
        paths = {(*_tokens(text, size), b""): p for text, p in _allowed(body, replies).items()}
        thought = _tokens(reasoning, size)[: body.get("max_tokens")]
        entries, path = [_entry(d, 1) | {"top_logprobs": [_entry(d, 1)]} for d in thought], ()
        while path[-1:] != (b"",) and len(entries) < body.get("max_tokens", 999):
            following = Counter()
            for other, probability in paths.items():
                if other[: len(path)] == path:
                    following[other[len(path)]] += probability
            total = sum(following.values())
            top = [_entry(data, p / total) for data, p in following.most_common(listed)]
            is_drafted = drafts and entries
            entries.append(
                top[0] | ({"logprob": 0.0, "top_logprobs": []} if is_drafted else {"top_logprobs": top})
            )
            path += (bytes(top[0]["bytes"]),)
        message = {
            "content": b"".join(path).decode(errors="ignore"),
            "reasoning_content": b"".join(thought).decode(),
        }
        choice = {"finish_reason": "stop" if path[-1:] == (b"",) else "length"}
        entries = [entry for entry in entries if has_end or entry["bytes"]]
        choice |= {"logprobs": {"content": entries}} if body.get("logprobs") else {}
        if body["stream"]:
            return Raw.events({"choices": [choice | {"delta": message}]})
        return Raw({"choices": [choice | {"message": message}]})

    return respond


def asked(body):
    return said(body["messages"][-1])


def examples_in(body):
    """The pairs of question and answer before the last message."""
    texts = [said(message) for message in body["messages"][:-1] if message["role"] != "system"]
    return list(zip(texts[::2], texts[1::2], strict=True))
