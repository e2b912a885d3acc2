"""Word documents, slides and printed output reach the model as their reader sees them."""

import datetime
import io
import json
import re
import socket
import subprocess
import zipfile
from pathlib import Path

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import BubbleChartData, CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

import lemon_widgets as lw
from tests.attachments.test_attachments import file, sent
from tests.conftest import noticed
from tests.fakes.media import png

LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
OTHERS = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" xmlns:v="urn:schemas-microsoft-com:vml"'


@pytest.fixture
def read(session, lemonade):
    def read(path):
        session.ask("Look.", path)
        return sent(lemonade)

    return read


def saved(made, changes=None, name=None):
    """`changes` maps the start of a part's path to a function of its bytes, which gives None to leave it out."""
    name = name or ("a.pptx" if hasattr(made, "slides") else "a.docx")
    made.save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(name, "w") as new:
        for path in old.namelist():
            data = old.read(path)
            for start, change in (changes or {}).items():
                data = change(data) if path.startswith(start) else data
            if data is not None:
                new.writestr(path, data)
    return Path(name)


def word(*blocks):
    document = docx.Document()
    names = f"{nsdecls('w', 'w14', 'm', 'a', 'wp', 'r', 'c')} {OTHERS}"
    for block in parse_xml(f"<w:body {names}>{''.join(blocks)}</w:body>"):
        document.element.body.insert(-1, block)
    return document


def run(text, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*runs):
    return f"<w:p>{''.join(runs)}</w:p>"


def box(is_ticked):
    state = f'<w14:checkbox><w14:checked w14:val="{int(is_ticked)}"/></w14:checkbox>'
    return f"<w:sdt><w:sdtPr>{state}</w:sdtPr><w:sdtContent>{run('☒' if is_ticked else '☐')}</w:sdtContent></w:sdt>"


def field(data):
    return f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'


def deck(*titles):
    made = pptx.Presentation()
    for title in titles:
        made.slides.add_slide(made.slide_layouts[5]).shapes.title.text = title
    return made


def crates(kind=XL_CHART_TYPE.PIE, categories=("Lemons", "Limes")):
    made, data = deck("Harvest"), CategoryChartData()
    data.categories = categories
    data.add_series("Crates", [40, 777])
    made.slides[0].shapes.add_chart(kind, 0, 0, 9, 9, data)
    return made


def rows(text):
    lines = (line.strip("|").split("|") for line in text.splitlines() if re.match(r"\|.*[^-| ]", line))
    return [[cell.strip() for cell in line] for line in lines]


RAISED, LOWERED = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'
TEXT_BOX = f"<w:txbxContent>{paragraph(run('Boxed'))}</w:txbxContent>"
PARAGRAPHS = {
    "10⁻⁶ g": [run("10"), run("-", RAISED), run("6", RAISED), run(" g")],
    "2^{n+1} and 101₂": [run("2"), run("n+1", RAISED), run(" and 101"), run("2", LOWERED)],
    "a_b < c & 2 * 3": [run("a_b &lt; c &amp; 2 * 3")],
    "Pay ~~90~~ 80": [run("Pay "), run("90", "<w:strike/>"), run(" 80")],
    "Pay 80 at once": [
        f"<w:moveFrom>{run('at once ')}</w:moveFrom>{run('Pay ')}",
        "<w:del><w:r><w:delText>90</w:delText></w:r></w:del>",
        f"<w:ins>{run('80')}</w:ins><w:moveTo>{run(' at once')}</w:moveTo>",
    ],
    "☐ Yes ☒ No": [box(False), run(" Yes "), box(True), run(" No")],
    "- [x] Signed": [box(True), run(" Signed")],
    "☒ Paid ☐ Sent": [
        field("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>") + run(" Paid "),
        field("<w:checkBox><w:default w:val='1'/><w:checked w:val='0'/></w:checkBox>") + run(" Sent"),
    ],
    "Size: L": [
        run("Size: "),
        field("<w:ddList><w:result w:val='1'/><w:listEntry w:val='S'/><w:listEntry w:val='L'/></w:ddList>"),
    ],
    "Due 1 May": [run("Due "), f'<w:fldSimple w:instr="DATE">{run("1 May")}</w:fldSimple>'],
    "東京 is far": [
        f"<w:r><w:ruby><w:rt>{run('とうきょう')}</w:rt><w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>",
        run(" is far"),
    ],
    "Beside\n\nBoxed": [
        run("Beside"),
        f'<w:r><mc:AlternateContent><mc:Choice Requires="w14"><w:drawing>{TEXT_BOX}</w:drawing></mc:Choice>',
        f"<mc:Fallback><w:pict><v:textbox>{TEXT_BOX}</v:textbox></w:pict></mc:Fallback></mc:AlternateContent></w:r>",
    ],
    r"$$\frac{a}{b}$$": [
        "<m:oMath><m:f><m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>b</m:t></m:r></m:den></m:f></m:oMath>"
    ],
}


