import datetime
import enum
import json
import threading

import pandas
import polars
import pyarrow
import pydantic
import pytest

import lemon_widgets as lw
from tests.conftest import eventually, noticed, texts
from tests.fakes import Raw, Say
from tests.kernel import Kernel

PROMPT = "Label: {text}"
WORDS = [f"w{n}" for n in range(40)]


class Mood(enum.Enum):
    GOOD = "good"


class Place(pydantic.BaseModel):
    city: str


class Label(pydantic.BaseModel):
    mood: Mood
    stars: int | None = pydantic.Field(alias="Stars")
    sure: bool = True
    share: float = 1
    tags: list[str] = ["a"]
    day: datetime.date = datetime.date(2026, 1, 2)
    at: datetime.datetime = datetime.datetime.fromisoformat("2026-01-02T03:00+01:00")
    place: Place = Place(city="Oslo")
    other: int | str = 1


def word(body):
    return next(m["content"] for m in body["messages"] if m["role"] == "user").removeprefix("Label: ")


def label(body):
    return "no JSON" if word(body) == "bad" else json.dumps({"mood": "good", "Stars": len(word(body))})


@pytest.fixture(autouse=True)
def _upper_case(lemonade):
    lemonade.responder = lambda body: word(body).upper()


def test_pandas_keeps_its_index_and_gets_nullable_columns(session, lemonade):
    lemonade.responder = label
    frame = pandas.DataFrame({"text": ["abc", "bad", None, " "], 7: range(4)}, index=["z", "a", "a", "b"])
    before = frame.copy()
    result = session.map(frame, PROMPT, schema=Label)
    pandas.testing.assert_frame_equal(frame, before)
    pandas.testing.assert_frame_equal(result[["text", 7]], before)
    assert [str(result[name].dtype) for name in ("mood", "stars", "sure", "share")] == [
        "string",
        "Int64",
        "boolean",
        "Float64",
    ]
    assert result.iloc[0, 2:-1].tolist() == [
        *("good", 3, True, 1.0, ["a"], datetime.date(2026, 1, 2)),
        *(pandas.Timestamp("2026-01-02T02:00Z"), {"city": "Oslo"}, 1),
    ]
    assert result.iloc[1:, 2:-1].isna().all(axis=None)
    assert [
        cause in error
        for cause, error in zip(["no JSON", "missing", "blank"], result["error"][1:], strict=True)
    ] == [True] * 3
    assert (pandas.isna(result["error"].iloc[0]), noticed(session, "3 of 4 rows")) == (True, True)


@pytest.mark.parametrize("make", [polars.DataFrame, pyarrow.table])
def test_arrow_types_do_not_depend_on_the_replies(session, lemonade, make):
    lemonade.responder = label
    good, bad = (session.map(make({"text": rows}), PROMPT, schema=Label) for rows in (["ab", "bad"], ["bad"]))
    assert (type(good), good.schema) == (type(make({"text": ["a"]})), bad.schema)
    first, second = polars.DataFrame(good).to_dicts()
    assert (first["stars"], first["tags"], first["place"], first["other"], first["day"].year) == (
        2,
        ["a"],
        {"city": "Oslo"},
        "1",
        2026,
    )
    assert {name for name, value in second.items() if value is not None} == {"text", "error"}


def test_a_series_or_a_list(session):
    series = session.map(pandas.Series(["a", "b"], index=[5, 3]), PROMPT)
    assert (series["reply"].to_dict(), list(series)) == ({5: "A", 3: "B"}, ["text", "reply", "error"])
    assert session.map(polars.Series("text", ["a"]), PROMPT, into="loud")["loud"].to_list() == ["A"]
    assert session.map(pyarrow.chunked_array([["a"]]), "Label: {}")["reply"].to_pylist() == ["A"]
    assert session.map(["{x} {{y}}"], PROMPT) == [{"text": "{x} {{y}}", "reply": "{X} {{Y}}", "error": None}]
    assert session.map([{"a b.c": 1.234}], "{{{a b.c:.1f}}}")[0]["reply"] == "{1.2}"
    assert (session.map([], PROMPT), len(session.map(pandas.DataFrame({"text": []}), PROMPT))) == ([], 0)


def test_a_value_that_no_column_can_hold_fails_only_its_row(session, lemonade):
    lemonade.say("9" * 30, "7")
    result = session.map(polars.DataFrame({"text": ["a", "b"]}), PROMPT, schema={"type": "integer"})
    assert (result["reply"].to_list(), "too large" in result["error"][0]) == ([None, 7], True)


def test_no_column_of_the_users_is_replaced(session, lemonade):
    lemonade.say('{"city": "Oslo"}')
    (row,) = session.map([{"text": "a", "city": "mine", "error": "mine"}], PROMPT, schema=Place, into="guess")
    assert row == {"text": "a", "city": "mine", "error": "mine", "guess_city": "Oslo", "guess_error": None}
    assert noticed(session, "'guess_city'")


@pytest.mark.parametrize(
    ("table", "prompt", "words"),
    [
        (pandas.DataFrame({"text": ["a"]}), "{txet}", "no column 'txet'. Did you mean 'text'"),
        ([{"text": "a"}], 'Give {"a": 1} for {text}', "write two"),
        ([{"text": "a"}], "{text.__class__}", "no column"),
        (["a"], "{text", "cannot be read"),
        (["a"], "Label", "names no column"),
        ([{"text": "a", "reply": "b"}], PROMPT, "into="),
        ("abc", PROMPT, "pandas, polars"),
        (polars.LazyFrame({"text": ["a"]}), PROMPT, "collect"),
        (pandas.DataFrame([["a", "b"]], columns=["text", "text"]), PROMPT, "names of their own"),
    ],
)
def test_a_mistake_costs_no_request(session, lemonade, table, prompt, words):
    with pytest.raises(lw.LemonError, match=words):
        session.map(table, prompt)
    assert lemonade.requests == []


