"""A preset in another program's format, with a sentence for each thing that the format cannot hold."""

import json
import os
import re
import shlex
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lemon_widgets.context.examples import Example, examples_of, most_shown, shown_places
from lemon_widgets.context.prompt import system_prompt
from lemon_widgets.errors import LemonWarning, PresetError
from lemon_widgets.files import write_whole
from lemon_widgets.presets.arguments import flags_in
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.importers import llamacpp, lmstudio, modelfile, parse_presets
from lemon_widgets.presets.preset import Preset, as_data
from lemon_widgets.redaction import withhold_secrets
from lemon_widgets.runner.task import Task
from lemon_widgets.schemas.structure import structure_of

_FORMATS = "Modelfile, NAME.preset.json (LM Studio), NAME.ini (llama.cpp) or NAME.json (Lemonade)"
_NO_CLASSIFIER = "the classifier cannot go along. The model answers alone, so measure it again"
_REASONS = {
    "ask_share": _NO_CLASSIFIER,
    "label_weights": _NO_CLASSIFIER,
    "embedding_model": "only this library uses a second model",
    "label_bias": "only this library weighs the labels. Some rows may get another one",
    "nearest": "only this library picks examples for each row",
}
# At these values a server decides for itself. Another program may take the number literally.
_AUTOMATIC = {"ctx_size": -1, "seed": -1, "max_tokens": -1, "--threads": "-1", "--parallel": "-1"}
_IN_PLACE_OF_NEAREST = 16
_IGNORED_BY_OLLAMA = ("mirostat", "mirostat_tau", "mirostat_eta")
# Later versions have `load-mode` in their place, and none starts with a key that it does not know.
_LOAD_MODES = ("--mlock", "--mmap", "--no-mmap", "--direct-io", "--no-direct-io")


class _Settings:
    """The settings that are yet to be written. A writer takes those that its format has."""

    def __init__(self, preset: Preset) -> None:
        self.values = live_fields(preset) | load_fields(preset)
        self.values |= flags_in(self.values.pop("llamacpp_args", None))
        self.values = {
            key: value for key, value in self.values.items() if (key, value) not in _AUTOMATIC.items()
        }
        self.notes: list[str] = []

    def take(self, names: dict[str, str]) -> list[tuple[str, Any]]:
        """Those of these settings that are set, each under the format's own name."""
        return [(names[key], self.values.pop(key)) for key in list(self.values) if key in names]

    def leave_out(self, key: str, reason: str) -> None:
        self.notes.append(f"{key!r} was left out, because {reason}.")

    def drop(self, keys: Iterable[str], reason: str) -> None:
        for key in keys:
            if self.values.pop(key, None) is not None:
                self.leave_out(key, reason)

    def drop_whole_window(self) -> None:
        if self.values.get("ctx_size") == 0:
            self.drop(["ctx_size"], "only llama.cpp reads 0 as the model's whole window")


def write_preset(preset: Preset, path: str | os.PathLike[str], *, model: str | None = None) -> Path:
    """Write a preset for Ollama, LM Studio, llama.cpp or Lemonade. The file's name picks the format.

        write_preset(preset, "tutor.Modelfile", model="qwen3:4b")

    `model` is the one that a Modelfile or an INI section is for. One `LemonWarning` lists what was left out.
    """
    if not (isinstance(preset, Preset) and isinstance(path, str | os.PathLike)):
        raise PresetError("write_preset takes a Preset and then the path of a file.")
    file = Path(path).expanduser()
    text, notes = written(preset, file.name, model)
    try:
        if file.exists() and not _is_replaceable(file, preset, text):
            raise PresetError(
                f"{file.name} holds more than this preset. Choose another name, or delete it first."
            )
        write_whole(file, text.encode("utf-8", "replace"))
    except OSError as error:
        raise PresetError(f"{file.name} could not be written: {error.strerror}.") from None
    if notes:
        warnings.warn(
            "\n- ".join([f"{file.name} cannot hold all of {preset.name}:", *notes]),
            LemonWarning,
            stacklevel=2,
        )
    return file


