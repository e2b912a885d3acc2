"""Diff, Apply and Reload, as seen on the wire."""

import threading

import pytest

import lemon_widgets as lw
from tests.conftest import eventually, noticed
from tests.fakes import Say, call

SMALL = lw.Preset(
    name="Small", sampling={"temperature": 0.2}, recipe_options={"ctx_size": 1024}, system_prompt="Be brief."
)


@pytest.fixture
def running(open_session):
    session = open_session(preset=SMALL)
    session.chat("Hello")
    return session


def rows(diff):
    return {change.field: (change.running, change.next, change.effect) for change in diff.changes}


def test_a_new_session_calls_no_server_and_writes_nothing(session, lemonade, tmp_path):
    assert (session.get_history(), session.preset.name) == ([], "Default")
    assert (lemonade.requests, list(tmp_path.iterdir())) == ([], [])


def test_the_model_is_loaded_with_the_presets_options_before_a_request(running, lemonade):
    assert lemonade.loads == [{"model_name": "smol-a", "ctx_size": 1024}]
    assert lemonade.starts == 1
    running.unload_model()
    running.chat("Again")
    assert lemonade.options()["ctx_size"] == 1024


def test_a_live_change_calls_no_server_and_rides_on_the_next_request(running, lemonade):
    before = len(lemonade.requests)
    assert running.change_preset(SMALL.replace(top_k=3, system_prompt="Be kind.")).kind == "live"
    assert len(lemonade.requests) == before
    running.chat("Next")
    request = lemonade.chats[-1]
    assert (request["top_k"], request["temperature"], request["messages"][0]["content"]) == (
        3,
        0.2,
        "Be kind.",
    )


def test_a_reload_unloads_then_loads_and_keeps_the_pin(running, lemonade):
    lemonade.load_route({"model_name": "smol-a", "ctx_size": 1024, "pinned": True})
    lemonade.requests.clear()
    assert running.change_preset(SMALL.replace(ctx_size=2048)).kind == "reload"
    calls = [(path[8:], body) for _, path, body in lemonade.requests if path.endswith("load")]
    assert calls == [
        ("unload", {"model_name": "smol-a"}),
        ("load", {"model_name": "smol-a", "ctx_size": 2048, "pinned": True}),
    ]


def test_no_change_says_so(running, lemonade):
    outcome = running.change_preset(SMALL.replace(name="Renamed"))
    assert (outcome.kind, outcome.changes, lemonade.starts) == ("none", (), 1)
    assert "No change" in outcome.message


def test_a_diff_changes_nothing_and_shows_a_device_going_away(open_session, lemonade):
    session = open_session(preset=SMALL.replace(llamacpp_device="none"))
    session.load_model()
    assert rows(session.diff(SMALL)) == {"llamacpp_device": ("none", None, "reload")}
    assert lemonade.starts == 1


def test_a_diff_is_a_table_with_a_word_diff_and_no_markup_from_the_preset(running):
    markdown = running.diff(SMALL.replace(system_prompt="Be <img src=x> | careful."))._repr_markdown_()
    assert (
        "| system&#95;prompt | Be <del>brief.</del> | Be <ins>&#60;img src=x&#62; &#124; careful.</ins> | live |"
        in markdown
    )


def test_a_context_above_the_trained_window_is_capped(running, lemonade):
    (change,) = running.diff(SMALL.replace(ctx_size=32768)).changes
    assert "capped at 8,192" in change.note
    running.change_preset(SMALL.replace(ctx_size=32768))
    assert lemonade.options()["ctx_size"] == 8192
    assert running.diff(running.preset).kind == "none"


def test_the_real_window_is_read_back(running):
    assert "512 tokens" in running.change_preset(SMALL.replace(llamacpp_args="-np 2")).message
    assert noticed(running, "ctx_size was asked as 1024; the server runs 512")


def test_the_servers_own_defaults_are_no_drift(open_session, lemonade):
    lemonade.global_options = {"llamacpp_args": "--no-warmup --top-k 7"}
    preset = SMALL.replace(llamacpp_args="--seed 1")
    open_session(preset=preset).chat("One")
    other = open_session("other", preset=preset)
    other.chat("Two")
    assert (other.diff(preset).kind, lemonade.starts) == ("none", 1)


