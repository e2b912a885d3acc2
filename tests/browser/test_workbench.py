import json
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect
from tests.conftest import STARTER, eventually, texts
from tests.fakes import Raw, Say

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

DATA = Path(__file__).parents[1] / "data"


def test_reload_apply_and_an_edit_in_place(lab, lemonade):
    lab.open(connect(lemonade.url), "session")
    expect(lab.panel).to_contain_text("Lemonade 11.7.0")
    lab.inspect("empty")
    lab.button("Load").click()
    expect(lab.status).to_contain_text("smol-a loaded")
    lab.field("Preset").select_option(label="Thorough")
    reload = lab.button("Reload smol-a to apply preset")
    expect(reload).to_have_text("Reload to apply preset")
    expect(lab.panel).to_contain_text("needs reload")
    expect(lab.panel.get_by_role("table")).to_contain_text("capped at 8,192")
    lab.inspect("needs-reload")
    reload.focus()
    lab.page.keyboard.press("a")  # outside a widget, this inserts a cell
    lab.page.keyboard.press("Enter")
    expect(lab.status).to_contain_text("reloaded with Thorough")
    expect(reload).to_have_count(0)
    expect(lab.button("Unload")).to_be_focused()
    expect(lab.page.locator(".jp-Cell")).to_have_count(2)
    expect(lab.field("Preset").locator("option:checked")).to_have_text("Thorough (running)")
    expect(lab.field("Model").locator("option:checked")).to_have_text("smol-a (loaded)")

    lab.button("Edit").click()
    lab.field("temperature").fill("9")
    expect(lab.panel).to_contain_text("less than or equal to 2")
    lab.field("temperature").fill("")
    lab.field("temperature").press_sequentially("1.25", delay=40)
    lab.field("system prompt").fill("Answer quickly, step by step, and say where you are unsure.")
    expect(lab.panel.locator("ins")).to_have_text("quickly,")
    lab.dark()
    lab.inspect("editor-dark")
    expect(lab.button("Apply preset for smol-a")).to_have_text("Apply preset")
    lab.button("Apply preset for smol-a").click()
    expect(lab.status).to_contain_text("no reload")
    lab.send("Hello")
    expect(lab.log).to_contain_text("Thorough · smol-a · 50 tok/s")
    assert (lemonade.chats[0]["temperature"], lemonade.starts) == (1.25, 2)

    lemonade.load_route({"model_name": "smol-a", "ctx_size": 512})
    expect(lab.panel.get_by_role("table")).to_contain_text("changed by another client")
    lab.field("llamacpp_args").fill("--no-such-flag")
    expect(lab.panel.get_by_role("table")).to_contain_text("--no-such-flag")
    reload.click()
    expect(lab.status).to_contain_text("did not load")
    expect(reload).to_be_focused()
    lab.page.set_viewport_size({"width": 520, "height": 1500})
    lab.inspect("error-narrow-dark")


def test_text_stays_text_and_branches(lab, lemonade):
    bait = f"{lemonade.url}/bait"
    hostile = f'<img src="{bait}" onerror="window.hit=1"> ![pic]({bait}) [x](javascript:window.hit=1)'
    answer = f"**Bold** {hostile}\n\n| a |\n|---|\n| `x|{hostile}` |\n\n$$ `{hostile}` $$\n\n```python\nprint(1 < 2)\n```"
    lemonade.say(Say(answer, reasoning=hostile))
    named = f"lw.Preset(name={hostile!r}, system_prompt={hostile!r})"
    lab.open(
        connect(lemonade.url), f"session.change_preset({named})", f"session.chat({hostile!r})", "session"
    )
    expect(lab.log.locator("strong")).to_have_text("Bold")
    expect(lab.log.locator("details pre")).to_be_hidden()
    lab.button("Copy code").click()
    assert lab.page.evaluate("navigator.clipboard.readText()") == "print(1 < 2)"
    lab.inspect("hostile")
    expect(lab.page.locator(".jp-Notebook img, .jp-Notebook a[href^='javascript']")).to_have_count(0)
    assert (lab.page.evaluate("window.hit"), [r for r in lemonade.requests if r[1] == "/bait"]) == (None, [])

    lab.button("Retry").click()
    expect(lab.log).to_contain_text("2/2")
    lab.button("Edit message").click()
    lab.field("Message").fill("Edited")
    lab.field("Message").press("Enter")
    expect(lab.log).to_contain_text("3/3")
    lab.button("Previous branch").click()
    expect(lab.log).to_contain_text("reply 2")
    expect(lab.button("Previous branch")).to_be_focused()
    assert texts(lemonade.chats[2]["messages"])[1:] == ["Edited"]