@pytest.mark.parametrize("wanted", PARAGRAPHS)
def test_a_paragraph_reads_as_it_looks(read, session, wanted):
    assert f"]\n{wanted}\n[end of" in read(saved(word(paragraph(*PARAGRAPHS[wanted]))))
    assert not noticed(session, "without")


def test_a_raised_digit_stays_apart_wherever_it_is(read):
    document = docx.Document()
    document.styles.add_style("Power", 2).font.superscript = True
    cell = document.add_table(2, 2).cell(1, 1)
    places = [document.add_heading(), cell.paragraphs[0], document.sections[0].footer.paragraphs[0]]
    for place in places:
        place.add_run("10")
        place.add_run("6").font.superscript = True
    document.add_paragraph("10", style="List Number").add_run("6", style="Power")
    assert read(saved(document)).count("10⁶") == 4
    slides = deck("10")
    power = slides.slides[0].shapes.title.text_frame.paragraphs[0].add_run()
    power.text = "6"
    power.font._element.set("baseline", "30000")
    assert "10⁶" in read(saved(slides))


def test_clauses_keep_their_numbers_past_other_paragraphs_and_in_tables(read):
    document = docx.Document()
    for title in ["Delivery", "Payment"]:
        document.add_paragraph(title, style="List Number")
        document.add_paragraph("The usual terms hold.")
    for row, title in zip(document.add_table(2, 2).rows, ["Returns", "Notice"], strict=True):
        row.cells[0].text, row.cells[0].paragraphs[0].style = title, "List Number"
    found = re.findall(r"(\d)\. (\w+)", read(saved(document)))
    assert found == [("1", "Delivery"), ("2", "Payment"), ("3", "Returns"), ("4", "Notice")]


def test_values_stay_under_their_headings_in_merged_and_inner_tables(read):
    document = docx.Document()
    table = document.add_table(3, 3)
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Lemon"
    for (row, column), text in {(0, 1): "Ordered", (0, 2): "Back", (1, 1): "1.10", (2, 1): "007"}.items():
        table.cell(row, column).text = text
    inner = table.cell(2, 2).add_table(2, 2)
    inner.cell(0, 1).text, inner.cell(1, 1).text = "Bruised", "8"
    assert rows(read(saved(document))) == [
        ["", "Ordered", "Back"],
        ["Lemon", "1.10", ""],
        ["Lemon", "007", "[inner table 1]"],
        ["", "Bruised"],
        ["", "8"],
    ]


def test_a_link_in_a_table_keeps_its_address(read):
    document = docx.Document()
    link = document.part.relate_to("https://example.com/terms", f"{LINKS}/hyperlink", is_external=True)
    xml = f'<w:hyperlink {nsdecls("w", "r")} r:id="{link}">{run("Terms")}</w:hyperlink>'
    document.add_table(2, 2).cell(1, 1).paragraphs[0]._p.append(parse_xml(xml))
    assert "[Terms](https://example.com/terms)" in read(saved(document))


