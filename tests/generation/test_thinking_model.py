"""What was learnt from a real model that thinks and calls tools, held against a fake with its habits."""

import datetime
import json
import threading

import pandas as pd
import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.errors import Stopped
from tests.conftest import eventually, noticed
from tests.fakes import Say, call
from tests.fakes.thinker import Thinker


class Step(pydantic.BaseModel):
    why: str
    on: datetime.date | None


class Plan(pydantic.BaseModel):
    reason: str
    steps: list[Step]
    answer: bool
    note: str = ""


def test_stop_ends_the_rows_that_lemonade_is_writing(session, lemonade):
    lemonade.say(Say(reasoning="Hm", hold=threading.Event()))
    threading.Thread(target=lambda: (eventually(lambda: lemonade.chats), session.stop())).start()
    with pytest.raises(Stopped):
        session.map([{"text": "a"}], "Explain {text}")
    assert lemonade.chats[0]["stream"] is True  # Lemonade writes any other reply to its end
    assert lemonade.hung_up.wait(20)


def test_fields_come_in_the_users_order_and_dates_in_their_form(session, lemonade):
    lemonade.responder = Thinker()
    for reply in (session.ask("Plan it", schema=Plan), session.chat("Plan it", schema=Plan)):
        written = json.loads(reply.text)
        assert (list(written), list(written["steps"][0])) == (list(Plan.model_fields), ["why", "on"])
        assert reply.parsed.steps[0].on == datetime.date(2026, 3, 3)
    sent = lemonade.chats[-1]["response_format"]["json_schema"]["schema"]
    assert ["anyOf" in field for field in sent["allOf"]] == [False, False, False, True]


def test_a_judge_gives_its_reason_before_its_verdict(session, lemonade):
    written = []
    lemonade.responder = lambda body: written.append(Thinker()(body)) or written[-1]
    assert session.judge("It is polite.")("Hi", "Hello") == 1
    assert list(json.loads(written[0].text)) == ["reason", "passes"]


def test_a_server_that_keeps_the_order_gets_the_schema_as_it_is(open_session, ollama):
    ollama.say('{"why": "a", "on": null}')
    open_session(base_url=ollama.url).ask("Plan it", schema=Step)
    assert ollama.chats[0]["format"] == Step.model_json_schema()


@pytest.fixture
def sent(session):
    """The parcels that the session's tool has sent. The tool is on demand."""
    parcels = []

    @session.add_tool
    def send(parcel: str) -> str:
        """Send a parcel."""
        parcels.append(parcel)
        return "on its way"

    return parcels


@pytest.mark.parametrize(("stubborn", "requests"), [(False, 2), (True, 3)])
def test_a_call_enables_its_tool_and_runs_once(session, sent, lemonade, open_session, stubborn, requests):
    lemonade.responder = Thinker(("send", {"parcel": "P1"}), stubborn=stubborn)
    reply = session.chat("Send P1")
    assert (sent, len(lemonade.chats), reply.finish_reason) == (["P1"], requests, "stop")
    assert ("on its way" in reply.text, "Now answer" in reply.text) == (True, stubborn)
    assert session.get_enabled_tools() == ["send"]
    assert open_session().get_history()[2]["content"] == "on its way"


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "send", "arguments": {"parcel": "P}1"}}\n</tool_call>',
        "{'name': 'send', 'arguments': {'parcel': 'P}1'}}",
    ],
)
def test_a_written_call_goes_back_as_text_in_later_turns_too(session, sent, lemonade, open_session, text):
    lemonade.say(text, "Sent.")
    assert (session.chat("Send P1").text, sent) == ("Sent.", ["P}1"])
    assert "reply to them in words" in lemonade.chats[-1]["messages"][-1]["content"]
    (other := open_session("other")).set_history(session.get_history())
    other.chat("And P2?")
    assert lemonade.chats[-1]["messages"][1]["content"] == '{"name": "send", "arguments": {"parcel": "P}1"}}'


def test_guessed_arguments_bring_the_tools_schema(session, sent, lemonade):
    lemonade.say(Say(calls=[call("send", {"id": "P1"})]))
    session.chat("Send P1")
    first, second = lemonade.chats
    assert "send: Send a parcel. Takes: parcel" in first["tools"][0]["function"]["description"]
    assert second["messages"][-1]["content"].splitlines()[0].endswith('Its parameters are: "parcel"')
    assert (second["tools"][-1]["function"]["name"], sent) == ("send", [])


