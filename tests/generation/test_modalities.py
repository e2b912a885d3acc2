"""Images and audio on each server's wire, for models that lack a sense, and in the folder of blobs."""

import base64
import hashlib
import json
import shutil
from pathlib import Path

import pytest

import lemon_widgets as lw
from tests.conftest import noticed
from tests.fakes import FakeLMStudio
from tests.fakes.base import media_in, recording, said
from tests.fakes.media import png, wav


@pytest.fixture(autouse=True)
def _files(lemonade, _scratch_folder):
    lemonade.add("eyes", ["chat", "vision"])
    Path("red.png").write_bytes(png())
    Path("a.wav").write_bytes(wav())


def blobs(name="test"):
    return sorted(Path(f"{name}.lemon.blobs").iterdir())


def test_a_model_without_vision_refuses_and_names_those_that_have_it(session, lemonade):
    for ask in (session.chat, session.ask):
        assert not lemonade.loads
        with pytest.raises(
            lw.LemonError, match=r"smol-a has no vision.* 'red.png'. These installed models can: eyes\."
        ):
            ask("Look.", Path("red.png"))
    with pytest.raises(lw.LemonError, match=r"takes no audio.*No installed model can. transcribe\(\)"):
        session.chat("Listen.", Path("a.wav"))
    assert not lemonade.chats and not session.get_history() and not Path("test.lemon.blobs").exists()


def test_an_old_image_is_a_mark_for_such_a_model_and_an_image_again_for_another(open_session, lemonade):
    session = open_session(model="eyes")
    session.chat("Look.", Path("red.png"))
    session.select_model("smol-a")
    session.chat("And?")
    assert (
        lemonade.chats[-1]["messages"][0]["content"]
        == "[red.png: image that this model cannot be given]\nLook."
    )
    assert noticed(session, "a short mark in place of red.png")
    session.select_model("eyes")
    session.edit(0, "Look again.")
    assert (
        media_in(lemonade.chats[-1])
        == media_in(lemonade.chats[0])
        == media_in({"messages": session.get_history()})
    )


def test_ollama_takes_images_and_audio_as_bare_base_64(open_session, ollama):
    ollama.overrides["/api/show"] = {"capabilities": ["completion"]}
    with pytest.raises(lw.LemonError, match="has no vision"):
        open_session(base_url=ollama.url).chat("Look.", Path("red.png"))
    ollama.overrides["/api/show"] = {"capabilities": ["completion", "vision", "audio"]}
    open_session(base_url=ollama.url).chat("Look.", Path("red.png"), Path("a.wav"))
    [message] = ollama.chats[-1]["messages"]
    assert message["content"] == "[red.png]\n[a.wav]\nLook."
    assert sorted(map(base64.b64decode, message["images"])) == sorted(blob.read_bytes() for blob in blobs())


def test_llama_server_says_what_its_model_takes_and_other_servers_are_tried(open_session, openai):
    listing, props = recording("llama-server/models")["body"], recording("llama-server/props")["body"]
    openai.overrides["/v1/models"] = {"data": [{"id": "m"}]}
    open_session("plain", base_url=openai.url).chat("Look.", Path("red.png"))
    assert media_in(openai.chats[-1])[0]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    openai.overrides["/v1/models"] = {"data": [listing["data"][0] | {"id": "m"}]}
    openai.overrides["/props?model=m&autoload=false"] = props
    with pytest.raises(lw.LemonError, match="has no vision"):
        open_session(base_url=openai.url).chat("Look.", Path("red.png"))
    props["modalities"]["vision"] = True
    open_session(base_url=openai.url).chat("Look.", Path("red.png"))
    assert len(openai.chats) == 2


def test_lm_studio_says_which_models_see(open_session):
    with FakeLMStudio() as studio:
        with pytest.raises(lw.LemonError, match=r"small has no vision.*can: big\."):
            open_session(base_url=studio.url, model="small").chat("Look.", Path("red.png"))
        open_session(base_url=studio.url, model="big").chat("Look.", Path("red.png"))
        assert [part["type"] for part in media_in(*studio.chats)] == ["image_url"]


