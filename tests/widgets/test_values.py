"""Panels with `observe`, `link` and `interact`."""

import ipywidgets
import pytest

import lemon_widgets as lw
from tests.conftest import eventually


def test_the_model_panel_follows_the_session_and_links_both_ways(session, show):
    panel, heard = show(session, lw.ModelPanel).connected().panel, []
    eventually(lambda: panel._announced == "smol-a")
    panel.observe(lambda change: heard.append((change.old, change.new)), "value")
    picker = ipywidgets.Dropdown(options=["smol-a", "smol-b"])
    ipywidgets.link((panel, "value"), (picker, "value"))
    picker.value = "smol-b"
    assert session.model == "smol-b"
    session.select_model("smol-a")
    assert panel.value == "smol-a"
    eventually(lambda: picker.value == "smol-a")
    assert heard == [("smol-a", "smol-b"), ("smol-b", "smol-a")]
    with pytest.raises(lw.NotFound):
        panel.value = "nothing"


def test_the_preset_panel_gives_the_form_and_applies_nothing(session, show):
    browser, seen = show(session, lw.PresetPanel), []
    ipywidgets.interactive(lambda preset: seen.append(preset.sampling.temperature), preset=browser.panel)
    browser.panel.value = "Code"
    assert (browser.presets["given"], session.preset.name) == ("code", "Default")
    for given, text in [(0, "0.5"), (1, "hot"), (1, "0.9")]:
        browser.do("shown", **browser.draft("code", temperature=text), given=given)
    assert seen == [None, 0.2, 0.9]
