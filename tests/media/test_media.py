"""`draw`, `speak` and `transcribe`, their presets, and the panel with such a model."""

import base64
import shutil
from pathlib import Path

import pytest

import lemon_widgets as lw
from lemon_widgets.widgets.results import Results
from tests.conftest import noticed
from tests.fakes import Raw
from tests.fakes.base import media_in, said
from tests.fakes.media import drawn, png, wav
from tests.panels import Browser, Refused

FIXED = {"n": 1, "response_format": "b64_json"}


@pytest.fixture(autouse=True)
def _models(lemonade):
    lemonade.add("kokoro", ["tts"], "kokoro")
    lemonade.add("whisper", ["transcription"], "whispercpp")
    lemonade.add("eyes", ["chat", "vision"])


def test_draw_sends_the_preset_with_the_request_and_leaves_the_conversation(session, lemonade):
    session.chat("Hello.")
    before = session.get_history(), session.model, session.preset
    wide = lw.Preset(
        name="Wide",
        applies_to="image",
        recipe_options={"steps": 9, "cfg_scale": 2, "width": 768, "height": 512, "sampling_method": "euler"},
    )
    picture = session.draw("A lemon", preset=wide, steps=3, seed=5)
    [body] = lemonade.posted("/images/generations")
    assert body == FIXED | {
        "model": "sd-turbo",
        "prompt": "A lemon",
        "steps": 3,
        "cfg_scale": 2,
        "size": "768x512",
        "sample_method": "euler",
        "seed": 5,
    }
    assert lemonade.loads[-1] == {"model_name": "sd-turbo"} and "smol-a" in lemonade.loaded
    assert (session.get_history(), session.model, session.preset) == before
    encoded = drawn(body)["data"][0]["b64_json"]
    assert picture._repr_mimebundle_() == {"image/png": encoded}
    assert picture.save("lemon") == Path("lemon.png") and Path("lemon.png").read_bytes() == base64.b64decode(
        encoded
    )
    with pytest.raises(lw.LemonError, match=r"is a \.png file"):
        picture.save("lemon.jpg")
    session.select_model("eyes")
    session.chat("Is it ripe?", picture)
    assert len(media_in(lemonade.chats[-1])) == 1


def test_voice_and_speed_go_with_the_request_and_need_no_reload(session, lemonade):
    calm = lw.Preset(name="Calm", applies_to="tts", recipe_options={"voice": "af_sky", "speed": 0.8})
    session.load_model("kokoro", preset=calm)
    fast = calm.replace(speed=1.5)
    assert (lw.classify_preset_change(calm, fast), session.diff(fast).kind) == ("reload", "live")
    session.change_preset(fast)
    speech = session.speak("<Hello>")
    assert lemonade.posted("/audio/speech") == [
        {"model": "kokoro", "input": "<Hello>", "voice": "af_sky", "speed": 1.5, "response_format": "wav"}
    ]
    assert lemonade.loads == [{"model_name": "kokoro"}] and speech.data == wav(7)
    assert "<audio controls" in speech._repr_html_() and "<Hello>" not in speech._repr_html_()
    assert session.transcribe(speech, language="en") == f"{len(wav(7))} bytes of speech"
    assert lemonade.posted("/audio/transcriptions") == [
        {"model": "whisper", "language": "en", "file": ("audio.wav", "audio/wav", wav(7))}
    ]


def test_results_replay_without_a_server_and_only_for_the_same_request(open_session, lemonade, nowhere):
    def run(session):
        return session.draw("A lemon", preset="Turbo"), session.speak("Hi"), session.transcribe("a.wav")

    Path("a.wav").write_bytes(wav())
    first, log = run(open_session()), Path("test.lemon.jsonl").read_bytes()
    again = run(open_session(base_url=nowhere, replay="only"))
    assert all(made.replayed for made in again) and again[0].data == first[0].data and again[2] == first[2]
    assert Path("test.lemon.jsonl").read_bytes() == log
    lemonade.add("sdxl", ["image"], "sd-cpp")
    Path("a.wav").write_bytes(wav(11))
    session = open_session()
    others = [
        session.draw("A lemon", preset="Quality"),
        session.draw("A lemon", preset="Turbo", seed=1),
        session.draw("A lemon", preset="Turbo", fresh=True),
        session.transcribe("a.wav"),
        open_session(model="sdxl").draw("A lemon", preset="Turbo"),
    ]
    assert not any(made.replayed for made in others) and others[-1].model == "sdxl"
    shutil.rmtree("test.lemon.blobs")
    with pytest.raises(lw.ReplayMiss, match=r"missing from test\.lemon\.blobs"):
        open_session(replay="only").speak("Hi")
    assert not session.speak("Hi").replayed and noticed(session, "It is made again")


