"""`write_preset`: what is written is read back, and what is not is said."""

import os
import subprocess

import httpx
import pytest

import lemon_widgets as lw
from lemon_widgets.backends.embedded.engine import ENGINE
from lemon_widgets.backends.embedded.install import installed_program
from tests.conftest import STARTER

PROMPT = 'Say "hi" # politely\n\nFROM now on, {use} \\n and 中文: "quoted"'
COMMON = lw.Preset(
    name="Tutor",
    sampling={"temperature": 0.3, "top_p": 0.9, "top_k": 20, "seed": 7, "max_tokens": 99, "stop": ["END"]},
    recipe_options={"ctx_size": 2048},
)
FLAGS = "--batch-size 256 --cache-type-k q8_0 --flash-attn on --mlock"
WHOLE = {
    "Tutor.Modelfile": COMMON.replace(system_prompt=PROMPT, examples=[("2+2?", "4")], stop=["a b", "\tc"]),
    "Tutor.preset.json": COMMON.replace(
        system_prompt=PROMPT, llamacpp_args=FLAGS, reply_schema={"enum": ["a"]}
    ),
    "Tutor.ini": COMMON.replace(llamacpp_args=FLAGS, thinking="low"),
    "Tutor.json": COMMON.replace(system_prompt=PROMPT, mcp_server_ids=["lemonade"]),
}


@pytest.mark.parametrize("name", WHOLE)
def test_what_a_format_holds_comes_back(name):
    for preset in (COMMON, WHOLE[name]):
        [back] = lw.read_presets(lw.write_preset(preset, name, model="smol"))
        assert lw.classify_preset_change(back, preset) == "none"


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        ("Modelfile", {"system_prompt": 'a """\nb'}, "three quotes"),
        ("Modelfile", {"system_prompt": "10\u00a0km"}, "U\\+00A0"),
        ("Modelfile", {"thinking": False}, "'thinking' was left out"),
        ("a.ini", {"system_prompt": "Hi"}, "'system_prompt' was left out"),
        ("a.ini", {"stop": ["#"]}, "no ; or #"),
        ("a.preset.json", {"examples": [("a", "b")]}, "'examples' was left out"),
    ],
)
def test_what_it_cannot_hold_is_left_out_and_said(name, changes, said):
    with pytest.warns(lw.LemonWarning, match=said):
        [back] = lw.read_presets(lw.write_preset(COMMON.replace(**changes), name, model="smol"))
    assert lw.classify_preset_change(back, COMMON.replace(**dict.fromkeys(changes))) == "none"


def test_nothing_else_is_overwritten(tmp_path):
    (own := tmp_path / "Modelfile").write_text("FROM a\nTEMPLATE mine\n")
    for name, cause in [
        ("Modelfile", "holds more"),
        ("lemon-presets.json", "save_preset"),
        ("a.txt", "no format"),
    ]:
        with pytest.raises(lw.PresetError, match=cause):
            lw.write_preset(COMMON, name, model="smol")
    with pytest.raises(lw.PresetError, match="needs its model"):
        lw.write_preset(COMMON, "new.Modelfile")
    assert "mine" in own.read_text()


@pytest.mark.engine
def test_the_real_ollama_creates_a_model_from_it(open_session):
    open_session(base_url="embedded", model=STARTER).load_model()
    file, root = lw.write_preset(WHOLE["Tutor.Modelfile"], "Modelfile", model=STARTER), ENGINE._http.root
    env = os.environ | {"OLLAMA_HOST": root}
    subprocess.run([installed_program() or "ollama", "create", "tutor-test", "-f", file], env=env, check=True)
    with httpx.Client(base_url=root, trust_env=False) as api:
        shown = api.post("/api/show", json={"model": "tutor-test"}).json()
        api.request("DELETE", "/api/delete", json={"model": "tutor-test"})
    assert (shown["system"], [each["content"] for each in shown["messages"]]) == (PROMPT, ["2+2?", "4"])
    assert all(value in shown["parameters"] for value in ('"a b"', '"\\tc"', "2048", "0.3"))
