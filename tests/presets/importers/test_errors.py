"""What the user is told of a file that cannot be read, or not in full."""

import os
import re

import pytest

from lemon_widgets.errors import LemonWarning, PresetError
from lemon_widgets.presets.importers import read_presets
from lemon_widgets.presets.preset import Preset
from tests.presets.importers.samples import lmstudio, parse


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "empty"),
        ("# nothing\n", None, "only comments"),
        pytest.param(b" " * 3_000_000, None, "larger than 2 MB", id="huge"),
        pytest.param("c = 1\n" * 60_000, None, "more than 50,000 lines", id="long"),
        (b"GGUF\x03\0\0\0", None, "binary"),
        ("\nDear reader,", 2, "not the start of"),
        ('{\n"name": "a"\n"id": "b"}', 3, "JSON is broken"),
        pytest.param("[" * 100_000, 1, "nested more than 64", id="deep"),
        ("[]", 1, "list of presets is empty"),
        ('[{"name": "a"},\n3]', 2, "must be a JSON object"),
        ('[{"name": "a"},\n{"name": "A"}]', 2, "also has the id 'a'"),
        ('{"name": "app", "scripts": {}}', 1, "neither a Lemonade preset nor"),
        ('{"version": 4, "presets": []}', 1, "newer lemon-widgets"),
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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '{"Mine": {"checkpoint": "a/b", "recipe": "llamacpp"}}',
            "user_models.json, and it holds no settings",
        ),
        ('[{"id": "a", "base_model_id": "b", "params": null}]', "holds no settings for any"),
        ('{"bos_token_id": 1, "transformers_version": "4"}', "holds no sampling settings"),
        ('{"model_type": "llama", "transformers_version": "4"}', "neither"),
    ],
)
def test_files_that_hold_no_settings(text, cause):
    with pytest.raises(PresetError, match=cause):
        parse(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_file_from_windows_reads_as_any_other(encoding):
    text = "FROM m\r\nSYSTEM Réponds comme un garçon de café."
    assert parse(text.encode(encoding)) == parse(text)
