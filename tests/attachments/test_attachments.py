"""What a model is sent for each kind of value and file."""

import base64
import csv
import datetime
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from PIL import Image

import lemon_widgets as lw
from tests.conftest import noticed
from tests.fakes import Say, call
from tests.fakes.base import media_in, said
from tests.fakes.media import pdf, png, wav

LONG = 'It stood in the cellar all winter, "unopened",\nand the code on its lid is K-17.'
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}


def sent(server):
    return said(server.chats[-1]["messages"][-1])


def images(server):
    urls = [part["image_url"]["url"] for part in media_in(server.chats[-1])]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def rows(text):
    return list(csv.reader(io.StringIO(text.split("]\n", 1)[1].rpartition("\n[end of")[0])))


def file(name, data):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(name)


def chart():
    figure = Figure()
    figure.subplots().plot([1, 3, 2])
    return figure


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_a_table_that_fits_is_sent_with_every_value(session, lemonade, make):
    days = [datetime.date(2026, 1, 2), None] * 40
    session.chat(
        "Look.",
        make({"n": list(range(80)), "note": [LONG, *[None] * 79], "day": days, "x": [0.1 + 0.2] * 80}),
    )
    header, *body = rows(sent(lemonade))
    assert header == ["n", "note", "day", "x"] and [row[0] for row in body] == list(map(str, range(80)))
    assert body[:2] == [
        ["0", LONG, "2026-01-02", "0.30000000000000004"],
        ["1", "", "", "0.30000000000000004"],
    ]
    assert not noticed(session, "does not fit")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.Series([1.5, None], index=["a", "b"], name="kg"), "index,kg\na,1.5\nb,\n"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a,a\n1,2\n"),
        (
            pd.DataFrame({"k": ["p", "p"], "v": [1, 2]}).groupby("k").agg(["min", "max"]),
            "k,v min,v max\np,1,2\n",
        ),
        (
            pd.DataFrame(
                {"t": pd.to_datetime(["2026-01-02 03:04", None]), "n": pd.array([None, 7], "Int64")}
            ),
            "2026-01-02 03:04:00,\n,7\n",
        ),
        (pd.DataFrame({"tags": [np.arange(2000)]}), "999, 1000, 1001"),
        (pd.DataFrame({"a": []}), "0 rows × 1 column]\na\n"),
        (pl.Series("tags", [[1, 2], None]), 'tags\n"[1, 2]"\n'),
        (pa.array([4, 5]), "value\n4\n5\n"),
        (np.array([[1.5, np.nan]]), "(1, 2), a line for each row]\n[1.5, null]\n"),
        (np.array(["2026-01-02"], "datetime64[ns]"), "2026-01-02T00:00"),
        ({"train": pd.DataFrame({"a": [1]}), "seed": 7}, "[dict['train']: CSV, 1 row × 1 column]\na\n1\n"),
    ],
)
def test_indexes_missing_values_and_dates_are_kept(session, lemonade, value, expected):
    lemonade.global_options["ctx_size"] = 8192
    session.chat("Look.", value)
    assert expected in sent(lemonade)


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_a_long_table_goes_as_statistics_and_rows_from_all_through_it(open_session, ollama, make):
    session = open_session(base_url=ollama.url, model="smol")
    session.chat("Look.", make({"n": list(range(5000)), "kind": ["pear", "pear", "plum", None] * 1250}))
    text = sent(ollama)
    kept = int(re.search(r"only a part: (\d+) rows from all 5,000", text)[1])
    numbers = [int(line.split(",")[0]) for line in text.split("n,kind\n")[1].split("\n")[:-2]]
    assert (len(numbers), numbers[0], numbers[-1], "tools" in ollama.chats[-1]) == (kept, 0, 4999, False)
    assert "0 missing, min 0, mean 2499.5, max 4999" in text
    assert "1,250 missing, 2 distinct, most often 'pear' (2,500)" in text
    assert 4096 / 4 < ollama.size(ollama.chats[-1]) < 4096 and not ollama.overflows
    assert noticed(session, f"The model is sent {kept} rows from all 5,000")


@pytest.mark.parametrize("make", [*TABLES.values(), lambda data: np.array(data["n"])], ids=[*TABLES, "numpy"])
def test_a_change_to_a_value_that_was_not_sent_is_a_new_request(open_session, monkeypatch, make):
    monkeypatch.setattr("lemon_widgets.attachments.tables._KEPT_CHARACTERS", 1000)
    numbers = list(range(5000))
    swapped = [*numbers[:-2], 4999, 4998]  # which leaves every statistic as it is
    replies = [open_session().ask("Sum?", make({"n": values})) for values in (numbers, numbers, swapped)]
    assert [reply.replayed for reply in replies] == [False, True, False]


