import copy
import json
import pickle
import subprocess
import sys

import numpy
import pytest

import lemon_widgets as lw
from lemon_widgets import Preset, classify_preset_change
from lemon_widgets.storage.preset_file import PresetStore

BASE = Preset(
    name="Base",
    sampling={"temperature": 0.5, "top_k": 9},
    recipe_options={"ctx_size": 2048},
    system_prompt="Be brief.",
)


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"name": "Other", "id": "other", "description": "x", "applies_to": ["code"]}, "none"),
        ({"sampling": {"top_k": 9, "temperature": 0.5}}, "none"),
        ({"top_k": 10}, "live"),
        ({"temperature": 0}, "live"),
        ({"temperature": None}, "live"),
        ({"system_prompt": "Be careful."}, "live"),
        ({"system_prompt_id": "none"}, "live"),
        ({"system_prompts": [*BASE.system_prompts, {"id": "spare", "prompt": "Unused."}]}, "live"),
        ({"mcp_server_ids": ["lemonade"]}, "live"),
        ({"ctx_size": 4096, "top_k": 1}, "reload"),
        ({"engine_hint": "flm"}, "reload"),
        ({"recipe_options": {"ctx_size": 2048, "extra": {"num_gpu": 0}}}, "reload"),
    ],
)
def test_classification(changes, kind):
    assert classify_preset_change(BASE, BASE.replace(**changes)) == kind


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"sampling": {"temprature": 1}}, "'temprature'. Did you mean 'temperature'"),
        ({"sampling": {"top_p": 1.5}}, "sampling.top_p"),
        ({"sampling": {"temperature": float("nan")}}, "sampling.temperature"),
        ({"sampling": {"max_tokens": True}}, "max_tokens"),
        ({"sampling": {"extra": {"messages": []}}}, "messages"),
        ({"recipe_options": {"ctx_size": 0}}, "ctx_size"),
        ({"recipe_options": {"extra": {"save_options": True}}}, "save_options"),
        ({"temperature": 1}, "belongs in sampling"),
        ({"applies_to": ["pictures"]}, "applies_to"),
        ({"system_prompt_id": "lost"}, "system_prompt_id"),
        ({"system_prompt": 3}, "prompt"),
    ],
)
def test_a_bad_field_is_named(fields, named):
    with pytest.raises(lw.LemonError, match=named):
        Preset(name="Bad", **fields)


def test_replace_names_a_misspelt_setting():
    with pytest.raises(lw.LemonError, match="Did you mean 'ctx_size'"):
        BASE.replace(ctxsize=1)


def test_is_frozen_all_the_way_down():
    preset = Preset(name="A", sampling={"extra": {"typical_p": 0.9}})
    with pytest.raises(ValueError, match="frozen"):
        preset.sampling.temperature = 1
    with pytest.raises(TypeError):
        preset.sampling.extra["typical_p"] = 1
    assert {preset} == {copy.deepcopy(preset), pickle.loads(pickle.dumps(preset))}


def test_a_stored_preset_of_an_earlier_form_is_migrated(tmp_path):
    old = [
        {"name": "A", "tools_enabled": True},
        {"name": "B", "tools_enabled": True, "mcp_server_ids": []},
        {"name": "C", "sampling": {"extra": {"thinking": {"type": "disabled"}, "typical_p": 0.5}}},
    ]
    (tmp_path / "lemon-presets.json").write_text(json.dumps({"version": 1, "presets": old, "links": {}}))
    a, b, c = PresetStore(tmp_path).read().presets.values()
    assert (a.mcp_server_ids, b.mcp_server_ids) == (("lemonade",), ())
    assert c.sampling.flat() == {"thinking": False, "typical_p": 0.5}
    assert '{"type": "disabled"}' in c.description
    for data in old[::2]:
        with pytest.raises(lw.PresetError):
            Preset(**data)


def test_python_source_makes_the_same_preset(session):
    for preset in [*session.list_presets(), BASE.replace(id="x", stop=['"\n'], system_prompt="'''\\ 中")]:
        assert eval(preset.to_python()) == preset


