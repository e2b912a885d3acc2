"""A tool: its schema, the check of its arguments, and its call."""

import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import pydantic

from lemon_widgets.errors import LemonError
from lemon_widgets.loop import in_thread
from lemon_widgets.tools.capture import Figures
from lemon_widgets.tools.repairs import ArgumentProblem, renamed, repaired
from lemon_widgets.tools.results import ToolOutput, result_of

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ABSENT = object()


class ToolFailure(LemonError):
    """A call went wrong in a way that the model should hear of."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool with a JSON schema of its own. A typed function needs none: `add_tool` takes it as it is.

        Tool(name="echo", description="Repeat a text.", parameters=schema, function=lambda text: text)

    `function` is called with keyword arguments, and may be async. Raises `LemonError` for a name that
    servers do not accept.
    """

    name: str
    function: Callable[..., Any]
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise LemonError(f"A tool's name has 1 to 64 of A-Z, a-z, 0-9, _ and -; {self.name!r} does not.")
        if not (
            callable(self.function)
            and isinstance(self.parameters, dict)
            and isinstance(self.description, str)
        ):
            raise LemonError(
                f"The tool {self.name} needs a function, a text as description and a dict as schema."
            )
        try:
            json.dumps(self.parameters, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise LemonError(f"The schema of the tool {self.name} is not JSON: {error}.") from None

    def _problems(self, arguments: dict[str, Any]) -> list[ArgumentProblem]:
        from jsonschema import validators
        from referencing import Registry

        # The empty registry keeps a `$ref` from being fetched.
        validator = validators.validator_for(self.parameters)(self.parameters, registry=Registry())
        return [
            ArgumentProblem(error.absolute_path, f"{error.json_path}: {error.message:.200}")
            for error in validator.iter_errors(arguments)
        ]

    def _repaired(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return repaired(renamed(arguments, self.parameters), self._problems)

    def _checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if problems := self._problems(arguments):
            faults = "; ".join(problem.message for problem in problems[:5])
            names = ", ".join(map(json.dumps, self.parameters.get("properties") or ())) or "none"
            raise ToolFailure(f"Invalid arguments: {faults}. Call it again. Its parameters are: {names}")
        return arguments


@dataclass(frozen=True, kw_only=True)
class _TypedTool(Tool):
    """A tool made from a typed function, with a pydantic model that checks and converts its arguments."""

    arguments: type[pydantic.BaseModel]

    def _problems(self, arguments: dict[str, Any]) -> list[ArgumentProblem]:
        # `**kwargs` would otherwise let the model replace what a partial has fixed.
        if fixed := sorted(_bound(self.function).keys() & arguments.keys()):
            return [ArgumentProblem((name,), f"{name}: Extra inputs are not permitted") for name in fixed]
        try:
            self.arguments.model_validate(arguments)
        except pydantic.ValidationError as error:
            return [
                ArgumentProblem(e["loc"], f"{'.'.join(map(str, e['loc']))}: {e['msg']}")
                for e in error.errors()
            ]
        return []

    def _checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values = self.arguments.model_validate(super()._checked(arguments))
        named = {str(info.alias): getattr(values, key) for key, info in self.arguments.model_fields.items()}
        return {key: value for key, value in named.items() if value is not _ABSENT} | (
            values.model_extra or {}
        )


def tool_of(function: Callable[..., Any]) -> Tool:
    """The tool for a typed function: its signature gives the schema, and its docstring the descriptions."""
    if not callable(function):
        raise LemonError(f"A tool is a function or a Tool, not {type(function).__name__}.")
    inner = _unbound(function)
    name = getattr(inner, "__name__", type(inner).__name__)
    summary, words = _read_docstring(inspect.getdoc(inner) or "")
    try:
        body = inner if inspect.isroutine(inner) or inspect.isclass(inner) else type(inner).__call__
        model = _model(name, function, typing.get_type_hints(body, include_extras=True), words)
        schema = _without_titles(model.model_json_schema())
    except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].partition(". Set `arbitrary")[0]
        raise LemonError(f"{name} cannot be a tool, whose arguments must be JSON values: {cause}") from None
    if schema["additionalProperties"] is False:
        del schema["additionalProperties"]
    return _TypedTool(name=name, description=summary, parameters=schema, function=function, arguments=model)


def _model(
    name: str, function: Callable[..., Any], hints: dict[str, Any], words: dict[str, str]
) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    extra: Literal["allow", "forbid"] = "forbid"
    for index, (key, hint, default) in enumerate(_parameters(function, hints)):
        if key is None:
            fields["__pydantic_extra__"], extra = dict[str, hint], "allow"  # type: ignore[valid-type]
        elif key not in _bound(function):  # what a partial has fixed is not the model's to see
            described = [pydantic.Field(description=words[key])] if words.get(key) else []
            # The alias lets a parameter be called `schema`, `json` or `_x`, which a field cannot.
            fields[f"f{index}"] = typing.Annotated[hint, *described, pydantic.Field(alias=key)], default
    return pydantic.create_model(name, __config__=pydantic.ConfigDict(extra=extra), **fields)


def _parameters(function: Callable[..., Any], hints: dict[str, Any]) -> Iterator[tuple[str | None, Any, Any]]:
    """Each parameter's name, type and default. A `**kwargs` that takes any name has the name None."""
    for name, parameter in inspect.signature(function).parameters.items():
        hint = hints.get(name, Any)
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{name} is positional-only")
        if typing.get_origin(hint) is typing.Unpack and parameter.kind is parameter.VAR_KEYWORD:
            [keys] = typing.get_args(hint)
            optional = pydantic.Field(default_factory=lambda: _ABSENT)
            for key, kind in typing.get_type_hints(keys).items():
                yield key, kind, ... if key in keys.__required_keys__ else optional
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield None, hint, None
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            yield name, hint, ... if parameter.default is parameter.empty else parameter.default


def _bound(function: Callable[..., Any]) -> dict[str, Any]:
    return function.keywords if isinstance(function, functools.partial) else {}


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description in a Google, Sphinx or NumPy docstring, and the words on each parameter."""
    import docstring_parser  # a session without tools never needs it

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    words = {entry.arg_name: " ".join((entry.description or "").split()) for entry in parsed.params}
    return (parsed.description or "").strip(), words


def _unbound(function: Callable[..., Any]) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def code_of(tool: Tool) -> list[Any]:
    """What a tool says of itself, and its source."""
    return [tool.description, tool.parameters, source_of(tool.function)]


def source_of(callable_: Callable[..., Any]) -> str:
    """The source of a function, or of a callable object's class. It is empty where Python has not kept it."""
    function = _unbound(callable_)
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):
        return ""


def _without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema without titles, which repeat the names and cost tokens in each request."""
    for part in (schema, *schema.get("$defs", {}).values()):
        for titled in (part, *part.get("properties", {}).values()):
            titled.pop("title", None)
    return schema


def schema_of(tool: Tool, name: str) -> dict[str, Any]:
    function = {"name": name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


async def run(tool: Tool, arguments: dict[str, Any], *, keeps_figures: bool = False) -> ToolOutput:
    """Call a tool with checked arguments. A plain function gets a thread, so it may block.

    With `keeps_figures`, what it draws is attached to its result, unless that has a picture of its own.
    """
    call, figures = functools.partial(tool.function, **arguments), Figures(tool.name, keeps=keeps_figures)

    def watched() -> Any:
        with figures.watching():
            return call()

    result = call() if inspect.iscoroutinefunction(tool.function) else await in_thread(watched)
    if inspect.isawaitable(result):
        with figures.watching():
            result = await result
    if isinstance(result, str):
        result = ToolOutput(result)
    made = result if isinstance(result, ToolOutput) else await in_thread(lambda: result_of(tool.name, result))
    return await in_thread(lambda: figures.added_to(made)) if figures.drawn else made
