"""A preset as a whole task: examples, a prompt and a schema."""

import datetime
import json
import pickle
from typing import Literal

import pandas
import pydantic
import pytest

import lemon_widgets as lw
from lemon_widgets.widgets.form.texts import read, texts_of
from tests.conftest import turns
from tests.fakes import Raw
from tests.fakes.tokens import asked, examples_in

TABLE = pandas.DataFrame(
    {
        "text": ["my card is lost", "the soup is cold", "a card fee", "more soup please", "no answer"],
        "email": [f"person{number}@example.org" for number in range(5)],
        "label": ["bank", "food", "bank", "food", None],
    }
)
BASE = lw.Preset(name="Sorter", prompt="Sort: {text}", reply_schema=Literal["bank", "food"])
TASK = BASE.with_examples(TABLE, expected="label")
SHOWN = [(f"Sort: {text}", label) for text, label in zip(TABLE.text[:4], TABLE.label, strict=False)]


class Film(pydantic.BaseModel):
    title: str
    director: str | None
    seen: datetime.date


@pytest.fixture(autouse=True)
def _labeller(lemonade):
    lemonade.responder = lambda body: '"food"' if "response_format" in body else "food"


def test_a_preset_alone_runs_a_table_and_replays(open_session, lemonade, nowhere):
    session = open_session(preset=TASK)
    rows = session.map(["rice", "tea"], concurrency=1)
    assert [row["reply"] for row in rows] == ["food", "food"]
    assert [(examples_in(body), asked(body)) for body in lemonade.chats] == [
        (SHOWN, "Sort: rice"),
        (SHOWN, "Sort: tea"),
    ]
    assert open_session(base_url=nowhere, preset=TASK).map(["rice", "tea"]) == rows


def test_only_what_is_sent_is_saved(session):
    whole = lw.Preset(nearest=1).with_examples(TABLE, expected="label")
    session.map(["soup"], "Sort: {text}", preset=whole)
    saved = session.path.read_text()
    assert ("soup please" in saved, "example.org" in saved, "card" in saved) == (True, False, False)
    assert "example.org" not in TASK.to_json()


def test_a_scored_row_is_never_its_own_example(session, lemonade):
    session.compare(TABLE[:2], [TASK, TASK.replace(name="Near", id="near", nearest=1)], expected="label")
    shown = [examples_in(body) for body in lemonade.chats]
    assert shown == [SHOWN[1:], [SHOWN[2]], [SHOWN[0], *SHOWN[2:]], [SHOWN[3]]]
    session.verify()
    assert sorted(map(examples_in, lemonade.chats[4:])) == sorted(shown)


def test_the_nearest_by_meaning(open_session, lemonade, nowhere):
    def embeddings(path, body):
        vectors = [[1.0, 0.1] if "fee" in text or "money" in text else [0.1, 1.0] for text in body["input"]]
        return Raw({"data": [{"embedding": vector} for vector in vectors]})

    route = lemonade.route
    lemonade.route = lambda path, body: (embeddings if path.endswith("/embeddings") else route)(path, body)
    options = {"embedding_model": "smol-b", "preset": TASK.replace(nearest=1)}
    session = open_session(**options)
    rows = session.map(["soup money"])
    session.chat("soup money")
    assert list(map(examples_in, lemonade.chats)) == [[SHOWN[2]]] * 2
    assert open_session(base_url=nowhere, **options).map(["soup money"]) == rows


def test_examples_stay_first_through_a_long_conversation(open_session, lemonade):
    session = open_session(preset=TASK.replace(ctx_size=512, system_prompt="Sort."))
    session.set_history(turns(40, words=12))
    session.chat("And now?")
    body = lemonade.chats[-1]
    assert (body["messages"][0]["content"], examples_in(body)[:4], asked(body)[-8:]) == (
        "Sort.",
        SHOWN,
        "And now?",
    )
    assert ("Summary of" in body["messages"][9]["content"], "response_format" in body) == (True, False)
    assert (lemonade.overflows, session.snapshot(message="").context.prompt.parts["examples"] > 0) == (
        [],
        True,
    )


@pytest.mark.parametrize("verb", ["map", "compare", "ask", "chat"])
def test_examples_that_cannot_fit_cost_no_request(session, lemonade, verb):
    large = BASE.replace(ctx_size=256, examples=[("word " * 100, "food")] * 4)
    calls = {
        "map": lambda: session.map(["a"], preset=large),
        "compare": lambda: session.compare(["a"], [BASE, large]),
        "ask": lambda: session.ask("a", preset=large),
        "chat": lambda: session.chat("a", preset=large),
    }
    with pytest.raises(lw.PromptTooLarge, match="examples of the preset Sorter"):
        calls[verb]()
    assert lemonade.chats == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schema": Literal["a", "b"]}, "'bank' is none of the labels"),
        ({"prompt": "{body}"}, "{body} is missing"),
    ],
)
def test_examples_of_another_task(session, lemonade, options, words):
    with pytest.raises(lw.PresetError, match=f"Example 1 .*{words}"):
        session.map(["a"], preset=TASK, **options)
    assert lemonade.chats == []


