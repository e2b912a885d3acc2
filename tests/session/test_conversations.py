"""Conversations, branches, and the images in them."""

import contextlib
import datetime

import pytest

import lemon_widgets as lw
from tests.conftest import in_the_panel, texts, turns

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}
SOUND = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}


def asked(session):
    return texts(session.get_history())[::2]


def test_every_branch_is_listed_and_can_be_opened(session, open_session):
    assert session.list_conversations() == []
    session.chat("Why is\nthe sky blue? " + "Really. " * 20)
    (first,) = session.list_conversations()
    session.chat("b")
    session.edit(-1, "B")
    session.new_conversation()
    assert session.get_history() == []
    session.chat("Other")
    other, edited, original = open_session().list_conversations()
    assert (other.title, other.turns, edited.turns, original.id) == ("Other", 1, 2, first.id)
    assert (original.title[:21], len(original.title)) == ("Why is the sky blue? ", 60)
    assert abs(datetime.datetime.now(datetime.UTC) - other.time) < datetime.timedelta(hours=1)
    session.open_conversation(original.id)
    assert asked(open_session())[1:] == ["b"]
    with pytest.raises(lw.LemonError, match="no conversation 'nope'"):
        session.open_conversation("nope")


def test_undo_takes_back_a_turn_and_deletes_nothing(session, open_session, lemonade):
    session.chat("a")
    session.chat("Mistake")
    session.undo()
    assert asked(open_session()) == ["a"]
    session.chat("b")
    assert texts(lemonade.chats[-1]["messages"])[::2] == ["a", "b"]
    session.open_conversation(session.list_conversations()[1].id)
    assert asked(session) == ["a", "Mistake"]
    session.undo()
    session.undo()
    with pytest.raises(lw.LemonError, match="no turn"):
        session.undo()


def test_stepping_to_a_branch_and_back_keeps_the_choices_below(session):
    with in_the_panel():
        session.chat("a")
        session.chat("b")
        session.edit(1, "B")
        session.switch_branch(1, -1)
        session.edit(0, "A")
        session.switch_branch(0, -1)
        assert asked(session) == ["a", "b"]
        with pytest.raises(lw.LemonError, match="branch 1 of 2"):
            session.switch_branch(0, -1)
        with pytest.raises(lw.LemonError, match="0 to 1"):
            session.retry(2)


@pytest.mark.parametrize("by", [contextlib.nullcontext, in_the_panel], ids=["code", "a click"])
@pytest.mark.parametrize(
    "leave",
    [
        "session.retry()",
        "session.edit(-1, 'F')",
        "session.switch_branch(-1, -1)",
        "session.undo()",
        "session.new_conversation(); session.open_conversation(session.list_conversations()[0].id)",
    ],
)
def test_a_correction_holds_on_every_branch_that_has_its_turns(open_session, lemonade, by, leave):
    def is_corrected():
        return lemonade.chats[-1]["messages"][0]["content"].endswith("Mine.")

    session = open_session(preset=lw.Preset(recipe_options={"ctx_size": 1024}))
    for text in "abcdef":
        session.chat(text)
    session.retry()
    with by():
        session.compact()
        session.correct_summary("Mine.")
        exec(leave, {"session": session})
        assert session.snapshot(message="").context.summary == "Mine."
        session.chat("g")
        assert is_corrected()
        session.undo_compaction()
        session.retry()
        assert not is_corrected()
        session.compact()
        session.correct_summary("Mine.")
        session.edit(0, "A")
        assert texts(lemonade.chats[-1]["messages"]) == ["A"]


@pytest.mark.parametrize("again", [lambda s: s.retry(), lambda s: s.edit(-1, "question 3, in a picture?")])
def test_images_and_audio_stay_beside_recalled_text_and_a_tool_hint(open_session, lemonade, again):
    lemonade.models["smol-a"]["labels"] += ["vision", "chat-transcription"]
    session = open_session(preset=lw.Preset(recipe_options={"ctx_size": 4096}))
    for number in range(400):
        session.add_tool(lw.Tool(name=f"tool_{number}", description="Does a chore.", function=print))
    last = [
        {"role": "user", "content": [{"type": "text", "text": "question 3?"}, IMAGE, SOUND]},
        {"role": "assistant", "content": "Hm"},
    ]
    session.set_history([*turns(80, 60), *last])
    assert session.get_history()[-2:] == last
    again(session)
    text, *media = lemonade.chats[-1]["messages"][-1]["content"]
    assert ("Excerpts from earlier" in text["text"], "Tools that may suit" in text["text"], media) == (
        True,
        True,
        [IMAGE, SOUND],
    )
    assert session.get_history()[-2]["content"][1:] == [IMAGE, SOUND]


@pytest.mark.parametrize("own", [[], ["Mine"]], ids=["into an empty session", "beside a conversation"])
def test_a_loaded_copy_keeps_its_title(open_session, own):
    source, session = open_session("source"), open_session("other")
    source.chat("a")
    source.rename_conversation(source.list_conversations()[0].id, "Lemons")
    for text in own:
        session.chat(text)
    session.load(source.save_copy("copy"))
    assert [each.title for each in session.list_conversations()] == ["Lemons", *own]
    session.rename_conversation(session.list_conversations()[0].id, "Limes")
    assert [each.title for each in open_session("other").list_conversations()] == ["Limes", *own]