def test_a_longer_name_for_the_one_missing_argument_is_taken_for_it(session, sent, lemonade):
    guesses = [{"parcel_id": "P1"}, {"parcels": "P2"}, {"parcel_id": "P3", "from_parcel": "P4"}]
    lemonade.say(*(Say(calls=[call("send", guess)]) for guess in guesses))
    session.chat("Send them")
    assert sent == ["P1"]


def test_a_model_that_only_thinks_about_a_result_is_asked_again_without_thinking(session, sent, lemonade):
    lemonade.say(
        Say(calls=[call("send", {"parcel": "P1"})]), Say(reasoning="Nothing more is needed."), "Sent."
    )
    assert (session.chat("Send P1").text, sent) == ("Sent.", ["P1"])
    assert lemonade.chats[-1]["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_call_does_not_enable_a_tool_that_is_off(session, sent, lemonade):
    session.add_tool(lw.Tool(name="other", function=str))
    session.set_blocked_tools(["send"])
    lemonade.responder = Thinker(("send", {"parcel": "P1"}))
    assert "no tool 'send'" in session.chat("Send P1").text
    assert (sent, session.get_enabled_tools()) == ([], [])


def test_a_call_runs_again_after_another_and_in_the_next_turn(session, sent, lemonade):
    one, two = (Say(calls=[call("send", {"parcel": name})]) for name in ("P1", "P2"))
    lemonade.say(one, two, one, "Done.", one, "Done.")
    session.chat("Send them")
    session.chat("Once more")
    assert sent == ["P1", "P2", "P1", "P1"]


@pytest.mark.parametrize("verb", ["chat", "ask"])
@pytest.mark.parametrize(("stubborn", "requests"), [(False, 2), (True, 3)])
def test_a_question_about_a_table_takes_one_query(session, lemonade, verb, stubborn, requests):
    lemonade.responder = Thinker(("query_table", {"sql": "SELECT sum(n) FROM data"}), stubborn=stubborn)
    reply = getattr(session, verb)("What is the total?", pd.DataFrame({"n": range(5000)}))
    assert ("12497500" in reply.text, len(lemonade.chats)) == (True, requests)


@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_thinking_that_uses_up_the_tokens_is_named_as_the_cause(session, lemonade, verb):
    lemonade.responder = Thinker()
    assert getattr(session, verb)("Hi", max_tokens=500).text
    assert not noticed(session, "no answer")
    assert getattr(session, verb)("Hi", max_tokens=20).text == ""
    assert noticed(session, "the tokens ran out first. Raise max_tokens, or pass thinking=False")


def compacted(open_session, lemonade, statements, summary):
    """The system prompt after these statements have been compacted in a window of 1,024."""
    session = open_session(preset=lw.Preset(name="Small", recipe_options={"ctx_size": 1024}))
    pairs = [(text, "Noted.") for text in [*statements, *"abcd"]]
    session.set_history(
        {"role": role, "content": text}
        for pair in pairs
        for role, text in zip(("user", "assistant"), pair, strict=True)
    )
    lemonade.responder = lambda _body: summary
    session.compact()
    return session, session.snapshot(message="").context.summary


@pytest.mark.parametrize(
    ("summary", "kept"),
    [
        (Say("The code is 9052. The rent is 1,450.50 a", finish="length"), "The code is 9052."),
        (Say("- code 9052\n- dog Bis", finish="length"), "- code 9052"),
        (
            Say("The user said that their locker has the code 9052."),
            "The user said that their locker has the code 9052.",
        ),
    ],
)
def test_a_summary_that_was_paid_for_is_kept(open_session, lemonade, summary, kept):
    session, text = compacted(open_session, lemonade, ["Code 9052."], summary)
    assert (text, noticed(session, "extracts")) == (kept, False)


def test_an_extract_never_keeps_a_fact_without_its_correction(open_session, lemonade):
    others = [f"My {thing} is {number}{number}." for number, thing in enumerate("abcdefghijkl", 1)]
    later = "Sorry, I have just heard from the office that the locker code has been changed to 9052."
    _, text = compacted(open_session, lemonade, ["My locker code is 4817.", *others, later], Say(""))
    assert "9052" in text
