"""A real model calls tools. It downloads 3.4 GB and takes minutes, so it runs only on request:

LEMON_TEST_TOOL_CACHE=/some/folder pytest tests/tools/test_real_tools.py
"""

import enum
import os
import sys

import pandas as pd
import pytest

import lemon_widgets as lw
from lemon_widgets.backends.embedded import starter
from tests.tools.test_mcp import SERVER

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CACHE = os.environ.get("LEMON_TEST_TOOL_CACHE")
EXACT = lw.Preset(name="Exact", sampling={"temperature": 0, "max_tokens": 60})

pytestmark = [
    pytest.mark.opt_in,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(not CACHE, reason="Name a folder for the model in LEMON_TEST_TOOL_CACHE"),
]


@pytest.fixture(scope="module")
def _engine(tmp_path_factory):
    """The embedded engine, with the larger model imported as the starter is, and quantised."""
    source = starter.SOURCES[starter.NAME]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEMON_CACHE_DIR", CACHE)
        patch.setitem(starter.SOURCES, MODEL, source._replace(recipe=source.recipe | {"quantize": "q8_0"}))
        with lw.Session("fetch", directory=tmp_path_factory.mktemp("fetch"), base_url="embedded") as keeper:
            if MODEL not in keeper.list_models():
                keeper.download_model(MODEL)
            keeper.load_model(MODEL)
            yield


@pytest.fixture
def real(_engine, open_session):
    return open_session(base_url="embedded", model=MODEL, preset=EXACT, max_tool_rounds=2)


def results(session):
    return [message["content"] for message in session.get_history() if message["role"] == "tool"]


def test_a_function(real):
    def row_count(table: str) -> int:
        """Count the rows of a table."""
        return {"users": 4217}[table]

    real.add_tool(row_count, enabled=True)
    real.chat("Call row_count for the table users.")
    assert "4217" in results(real), real.get_history()


class Unit(enum.Enum):
    CELSIUS = "deg_c"
    FAHRENHEIT = "deg_f"


def test_an_enum_parameter(real):
    """The model can know the value `deg_f` only from the schema."""
    asked = []

    def temperature(city: str, unit: Unit) -> int:
        """The temperature in a city."""
        asked.append((city, unit))
        return 54

    real.add_tool(temperature, enabled=True)
    real.chat("Call temperature for the city Oslo, in Fahrenheit.")
    assert asked[:1] == [("Oslo", Unit.FAHRENHEIT)], real.get_history()


def test_an_mcp_tool(_engine, open_session):
    preset = EXACT.replace(mcp_server_ids=["notes"])
    real = open_session(base_url="embedded", model=MODEL, preset=preset, max_tool_rounds=2, approve="always")
    real.add_mcp_server("notes", command=sys.executable, args=[SERVER, "notes"])
    real.set_enabled_tools(["write"])
    real.chat('Call write with the text "pears".')
    assert "wrote pears" in results(real), real.get_history()


def test_lemon_tools_change_the_preset(real):
    real.change_preset(EXACT.replace(mcp_server_ids=["lemonade"]))
    real.save_preset(real.preset.replace(id="terse", name="Terse", max_tokens=30))
    real.set_enabled_tools(["change_preset"])
    real.chat('Call change_preset with the preset "Terse".')
    assert real.preset.name == "Terse", real.get_history()


def test_a_table_that_does_not_fit_is_queried_once(real):
    kinds = ["toys", "garden", "books"] * 2000
    prices = [10 + n % 7 + (kind == "garden") for n, kind in enumerate(kinds)]
    reply = real.chat(
        "Which category has the highest mean price?", pd.DataFrame({"category": kinds, "price": prices})
    )
    assert (len(results(real)), "garden" in reply.text.lower()) == (1, True), real.get_history()