def test_sweep_makes_a_grid():
    grid = BASE.sweep(temperature=[0, 1], ctx_size=numpy.arange(512, 1025, 512))
    assert [(p.sampling.temperature, p.recipe_options.ctx_size) for p in grid] == [
        (0, 512),
        (0, 1024),
        (1, 512),
        (1, 1024),
    ]
    assert len({preset.id for preset in grid}) == 4
    with pytest.raises(lw.LemonError, match="temperature"):
        BASE.sweep(temperature=0.5)


def test_starters(session):
    names = "Default,Balanced,Thorough,Quick Chat,Creative,Long Context,Code,Assistant,Quality,Preview,Turbo"
    assert [preset.name for preset in session.list_presets()] == names.split(",")
    assert classify_preset_change(session.preset, Preset()) == "none"


def test_the_preset_file_is_versioned_and_sorted(session, tmp_path):
    session.save_preset(Preset(name="Zed"))
    session.save_preset(BASE)
    text = (tmp_path / "lemon-presets.json").read_text()
    document = json.loads(text)
    assert (document["version"], [p["id"] for p in document["presets"]]) == (1, ["base", "zed"])
    assert text == json.dumps(document, indent=2, sort_keys=True) + "\n"
    session.delete_preset("ZED")
    assert session.list_presets()[-1] == BASE
    with pytest.raises(lw.LemonError, match="only saved presets"):
        session.delete_preset("Code")


def test_the_preset_file_may_have_a_bom_and_crlf(session, tmp_path):
    session.save_preset(BASE)
    path = tmp_path / "lemon-presets.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert session.list_presets()[-1] == BASE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 1,\n"presets": [,', "line 2"),
        ('{"version": 4}', "newer"),
        ("[]", "must hold"),
        ("", "is empty"),
    ],
)
def test_a_broken_preset_file_is_never_overwritten(open_session, lemonade, tmp_path, content, cause):
    path = tmp_path / "lemon-presets.json"
    path.write_text(content)
    session = open_session()
    for action in (session.save_preset, session.change_preset):
        with pytest.raises(lw.LemonError, match=f"lemon-presets.json.*{cause}"):
            action(BASE)
    assert (path.read_text(), lemonade.loads) == (content, [])
    assert session.chat("Still here?").text


def test_two_kernels_saving_at_once_lose_no_preset(session):
    script = "import lemon_widgets as lw, sys\ns = lw.Session()\nfor n in range(40): s.save_preset(lw.Preset(name=f'{sys.argv[1]}{n}'))"
    kernels = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "ab"]
    assert [kernel.wait() for kernel in kernels] == [0, 0]
    assert {p.name for p in session.list_presets()} >= {f"{k}{n}" for k in "ab" for n in range(40)}


def test_a_name_finds_its_own_preset_before_another_s_id(session):
    session.save_preset(Preset(id="triage", name="Old triage"))
    session.save_preset(Preset(id="second", name="Triage", system_prompt="New."))
    assert [session.diff(each).changes != () for each in ("triage", "second", "old triage")] == [
        True,
        True,
        False,
    ]
    session.delete_preset("triage")
    assert [preset.name for preset in session.list_presets()[11:]] == ["Old triage"]


@pytest.mark.parametrize("name", ["Mine", "Quick Chat"])
def test_a_name_is_unique_whatever_the_ids(session, name):
    for number, id in enumerate(["one", "two", "code"]):
        session.save_preset(Preset(id=id, name=name.upper() if number else name, sampling={"seed": number}))
    listed = session.list_presets()
    assert [p.sampling.seed for p in listed if p.name.casefold() == name.casefold()] == [2]
    assert len({preset.id for preset in listed}) == len(listed) and "Code" in [p.name for p in listed]


def test_stored_presets_that_share_a_name_are_all_kept(session, tmp_path):
    names = {"a": "Twin", "twin": "twin", "z": "Twin 2"}
    old = [{"id": id, "name": name} for id, name in names.items()]
    (tmp_path / "lemon-presets.json").write_text(json.dumps({"version": 1, "presets": old, "links": {}}))
    session.save_preset(BASE)
    assert {p.id: p.name for p in session.list_presets()[11:]} == names | {"a": "Twin 3", "base": BASE.name}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_the_preset_file_stays_private(session, tmp_path):
    session.save_preset(BASE)
    (file := tmp_path / "lemon-presets.json").chmod(0o600)
    session.save_preset(Preset(name="Other"))
    assert file.stat().st_mode & 0o777 == 0o600
