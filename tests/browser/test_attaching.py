"""Attaching in the panel, and pictures in the panel and in a comparison."""

import base64

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import connect
from tests.fakes.base import media_in, said
from tests.fakes.media import png

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

HAND_OVER = """(element, [how, name, data]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
    const options = { bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer };
    element.dispatchEvent(new (how === "paste" ? ClipboardEvent : DragEvent)(how, options));
}"""


def test_files_and_variables_are_attached_and_an_image_model_draws(lab, lemonade):
    lemonade.add("eyes", ["chat", "vision"])
    lab.open(
        connect(lemonade.url, ", model='smol-a'") + "\nreviews = [{'text': '<b>Refund!</b>'}]\nrevenue = 3",
        "session.compare('A lemon', ['Quality', 'Preview', 'Turbo'])",
        "session",
    )
    expect(lab.page.get_by_role("region", name="Replies").get_by_role("img", name="A lemon")).to_have_count(3)
    box, pending = (
        lab.field("Message"),
        lab.panel.get_by_role("list", name="Attachments").get_by_role("listitem"),
    )
    with lab.page.expect_file_chooser() as chooser:
        lab.button("Attach files").click()
    chooser.value.set_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Ripe in May."})
    box.evaluate(HAND_OVER, ["paste", "pasted.png", base64.b64encode(png((300, 120))).decode()])
    lab.field("system prompt").evaluate(HAND_OVER, ["drop", "dropped.txt", "SGk="])
    lab.button("Remove dropped.txt").click()
    lab.log.evaluate(HAND_OVER, ["drop", "broken.png", "AAECAwAA"])
    expect(lab.status).to_contain_text("broken.png")
    expect(pending).to_have_text(["notes.txt", "pasted.png"])
    box.press_sequentially("Read @rev")
    expect(lab.panel.get_by_role("listbox").get_by_role("option")).to_have_text(
        ["revenue int", "reviews list"]
    )
    lab.inspect("attaching")
    box.press("ArrowDown")
    box.press("Enter")
    box.press("Enter")
    expect(lab.status).to_contain_text("smol-a has no vision")
    expect(pending).to_have_text(["notes.txt", "pasted.png", "reviews"])
    expect(box).to_have_value("Read @reviews ")
    lab.reload()
    expect(pending).to_have_text(["notes.txt", "pasted.png", "reviews"])
    lab.pick_model("eyes")
    box.press("Enter")
    expect(lab.log).to_contain_text("reply 1")
    assert (
        "Ripe in May." in said(lemonade.chats[-1]["messages"][-1]) and len(media_in(lemonade.chats[-1])) == 1
    )
    for name in ("pasted.png", "reviews"):
        lab.log.locator("summary", has_text=name).click()
    expect(lab.log.locator("pre")).to_contain_text("<b>Refund!</b>")
    expect(lab.log.get_by_role("img", name="pasted.png")).to_have_js_property("naturalWidth", 300)
    lab.inspect("attached")
    lab.pick_model("sd-turbo")
    expect(box).to_have_attribute("placeholder", "Describe a picture")
    lab.send("A lime")
    expect(lab.log.get_by_role("img", name="A lime")).to_have_js_property("naturalWidth", 256)
    lab.inspect("drawn")

    lab.page.set_viewport_size({"width": 1366, "height": 657})
    lab.field("steps").fill("3")
    lab.button("Try both").click()
    expect(chosen := lab.button("Use this one: Default (edited)")).to_be_enabled()
    expect(chosen).to_be_in_viewport()
    lab.inspect("two-pictures")
    source = lab.field("Comparison").get_by_role("img").last.get_attribute("src")
    chosen.click()
    expect(lab.field("Comparison")).to_have_count(0)
    expect(pictures := lab.log.get_by_role("img", name="A lime")).to_have_count(2)
    expect(pictures.last).to_have_attribute("src", source)


def test_a_dropped_folder_is_refused_at_once_and_the_table_tool_can_be_switched_off(lab, lemonade):
    lab.open(connect(lemonade.url, ", model='smol-a'"), "session")
    (folder := lab.folder / "contracts").mkdir()
    (table := folder / "sales.csv").write_text("n,kind\n" + "".join(f"{n},pear\n" for n in range(5000)))
    lab.field("Message").click()
    place, devtools = lab.field("Message").bounding_box(), lab.page.context.new_cdp_session(lab.page)
    data = {"items": [], "files": [str(folder), str(table)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send(
            "Input.dispatchDragEvent", {"type": kind, "x": place["x"] + 9, "y": place["y"] + 9, "data": data}
        )
    expect(lab.panel).to_contain_text("contracts is a folder")
    expect(lab.panel.get_by_role("list", name="Attachments").get_by_role("listitem")).to_have_text(
        ["sales.csv"]
    )
    lab.tab("Tools")
    lab.set_tool("query_table", "Off")
    lab.inspect("folder")
    lab.send("How many?")
    expect(lab.log).to_contain_text("reply 1")
    lab.set_tool("query_table", "When needed")
    lab.field("Message").evaluate(
        HAND_OVER, ["drop", "more.csv", base64.b64encode(table.read_bytes()).decode()]
    )
    lab.send("And here?")
    expect(lab.log).to_contain_text("reply 2")
    assert ["query_table" in str(chat.get("tools")) for chat in lemonade.chats] == [False, True]
