"""The preset form and the header."""

import json
import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect
from tests.conftest import eventually
from tests.fakes import Raw

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

RELOAD, APPLY = "Reload smol-a to apply preset", "Apply preset for smol-a"
RINGLESS = """(root) => [...root.querySelectorAll('button, input, select, textarea, summary, [tabindex="0"]')]
    .filter((control) => control.checkVisibility())
    .filter((control) => {
        control.focus();
        const ringed = control.closest('.lw-growing')?.parentElement ?? control;
        return getComputedStyle(ringed).outlineStyle === 'none';
    }).map((control) => control.outerHTML)"""


def saved(lab):
    return json.loads((lab.folder / "lemon-presets.json").read_bytes())["presets"]


def test_picking_editing_and_applying(lab, lemonade):
    lab.open(connect(lemonade.url), "session")
    expect(lab.panel).to_contain_text("Lemonade 11.7.0")
    expect(lab.button("Load")).to_be_enabled()
    assert lab.bytes_received < 300_000
    lab.inspect("empty")
    lab.button("Load").dblclick()
    expect(lab.status).to_contain_text("smol-a loaded")

    place = lab.button(APPLY).bounding_box()
    lab.field("Preset").select_option(label="Thorough")
    expect(lab.field("What would change")).to_contain_text("capped at 8,192")
    expect(lab.button(RELOAD)).to_have_text("Reload to apply preset")
    assert lab.button(RELOAD).bounding_box() == place
    lab.inspect("needs-reload")
    lab.button(RELOAD).focus()
    for key in ("a", "Enter", "Enter"):  # outside a widget, "a" inserts a cell
        lab.page.keyboard.press(key)
    expect(lab.status).to_contain_text("reloaded with Thorough")
    expect(lab.button(APPLY)).to_be_focused()
    expect(lab.button(APPLY)).to_be_disabled()
    expect(lab.picked()).to_have_text("Thorough (running)")
    expect(lab.panel.get_by_title("The running preset")).to_have_text("Preset Thorough")
    expect(lab.page.locator(".jp-Cell")).to_have_count(2)
    assert lab.panel.evaluate(RINGLESS) == []

    lab.field("temperature").fill("2.5")
    expect(lab.field("temperature")).to_have_accessible_description("Type a number from 0 to 2.")
    expect(lab.button(APPLY)).to_be_disabled()
    lab.inspect("refused")
    lab.button("Reset temperature").click()
    lab.field("Temperature slider").press("ArrowRight")
    expect(lab.field("temperature")).to_have_value("0.45")
    expect(lab.panel).to_contain_text("was 0.4")
    lab.field("temperature").fill("1,25")
    lab.field("system prompt").fill("Answer quickly, step by step, and say where you are unsure.")
    expect(lab.panel.locator("ins")).to_have_text("quickly,")
    lab.dark()
    lab.inspect("edited-dark")
    lab.button(APPLY).dblclick()
    expect(lab.picked()).to_have_text("Thorough (running, edited)")
    lab.send("Hello")
    expect(lab.log).to_contain_text(re.compile(r"Thorough · smol-a · first token [\d.]+ s · 50 tok/s"))
    assert (lemonade.chats[0]["temperature"], lemonade.starts, saved(lab)) == (1.25, 2, [])

    lemonade.load_route({"model_name": "smol-a", "ctx_size": 512})
    expect(lab.field("What would change")).to_contain_text("changed by another client")
    lab.panel.get_by_text("More", exact=True).click()
    lab.field("llamacpp_args").fill("--no-such-flag")
    lab.button(RELOAD).click()
    expect(lab.status).to_contain_text("did not load")
    expect(lab.field("llamacpp_args")).to_have_value("--no-such-flag")
    lab.inspect("error-dark")


