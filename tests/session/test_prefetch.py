"""The work that is done when a reply ends, so that the next message need not wait for it."""

import itertools
import subprocess
import sys
import threading

import pytest

import lemon_widgets as lw
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.message_dicts import to_dict
from tests.conftest import eventually, noticed, turns
from tests.context.test_context import is_summary, summaries, window
from tests.fakes import Raw, Say

LONG = "Fine" + " and so on" * 40


def is_warming(request):
    return 1 in (request.get("max_tokens"), request.get("options", {}).get("num_predict"))


def asked(fake):
    return [request for request in fake.chats if not (is_summary(request) or is_warming(request))]


def answer(body):
    return f"Note {fingerprint(body['messages'])[:6]}." if is_summary(body) else LONG


def pause(session):
    eventually(lambda: not session.snapshot().working_ahead)


@pytest.fixture
def nearly_full(open_session, lemonade):
    """A session whose next reply takes it past the trigger."""
    lemonade.responder = answer
    session = open_session(preset=window(1024), work_ahead=True)
    session.set_history(turns(7, 40))
    return session


@pytest.fixture
def held(nearly_full, lemonade):
    """The first summary that follows the reply has begun, and it ends when the event is set."""
    hold = threading.Event()
    lemonade.say(LONG, Say("Held note.", hold=hold))
    nearly_full.chat("One")
    eventually(lambda: summaries(lemonade))
    yield hold
    hold.set()


def test_the_next_message_finds_the_summary_made_and_its_prompt_read(nearly_full, lemonade):
    nearly_full.chat("One")
    pause(nearly_full)
    first, *made, warming = lemonade.chats
    preview = nearly_full.snapshot(message="Two").context
    nearly_full.chat("Two")
    assert (is_summary(first), set(map(is_summary, made)), is_warming(warming)) == (False, {True}, True)
    second = lemonade.chats[len(made) + 2]
    assert second["messages"] == [*warming["messages"][:-1], {"role": "user", "content": "Two"}]
    assert (list(map(to_dict, preview.prompt.messages)), preview.must_shrink) == (second["messages"], False)
    assert "Note " in second["messages"][0]["content"]


def test_a_turn_that_recalled_is_read_again_without_its_excerpts(open_session, lemonade):
    lemonade.responder = lambda body: "Note." if is_summary(body) else "Fine."
    session = open_session(preset=window(2048), work_ahead=True)
    session.set_history([{"role": "user", "content": "My ferret is Quillon."}, *turns(40, 40)[1:]])
    session.chat("Thanks, that's great")
    pause(session)
    assert lemonade.chats[-1]["messages"][-1]["content"] == "Thanks, that's great"
    session.chat("What is my ferret called?")
    pause(session)
    question, warming = lemonade.chats[-2:]
    assert "Quillon" in question["messages"][-1]["content"]
    assert warming["messages"][-3]["content"] == "What is my ferret called?"


def test_a_short_conversation_costs_no_request(open_session, lemonade):
    session = open_session(work_ahead=True)
    session.chat("Hi")
    assert not session.snapshot().working_ahead
    assert lemonade.requests[-1][2] is lemonade.chats[0]


@pytest.mark.parametrize("server", ["lemonade", "ollama"])
def test_what_is_sent_does_not_depend_on_timing(request, open_session, server):
    fake = request.getfixturevalue(server)
    fake.responder = answer

    def converse(name, waits, **options):
        start = len(asked(fake))
        session = open_session(name, base_url=fake.url, preset=window(2048), **options)
        for tool in "ab":
            session.add_tool(lw.Tool(name=tool, description="A. " + "word " * 60, function=str), enabled=True)
        for number, wait in zip(range(40), itertools.cycle(waits)):
            session.chat(f"What did I say of topic{number // 3}?" + " And so on." * (number % 7) ** 2)
            seen = len(fake.chats)
            wait(session, seen)
            if number == 20:
                session.change_preset(window(2048, system_prompt="Be brief."))
        session.close()
        return asked(fake)[start:]

    def half_way(session, seen):
        eventually(lambda: len(fake.chats) > seen or not session.snapshot().working_ahead)

    plain = converse("plain", [lambda *_: None])
    assert not any(map(is_warming, fake.chats))
    assert converse("patient", [lambda session, _: pause(session)], work_ahead=True) == plain
    assert converse("hasty", [half_way, half_way, lambda *_: None], work_ahead=True) == plain
    assert any(map(is_warming, fake.chats))


def test_a_message_waits_for_the_summary_in_progress_and_does_not_ask_for_it_again(
    nearly_full, lemonade, held
):
    asking = threading.Thread(target=nearly_full.chat, args=["Two"])
    asking.start()
    assert eventually(lambda: nearly_full.snapshot().live).question == "Two"
    held.set()
    asking.join()
    assert "Held note." in asked(lemonade)[-1]["messages"][0]["content"]


def test_a_message_does_not_wait_for_the_cache_to_be_filled(nearly_full, lemonade):
    lemonade.responder = lambda body: Say(hold=threading.Event()) if is_warming(body) else answer(body)
    nearly_full.chat("One")
    eventually(lambda: any(map(is_warming, lemonade.chats)))
    assert str(nearly_full.snapshot().progress) == "Preparing for the next message…"
    assert nearly_full.chat("Two").text == LONG
    assert lemonade.hung_up.wait(20)