def test_an_answer_is_shown_as_the_reply_should_be(session, lemonade):
    table = pandas.DataFrame(
        {"text": ["a"], "seen": pandas.to_datetime(["2024-01-05"]), "director": [None], "title": ["Cléo"]}
    )
    preset = lw.Preset(prompt="{text}", reply_schema=Film).with_examples(table, ["seen", "director", "title"])
    session.map(["b"], preset=preset, retries=0)
    assert examples_in(lemonade.chats[0]) == [
        ("a", '{"title": "Cléo", "director": null, "seen": "2024-01-05"}')
    ]


def test_a_sweep_of_prompts(session, lemonade):
    grid = TASK.sweep(prompt=["A {text}", "B {text}"], examples=[[], TASK.examples[:1]])
    comparison = session.compare([{"text": "rice", "label": "food"}], grid, expected="label")
    assert [(asked(body), len(examples_in(body))) for body in lemonade.chats] == [
        ("A rice", 0), ("A rice", 1), ("B rice", 0), ("B rice", 1),
    ]  # fmt: skip
    assert len({row.preset for row in comparison.summary()}) == 4
    assert "card" not in grid[1].name


WHOLE = TASK.replace(
    reply_schema=Film, nearest=2, label_bias={True: 1}, examples=[*TASK.examples, ("q\n", {"z": 1, "a": [2]})]
)


def test_every_form_of_a_preset_keeps_its_task(open_session, tmp_path):
    session = open_session()
    session.save_preset(WHOLE)
    session.change_preset(WHOLE)
    (tmp_path / "one.json").write_text(WHOLE.to_json())
    copies = [
        open_session("other").list_presets()[-1],
        open_session().preset,
        *lw.read_presets(tmp_path / "one.json"),
        eval(WHOLE.to_python(), {"lw": lw}),
        pickle.loads(pickle.dumps(WHOLE)),
        read(lw.Preset(name="Sorter"), texts_of(WHOLE))[0],
    ]
    assert [copy.to_json() for copy in copies] == [WHOLE.to_json()] * 6
    assert json.loads((tmp_path / "lemon-presets.json").read_text())["version"] == 2


def test_the_diff_names_each_field(session):
    session.change_preset(TASK)
    diff = session.diff(WHOLE)
    assert (diff.kind, {change.field for change in diff.changes}) == (
        "live",
        {"reply_schema", "examples", "nearest", "label_bias"},
    )
    assert "4 examples -> 5 examples, 1 new" in repr(diff)
    fields = WHOLE.reply_schema["properties"]
    turned = WHOLE.replace(reply_schema=WHOLE.reply_schema | {"properties": dict(reversed(fields.items()))})
    assert lw.classify_preset_change(WHOLE, turned) == "live"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"examples": TABLE}, "with_examples"),
        ({"examples": [("a",)]}, "example 1"),
        ({"examples": [("a", object())]}, "JSON value"),
        ({"prompt": "no column"}, "names no column"),
        ({"reply_schema": 3}, "pydantic model"),
        ({"nearest": True}, "number of examples"),
        ({"label_bias": {"a": float("nan")}}, "finite"),
    ],
)
def test_a_bad_field(fields, words):
    with pytest.raises(lw.PresetError, match=words):
        lw.Preset(**fields)


def test_the_form_takes_pasted_cells_and_names_a_bad_line():
    assert read(BASE, texts_of(BASE) | {"examples": 'a b\tfood\r\n\n["c", 1],'})[0].examples == (
        ({"text": "a b"}, "food"),
        ({"text": "c"}, 1),
    )
    assert "Line 2" in read(BASE, {"examples": '["a", "b"]\nc'})[1]["examples"]


def test_other_programs_examples_and_schemas(tmp_path):
    (tmp_path / "Modelfile").write_text(
        'FROM m\nMESSAGE system Be brief.\nMESSAGE user Is it?\nMESSAGE assistant """yes\nit is"""\nMESSAGE user And?'
    )
    with pytest.warns(lw.LemonWarning, match="Line 6"):
        [preset] = lw.read_presets(tmp_path / "Modelfile")
    assert (preset.system_prompt, preset.examples) == ("Be brief.", (("Is it?", "yes\nit is"),))
    for kind, wanted in (("json", {"type": "boolean"}), ("none", None)):
        field = {
            "key": "llm.prediction.structured",
            "value": {"type": kind, "jsonSchema": {"type": "boolean"}},
        }
        (tmp_path / "a.preset.json").write_text(json.dumps({"name": "A", "operation": {"fields": [field]}}))
        assert lw.read_presets(tmp_path / "a.preset.json")[0].reply_schema == wanted


def test_no_example_breaks_the_schema(session, lemonade):
    class Crate(pydantic.BaseModel):
        year: int = pydantic.Field(le=2100)
        farm: str

    lemonade.responder = lambda body: '{"year": 2000, "farm": "Dale"}'
    table = pandas.DataFrame(
        {"text": [f"crate {n}" for n in range(30)], "year": [2021, None, 9999] * 10, "farm": "Hill"}
    )
    task = lw.Preset(prompt="{text}", reply_schema=Crate)
    session.map(["a"], task.with_examples(table[:2], ["year", "farm"]))
    session.tune(table, task, expected=["year", "farm"], max_requests=60)
    assert {answer for body in lemonade.chats for _, answer in examples_in(body)} == {
        '{"year": 2021, "farm": "Hill"}'
    }
    with pytest.raises(lw.PresetError, match=r"Example 2 .* does not match the schema"):
        session.map(["a"], task.with_examples(table[:3], ["year", "farm"]))
