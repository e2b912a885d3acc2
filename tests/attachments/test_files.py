"""Files as people have them, and many at once."""

import io
import json
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pptx
import pyarrow as pa
import pytest
from PIL import Image
from pptx.chart.data import CategoryChartData

import lemon_widgets as lw
from lemon_widgets.conversion import plain_value, text_of
from lemon_widgets.tools.results import result_of
from tests.attachments.test_attachments import file, images, sent
from tests.conftest import noticed
from tests.fakes.media import drawn_pdf, pdf, png

SCAN = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID A EI Q "


@dataclass
class Holder:
    values: object


def at(x, y, text):
    return f"BT /F 12 Tf {x} {y} Td ({text}) Tj ET "


def crates(number):
    lines = [f"Crate {number}-{line} was counted, weighed and put back." for line in range(80)]
    return "\n".join([*lines[:50], *["The harbour lease ends in March 2031."] * (number == 17), *lines[50:]])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_text_keeps_its_letters_in_a_table_and_in_a_preset(session, lemonade, encoding):
    session.chat("Look.", file("a.csv", "name;note\r\nJosé Muñoz;Très bien, à 5 €\r\n".encode(encoding)))
    assert "José Muñoz;Très bien, à 5 €" in sent(lemonade)
    [preset] = lw.read_presets(file("Modelfile", "FROM a\nSYSTEM Réponds en français.".encode(encoding)))
    assert preset.system_prompt == "Réponds en français."


def test_a_coloured_log_is_text_and_a_page_is_what_a_reader_sees(session, lemonade):
    page = "<style>a{}</style><script>var x</script><h1>News</h1><table><tr><td>a</td><td></td><td>c</td></tr></table>"
    session.chat("Look.", file("a.log", "\x1b[31mFailed\x1b[0m\n" * 9), file("a.html", page))
    assert (
        "Failed" in sent(lemonade)
        and "# News\n\n| a |  | c |" in sent(lemonade)
        and "var x" not in sent(lemonade)
    )


def test_office_files_keep_their_text_and_say_what_they_lose(session, lemonade):
    letter = docx.Document()
    letter.add_comment(letter.add_paragraph("Dear Ada").runs, "Too formal")
    letter.add_table(1, 2).cell(0, 1).text = "K-17"
    letter.sections[0].footer.add_paragraph("Draft & secret")
    letter.add_picture(io.BytesIO(png()))
    letter.save("a.docx")
    book = openpyxl.Workbook()
    book.active.append([7, 2.0, "=A1+B1"])
    book.active["A1"].number_format = "000"
    book.create_sheet("Late").append(["Quince"])
    book.save("a.xlsx")
    deck, figures = pptx.Presentation(), CategoryChartData()
    slide = deck.slides.add_slide(deck.slide_layouts[0])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Harvest", "Speak up"
    figures.categories = ["May"]
    figures.add_series("Crates", [41])
    slide.shapes.add_chart(pptx.enum.chart.XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)
    deck.save("a.pptx")
    session.chat("Look.", *(Path(f"a.{suffix}") for suffix in ("docx", "xlsx", "pptx")))
    wanted = [
        "Dear Ada",
        "Too formal",
        "|  | K-17 |",
        "Draft & secret",
        "007,2,=A1+B1",
        "sheet Late",
        "Quince",
    ]
    wanted += ["[slide 1]", "# Harvest", "Crates |", "| May |", " 41 |", "[notes] Speak up"]
    assert [text for text in wanted if text not in sent(lemonade)] == []
    assert noticed(session, "a.docx is sent without 1 picture")


def test_a_pdf_keeps_columns_broken_words_and_form_values(session, lemonade):
    rows = [["Date", "In", "Out"], ["1 May", "", "20.00"], ["4 May", "250.00", ""]]
    table = "".join(
        at(50 + 150 * x, 700 - 18 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row)
    )
    broken = (
        at(50, 700, "An inter-") + at(50, 686, "national and well-") + at(50, 672, "known, well-known firm")
    )
    field = "/Annots[<</Subtype/Widget/FT/Tx/T(firm)/V(Quince Ltd)/Rect[0 0 9 9]>>]"
    session.chat("Look.", file("a.pdf", drawn_pdf([table, broken], field)))
    wanted = [
        "1 May |  | 20.00",
        "4 May | 250.00 |",
        "An international and well-known,",
        "[form] firm: Quince Ltd",
    ]
    assert [text for text in wanted if text not in sent(lemonade)] == []


def test_scanned_pages_go_as_images_where_they_can(seeing, open_session, lemonade):
    stamped, typed = SCAN + at(9, 9, "Made with PocketCopy"), at(50, 700, "Dear Ada")
    seeing.chat("Read.", file("scan.pdf", drawn_pdf([stamped] * 2)))
    assert len(images(lemonade)) == 2
    seeing.ask("Read.", mixed := file("mixed.pdf", drawn_pdf([typed, stamped])))
    assert (len(images(lemonade)), "Dear Ada" in sent(lemonade)) == (1, True)
    (blind := open_session("blind", model="smol-a")).chat("Read.", mixed)
    assert (images(lemonade), noticed(blind, "mixed.pdf, scanned page 2")) == ([], True)


