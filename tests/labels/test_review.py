"""`review`: corrections are kept by each row's content."""

import contextlib
import csv
import shutil
from typing import Literal

import pandas
import polars
import pytest

import lemon_widgets as lw
from tests.conftest import noticed
from tests.fakes import Raw
from tests.fakes.tokens import token_model
from tests.panels import Browser

TABLE = pandas.DataFrame(
    {
        "text": ["a private word", "second row", "third row", "fourth row"],
        "shop": [1, 1, 2, 2],
        "mood": ["glad", "sad", None, "glad"],
        "mood_confidence": [0.9, 0.6, None, 0.7],
        "error": [None, None, "failed", None],
    },
    index=list("wxyz"),
)


@pytest.fixture
def review(open_session):
    with contextlib.ExitStack() as stack:
        yield lambda table=TABLE, name="test", **options: stack.enter_context(
            contextlib.closing(open_session(name, **options).review(table, "mood"))
        )


def moods(review):
    table = review.table
    return [
        (text, mood)
        for text, mood, checked in zip(table["text"], table["mood"], table["mood_checked"], strict=True)
        if checked
    ]


def test_keys_go_from_the_least_sure(review):
    browser = Browser(made := review())
    assert [row["values"][0][1] for row in browser.do("rows", start=0, count=9)["rows"]] == [
        "third row", "second row", "fourth row", "a private word",
    ]  # fmt: skip
    browser.do("correct", place=0, label="calm")
    browser.do("correct", place=1, label=None)
    browser.do("correct", place=2, label="sad")
    state = browser.review
    assert (state["checked"], state["changed"], state["next"], state["labels"]) == (
        3,
        2,
        3,
        ["glad", "sad", "calm"],
    )
    assert made.table.mood_confidence.isna().tolist() == [False, False, True, True]
    assert (browser.do("undo")["place"], moods(made)) == (2, [("second row", "sad"), ("third row", "calm")])
    assert (list(made.table.index), TABLE.mood.isna().sum()) == (list("wxyz"), 1)


def test_a_correction_outlives_a_restart_and_a_changed_table(review, tmp_path):
    review().correct(0, "sad")
    saved = (tmp_path / "test.lemon.jsonl").read_bytes()
    review().correct(0, "sad")
    assert ((tmp_path / "test.lemon.jsonl").read_bytes(), b"private" in saved) == (saved, False)
    changed = TABLE[::-1].assign(mood="calm", mood_confidence=0.5, shop=[2.0, 2.0, 1.0, 1.0], new="x")
    assert moods(review(polars.from_pandas(changed))) == [("a private word", "sad")]
    assert moods(review(TABLE.assign(shop=9))) == []
    assert not review(TABLE.drop(columns="text")).table.mood_checked.any()


@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_keeps_both_sides_and_the_later_of_two(review, tmp_path, order):
    review().correct(3, "glad")
    shutil.copy(ours := tmp_path / "test.lemon.jsonl", theirs := tmp_path / "theirs.lemon.jsonl")
    base = ours.read_bytes()
    review().correct(0, "sad")
    review().correct(1, "glad")
    review(name="theirs").correct(1, "calm")
    sides = [file.read_bytes().removeprefix(base) for file in (ours, theirs)][::order]
    (tmp_path / "merged.lemon.jsonl").write_bytes(base + b"".join(sides))
    assert moods(review(name="merged")) == [
        ("a private word", "sad"),
        ("second row", "calm"),
        ("fourth row", "glad"),
    ]


def test_a_copy_carries_corrections_and_the_table_makes_examples(review, open_session):
    review().correct(2, "sad")
    open_session().save_copy("copy")
    table = review(name="copy").table
    preset = lw.Preset(prompt="{text}").with_examples(table[table.mood_checked], "mood")
    assert preset.examples == (({"text": "third row"}, "sad"),)


def test_labels_keep_their_type(review):
    browser = Browser(made := review([{"text": "a", "mood": True}, {"text": "b", "mood": True}]))
    browser.do("correct", place=1, label="false")
    assert [row["mood"] for row in made.table] == [True, False]
    with pytest.raises(lw.LemonError, match="are such as True"):
        made.correct(0, "maybe")


def test_mistakes(review):
    for words, mistake in {
        "from 0 to 3": lambda: review().correct("w", "sad"),
        "no column 'mood'": lambda: review(TABLE[["text"]]),
        "a column beside": lambda: review(TABLE[["mood"]]),
        "nothing can be saved": lambda: review(replay="only").correct(0, "sad"),
    }.items():
        with pytest.raises(lw.LemonError, match=words):
            mistake()


