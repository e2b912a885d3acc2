"""Structured output: a schema for the server and the model, and the check of the reply."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pydantic

from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message
from lemon_widgets.schemas.forms import forms_in
from lemon_widgets.schemas.labels import Labels, labels_in, with_meanings
from lemon_widgets.schemas.wire import for_grammar, inlined

_FENCE = re.compile(r"(?:```+|~~~+)(?:json\w*)?(.*?)(?=```|~~~|\Z)", re.DOTALL | re.IGNORECASE)
_OPENING_FENCE = re.compile(r"\s*+(?:```+|~~~+)(?:json\w*)?", re.IGNORECASE)
_TAKES = "schema= takes a pydantic model, a type like list[str], a dict of labels and their meanings, or a JSON Schema dict"
_PROBLEMS_SHOWN = 3


class Structure:
    """The JSON Schema that a reply must match, and the parser for such a reply. `structure_of` makes one."""

    # Set where the model is asked for a bare label, and not for JSON.
    asked_for: Labels | None = None

    def __init__(self, schema: dict[str, Any]) -> None:
        # `digest` finds a record. `id` tells whether it had the fields in this order, which a model follows.
        self.schema, self.digest, self.id = schema, fingerprint(schema), fingerprint(schema, ordered=True)

    @functools.cached_property
    def _instruction(self) -> str:
        shown = json.dumps(self.schema, ensure_ascii=False)
        return "\n".join(
            ["Answer with JSON alone, which follows this JSON Schema:", shown, *forms_in(self.schema)]
        )

    @functools.cached_property
    def sent(self) -> dict[str, Any]:
        return dict(for_grammar(self.schema))

    @functools.cached_property
    def labels(self) -> list[Labels]:
        return labels_in(self.schema)

    @functools.cached_property
    def fields(self) -> list[str]:
        return list(inlined(self.schema).get("properties") or ())

    def takes_null(self, field: str | None) -> bool:
        """Whether null is a right value of a field, of the only field, or of the whole reply."""
        node = inlined(self.plain_schema)
        if fields := node.get("properties"):
            node = fields.get(field) or (next(iter(fields.values())) if len(fields) == 1 else {})
        return _takes_null(node)

    @property
    def is_label(self) -> bool:
        return bool(self.labels) and len(self.fields) <= 1

    def in_plain_words(self, template: Sequence[str]) -> "Structure":
        """A copy that asks for a bare label. `Labels.instruction` says what `template` is for."""
        plain = object.__new__(type(self))
        vars(plain).update(vars(self))
        plain.asked_for, plain._instruction = self.labels[0], self.labels[0].instruction(template)
        return plain

    def instruct(self, system: str) -> str:
        """`system` with the schema added. A server enforces a schema, but does not show it to the model."""
        return f"{system}\n\n{self._instruction}".lstrip()

    def parse(self, text: str, finish_reason: str | None = None) -> Any:
        """The reply's value. Raises `InvalidReply`."""
        problems = []
        for candidate in _candidates(text):
            try:
                return self._validate(candidate)
            except _Mismatch as mismatch:
                problems.append(mismatch)
        if finish_reason == "length":
            fault = "was cut off by max_tokens or the end of the window, before its JSON was whole"
        else:
            # What is wrong with the JSON says more than that the prose around it is not JSON.
            fault = f"does not match the schema ({min(problems, key=lambda problem: not problem.is_json)})"
        raise InvalidReply(f"The reply {fault}. It was: {text:.500}", text=text, fault=fault)

    @property
    def plain_schema(self) -> dict[str, Any]:
        """The schema of what `plain` gives."""
        return self.schema

    def plain(self, parsed: Any) -> Any:
        """A parsed reply as JSON values."""
        return parsed

    def typed(self, parsed: Any) -> Any:
        """A parsed reply with dicts for its records. Dates, decimals and sets stay what they are."""
        return parsed

    def _validate(self, text: str) -> Any:
        raise NotImplementedError


class _Mismatch(Exception):
    def __init__(self, problems: list[tuple[Any, str]], *, is_json: bool) -> None:
        shown = (
            f"{'.'.join(map(str, path))} {what:.200}".strip() for path, what in problems[:_PROBLEMS_SHOWN]
        )
        super().__init__("; ".join(shown))
        self.is_json = is_json


