"""SQL over a table that does not fit."""

from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from lemon_widgets.tables import delimited
from lemon_widgets.tables import sql as tables_sql
from lemon_widgets.tables.typed import TypedTable
from tests.attachments.test_attachments import file, sent
from tests.conftest import noticed
from tests.fakes import Say, call

SALES = pd.DataFrame(
    {
        "code": [f"{n:05}" for n in range(5000)],
        "kind": ["pear"] * 4000 + ["plum"] * 1000,
        "price": [1.5] * 4000 + [9.0] * 1000,
    }
)
BEST = "SELECT kind, avg(price) AS mean, min(code) AS code FROM {} GROUP BY kind ORDER BY 2 DESC"
RESULT = (
    "kind,mean,code\nplum,9.0,04000\npear,1.5,00000\n\nIf this answers the question, say so in words now."
)


def querying_with(server, sql):
    server.say(Say(calls=[call("query_table", {"sql": sql})]), "Plums.")


def result(server):
    text, _, name = server.chats[-1]["messages"][-1]["content"].rpartition("\n")
    assert name.startswith("[Result of query_table(")
    return text


def saved(how, name, **options):
    getattr(SALES, how)(name, index=False, **options)
    return Path(name)


def with_title():
    text = saved("to_csv", "sales.csv", sep=";", decimal=",").read_text()
    return file("sales.csv", f"Verkäufe für März\r\n\r\n{text}\r\n;;\r\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("make", "table"),
    [
        (lambda: SALES, "data"),
        (lambda: saved("to_csv", "sales.csv"), "sales"),
        (with_title, "sales"),
        (lambda: saved("to_excel", "Sales 2026.xlsx"), "sales_2026"),
        (lambda: saved("to_parquet", "2026.parquet"), "data_2026"),
    ],
)
def test_a_query_sees_all_rows_and_is_shown_and_replayed(open_session, lemonade, make, table):
    value = make()
    for method in ("chat", "ask"):
        querying_with(lemonade, BEST.format(table))
        getattr(open_session(method), method)("Which kind is dearest?", value)
        assert result(lemonade) == RESULT
        assert f'"{table}" ("code" VARCHAR, "kind" VARCHAR, "price" DOUBLE)' in str(
            lemonade.chats[-2]
        ).replace("\\", "")
        assert lemonade.size(lemonade.chats[-2]) < 700
        again = getattr(open_session(method, replay="only"), method)("Which kind is dearest?", value)
        assert (again.text, RESULT in again._markdown, "GROUP BY" in again._markdown) == (
            "Plums.",
            True,
            True,
        )


def test_a_later_question_can_query_after_a_restart_unless_the_tool_is_off(open_session, lemonade):
    open_session().chat("Look.", SALES)
    querying_with(lemonade, "SELECT median(price), count(*) FROM data")
    (session := open_session()).chat("And the median?")
    assert "\n1.5,5000\n" in result(lemonade)
    session.set_blocked_tools(["query_table"])
    session.chat("Again.", SALES[:4000])
    assert "tools" not in lemonade.chats[-1] and "query_table" not in sent(lemonade)


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("DROP TABLE data", "only one SELECT"),
        ("SELECT 1; ATTACH 'stolen.db' AS other", "only one SELECT"),
        ("COPY data TO 'stolen.db'", "The query failed"),
        ("SET enable_external_access = true", "only one SELECT"),
        ("LOAD x", "only one SELECT"),
        ("SELECT * FROM read_text('own.txt')", "disabled by configuration"),
        ('SELECT avg("prize") FROM data', 'Send one DuckDB SELECT. The tables: "data" ("code" VARCHAR'),
        (
            "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n",
            "took more than",
        ),
        ("SELECT levenshtein(repeat('a', 200000), repeat('b', 200000))", "took more than"),
        ("SELECT length(repeat('a', 2000000000))", "too much memory"),
        ("SELECT * FROM data", "The result is cut here"),
    ],
)
def test_a_query_only_reads_and_has_limits(session, lemonade, monkeypatch, sql, said):
    monkeypatch.setattr(tables_sql, "_SECONDS", 0.5 if said == "took more than" else 60)
    file("own.txt", "private")
    querying_with(lemonade, sql)
    session.ask("Go.", SALES)
    assert said in result(lemonade) and not Path("stolen.db").exists()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_the_statistics_of_a_column_need_no_order(library):
    make = pytest.importorskip(library)
    table = (make.table if library == "pyarrow" else make.DataFrame)({"price": [3.5, 1.5, None, 7.0, 3.0]})
    [summary] = tables_sql.statistics(TypedTable.of_frame(table))
    assert summary.endswith("1 missing, min 1.5, mean 3.75, max 7.0, sum 15.0")


def test_each_table_keeps_its_name_for_the_whole_conversation(open_session, lemonade):
    open_session().chat("Look.", SALES)
    querying_with(lemonade, "SELECT (SELECT count(*) FROM data) AS a, count(*) AS b FROM data_2")
    (session := open_session()).chat("And this one.", SALES[:3000])
    assert result(lemonade).startswith("a,b\n5000,3000\n")
    session.chat("The first again.", SALES)
    assert 'the table "data" (' in sent(lemonade)


def test_a_csv_file_in_a_folder_is_typed_once_and_never_for_a_replay(open_session, lemonade, monkeypatch):
    monkeypatch.setattr(delimited, "read_csv", read_csv := Mock(wraps=delimited.read_csv))
    Path("books").mkdir()
    saved("to_csv", "books/sales.csv")
    querying_with(lemonade, BEST.format("sales"))
    replayed = [open_session().ask("Which?", Path("books")).replayed for _ in range(2)]
    assert (result(lemonade), replayed, read_csv.call_count) == (RESULT, [False, True], 1)


def test_another_type_is_another_request(open_session):
    tables = [SALES, SALES.copy(), SALES.astype({"price": str})]
    assert [open_session().ask("Mean?", table).replayed for table in tables] == [False, True, False]


def test_the_user_and_the_model_are_told_how_a_file_was_read(session, lemonade):
    rows = "".join(f"item {n},{n},{'soon' if n == 7 else n}\n" for n in range(3000))
    querying_with(lemonade, "SELECT sum(n) FROM stock")
    session.chat("Sum?", file("stock.csv", f"name,n,days\n{rows}Total,{sum(range(3000))},\n"))
    for note in (
        "1 row is not read as data: 'Total | 4498500'",
        "'days' stays text, because it holds 'soon'",
    ):
        assert noticed(session, note) and note in lemonade.chats[0]["messages"][-1]["content"]
    assert "\n4498500\n" in result(lemonade)


def test_a_hidden_sheet_is_left_out_with_a_notice(session, lemonade):
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"kind": ["pear"]}).to_excel(book, sheet_name="Fruit", index=False)
        pd.DataFrame({"pay": ["secret"]}).to_excel(book, sheet_name="Pay", index=False)
        book.sheets["Pay"].sheet_state = "hidden"
    session.chat("Look.", Path("a.xlsx"))
    assert "pear" in sent(lemonade) and "secret" not in sent(lemonade)
    assert noticed(session, "a.xlsx is sent without 1 hidden sheet")
