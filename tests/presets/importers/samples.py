"""The sample preset files, and what each must give."""

import json
import re
from pathlib import Path

from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset

FOLDER = Path(__file__).parents[2] / "data" / "presets"
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}

REVIEWER = Preset(
    id="u-reviewer",
    name="Reviewer",
    description="Reads a diff closely.",
    applies_to=["chat", "code"],
    recipe_options={"ctx_size": 16384, "llamacpp_backend": "vulkan", "llamacpp_args": "--flash-attn on"},
    sampling={"temperature": 0.2, "top_k": 40},
    engine_hint="llamacpp",
    system_prompt_id="strict",
    system_prompts=[{"id": "strict", "name": "Strict", "prompt": "Name each fault.\nBe brief."}],
    mcp_server_ids=["lemonade"],
)
TRANSLATOR = Preset(
    name="Translator",
    recipe_options={"ctx_size": 8192, "llamacpp_args": "--cache-type-k q8_0 --flash-attn on --no-mmap"},
    sampling={"temperature": 0.3, "top_p": 0.9, "top_k": 20, "extra": NO_THINKING},
    system_prompt="Translate into 日本語.",
).replace(min_p=0, seed=7, max_tokens=512, stop=["END"])
STORYTELLER = Preset(
    name="Storyteller",
    recipe_options={"ctx_size": 4096, "llamacpp_args": "--batch-size 256 --mlock --n-gpu-layers 999"},
    sampling={"temperature": 0.9, "top_p": 0.95, "repeat_penalty": 1.1, "extra": {"repeat_last_n": 128}},
    system_prompt="Tell short stories.",
)
TUTOR = Preset(
    name="tutor",
    description="From an Ollama Modelfile for llama3.2:3b.",
    recipe_options={"ctx_size": 8192, "extra": {"num_gpu": 20, "use_mmap": False}},
    sampling={"temperature": 0.4, "top_k": 30, "stop": ["<|eot_id|>", "Pupil:"], "extra": {"typical_p": 0.9}},
    system_prompt='You teach maths. Say "well done" often.\n# Rules\nAnswer in Ελληνικά.',
)
CODER = Preset(
    name="coder",
    recipe_options={
        "ctx_size": 32768,
        "llamacpp_args": "--chat-template-file '/srv/chat templates/coder.jinja' "
        "--flash-attn on --no-mmap --n-gpu-layers 99",
    },
    sampling={"temperature": 0.2, "extra": NO_THINKING},
)
WRITER = Preset(
    name="example/writer-GGUF:Q4_K_M",
    recipe_options={"llamacpp_args": "--n-gpu-layers 99"},
    sampling={"temperature": 0.7, "max_tokens": 256, "extra": {"dry_multiplier": 0.8}},
)
SAMPLES = {
    "lemonade.json": ([REVIEWER], []),
    "lmstudio.preset.json": (
        [TRANSLATOR],
        [(15, "llm.prediction.contextOverflowPolicy"), (23, "llm.load.llama.acceleration.offloadRatio")],
    ),
    "lmstudio-legacy.preset.json": ([STORYTELLER], [(24, "input_prefix"), (26, "antiprompt")]),
    "tutor.Modelfile": ([TUTOR], [(19, "TEMPLATE"), (21, "MESSAGE")]),
    "models.ini": ([CODER, WRITER], [(11, "model"), (23, "load-on-startup")]),
}


def sample(name):
    return (FOLDER / name).read_text(encoding="utf-8")


def parse(text, filename="x.txt"):
    """The presets, and the line and key of each thing left out."""
    presets, notes = parse_presets(text if isinstance(text, bytes) else text.encode(), filename)
    matches = [re.fullmatch(r"Line (\d+): '(.+?)' was left out, because .+\.", note) for note in notes]
    return presets, [(int(match[1]), match[2]) for match in matches]


def lmstudio(key, value):
    return json.dumps({"operation": {"fields": [{"key": f"llm.{key}", "value": value}]}})
