"""JSON schemas in the forms that servers take."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

# Definitions that refer to each other would otherwise multiply beyond any window.
_DEEPEST = 5
_DEFINITIONS = ("$defs", "definitions")
_BY_NAME, _VALUES = ("properties", *_DEFINITIONS), ("const", "enum", "default", "examples")
_OF_FIELDS = ("properties", "required", "additionalProperties")
_CLASS_OR_ESCAPE = re.compile(r"\[(?:\\.|[^]\\])*\]|\\.")
_BEYOND_A_GRAMMAR = re.compile(r"\\[^][.(){}|+*?\\]|\(\?|[*+?}]\?|.\^(?<!\[\^)|\$.")


def for_grammar(node: Any) -> Any:
    """The schema without the patterns that llama.cpp cannot make a grammar of. The reply is still checked for them."""
    return _rewritten(node, _with_plain_pattern)


def _with_plain_pattern(node: dict[str, Any]) -> dict[str, Any]:
    if "pattern" not in node:
        return node
    if pattern := _plain_pattern(node["pattern"]):
        return node | {"pattern": pattern}
    return {key: value for key, value in node.items() if key != "pattern"}


def _rewritten(node: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    """A copy with `change` applied to each schema in it, the inner ones first."""
    if not isinstance(node, dict):
        return [_rewritten(each, change) for each in node] if isinstance(node, list) else node
    sent: dict[str, Any] = {}
    for key, value in node.items():
        if key in _BY_NAME and isinstance(value, dict):
            sent[key] = {name: _rewritten(inner, change) for name, inner in value.items()}
        else:
            sent[key] = value if key in _VALUES else _rewritten(value, change)
    return change(sent)


def with_order_kept(node: Any) -> Any:
    """The schema for a server that sorts the keys of a request before llama.cpp makes a grammar of it.

    An object's fields become a list, which keeps its order. llama.cpp reads those in an `anyOf` as optional.
    """
    return _rewritten(node, _with_fields_listed)


def _with_fields_listed(sent: dict[str, Any]) -> dict[str, Any]:
    fields = sent.get("properties")
    if not isinstance(fields, dict) or list(fields) == sorted(fields) or sent.get("additionalProperties"):
        return sent
    required = sent.get("required", ())
    each = {name: {"properties": {name: field}} for name, field in fields.items()}
    listed = [
        one | {"required": [name]} if name in required else {"anyOf": [one]} for name, one in each.items()
    ]
    return {key: value for key, value in sent.items() if key not in _OF_FIELDS} | {"allOf": listed}


def _plain_pattern(pattern: str) -> str | None:
    def with_digits(found: re.Match[str]) -> str:
        return (
            "[0-9]" if found[0] == r"\d" else re.sub(r"\\.", lambda e: e[0].replace(r"\d", "0-9"), found[0])
        )

    plain = _CLASS_OR_ESCAPE.sub(with_digits, pattern)
    is_whole = plain.startswith("^") and plain.endswith("$")
    return plain if is_whole and not _BEYOND_A_GRAMMAR.search(plain) else None


def inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with each definition written where it is used. One that contains itself ends in a bare type."""

    def expand(node: Any, trail: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, trail) for item in node]
        if not isinstance(node, dict):
            return node
        match node:
            case {"$ref": str(reference), **beside}:
                target = _definition(schema, reference)
                if reference in trail or len(trail) == _DEEPEST:
                    target = {"type": target.get("type", "object")}
                return expand(target, (*trail, reference)) | expand(beside, trail)
            case {"allOf": [dict(only)], **beside}:  # how older generators put a description beside a `$ref`
                return expand(only, trail) | expand(beside, trail)
        skipped = _DEFINITIONS if node is schema else ()
        return {key: expand(value, trail) for key, value in node.items() if key not in skipped}

    return {key: value for key, value in expand(schema, ()).items() if key not in _DEFINITIONS}


def _definition(schema: dict[str, Any], reference: str) -> dict[str, Any]:
    """What a reference points to. Nothing is fetched, so one that leaves the schema allows any value."""
    if not reference.startswith("#"):
        return {}
    node: Any = schema
    for step in unquote(reference).split("/")[1:]:
        children = {str(i): item for i, item in enumerate(node)} if isinstance(node, list) else node
        node = (
            children.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(children, dict) else None
        )
    return node if isinstance(node, dict) else {}