class _Typed(Structure):
    """The structure for a Python type, which pydantic checks."""

    def __init__(self, kind: Any) -> None:
        self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
        super().__init__(self._adapter.json_schema())

    @functools.cached_property
    def plain_schema(self) -> dict[str, Any]:
        return self._adapter.json_schema(mode="serialization", by_alias=False)

    def plain(self, parsed: Any) -> Any:
        return self._adapter.dump_python(parsed, mode="json", by_alias=False)

    def typed(self, parsed: Any) -> Any:
        return self._adapter.dump_python(parsed, by_alias=False)

    def _validate(self, text: str) -> Any:
        try:
            return self._adapter.validate_json(text)
        except pydantic.ValidationError as error:
            problems = error.errors()
            is_json = problems[0]["type"] != "json_invalid"
            raise _Mismatch([(e["loc"], e["msg"]) for e in problems], is_json=is_json) from None
        except Exception as error:  # pydantic lets through most of what a user's validator raises
            raise _Mismatch([((), f"{type(error).__name__}: {error}")], is_json=True) from None


class _Described(Structure):
    """The structure for a JSON Schema that was given as a dict."""

    def __init__(self, schema: dict[str, Any]) -> None:
        import jsonschema
        import referencing

        super().__init__(json.loads(json.dumps(schema)))
        kind = jsonschema.validators.validator_for(self.schema)
        try:
            kind.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise LemonError(f"schema= is not a valid JSON Schema: {error.message:.300}.") from None
        if not self.schema.keys() & kind.VALIDATORS.keys():
            raise LemonError(
                f'{_TAKES}, such as {{"type": "object", "properties": ...}}, not {schema!r:.60}.'
            )
        # With a registry of its own, the validator never fetches a `$ref` from the network.
        self._validator = kind(self.schema, registry=referencing.Registry())

    def __reduce__(self) -> tuple[Any, ...]:
        """The validator cannot be pickled, and is made again."""
        return (
            _Described,
            (self.schema,),
            {key: value for key, value in vars(self).items() if key != "_validator"},
        )

    def _validate(self, text: str) -> Any:
        from referencing.exceptions import Unresolvable

        try:
            value = json.loads(text)
            problems = [(error.absolute_path, error.message) for error in self._validator.iter_errors(value)]
        except (ValueError, RecursionError) as error:
            raise _Mismatch([((), f"Invalid JSON: {error}")], is_json=False) from None
        except Unresolvable as error:
            raise LemonError(f"schema= refers to {error.ref!r:.80}, which it does not hold.") from None
        if problems:
            raise _Mismatch(problems, is_json=True)
        return value


class SomeLabels(Structure):
    """A reply that gives one of some labels, as JSON or bare. Its value is the label's index."""

    def __init__(self, labels: Labels, indices: tuple[int, ...]) -> None:
        super().__init__(labels.schema(indices))
        self._labels, self._indices = labels, indices

    def _validate(self, text: str) -> int:
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            value = text.strip().strip("*`'").removesuffix(".")
        if isinstance(value, dict) and self._labels.field in value:
            value = value[self._labels.field]
        if (index := self._labels.find(value)) is None:
            names = ", ".join(self._labels.names[index] for index in self._indices)
            raise _Mismatch([((), f"It must be one of: {names}")], is_json=True)
        return index


def structure_of(schema: Any) -> Structure | None:
    """The structure for a `schema=` argument. Raises `LemonError` if it is none."""
    if schema is None:
        return None
    try:
        if isinstance(schema, dict):
            return _Described(with_meanings(schema))
        return _of_class(schema) if isinstance(schema, type) else _Typed(schema)
    except (pydantic.PydanticUserError, NameError, SyntaxError, KeyError, TypeError, ValueError):
        raise LemonError(f"{_TAKES}, not {schema!r:.60}.") from None


# Making a model's schema takes longer than replaying a reply, which a loop of calls would feel.
_of_class = functools.lru_cache(maxsize=32)(_Typed)


def _takes_null(node: Any) -> bool:
    if not isinstance(node, dict):
        return False
    options = node.get("anyOf") or node.get("oneOf") or ()
    return "null" in node.get("type", ()) or None in node.get("enum", ()) or any(map(_takes_null, options))


def correction(error: InvalidReply) -> list[Message]:
    """The messages that follow a question, to have it answered again."""
    return [
        Message.of("assistant", error.text[:2000] or "(nothing)"),
        Message.of("user", f"That reply {error.fault}. Answer again, with the JSON alone."),
    ]


def _candidates(text: str) -> Iterator[str]:
    """Where a reply's JSON may be: all of it, in a fence around all of it, or in a fence among prose."""
    yield text
    if opening := _OPENING_FENCE.match(text):
        yield text[opening.end() :].rstrip().rstrip("`~")
    yield from _FENCE.findall(text)