def test_a_rerun_asks_only_for_what_is_new_or_failed(open_session, lemonade, nowhere):
    lemonade.responder = lambda body: (
        Raw({"error": "boom"}, 500) if word(body) == "bad" else word(body).upper()
    )
    first = open_session().map(["a", "bad", "b", "a"], PROMPT)
    assert [(row["reply"], row["error"] and "boom" in row["error"]) for row in first] == [
        ("A", None),
        (None, True),
        ("B", None),
        ("A", None),
    ]
    session = open_session()
    session.map(["c", "b", "bad", "a"], PROMPT)
    assert list(map(word, lemonade.chats)) == ["a", "bad", "b", "c", "bad"]
    assert (session.ask("Label: c").replayed, session.path.read_text().count('"finish_reason": "error"')) == (
        True,
        1,
    )
    for options in ({"base_url": nowhere}, {"replay": "only"}):
        again = open_session(**options).map(["bad", "c"], PROMPT)
        assert ("failed when it was last asked" in again[0]["error"], again[1]["reply"]) == (True, "C")
    with pytest.raises(lw.ServerError, match="No server"):
        open_session(base_url=nowhere).map(["bad", "new"], PROMPT)


def test_each_row_costs_one_request_and_all_slots_are_used(session, lemonade):
    lemonade.slots_route = lambda _: [{"id": n, "n_ctx": 4096} for n in range(4)]
    together = threading.Barrier(4, timeout=20)
    lemonade.responder = lambda body: json.dumps({"city": str(together.wait())})
    rows = session.map(
        WORDS, PROMPT, schema=Place, preset=lw.Preset(system_prompt="Be brief."), temperature=0
    )
    paths = [path for _, path, _ in lemonade.requests if not path.endswith("/health")]
    assert paths[paths.index("/api/v1/chat/completions") :] == ["/api/v1/chat/completions"] * 40
    assert (sorted(row["city"] for row in rows), lemonade.chats[0]["temperature"]) == (sorted("0123" * 10), 0)
    (shared,) = {texts(body["messages"])[0] for body in lemonade.chats}
    assert (shared.startswith("Be brief."), '"city"' in shared) == (True, True)


def test_bad_rows_never_stop_the_rest(session, lemonade):
    lemonade.responder = lambda body: Raw({"error": "boom"}, 500) if word(body) in WORDS[:12] else "fine"
    rows = session.map([*WORDS, "long " * 5000], PROMPT)
    assert [row["reply"] for row in rows] == [None] * 12 + ["fine"] * 28 + [None]
    assert "does not fit the window of 4,096" in rows[-1]["error"]


def test_a_reply_that_breaks_off_is_asked_once_more(session, lemonade):
    lemonade.say(Raw({"error": "bad gateway"}, 502), "A", Raw('{"choi', headers={"Content-Length": "99"}))
    assert [row["reply"] for row in session.map(["a", "b"], PROMPT)] == ["A", "B"]


def test_an_empty_reply_is_a_failure(session, lemonade):
    lemonade.say("")
    first, second = (session.map(["a"], PROMPT)[0] for _ in range(2))
    assert (first["reply"], "empty" in first["error"], second["reply"]) == (None, True, "A")


def test_a_server_that_is_down_stops_the_run_early(session, lemonade):
    lemonade.say("1", "2", "3")
    lemonade.responder = lambda body: Raw({"error": "the engine has died"}, 500)
    with pytest.raises(lw.ServerError, match="has died"):
        session.map(WORDS, PROMPT)
    assert (len(lemonade.chats), noticed(session, "3 of 40 rows are saved")) == (9, True)


def test_rows_are_in_the_file_while_the_run_goes_on(session, open_session, lemonade):
    lemonade.say("1", "2", "3", Say("4", hold=threading.Event()))

    def stop():
        eventually(lambda: session.path.exists() and session.path.read_text().count('"type": "answer"') == 3)
        session.stop()

    threading.Thread(target=stop).start()
    with pytest.raises(lw.LemonError, match="Stopped"):
        session.map(WORDS, PROMPT)
    asked = len(lemonade.chats)
    rows = open_session().map(WORDS, PROMPT, saved_only=True)
    assert ([row["reply"] for row in rows[:4]], rows[3]["error"], len(lemonade.chats)) == (
        ["1", "2", "3", None],
        "Not asked yet.",
        asked,
    )


def test_a_cell_has_one_bar_and_says_what_an_interrupt_left(lemonade, tmp_path):
    lemonade.say("1", Raw({"error": "boom"}, 500), "3", Say("4", hold=threading.Event()))
    with Kernel(tmp_path) as kernel:
        kernel.run(
            f"import lemon_widgets as lw\ns = lw.Session('k', base_url='{lemonade.url}')\ns.load_model()", "a"
        )
        request, bar = kernel.start(f"s.map({WORDS}, {PROMPT!r})", "b"), ""
        while "3 of 40" not in bar:
            bar = kernel.next_display().get("text/html", "")
        kernel.manager.interrupt_kernel()
        ran = kernel.finish(request)
        assert [part in bar for part in ("<progress", "1 error", " left")] == [True] * 3
        assert (ran.error.startswith("KeyboardInterrupt"), "2 of 40 rows are saved" in ran.markdown) == (
            True,
            True,
        )
        assert kernel.run("for n in range(20):\n    s.ask(str(n))", "c").displays == []