@pytest.mark.parametrize(
    "act",
    [
        lambda session: session.change_preset(window(1024, sampling={"temperature": 0})),
        lambda session: session.change_preset(window(2048)),
        lambda session: session.unload_model(),
        lambda session: session.retry(),
        lambda session: session.new_conversation(),
        lambda session: session.stop(),
        lambda session: session.close(),
        lambda session: setattr(session, "work_ahead", False),
    ],
)
@pytest.mark.usefixtures("held")
def test_no_other_action_waits_for_a_summary(nearly_full, lemonade, act):
    now = nearly_full.snapshot()
    assert (now.progress.label, now.working_ahead, now.busy) == ("Summarising earlier turns", True, False)
    act(nearly_full)
    assert lemonade.hung_up.wait(20)


def test_a_model_that_has_gone_is_not_loaded_again(nearly_full, lemonade, open_session, held):
    open_session("other").unload_model()
    before = len(lemonade.chats), len(lemonade.posted("/load"))
    held.set()
    pause(nearly_full)
    assert (len(lemonade.chats), len(lemonade.posted("/load"))) == before
    nearly_full.chat("Counted exactly")
    assert {"content": "Counted exactly"} in lemonade.posted("/tokenize")


@pytest.mark.parametrize(("keep_alive", "works"), [("0", False), ("0s", False), (-1, True)])
def test_a_model_that_is_not_kept_alive_is_left_alone(open_session, ollama, keep_alive, works):
    ollama.responder = answer
    preset = window(1024, sampling={"extra": {"keep_alive": keep_alive}})
    session = open_session(base_url=ollama.url, preset=preset, work_ahead=True)
    session.set_history(turns(20, 40))
    session.chat("What was question 3?")
    pause(session)
    assert (is_warming(ollama.chats[-1]), {body["keep_alive"] for body in ollama.chats}) == (
        works,
        {keep_alive},
    )


def test_a_file_that_was_deleted_meanwhile_stays_deleted(nearly_full, held):
    nearly_full.path.unlink()
    held.set()
    pause(nearly_full)
    assert not nearly_full.path.exists()


@pytest.mark.parametrize("status", [500, 503])
def test_a_fault_ahead_is_left_for_the_message_to_meet(nearly_full, lemonade, status):
    lemonade.say(LONG, Raw({"error": "down"}, status))
    nearly_full.chat("One")
    pause(nearly_full)
    assert (len(lemonade.chats), nearly_full.notices) == (2, [])
    nearly_full.chat("Two")
    assert "Note " in asked(lemonade)[-1]["messages"][0]["content"]


def test_a_poor_summary_is_told_of_when_it_is_used(nearly_full, lemonade):
    lemonade.responder = lambda body: "" if is_summary(body) else LONG
    nearly_full.chat("One")
    pause(nearly_full)
    assert not nearly_full.notices
    nearly_full.chat("Two")
    assert noticed(nearly_full, "whose own summary was empty")


def test_a_summary_made_ahead_outlasts_a_restart(nearly_full, lemonade, open_session):
    nearly_full.chat("One")
    pause(nearly_full)
    made = len(summaries(lemonade))
    open_session().chat("Two")
    assert made == len(summaries(lemonade)) > 0


def test_a_script_ends_at_once_and_its_replay_does_no_work(lemonade, tmp_path):
    lemonade.responder = lambda body: Say(hold=threading.Event()) if is_summary(body) else LONG
    script = tmp_path / "talk.py"
    script.write_text(f"""
import lemon_widgets as lw
session = lw.Session("talk", base_url="{lemonade.url}", preset=lw.Preset(name="W", recipe_options={{"ctx_size": 1024}}))
session.set_history({turns(7, 40)!r})
session.chat("One")
print(session.snapshot().working_ahead, flush=True)
input()
""")

    def run(until):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([sys.executable, script], text=True, **pipes) as process:
            eventually(until)
            return process.communicate("\n", timeout=30)

    out, errors = run(lambda: summaries(lemonade))
    assert (out.split()[-1], "Traceback" in errors) == ("True", False)
    before = len(lemonade.requests), (tmp_path / "talk.lemon.jsonl").read_bytes()
    assert run(lambda: True)[0].split()[-1] == "False"
    assert (len(lemonade.requests), (tmp_path / "talk.lemon.jsonl").read_bytes()) == before


def test_a_tool_hint_stays_where_it_was_sent_and_is_not_repeated(open_session, lemonade):
    def open_with_tools():
        session = open_session()
        for number in range(600):
            session.add_tool(lw.Tool(name=f"tool_{number}", description="Does a chore.", function=print))
        for name in ("merge_branch", "water_plants"):
            session.add_tool(lw.Tool(name=name, function=print))
        return session

    session = open_with_tools()
    for text in ["Merge it", "Thanks, that's great", "Merge this too"]:
        session.chat(text)
    open_with_tools().chat("Water them")
    for old, new in itertools.pairwise(lemonade.chats):
        assert (new["messages"][:-2], new["tools"]) == (old["messages"], old["tools"])
    first, second, third, fourth = (message["content"] for message in lemonade.chats[-1]["messages"][::2])
    assert ("\nmerge_branch" in first, "\nwater_plants" in fourth) == (True, True)
    assert (second, third) == ("Thanks, that's great", "Merge this too")


def test_the_context_tab_tells_of_a_new_summary_and_has_the_switch(nearly_full, show):
    nearly_full.chat("One")
    pause(nearly_full)
    panel = show(nearly_full)
    assert "That summary is new" in panel.context["about"]
    panel.do("work_ahead", on=False)
    assert (nearly_full.work_ahead, panel.context["worksAhead"]) == (False, False)
