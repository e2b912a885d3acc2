"""What the preset form's actions do to the session and to the preset file."""

import base64
import json
from pathlib import Path

import pytest

import lemon_widgets as lw
from tests.conftest import eventually, noticed
from tests.fakes import Raw, Silence
from tests.panels import Refused

MINE = lw.Preset(name="Mine", sampling={"temperature": 0.3})


def own(session):
    return [preset.name for preset in session.list_presets()[11:]]


def save_as(browser, draft, name, *, replace=False):
    return browser.do("save_as", **draft, name=name, description="", replace=replace)


def upload(browser, preset):
    return browser.do("import_file", name="p.json", data=base64.b64encode(preset.to_json().encode()).decode())


def test_two_panels_agree_on_what_runs(session, show):
    first, second = show(session, lw.PresetPanel), show(session, lw.PresetPanel)
    first.do("apply", **first.draft("code"))
    eventually(lambda: second.presets["running"] == "code")


def test_edit_apply_and_save_as_runs_the_new_name_after_a_restart(open_session, show):
    browser = show(open_session())
    browser.do("apply", **(draft := browser.draft("quick-chat", temperature="0.1")))
    assert browser.entry()["group"] == "running"
    save_as(browser, draft, "Mine")
    restarted = show(open_session())
    assert (restarted.presets["running"], restarted.presets["offered"]) == ("mine", None)


def test_the_same_settings_under_another_name_can_be_applied(session, show):
    session.save_preset(lw.Preset(name="Twin"))
    browser = show(session)
    assert browser.do("check", **browser.draft("twin"))["action"] == "live"
    browser.do("apply", **browser.draft("twin"))
    assert (browser.model["preset"], browser.presets["verdict"]["action"]) == ("Twin", "none")


@pytest.mark.parametrize("running", [MINE, "Default"])
def test_an_edit_that_is_saved_and_not_applied_is_offered_after_a_restart(open_session, show, running):
    session = open_session()
    session.save_preset(MINE)
    session.change_preset(running)
    session.chat("Hi")
    browser = show(session)
    key = browser.do("save", **browser.draft(temperature="0.9"), was=browser.entry()["texts"])["key"]
    session.refresh()
    assert not noticed(session, "elsewhere")
    for shown in (browser, show(open_session())):
        assert shown.presets["offered"] == key
        assert shown.entry(key)["texts"]["temperature"] == "0.9" != shown.entry()["texts"].get("temperature")
        assert shown.do("check", **shown.draft(key))["action"] == "live"


def test_an_edit_that_is_applied_and_not_saved_is_what_shows_after_a_restart(open_session, show):
    session = open_session()
    session.save_preset(MINE)
    session.load_model(preset=MINE.replace(temperature=1))
    presets = show(open_session()).presets
    assert (presets["running"], presets["offered"]) == ("running:mine", None)


def test_another_notebooks_preset_is_offered(open_session, show):
    here, there = open_session("here"), open_session("there")
    here.chat("Hi")
    there.load_model(preset=MINE)
    browser = show(here)
    eventually(lambda: browser.presets["offered"] == "offered:mine")
    assert browser.presets["running"] == "default"


def test_a_name_that_is_taken_is_asked_about(session, show):
    session.save_preset(MINE)
    browser = show(session)
    assert "A starter is named Creative" in save_as(browser, browser.draft(), " creative ")["question"]
    draft = browser.draft("code")
    assert "key" not in save_as(browser, draft, "MINE")
    assert session.list_presets()[11:] == [MINE]
    assert save_as(browser, draft, "Mine", replace=True)["key"] == "mine"
    assert (own(session), session.list_presets()[11].sampling.temperature) == (["Mine"], 0.2)
    with pytest.raises(Refused, match="Type a name"):
        save_as(browser, draft, " ")


def test_renaming_keeps_one_preset_and_frees_the_name(session, show):
    session.save_preset(MINE)
    session.change_preset(MINE)
    browser = show(session)
    browser.do("rename", key="mine", name="Ours", description="")
    assert (own(session), session.preset.name) == (["Ours"], "Ours")
    save_as(browser, browser.draft("code"), "Mine")
    assert sorted(own(session)) == ["Mine", "Ours"]