ROWS = [{"text": "It broke.", "secret": "x"}, {"text": "Fine.", "secret": "y"}]


@pytest.fixture
def mapped(session, lemonade):
    """Maps the rows, with the schema's last label for each, and opens their review."""
    with contextlib.ExitStack() as stack:

        def make(prompt, *labels, rows=ROWS):
            lemonade.responder = token_model({str(labels[-1]): 1})
            table = session.map(rows, prompt, schema=Literal[labels])
            return stack.enter_context(contextlib.closing(session.review(table, "reply")))

        yield make


def is_checked(review):
    return review.table[0]["reply_checked"]


def test_a_correction_belongs_to_its_question(mapped):
    mapped("Mood: {text}", "sad", "glad").correct(0, "sad")
    assert is_checked(mapped("How does the writer feel? {text}", "sad", "glad", rows=[{"text": "It broke."}]))
    assert is_checked(mapped("Mood: {text}", "sad", "calm", "glad"))
    assert not is_checked(mapped("Team: {text}", "billing", "sales"))
    assert not is_checked(mapped("Tone: {text}", "sad", "funny"))
    assert not is_checked(mapped("Mood: {text} {secret}", "sad", "glad"))


@pytest.mark.parametrize("labels", [("no", "yes"), ("-1", "0.5"), ("False", "unsure", "True")])
def test_yes_and_no_belong_to_their_prompt(mapped, session, labels):
    spam = mapped("Spam? {text}", *labels)
    spam.correct(0, labels[0])
    assert (
        is_checked(mapped("Urgent? {text}", *labels)),
        is_checked(mapped("Spam? {text}", *labels)),
    ) == (False, True)
    assert "secret" not in session.path.read_text()


def test_a_table_from_a_file_finds_the_corrections_to_its_labels(mapped, open_session):
    mapped("Mood: {text}", "sad", "glad").correct(0, "sad")
    for label, wanted in {"glad": True, "sales": False}.items():
        with contextlib.closing(
            open_session().review([{"text": "It broke.", "reply": label}], "reply")
        ) as made:
            assert is_checked(made) == wanted


def test_all_labels_are_offered_under_keys_that_stay(mapped):
    made = mapped("Mood: {text}", "sad", "calm", "glad")
    assert Browser(made).review["keys"] == {"1": "sad", "2": "calm", "3": "glad"}
    with pytest.raises(lw.LemonError, match="'sadd' is none of the labels"):
        made.correct(0, "sadd")
    browser = Browser(rated := mapped("Stars: {text}", 2, 10, 4))
    assert browser.review["keys"] == {"2": "2", "4": "4"}
    browser.do("correct", place=0, label="10")
    assert rated.table[0]["reply"] == 10


def test_a_failed_row_has_no_label_to_accept(session, lemonade):
    lemonade.responder = lambda body: Raw({"error": "no"}, 400)
    table = session.map(ROWS, "{text}", schema=Literal["sad", "glad"] | None)
    with contextlib.closing(session.review(table, "reply")) as made:
        with pytest.raises(Exception, match="no label to accept"):
            Browser(made).do("correct", place=0, label=None)
        assert not is_checked(made)


def test_a_table_that_a_csv_file_has_made_text_of(review):
    first = review()
    first.correct(0, "glad")
    made = review(list(csv.DictReader(first.table.to_csv(index=False).splitlines())), "other")
    assert (made.rows, Browser(made).review["labels"]) == ([2, 1, 3, 0], ["glad", "sad"])
    assert [row["mood_checked"] for row in made.table] == [True, False, False, False]


def test_the_user_s_own_columns_beside_the_labels_are_kept(review):
    made = review(TABLE.assign(mood_confidence="high", mood_by="Ann"))
    made.correct(0, "sad")
    assert (set(made.table.mood_confidence), set(made.table.mood_by)) == ({"high"}, {"Ann"})
    with pytest.raises(lw.LemonError, match="'mood_checked', which holds other values"):
        review(TABLE.assign(mood_checked="by Ann"))


@pytest.mark.parametrize("labels", [[0.5, 1.5], [0.5, 1.0]])
def test_a_whole_number_among_fractions_stays_a_number(review, labels):
    made = review(polars.DataFrame({"text": ["a", "b"], "mood": labels}))
    made.correct(0, 2.0)
    assert made.table["mood"].to_list() == [2.0, labels[1]]


def test_labels_that_were_not_checked_do_not_pass_for_right_answers(mapped, session):
    (made := mapped("Mood: {text}", "sad", "glad")).correct(0, "sad")
    session.compare(made.table, "Default", prompt="{text}", expected="reply")
    assert noticed(session, "1 of the 2 expected answers are not checked")
