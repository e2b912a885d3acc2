"""What depends on how the kernel delivers messages. CI runs this on ipykernel 6 and on the newest."""

import threading

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect
from tests.fakes import Say, call

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]


def test_refresh_in_mid_stream_then_stop_then_approve(lab, lemonade):
    text = " ".join(f"w{number}" for number in range(300))
    pull = Say(calls=[call("pull_model", {"model_name": "Qwen3-0.6B-GGUF"})])
    other = Say(calls=[call("pull_model", {"model_name": "smol-b"})])
    lemonade.say(Say(text, delay=0.01, hold=threading.Event()), other, pull, "Fetched")
    lab.open(
        connect(lemonade.url, ", preset='Assistant'"), "session.set_enabled_tools(['pull_model'])", "session"
    )
    lab.send("Count")
    expect(lab.log).to_contain_text("w0 w1")
    lab.command("docmanager:save")
    expect(lab.page.locator(".jp-mod-dirty")).to_have_count(0)
    lab.page.reload()
    expect(lab.log).to_contain_text(text)
    lab.inspect("streaming")
    lab.button("Stop").click()
    expect(lab.log).to_contain_text("stopped")
    expect(lab.log).to_contain_text(text)
    expect(lab.button("Send")).to_be_focused()
    assert lemonade.hung_up.wait(20)

    lab.send("Fetch Qwen")
    expect(lab.log).to_contain_text("Allow the model to call pull_model?")
    lab.inspect("approval")
    lab.button("Deny").click()
    expect(lab.log.locator(".lw-call")).to_contain_text(["denied", "waiting"])
    assert lemonade.posted("/pull") == []
    lab.button("Allow once").click()
    expect(lab.log).to_contain_text("Fetched")
    assert len(lemonade.posted("/pull")) == 1
