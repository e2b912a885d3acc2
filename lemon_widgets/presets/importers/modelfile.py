"""Ollama's Modelfile."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from lemon_widgets.errors import suggest
from lemon_widgets.presets.importers.draft import NO_MODEL_FILES, OWN_TEMPLATE, Draft, Findings
from lemon_widgets.presets.importers.entry import BadLine, Entry

_REASONS = {
    **dict.fromkeys(["TEMPLATE", "RENDERER", "PARSER"], OWN_TEMPLATE),
    **dict.fromkeys(["ADAPTER", "DRAFT"], NO_MODEL_FILES),
    **dict.fromkeys(["LICENSE", "REQUIRES"], "it describes the model, not a setting"),
}
_INSTRUCTIONS = ("FROM", "PARAMETER", "SYSTEM", "MESSAGE", *_REASONS)
_SAME_NAME = (
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "seed", "num_keep", "repeat_last_n"),
    *("repeat_penalty", "presence_penalty", "frequency_penalty", "mirostat", "mirostat_tau", "mirostat_eta"),
    *("num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread", "draft_num_predict"),
)
SETTINGS = {"num_ctx": "ctx_size", "num_predict": "max_tokens"} | {name: name for name in _SAME_NAME}

START = re.compile(rf"({'|'.join(_INSTRUCTIONS)})\s", re.IGNORECASE)
_BEFORE_VALUE = rf"\s*+({'|'.join(_INSTRUCTIONS)})\s++(\w++\s++)?"

_Lines = Iterator[tuple[int, str]]


def read(text: str, found: Findings) -> None:
    draft = Draft(found)
    model = None
    stops: list[Entry] = []
    messages: list[Entry] = []
    for instruction, entry in _statements(text):
        if instruction == "FROM":
            model = model or entry
            if model is not entry:
                found.leave_out(entry, NO_MODEL_FILES)
        elif instruction == "SYSTEM":
            draft.set("system_prompt", entry)
        elif instruction == "MESSAGE":
            messages.append(entry)
        elif instruction != "PARAMETER":
            found.leave_out(entry, _REASONS[instruction])
        elif entry.key.lower() == "stop":
            stops.append(entry)
        elif entry.key.lower() in SETTINGS:
            draft.set(
                SETTINGS[entry.key.lower()], replace(entry, value=entry.value.partition("#")[0].strip())
            )
        else:
            found.leave_out(entry)
    if model is None:
        raise BadLine(None, "a Modelfile needs a FROM line. Add one, such as: FROM llama3.2")
    if stops:
        draft.set("stop", replace(stops[0], value=[stop.value for stop in stops], children=tuple(stops)))
    _carry_messages(messages, draft, found)
    _finish(model, draft, found)


def _carry_messages(messages: list[Entry], draft: Draft, found: Findings) -> None:
    """Take the MESSAGE lines. A user's message and the assistant's that follows it become an example."""
    examples, rest = [], list(messages)
    while rest:
        entry = rest.pop(0)
        if entry.key == "user" and entry.value.strip() and rest and rest[0].key == "assistant":
            examples.append((entry.value, rest.pop(0).value))
        elif entry.key == "system" and not draft.has("system_prompt"):
            draft.set("system_prompt", entry)
        else:
            reason = "an example is a user's message and then the assistant's"
            found.leave_out(replace(entry, key="MESSAGE"), reason)
    if examples:
        draft.set("examples", replace(messages[0], value=examples))


def _finish(model: Entry, draft: Draft, found: Findings) -> None:
    # The folder is dropped because it can hold a user's name, and presets are shared.
    name = PureWindowsPath(model.value.partition(" #")[0].strip()).name
    if not name or name.startswith(("sha256-", "sha256:")):
        draft.finish(model, description="From an Ollama Modelfile.")
    else:
        draft.finish(model, found.default_name or name, f"From an Ollama Modelfile for {name}.")


def _statements(text: str) -> Iterator[tuple[str, Entry]]:
    """Each instruction with its value. The key of a PARAMETER's entry is the parameter's name, and a MESSAGE's its role."""
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        word, rest = _first_word(line)
        if not word or word.startswith("#"):
            continue
        key = instruction = word.upper()
        if instruction not in _INSTRUCTIONS:
            hint = suggest(word[:40], _INSTRUCTIONS)
            raise BadLine(number, f"{word[:40]!r} is not a Modelfile instruction. {hint}")
        if instruction == "PARAMETER":
            key, rest = _first_word(rest)
        elif instruction == "MESSAGE":
            role, rest = _first_word(rest)
            Entry("the role of a MESSAGE", role, number).choice("system", "user", "assistant")
            key = role.lower() if rest else key
        if instruction == "PARAMETER" and (not re.fullmatch(r"\w+", key) or rest.startswith("= ")):
            raise BadLine(number, "write a name, a space and a value, as in: PARAMETER temperature 0.7")
        if not rest:
            raise BadLine(number, f"{key:.80} has no value.")
        yield instruction, Entry(key, _value(rest, number, lines, instruction), number)


def _first_word(text: str) -> tuple[str, str]:
    word, rest, *_ = *text.split(maxsplit=1), "", ""
    return word, rest


def _value(start: str, number: int, lines: _Lines, instruction: str) -> str:
    """A bare or quoted value. As in Ollama, a quote closes only at the end of a line, and nothing escapes."""
    if instruction == "PARAMETER" and start.startswith("“") and start.rstrip().endswith("”"):
        raise BadLine(number, 'curly quotes would become part of the value. Use straight ones (").')
    if not start.startswith('"'):
        return start.strip()
    quote = '"""' if start.startswith('"""') else '"'
    # In prose, a quoted word before a "#" is not the end of the value.
    comment = r"(\s++#.*)?" if quote == '"""' or instruction in ("PARAMETER", "FROM") else ""
    closing = re.compile(rf"{quote}{comment}\s*+$")
    parts = [start.removeprefix(quote)]
    while not (end := closing.search(parts[-1])):
        _, line = next(lines, (None, None))
        # The next instruction's quote would otherwise close this one, and hide all between them.
        if line is None or re.match(_BEFORE_VALUE + quote, line):
            raise BadLine(number, f"the {quote} that opens here is never closed. End the value with {quote}.")
        parts.append(line)
    return "\n".join([*parts[:-1], parts[-1][: end.start()]])