def test_the_other_tabs_in_notebook_7(lab, lemonade):
    tool = '@session.add_tool\ndef row_count(table: str) -> int:\n    """Count the rows of a table."""'
    talk = "for n in range(6):\n    _ = session.chat(f'Tell me about part number R{n}, and what it is used for on the board.')"
    lab.open(connect(lemonade.url), tool, f"%%capture\n{talk}", "session", app="notebook")
    lab.tab("Tools")
    lab.field("lemonade").check()
    lab.field("row_count").check()
    expect(lab.panel).to_contain_text("1 of 10 enabled")
    lab.inspect("tools")
    lab.field("Search tools").fill("rows")
    expect(lab.field("Tools").get_by_role("checkbox")).to_have_count(1)

    lab.tab("Context")
    lab.button("Compact now").click()
    expect(lab.log).to_contain_text("2 earlier turns summarised")
    lab.field("Summary").fill("They asked about resistors.")
    expect(lab.button("Save summary")).to_be_enabled()
    lab.button("Save summary").click()
    lab.field("Next message").fill("What was R0?")
    expect(lab.field("What will be sent")).to_contain_text("They asked about resistors.")
    expect(lab.field("What will be sent")).to_contain_text("user: Tell me about part number R0")
    lab.inspect("context")
    lab.button("Undo").click()
    expect(lab.field("Summary")).to_have_value("reply 7")

    lab.tab("Session")
    lab.button("Session copy").click()
    expect(lab.status).to_contain_text("Wrote demo-copy.lemon.jsonl")
    lab.button("New conversation").click()
    expect(lab.log).to_contain_text("Ask something")
    lab.field("Other file").fill("demo-copy.lemon.jsonl")
    lab.button("Load session").click()
    expect(lab.panel).to_contain_text("demo.lemon.jsonl: 6 turns, saved")
    lab.inspect("session")

    lab.tab("Presets")
    with lab.page.expect_file_chooser() as chooser:
        lab.panel.get_by_role("button", name="Import").click()
    chooser.value.set_files(next((DATA / "presets").glob("*Modelfile")))
    expect(lab.status).to_contain_text("Imported")
    with lab.page.expect_download() as download:
        lab.button("Export").click()
    assert (
        json.loads(download.value.path().read_bytes())
        == json.loads((lab.folder / "lemon-presets.json").read_bytes())["presets"][0]
    )
    lab.button("Try both").click()
    expect(lab.panel.get_by_role("region", name="Comparison")).to_contain_text("reply 9")
    lab.inspect("try-both")


def test_no_server_then_a_download(lab, lemonade, nowhere):
    def stalled():
        for _ in range(3000):
            yield 'event: progress\ndata: {"bytes_downloaded": 150e6, "total_download_size": 380e6}\n\n'
            threading.Event().wait(0.05)

    lemonade.overrides["/api/v1/pull"] = Raw(stalled(), content_type="text/event-stream")
    lab.open(connect(nowhere), "session")
    lab.send("Precious words")
    expect(lab.status).to_contain_text("No server answers")
    expect(lab.field("Message")).to_have_value("Precious words")
    lab.inspect("no-server")
    lab.tab("Session")
    lab.field("Server").fill(lemonade.url)
    lab.button("Connect").click()
    lab.field("Model").select_option(label="Qwen3-0.6B-GGUF (to download, 0.4 GB)")
    lab.button("Download").click()
    expect(lab.panel).to_contain_text("150 of 380 MB")
    lab.inspect("downloading")
    lab.button("Cancel").click()
    expect(lab.status).to_be_focused()
    assert lemonade.hung_up.wait(20)


def test_a_comparison_offers_its_presets(lab, lemonade):
    lemonade.say("Paris.", "It costs $5 or $6 <b>in</b> Paris, a city on the Seine.", "Lyon?")
    grid = "lw.Preset(name='Base').sweep(ctx_size=[512, 1024, 2048])"
    lab.open(connect(lemonade.url), f"session.compare('Capital of France?', {grid}, score=len)")
    table = lab.page.get_by_role("region", name="Comparison")
    expect(table.get_by_role("columnheader")).to_have_text(
        ["ctx_size: 512", "ctx_size: 1024", "ctx_size: 2048"]
    )
    expect(table).to_contain_text("$5 or $6 <b>in</b>")
    lab.button("Use this preset: Base (ctx_size=1024)").click()
    expect(lab.page.get_by_role("table", name="What would change")).to_contain_text("1024")
    lab.inspect("comparison", ".jp-OutputArea:has(.lw-comparison)")
    lab.button("Reload smol-a to apply preset").click()
    eventually(lambda: lemonade.loaded.get("smol-a", {}).get("recipe_options", {}).get("ctx_size") == 1024)
    lab.command("docmanager:save")
    eventually(lambda: "on the Seine" in (lab.folder / "demo.ipynb").read_text())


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