def without_keys(preset: Preset) -> tuple[Preset, list[str]]:
    """The preset without the options that hold a key, and a sentence for each."""
    data = as_data(preset)
    names = withhold_secrets(data["sampling"]) + withhold_secrets(data["recipe_options"])
    notes = [f"{name!r} was left out, because it may hold a key." for name in names]
    return (Preset(**data) if names else preset), notes


def written(preset: Preset, filename: str, model: str | None) -> tuple[str, list[str]]:
    name, (preset, notes) = filename.lower(), without_keys(preset)
    if name == "lemon-presets.json":
        raise PresetError("That file is the folder's own. Keep a preset there with save_preset.")
    if name.endswith(".json") and not name.endswith(".preset.json"):
        return preset.to_json(), notes
    writers = {r"\.preset\.json$": _lm_studio, r"\.ini$": _ini, "modelfile": _modelfile}
    if not (writer := next((each for mark, each in writers.items() if re.search(mark, name)), None)):
        raise PresetError(f"The name {filename!r} picks no format. Name it {_FORMATS}.")
    if model is not None and not (isinstance(model, str) and model.isprintable() and model.strip()):
        raise PresetError(f"A model's name is one line of text, not {model!r:.60}.")
    text = writer(preset, settings := _Settings(preset), model)
    for key in settings.values:
        settings.leave_out(key, _REASONS.get(key, "this format has no such setting"))
    return text, notes + settings.notes


def _is_replaceable(file: Path, preset: Preset, text: str) -> bool:
    """Whether the file holds nothing but an earlier version of this preset."""
    if (data := file.read_bytes()) == text.encode("utf-8", "replace"):
        return True
    try:
        (old, *others), left_out = parse_presets(data, file.name)
        return not (others or left_out) and old.name in (
            preset.name,
            parse_presets(text.encode(), file.name)[0][0].name,
        )
    except ValueError:
        return False


def _modelfile(preset: Preset, settings: _Settings, model: str | None) -> str:
    if not model:
        raise PresetError('A Modelfile needs its model. Pass one, as in model="qwen3:4b".')
    lines = [f"FROM {model}"]

    def add(key: str, *statements: tuple[str, str]) -> None:
        if problem := next(filter(None, (_unquotable(text) for _, text in statements)), None):
            settings.leave_out(key, problem)
        else:
            lines.extend(f'{start} """{text}"""' for start, text in statements)

    system, examples = _task_in_words(preset, settings)
    settings.drop(_IGNORED_BY_OLLAMA, "Ollama ignores it")
    settings.drop_whole_window()
    for name, value in settings.take(_reversed(modelfile.SETTINGS)):
        lines.append(f"PARAMETER {name} {json.dumps(value)}")
    for stop in settings.values.pop("stop", ()):
        add("stop", ("PARAMETER stop", stop))
    if system:
        add("system_prompt", ("SYSTEM", system))
    for question, answer in examples:
        add("examples", ("MESSAGE user", question), ("MESSAGE assistant", answer))
    return "\n".join(lines) + "\n"


def _task_in_words(preset: Preset, settings: _Settings) -> tuple[str, list[Example]]:
    """The system prompt and the examples that `map` sends. It takes the settings that they stand for."""
    task = Task(preset, structure_of(preset.reply_schema))
    structure, examples = task.structure, examples_of(preset, task.structure)
    most = max(preset.nearest, _IN_PLACE_OF_NEAREST) if preset.nearest else most_shown(preset)
    for key in ("system_prompt", "examples", "max_examples", "reply_schema"):
        settings.values.pop(key, None)
    if task.sets_temperature:
        settings.values["temperature"] = 0
    settings.drop(["prompt"], f"a Modelfile cannot fill it in. Write each message as {preset.prompt!r}")
    if structure:
        settings.notes.append("The instruction asks for the form of a reply, but Ollama does not enforce it.")
    if settings.values.get("thinking") is False or (structure and structure.asked_for):
        settings.values.pop("thinking", None)
        settings.leave_out(
            "thinking", "a Modelfile has no such setting. Run a model that thinks with --think=false"
        )
    return system_prompt(preset, structure), [examples[at] for at in shown_places(examples, most)]


