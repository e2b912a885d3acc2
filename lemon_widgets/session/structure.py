"""Structured output: a type's JSON schema for the server, and the check of the reply."""

from typing import Any

import pydantic

from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.markdown import unfenced


class Structure:
    """The type that a reply must be JSON for."""

    def __init__(self, schema: Any) -> None:
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(schema)
            self.schema = self._adapter.json_schema()
        except (
            pydantic.PydanticUserError,
            pydantic.PydanticUndefinedAnnotation,
            KeyError,
            TypeError,
            ValueError,
        ):
            raise LemonError(
                f"schema= takes a pydantic model or a type like list[str], not {schema!r:.60}."
            ) from None
        if isinstance(schema, dict):
            raise LemonError("schema= takes a pydantic model or a type like list[str], not a dict.")
        self.digest = fingerprint(self.schema)

    def parse(self, text: str) -> Any:
        try:
            return self._adapter.validate_json(unfenced(text))
        except pydantic.ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, e['loc']))} {e['msg']}".strip() for e in error.errors()[:3]
            )
            raise LemonError(
                f"The reply does not match the schema ({problems}). It was: {text:.500}"
            ) from None