def test_drift_shows_and_a_reload_undoes_it(running, lemonade):
    lemonade.load_route({"model_name": "smol-a", "ctx_size": 512})
    assert rows(running.diff(SMALL)) == {"ctx_size": (512, 1024, "reload")}
    running.chat("This does not fight the other client")
    assert lemonade.options()["ctx_size"] == 512
    assert noticed(running, "Another client")
    assert running.change_preset(SMALL).kind == "reload"
    assert lemonade.options()["ctx_size"] == 1024


def test_an_eviction_shows(running, lemonade):
    lemonade.load_route({"model_name": "smol-b"})
    assert rows(running.diff(SMALL)) == {"model": ("not loaded", "smol-a", "reload")}


def test_a_failed_load_brings_everything_back(running, lemonade, tmp_path):
    running.change_preset(SMALL)
    lemonade.max_llms = 2
    lemonade.load_route({"model_name": "smol-b", "ctx_size": 512, "pinned": True})
    before = {name: (entry["recipe_options"], entry["pinned"]) for name, entry in lemonade.loaded.items()}
    links = (tmp_path / "lemon-presets.json").read_bytes()
    with pytest.raises(lw.LemonError, match=r"did not load.*smol-a is loaded again.*smol-b is loaded again"):
        running.change_preset(SMALL.replace(llamacpp_args="--no-such-flag"))
    assert {
        name: (entry["recipe_options"], entry["pinned"]) for name, entry in lemonade.loaded.items()
    } == before
    assert (running.preset, running.diff(SMALL).kind) == (SMALL, "none")
    assert (tmp_path / "lemon-presets.json").read_bytes() == links


@pytest.mark.parametrize(
    ("preset", "cause"),
    [
        (SMALL.replace(llamacpp_args="--ctx-size=5"), "--ctx-size"),
        (SMALL.replace(llamacpp_args="--x 'open"), "cannot be read"),
        (SMALL.replace(llamacpp_backend="vulkan"), "It has: cpu"),
        (SMALL.replace(recipe_options={"extra": {"backend": "cpu"}}), "Unknown option 'backend'"),
        ("Turbo", "applies to image"),
        ("Balanecd", "Did you mean 'Balanced'"),
    ],
)
def test_what_can_be_refused_is_refused_before_unloading(running, lemonade, preset, cause):
    with pytest.raises(lw.LemonError, match=cause):
        running.change_preset(preset)
    assert (lemonade.posted("/unload"), running.preset) == ([], SMALL)


def test_a_pinned_model_is_not_pushed_out(session, lemonade):
    lemonade.load_route({"model_name": "smol-b", "pinned": True})
    with pytest.raises(lw.LemonError, match="pinned"):
        session.load_model("smol-a")
    assert (list(lemonade.loaded), session.model) == (["smol-b"], "smol-b")


def test_an_image_preset_suits_an_image_model(session, lemonade):
    session.load_model("sd-turbo", preset="turbo")
    session.draw("A lemon")
    assert lemonade.options("sd-turbo") == {} and lemonade.posted("/generations")[0]["steps"] == 4
    with pytest.raises(lw.LemonError, match="one that chats"):
        session.chat("Hello")


def test_a_field_of_another_recipe_is_marked_and_not_sent(running, lemonade):
    preset = SMALL.replace(flm_args="-x", engine_hint="flm", ctx_size=512)
    assert {field: row[2] for field, row in rows(running.change_preset(preset)).items()} == {
        "ctx_size": "reload",
        "flm_args": "unsupported",
        "engine_hint": "unsupported",
    }
    assert lemonade.loads[-1] == {"model_name": "smol-a", "ctx_size": 512}


