"""Where the settings of each format land in a preset."""

import json
import re
import shlex

import pytest

from lemon_widgets.presets.importers import read_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.storage.preset_file import PresetStore
from tests.presets.importers.samples import CODER, REVIEWER, SAMPLES, TUTOR, lmstudio, parse, sample


def values(text):
    [preset], left_out = parse(text)
    return preset.sampling.flat() | preset.recipe_options.flat(), [key for _, key in left_out]


SAVED_AS = {
    "plain": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_samples_are_recognised_by_content(name, saved_as):
    assert parse(SAVED_AS[saved_as](sample(name)), "tutor.txt") == SAMPLES[name]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("lemonade.json", r'"\w+":|"chat"|"llamacpp"'),
        ("lmstudio.preset.json", r'"\w+":|"llm\.[\w.]+"|q8_0'),
        ("lmstudio-legacy.preset.json", r'"\w+":'),
        ("tutor.Modelfile", r"(?m)^(PARAMETER \w+|FROM|SYSTEM|TEMPLATE|MESSAGE user)|false"),
        ("models.ini", r"(?m)^[\w-]{2,} =|= (on|true)$"),
    ],
)
def test_letter_case_of_keys_does_not_matter(name, keys):
    swapped = re.sub(keys, lambda match: match[0].swapcase(), sample(name))
    assert parse(swapped, "tutor.txt")[0] == SAMPLES[name][0]


@pytest.mark.parametrize(
    ("text", "expected", "left_out"),
    [
        ('{"name": "a", "sampling": {"top_k": "40", "typo": 1}, "x": 2}', {"top_k": 40}, ["typo", "x"]),
        ('{"name": "a", "sampling": {"ctx_size": 512, "max_tokens": -1}}', {}, ["ctx_size"]),
        ('{"name": "a", "recipe_options": {"ctx_size": 0}}', {}, []),
        ('{"name": "a", "sampling": {}, "context_hint": "large"}', {}, ["context_hint"]),
        (lmstudio("prediction.maxTokens", 9), {"max_tokens": 9}, []),
        (lmstudio("prediction.temperature", {"checked": True, "value": 0}), {"temperature": 0}, []),
        (lmstudio("prediction.topKSampling", -1), {"top_k": 0}, []),
        (lmstudio("prediction.llama.mirostatSampling", {"version": 2}), {"mirostat": 2}, []),
        (
            lmstudio("load.llama.acceleration.offloadRatio", "max"),
            {"llamacpp_args": "--n-gpu-layers 999"},
            [],
        ),
        (lmstudio("load.llama.acceleration.offloadRatio", 0), {"llamacpp_args": "--n-gpu-layers 0"}, []),
        ('{"load_params": {"seed": 5}, "inference_params": {"seed": -1}}', {"seed": 5}, []),
        ('{"load_params": {"tensor_split": [3, 1.5]}}', {"llamacpp_args": "--tensor-split 3,1.5"}, []),
        ('{"inference_params": {"tfs_z": 0.9}}', {}, ["tfs_z"]),
        ("FROM m\nPARAMETER seed -1\nPARAMETER num_ctx 0\nPARAMETER num_predict -2", {}, []),
        ("FROM m\nPARAMETER num_ctx 1.048576e+06", {"ctx_size": 1048576}, []),
        ("FROM m\n\tPARAMETER\ttop_p  .5  # narrow", {"top_p": 0.5}, []),
        ('FROM m\nPARAMETER stop ###\nPARAMETER stop "\nQ: " # turn', {"stop": ["###", "\nQ: "]}, []),
        ("FROM m\nPARAMETER stop 007\nPARAMETER stop true", {"stop": ["007", "true"]}, []),
        ("FROM m\nPARAMETER top_k 1\nPARAMETER top_k 2", {"top_k": 2}, ["top_k"]),
        ("FROM m\nPARAMETER low_vram true\nADAPTER a.gguf", {}, ["low_vram", "ADAPTER"]),
        ('temp = "0.5" # before any section', {"temperature": 0.5}, []),
        ("[a]\nc = 512\n[*]\nc = 1024\ns = 3", {"ctx_size": 512, "seed": 3}, []),
        ("[a]\nc = 512\n[a]\ns = 3", {"seed": 3}, ["[a]"]),
        ("[*]\nno-mmap = true\nn = 5\n[a]\nmmap = true\nn = -1", {}, []),
        ("[a]\nC = 15\ns = 3", {"seed": 3}, ["C"]),
        (
            "[a]\ndev = CUDA0\nport = 1\nmm = p\njinja = off",
            {"llamacpp_device": "CUDA0"},
            ["port", "mm", "jinja"],
        ),
        ("[a]\nchat-template-file = t.jinja", {}, ["chat-template-file"]),
    ],
)
def test_values_land_where_they_belong(text, expected, left_out):
    assert values(text) == (expected, left_out)


