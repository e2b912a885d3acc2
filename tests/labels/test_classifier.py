"""`ask_share`: a classifier in the preset, beside the model."""

import json
import random
import shutil
import subprocess
import sys
from statistics import fmean
from typing import Literal

import pandas
import pytest

import lemon_widgets as lw
from lemon_widgets.widgets.results import Results
from tests.conftest import in_the_panel, noticed
from tests.fakes import Raw
from tests.fakes.tokens import asked, examples_in, token_model

WORDS = {"bank": "card fee loan cash", "food": "soup rice cake salt", "trip": "train hotel beach map"}
TRUTH = {}


def table(count, seed):
    """Three rows in four have a word that tells their label. Only the model knows the others."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        label, filler = list(WORDS)[number % 3], "".join(draw.choices("abcdefghij", k=12))
        rows.append(
            {
                "text": f"{draw.choice(WORDS[label].split()) if number % 4 else 'well'} {filler}",
                "label": label,
            }
        )
    TRUTH.update({row["text"]: row["label"] for row in rows})
    return rows


def model(body):
    """It is right just where the classifier cannot be, and else leans to one label."""
    text = asked(body).removeprefix("Sort: ")
    return (
        dict.fromkeys(WORDS, 0.03) | {TRUTH[text]: 0.94}
        if text.startswith("well")
        else {"bank": 0.4, "food": 0.3, "trip": 0.3}
    )


KNOWN, NEW = table(120, 0), table(120, 1)
PLAIN = lw.Preset(name="Sorter", prompt="Sort: {text}", reply_schema=Literal[tuple(WORDS)])
TASK = PLAIN.with_examples(KNOWN, "label")


def right(rows):
    return fmean(row["reply"] == row["label"] for row in rows)


@pytest.fixture(autouse=True)
def _models(lemonade):
    def embeddings(body):
        """It knows a word that the examples lack."""
        kinds = [[word in text for word in ("money", "dinner", "voyage")] for text in body["input"]]
        words = [[text.split()[0] in each.split() for each in WORDS.values()] for text in body["input"]]
        return {
            "data": [
                {"embedding": [*map(float, map(max, *pair)), 0.1]} for pair in zip(kinds, words, strict=True)
            ]
        }

    lemonade.responder, lemonade.embeddings_route = token_model(model), embeddings
    lemonade.add("vectors", ["embeddings"])


def test_the_model_is_asked_for_the_least_sure_rows_alone(session, lemonade):
    alone = session.map(NEW, TASK.replace(ask_share=0), confidence=True)
    assert (lemonade.chats, {row["reply_by"] for row in alone}) == ([], {"classifier"})
    assert (0.75 <= right(alone) < 0.9, noticed(session, "by words alone")) == (True, True)
    assert fmean(row["reply_confidence"] for row in alone) == pytest.approx(right(alone), abs=0.08)
    rows = session.map(NEW, TASK.replace(ask_share=0.3), confidence=True)
    both = [row["text"] for row in rows if row["reply_by"] == "both"]
    assert (right(rows), len(both)) == (1, pytest.approx(36, abs=10))
    assert sorted(asked(body).removeprefix("Sort: ") for body in lemonade.chats) == sorted(both)
    [shown] = {tuple(examples_in(body)) for body in lemonade.chats}
    assert (len(shown), {answer for _, answer in shown}) == (16, set(WORDS))
    assert {row["reply_by"] for row in session.map(NEW, TASK.replace(ask_share=1), confidence=True)} == {
        "both"
    }


def test_a_row_s_answer_does_not_depend_on_its_table_or_its_verb(open_session):
    preset = TASK.replace(ask_share=0.3)
    whole = open_session("whole").map(NEW, preset, confidence=True)
    session = open_session("parts")
    assert [session.map([row], preset, confidence=True)[0] for row in NEW[:8]] == whole[:8]
    compared = session.compare(NEW[:8], preset, expected="label")
    assert [(row.parsed, row.by) for row in compared.rows] == [
        (row["reply"], row["reply_by"]) for row in whole[:8]
    ]
    assert len(compared.summary()) == 1
    assert session.ask(f"Sort: {NEW[1]['text']}", preset=preset, schema=preset.reply_schema).parsed == "food"


@pytest.mark.parametrize("nearest", [None, 3])
def test_it_replays_with_no_server_and_the_file_holds_no_vector_or_unsent_text(
    open_session, lemonade, nowhere, tmp_path, nearest
):
    preset = TASK.replace(ask_share=0.3, embedding_model="vectors", nearest=nearest)
    rows = (session := open_session()).map(NEW, preset, confidence=True)
    paths = [path for _, path, _ in lemonade.requests if path.endswith(("embeddings", "completions"))]
    assert paths == sorted(paths, reverse=True)  # all is embedded before the model is asked
    saved, sent = session.path.read_text(), json.dumps(lemonade.chats)
    assert [row for row in [*KNOWN, *NEW] if row["text"] in saved and row["text"] not in sent] == []
    assert list(tmp_path.glob("*.blobs")) == []
    session.save_copy("copy")
    for name in ("test", "copy"):
        assert open_session(name, base_url=nowhere).map(NEW[::-1], preset, confidence=True) == rows[::-1]
    assert session.path.read_text().startswith(saved)
    with pytest.raises(lw.ReplayMiss, match="classifier"):
        open_session(replay="only").map(["a new row"], preset)


def test_the_preset_s_embedding_model_wins_and_a_fitted_preset_takes_no_other(open_session, lemonade):
    session, texts = open_session(embedding_model="smol-b"), ["money x", "dinner x", "voyage x"]
    rows = session.map(texts, TASK.replace(ask_share=0, embedding_model="vectors"))
    assert [row["reply"] for row in rows] == list(WORDS)
    session.map(texts, TASK.replace(ask_share=0, label_weights={"classifier": 1, "model": 1}))
    assert {body["model"] for _, path, body in lemonade.requests if path.endswith("embeddings")} == {
        "vectors"
    }


def test_an_interrupted_table_goes_on(open_session, lemonade):
    embeddings, rows = lemonade.embeddings_route, table(600, 2)
    lemonade.embeddings_route = lambda body: (
        Raw({"error": "no"}, 500) if rows[-1]["text"] in body["input"] else embeddings(body)
    )
    session, preset = open_session(), TASK.replace(ask_share=0, embedding_model="vectors")
    with pytest.raises(lw.ServerError, match=rows[-1]["text"]):
        session.map(rows, preset)
    assert sum(row["error"] is None for row in session.map(rows, preset, saved_only=True)) == 512
    lemonade.embeddings_route = embeddings
    lemonade.requests.clear()
    assert all(row["reply"] for row in session.map(rows, preset))
    assert sum(len(body["input"]) for _, path, body in lemonade.requests if path.endswith("embeddings")) == 88


def test_a_scored_row_is_unknown_to_the_classifier_even_through_a_twin(session):
    draw = random.Random(0)
    rows = [row | {"label": draw.choice(list(WORDS))} for row in KNOWN]
    preset = PLAIN.replace(ask_share=0, examples=[(f"{row['text']}.", row["label"]) for row in rows])
    assert right(session.map(rows, preset)) > 0.9
    assert session.compare(rows, preset, expected="label").summary()[0].mean < 0.5


def test_tune_fits_both_and_offers_each_share(open_session, lemonade, show, tmp_path):
    session = open_session(model="smol-a", embedding_model="vectors")
    tuning = session.tune(KNOWN, PLAIN, expected="label")
    assert [option.ask_share for option in tuning.options] == [0, 0.1, 0.25, 0.5, 1]
    assert (tuning.vote == tuning.options[0].score < 0.95, tuning.options[-1].score) == (True, 1)
    assert (tuning.preset.ask_share in (0.25, 0.5), tuning.preset.embedding_model) == (True, "vectors")
    assert tuning.options[0].seconds < tuning.options[-1].seconds
    assert len(lemonade.chats) == tuning.requests <= 200
    rows = session.map(NEW, tuning.preset, confidence=True)
    assert fmean(row["reply_confidence"] for row in rows) == pytest.approx(right(rows), abs=0.08)

    browser = show(session, lambda session: Results(session, tuning))
    browser.do("use_column", column=len(browser.results["columns"]))
    assert session.preset == tuning.options[0].preset
    assert open_session("other").map(NEW, eval(tuning.preset.to_python()), confidence=True) == rows
    session.save_preset(tuning.preset)
    assert json.loads((tmp_path / "lemon-presets.json").read_text())["version"] == 3
    pandas.DataFrame(NEW).to_csv("in.csv", index=False)
    command = [
        "map",
        tuning.preset.name,
        "in.csv",
        "-o",
        "out.csv",
        "--base-url",
        lemonade.url,
        "--model",
        "smol-a",
    ]
    subprocess.run([sys.executable, "-m", "lemon_widgets", *command], check=True)
    assert pandas.read_csv("out.csv").reply.tolist() == [row["reply"] for row in rows]


def test_examples_that_are_applied_and_not_saved_stay_out_of_the_folder(
    open_session, lemonade, tmp_path, monkeypatch
):
    session, preset = open_session(), TASK.replace(ask_share=0.3)
    with in_the_panel():
        session.change_preset(preset)
    session.chat("Sort: " + NEW[0]["text"])
    assert len(examples_in(lemonade.chats[0])) == 16
    session.close()
    saved = "".join(file.read_text() for file in tmp_path.glob("*.json*"))
    assert [row for row in KNOWN if row["text"] in saved] == []
    with open_session() as again:
        assert again.preset == preset
    shutil.rmtree(lw.files.cache_folder() / "examples")
    assert ((other := open_session()).preset.examples, noticed(other, "restored without examples")) == (
        (),
        True,
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: PLAIN.replace(ask_share=0.5), "examples of two or more labels"),
        (lambda: TASK.replace(ask_share=0.5, reply_schema=None), "a schema of labels"),
        (lambda: TASK.replace(ask_share=25), "less than or equal to 1"),
        (lambda: TASK.replace(label_weights={"llm": 1}), '"classifier" and for "model"'),
    ],
)
def test_a_mistake_costs_no_request(session, lemonade, make, words):
    with pytest.raises(lw.PresetError, match=words):
        session.map(NEW, make())
    assert lemonade.chats == []


def test_texts_of_one_character(session):
    preset = PLAIN.replace(ask_share=0, examples=[("米", "food"), ("金", "bank")])
    assert [row["reply"] for row in session.map(["金", "米"], preset)] == ["bank", "food"]


def test_tune_with_prompts_that_between_them_show_every_row(session, lemonade):
    lemonade.responder = token_model({"bank": 1})
    prompts = [f"Sort {number}: {{text}}" for number in range(12)]
    tuning = session.tune(KNOWN[:6], prompts, preset=PLAIN, expected="label", max_requests=40)
    assert (tuning.preset, tuning.requests <= 40) == (tuning.start, True)


def test_tune_keeps_a_start_that_is_as_right_and_as_fast(session):
    start, rows = TASK.replace(ask_share=0), [row for row in NEW if not row["text"].startswith("well")]
    assert session.tune(rows[:50], start, expected="label").preset == start
