"""The results view and the review, by mouse and by keyboard."""

import threading

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect, expect_beside
from tests.conftest import eventually
from tests.fakes import Raw, Say
from tests.fakes.tokens import asked, token_model

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

TABLE = """
from typing import Literal
def table(labels, count):
    return [{"text": f"<b>$x$</b> row {n}", "label": labels[n % len(labels)]} for n in range(count)]
def compare(labels, count):
    presets = [lw.Preset(name="Plain"), lw.Preset(name="Told", system_prompt="Told.")]
    return session.compare(table(labels, count), presets, prompt="{text}", expected="label", schema=Literal[labels])
"""
PETS = ("cat", "dog", "bird")


def labeller(labels):
    def replies(body):
        number = int(asked(body).split()[-1])
        is_right = body["messages"][0]["content"].startswith("Told") and number % 7
        return {
            labels[(number if is_right else 0) % len(labels)]: 0.9,
            labels[-1].upper(): 0.1 * (1 + number % 3),
        }

    model = token_model(replies, size=9)
    return lambda body: Raw({"error": "boom"}, 500) if asked(body).endswith("row 4") else model(body)


def test_a_comparison_from_its_run_to_a_restart(lab, lemonade):
    model, release = labeller(PETS), threading.Event()
    lemonade.responder = lambda body: Say("cat", hold=release) if len(lemonade.chats) == 41 else model(body)
    lab.open(connect(lemonade.url) + TABLE, f"compare({PETS}, 45)")
    page, view = lab.page, lab.page.locator(".lw-results")
    expect(page.locator(".lw-comparison")).to_contain_text("✓ 7 right · ✗ 12 wrong · ⚠ 1 failed")
    lab.inspect("results-running", ".lw-comparison")
    release.set()

    lines = view.locator(".lw-opener")
    expect(view).to_contain_text("Told is better")
    expect(page.locator(".lw-summary")).to_be_hidden()
    expect(lines.first).to_contain_text("<b>$x$</b> row 0")
    lab.inspect("results", ".lw-live")
    view.get_by_role("button", name="Failed").press("Enter")
    expect(lines).to_have_count(1)
    view.get_by_role("button", name="expected dog, given cat").press("Enter")
    expect(lines).to_have_count(2)
    view.get_by_label("Preset of the confusion").select_option("0")
    expect(lines).to_have_count(20)
    expect(view.get_by_role("button", name="14 expected dog, given cat")).to_be_visible()
    view.get_by_label("Preset of the confusion").select_option("1")
    view.get_by_role("button", name="2 expected dog, given cat").press("Enter")
    expect(lines).to_have_count(2)
    lines.first.press("Enter")
    expect(view.get_by_role("group", name="The request of Told")).to_contain_text("Told.")
    lab.button("1 change: Told").click()
    lab.inspect("results-opened", ".lw-live")
    lab.button("Apply: Told").press("Enter")
    expect(lab.button("In use: Told")).to_be_visible()
    expect(status := page.locator(".lw-live").get_by_role("status")).to_contain_text("Told applied")
    expect_beside(status, lab.button("In use: Told"))

    view.get_by_role("button", name="All").click()
    lab.button("Next page").click()
    expect(view).to_contain_text("21 to 40 of 45")
    with lab.busy():
        view.get_by_label("Search", exact=True).fill("row 44")
    expect(lines).to_have_count(1)
    view.get_by_label("Search", exact=True).fill("")
    lab.dark()
    page.set_viewport_size({"width": 520, "height": 1000})
    expect(lines).to_have_count(20)
    lab.inspect("results-narrow", ".lw-live")

    lab.command("docmanager:save")
    eventually(lambda: "Told is better" in (lab.folder / "demo.ipynb").read_text())
    lab.restart()
    lab.wait_for_kernel()
    lab.visit("demo.ipynb")
    expect(page.locator(".lw-summary")).to_contain_text("Told is better")
    expect(page.get_by_text("Error displaying widget").or_(page.get_by_text("Loading widget"))).to_be_hidden()


def test_many_labels_and_a_verification(lab, lemonade):
    labels = tuple(f"label{n}" for n in range(77))
    lemonade.responder = labeller(labels)
    lab.open(connect(lemonade.url) + TABLE, f"compare({labels}, 90)")
    view = lab.page.locator(".lw-results")
    view.get_by_label("Find a label").fill("label14")
    view.get_by_role("button", name="expected label14, given label0").click()
    expect(view.locator(".lw-opener")).to_have_count(1)
    view.get_by_label("Find a label").fill("")
    lab.inspect("results-many-labels", ".lw-live")
    lab.page.set_viewport_size({"width": 390, "height": 657})
    lab.inspect("results-phone", ".lw-live")
    lab.page.set_viewport_size({"width": 1280, "height": 800})

    lemonade.say("It is 9.", "Yes.", "It is 10.", "Yes.")
    lab.open(
        connect(lemonade.url, ", name='other'")
        + "\nsession.ask('Count'), session.ask('Sure?')\nsession.verify()"
    )
    expect(view.locator("ins")).to_have_text("10.")
    lab.inspect("results-verify", ".lw-live")


