"""Random and damaged files give presets or an error, and any export comes back."""

import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from tests.presets.importers.samples import SAMPLES, parse, sample

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@seeded
@given(st.text(min_size=1), st.text(), st.integers(-1, 9), json_values)
def test_any_export_comes_back_unchanged(name, text, number, value):
    preset = Preset(
        id=name,
        name=name,
        system_prompt=text,
        sampling={"seed": number, "stop": text, "extra": {"Mixed": value, "mixed": 1}},
        recipe_options={"ctx_size": number or None, "llamacpp_args": text, "merge_args": number > 4},
    )
    assert parse(preset.to_json()) == ([preset], [])


def gives_presets_or_an_error(data):
    try:
        presets, _ = parse_presets(data, "x.txt")
    except PresetError as error:
        assert re.match(r"x\.txt(, line [1-9]\d*)?: \S", str(error))
    else:
        assert presets
        assert [parse(preset.to_json()) for preset in presets] == [([preset], []) for preset in presets]


@seeded
@given(st.sampled_from([b"", b"{", b"FROM m\n", b"[a]\n"]), st.binary() | st.text().map(str.encode))
def test_arbitrary_bytes(start, rest):
    gives_presets_or_an_error(start + rest)


@seeded
@given(st.sampled_from(list(SAMPLES)), st.data())
def test_damaged_samples(name, data):
    content = sample(name).encode()
    start = data.draw(st.integers(0, len(content)))
    patch = data.draw(st.binary(max_size=3) | st.text('"{}[]=#;,-.e9 \n\\', max_size=4).map(str.encode))
    gives_presets_or_an_error(content[:start] + patch + content[start + data.draw(st.integers(0, 20)) :])


@seeded
@given(st.sampled_from(list(SAMPLES)), json_values, st.data())
def test_samples_with_a_value_of_any_type(name, value, data):
    text = sample(name)
    places = re.finditer(r'(?m)(?<=": )("[^"]*"|[-\w.]+|\[.*?\]|\{.*?\})|(?<= )\S+$', text)
    start, end = data.draw(st.sampled_from([place.span() for place in places]))
    gives_presets_or_an_error((text[:start] + json.dumps(value) + text[end:]).encode())