@pytest.mark.parametrize("value", ["a b", "it's", '"quoted"', r"blk\.(1|2)=CPU", "x --port 1", "$(x) 日本"])
def test_a_value_stays_one_argument(value):
    arguments = values(f"[a]\not = {value}")[0]["llamacpp_args"]
    assert shlex.split(arguments) == ["--override-tensor", value]


@pytest.mark.parametrize(
    ("filename", "model", "name"),
    [
        ("Modelfile", "qwen3:4b", "qwen3:4b"),
        ("Modelfile.txt", "./models/tiny.gguf", "tiny.gguf"),
        ("Modelfile.poet", "qwen3", "poet"),
        (r"C:\presets\поэт.Modelfile", "qwen3", "поэт"),
        ("Modelfile", "/models/blobs/sha256-0123", "Imported"),
    ],
)
def test_a_modelfile_is_named_after_its_file_or_its_model(filename, model, name):
    assert parse(f"FROM {model}", filename)[0][0].name == name


def test_server_ids_win_over_tools_enabled():
    entries = [
        {"id": "a", "tools_enabled": True, "mcp_server_ids": []},
        {"id": "b", "tools_enabled": "false"},
    ]
    assert parse(json.dumps(entries)) == ([Preset(id="a"), Preset(id="b")], [])


def test_the_store_can_be_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("LEMON_CACHE_DIR", str(tmp_path / "cache"))
    store = PresetStore(tmp_path)
    store.save(CODER)
    store.save(REVIEWER)
    assert read_presets(store.path) == [CODER, REVIEWER]
    store.link("m", CODER)
    assert parse(store.path.read_bytes()) == ([CODER, REVIEWER], [(2, "links")])


@pytest.mark.parametrize("preset", [*starters(), REVIEWER, TUTOR, CODER], ids=lambda preset: preset.id)
def test_an_export_comes_back_without_a_warning(preset, tmp_path):
    (tmp_path / "p.json").write_text(preset.to_json(), encoding="utf-8")
    assert read_presets(tmp_path / "p.json") == [preset]


