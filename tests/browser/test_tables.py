"""The recorded notebook as a colleague first sees it: untrusted, and with no cell run."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]


def test_a_saved_comparison_needs_no_kernel_and_no_trust(lab):
    saved = (Path(__file__).parents[2] / "notebooks" / "tables.ipynb").read_text("utf-8")
    (lab.folder / "tables.ipynb").write_text(saved.replace("# Tables", f"# {lab.folder.name}"), "utf-8")
    lab.visit("tables.ipynb")
    comparison = lab.page.locator(".lw-comparison")
    expect(comparison.locator("p").first).to_contain_text("%")
    expect(comparison.get_by_text("The handle broke on the second day.")).to_be_visible()
    lab.inspect("verdict", ".lw-comparison")
    assert "(chosen)" in lab.page.locator(".lw-logprobs span").first.get_attribute("title")
