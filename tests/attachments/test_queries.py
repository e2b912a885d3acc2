"""SQL over a table that does not fit."""

from pathlib import Path

import pandas as pd
import pytest

from lemon_widgets.attachments.content import Content
from lemon_widgets.attachments.tables import table_attachment
from lemon_widgets.context import querying
from tests.attachments.test_attachments import file, sent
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
    return server.chats[-1]["messages"][-1]["content"]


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
        assert f'"{table}" ("code" TEXT, "kind" TEXT, "price" REAL)' in str(lemonade.chats[-2]).replace(
            "\\", ""
        )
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
        ("DROP TABLE data", "not authorized"),
        ("ATTACH 'stolen.db' AS other", "not authorized"),
        ("VACUUM INTO 'stolen.db'", "The query failed"),
        ("PRAGMA temp_store = FILE", "not authorized"),
        ("SELECT load_extension('x')", "The query failed"),
        (
            "SELECT nothing_like FROM data",
            'no such column: nothing_like. Send one SQLite SELECT. The tables: "data"',
        ),
        (
            "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n",
            "took more than",
        ),
        ("SELECT zeroblob(1e9)", "too big"),
        ("SELECT * FROM data", "The result is cut here"),
    ],
)
def test_a_query_only_reads_and_has_limits(session, lemonade, monkeypatch, sql, said):
    monkeypatch.setattr(querying, "_SECONDS", 0.5)
    querying_with(lemonade, sql)
    session.ask("Go.", SALES)
    assert said in result(lemonade) and not Path("stolen.db").exists()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_the_statistics_of_a_column_need_no_order(library):
    make = pytest.importorskip(library)
    table = (make.table if library == "pyarrow" else make.DataFrame)({"price": [3.5, 1.5, None, 7.0, 3.0]})
    summary = Content.read(table_attachment("t", table).data).summary
    assert summary.endswith("1 missing, min 1.5, mean 3.75, max 7.0, sum 15")