@pytest.mark.parametrize(
    ("text", "expected", "left_out"),
    [
        (lmstudio("prediction.topPSampling", {"checked": False, "value": 0.9}), {"top_p": 1}, []),
        (lmstudio("prediction.repeatPenalty", {"checked": False}), {"repeat_penalty": 1}, []),
        (lmstudio("prediction.maxPredictedTokens", {"checked": False, "value": 9}), {}, []),
        ("[m]\nspec-type = draft-mtp, ngram-mod", {"llamacpp_args": "--spec-type draft-mtp,ngram-mod"}, []),
        ("[m]\nspec-type = draft-simple\nmd = small.gguf", {}, ["spec-type", "md"]),
        (
            '{"model_name": "X", "recipe_options": {"sd-cpp_backend": "rocm", "extra": {"a": 1}}}',
            {"sd-cpp_backend": "rocm", "a": 1},
            [],
        ),
        (
            '{"repetition_penalty": 1.05, "max_new_tokens": 99, "eos_token_id": [1, 2], "max_length": 5}',
            {"repeat_penalty": 1.05, "max_tokens": 99},
            ["max_length"],
        ),
        ('{"temperature": 0.7, "max_length": 4096}', {"temperature": 0.7}, ["max_length"]),
        ('{"Tunes": {"acestep_backend": "rocm"}}', {}, ["acestep_backend"]),
        ('[{"id": "a", "owned_by": "ollama"}, {"id": "b", "params": {"seed": 1}}]', {"seed": 1}, ["a"]),
        (
            json.dumps({"id": "a", "params": {"custom_params": {"chat_template_kwargs": '{"a": 1}'}}}),
            {"chat_template_kwargs": {"a": 1}},
            [],
        ),
        ('{"temperature": 0.6, "do_sample": false}', {"temperature": 0}, ["temperature"]),
        (
            json.dumps(
                {"id": "a", "info": {"params": {"stop": ["\\nQ: é日"], "seed": None, "format": "json"}}}
            ),
            {"stop": ["\nQ: é日"]},
            ["format"],
        ),
    ],
)
def test_settings_of_other_programs(text, expected, left_out):
    assert values(text) == (expected, left_out)


@pytest.mark.parametrize(
    ("text", "thinking", "template"),
    [
        (lmstudio("x.gptOss.reasoningEffort", "High"), "high", None),
        (lmstudio("x.qwen.enableThinking", False), None, {"enable_thinking": False}),
        ('[m]\nreasoning-effort = low\nchat-template-kwargs = {"a": 1}', "low", {"a": 1}),
        ("[m]\nreasoning-effort = none", False, None),
        ("[*]\nreasoning-effort = low\n[m]\nreasoning-effort = default", None, None),
        ("[m]\nreasoning-effort = xhigh", None, {"reasoning_effort": "xhigh"}),
        (
            '[m]\nreasoning-effort = low\nchat-template-kwargs = {"enable_thinking": false}',
            None,
            {"enable_thinking": False, "reasoning_effort": "low"},
        ),
        ('{"id": "a", "params": {"think": true}}', True, None),
        ('{"id": "a", "params": {"think": "medium"}}', "medium", None),
        ('{"id": "a", "params": {"think": true, "reasoning_effort": "high"}}', "high", None),
        ('{"id": "a", "params": {"think": false, "reasoning_effort": "high"}}', False, None),
    ],
)
def test_thinking_settings(text, thinking, template):
    [preset], left_out = parse(text)
    sampling = preset.sampling
    assert (sampling.thinking, sampling.extra.get("chat_template_kwargs"), left_out) == (
        thinking,
        template,
        [],
    )


def test_lemonades_saved_options_give_a_preset_for_each_model():
    saved = {"Qwen3-8B": {"ctx_size": 32768, "pinned": True}, "user.SD": {"sd-cpp_backend": "cpu"}}
    presets, left_out = parse(json.dumps(saved))
    assert {preset.name: preset.recipe_options.flat() for preset in presets} == saved | {
        "Qwen3-8B": {"ctx_size": 32768}
    }
    assert left_out == [(1, "pinned")]


def test_open_webuis_export():
    params = {"system": "Be kind.", "num_ctx": 8192, "custom_params": {"top_k": "5"}}
    meta = {"description": "Helps.", "profile_image_url": "/a.png", "toolIds": ["web"], "knowledge": []}
    models = [
        {"id": "a", "name": "Helper", "params": params, "meta": meta, "created_at": 1},
        {"id": "b", "name": "Helper", "base_model_id": "qwen3", "params": {}},
    ]
    first = Preset(name="Helper", description="Helps.", system_prompt="Be kind.").replace(
        ctx_size=8192, top_k=5
    )
    second = Preset(name="Helper (b)", description="From an Open WebUI model for qwen3.")
    assert parse(json.dumps(models)) == ([first, second], [(1, "toolIds")])