def test_an_image_is_known_by_its_bytes_and_no_page_is_lost(seeing, lemonade):
    frames = [Image.effect_noise((40, 40), 50 + n) for n in range(3)]
    for name in ("pages.tiff", "film.gif"):
        frames[0].save(name, save_all=True, append_images=frames[1:])
    seeing.ask("Look.", file("download", png()), Path("pages.tiff"), Path("film.gif"))
    assert (len(images(lemonade)), noticed(seeing, "film.gif is sent without 2 of its 3 frames")) == (5, True)
    for name in ("pages.tiff", "film.gif"):
        whole = Path(name).read_bytes()
        for end in (20, 900, len(whole) // 2):
            with pytest.raises(lw.LemonError, match="damaged"):
                seeing.ask("Look.", file(f"cut{Path(name).suffix}", whole[:end]))


def test_a_notebook_gives_what_its_reader_sees(session, lemonade):
    shown = [{"text/markdown": "**0.913**"}, {"text/html": "<table><tr><td>7015</td></tr></table>"}]
    outputs = [{"data": data | {"text/plain": "<an object>"}} for data in shown]
    cells = [
        {"cell_type": "code", "source": f"![](data:image/png;base64,{'A' * 50_000})", "outputs": outputs}
    ]
    session.chat("Look.", file("a.ipynb", json.dumps({"cells": cells})))
    assert "0.913" in sent(lemonade) and "7015" in sent(lemonade) and "AAAA" not in sent(lemonade)


@pytest.mark.parametrize(
    "given",
    [
        lambda: [Path("notes")],
        lambda: [Path("notes/*.*")],
        lambda: [Path("notes").glob("*")],
        lambda: sorted(Path("notes").glob("n*")),
    ],
    ids=["folder", "pattern", "glob", "each"],
)
def test_many_files_are_searched_as_one(session, lemonade, given):
    Path("notes").mkdir()
    for number in range(30):
        file(f"notes/n{number}.txt", crates(number))
    file("notes/n99.pdf", pdf(["Cover", "The quince harvest begins on Monday."]))
    file("notes/.env", "harbour lease PASSWORD")
    Path("notes/link.txt").symlink_to(file("outside.txt", "harbour lease PASSWORD").absolute())
    session.chat("When does the harbour lease end?", *given())
    assert re.search(r"n17\.txt[^[]*(\[…\]\n)?[^[]*lines 41-80: [^[]*March 2031", sent(lemonade))
    assert "PASSWORD" not in sent(lemonade) and len([each for each in session.notices if "fit" in each]) == 1
    session.chat("And the quince harvest?")
    assert "Monday" in str(lemonade.chats[-1]) and not lemonade.overflows


def test_a_tool_that_returns_a_folder_gives_only_its_name():
    file("secret.txt", "hidden")
    assert result_of("here", Path()) == ('"."', ())


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (
            [
                np.float32("nan"),
                pd.NA,
                pd.NaT,
                np.datetime64("NaT"),
                Decimal("NaN"),
                pa.scalar(None),
                np.ma.masked,
            ],
            [None] * 7,
        ),
        (
            [np.float32(19.99), pa.scalar(19.99, pa.float32()), np.int8(3), pa.scalar("a")],
            [19.99, 19.99, 3, "a"],
        ),
        (pl.Series([[19.99]], dtype=pl.List(pl.Float32)), [[19.99]]),
        (pa.scalar({"a": [0.1]}, pa.struct({"a": pa.list_(pa.float32())})), {"a": [0.1]}),
        (Holder({"b", "a"}), {"values": ["a", "b"]}),
        (pd.Series([0.1, None], dtype="float32"), [0.1, None]),
    ],
)
def test_any_value_becomes_plain(value, plain):
    assert plain_value(value) == plain


@pytest.mark.parametrize(
    "kind",
    [
        pd.array,
        pd.Categorical,
        pd.Index,
        pa.array,
        lambda values: Holder(np.array(values)),
        lambda values: Holder(pd.DataFrame({0: values})),
    ],
)
def test_no_text_is_abbreviated(kind):
    assert "city 1500" in text_of(kind([f"city {n}" for n in range(3000)]))


def test_a_table_and_a_template_keep_the_digits_of_32_bit_floats(session, lemonade):
    session.chat("Look.", prices := pd.DataFrame({"price": [19.99]}, dtype="float32"))
    session.map(prices, "Is {price} dear?")
    assert all(re.search(r"19\.99\b", str(chat)) for chat in lemonade.chats)