def test_notes_and_comments_are_tied_to_their_places(read, session):
    marked = '<w:r><w:footnoteReference w:id="{}"/></w:r>'.format
    document = word(paragraph(run("Pay 10"), marked(7), run(" or 20"), marked(3)))
    document.add_comment(document.add_paragraph("Dear Ada").runs, "Too formal", author="Bo")
    document.sections[0].header.paragraphs[0].text = "Draft"
    notes = "".join(
        f'<w:footnote w:id="{n}">{paragraph(run(text))}</w:footnote>'
        for n, text in [(3, "Gross"), (7, "Net")]
    )
    xml = f"<w:footnotes {nsdecls('w')}>{notes}</w:footnotes>".encode()
    part = docx.opc.part.Part(docx.opc.packuri.PackURI("/word/footnotes.xml"), "application/xml", xml)
    document.part.relate_to(part, f"{LINKS}/footnotes")
    text = read(saved(document))
    wanted = [
        "Pay 10[footnote 1] or 20[footnote 2]",
        "[footnote 1] Net",
        "[footnote 2] Gross",
        "Ada[comment 1]",
    ]
    wanted += ["Bo]: [comment 1] Too formal", "[header or footer] Draft"]
    assert [each for each in wanted if each not in text] == []
    assert not noticed(session, "without")


def test_what_is_hidden_is_left_out_and_named(read, session):
    assert "Secret" not in read(saved(word(paragraph(run("Shown"), run("Secret", "<w:vanish/>")))))
    assert noticed(session, "a.docx is sent without its hidden text")
    slides = deck("One", "Secret", "Three")
    slides.slides[1].element.set("show", "0")
    shape = slides.slides[2].shapes.add_textbox(0, 0, 9, 9)
    shape.text = "Secret"
    shape.element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    text = read(saved(slides))
    assert "Secret" not in text and "[slide 3]\n# Three" in text
    assert noticed(session, "a.pptx is sent without its hidden text; slide 2, which is hidden")


def test_a_picture_leaves_its_description_and_no_program_or_address_is_reached(read, monkeypatch):
    monkeypatch.setenv("DOCLING_LIBREOFFICE_CMD", str(file("soffice", "").absolute()))
    started = []
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *given, **_: started.append(given))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        document, slides = word(paragraph("<w:r><w:drawing><wp:anchor/></w:drawing></w:r>")), deck("Harvest")
        picture = document.add_picture(io.BytesIO(png()))._inline
        picture.docPr.set("descr", "A grove")
        linked = document.part.relate_to(address, f"{LINKS}/image", is_external=True)
        picture.xpath(".//a:blip")[0].set(f"{{{LINKS}}}embed", linked)
        shape = slides.slides[0].shapes.add_picture(io.BytesIO(png()), 0, 9_000_000)
        shape.element.xpath(".//p:cNvPr")[0].set("descr", "A crate")
        shape.click_action.hyperlink.address = address
        assert "(Image: A grove)" in read(saved(document))
        assert "# Harvest\n\n[(Image: A crate)]" in read(saved(slides))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not started


@pytest.mark.parametrize(
    ("old", "new", "limes"), [(b"c:pieChart", b"c:pie3DChart", "777"), (b">777<", b">#N/A<", "")]
)
def test_a_solid_chart_and_one_with_a_gap_keep_their_values(read, old, new, limes):
    text = read(saved(crates(), {"ppt/charts/chart": lambda xml: xml.replace(old, new)}))
    assert "# Harvest" in text and rows(text) == [["", "Crates"], ["Lemons", "40"], ["Limes", limes]]


def in_word(slides):
    """A document with the chart of this deck's first slide."""
    chart, document = slides.slides[0].shapes[1].chart.part, docx.Document()
    part = docx.opc.part.Part(
        docx.opc.packuri.PackURI("/word/charts/chart1.xml"), chart.content_type, chart.blob
    )
    link = document.part.relate_to(part, f"{LINKS}/chart")
    graphic = f'<a:graphic><a:graphicData><c:chart r:id="{link}"/></a:graphicData></a:graphic>'
    document.element.body.insert(
        0, word(paragraph(f"<w:r><w:drawing>{graphic}</w:drawing></w:r>")).element.body[0]
    )
    return document


@pytest.mark.parametrize("placed", [lambda slides: slides, in_word])
def test_a_chart_keeps_each_series_own_points_and_its_dates(read, placed):
    slides, points = deck("Rain"), XyChartData()
    points.add_series("North").add_data_point(310, 42)
    points.add_series("South").add_data_point(580, 0.123456789)
    slides.slides[0].shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, points)
    assert rows(read(saved(placed(slides)))) == [
        ["", "North (x)", "North (y)", "South (x)", "South (y)"],
        ["", "310", "42", "580", "0.123456789"],
    ]
    slides, points = deck("Rain"), BubbleChartData()
    points.add_series("North").add_data_point(1, 2, 3)
    slides.slides[0].shapes.add_chart(XL_CHART_TYPE.BUBBLE, 0, 0, 9, 9, points)
    assert rows(read(saved(placed(slides))))[1] == ["", "1", "2", "3"]
    days = [datetime.date(2026, 5, 1), datetime.date(2026, 6, 1)]
    assert rows(read(saved(placed(crates(XL_CHART_TYPE.LINE, days)))))[1] == ["2026-05-01", "40"]