def test_deleting_can_be_undone_and_overwrites_nothing(session, show):
    session.save_preset(MINE)
    browser = show(session)
    undo = browser.do("delete", key="mine")["undo"]
    with pytest.raises(Refused, match="no longer"):
        browser.do("delete", key="mine")
    browser.do("undo", **undo)
    assert session.list_presets()[11:] == [MINE]
    session.save_preset(MINE.replace(seed=1))
    browser.do("undo", **undo)
    assert own(session) == ["Mine", "Mine 2"]


def test_undoing_a_delete_links_the_models_that_have_no_new_link(session, show, open_session):
    session.save_preset(MINE)
    for model in ("smol-a", "smol-b"):
        session.change_preset(MINE, model=model)
    browser = show(session)
    undo = browser.do("delete", key="mine")["undo"]
    session.change_preset("Code")
    assert open_session("before", model="smol-a").snapshot().linked is None
    browser.do("undo", **undo)
    linked = [open_session(model, model=model).snapshot().linked.name for model in ("smol-a", "smol-b")]
    assert linked == ["Mine", "Code"]


def test_a_starter_can_be_saved_over_and_restored(session, show):
    browser = show(session)
    assert "starter" in browser.do("save", **browser.draft("code", seed="1"))["said"]
    assert browser.entry("code")["group"] == "yours"
    assert browser.do("delete", key="code")["said"] == "Code is the starter again."
    assert browser.entry("code")["group"] == "starters"


def test_imports_are_not_doubled_and_are_explained(session, show):
    browser = show(session).connected()
    assert upload(browser, MINE) == {"key": "mine", "said": "Added “Mine” from p.json.", "remarks": []}
    assert "already have" in upload(browser, MINE)["remarks"][0]
    assert "this one is Mine 2" in upload(browser, MINE.replace(seed=1))["remarks"][0]
    assert upload(browser, MINE.replace(seed=1))["key"] == "mine-2"
    picture = upload(browser, lw.Preset(name="Picture", applies_to="image", recipe_options={"steps": 3}))
    assert picture["remarks"] == ["Picture is for image models, so smol-a cannot use it."]
    assert (browser.entry("picture")["group"], own(session)) == ("others", ["Mine", "Mine 2", "Picture"])


def test_a_box_that_cannot_be_read_stops_a_save(session, show):
    browser = show(session)
    with pytest.raises(Refused, match="Temperature: Type a number from 0 to 2"):
        browser.do("save", **browser.draft(temperature="2.5"))
    assert not session.path.with_name("lemon-presets.json").exists()


def test_a_broken_preset_file_is_said_and_the_starters_stay(session, show):
    session.path.with_name("lemon-presets.json").write_text("{")
    browser = show(session, lw.PresetPanel)
    eventually(lambda: "cannot be read" in browser.status["text"])
    assert len(browser.presets["entries"]) == 11


def test_the_fields_follow_the_model(session, show):
    browser = show(session).connected()
    assert {"temperature", "llamacpp_args"} <= set(browser.entry()["fields"]) - {"steps"}
    browser.do("select_model", name="sd-turbo")
    assert {"steps", "temperature", "llamacpp_args"} & set(browser.entry()["fields"]) == {"steps"}
    suited = [entry["key"] for entry in browser.presets["entries"] if entry["group"] == "starters"]
    assert suited == ["default", "quality", "preview", "turbo"]


@pytest.mark.parametrize(
    ("server", "answers", "expected"),
    [
        ("lemonade", {}, {"llamacpp_backend": "cpu (default)"}),
        (
            "ollama",
            {"/api/show": {"parameters": 'stop "a"\nnum_ctx   2048\ntop_p  0.8'}},
            {"ctx_size": "2048 (default)", "top_p": "0.8 (default)"},
        ),
        (
            "openai",
            {
                "/props?model=m&autoload=false": Raw.recorded("llama-server/props"),
                "/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp"}]},
            },
            {"temperature": "0.8 (default)", "top_k": "40 (default)"},
        ),
    ],
)
def test_an_empty_box_shows_the_default_that_the_server_gives(
    request, open_session, show, server, answers, expected
):
    fake = request.getfixturevalue(server)
    fake.overrides |= answers
    browser = show(open_session(base_url=fake.url))

    def shown():
        return {field["key"]: field["empty"] for field in browser.presets["fields"]}

    eventually(lambda: expected.items() <= shown().items())
    assert shown()["seed"] == "default"


