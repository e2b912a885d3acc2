import json
import os
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemon_widgets.errors import LemonWarning, PresetError
from lemon_widgets.presets.importers import parse_presets, read_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.presets.store import PresetStore

FOLDER = Path(__file__).parent / "data" / "presets"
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


def values(text):
    [preset], left_out = parse(text)
    return preset.sampling.flat() | preset.recipe_options.flat(), [key for _, key in left_out]


def lmstudio(key, value):
    return json.dumps({"operation": {"fields": [{"key": f"llm.{key}", "value": value}]}})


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


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "empty"),
        ("# nothing\n", None, "only comments"),
        pytest.param(b" " * 3_000_000, None, "larger than 2 MB", id="huge"),
        pytest.param("c = 1\n" * 60_000, None, "more than 50,000 lines", id="long"),
        (b"FROM m\r\nSYSTEM caf\xe9", 2, "not UTF-8"),
        ("FROM m".encode("utf-16"), 1, "not UTF-8"),
        (b"GGUF\x03\0\0\0", 1, "binary"),
        ("\nDear reader,", 2, "not the start of"),
        ('{\n"name": "a"\n"id": "b"}', 3, "JSON is broken"),
        pytest.param("[" * 100_000, 1, "nested more than 64", id="deep"),
        ("[]", 1, "list of presets is empty"),
        ('[{"name": "a"},\n3]', 2, "must be a JSON object"),
        ('[{"name": "a"},\n{"name": "A"}]', 2, "also has the id 'a'"),
        ('{"name": "app", "scripts": {}}', 1, "neither a Lemonade preset nor"),
        ('{"version": 2, "presets": []}', 1, "newer lemon-widgets"),
        ('{"name": "a",\n"name": "b"}', 2, "another value on line 1"),
        ('{"name":\n"\\ud800"}', 2, "half of a character"),
        ('{"sampling":\n{"temperature": NaN}}', 2, "finite number"),
        pytest.param('{"sampling":\n{"seed": %s}}' % ("9" * 5000), 2, "finite number", id="long number"),
        ('{"sampling":\n{"temperature": 3}}', 2, "temperature: input should be less than or equal to 2"),
        ('{"recipe_options":\n{"ctx_size": false}}', 2, "ctx_size must be a whole number"),
        ('{"name": "a",\n"sampling": [1]}', 2, "sampling must be a JSON object"),
        ('{"name": "a",\n"system_prompt_id": "gone"}', 2, "not among system_prompts"),
        ('{"system_prompts": [\n{"id": "a"}]}', 2, "prompt: field required"),
        ('{"load": {"fields": [\n{"key": "a"}]}}', 2, 'needs a "key" and a "value"'),
        (lmstudio("prediction.stopStrings", [1]), 1, "must be text"),
        (lmstudio("load.llama.acceleration.offloadRatio", 30), 1, "from 0 to 1"),
        ("SYSTEM Be brief.", None, "needs a FROM line"),
        ("FROM m\nPARAMTER top_k 1", 2, "Did you mean 'PARAMETER'"),
        ("FROM m\nPARAMETER top_k=1", 2, "a name, a space and a value"),
        ("FROM m\nPARAMETER top_k", 2, "top_k has no value"),
        ("FROM m\nPARAMETER top_p 0,9", 2, "a number such as 0.5, not '0,9'"),
        ("FROM m\nPARAMETER top_p nan", 2, "must be a number"),
        ("FROM m\nPARAMETER num_ctx 16.000", 2, "whole number"),
        ("FROM m\nPARAMETER stop “Q:”", 2, "curly quotes"),
        ('FROM m\nSYSTEM """Be\nbrief.', 2, "never closed"),
        ('FROM m\nSYSTEM """Be brief.\nTEMPLATE """a\nb"""', 2, "never closed"),
        ('FROM m\nSYSTEM "Be brief.\nPARAMETER stop "x"', 2, "never closed"),
        ("[metadata]\nauthor = me", None, "none of its keys"),
        ("[a]\nmlock", 2, "key = value"),
        ("[a]\ntop-p = 9", 2, "top_p: input should be less than or equal to 1"),
        ("[a]\nctk = q9", 2, "must be one of f32"),
        ("[a]\nb = 0", 2, "from 1 to"),
        ("[a]\nchat-template = --port", 2, "cannot start with a dash"),
        ('[a]\nchat-template = "a # b"', 2, "even inside quotes"),
        ("[a]\n\nchat-template-kwargs = {a}", 3, "JSON is broken"),
        pytest.param("".join(f"[{n}]\nc = 1\n" for n in range(1001)), 2001, "1000 presets", id="many"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(text, line, cause):
    where = f"x.txt, line {line}: " if line else "x.txt: "
    with pytest.raises(PresetError, match=f"^{where}.*{re.escape(cause)}"):
        parse(text)


@pytest.mark.parametrize(("name", "cause"), [("gone", "No such file"), ("", "is a folder"), ("a\0", "null")])
def test_paths_that_cannot_be_read(tmp_path, name, cause):
    with pytest.raises(PresetError, match=f"{tmp_path.name}.* cannot be read: .*{cause}"):
        read_presets(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PresetError, match="not a file"):
        read_presets(tmp_path / "pipe")


def test_one_warning_lists_keys_but_no_values(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "m.ini").write_text("[*]\napi-key = hush\n[a]\nmodel = a.gguf\n[b]\n")
    with pytest.warns(LemonWarning) as caught:
        assert read_presets("~/m.ini") == [Preset(name="a"), Preset(name="b")]
    [warning] = caught
    assert warning.filename == __file__
    assert str(warning.message).splitlines() == [
        "Not everything in ~/m.ini could be carried over:",
        "- Line 2: 'api-key' was left out, because it is a setting of the server.",
        "- Line 4: 'model' was left out, because a preset does not choose model files.",
    ]


@pytest.mark.parametrize("preset", [*starters(), REVIEWER, TUTOR, CODER], ids=lambda preset: preset.id)
def test_an_export_comes_back_without_a_warning(preset, tmp_path):
    (tmp_path / "p.json").write_text(preset.to_json(), encoding="utf-8")
    assert read_presets(tmp_path / "p.json") == [preset]


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@seeded
@given(st.text(min_size=1), st.text(), st.integers(-1, 9), json_values)
def test_any_export_comes_back_unchanged(name, text, number, value):
    preset = Preset(
        id=name,
        name=name,
        system_prompt=text,
        sampling={"seed": number, "stop": text, "extra": {"Mixed": value, "mixed": 1}},
        recipe_options={"ctx_size": number or None, "llamacpp_args": text, "merge_args": number > 4},
    )
    assert parse(preset.to_json()) == ([preset], [])


def gives_presets_or_an_error(data):
    try:
        presets, _ = parse_presets(data, "x.txt")
    except PresetError as error:
        assert re.match(r"x\.txt(, line [1-9]\d*)?: \S", str(error))
    else:
        assert presets
        assert [parse(preset.to_json()) for preset in presets] == [([preset], []) for preset in presets]


@seeded
@given(st.sampled_from([b"", b"{", b"FROM m\n", b"[a]\n"]), st.binary() | st.text().map(str.encode))
def test_arbitrary_bytes(start, rest):
    gives_presets_or_an_error(start + rest)


@seeded
@given(st.sampled_from(list(SAMPLES)), st.data())
def test_damaged_samples(name, data):
    content = sample(name).encode()
    start = data.draw(st.integers(0, len(content)))
    patch = data.draw(st.binary(max_size=3) | st.text('"{}[]=#;,-.e9 \n\\', max_size=4).map(str.encode))
    gives_presets_or_an_error(content[:start] + patch + content[start + data.draw(st.integers(0, 20)) :])


@seeded
@given(st.sampled_from(list(SAMPLES)), json_values, st.data())
def test_samples_with_a_value_of_any_type(name, value, data):
    text = sample(name)
    places = re.finditer(r'(?m)(?<=": )("[^"]*"|[-\w.]+|\[.*?\]|\{.*?\})|(?<= )\S+$', text)
    start, end = data.draw(st.sampled_from([place.span() for place in places]))
    gives_presets_or_an_error((text[:start] + json.dumps(value) + text[end:]).encode())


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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '{"Mine": {"checkpoint": "a/b", "recipe": "llamacpp"}}',
            "user_models.json, and it holds no settings",
        ),
        ('{"bos_token_id": 1, "transformers_version": "4"}', "holds no sampling settings"),
        ('{"model_type": "llama", "transformers_version": "4"}', "neither"),
    ],
)
def test_files_that_hold_no_settings(text, cause):
    with pytest.raises(PresetError, match=cause):
        parse(text)
