"""A value that is one of a few: a `Literal`, an enum or a boolean."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from lemon_widgets.conversion import plain_value
from lemon_widgets.schemas.wire import inlined

# The first of each is the word that a model is told.
_WORDS = {"true": ("yes", "true"), "false": ("no", "false"), "null": ("none", "null")}
_LONGEST_SHOWING = 1000
_JSON_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
# The keywords of JSON Schema that take a text.
_KEYWORDS = {
    "type",
    "title",
    "description",
    "format",
    "pattern",
    "const",
    "default",
    "$schema",
    "$id",
    "$comment",
}


def name_of(value: Any) -> str:
    """A label as text, as `label_bias` and the session file name it."""
    return value if isinstance(value, str) else json.dumps(value)


class Labels(NamedTuple):
    """The values that a field, or with None the whole reply, may have. `about` has its descriptions."""

    field: str | None
    values: tuple[Any, ...]
    about: tuple[str, ...] = ()
    # The description of each value, where the schema has one for all.
    meanings: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(map(name_of, self.values))

    def words(self, index: int) -> tuple[str, ...]:
        """The ways in which a model may write a label."""
        value, name = self.values[index], name_of(self.values[index])
        words = (name,) if isinstance(value, str) else _WORDS.get(name, (name,))
        return tuple(word for word in words if word == name or word not in self.values)

    def find(self, value: Any) -> int | None:
        """The label that a user means by a value from a table or a preset."""
        if isinstance(value, dict) and len(value) == 1:
            [value] = value.values()
        if value in self.values:
            return self.values.index(value)
        text = name_of(value).strip().casefold()
        return next((i for i in range(len(self.values)) if text in map(str.casefold, self.words(i))), None)

    def instruction(self, template: Sequence[str] = ()) -> str:
        """The system prompt's request for one of the labels.

        `template` has the texts around the values of a prompt, for a model that is shown no examples. A small
        model that only sees a list gives its first label to nearly every row. It does far better once it has
        seen each label as the answer to its meaning, or else to that label itself.
        """
        words = [self.words(index)[0] for index in range(len(self.values))]
        wanted = f"Give the {self.field.replace('_', ' ')}. " if self.field else ""
        near = (
            [template[0].rpartition("\n")[2], *template[1:-1], template[-1].partition("\n")[0]]
            if template
            else ()
        )
        asked = self.meanings or [word.replace("_", " ") for word in words]
        for parts in (template, near, ("", "")) if template else ():
            shown = "\n\n".join(
                f"user\n{text.join(parts)}\nassistant\n{word}"
                for text, word in zip(asked, words, strict=True)
            )
            if len(shown) <= _LONGEST_SHOWING:
                # Beside these, a list of the meanings would draw a small model back to its first label.
                about = [text for text in self.about if not text.endswith(self.meanings)]
                return "\n".join([*about, f"{wanted}Answer with the one label that fits best.\n\n{shown}"])
        listed = ", ".join(f'"{word}"' if "," in word else word for word in words)
        return "\n".join([*self.about, f"{wanted}Answer with one of: {listed}."])

    def reply(self, index: int) -> str:
        """The JSON of a reply that gives this label."""
        value = self.values[index]
        return json.dumps(value if self.field is None else {self.field: value}, ensure_ascii=False)

    def schema(self, indices: tuple[int, ...]) -> dict[str, Any]:
        """The schema of a reply that gives one of these labels."""
        values = [self.values[index] for index in indices]
        kind = {"type": "string"} if all(isinstance(value, str) for value in values) else {}
        if self.field is None:
            return {"enum": values} | kind
        return {
            "type": "object",
            "properties": {self.field: {"enum": values} | kind},
            "required": [self.field],
        }


def with_meanings(schema: dict[Any, Any]) -> dict[str, Any]:
    """The JSON Schema for a dict of labels and their meanings. Any other dict is a JSON Schema, or meant as one."""
    texts = [value for value in schema.values() if isinstance(value, str)]
    names_a_type = schema.get("type") in _JSON_TYPES or all(text in _JSON_TYPES for text in texts)
    if not len(texts) == len(schema) > 1 or names_a_type or schema.keys() <= _KEYWORDS or "$ref" in schema:
        return schema
    return {"anyOf": [{"const": plain_value(label), "description": text} for label, text in schema.items()]}


def labels_in(schema: dict[str, Any]) -> list[Labels]:
    """The schema's own labels, or else those of each of its fields that has any."""
    root = inlined(schema)
    fields = root.get("properties")
    nodes: dict[str | None, Any] = dict(fields) if isinstance(fields, dict) else {None: root}
    found = []
    for field, node in nodes.items():
        if (values := _values(node)) and len(set(map(name_of, values))) == len(values) > 1:
            about = dict.fromkeys(filter(None, [root.get("description"), *_descriptions(node)]))
            options = node.get("anyOf") or node.get("oneOf") or ()
            meanings = [
                each["description"] for each in options if "const" in each and each.get("description")
            ]
            found.append(
                Labels(
                    field,
                    tuple(values),
                    tuple(about),
                    tuple(meanings) if len(meanings) == len(values) else (),
                )
            )
    return found


def _values(node: Any) -> list[Any] | None:
    match node:
        case {"const": value}:
            values = [value]
        case {"enum": list(values)}:
            pass
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            each = list(map(_values, options))
            return [value for some in each for value in some or ()] if all(each) else None
        case {"type": list(types)}:
            return _values({"anyOf": [{"type": name} for name in types]})
        case {"type": "boolean"}:
            return [True, False]
        case {"type": "null"}:
            return [None]
        case _:
            return None
    is_word = [not isinstance(value, dict | list) and name_of(value).strip() for value in values]
    return values if all(is_word) else None


def _descriptions(node: dict[str, Any]) -> list[str]:
    options = node.get("anyOf") or node.get("oneOf") or ()
    own = f"{name_of(node['const'])}: " if "const" in node else ""
    said = [own + node["description"]] if node.get("description") else []
    return said + [text for option in options for text in _descriptions(option)]