def test_chat_template_kwargs_outlive_a_restart(open_session, lemonade):
    extra = {"chat_template_kwargs": {"enable_thinking": False}}
    open_session().change_preset(lw.Preset(name="Quiet", sampling={"extra": extra | {"other_args": "-x"}}))
    written = open_session().path.read_text()
    assert ("enable_thinking" in written, "-x" in written) == (True, False)
    open_session().chat("Hi")
    assert extra.items() <= lemonade.chats[0].items()


def test_saving_over_a_namesake_asks_and_can_be_undone(session, show):
    session.save_preset(MINE)
    session.change_preset(lw.Preset(name="Mine", sampling={"top_k": 5}))
    browser = show(session)
    assert "has other settings" in browser.do("save", **browser.draft())["question"]
    assert session.list_presets()[11:] == [MINE]
    undo = browser.do("save", **browser.draft(), replace=True)["undo"]
    assert session.list_presets()[11].sampling.top_k == 5
    browser.do("undo", **undo)
    assert session.list_presets()[11:] == [MINE]


def test_a_copy_under_another_name_is_a_second_preset(session):
    for preset in (MINE, MINE.replace(name="B", seed=1), MINE.replace(name="B", seed=2)):
        session.save_preset(preset)
    assert {p.name: p.sampling.seed for p in session.list_presets()[11:]} == {"Mine": None, "B": 2}


def test_two_notebooks_edits_are_both_kept_or_asked_about(open_session, show):
    (here := open_session("here")).save_preset(MINE)
    first, second = show(here), show(open_session("there"))
    seeded, cut, clashing = (
        first.draft("mine", **edit) for edit in ({"seed": "1"}, {"top_k": "5"}, {"seed": "2"})
    )
    first.do("save", **seeded, was={"seed": ""})
    second.do("save", **cut, was={"top_k": ""})
    assert "with another Seed" in second.do("save", **clashing, was={"seed": ""})["question"]
    assert here.list_presets()[11:] == [MINE.replace(seed=1, top_k=5)]


def test_saving_applies_nothing(session, show, lemonade):
    session.save_preset(MINE)
    session.load_model("smol-a", preset=MINE.replace(ctx_size=1024))
    browser = show(session)
    browser.do("save", **browser.draft(temperature="0.9"), replace=True)
    for model in ("smol-b", "smol-a"):
        browser.do("select_model", name=model)
    assert session.preset.sampling.temperature == 0.3
    lemonade.loaded.clear()
    save_as(browser, browser.draft(), "Copy")
    assert (session.preset.name, lemonade.loaded) == ("Copy", {})


def test_an_error_in_the_preset_file_goes_when_it_is_mended(session, show):
    browser, file = show(session), session.path.with_name("lemon-presets.json")
    file.write_text("{")
    session.refresh()
    eventually(lambda: "cannot be read" in browser.presets["problem"])
    file.unlink()
    session.refresh()
    eventually(lambda: (browser.presets["problem"], browser.status["text"]) == ("", ""))


def test_the_form_has_lists_and_plain_labels(session, show):
    browser = show(session).connected()
    changes = browser.do("check", **browser.draft(ctx_size="512", thinking="no"))["changes"]
    assert [change["label"] for change in changes] == ["Context size", "Thinking"]
    kinds = {field["key"]: field["kind"] for field in browser.presets["fields"]}
    assert [kinds[key] for key in ("thinking", "merge_args", "llamacpp_backend")] == [
        "list",
        "switch",
        "list",
    ]


@pytest.mark.parametrize("action", ["rename", "save_as"])
def test_one_undo_puts_back_both_presets_their_links_and_the_running_name(open_session, show, action):
    session, other = open_session(), lw.Preset(name="Other", sampling={"top_k": 5})
    for preset, model in ((other, "smol-b"), (MINE, "smol-a")):
        session.save_preset(preset)
        session.change_preset(preset, model=model)
    file, browser = session.path.with_name("lemon-presets.json"), show(session)
    before, subject = file.read_bytes(), {"key": "mine"} if action == "rename" else browser.draft()
    undo = browser.do(action, **subject, name="Other", description="", replace=True)["undo"]
    assert (session.preset.name, session.list_presets()[-1].sampling) == ("Other", MINE.sampling)
    show(restarted := open_session()).do("undo", **undo)
    assert (file.read_bytes(), restarted.preset) == (before, MINE)