def test_a_table_shrinks_when_the_server_counts_more_than_was_estimated(open_session, lemonade):
    count = lemonade.count
    lemonade.overrides["/api/v1/tokenize"] = {"error": "none"}
    lemonade.count = lambda text: 6 * count(text)
    (session := open_session()).set_blocked_tools(["query_table"])
    assert session.chat("Look.", pd.DataFrame({"n": range(900)})).finish_reason == "stop"
    assert lemonade.overflows and "from all 900" in sent(lemonade)


class Shown:
    def _repr_png_(self):
        return base64.b64encode(png((30, 20))).decode(), {}


def test_figures_and_images_go_upright_opaque_and_scaled_down(seeing, lemonade):
    photo, exif = Image.new("RGB", (3000, 1500), "blue"), Image.Exif()
    photo.paste("red", (0, 0, 1500, 1500))
    exif[0x0112], exif[0x010F] = 6, "the camera's maker"
    photo.save("photo.JPG", exif=exif)
    deep = Image.fromarray(np.array([[1000, 2000, 3000]], "uint16"))
    seeing.chat("Look.", Path("photo.JPG"), Image.new("RGBA", (8, 8)), deep, Shown(), chart().axes[0])
    upright, clear, grey, shown, figure = images(lemonade)
    assert upright.size == (512, 1024) and upright.getpixel((9, 9))[0] > 250 and not upright.getexif()
    assert clear.getpixel((0, 0)) == (255, 255, 255) and shown.size == (30, 20)
    assert [grey.getpixel((x, 0))[0] // 10 for x in range(3)] == [0, 12, 25]
    assert (31, 119, 180) in {colour for _, colour in figure.getcolors(10**5)}
    assert sent(lemonade) == "[photo.JPG]\n[image 1]\n[image 2]\n[image 3]\n[figure]\nLook."
    assert seeing.snapshot(message="").context.prompt.tokens > 512 * 1024 / 784 + 4 * 256


def test_files_go_as_their_text_however_they_were_saved(session, lemonade):
    outputs = [
        {"text": ["4\n"]},
        {"data": {"image/png": "AAAA", "text/plain": ["<Figure>"]}},
        {"traceback": ["\x1b[31mBoom\x1b[0m"]},
    ]
    notebook = {"cells": [{"cell_type": "code", "source": ["print(2 + 2)"], "outputs": outputs}]}
    files = (
        file("a.csv", "\ufeffé,b\r\n1,2\r\n"),
        file("n.ipynb", json.dumps(notebook)),
        file("r.pdf", pdf(["One.", ""])),
    )
    session.chat("Look.", *files)
    text = sent(lemonade)
    assert "[a.csv: 2 lines]\né,b\n1,2\n[end of a.csv]" in text and "AAAA" not in text
    assert (
        "print(2 + 2)\n[output]\n4\n[output]\n<Figure>\n(An image is left out here.)\n[output]\nBoom" in text
    )
    assert "2 pages, 1 of them without text]\n[page 1]\nOne.\n\n[page 2]\n(This page has no text" in text


def test_a_long_pdf_is_searched_for_each_question_and_passages_carry_their_pages(open_session, lemonade):
    pages = [
        "\n".join(f"Clause {page}.{n} repeats the usual terms of trade." for n in range(20))
        for page in range(60)
    ]
    pages[40] += "\nThe warranty lasts nineteen months."
    pages[52] += "\nDisputes go to the court in Tromso."
    open_session().chat("How long is the warranty?", file("terms.pdf", pdf(pages)))
    assert re.search(r"page 41: [^[]*nineteen months", sent(lemonade)) and "Tromso" not in sent(lemonade)
    later = open_session()
    later.chat("Where do disputes go?")
    assert re.search(r"terms.pdf, page 53: [^[]*Tromso", sent(lemonade)) and not lemonade.overflows


def test_a_scan_goes_as_images_and_audio_as_audio(seeing, lemonade):
    seeing.chat("Read.", file("scan.pdf", pdf(["", ""])))
    assert [image.size for image in images(lemonade)] == [(768, 1024)] * 2
    seeing.chat("Listen.", file("a.wav", wav()))
    sound = {"data": base64.b64encode(wav()).decode(), "format": "wav"}
    assert media_in(lemonade.chats[-1])[-1] == {"type": "input_audio", "input_audio": sound}


def test_an_exception_goes_as_its_traceback_and_code_as_its_source(session, lemonade):
    with pytest.raises(KeyError) as caught:
        {}["gone"]
    session.chat("Why?", caught.value, chart, Shown)
    text = sent(lemonade)
    assert 'File "test_attachments.py", line' in text and '{}["gone"]' in text and "KeyError: 'gone'" in text
    assert "def chart():\n    figure = Figure()" in text and "class Shown:\n    def _repr_png_" in text


def test_a_string_is_never_a_path_or_an_address(session, lemonade):
    file("secret.txt", "hidden")
    session.chat("Look.", "secret.txt", f"{lemonade.url}/a.png")
    assert "\nsecret.txt\n" in sent(lemonade) and "hidden" not in sent(lemonade)
    assert not [path for _, path, _ in lemonade.requests if "a.png" in path]


def huge_file():
    with Path("big.txt").open("wb") as big:
        big.truncate(51 << 20)
    return Path("big.txt")


def huge_image():
    Image.new("1", (9000, 9000)).save("wide.png")
    return Path("wide.png")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: file("report.txt", "x").with_name("reprot.txt"), "no file .*Did you mean 'report.txt'"),
        (Path, "holds no file"),
        (lambda: file("a.txt", ""), "a.txt is empty"),
        (lambda: file("a.xlsx", b"PK\3\4\0\xff"), "a.xlsx cannot be read as a XLSX"),
        (lambda: file("a.png", "text"), "a.png is damaged, or is not an image"),
        (lambda: file("a.png", png()[:70]), "a.png .* damaged"),
        (lambda: file("a.pdf", "text"), "a.pdf cannot be read as a PDF"),
        (lambda: file("a.ipynb", "[]"), "a.ipynb cannot be read"),
        (lambda: file("scan.pdf", pdf([""] * 9)), "scan.pdf is a scan.* limit is 8"),
        (lambda: file("a.pdf", pdf(["x"] * 2001)), "2,001 pages, and the limit is 2,000"),
        (huge_file, "limit for a file is 50 MiB"),
        (huge_image, "9,000 × 9,000 pixels"),
        (lambda: np.broadcast_to(0, (10**5, 10**5)), "limit is 50,000,000"),
        (lambda: pl.LazyFrame({"a": [1]}), "is lazy"),
        (lambda: len, "no source for len"),
        (lambda: None, "None cannot be attached"),
    ],
)
def test_what_cannot_be_attached_is_refused_by_name_before_any_request(session, lemonade, make, words):
    with pytest.raises(lw.LemonError, match=words):
        session.chat("Look.", make())
    assert not lemonade.requests


