"""The workbench on a low screen, where whatever it says must be in view."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect, expect_beside
from tests.conftest import eventually
from tests.fakes import Raw, Silence

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

LAPTOP = {"width": 1366, "height": 657}


def test_questions_undo_and_errors_are_at_their_controls(lab, lemonade, tmp_path):
    lab.page.set_viewport_size(LAPTOP)
    lab.open(connect(lemonade.url), "session")
    lab.run("session.save_preset(lw.Preset(name='Other', system_prompt='Saved.'))")
    prompt, file = lab.field("system prompt"), lab.folder / "lemon-presets.json"
    before = json.loads(file.read_bytes())
    lab.field("Preset").select_option(label="Other")
    prompt.fill("Pending.")
    lab.field("Preset").select_option(label="Quick Chat")
    prompt.fill("Typed.")
    lab.panel.get_by_text("More", exact=True).click()
    lab.field("seed").fill("1")
    expect(lab.field("What would change").get_by_role("rowheader").nth(4)).to_be_attached()

    lab.menu("Save as")
    lab.field("name").fill("Other")
    lab.button("Save preset").click()
    expect(lab.status).to_contain_text("named Other")
    expect_beside(lab.status, lab.button("Save preset"))
    lab.inspect("laptop-question")
    lab.page.keyboard.press("Tab")
    expect(lab.button("Replace it")).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(lab.picked()).to_have_text("Other")
    expect(prompt).to_have_value("Typed.")

    lab.run_all()
    lab.button("Undo").click()
    expect(lab.picked()).to_have_text("Quick Chat (edited)")
    expect(prompt).to_have_value("Typed.")
    assert json.loads(file.read_bytes()) == before
    lab.field("Preset").select_option(label="Other (edited)")
    expect(prompt).to_have_value("Pending.")
    lab.menu("Revert edits")
    expect(prompt).to_have_value("Saved.")
    lab.button("Undo").click()
    expect(prompt).to_have_value("Pending.")

    lab.send("Hello")
    expect(lab.log).to_contain_text("reply 1")
    lab.field("Message").press("ControlOrMeta+s")
    eventually(lambda: "lw-summary" in (lab.folder / "demo.ipynb").read_text("utf-8"))
    expect(lab.field("Message")).to_have_value("")

    lab.page.set_viewport_size(LAPTOP | {"width": 430})
    (broken := tmp_path / "broken.json").write_text("{")
    with lab.page.expect_file_chooser() as chooser:
        lab.menu("Import")
    chooser.value.set_files(broken)
    expect(lab.status).to_contain_text("broken.json")
    expect_beside(lab.status, lab.button("More preset actions"))
    lab.inspect("laptop-import")
    lab.button("Hide the message").click()
    expect(lab.button("More preset actions")).to_be_focused()
    expect(lab.status).to_contain_text("broken.json")

    release = Silence()
    lemonade.overrides["/api/v1/health"] = Raw(release)
    lab.field("ctx_size").fill("1024")
    (reload := lab.button("Reload smol-a to apply preset")).click()
    expect_beside(lab.panel.locator(".lw-status", has_text="Waiting for the server"), reload)
    lab.button("Cancel").click()
    expect(reload).to_be_enabled()
    release.set()
