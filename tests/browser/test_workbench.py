"""The other tabs, a narrow window, and the real engine."""

import threading

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect
from tests.conftest import STARTER, turns
from tests.fakes import Say, call

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

TOOLS = '''
@session.add_tool
def row_count(table: str) -> dict:
    """Count the rows of a table."""
    print("Scanning", table)
    return {"rows": {"users": 1204}[table]}

import sys
session.add_mcp_server("broken", command=sys.executable, args=["-c", "raise SystemExit('No token was given')"])
'''


def test_the_other_tabs_in_notebook_7(lab, lemonade):
    talk = "for n in range(6):\n    _ = session.chat(f'Tell me about part number R{n}, and what it is used for on the board.')"
    lab.open(connect(lemonade.url), TOOLS, f"%%capture\n{talk}", "session", app="notebook")
    lab.field("system prompt").fill("Precious")
    lab.tab("Context")
    lab.button("Compact now").click()
    expect(lab.log).to_contain_text("2 earlier turns summarised")
    expect(lab.field("What will be sent")).to_contain_text("part number R5")
    expect(lab.field("What will be sent")).not_to_contain_text("reply 7")
    lab.field("Summary").fill("They asked about resistors.")
    lab.button("Save summary").click()
    lab.field("Next message").fill("What was R0?")
    expect(lab.field("What will be sent")).to_contain_text("user: Tell me about part number R0")
    box, recalled = lab.field("Next message"), lab.field("What will be sent").get_by_text("What was R0?")
    assert 0 < recalled.bounding_box()["y"] - box.bounding_box()["y"] < 120
    assert len(set(lab.panel.locator(".lw-total").all_inner_texts())) == 1
    lab.inspect("context")
    lab.button("Undo").click()
    expect(lab.field("Summary")).to_have_value("reply 7")

    lab.tab("Tools")
    for name in ("lemonade", "broken"):
        lab.field(name).check()
    lab.set_tool("row_count", "On")
    lab.set_tool("pull_model", "Off")
    expect(lab.field("Tools")).to_contain_text("No token was given")
    expect(lab.button("Retry broken")).to_be_enabled()
    expect(lab.panel).to_contain_text("1 of 10 on")
    lemonade.say(
        Say(calls=[call("row_count", {"table": name}, name) for name in ("users", "nope")]), "1,204."
    )
    lab.send("How many users?")
    expect(lab.log).to_contain_text("1,204.")
    done, failed = lab.log.locator(".lw-call").all()
    expect(failed).to_contain_text("failed")
    done.get_by_text('row_count(table="users")').click()
    expect(done.locator("pre")).to_have_text(['{ "table": "users" }', "Scanning users", '{ "rows": 1204 }'])
    lab.inspect("tools")
    lab.field("Search tools").fill("count rows")
    expect(lab.field("Tools").get_by_role("group")).to_have_count(1)

    lab.tab("Context")
    lab.field("Summary").fill("A draft for this conversation alone")
    lab.button("New conversation").click()
    expect(lab.log).to_contain_text("Start a conversation")
    expect(lab.field("Summary")).to_have_count(0)
    lab.tab("Conversations")
    lab.send("Something else")
    rows = lab.panel.get_by_role("list", name="Conversations").get_by_role("listitem")
    expect(rows).to_contain_text(["Something else1 turn · Today", "7 turns"])
    rows.last.get_by_role("button", name="Rename").click()
    lab.field("Title").fill("Parts")
    lab.field("Title").press("Enter")
    with lab.page.expect_download() as download:
        lab.button("Export Parts").click()
    assert download.value.suggested_filename == "parts.md"
    assert "1,204." in download.value.path().read_text("utf-8")
    lab.field("Search conversations").fill("R3")
    expect(rows).to_have_count(1)
    rows.last.get_by_role("button").first.click()
    expect(lab.log).to_contain_text("1,204.")
    lab.panel.get_by_text("Share or load a file").click()
    lab.button("Session copy").click()
    expect(lab.status).to_contain_text("Wrote demo-copy.lemon.jsonl")
    lab.inspect("conversations")

    lab.page.set_viewport_size({"width": 400, "height": 1500})
    lab.tab("Presets")
    expect(lab.field("system prompt")).to_have_value("Precious")
    lab.inspect("narrow")


def test_the_work_after_a_reply_can_be_seen_and_turned_off(lab, lemonade):
    small = ", preset=lw.Preset(name='Small', recipe_options={'ctx_size': 1024})"
    lab.open(connect(lemonade.url, small), f"session.set_history({turns(7, 40)!r})", "session")
    lab.tab("Context")
    lemonade.say("Fine" + " and so on" * 40, Say("They asked", hold=threading.Event()))
    lab.send("One more")
    expect(lab.log).to_contain_text("first token")
    expect(lab.panel).to_contain_text("Summarising earlier turns")
    lab.inspect("ahead")
    lab.panel.get_by_label("Prepare for the next message").uncheck()
    expect(lab.panel).not_to_contain_text("Summarising earlier turns")
    expect(lab.panel).to_contain_text("older turns will be summarised first")


@pytest.mark.engine
def test_the_real_engine_from_first_answer_to_restart(lab):
    short = "session.change_preset(lw.Preset(name='Short', sampling={'max_tokens': 48, 'temperature': 0}));"
    lab.open(
        connect("embedded", f", model='{STARTER}'"),
        short,
        "reply = session.chat('What is the capital of France?')",
        "session",
    )
    expect(lab.log).to_contain_text("Paris", timeout=200_000)
    lab.field("Preset").select_option(label="Quick Chat")
    lab.button(f"Reload {STARTER} to apply preset").click()
    expect(lab.status).to_contain_text("reloaded with Quick Chat")
    lab.send("Say hello.")
    expect(lab.log).to_contain_text("Quick Chat · SmolLM2", timeout=200_000)
    saved = (lab.folder / "demo.lemon.jsonl").read_bytes()
    lab.restart_and_run_all()
    expect(lab.log).to_contain_text("↻ replayed")
    expect(lab.log).to_contain_text("Say hello.")
    assert (lab.folder / "demo.lemon.jsonl").read_bytes() == saved
