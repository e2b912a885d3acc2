"""`write_preset`: what is written is read back, and what is not is said."""

import os
import subprocess
from typing import Literal

import httpx
import pytest

import lemon_widgets as lw
from lemon_widgets.backends.embedded.engine import ENGINE
from lemon_widgets.backends.embedded.install import installed_program
from tests.conftest import STARTER, texts

PROMPT = 'Say "hi" # politely\n\nFROM now on, {use} \\n and 中文: "quoted"'
COMMON = lw.Preset(
    name="Tutor",
    sampling={"temperature": 0.3, "top_p": 0.9, "top_k": 20, "seed": 7, "max_tokens": 99, "stop": ["END"]},
    recipe_options={"ctx_size": 2048},
)
FLAGS = "--batch-size 256 --cache-type-k q8_0 --flash-attn on --mlock"
WHOLE = {
    "Tutor.Modelfile": COMMON.replace(
        system_prompt=PROMPT, examples=[("2+2?", "4")], stop=["a b", "\tc", "\nUser:"]
    ),
    "Tutor.preset.json": COMMON.replace(
        system_prompt=PROMPT, llamacpp_args=FLAGS, reply_schema={"enum": ["a"]}
    ),
    "Tutor.ini": COMMON.replace(llamacpp_args=FLAGS.removesuffix(" --mlock"), thinking="low"),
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
        ("a.ini", {"llamacpp_args": "--mlock --no-mmap"}, "does not start with one that it lacks"),
        ("a.ini", {"stop": ["#"]}, "no ; or #"),
        ("a.preset.json", {"examples": [("a", "b")]}, "'examples' was left out"),
    ],
)
def test_what_it_cannot_hold_is_left_out_and_said(name, changes, said):
    with pytest.warns(lw.LemonWarning, match=said):
        [back] = lw.read_presets(lw.write_preset(COMMON.replace(**changes), name, model="smol"))
    assert lw.classify_preset_change(back, COMMON.replace(**dict.fromkeys(changes))) == "none"


@pytest.mark.parametrize("name", WHOLE)
def test_no_key_is_written(name):
    secret = lw.Preset(
        name="Tutor",
        sampling={"extra": {"api_key": "s3cret", "headers": {"X": "s3cret"}}},
        recipe_options={
            "llamacpp_args": "--api-key s3cret -hft=s3cret --rpc //me:s3cret@box --batch-size 256"
        },
    )
    with pytest.warns(lw.LemonWarning, match="'--api-key' was left out, because it may hold a key") as said:
        text = lw.write_preset(secret, name, model="smol").read_text()
    assert ("s3cret" in text + str(said[0].message), "256" in text) == (False, "Modelfile" not in name)


@pytest.mark.parametrize("name", ["Modelfile", "a.preset.json", "a.ini"])
def test_a_value_that_leaves_it_to_the_server_is_not_written_as_a_number(name):
    preset = lw.Preset(name="Auto", sampling={"seed": -1}, recipe_options={"ctx_size": -1})
    assert "-1" not in lw.write_preset(preset, name, model="smol").read_text()


ROWS = [{"text": "It broke.", "mood": "sad"}, {"text": "I love it.", "mood": "glad"}] * 2
TUNED = lw.Preset(
    name="Moods", prompt="Mood of: {text}", reply_schema=Literal["sad", "glad"], label_bias={"sad": 0.1}
).with_examples(ROWS, expected="mood")


def test_a_modelfile_holds_what_map_sends_and_says_what_it_cannot(session, lemonade):
    lemonade.responder = lambda _body: '"sad"'
    session.map([{"text": "Oh no."}], preset=TUNED)
    with pytest.warns(lw.LemonWarning) as said:
        [back] = lw.read_presets(lw.write_preset(TUNED, "Modelfile", model="smol"))
    turns = [text for example in back.examples for text in example]
    assert [back.system_prompt, *turns, "Mood of: Oh no."] == texts(lemonade.chats[0]["messages"])
    assert back.sampling.temperature == 0
    assert all(
        words in str(said[0].message) for words in ("'label_bias'", "'Mood of: {text}'", "--think=false")
    )


@pytest.mark.parametrize("changes", [{"ask_share": 0}, {"nearest": 4}])
def test_examples_that_the_model_is_not_shown_stay_out_of_a_modelfile(changes):
    rows = [{"text": f"Row {number}", "mood": ("sad", "glad")[number % 2]} for number in range(100)]
    preset = TUNED.with_examples(rows, expected="mood").replace(**changes)
    with pytest.warns(lw.LemonWarning, match=r"classifier cannot go along|picks examples for each row"):
        text = lw.write_preset(preset, "Modelfile", model="smol").read_text()
    assert (text.count('assistant """sad'), text.count('assistant """glad')) == (8, 8)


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
    assert all(value in shown["parameters"] for value in ('"a b"', '"\\tc"', '"\\nUser:"', "2048", "0.3"))