def test_a_missing_extra_is_named(session, monkeypatch):
    monkeypatch.delitem(sys.modules, "lemon_widgets.attachments.pdf", raising=False)
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(lw.LemonError, match='PDF needs the "media" extra'):
        session.chat("Look.", file("a.pdf", pdf(["One."])))


def test_a_tools_table_and_figure_reach_the_model(seeing, lemonade):
    results = {
        "table": pd.DataFrame({"note": [LONG]}),
        "nested": {"total": 3, "rows": pl.DataFrame({"n": range(9000)})},
        "plot": chart(),
    }
    for name, value in results.items():
        seeing.add_tool(lw.Tool(name=name, function=lambda value=value: value), enabled=True)
    lemonade.say(Say(calls=[call(name, id=name) for name in results]), "Seen.")
    seeing.chat("Go.")
    table, nested, plot = (
        m["content"].rpartition("\n")[0] for m in lemonade.chats[-1]["messages"] if m["role"] == "tool"
    )
    assert rows(table) == [["note"], [LONG]] and plot == "[result of plot]" and len(images(lemonade)) == 1
    assert nested.startswith('{"total": 3, "rows": "[result of nested]"}') and "from all 9,000" in nested
    assert "clipped" not in nested and not lemonade.overflows


def test_ask_stream_map_and_compare_take_attachments(seeing, open_session, lemonade):
    red, blue = file("red.png", png()), file("blue.png", png(colour="blue"))
    lemonade.responder = lambda body: str(
        Image.open(
            io.BytesIO(base64.b64decode(media_in(body)[-1]["image_url"]["url"].partition(",")[2]))
        ).getpixel((0, 0))
    )
    assert (
        seeing.ask("Colour?", red).text == "(255, 0, 0)"
        and "".join(seeing.stream("Colour?", blue)) == "(0, 0, 255)"
    )
    table = pd.DataFrame({"photo": [red, blue, Path("gone.png")]})
    result = seeing.map(table, "Colour of {photo}?")
    assert (
        list(result["reply"][:2]) == ["(255, 0, 0)", "(0, 0, 255)"]
        and "no file 'gone.png'" in result["error"][2]
    )
    compared = seeing.compare(table[:2], "Default", prompt="And {photo}?")
    assert [row.text for row in compared.rows] == ["(255, 0, 0)", "(0, 0, 255)"]
    assert [row.same for row in seeing.verify().rows] == [True] * 6
    file("red.png", png(colour="lime"))
    before = len(lemonade.chats)
    assert list(open_session(model="eyes").map(table, "Colour of {photo}?")["reply"][:2]) == [
        "(0, 255, 0)",
        "(0, 0, 255)",
    ]
    assert len(lemonade.chats) == before + 1