def test_an_export_names_what_it_leaves_out_by_its_label(session, show):
    browser = show(session)
    draft = browser.draft(examples='["a", "b"]')
    [remark] = browser.do("export_preset", **draft, suffix="preset.json")["remarks"]
    assert remark.startswith("Examples: left out, because")


def test_a_table_under_another_preset_leaves_no_row_that_changes_nothing(session):
    session.change_preset(MINE.replace(ctx_size=4096))  # which is also the server's default
    session.map(["a"], "{text}", preset=lw.Preset(name="Other", recipe_options={"llamacpp_args": "-fa on"}))
    assert [change.field for change in session.diff(session.preset).changes] == ["llamacpp_args"]


def test_a_reload_on_a_stuck_server_can_be_cancelled_and_does_not_hold_up_connect(
    session, show, lemonade, openai, monkeypatch
):
    monkeypatch.setattr("lemon_widgets.backends.server._LOOK_SECONDS", 1)
    browser, release = show(session).connected(), Silence()
    lemonade.overrides["/api/v1/health"] = Raw(release)
    for end in (lambda: browser.do("stop"), lambda: browser.do("connect", address=openai.url)):
        outcome = browser.start("apply", **browser.draft(ctx_size="1024"))
        eventually(lambda: (browser.status["work"] or {}).get("text") == "Waiting for the server…")
        end()
        with pytest.raises(Refused, match="topped"):
            outcome()
    release.set()
    assert browser.model["server"]["address"].startswith(openai.url)


def test_connect_gets_past_a_server_that_sticks_in_the_middle_of_a_reload(
    session, show, lemonade, openai, monkeypatch
):
    monkeypatch.setattr("lemon_widgets.backends.server._LOOK_SECONDS", 1)
    session.load_model()
    browser, release = show(session).connected(), Silence()
    lemonade.overrides["/api/v1/load"] = Raw(release)
    outcome = browser.start("apply", **browser.draft(ctx_size="1024"))
    eventually(lambda: "Reloading" in str(browser.status["work"]))
    lemonade.overrides["/api/v1/health"] = Raw(release)
    assert browser.do("connect", address=openai.url)["said"].startswith("Connected")
    with pytest.raises(Refused, match="topped"):
        outcome()
    release.set()


def test_a_classifier_s_fields_are_shown_and_outlast_each_action_of_the_form(session, show, tmp_path):
    stored = Path(__file__).parents[1] / "data" / "presets-3" / "lemon-presets.json"
    (file := tmp_path / stored.name).write_bytes(stored.read_bytes())
    [tuned], browser = session.list_presets()[11:], show(session)
    assert json.loads(tuned.to_json()) == json.loads(stored.read_bytes())["presets"][0]
    entry = browser.entry(key := "moods,-tuned")
    assert (entry["texts"]["ask_share"], entry["texts"]["embedding_model"]) == ("0", "minilm")
    assert {"ask_share", "embedding_model"} <= set(entry["fields"])

    browser.do("save", **browser.draft(key, ask_share="0,25"), was={"ask_share": "0"})
    save_as(browser, browser.draft(key, ask_share="0"), "Copy")
    browser.do("rename", key="copy", name="Renamed", description="")
    browser.do("undo", **browser.do("delete", key="renamed")["undo"])
    browser.do("apply", **browser.draft("renamed"))
    exported = browser.do("export_preset", **browser.draft("renamed"), suffix="json")["text"]
    (tmp_path / "out.json").write_text(exported)
    copies = [session.preset, *lw.read_presets(tmp_path / "out.json")]
    assert [lw.classify_preset_change(tuned, copy) for copy in copies] == ["none"] * 2
    assert tuned.replace(ask_share=0.25) in session.list_presets()
    assert json.loads(file.read_bytes())["version"] == 3
