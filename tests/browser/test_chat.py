"""The chat, and a reply in a cell and in a comparison."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect
from tests.conftest import texts
from tests.fakes import Raw, Say

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

RICH = (
    "**Pears** cost $5 and plums $10.\nSo $a < b$ &amp; \\(b^2 > 0\\), says <https://example.org/a_b>:\n"
    "\\[ \\sum_{k=1}^n k = \\frac{n(n+1)}{2} \\]\n\n1. Run it:\n   ```python\n   print(1 < 2)  # $a $b\n   ```"
)


def test_one_reply_reads_the_same_everywhere_and_stays_text(lab, lemonade):
    bait = f"{lemonade.url}/bait"
    hostile = f'<img src="{bait}" onerror="window.hit=1"> ![pic]({bait}) [x](javascript:window.hit=1)'
    answer = (
        f"{hostile}\n\n| a |\n|---|\n| `x|{hostile}` |\n\n$$ `{hostile}` $$ $\\href{{javascript:1}}{{x}}$"
    )
    lemonade.say(Say(answer, reasoning=hostile), RICH, RICH, answer)
    lab.open(
        connect(lemonade.url),
        f"session.change_preset(lw.Preset(name={hostile!r}, system_prompt={hostile!r}))",
        f"session.chat({hostile!r})",
        "session.chat('Prices?')",
        "session.compare('Prices?', ['Default', 'Quick Chat'])",
        "session",
    )
    cell = lab.page.locator(".jp-RenderedMarkdown", has_text="Pears")
    column = lab.page.get_by_role("region", name="Replies").get_by_role("cell").filter(has_text="Pears")
    panel = lab.log.get_by_role("article").last
    for place, formula in [(panel, "math"), (cell, "mjx-container"), (column, "math")]:
        expect(place.locator(formula)).to_have_count(3)
        expect(place.locator("merror, mjx-merror")).to_have_count(0)
        expect(place.get_by_role("link")).to_have_attribute("href", "https://example.org/a_b")
        expect(place.locator("pre")).to_have_text("print(1 < 2)  # $a $b")
        expect(place.locator("pre span[class]").first).to_be_visible()
        assert "Pears cost $5 and plums $10.\nSo" in place.inner_text()
    lab.inspect("rich")
    lab.button("Copy code").last.click()
    assert lab.page.evaluate("navigator.clipboard.readText()") == "print(1 < 2)  # $a $b"
    lab.button("Copy reply").last.click()
    assert lab.page.evaluate("navigator.clipboard.readText()") == RICH
    expect(lab.page.locator(".jp-Notebook :is(img, [href^='javascript'])")).to_have_count(0)
    assert (lab.page.evaluate("window.hit"), [r for r in lemonade.requests if r[1] == "/bait"]) == (None, [])

    before = lab.bytes_received
    lemonade.say(RICH)
    lab.send("Again")
    expect(lab.log.get_by_role("article").nth(2)).to_contain_text("tok/s")
    assert lab.bytes_received - before < 50_000  # neither library is sent again


def test_typing_editing_and_branches(lab, lemonade):
    lab.open(connect(lemonade.url), "session")
    box = lab.field("Message")
    box.fill("line1")
    height = box.bounding_box()["height"]
    box.press("Shift+Enter")
    box.press_sequentially("line2")
    assert box.bounding_box()["height"] > height
    lab.button("Send").dblclick()
    expect(lab.log).to_contain_text("tok/s")
    lab.button("Retry").dblclick()
    expect(lab.log).to_contain_text("2/2")
    assert [texts(chat["messages"]) for chat in lemonade.chats] == [["line1\nline2"]] * 2

    editor = lab.field("Edited message")
    lab.button("Edit message").click()
    editor.press("Escape")
    expect(lab.button("Edit message")).to_be_focused()
    box.fill("A draft")
    lab.button("Edit message").click()
    editor.fill("Edited")
    failing = threading.Event()
    lemonade.say(Raw(('{"error": "Out of memory"}' for _ in [0] if failing.wait(60)), 500))
    editor.press("Enter")
    expect(lab.button("Stop")).to_be_visible()
    failing.set()
    expect(lab.status).to_contain_text("Out of memory")
    expect(editor).to_have_value("Edited")
    lab.inspect("editing")
    lab.button("Send edit").click()
    expect(lab.log).to_contain_text("3/3")
    expect(box).to_have_value("A draft")
    lab.button("Previous branch").click()
    expect(lab.log).to_contain_text("reply 2")
    expect(lab.button("Previous branch")).to_be_focused()

    lab.button("Edit message").click()
    lab.button("New conversation").click()
    expect(lab.log).to_contain_text("Start a conversation")
    lemonade.say("\n\n".join(f"Line {n}" for n in range(60)))
    box.press("Enter")
    expect(lab.log.get_by_text("Line 59")).to_be_in_viewport()
    expect(editor).to_have_count(0)
    assert texts(lemonade.chats[-1]["messages"]) == ["A draft"]
    expect(lab.log).to_contain_text("tok/s")

    lab.log.evaluate("log => log.scrollTo(0, 0)")
    expect(lab.button("Jump to latest")).to_be_visible()
    lab.inspect("scrolled")
    with lab.busy():
        lab.send("While a cell runs")
        expect(lab.log.get_by_text("Waiting")).to_be_in_viewport()
    expect(lab.log.get_by_text("reply 6")).to_be_in_viewport()

    lemonade.say(Say("Half of it", hold=(release := threading.Event())))
    lab.start("session.chat('From a cell')")
    expect(lab.log).to_contain_text("interrupt the kernel")
    expect(lab.button("Stop")).to_have_count(0)
    release.set()
    lab.finish()

    lab.button("Wide mode").click()
    assert lab.log.bounding_box()["width"] > 800
    lab.inspect("wide", ".lw-root")
    lab.page.keyboard.press("Escape")
    expect(lab.button("Wide mode")).to_have_attribute("aria-pressed", "false")


def test_try_both_and_a_comparison(lab, lemonade):
    grid = "lw.Preset(name='Base').sweep(ctx_size=[512, 1024, 2048, 4096])"
    lab.open(
        connect(lemonade.url),
        "_ = session.chat('First')\n_ = session.chat('Capital of France?')",
        "session",
        f"session.compare('Hi', {grid}, models=['smol-a', 'smol-b'])",
    )
    use = lab.button("Reload: Base (ctx_size=1024) on smol-b")
    expect(use).to_be_visible()
    lemonade.say("It is **Paris**.", Say("Paris, on the Seine", hold=(release := threading.Event())))
    lab.field("temperature").fill("1.5")
    lab.button("Try both").click()
    trial = lab.log.get_by_role("region", name="Comparison")
    expect(trial).to_contain_text("on the Seine")
    expect(trial.locator("strong")).to_have_text("Paris")
    release.set()
    expect(lab.button("Use this one: Default (edited)")).to_be_enabled()
    lab.inspect("try-both")
    lab.field("temperature").fill("1.6")
    expect(trial).to_have_count(0)
    lab.field("temperature").fill("1.5")
    lab.button("Use this one: Default (edited)").click()
    expect(trial).to_have_count(0)
    expect(lab.log).to_contain_text("on the Seine")
    expect(lab.picked()).to_have_text("Default (running, edited)")

    lab.field("Preset").select_option(label="Code")
    column = use.evaluate("button => button.closest('th').cellIndex")
    heading = lab.page.locator(".lw-results").get_by_role("columnheader").nth(column)
    expect(heading).to_contain_text("smol-b")
    use.click()
    expect(heading).to_contain_text("In use")
    assert (list(lemonade.loaded), lemonade.options("smol-b")["ctx_size"]) == (["smol-b"], 1024)
    lab.inspect("comparison", ".lw-live")


def test_messages_on_an_earlier_branch_are_shown_and_sent_again(lab, lemonade):
    (lab.folder / "k").write_text("First")
    lab.open(connect(lemonade.url) + "\nsession.chat(open('k').read())", "session")
    for number, text in enumerate(["One", "Two"], 2):
        lab.send(text)
        expect(lab.log).to_contain_text(f"reply {number}")
    (lab.folder / "k").write_text("Edited")
    lab.restart_and_run_all()
    fork = lab.panel.locator(".lw-fork")
    expect(fork).to_contain_text("2 messages from the workbench are on an earlier branch")
    assert len(lemonade.chats) == 4
    lab.button("Show").click()
    expect(fork).to_contain_text(re.compile("One.*reply 2.*Two.*reply 3"))
    lab.inspect("fork")
    lab.button("Send again").click()
    expect(lab.log).to_contain_text("reply 6")
    expect(fork).to_have_count(0)
    assert texts(lemonade.chats[-1]["messages"])[::2] == ["Edited", "One", "Two"]

    lemonade.say(Say("Half", hold=threading.Event()))
    lab.send("Being answered")
    expect(lab.log).to_contain_text("Half")
    lab.field("Message").fill("Behind it")
    lab.field("Message").press("Enter")
    lab.restart_and_run_all()
    expect(lab.log).to_contain_text("unanswered")
    expect(lab.field("Message")).to_have_value("Behind it")
    expect(lab.log.get_by_text("Being answered")).to_have_count(1)
