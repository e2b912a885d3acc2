"""A model with the habits that SmolLM3-3B shows on Lemonade, as a `responder` for a fake server."""

import json

from tests.fakes.base import Say, call, words

THOUGHT = "Let me think about this. " * 60


class Thinker:
    """It thinks unless it is told not to, and its template leaves out its earlier calls.

    So it makes the call in `wants` again, until a result names that call. With `stubborn`, it does so for as long
    as it is offered tools. The server sorts the keys of a schema, and its grammar fixes the order of the fields.
    """

    def __init__(self, wants=None, *, stubborn=False):
        self._wants, self._stubborn = wants, stubborn

    def __call__(self, body):
        thinks = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        if thinks and body.get("max_tokens", 10**9) <= len(words(THOUGHT)):
            return Say(reasoning="".join(words(THOUGHT)[: body["max_tokens"]]), finish="length")
        reasoning, last = THOUGHT * thinks, body["messages"][-1]
        if self._wants and body.get("tools"):
            name, arguments = self._wants
            knows = last["role"] == "tool" and f"{name}({json.dumps(arguments)})" in last["content"]
            if self._stubborn or not knows:
                return Say(reasoning=reasoning, calls=[call(name, arguments)])
        if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
            schema = json.loads(json.dumps(schema, sort_keys=True))
            return Say(json.dumps(_value(schema, schema, body["messages"][0]["content"])), reasoning)
        return Say(f"I read: {last['content']}", reasoning)


def _value(node, root, system):
    """A value as llama.cpp's grammar orders it."""
    if "$ref" in node:
        return _value(root["$defs"][node["$ref"].rpartition("/")[2]], root, system)
    if "properties" in node:
        return {name: _value(field, root, system) for name, field in node["properties"].items()}
    if "allOf" in node:
        return {name: value for part in node["allOf"] for name, value in _value(part, root, system).items()}
    if "anyOf" in node:
        return _value(node["anyOf"][0], root, system)
    if node["type"] == "array":
        return [_value(node["items"], root, system)]
    if node.get("format") == "date":
        return "2026-03-03" if "YYYY-MM-DD" in system else "0303-06-26"
    return {"string": "text", "boolean": True, "integer": 1}[node["type"]]