def test_a_draft_lasts_until_it_is_saved(lab, lemonade):
    lab.open(connect(lemonade.url), "session")
    prompt = lab.field("system prompt")
    prompt.press_sequentially("Pre\ncious")
    lab.button("Load").click()
    expect(lab.status).to_contain_text("smol-a loaded")
    lab.pick_model("smol-b")
    expect(lab.button("Apply preset for smol-b")).to_be_visible()
    lab.run("session.change_preset('Code', model='smol-a')")
    expect(lab.panel.get_by_title("The running preset")).to_have_text("Preset Code")
    expect(prompt).to_have_value("Pre\ncious")
    lab.field("Preset").select_option(label="Creative")
    expect(prompt).not_to_have_value("Pre\ncious")
    lab.field("Preset").select_option(label="Default (edited)")
    expect(prompt).to_have_value("Pre\ncious")

    with lab.busy():
        prompt.fill("Typed while a cell ran")
        lab.button("Save").click()
        expect(lab.status).to_contain_text("busy with a cell")
        lab.inspect("busy")
    expect(lab.status).to_contain_text("Saved")
    assert saved(lab)[0]["system_prompts"][0]["prompt"] == "Typed while a cell ran"

    lab.field("temperature").fill("0.1")
    lab.button(RELOAD).click()
    expect(lab.picked()).to_have_text("Default (running, edited)")
    lab.button("More preset actions").click()
    lab.inspect("menu")
    lab.button("Save as").click()
    lab.field("name").fill("creative")
    lab.field("name").press("Enter")
    expect(lab.status).to_contain_text("A starter is named Creative")
    lab.inspect("save-as")
    lab.field("name").fill("Mine")
    lab.button("Save preset").dblclick()
    expect(lab.picked()).to_have_text("Mine (running)")
    assert [preset["name"] for preset in saved(lab)] == ["Default", "Mine"]

    lab.field("Message").fill("Not sent")
    lab.restart()
    expect(lab.status).to_contain_text("kernel has stopped")
    lab.field("Message").press("Enter")
    expect(lab.field("Message")).to_have_value("Not sent")
    lab.inspect("dead")
    lab.run_all()
    expect(lab.panel).to_contain_text("Lemonade 11.7.0")
    expect(lab.picked()).to_have_text("Mine (running)")
    expect(lab.field("Message")).to_have_value("Not sent")

    lab.menu("Delete")
    lab.field("Preset").select_option(label="Code")
    eventually(lambda: len(saved(lab)) == 1)
    lab.button("Undo").click()
    expect(lab.picked()).to_have_text("Mine (running)")
    with lab.page.expect_download() as download:
        lab.menu("Export for Lemonade")
    assert json.loads(download.value.path().read_bytes()) == saved(lab)[1]

    with lab.page.expect_file_chooser() as chooser:
        lab.menu("Import")
    chooser.value.set_files(next((Path(__file__).parents[1] / "data" / "presets").glob("*Modelfile")))
    expect(lab.panel.get_by_role("note")).to_contain_text("TEMPLATE")
    lab.inspect("imported")
    lab.field("Preset").select_option(label="Code")
    lab.button("Dismiss").click()
    expect(lab.panel.get_by_role("note")).to_have_count(0)


def test_no_server_then_a_download(lab, lemonade, nowhere):
    def stalled():
        for _ in range(3000):
            yield 'event: progress\ndata: {"bytes_downloaded": 150e6, "total_download_size": 380e6}\n\n'
            threading.Event().wait(0.05)

    lemonade.overrides["/api/v1/pull"] = Raw(stalled(), content_type="text/event-stream")
    lab.open(connect(nowhere), "session")
    expect(lab.status).to_contain_text("No server answers")
    lab.send("Precious words")
    expect(lab.field("Message")).to_have_value("Precious words")
    lab.button("No server").click()
    lab.field("Server").fill(lemonade.url)
    lab.inspect("no-server")
    lab.field("Server").press("Enter")
    expect(lab.status).to_contain_text("Connected to Lemonade")
    lab.pick_model("Qwen3-0.6B-GGUF")
    lab.button("Download").click()
    expect(lab.panel).to_contain_text("150 of 380 MB")
    lab.inspect("downloading")
    lab.button("Cancel").click()
    expect(lab.status).to_be_focused()
    expect(lab.status).to_contain_text("topped")
    assert lemonade.hung_up.wait(20)


def test_the_result_of_tune_speed_outlives_a_reload_of_the_page(lab, lemonade):
    release = threading.Event()

    def respond(_body):
        release.wait(60)
        speed = 100 if "--parallel 1" in lemonade.options().get("llamacpp_args", "") else 1
        delta = {"choices": [{"index": 0, "delta": {"content": "Once"}, "finish_reason": "length"}]}
        usage = {"prompt_tokens": 600, "completion_tokens": 200}
        return Raw.events(delta, {"choices": [], "usage": usage, "timings": {"predicted_per_second": speed}})

    lemonade.responder = respond
    lab.open(connect(lemonade.url), "session")
    lab.menu("Tune speed (up to 5 min)")
    eventually(lambda: lemonade.chats)
    lab.reload()
    release.set()
    note = lab.page.locator(".lw-tab .lw-note", has_text="It is in the form.")
    for _ in range(2):
        expect(note).to_be_visible()
        expect(lab.button(RELOAD)).to_be_enabled()
        lab.reload()
    lab.inspect("tuned-speed")
    note.get_by_role("button").click()
    expect(note).to_be_hidden()
