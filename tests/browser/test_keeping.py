"""What must outlast a reload, a restart and a slip of the hand, and panels among other widgets."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect, expect_beside
from tests.conftest import eventually, texts
from tests.fakes import Raw, Say

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

DASHBOARD = """
import ipywidgets
presets, models = lw.PresetPanel(session), lw.ModelPanel(session)
label = ipywidgets.Label()
ipywidgets.dlink((models, "value"), (label, "value"), lambda name: f"linked to {name}")

@ipywidgets.interact(preset=presets)
def show(preset):
    print("form:", preset.name, preset.sampling.temperature)

ipywidgets.VBox([models, label])
"""


def test_messages_outlast_a_reload_and_a_restart_and_stay_in_the_notebook(lab, lemonade):
    lab.open(connect(lemonade.url), "session")
    lemonade.say(Say("First **answer**", hold=(release := threading.Event())), "Second answer")
    lab.send("One")
    expect(lab.log).to_contain_text("First answer")
    lab.field("Message").fill("Two")
    lab.field("Message").press("Enter")
    lab.reload()
    expect(lab.log).to_contain_text("Two")
    release.set()
    expect(lab.log).to_contain_text("Second answer")
    assert [texts(chat["messages"])[-1] for chat in lemonade.chats] == ["One", "Two"]
    eventually(lambda: "Second answer" in lab.save())
    expect(lab.page.locator(".lw-summary")).to_be_hidden()

    silent = threading.Event()
    lemonade.say(Raw("" for _ in [0] if silent.wait(60)))
    lab.send("Three")
    expect(lab.button("Stop")).to_be_visible()
    lab.reload()
    lab.button("Stop").click()
    expect(lab.field("Message")).to_have_value("Three")
    silent.set()

    lemonade.say(Say("Half", hold=threading.Event()), "Third answer")
    lab.field("Message").press("Enter")
    expect(lab.log).to_contain_text("Half")
    lab.restart_and_run_all()
    expect(lab.log).to_contain_text("unanswered")
    lab.field("Message").press("Enter")
    expect(lab.log).to_contain_text("Third answer")
    expect(lab.log.get_by_text("Three", exact=True)).to_have_count(1)

    eventually(lambda: "Third answer" in lab.save())
    lab.restart()
    lab.reload()
    summary = lab.page.locator(".lw-summary")
    expect(summary).to_be_visible()
    expect(summary).to_contain_text(
        re.compile("Model smol-a · Preset Default.*You: One.*Third answer", re.DOTALL)
    )
    expect(summary.locator("strong")).to_have_text("answer")
    lab.inspect("saved", ".lw-summary")


def test_slips_of_the_hand_in_a_narrow_window(lab, lemonade):
    lab.page.set_viewport_size({"width": 700, "height": 1000})
    mine = "\nfor name in ('Mine', 'Other'): session.save_preset(lw.Preset(name=name, sampling={'top_k': len(name)}))"
    lab.open(connect(lemonade.url) + mine, "session")
    saved = lambda: json.loads((lab.folder / "lemon-presets.json").read_bytes())["presets"]  # noqa: E731

    expect(lab.field("Model")).to_have_value("smol-a")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown"):
        lab.field("Model").press(key)
    lab.inspect("models")
    lab.field("Model").press("Escape")
    expect(lab.field("Model")).to_have_value("smol-a")
    expect(lab.field("Temperature slider")).to_have_attribute("data-empty", "true")

    lab.field("Preset").select_option(label="Quick Chat")
    expect(lab.field("What would change").get_by_role("rowheader")).to_contain_text(
        ["Context size", "Temperature"]
    )
    assert lab.field("Changes").evaluate("box => box.scrollHeight <= box.clientHeight")

    lab.field("Preset").select_option(label="Mine")
    lab.field("temperature").fill("1.5")
    lab.menu("Rename")
    lab.field("Preset").select_option(label="Other")
    lab.field("name").fill("Renamed")
    lab.field("name").press("Enter")
    expect(lab.status).to_contain_text("Mine is now Renamed")
    assert [(each["name"], each["sampling"]) for each in saved()] == [
        ("Renamed", {"top_k": 4}),
        ("Other", {"top_k": 5}),
    ]

    for item in ("Copy as Python", "Copy as Python", "Delete"):
        lab.button("More preset actions").click()
        lab.button(item).dblclick()
    expect(lab.panel.get_by_role("note")).to_have_count(2)
    expect(lab.field("Preset").get_by_role("option", name="edited")).to_have_text(["Renamed (edited)"])

    lab.field("Preset").select_option(label="Default (running)")
    lab.panel.get_by_text("More", exact=True).click()
    lab.field("thinking").select_option(label="Off")
    lab.field("merge_args").uncheck()
    lab.field("llamacpp_backend").select_option("cpu")
    lab.field("llamacpp_args").fill("--no-such-flag")
    (reload := lab.button("Reload smol-a to apply preset")).click()
    expect(lab.status).to_contain_text("did not load")
    expect_beside(lab.status, reload)
    lab.inspect("narrow-error")


def test_panels_work_with_link_and_interact(lab, lemonade):
    lab.open(connect(lemonade.url), DASHBOARD)
    page, out = lab.page, lab.page.locator(".widget-output")
    expect(page.get_by_text("linked to smol-a")).to_be_visible()
    page.get_by_label("Preset", exact=True).select_option(label="Code")
    expect(out).to_have_text("form: Code 0.2")
    page.get_by_label("temperature", exact=True).fill("0.9")
    expect(out).to_have_text("form: Code 0.9")
    lab.run("presets.value = lw.Preset(name='Given', sampling={'temperature': 1.1})")
    expect(page.get_by_label("temperature", exact=True)).to_have_value("1.1")
    page.get_by_label("Model", exact=True).click()
    page.keyboard.type("smol-b")
    lab.inspect("dashboard", ".lw-view")
    page.keyboard.press("Enter")
    expect(page.get_by_text("linked to smol-b")).to_be_visible()
    lab.run("assert (presets.value.name, session.preset.name) == ('Given', 'Default')")