def _unquotable(text: str) -> str:
    """Why a Modelfile, which has no escapes, cannot have this text in quotes. Empty if it can."""
    if re.search(r'"""\s*\n', text):
        return "one of its lines ends in three quotes, which ends a Modelfile's text"
    odd = (sign for sign in text if sign not in " \n\t" and unicodedata.category(sign)[0] in "CZ")
    return next((f"Ollama would drop its character U+{ord(sign):04X}" for sign in odd), "")


def _lm_studio(preset: Preset, settings: _Settings, _model: str | None) -> str:
    for ours, flag in {"flash_attention": "--flash-attn", "eval_batch_size": "--batch-size"}.items():
        settings.values |= {flag: settings.values.pop(ours)} if ours in settings.values else {}
    names = _reversed(lmstudio.SPELLED) | {"reply_schema": "llm.prediction.structured"}
    settings.drop_whole_window()
    lists: dict[str, list[dict[str, Any]]] = {"operation": [], "load": []}
    if settings.values.get("--flash-attn") == "auto":
        del settings.values["--flash-attn"]
    for key, given in settings.take(names):
        value = _typed(given) if key.startswith("llm.load") or key.endswith("cpuThreads") else given
        value = {"type": "json", "jsonSchema": value} if key.endswith("structured") else value
        field = {
            "key": key,
            "value": {"checked": True, "value": value} if lmstudio.TICKED.search(key) else value,
        }
        lists["load" if key.startswith("llm.load") else "operation"].append(field)
    document = {"identifier": f"@local:{preset.id}", "name": preset.name, "changed": True}
    fields = {name: {"fields": each} for name, each in lists.items()}
    return json.dumps(document | fields, indent=2, ensure_ascii=False) + "\n"


def _typed(value: Any) -> Any:
    """A flag's value, as JSON has it."""
    if isinstance(value, str) and re.fullmatch(r"[\d.]+", value):
        return float(value) if "." in value else int(value)
    return {"": True, "on": True, "off": False}.get(value, value)


def _ini(preset: Preset, settings: _Settings, model: str | None) -> str:
    if isinstance(thinking := settings.values.get("thinking"), bool):
        settings.values["--reasoning"] = "on" if settings.values.pop("thinking") else "off"
    elif thinking:
        settings.values["reasoning_effort"] = settings.values.pop("thinking")
    settings.drop(_LOAD_MODES, "llama-server has changed this key, and does not start with one that it lacks")
    own = {key: key.lstrip("-") for key in settings.values if key.startswith("-")}
    lines = [f"[{re.sub(r'[][]', '', ' '.join((model or preset.name).split()))}]"]
    for key, value in settings.take(llamacpp.KEYS | own):
        texts = (
            (shlex.split(value) or ["true"])
            if key in own.values()
            else value
            if key == "reverse-prompt"
            else [value]
        )
        text = texts[0] if isinstance(texts[0], str) else json.dumps(texts[0])
        if len(texts) > 1 or re.search(r"[;#\n\r]|^\s|\s$", text):
            settings.leave_out(
                key, "an INI key has one value, of one line, with no ; or # and no space at its ends"
            )
        else:
            lines.append(f"{key} = {text}")
    return "\n".join(lines) + "\n"


def _reversed(names: dict[str, str]) -> dict[str, str]:
    """The mapping of names the other way round. Where a setting has two names, the first is taken."""
    return {ours: theirs for theirs, ours in reversed(names.items())}