def test_a_models_preset_survives_an_unload_and_is_only_offered_to_a_new_session(
    session, open_session, lemonade
):
    session.change_preset(SMALL, model="smol-b")
    session.unload_model()
    session.load_model("smol-a", preset="Default")
    session.load_model("smol-b")
    assert (session.preset, lemonade.options("smol-b")["ctx_size"]) == (SMALL, 1024)
    other = open_session("other", model="smol-b")
    assert (other.preset.name, other.snapshot().offered) == ("Default", SMALL)
    (again := open_session()).select_model("smol-a")
    again.select_model("smol-b")
    assert again.preset == SMALL


def test_one_notebook_never_changes_another(open_session, lemonade):
    first, second = open_session("first"), open_session("second")
    first.change_preset(SMALL.replace(ctx_size=None), model="smol-a")
    second.chat("Hello")
    assert "temperature" not in lemonade.chats[-1]


def test_a_change_waits_for_the_reply(running, lemonade):
    lemonade.say(Say("Slow reply", hold=(release := threading.Event())))
    threads = [
        threading.Thread(target=running.chat, args=["Go"]),
        threading.Thread(target=running.change_preset, args=["Code"]),
    ]
    threads[0].start()
    eventually(lambda: len(lemonade.chats) == 2)
    threads[1].start()
    eventually(lambda: "Waiting" in running.snapshot().line)
    assert lemonade.posted("/unload") == []
    release.set()
    for thread in threads:
        thread.join()
    assert (running.get_history()[-1]["content"], running.preset.name) == ("Slow reply", "Code")


def test_a_preset_for_one_message_leaves_the_running_one(running, lemonade):
    assert running.chat("Once", preset="Quick Chat").preset_name == "Quick Chat"
    assert (lemonade.options()["ctx_size"], running.preset) == (4096, SMALL)
    running.chat("Back")
    assert (lemonade.options()["ctx_size"], lemonade.chats[-1]["temperature"]) == (1024, 0.2)


def test_a_stopped_reload_brings_the_model_back(running, lemonade):
    load, stopped = lemonade.load_route, threading.Event()

    def stop_meanwhile(body):
        if body["ctx_size"] == 1024:
            return load(body)
        running.stop()
        stopped.wait(20)
        return {}

    lemonade.load_route = stop_meanwhile
    with pytest.raises(lw.LemonError, match="Stopped"):
        running.change_preset("Code")
    stopped.set()
    assert (running.preset, lemonade.options()["ctx_size"]) == (SMALL, 1024)


def test_a_live_change_before_any_request_is_linked_later(session, open_session):
    session.change_preset(live := SMALL.replace(ctx_size=None))
    session.chat("Hello")
    assert open_session("other", model="smol-a").snapshot().offered == live


def test_options_left_by_another_client_are_named(open_session, lemonade):
    lemonade.load_route({"model_name": "smol-a", "ctx_size": 1024, "llamacpp_args": "-np 2"})
    (session := open_session(preset=SMALL)).chat("Hello")
    assert noticed(session, "llamacpp_args '-np 2'")


@pytest.mark.parametrize("kind", ["lemonade", "ollama", "openai"])
def test_a_warm_turn_makes_one_request_beside_the_chat_and_the_counts(request, open_session, kind):
    fake = request.getfixturevalue(kind)
    session = open_session(base_url=fake.url, preset=SMALL, model="smolt" if kind == "ollama" else None)
    session.add_tool(lw.Tool(name="note", function=str), enabled=True)
    session.chat("Warm up")
    fake.requests.clear()
    fake.say(Say(calls=[call("note")]))
    session.chat("Use the tool")
    assert [method for method, path, _ in fake.requests if "chat" not in path and "tokenize" not in path] == [
        "GET"
    ]


def test_a_reload_reads_health_twice(running, lemonade):
    lemonade.requests.clear()
    assert running.change_preset(SMALL.replace(ctx_size=2048)).kind == "reload"
    assert sum(path.endswith("/health") for _, path, _ in lemonade.requests) == 2


def test_options_that_nobody_set_are_not_reported(open_session, lemonade):
    lemonade.load_route({"model_name": "smol-a"})
    lemonade.options()["llamacpp_args"] = ""
    (session := open_session()).chat("Hi")
    assert (session.notices, [row.field for row in open_session().diff(SMALL).changes if row.note]) == (
        [],
        [],
    )
