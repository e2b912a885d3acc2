"""SQL on a typed table gives what pandas gives, whichever library made the frame."""

import datetime
from collections import Counter
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemon_widgets.tables import sql
from lemon_widgets.tables.typed import TypedTable

EARLY, LATE = datetime.datetime(1950, 1, 1), datetime.datetime(2100, 1, 1)
MOMENTS = st.datetimes(EARLY, LATE)
TEXTS = st.sampled_from(
    ["3.1", "3.10", "007", "7", "", " ", "NA", "null", "True", "é", 'a,"b"\n', "2024-01-31"]
)
# By Arrow type, its values and a pandas dtype for them.
KINDS = {
    pa.bool_(): (st.booleans(), "boolean"),
    pa.int8(): (st.integers(-128, 127), "Int8"),
    pa.int64(): (st.integers(-(2**58), 2**58), "Int64"),
    pa.uint32(): (st.integers(0, 2**32 - 1), "UInt32"),
    pa.float32(): (st.integers(-4000, 4000).map(lambda n: n / 4), "float32"),
    pa.float64(): (st.floats(0, 1e12), "float64"),
    pa.decimal128(12, 2): (st.integers(-(10**9), 10**9).map(lambda n: Decimal(n).scaleb(-2)), object),
    pa.string(): (TEXTS, "string"),
    pa.dictionary(pa.int32(), pa.string()): (TEXTS, "category"),
    pa.date32(): (MOMENTS.map(datetime.datetime.date), object),
    pa.time64("us"): (st.times(), object),
    pa.timestamp("ns"): (MOMENTS, "datetime64[ns]"),
    pa.timestamp("us", "UTC"): (MOMENTS.map(lambda m: m.replace(tzinfo=datetime.UTC)), "datetime64[us, UTC]"),
    pa.duration("us"): (st.timedeltas(datetime.timedelta(0), datetime.timedelta(400)), "timedelta64[us]"),
}


def frames(values, kind):
    arrow = pa.table({"x": pa.array(values, kind)})
    return pd.DataFrame({"x": pd.Series(values, dtype=KINDS[kind][1])}), pl.from_arrow(arrow), arrow


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.mark.parametrize("kind", KINDS, ids=str)
@settings(max_examples=8, deadline=None)
@given(data=st.data())
def test_sql_agrees_with_pandas(database, kind, data):
    """It runs in this process, since a model's query starts one of its own."""
    probe = data.draw(KINDS[kind][0])
    values = [*data.draw(st.lists(KINDS[kind][0] | st.sampled_from([None, probe]), max_size=12)), probe]
    made = frames(values, kind)
    known = made[0]["x"].dropna().astype(object)
    expected = [len(values), len(known), known.nunique(), (known == probe).sum(), (known <= probe).sum()]
    expected += [max(Counter(known).values()), (known == known.max()).sum()]
    for frame in made:
        table = TypedTable.from_bytes(TypedTable.of_frame(frame).to_bytes())
        database.register("t", table.data)
        [found] = database.execute(
            "SELECT count(*), count(x), count(DISTINCT x), count_if(x = $1), count_if(x <= $1), "
            "(SELECT max(n) FROM (SELECT count(x) AS n FROM t GROUP BY x)), "
            "count_if(x = (SELECT max(x) FROM t)) FROM t",
            [probe],
        ).fetchall()
        assert (list(found), table.notes) == (expected, [])
        if type(probe) in (bool, int, float, Decimal):
            [[total]] = database.sql("SELECT sum(x) FROM t").fetchall()
            assert total == (pytest.approx(sum(known)) if type(probe) is float else sum(known))
    assert f": {len(values) - len(known)} missing" in next(sql.statistics(table))


def asked(frame, text):
    return sql.query({"data": lambda: TypedTable.of_frame(frame)}, text).split("\n\n")[0].split("\n")[1:]


def test_a_models_query_keeps_each_type_and_every_digit():
    frame = pd.DataFrame(
        {
            "paid": [True, False, True],
            "day": pd.to_datetime(["2024-01-01", "2024-01-31", "2024-02-01"]),
            "version": ["3.1", "3.10", "3.1"],
            "id": [4006381333931, None, 0.1 + 0.2],
            "price": [0.1, 0.2, None],
        }
    )
    assert asked(
        frame,
        "SELECT count_if(paid), count_if(day BETWEEN '2024-01-01' AND '2024-01-31'), count(DISTINCT version), "
        "max(id), min(id), sum(price) / 3 FROM data",
    ) == ["2,2,2,4006381333931.0,0.30000000000000004,0.1"]


def test_a_day_is_that_of_the_columns_own_zone():
    frame = pd.DataFrame({"t": pd.to_datetime(["2024-03-01 00:30"]).tz_localize("Asia/Tokyo")})
    assert asked(frame, "SELECT t::DATE FROM data") == [
        "2024-03-01",
        "(Days and hours are those of Asia/Tokyo.)",
    ]


def test_columns_that_sql_has_no_type_or_name_for_can_still_be_queried():
    frame = pd.DataFrame(
        {"a": [1, "x"], "A": pd.period_range("2024-01", periods=2, freq="M"), "": [[1], [2, 3]]}
    )
    assert asked(frame, 'SELECT a, "A 2", len("column 3") FROM data') == ["1,2024-01,1", "x,2024-02,2"]
    assert "'a' is text in SQL" in TypedTable.of_frame(frame).notes[0]


def test_a_digest_never_changes_and_is_that_of_the_values_in_any_library():
    columns = {"n": [1, 2], "x": [0.5, None], "s": ["a", None], "day": [datetime.date(2024, 1, 2), None]}
    digests = {
        TypedTable.of_frame(make(columns)).digest().hex() for make in (pd.DataFrame, pl.DataFrame, pa.table)
    }
    assert digests == {"357167137a00d812b3fba5dbe849bfddc0a550f330a946f0182ff56470a327fa"}
