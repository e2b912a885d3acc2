import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemon_widgets.context.tokens.estimate import estimate_tokens
from tests.samples import SAMPLES


@pytest.fixture(scope="module")
def ratio(tokenizer):
    """Real tokens divided by estimated ones."""
    return lambda text: len(tokenizer.encode(text).ids) / estimate_tokens(text)


@pytest.mark.parametrize("kind", SAMPLES)
def test_is_close_to_a_real_tokenizer(ratio, kind):
    assert 0.65 <= ratio(SAMPLES[kind]) <= 1.12


def test_errs_on_the_high_side(ratio):
    assert 0.85 <= ratio(SAMPLES["english"]) <= 0.97
    assert 0.85 <= ratio("\n".join(SAMPLES.values())) <= 0.97


@pytest.mark.parametrize("unit", ["a", "the ", "thing ", "7 ", "a\n", "- ", "-", " ", "\n", "\0", "\u0301"])
def test_repetition_is_not_undercounted(ratio, unit):
    assert ratio(unit * 300) <= 1.1


@given(st.text() | st.text("qxzAB1 .\n"))
def test_lies_between_one_token_and_the_byte_count(text):
    assert min(len(text), 1) <= estimate_tokens(text) <= len(text.encode())


def test_a_lone_surrogate_is_counted():
    assert estimate_tokens("half an emoji \ud83d") > estimate_tokens("half an emoji ")