DAMAGE = {
    "missing": lambda _: None,
    "empty": lambda _: b"",
    "junk": lambda _: b"\0junk",
    "cut": lambda xml: xml[:700],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "part", ["word/header", "word/comments", "word/numbering", "word/styles.", "word/media"]
)
def test_a_damaged_part_does_not_refuse_a_document(read, session, part, damage):
    document = docx.Document()
    document.add_comment(document.add_paragraph("Dear Ada", style="List Number").runs, "Too formal")
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_picture(io.BytesIO(png()))
    assert "Dear Ada" in read(saved(document, {part: DAMAGE[damage]}))
    assert noticed(session, part.rstrip(".")) or part == "word/media"


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("part", ["ppt/slides/slide1.", "ppt/charts/chart", "ppt/notesSlides/notes"])
def test_a_damaged_part_does_not_spoil_the_other_slides(read, session, part, damage):
    slides = crates()
    slides.slides[0].notes_slide.notes_text_frame.text = "Speak up"
    slides.slides.add_slide(slides.slide_layouts[5]).shapes.title.text = "Prices"
    assert "[slide 2]\n# Prices" in read(saved(slides, {part: DAMAGE[damage]}))
    assert noticed(session, part)


def test_a_table_that_docling_gives_up_on_is_sent_as_plain_text(read, session):
    cells = f'<w:tc><w:tcPr><w:gridSpan w:val="x"/></w:tcPr>{paragraph(run("K-17"))}</w:tc>'
    text = read(saved(word(paragraph(run("Parts")), f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>")))
    assert "Parts\n\n[text whose layout could not be read]\n\nK-17" in text
    assert noticed(session, "without the layout of some text")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.docm", b"ms-word.document.macroEnabled"),
        ("a.dotm", b"ms-word.template.macroEnabledTemplate"),
        ("a.dotx", b"openxmlformats-officedocument.wordprocessingml.template"),
    ],
)
def test_a_template_and_a_file_with_macros_are_read_alike(read, name, kind):
    document, usual = docx.Document(), b"openxmlformats-officedocument.wordprocessingml.document"
    document.add_heading("Terms")
    assert "# Terms" in read(saved(document, {"[Content": lambda xml: xml.replace(usual, kind)}, name))


def test_a_file_of_another_kind_is_refused(read):
    with pytest.raises(lw.LemonError, match=r"cannot be read as a DOCX file.*holds no document"):
        read(saved(deck("Harvest"), name="a.docx"))


def test_a_document_that_is_written_again_replays_and_one_that_is_changed_does_not(session):
    def ask(text, year):
        document = docx.Document()
        comment = document.add_comment(document.add_paragraph(text).runs, "Too formal")
        document.core_properties.modified = comment._comment_elm.date = datetime.datetime(year, 1, 1)
        return session.ask("Look.", saved(document)).replayed

    assert [ask("Dear Ada", 2025), ask("Dear Ada", 2026), ask("Dear Bo", 2026)] == [False, True, False]


STATES = [f"\r{n}%| {n}/100" for n in range(101)]


@pytest.mark.parametrize(
    "texts",
    [["".join(STATES)], STATES, ["1/100", "\b" * 5 + "\x1b[1m100%| 100/100\x1b[0m"]],
    ids=["in one output", "an output each", "backspaces"],
)
def test_a_progress_bar_is_sent_as_it_was_last_drawn(read, texts):
    texts = ["Start\r\n" + texts[0], *texts[1:]]
    outputs = [{"output_type": "stream", "name": "stderr", "text": text} for text in texts]
    cells = [{"cell_type": "code", "source": "train()", "outputs": outputs}]
    assert "[output]\nStart\n100%| 100/100\n[end" in read(file("a.ipynb", json.dumps({"cells": cells})))