def test_a_review_by_keys(lab, lemonade):
    rows = (
        "[{**row, 'label_confidence': 1 - n / 50} for n, row in enumerate(table(('cat', 'dog', 'bird'), 20))]"
    )
    lab.open(connect(lemonade.url) + TABLE, f"review = session.review({rows}, 'label')\nreview")
    view, keys = lab.page.locator(".lw-review"), lab.page.keyboard
    expect(view.get_by_role("region", name="The row")).to_contain_text("row 19")
    view.focus()
    for key in ("Enter", "1", "2", "u"):
        keys.press(key)
    expect(view).to_contain_text("Row 3 of 20")
    expect(view).to_contain_text("2 of 20 checked, 1 changed")
    keys.press("/")
    keys.type("fish")
    keys.press("Enter")
    expect(view).to_contain_text("2 of 20 checked")
    lab.button("Add the label “fish”").click()
    expect(view).to_contain_text("3 of 20 checked, 2 changed")
    lab.inspect("review", ".lw-live")
    lab.restart_and_run_all()
    expect(view).to_contain_text("Row 4 of 20")
    lab.run("assert [row['label'] for row in review.table[-3:]] == ['fish', 'bird', 'dog']")
    lab.dark()
    lab.page.set_viewport_size({"width": 520, "height": 1000})
    lab.inspect("review-narrow", ".lw-live")


def test_a_sample_to_its_end_and_a_tuning_s_options(lab, lemonade):
    lemonade.responder = labeller(PETS)
    mapped = f"session.map(table({PETS}, 60), '{{text}}', schema=Literal[{PETS}], confidence=True)"
    lab.open(connect(lemonade.url) + TABLE, f"review = session.review({mapped}, 'reply', sample=10)\nreview")
    view, keys = lab.page.locator(".lw-review"), lab.page.keyboard
    expect(view.get_by_role("region", name="The row")).to_contain_text("row")
    view.get_by_role("button", name="2 dog").click()
    for count in range(1, 10):
        expect(view).to_contain_text(f"{count} of 10 checked, 1 changed")
        keys.press("Enter")  # it accepts, and does not press "dog" again
    expect(view).to_contain_text("All rows are checked.")
    expect(view.get_by_role("region", name="Shares")).to_contain_text("corrected by 10")
    lab.inspect("review-shares", ".lw-live")

    lab.open(
        connect(lemonade.url, ", name='other'") + TABLE,
        f"rows = [row | {{'text': f'{{row[\"label\"]}}s {{row[\"text\"]}}'}} for row in table({PETS}, 40)]\n"
        f"session.tune(rows, 'Pet: {{text}}', expected='label', schema=Literal[{PETS}], max_requests=60)",
    )
    lab.button("Apply: Always both").click()
    expect(lab.button("In use: Always both")).to_be_visible()
    lab.run("assert session.preset.ask_share == 1")
    lab.page.set_viewport_size({"width": 1366, "height": 657})
    (save := lab.button("Save: Always both")).click()
    expect(status := lab.page.locator(".lw-live").get_by_role("status")).to_contain_text("Saved")
    expect_beside(status, save)
    lab.run("assert session.preset in session.list_presets()")
    lab.inspect("results-options", ".lw-live")


def test_long_replies_open_side_by_side_and_only_whole_code_is_copied(lab, lemonade):
    lemonade.responder = lambda body: (
        "```python\n" + "".join(f"x{n} = {body['seed']}\n" for n in range(40)) + "```"
    )
    base = "lw.Preset(name='A preset with a long name of its own')"
    lab.open(connect(lemonade.url), f"session.compare('Code', {base}.sweep(top_k=[40], seed=[1, 2]))")
    view = lab.page.locator(".lw-results")
    expect(view.get_by_role("button", name="Show all")).to_have_count(2)
    expect(view.get_by_role("button", name="Copy code")).to_have_count(0)
    view.get_by_role("button", name="Show all").first.click()
    expect(view.locator("td pre code")).to_contain_text(["x39 = 1", "x39 = 2"])
    expect(view.get_by_role("button", name="Copy code")).to_have_count(2)
    lab.inspect("results-long", ".lw-live")
