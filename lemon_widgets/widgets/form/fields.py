"""Each setting of a preset, as the form words it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lemon_widgets.presets.options import SENT_WITH_REQUESTS, RecipeOptions


class Slider(NamedTuple):
    """The useful range, which a typed value may exceed. With no step, it moves by doublings."""

    low: float
    high: float
    step: float | None = None


@dataclass(frozen=True)
class Field:
    """`serves` names the capabilities or recipes that have this setting. With none, every model has it."""

    key: str
    label: str
    help: str
    serves: tuple[str, ...]
    slider: Slider | None = None
    kind: Literal["number", "line", "lines", "list", "switch"] = "number"
    more: bool = True
    empty: str = "default"
    # For a list: each text with its label.
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return _SPOKEN.get(self.key, self.key)

    @property
    def effect(self) -> Literal["live", "reload"]:
        reloads = self.key in (*RecipeOptions.model_fields, "recipe_options", "engine_hint")
        return "reload" if reloads and self.key not in SENT_WITH_REQUESTS else "live"


def _line(key: str, label: str, help: str, *serves: str, empty: str = "default") -> Field:
    return Field(key, label, help, serves, kind="line", empty=empty)


def _backend(recipe: str, engine: str, *usual: str) -> Field:
    """`usual` is listed until the server has said which it has."""
    choices = tuple(zip(usual, usual, strict=True))
    return Field(
        f"{recipe}_backend", "Backend", f"Where {engine} runs.", (recipe,), kind="list", choices=choices
    )


_LEVELS = (("no", "Off"), ("yes", "On"), ("low", "Low"), ("medium", "Medium"), ("high", "High"))
_SPOKEN = {
    "system_prompt": "system prompt",
    "reply_schema": "reply schema",
    "label_bias": "label bias",
    "label_weights": "label weights",
    "sampling": "more sampling",
    "recipe_options": "more options",
}
_TEXT = ("chat", "code", "vision", "omni")
_IMAGE = ("image",)
_PENALTY = Slider(-2, 2, 0.05)
_PIXELS = Slider(256, 2048, 64)

# fmt: off
FIELDS = (
    Field("system_prompt", "System prompt", "Standing instructions, sent before every message.", _TEXT,
          kind="lines", more=False, empty="none"),
    Field("temperature", "Temperature", "Low is focused and repeatable; high is varied.", _TEXT,
          Slider(0, 2, 0.05), more=False),
    Field("max_tokens", "Reply length", "The most tokens that one reply may take.", _TEXT,
          Slider(16, 16384), more=False),
    Field("top_p", "Top P", "Picks from the likeliest words that add up to this.", _TEXT, Slider(0, 1, 0.01)),
    Field("top_k", "Top K", "Picks from this many of the likeliest words.", _TEXT, Slider(0, 200, 1)),
    Field("min_p", "Min P", "Drops words below this share of the likeliest.", _TEXT, Slider(0, 1, 0.01)),
    Field("repeat_penalty", "Repeat penalty", "Above 1, recent words become less likely.", _TEXT,
          Slider(0.5, 2, 0.01)),
    Field("presence_penalty", "Presence penalty", "Above 0, favours words not used yet.", _TEXT, _PENALTY),
    Field("frequency_penalty", "Frequency penalty", "Above 0, holds back words used often.", _TEXT, _PENALTY),
    Field("seed", "Seed", "The same seed makes the same random choices.", _TEXT),
    Field("stop", "Stop at", r"Texts that end a reply, one to a line. \n is a line break.", _TEXT,
          kind="lines"),
    Field("thinking", "Thinking", "Whether the model reasons first, and how much.", _TEXT, kind="list",
          choices=_LEVELS),
    _line("mcp_server_ids", "Tool servers", "Their names, with commas between.", *_TEXT, empty="none"),
    Field("examples", "Examples", 'Shown before each message. One to a line: ["question", "answer"].', _TEXT,
          kind="lines", empty="none"),
    Field("max_examples", "Examples sent", "The model is shown only this many of them.", _TEXT),
    Field("nearest", "Nearest examples", "Sends only this many, those most like the question.", _TEXT,
          empty="all"),
    Field("prompt", "Prompt for tables", "Asked of each row, such as: Label this: {text}", _TEXT,
          kind="lines", empty="none"),
    Field("reply_schema", "Schema for tables", 'The form of a reply, such as {"enum": ["spam", "ham"]}.', _TEXT,
          kind="lines", empty="JSON Schema"),
    Field("ask_share", "Share of rows asked", "A classifier answers; the model is asked where it is least sure.",
          _TEXT, Slider(0, 1, 0.05), empty="no classifier"),
    _line("embedding_model", "Embedding model", "For the nearest examples and the classifier.", *_TEXT,
          empty="the session's"),
    Field("label_weights", "Weights", 'How much each counts, such as {"classifier": 1, "model": 0.5}.', _TEXT,
          kind="lines", empty="JSON object"),
    Field("label_bias", "Label bias", 'Added to a log probability, such as {"spam": -0.5}.', _TEXT,
          kind="lines", empty="JSON object"),
    Field("sampling", "More sampling", 'Other request options, such as {"typical_p": 0.9}.', _TEXT,
          kind="lines", empty="JSON object"),
    Field("ctx_size", "Context size", "The tokens that the model sees. More takes more memory.",
          (*_TEXT, "embedding", "reranking"), Slider(512, 131072), more=False),
    _backend("llamacpp", "llama.cpp", "cpu", "vulkan", "rocm", "metal"),
    _line("llamacpp_device", "Device", "Which device that backend uses, such as Vulkan0.", "llamacpp"),
    _line("llamacpp_args", "Arguments", "More flags for llama-server.", "llamacpp"),
    Field("merge_args", "Merge arguments", "On adds to the server's own flags; off replaces them.",
          ("llamacpp",), kind="switch"),
    _line("flm_args", "Arguments", "More flags for FastFlowLM.", "flm"),
    _backend("vllm", "vLLM", "rocm"),
    _line("vllm_args", "Arguments", "More flags for vLLM.", "vllm"),
    Field("steps", "Steps", "More steps are slower, and give finer images.", _IMAGE, Slider(1, 60, 1),
          more=False),
    Field("cfg_scale", "Guidance", "How closely an image follows its prompt.", _IMAGE, Slider(0, 20, 0.5),
          more=False),
    Field("width", "Width", "In pixels.", _IMAGE, _PIXELS, more=False),
    Field("height", "Height", "In pixels.", _IMAGE, _PIXELS, more=False),
    _line("sampling_method", "Sampler", "How noise is removed, such as euler.", *_IMAGE),
    Field("flow_shift", "Flow shift", "Moves the noise schedule of a flow model.", _IMAGE),
    _line("sdcpp_args", "Arguments", "More flags for stable-diffusion.cpp.", "sd-cpp"),
    Field("voice", "Voice", "The name of one of the model's voices.", ("tts",), kind="line", more=False),
    Field("speed", "Speed", "1 is the voice's own pace.", ("tts",), Slider(0.25, 4, 0.05), more=False),
    _backend("whispercpp", "whisper.cpp", "cpu", "vulkan", "npu"),
    _line("whispercpp_args", "Arguments", "More flags for whisper.cpp.", "whispercpp"),
    _line("engine_hint", "Meant for", "The Lemonade recipe that this preset was made for.", empty="any"),
    Field("recipe_options", "More options", 'Other load options, such as {"num_gpu": 20}.', (),
          kind="lines", empty="JSON object"),
)
# fmt: on


def label_of(key: str) -> str:
    return next((field.label for field in FIELDS if field.key == key), key)


def keys_for(traits: set[str]) -> list[str]:
    """The fields of a model that has these capabilities and this recipe."""
    return [field.key for field in FIELDS if not field.serves or traits.intersection(field.serves)]
