"""What users type into the preset form."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import lemon_widgets as lw
from lemon_widgets.context.examples import examples_of
from lemon_widgets.presets.options import RecipeOptions, Sampling
from lemon_widgets.presets.preset import TASK_FIELDS
from lemon_widgets.presets.starters import starters
from lemon_widgets.widgets.form.fields import FIELDS
from lemon_widgets.widgets.form.texts import read, texts_of

BLANK = lw.Preset(name="Blank")
KEYS = [field.key for field in FIELDS]


@pytest.mark.parametrize(
    ("key", "text", "changes"),
    [
        ("temperature", "0,7", {"temperature": 0.7}),
        ("temperature", " .5 ", {"temperature": 0.5}),
        ("presence_penalty", "-1", {"presence_penalty": -1}),
        ("ctx_size", "8,192", {"ctx_size": 8192}),
        ("ctx_size", "8.192", {"ctx_size": 8192}),
        ("ctx_size", "32K", {"ctx_size": 32768}),
        ("ctx_size", "-1", {"ctx_size": -1}),
        ("seed", "18446744073709551615", {"seed": 2**64 - 1}),
        ("stop", "\\n", {"stop": ["\n"]}),
        ("stop", "['a','b']", {"stop": ["a", "b"]}),
        ("stop", '["\\n\\n", "a, b"]', {"stop": ["\n\n", "a, b"]}),
        ("stop", "[INST]\n User:\n", {"stop": ["[INST]", " User:"]}),
        ("sampling", '{"typical_p": 0.9}', {"sampling": {"extra": {"typical_p": 0.9}}}),
        ("sampling", "{'extra': {'think': False}}", {"sampling": {"extra": {"think": False}}}),
        ("merge_args", "No", {"merge_args": False}),
        ("mcp_server_ids", "b, a,", {"mcp_server_ids": ["a", "b"]}),
        ("system_prompt", " Two\nlines ", {"system_prompt": " Two\nlines "}),
    ],
)
def test_what_is_understood(key, text, changes):
    assert read(BLANK, {key: text}) == (BLANK.replace(**changes), {})


@pytest.mark.parametrize(
    ("key", "text", "sentence"),
    [
        ("temperature", "2.5", "Type a number from 0 to 2."),
        ("temperature", "nan", "Type a number from 0 to 2."),
        ("top_k", "1.5", "Type a whole number, 0 or more."),
        ("max_tokens", "0", "Type a whole number, 1 or more."),
        ("speed", "0", "Type a number above 0."),
        ("speed", "-1", "Type a number above 0."),
        ("seed", "many", "Type a whole number."),
        ("ctx_size", "4", "Type a whole number of tokens, 128 or more, such as 4096 or 4k."),
        ("stop", "['a', 'b'", 'Type one text to a line, or a whole list such as ["a", "b"].'),
        ("sampling", '{"temperature": 1.5}', "temperature has a box of its own. Set it under Temperature."),
        ("sampling", '{"ctx_size": 512}', "ctx_size has a box of its own. Set it under Context size."),
        ("sampling", "typical_p=1", 'Type a JSON object, such as {"name": 1}.'),
        ("sampling", '{"stream": false}', "'stream' is set by lemon_widgets and cannot go under \"extra\"."),
        ("thinking", "lots", "Type yes, no, low, medium or high."),
        ("merge_args", "maybe", "Type yes or no."),
    ],
)
def test_what_is_refused_at_its_box(key, text, sentence):
    assert read(BLANK, {key: text, "top_p": "0.5"}) == (BLANK.replace(top_p=0.5), {key: sentence})


def test_every_setting_has_a_box():
    assert {*Sampling.model_fields, *RecipeOptions.model_fields} - set(KEYS) == {"extra"}
    assert set(TASK_FIELDS) <= set(KEYS)


def test_an_emptied_box_unsets_and_the_rest_is_kept():
    prompts = [{"id": "a", "prompt": "A"}, {"id": "b", "prompt": "B"}]
    base = lw.Preset(
        name="Odd",
        applies_to="code",
        recipe_options={"ctx_size": 4},
        sampling={"top_k": 7, "extra": {"x": 1}},
        system_prompts=prompts,
        system_prompt_id="a",
    )
    assert read(base, texts_of(base) | {"top_k": " "}) == (base.replace(top_k=None), {})


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(starters()),
    st.lists(st.text("\\n\n\r\t[\"' a", min_size=1), max_size=3),
    st.floats(0, 2),
)
@example(BLANK, ["[", "'"], 0.0)
def test_a_preset_survives_the_form(starter, stop, temperature):
    preset = starter.replace(stop=stop, temperature=temperature)
    read_back, problems = read(BLANK, texts_of(preset))
    assert (lw.classify_preset_change(read_back, preset), problems) == ("none", {})


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(KEYS), st.text("-+.,e09k {}[]\"':a\\\0٣") | st.sampled_from(["{1: 2}", "{'a': {1}}"]))
def test_any_text_is_read_or_gets_a_sentence(key, text):
    preset, problems = read(BLANK, {key: text})
    assert not problems or (preset == BLANK and problems[key].endswith("."))


MOODS = lw.Preset(name="Moods", prompt="Mood of: {text}", reply_schema={"enum": ["sad", "glad"]})


@pytest.mark.parametrize(
    ("boxes", "asked"),
    [
        ({"examples": '["It broke.", "sad"]'}, "Mood of: It broke."),
        ({"examples": "It broke.\tSad"}, "Mood of: It broke."),
        ({"examples": '["It broke.", "sad", "as is"]'}, "It broke."),
        ({"examples": '["It broke.", "sad"]', "prompt": "[{body}]?"}, "[It broke.]?"),
        ({"examples": '["It broke.", "sad"]', "prompt": ""}, "It broke."),
        ({"examples": '[{"a": 1, "b": 2}, "sad"]', "prompt": "{a} and {b}"}, "1 and 2"),
    ],
)
def test_an_example_goes_through_the_prompt(boxes, asked):
    preset, problems = read(MOODS, texts_of(MOODS) | boxes)
    assert ([each.question for each in examples_of(preset, None)], problems) == ([asked], {})
    assert read(BLANK, texts_of(preset))[0].examples == preset.examples


def test_saved_examples_follow_a_new_prompt():
    base = MOODS.with_examples([{"text": "It broke.", "mood": "sad"}], "mood")
    assert texts_of(base)["examples"] == '["It broke.", "sad"]'
    preset, _ = read(base, texts_of(base) | {"prompt": "Feeling in {note}"})
    assert examples_of(preset, None)[0].question == "Feeling in It broke."


@pytest.mark.parametrize(
    ("boxes", "key", "words"),
    [
        ({"examples": '["a", "sad"]\n["b", "cross"]'}, "examples", "Example 2: its answer 'cross' is none"),
        ({"reply_schema": '{"enum": ["hot", "cold"]}'}, "examples", "'sad' is none of the labels"),
        ({"label_bias": '{"gald": 1}'}, "label_bias", "'gald' is none of the labels"),
        ({"ask_share": "0.5"}, "ask_share", "examples of two or more"),
        ({"prompt": "{a} and {b}"}, "examples", "would skip the prompt"),
        ({"examples": '[{"body": "a"}, "sad"]'}, "examples", "{text} is missing"),
    ],
)
def test_examples_and_biases_must_suit_the_task(boxes, key, words):
    base = MOODS.replace(examples=[({"text": "a"}, "sad")])
    [(box, sentence)] = read(base, texts_of(base) | boxes)[1].items()
    assert (box, words in sentence) == (key, True)