def test_another_server_is_sent_openais_forms(open_session, openai):
    openai.overrides = {
        "/v1/models": {"data": [{"id": name} for name in ("llama", "gpt-image-1", "tts-1", "whisper-1")]},
        "/v1/images/generations": drawn({}),
        "/v1/audio/speech": Raw(wav(), content_type="audio/wav"),
        "/v1/audio/transcriptions": {"text": "Hi."},
    }
    session = open_session(base_url=openai.url)
    session.draw("A lemon", width=1024)
    assert session.transcribe(session.speak("Hi")).save("hi.txt").read_text() == "Hi.\n"
    assert openai.posted("/generations") == [
        FIXED | {"model": "gpt-image-1", "prompt": "A lemon", "size": "1024x1024"}
    ]
    assert openai.posted("/speech") == [
        {"model": "tts-1", "input": "Hi", "voice": "alloy", "response_format": "wav"}
    ]
    assert openai.posted("/transcriptions")[0]["model"] == "whisper-1"


def test_each_mistake_is_named_and_nothing_is_recorded(session, open_session, lemonade, ollama):
    Path("a.txt").write_text("Hi")
    lemonade.models["kokoro"]["downloaded"] = False
    lemonade.overrides["/api/v1/images/generations"] = {"data": [{"url": f"{lemonade.url}/a.png"}]}
    mistakes = {
        "smol-a is no image model. These are installed: sd-turbo": lambda: session.draw("A", model="smol-a"),
        "'Balanced' applies to chat": lambda: session.draw("A", preset="Balanced"),
        "'step' is not an option here. Did you mean 'steps'": lambda: session.draw("A", step=3),
        "never fetched": lambda: session.draw("A"),
        r"no speech model. .*download_model\('kokoro'\)": lambda: session.speak("A"),
        "one audio file, such as a WAV, not a.txt": lambda: session.transcribe("a.txt"),
        "cannot run image models": lambda: open_session(base_url=ollama.url).draw("A"),
        "compared by eye": lambda: session.compare("A", "Turbo", score=len),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(lw.LemonError, match=words):
            mistake()
    assert not session.path.exists()


def test_compare_shows_image_presets_side_by_side_with_one_seed(open_session, lemonade):
    presets = ["Quality", "Preview", "Turbo"]
    grid = open_session().compare(["A lemon", 'A "lime"'], presets)
    requests = [(body["steps"], body["seed"]) for body in lemonade.posted("/generations")]
    assert requests == [(20, 0), (8, 0), (4, 0)] * 2 and len(lemonade.loads) == 1
    html = grid._repr_html_()
    assert (
        all(base64.b64encode(row.image.data).decode() in html for row in grid.rows)
        and html.count("<img") == 6
    )
    assert all(
        row.replayed for row in open_session(replay="only").compare(["A lemon", 'A "lime"'], presets).rows
    )


def test_pictures_are_known_by_their_options_or_their_model(open_session, lemonade, nowhere):
    grid = open_session().compare("A", lw.Preset().sweep(steps=[4, 20]))
    assert [body["steps"] for body in lemonade.posted("/generations")] == [4, 20]
    seeds = lw.Preset().sweep(seed=[1, 2])
    by_model = [
        open_session(base_url=url).compare("A", seeds, models=grid.rows[0].model)
        for url in (lemonade.url, nowhere)
    ]
    assert [(bool(row.image), row.replayed) for each in by_model for row in each.rows] == [
        (True, False)
    ] * 2 + [(True, True)] * 2


def test_a_picture_s_preset_leaves_the_chat_model_alone(open_session, lemonade, show):
    session = open_session(preset="Quick Chat")
    session.chat("a")
    before, grid = (session.model, session.preset), session.compare("A", ["Quality", "Turbo"])
    browser = show(session, lambda session: Results(session, grid))
    assert "now draws with Turbo" in browser.do("use_column", column=1)["said"]
    assert ([use["action"] for use in browser.uses], (session.model, session.preset)) == (
        ["live", "none"],
        before,
    )
    session.close()
    again = open_session()
    assert (again.chat("b").model, again.draw("B").preset_name) == (before[0], "Turbo")


def test_an_ended_grid_says_what_was_saved(session, lemonade):
    def second(path, body):
        if len(lemonade.posted("/generations")) == 2:
            return Raw({"data": []})
        return route(path, body)

    route, lemonade.route = lemonade.route, second
    with pytest.raises(lw.LemonError):
        session.compare("A", ["Quality", "Turbo"])
    assert noticed(session, "1 of 2 pictures are saved")


def test_verify_draws_again(session, lemonade):
    session.draw("A", preset="Turbo", seed=3)
    session.speak("A")
    saved, result = session.path.read_bytes(), session.verify()
    assert [(row.source, row.same, row.random) for row in result.rows] == [("picture", True, False)]
    first, again = lemonade.posted("/generations")
    assert (again, session.path.read_bytes(), "asked for again: 1" in repr(result)) == (first, saved, True)


def test_try_both_draws_from_one_seed(session, lemonade, show):
    session.select_model(session.draw("A lemon").model)
    browser = show(session)
    browser.connected()
    assert browser.presets["canTry"]
    browser.do("try_both", **browser.draft(steps="3"), stamp="s")
    _, first, second = lemonade.posted("/generations")
    assert (first["seed"], second["steps"], second["prompt"]) == (second["seed"], 3, "A lemon")
    assert all(side["picture"] for side in browser.trial["sides"])
    browser.do("use_side", side=1)
    assert session.preset.recipe_options.steps == 3


def upload(browser, name, data):
    for start in range(0, len(data), 100):
        piece = base64.b64encode(data[start : start + 100]).decode()
        browser.do("upload", key=name, name=name, size=len(data), start=start, data=piece)
    return {"key": name, "name": name}


def test_the_panel_runs_the_model_that_is_picked(session, lemonade):
    browser = Browser(panel := lw.ChatPanel(session))
    session.change_preset("Turbo", model="sd-turbo")
    browser.do("send", text="A lemon")
    session.select_model("kokoro")
    browser.do("send", text="Hi")
    session.select_model("whisper")
    browser.do("send", text="", attached=[upload(browser, "a.wav", wav(1))])
    picture, speech, words = browser.chat["results"]
    assert browser.do("attachment", key=picture["key"])["url"].startswith("data:image/png;base64,")
    assert browser.do("attachment", key=speech["key"])["url"].startswith("data:audio/wav;base64,")
    assert (
        words["text"] == f"{len(wav(1))} bytes of speech" and lemonade.posted("/generations")[0]["steps"] == 4
    )
    assert not session.get_history()
    panel.close()


def test_the_panel_attaches_files_and_opens_what_was_sent(open_session, lemonade):
    browser = Browser(panel := lw.ChatPanel(open_session(model="eyes")))
    browser.do(
        "send", text="Look.", attached=[upload(browser, "a.png", png()), upload(browser, "a.txt", b"Hi")]
    )
    image, text = (
        browser.do("attachment", key=shown["key"]) for shown in browser.chat["turns"][0]["attachments"]
    )
    assert image["url"] == media_in(lemonade.chats[-1])[0]["image_url"]["url"]
    assert said(lemonade.chats[-1]["messages"][-1]) == f"[a.png]\n{text['text']}\nLook."
    with pytest.raises(Refused, match="limit for a file is 50 MiB"):
        browser.do("upload", key="k", name="big.pdf", size=10**9, start=0, data="")
    panel.close()