def test_an_image_is_stored_once_replays_and_is_asked_again_when_it_changes(open_session):
    def run():
        session = open_session(model="eyes")
        return [session.chat(text, Path("red.png")).replayed for text in ("Look.", "Again.")]

    assert run() == [False, False]
    [blob], log = blobs(), Path("test.lemon.jsonl").read_bytes()
    assert blob.name == hashlib.sha256(blob.read_bytes()).hexdigest() and b"iVBOR" not in log
    shutil.rmtree(blob.parent)
    assert run() == [True, True] and Path("test.lemon.jsonl").read_bytes() == log and blobs() == [blob]
    Path("red.png").write_bytes(png(colour="#fe0000"))
    assert run() == [False, False]


def test_a_copy_a_load_and_an_export_carry_the_files_along(open_session, lemonade):
    session = open_session(model="eyes")
    session.chat("Look.", Path("red.png"), "A note.")
    session.ask("Not in the conversation.", "Used by this run.")
    copy = session.save_copy("copy")
    text = session.export_markdown("my chat.md").read_text("utf-8")
    [exported] = Path("my chat_files").iterdir()
    assert f"(my%20chat_files/{exported.name})" in text and "A note." in text and len(blobs("copy")) == 3
    shutil.rmtree("test.lemon.blobs")
    other = open_session("other")
    other.load(copy)
    shutil.rmtree("copy.lemon.blobs")
    other.retry()
    assert media_in(lemonade.chats[-1])[0]["image_url"]["url"].endswith(
        base64.b64encode(exported.read_bytes()).decode()
    )


@pytest.mark.parametrize("fault", ["missing", "altered", "a path", "a link"])
def test_a_lost_blob_is_a_clear_message_and_the_conversation_goes_on(open_session, lemonade, fault):
    open_session(model="eyes").chat("Look.", Path("red.png"))
    [blob], log = blobs(), Path("test.lemon.jsonl")
    outside = blob.rename("outside")
    if fault == "altered":
        blob.write_bytes(png(colour="blue"))
    elif fault == "a path":
        log.write_text(log.read_text().replace(blob.name, "../outside"))
    elif fault == "a link":
        blob.symlink_to(outside.absolute())
    session = open_session(model="eyes")
    session.chat("And?")
    assert not media_in(lemonade.chats[-1]) and "no longer available" in said(
        lemonade.chats[-1]["messages"][0]
    )
    assert noticed(session, "red.png is missing from test.lemon.blobs, or has been altered")
    with pytest.raises(lw.LemonError, match=r"red\.png is missing"):
        session.retry(0)
    session.save_copy("copy")
    assert noticed(session, "so the copy lacks them") and "is missing" in session.export_markdown(
        "a.md"
    ).read_text("utf-8")


def test_an_omni_collection_loads_once_and_what_it_makes_is_a_part(open_session, lemonade):
    lemonade.add("omni", [], "collection.omni", components=["sd-turbo", "eyes"])
    image, sound = (base64.b64encode(data).decode() for data in (png(), wav()))
    lemonade.say(
        f"Here.\n![generated image](data:image/png;base64,{image})\n<audio>data:audio/wav;base64,{sound}</audio> Done."
    )
    session = open_session(model="omni", preset="Balanced")
    assert session.chat("Draw.").text == "Here.\n[generated image 1]\n[generated audio 2] Done."
    session.chat("Thanks.", Path("red.png"))
    assert lemonade.loads == [{"model_name": "omni"}]
    assert said(lemonade.chats[-1]["messages"][2]) == "Here.\n[generated image 1]\n[generated audio 2] Done."
    assert sound not in session.path.read_text() and sound in json.dumps(session.get_history())
    session.unload_model()
    assert not lemonade.loaded
