"""CSV files and sheets, as people lay them out."""

import datetime
import io

import openpyxl
import pytest

from lemon_widgets.tables.delimited import read_csv
from lemon_widgets.tables.workbooks import read_workbook


def read(text):
    table = read_csv(text)[0].typed()
    return table.data.to_pydict(), " ".join(table.notes)


def read_sheet(rows, *, merged=(), formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, form in formats:
        book.active[cell].number_format = form
    book.save(buffer := io.BytesIO())
    [sheet], _ = read_workbook(buffer.getvalue(), "xlsx")
    table = sheet.grid().typed()
    return table.data.to_pydict(), " ".join(table.notes), sheet.text()


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["$1,200.50", "($3.00)", "-$4"], [1200.5, -3, -4], "is in $"),
        (["1 200,50 €", "3,00 €", "4 €"], [1200.5, 3, 4], "is in €"),
        (["1'200.5", "−3", "4-"], [1200.5, -3, -4], ""),
        (["12.5%", "50%", "0"], [0.125, 0.5, 0], "percentages as fractions"),
        (["1", "n.a.", "3"], [1, None, 3], "'n.a.' is read as a missing value"),
        (["1,250", "2,500", "3"], [1250, 2500, 3], "does not show which mark"),
        (["TRUE", "false", ""], [True, False, None], ""),
        (["007", "012", "100"], ["007", "012", "100"], "stays text"),
        (["3.1", "3.10", "3.2"], ["3.1", "3.10", "3.2"], "3.1 and 3.10 would be one number"),
        (["3.9", "3.10", "3.11"], [3.9, 3.1, 3.11], "3.10 is read as the number 3.1"),
        (["3.90", "3.10", "3.11"], [3.9, 3.1, 3.11], ""),
        (["31/02/2024", "13/02/2024"], ["31/02/2024", "13/02/2024"], "it holds '31/02/2024'"),
        (["$1", "€2", "$3"], ["$1", "€2", "$3"], "only some of its values"),
        (["1", "2", "many"], ["1", "2", "many"], "it holds 'many'"),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"], "the day or the month"),
        (["01/02/2024", "13/02/2024"], [datetime.date(2024, 2, 1), datetime.date(2024, 2, 13)], ""),
    ],
)
def test_a_column_is_read_as_a_person_would_or_says_why_not(cells, values, note):
    columns, notes = read("name\tx\n" + "".join(f"row {n}\t{cell}\n" for n, cell in enumerate(cells)))
    assert columns["x"] == values
    assert note in notes if note else not notes


def test_a_file_has_one_decimal_mark():
    columns, notes = read("name;price;count;weight\na;19,99;1.200;1,250\nb;5,5;3.400;2,500\n")
    assert (columns["count"], columns["weight"], notes) == ([1200, 3400], [1.25, 2.5], "")


@pytest.mark.parametrize(
    ("above", "between", "below", "note"),
    [
        ("Sales in March\n\n", "", "", "Above the table, 1 row"),
        ("Exported on,2024-03-04\n\n", "", "", "Above the table, 1 row"),
        ("sep=,\n", "", "", ""),
        ("", ",pcs,kg\n", "", "units, 1 row"),
        ("", "", "Total,7,60\n", "Summing up the others, 1 row"),
        ("", "All,7,60\n", "", "Summing up the others, 1 row"),
        ("", "", ",7,60\n", "Summing up the others, 1 row"),
        ("", "", "\nSource: the shop\n", "Below the table, 1 row"),
        ("", "", "Source: the shop\n", "Below the table, 1 row"),
        ("", "", "name,n,w\n", "Repeating the header, 1 row"),
    ],
)
def test_what_stands_around_the_data_is_left_out_and_named(above, between, below, note):
    columns, notes = read(f"{above}name,n,w\n{between}a,1,10\nb,2,20\nc,4,30\n{below}")
    assert columns == {"name": ["a", "b", "c"], "n": [1, 2, 4], "w": [10, 20, 30]}
    assert note in notes if note else not notes


def test_a_firm_that_is_called_total_is_data():
    columns, notes = read("firm,n\nShell,5\nBP,6\nTotal,4\n")
    assert columns["n"] == [5, 6, 4] and "may be a total" in notes


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (
            'id\ttext\n1\t"Big news\n2\tb\n3\t5" nail\n',
            {"id": [1, 2, 3], "text": ['"Big news', "b", '5" nail']},
        ),
        ('id,text\n1,"two\nlines"\n2,b\n', {"id": [1, 2], "text": ["two\nlines", "b"]}),
        ('id, text\n1, "a, b"\n2, c\n', {"id": [1, 2], "text": ["a, b", "c"]}),
        ("text\nLate, again\nGood, cheap\nFine\n", {"text": ["Late, again", "Good, cheap", "Fine"]}),
        (",price\n0,5\n1,7\n", {"column 1": [0, 1], "price": [5, 7]}),
        ("name,n\na,1\nb,2\nc,\n", {"name": ["a", "b", "c"], "n": [1, 2, None]}),
        ("n,name\n1,a\u00a0b\n2,a b\nEnd of report\n", {"n": [1, 2], "name": ["a b", "a b"]}),
        ("a,a\nx,y\n", {"a": ["x"], "a 2": ["y"]}),
    ],
)
def test_no_row_or_value_is_lost(text, columns):
    assert read(text)[0] == columns


def test_a_merged_cell_holds_for_each_row_and_a_percentage_shows_as_one():
    rows = [["Margins"], ["region", "shop", "margin"], ["North", "a", 0.125], [None, "b", 0.5]]
    columns, notes, text = read_sheet(rows, merged=["A1:C1", "A3:A4"], formats=[("C3", "0.0%"), ("C4", "0%")])
    assert columns == {"region": ["North", "North"], "shop": ["a", "b"], "margin": [0.125, 0.5]}
    assert "North,a,12.5%\nNorth,b,50%" in text and "merged cell is repeated" in notes


def test_a_heading_over_several_columns_joins_their_names():
    rows = [["shop", "Sales", None], [None, "May", "June"], ["a", 1, 2], ["b", 3, 4]]
    columns, _, _ = read_sheet(rows, merged=["A1:A2", "B1:C1"])
    assert columns == {"shop": ["a", "b"], "Sales May": [1, 3], "Sales June": [2, 4]}


def test_a_far_cell_adds_one_column():
    columns, _, text = read_sheet([["name", "n"], ["a", 1], {"A": "b", "B": 2, "XFD": "note"}])
    assert (len(columns), text) == (3, "name,n,\na,1,\nb,2,note")
