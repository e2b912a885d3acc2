"""What the library relies on in Lemonade. It runs on the fake, and on a real server if you name one.

    LEMON_TEST_LEMONADE_URL=localhost:13305 [LEMON_TEST_MODEL=...] [LEMON_TEST_API_KEY=...] pytest tests/test_contract.py

It loads, unloads and evicts models on that server.
"""

import os

import pytest

import lemon_widgets as lw
from tests.conftest import turns

pytestmark = pytest.mark.xdist_group("contract")

SMALL = lw.Preset(name="Small", sampling={"max_tokens": 8}, recipe_options={"ctx_size": 1024})


@pytest.fixture(params=["fake", "real"])
def served(request, open_session):
    options = {}
    if request.param == "real":
        if not (url := os.environ.get("LEMON_TEST_LEMONADE_URL")):
            pytest.skip("LEMON_TEST_LEMONADE_URL is not set")
        options = {
            "base_url": url,
            "model": os.environ.get("LEMON_TEST_MODEL"),
            "api_key": os.environ.get("LEMON_TEST_API_KEY"),
        }
    session = open_session(**options)
    session.load_model(preset=SMALL)
    return session


def test_streams_with_usage_again_and_again(served):
    for number in range(5):
        reply = served.chat(f"Count to {number}.")
        assert (bool(reply.text or reply.reasoning), reply.usage.prompt_tokens > 0) == (True, True)


def test_a_reload_is_read_back(served):
    assert "2,048 tokens" in served.change_preset(SMALL.replace(ctx_size=2048)).message
    assert served.diff(served.preset).kind == "none"


def test_a_failed_load_is_undone(served):
    with pytest.raises(lw.LemonError, match="loaded again as it was"):
        served.change_preset(SMALL.replace(llamacpp_args="--no-such-flag"))
    assert served.diff(SMALL).kind == "none"


def test_a_long_history_fits_after_an_unload(served):
    served.unload_model()
    served.set_history(turns(12, 60))
    assert 0 < served.chat("Go on.").usage.prompt_tokens < 1024
